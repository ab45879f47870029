#include <errno.h>

#include "cli/commands.h"
#include "cli/reader.h"
#include "format/lines.h"
#include "incident/episodes.h"
#include "report/document.h"
#include "report/screen.h"

struct decoding {
    struct episodes episodes;
    bool is_short_of_memory;
};

static void take_line(void *context, const char *line, unsigned number)
{
    struct decoding *decoding = context;
    struct log_entry entry;

    if (!kernel_log_parse(line, false, &entry))
        return;
    entry.time = number;
    decoding->is_short_of_memory |= !episodes_add(&decoding->episodes, &entry);
}

static cJSON *explain(const struct episode *episode)
{
    cJSON *document = document_of_log(&(struct incident){.log = episode->log});

    json_add_integer(document, "line", (int64_t)episode->log.entries->time);
    if (episode->lines > episode->log.count)
        json_add_integer(document, "lines_omitted", (int64_t)(episode->lines - episode->log.count));
    return document;
}

static void print_episodes(const struct episodes *episodes, bool as_json)
{
    if (as_json)
        fputs("[", stdout);
    for (size_t i = 0; i < episodes->count; i++) {
        AUTO_JSON cJSON *document = explain(&episodes->items[i]);
        fputs(!i ? "" : as_json ? "," : "\n", stdout);
        if (as_json)
            reader_print_json(document);
        else
            screen_explain_log(stdout, document);
    }
    if (as_json || !episodes->count)
        puts(as_json ? "]" : "No Xid, SXid or PCIe AER lines.");
}

static int decode(struct reader *reader, struct error *error)
{
    struct decoding decoding = {0};

    if (!reader->key)
        return error_set(error, EINVAL, "a FILE is needed, or - for standard input; see --help");
    int result = lines_read(reader->key, take_line, &decoding, error);
    if (!result && decoding.is_short_of_memory)
        result = error_set(error, ENOMEM, "out of memory");
    if (!result)
        print_episodes(&decoding.episodes, reader->json);
    episodes_free(&decoding.episodes);
    return result;
}

int command_decode(char **argv)
{
    struct reader reader = {
        .usage = "Usage: faultline decode FILE [--json]\n\n"
                 "Explains the Xid, SXid and PCIe AER lines of a saved dmesg, syslog or journal, one fault "
                 "at a time.\n"
                 "FILE may be gzipped, or - for standard input.\n\n"
                 "Examples:\n"
                 "  faultline decode /var/log/kern.log.2.gz\n"
                 "  journalctl -k -b -1 | faultline decode -",
        .takes = TAKES_KEY,
        .read = decode,
    };

    return reader_run(&reader, argv);
}
