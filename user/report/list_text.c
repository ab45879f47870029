#include "report/list_text.h"

#include <string.h>

#include "base/clock.h"
#include "base/colour.h"
#include "base/text.h"
#include "incident/history.h"
#include "store/summary.h"

#define SHORT_EXCEPTION 80

struct cell {
    char text[48];
};

static void print_id_and_time(FILE *out, const cJSON *document)
{
    const char *time = json_text(document, "time");

    fprintf(out, "%-12s  %-10.10s %-8.8s", json_text(document, "id"), time,
            strlen(time) > 11 ? time + 11 : "");
}

static struct cell number_of(const cJSON *object, const char *name)
{
    struct cell cell = {"-"};

    if (json_member(object, name))
        snprintf(cell.text, sizeof(cell.text), "%.0f", json_number(object, name));
    return cell;
}

static struct cell size_of(const cJSON *object, const char *name)
{
    struct cell cell = {"-"};

    if (json_member(object, name))
        text_from_bytes(cell.text, sizeof(cell.text), json_count(object, name, 1));
    return cell;
}

void list_text_incident(FILE *out, const cJSON *incident, bool is_first)
{
    const cJSON *process = json_member(incident, "process");

    if (is_first) {
        colour_print(out, COLOUR_BOLD, "%-12s  %-19s  %-12s  %7s  %4s  %s", "ID", "TIME (UTC)", "KIND", "PID",
                     "RANK", "SUMMARY");
        fputc('\n', out);
    }
    print_id_and_time(out, incident);
    colour_print(out, summary_is_hardware(incident) ? COLOUR_BAD : COLOUR_NONE, "  %-12s",
                 json_text(incident, "kind"));
    fprintf(out, "  %7s  %4s  %s\n", number_of(process, "pid").text, number_of(process, "rank").text,
            json_text(incident, "summary"));
}

static void print_outcome(FILE *out, const cJSON *record)
{
    const cJSON *exception = json_member(record, "exception");
    const char *message = json_text(exception, "message");

    if (json_member(record, "incident"))
        fprintf(out, "  %s, incident %s", json_text(record, "kind"), json_text(record, "incident"));
    if (exception)
        fprintf(out, "  %s%s%.*s", json_text(exception, "type"), *message ? ": " : "",
                (int)text_prefix(message, SHORT_EXCEPTION), message);
    if (json_member(exception, "line"))
        fprintf(out, " at %s:%.0f", text_basename(json_text(exception, "file")),
                json_number(exception, "line"));
    fputc('\n', out);
}

void list_text_exit(FILE *out, const cJSON *record, bool is_first)
{
    const cJSON *process = json_member(record, "process");
    const cJSON *memory = json_member(record, "memory");
    const char *name = *json_text_or(process, "pod", "job") ? json_text_or(process, "pod", "job")
                                                            : json_text(process, "name");
    struct cell status = number_of(process, "exit_code"), ran;

    if (json_member(process, "exit_signal"))
        signal_name(status.text, sizeof(status.text), (int)json_count(process, "exit_signal", 1));
    text_from_duration(ran.text, sizeof(ran.text), json_count(record, "duration_ms", MILLISECOND));
    if (is_first) {
        colour_print(out, COLOUR_BOLD, "%-12s  %-19s  %-16s  %7s  %4s  %7s  %7s  %11s  %9s  %s", "ID",
                     "ENDED (UTC)", "JOB", "PID", "RANK", "STATUS", "RAN", "DEVICE PEAK", "HOST PEAK",
                     "FAILURE");
        fputc('\n', out);
    }
    print_id_and_time(out, record);
    fprintf(out, "  %-16s  %7s  %4s  %7s  %7s  %11s  %9s", name, number_of(process, "pid").text,
            number_of(process, "rank").text, status.text, ran.text, size_of(memory, "peak_bytes").text,
            size_of(memory, "peak_host_bytes").text);
    print_outcome(out, record);
}
