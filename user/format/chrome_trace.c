#include "format/chrome_trace.h"

#include <inttypes.h>

#include "base/cleanup.h"

struct chrome_trace chrome_trace_begin(FILE *out, uint64_t base)
{
    fprintf(out, "{\"displayTimeUnit\":\"ms\",\"baseTimeNanoseconds\":%" PRIu64 ",\"traceEvents\":[", base);
    return (struct chrome_trace){.out = out};
}

static void add_microseconds(cJSON *object, const char *name, uint64_t nanoseconds)
{
    char digits[32];

    snprintf(digits, sizeof(digits), "%" PRIu64 ".%03" PRIu64, nanoseconds / 1000, nanoseconds % 1000);
    cJSON_AddRawToObject(object, name, digits);
}

void chrome_trace_add(struct chrome_trace *trace, const struct chrome_event *event)
{
    AUTO_JSON cJSON *object = cJSON_CreateObject();

    json_add_text(object, "ph", (char[]){event->phase, '\0'});
    json_add_text(object, "name", event->name);
    json_add_text(object, "cat", event->category);
    add_microseconds(object, "ts", event->time);
    if (event->phase == 'X')
        add_microseconds(object, "dur", event->duration);
    if (event->phase == 'b' || event->phase == 'e')
        json_add_address(object, "id", event->id);
    json_add_integer(object, "pid", (int64_t)event->pid);
    json_add_integer(object, "tid", (int64_t)event->tid);
    if (event->args && !cJSON_AddItemToObject(object, "args", event->args))
        cJSON_Delete(event->args);

    AUTO_FREE char *text = cJSON_PrintUnformatted(object);
    if (text)
        fprintf(trace->out, "%s\n%s", trace->has_events ? "," : "", text);
    trace->has_events |= text != NULL;
}

void chrome_trace_end(struct chrome_trace *trace)
{
    fputs("\n]}\n", trace->out);
}
