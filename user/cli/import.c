#include <errno.h>
#include <inttypes.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>

#include "base/arguments.h"
#include "base/clock.h"
#include "base/interrupt.h"
#include "base/json.h"
#include "base/text.h"
#include "cli/commands.h"
#include "cli/file_command.h"
#include "timeline/memscope_writer.h"
#include "timeline/playback.h"
#include "timeline/read.h"

struct import {
    uint64_t start, duration; /* zero if not given */
    const char *output;
    bool json;

    struct timeline *timeline;
    struct memscope_writer *writer;
    uint64_t from, until;                 /* the window of events to keep */
    uint64_t calls_until;                 /* where Python calls are cut off */
    uint64_t written[MEMORY_EVENT_KINDS]; /* events of each kind */
};

static int set_start(void *field, const char *value, struct error *error)
{
    return file_command_number("--start", value, 1, field, error);
}

static int set_duration(void *field, const char *value, struct error *error)
{
    return file_command_number("--duration", value, 1, field, error);
}

#define FIELD(member) .offset = offsetof(struct import, member)

static const struct flag flags[] = {
    {"start", "NS", "leave out what came before this Unix time", set_start, FIELD(start), .letter = 's'},
    {"duration", "NS", "keep this long a stretch", set_duration, FIELD(duration), .letter = 'd'},
    {"output_path", "FILE", "default: dump_data/leaks_dump_NOW.db, in or beside SOURCE", flag_set_text,
     FIELD(output), .letter = 'o', .alias = "output"},
    {0},
};

static int choose_window(struct import *import, struct error *error)
{
    const struct timeline *timeline = import->timeline;
    uint64_t first = timeline->base_time + timeline->first_time,
             last = timeline->base_time + timeline->last_start;

    import->from = import->start > first ? import->start : first;
    import->until = import->duration ? (import->start ?: first) + import->duration : UINT64_MAX;
    import->calls_until = (import->start || import->duration) && last < import->until ? last : import->until;
    if (import->from > last || import->until < first)
        return error_set(error, ERANGE,
                         "the window misses %s, whose events begin between %" PRIu64 " and %" PRIu64 " ns",
                         timeline->path, first, last);
    return 0;
}

static bool crop(const struct import *import, struct memory_event *event)
{
    if (event->kind != MEMORY_CALL)
        return event->time >= import->from && event->time <= import->until;

    uint64_t end = event->time + event->size;
    if (end < import->from || event->time > import->calls_until)
        return false;
    event->time = event->time > import->from ? event->time : import->from;
    event->size = (end < import->calls_until ? end : import->calls_until) - event->time;
    return true;
}

static const char *text_of(const struct import *import, uint32_t number)
{
    return number ? string_pool_text(import->timeline->texts, number) : NULL;
}

static int write_entry(void *context, const struct played_entry *played, struct error *error)
{
    struct import *import = context;
    const struct timeline_entry *entry = &played->entry;
    struct memory_event event = entry->event;
    char step[40];

    if (event.kind == MEMORY_OP_SPAN || !crop(import, &event))
        return 0;

    struct memscope_notes notes = {.event = text_of(import, entry->category),
                                   .type = text_of(import, entry->type),
                                   .name = text_of(import, entry->name),
                                   .owner = text_of(import, entry->owner),
                                   .attributes = text_of(import, entry->attributes),
                                   .python_stack = text_of(import, SITE_PYTHON(event.site)),
                                   .native_stack = text_of(import, SITE_NATIVE(event.site)),
                                   .allocation_id = entry->allocation_id};
    if (event.kind == MEMORY_STEP_OPEN && event.size) {
        snprintf(step, sizeof(step), "\"step\":\"%" PRIu64 "\"", event.size - 1);
        notes.attributes = step;
    }
    import->written[event.kind]++;
    return memscope_writer_add_noted(import->writer, &event, &notes, error);
}

