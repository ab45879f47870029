#include "base/lexicon.h"

#include <libiberty/hashtab.h>
#include <stdlib.h>
#include <string.h>

#include "base/array.h"
#include "base/text.h"

struct word {
    const char *raw;
    const char *clean;
    uint32_t length;
    uint32_t number;
    hashval_t hash;
    bool has_lines;
};

struct lexicon {
    htab_t words;
    struct array texts;
    uint64_t bytes;
    bool is_full;
};

static hashval_t hash_word(const void *word)
{
    return ((const struct word *)word)->hash;
}

static int are_equal(const void *first, const void *second)
{
    const struct word *a = first, *b = second;

    return a->length == b->length && a->has_lines == b->has_lines && memcmp(a->raw, b->raw, a->length) == 0;
}

struct lexicon *lexicon_new(void)
{
    struct lexicon *lexicon = calloc(1, sizeof(*lexicon));

    if (lexicon && (lexicon->words = htab_create_alloc(256, hash_word, are_equal, free, calloc, free)))
        return lexicon;
    free(lexicon);
    return NULL;
}

void lexicon_free(struct lexicon *lexicon)
{
    if (!lexicon)
        return;
    htab_delete(lexicon->words);
    free(lexicon->texts.items);
    free(lexicon);
}

static void clean(char *out, size_t size, const struct word *word)
{
    char raw[LEXICON_MAX_TEXT + 1];
    const char *end = out + size - 1;

    memcpy(raw, word->raw, word->length);
    raw[word->length] = '\0';
    for (char *rest = raw, *line; out < end && (line = strsep(&rest, word->has_lines ? "\r\n" : ""));) {
        out = strchr(text_clean(out, (size_t)(end - out), line), '\0');
        if (rest && *line)
            out = stpcpy(out, "\n");
    }
}

static uint32_t keep(struct lexicon *lexicon, const struct word *wanted)
{
    char text[LEXICON_MAX_TEXT + 2];

    clean(text, sizeof(text), wanted);

    size_t length = strlen(text);
    bool is_unchanged = length == wanted->length && memcmp(text, wanted->raw, length) == 0;
    size_t size = sizeof(*wanted) + length + 1 + (is_unchanged ? 0 : wanted->length);
    struct word *word = (lexicon->bytes += size) <= LEXICON_MAX_BYTES ? malloc(size) : NULL;
    const char **listed = word ? array_append(&lexicon->texts, sizeof(*listed), UINT32_MAX) : NULL;
    void **slot = listed ? htab_find_slot(lexicon->words, wanted, INSERT) : NULL;
    if (!slot) {
        free(word);
        lexicon->is_full = true;
        return 0;
    }

    char *copy = memcpy(word + 1, text, length + 1);
    *word = *wanted;
    word->clean = *listed = copy;
    word->raw = is_unchanged ? copy : memcpy(copy + length + 1, wanted->raw, wanted->length);
    word->number = (uint32_t)lexicon->texts.count;
    *slot = word;
    return word->number;
}

static uint32_t add(struct lexicon *lexicon, const char *text, size_t length, bool has_lines)
{
    struct word wanted = {
        .raw = text, .length = length < LEXICON_MAX_TEXT ? length : LEXICON_MAX_TEXT, .has_lines = has_lines};

    if (!length || lexicon->is_full)
        return 0;
    wanted.hash = iterative_hash(text, wanted.length, 0);

    const struct word *known = htab_find(lexicon->words, &wanted);
    return known ? known->number : keep(lexicon, &wanted);
}

uint32_t lexicon_add(struct lexicon *lexicon, const char *text, size_t length)
{
    return add(lexicon, text, length, false);
}

uint32_t lexicon_add_lines(struct lexicon *lexicon, const char *text, size_t length)
{
    return add(lexicon, text, length, true);
}

bool lexicon_is_full(const struct lexicon *lexicon)
{
    return lexicon->is_full;
}

const char *lexicon_text(const struct lexicon *lexicon, uint32_t number)
{
    return number ? ((const char **)lexicon->texts.items)[number - 1] : "";
}
