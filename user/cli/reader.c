#include "cli/reader.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "agent/settings.h"
#include "base/text.h"

/* Keeps the flags that say where the store is, for settings_read(), which knows the config file too. */
static int read_words(struct reader *reader, char **argv, struct error *error)
{
    int kept = 1;

    for (char **word = argv + 1; *word; word++) {
        bool has_value = strcmp(*word, "--state-dir") == 0 || strcmp(*word, "--config") == 0;

        if (has_value || text_starts(*word, "--state-dir=") || text_starts(*word, "--config=") ||
            strcmp(*word, "--help") == 0 || strcmp(*word, "-h") == 0) {
            argv[kept++] = *word;
            if (has_value && word[1])
                argv[kept++] = *++word;
        } else if (strcmp(*word, "--json") == 0) {
            reader->json = true;
        } else if (reader->explains_one && strcmp(*word, "--threads") == 0) {
            reader->threads = true;
        } else if (**word == '-') {
            return error_set(error, EINVAL, "unknown flag %s; see --help", *word);
        } else if (reader->explains_one && !reader->key) {
            reader->key = *word;
        } else {
            return error_set(error, EINVAL, "unexpected argument \"%s\"; see --help", *word);
        }
    }
    argv[kept] = NULL;
    return 0;
}

int reader_run(struct reader *reader, char **argv)
{
    struct settings settings = {0};
    struct store *store = NULL;
    struct error error;
    int result = read_words(reader, argv, &error);

    if (!result)
        result = settings_read(&settings, argv, &error);
    if (!result && settings.wants_help)
        puts(reader->usage);
    else if (!result && !(result = store_open_for_reading(settings.state_dir, &store, &error)))
        result = reader->read(reader, store, &error);
    if (result < 0)
        log_line("%s", error.text);
    store_close(store);
    settings_free(&settings);
    return result < 0 ? EXIT_USAGE : result;
}
