/* Texts from a file, each kept once, made safe to show, and known by a number. Zero is the empty text. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define LEXICON_MAX_TEXT 16000 /* a longer one is cut */
#define LEXICON_MAX_BYTES (1ULL << 30)

struct lexicon;

/* NULL if memory ran out. */
struct lexicon *lexicon_new(void);
void lexicon_free(struct lexicon *lexicon);

/* Both give zero once the lexicon is full. The second keeps line ends, as "\n". */
uint32_t lexicon_add(struct lexicon *lexicon, const char *text, size_t length);
uint32_t lexicon_add_lines(struct lexicon *lexicon, const char *text, size_t length);
bool lexicon_is_full(const struct lexicon *lexicon);
/* Valid as long as the lexicon. */
const char *lexicon_text(const struct lexicon *lexicon, uint32_t number);
