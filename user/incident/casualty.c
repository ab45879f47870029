#include "incident/casualty.h"

#include <stdio.h>
#include <string.h>

#include "base/cleanup.h"
#include "base/text.h"

struct casualty *casualty_copy(const struct casualty *casualty)
{
    struct casualty *copy = malloc(sizeof(*copy));

    if (!copy)
        return NULL;
    *copy = *casualty;
    copy->stacks = stacks_copy(&casualty->stacks);
    copy->debugger.threads = stacks_copy(&casualty->debugger.threads);
    copy->debugger.device_state = cJSON_Duplicate(casualty->debugger.device_state, true);
    copy->details = cJSON_Duplicate(casualty->details, true);
    copy->marks = cJSON_Duplicate(casualty->marks, true);
    return copy;
}

void casualty_free(struct casualty *casualty)
{
    if (!casualty)
        return;
    stacks_free(&casualty->stacks);
    debugger_report_clear(&casualty->debugger);
    cJSON_Delete(casualty->details);
    cJSON_Delete(casualty->marks);
    free(casualty);
}

cJSON *casualty_details(struct casualty *casualty)
{
    return casualty->details = casualty->details ?: cJSON_CreateObject();
}

bool casualty_is_stalled(const struct casualty *casualty)
{
    return casualty->kind == FINDING_HANG || casualty->kind == FINDING_STOPPED;
}

const struct vendor *casualty_driver_error(const struct casualty *casualty, const struct code **code)
{
    uint32_t kind = casualty->cause.kind;
    bool is_drivers = casualty->has_cause &&
                      (kind == EVENT_FAULT || kind == EVENT_INIT_FAILED || kind == EVENT_ERROR_NAMED ||
                       ((kind == EVENT_REFUSED || kind == EVENT_DUMP_SWITCH) && casualty->cause.code));
    const struct vendor *vendor = is_drivers ? vendor_of_api(casualty->cause.api) : NULL;

    *code = vendor ? vendor_code(vendor, casualty->cause.code) : NULL;
    return vendor;
}

char *casualty_name(char *out, size_t size, const struct casualty *casualty)
{
    if (*casualty->identity.rank && !casualty->state.forked_from)
        snprintf(out, size, "rank %s", casualty->identity.rank);
    else if (*casualty->identity.rank)
        snprintf(out, size, "%.16s of rank %s", casualty->who.comm, casualty->identity.rank);
    else
        snprintf(out, size, "%.16s", casualty->who.comm);
    return out;
}

const struct frame *casualty_site(const struct casualty *casualty)
{
    if (!casualty->stacks.count)
        return NULL;
    return finding_is_warning(casualty->kind) || casualty->kind == FINDING_DEVICE_OOM
               ? stack_allocation_site(casualty->stacks.items)
               : stack_site(casualty->stacks.items);
}

/* A device's assertion says most; then a line that names an error; then any. */
static int weight_of(const char *line)
{
    if (strstr(line, "Assertion") && strstr(line, "failed"))
        return 3;
    return strstr(line, "Error:") || strstr(line, "Exception:") || strstr(line, "what():") ? 2
                                                                                           : *line != '\0';
}

void casualty_set_stderr(struct casualty *casualty, const char *tail)
{
    char line[sizeof(casualty->quote)];

    TEXT_COPY(casualty->stderr_tail, tail);
    for (size_t length; *tail; tail += length + (tail[length] != '\0')) {
        length = strcspn(tail, "\r\n");
        snprintf(line, sizeof(line), "%.*s", (int)length, tail);
        if (weight_of(line) >= weight_of(casualty->quote))
            TEXT_COPY(casualty->quote, line);
    }
}

char *mapped_file_path(char *out, size_t size, const struct mapped_file *file, size_t without)
{
    size_t parts = file->parts < PATH_PARTS ? file->parts : PATH_PARTS;
    size_t used = 0;

    text_copy(out, size, "/");
    for (; parts > without && used < size; parts--)
        used +=
            snprintf(out + used, size - used, "/%.*s", (int)sizeof(*file->names) - 1, file->names[parts - 1]);
    return out;
}
