#include "report/ascend_text.h"

#define SHORT_LIST 2

static void print_files(FILE *out, const char *label, const cJSON *files, bool is_whole)
{
    const cJSON *file;
    int shown = 0;

    cJSON_ArrayForEach (file, files) {
        if (!is_whole && shown++ == SHORT_LIST) {
            fputs("         (more with --threads)\n", out);
            return;
        }
        if (json_member(file, "stored"))
            fprintf(out, "%-8s %s, in the state directory\n", label, json_text(file, "stored"));
        else if (json_member(file, "path"))
            fprintf(out, "%-8s %s was not kept: %s\n", label, json_text(file, "path"),
                    json_text(file, "skipped"));
        else
            fprintf(out, "%-8s %.0f more: %s\n", label, json_number(file, "count"),
                    json_text(file, "skipped"));
        label = "";
    }
}

void ascend_text(FILE *out, const cJSON *incident, bool is_whole)
{
    const cJSON *plog = json_member(incident, "plog");
    const cJSON *line;

    if (plog)
        fprintf(out, "PLOG     %s%s%s\n", json_member(plog, "path") ? json_text(plog, "path") : "on stderr",
                json_member(plog, "detail") ? ": " : "", json_text(plog, "detail"));
    cJSON_ArrayForEach (line, json_member(is_whole ? plog : NULL, "lines"))
        fprintf(out, "         %s\n", cJSON_IsString(line) ? line->valuestring : "");
    print_files(out, "CORE", json_member(incident, "device_cores"), is_whole);
    print_files(out, "DUMPS", json_member(json_member(incident, "overflow"), "dumps"), is_whole);
}