static void print_result(const struct import *import)
{
    AUTO_JSON cJSON *answer = cJSON_CreateObject();
    const uint64_t *written = import->written;
    uint64_t blocks = written[MEMORY_MALLOC] + written[MEMORY_FREE];
    uint64_t steps = written[MEMORY_STEP] + written[MEMORY_STEP_OPEN];

    json_add_text(answer, "path", import->output);
    json_add_integer(answer, "memory_events", (int64_t)blocks);
    json_add_integer(answer, "python_calls", (int64_t)written[MEMORY_CALL]);
    json_add_integer(answer, "steps", (int64_t)steps);

    cJSON *warnings = cJSON_AddArrayToObject(answer, "warnings");
    for (size_t i = 0; i < import->timeline->warning_count; i++)
        json_add_text(warnings, NULL, import->timeline->warnings[i].text);
    if (import->json) {
        json_print_line(answer);
        return;
    }
    log_line("imported %" PRIu64 " memory events, %" PRIu64 " Python calls and %" PRIu64 " steps", blocks,
             written[MEMORY_CALL], steps);
    puts(json_text(answer, "path"));
}

static int write_database(struct import *import, struct error *error)
{
    AUTO_INTERRUPT sigset_t mask = interrupt_defer();
    /* MemScope's rows are kept as they are, but a free gets the device and size that Insight needs. */
    bool is_memscope = timeline_is_memscope(import->timeline);
    struct playback playback = {.activity = "writing",
                                .pairs_blocks = is_memscope,
                                .finds_stacks = !is_memscope,
                                .visit = write_entry,
                                .context = import};
    int result = memscope_writer_new_in(MEMSCOPE_CONVERTER, import->output, 0666, &import->writer, error);

    result = result ?: playback_run(import->timeline, &playback, error);
    result = result ?: memscope_writer_finish(import->writer, error);
    if (!result) {
        memscope_warn_of_name(import->output);
        if (memscope_writer_mixes_processes(import->writer))
            log_line(
                "warning: processes share a device; MindStudio Insight will keep their blocks apart, but "
                "draw their totals as one curve");
        print_result(import);
    }
    memscope_writer_free(import->writer);
    return result;
}

static int run_import(void *context, char **operands, struct error *error)
{
    const char *source = operands[0];
    struct import import = *(struct import *)context;
    AUTO_TIMELINE struct timeline *timeline = NULL;
    char default_output[PATH_MAX + 64];

    if (!source)
        return error_set(error, EINVAL, "a SOURCE is needed; see --help");

    int result =
        file_command_protect(source, import.output, error) ?: timeline_read(source, &timeline, error);

    if (result)
        return result;

    int folder = (int)(timeline->format == TIMELINE_TORCH_NPU ? strlen(source)
                                                              : (size_t)(text_basename(source) - source));
    snprintf(default_output, sizeof(default_output), "%.*s%sdump_data/leaks_dump_%" PRIu64 ".db", folder,
             source, folder && source[folder - 1] != '/' ? "/" : "", clock_to_wall(clock_now()));
    import.output = import.output ?: default_output;
    import.timeline = timeline;
    return choose_window(&import, error) ?: write_database(&import, error);
}

int command_import(char **argv)
{
    struct import import = {0};
    struct arguments arguments = {
        .usage = "Usage: faultline import SOURCE [FLAGS]\n\n"
                 "Writes a MemScope database for MindStudio Insight, and prints its path. SOURCE is a\n"
                 "torch_npu profiler folder, a PyTorch trace (.json or .json.gz) or memory snapshot\n"
                 "(.pickle), or a MemScope CSV file or database.",
        .needs = NEEDS_NO_ROOT,
        .examples = "  faultline import worker0_20250109145043_ascend_pt\n"
                    "  faultline import trace.json.gz -d 2000000000 -o leaks_dump_1.db",
        .groups = {{.flags = flags, .values = &import}, arguments_json_group(&import.json)},
        .max_operands = 1,
        .is_lenient = true,
        .context = &import,
    };

    return arguments_run(&arguments, argv, run_import);
}
