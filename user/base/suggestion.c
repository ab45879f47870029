#include "base/suggestion.h"

#include <ctype.h>
#include <string.h>
#include <sys/param.h>

#define LONGEST_NAME 32
#define SHORTEST_PART 3

/* How many letters must be added, dropped, changed or swapped with their neighbour. */
static size_t count_edits(const char *word, size_t length, const char *name, size_t name_length)
{
    size_t edits[LONGEST_NAME + 1][LONGEST_NAME + 1];

    for (size_t i = 0; i <= length; i++) {
        for (size_t j = 0; j <= name_length; j++) {
            if (!i || !j) {
                edits[i][j] = i + j;
                continue;
            }
            size_t changed = edits[i - 1][j - 1] + (tolower((unsigned char)word[i - 1]) != name[j - 1]);
            edits[i][j] = MIN(changed, MIN(edits[i - 1][j], edits[i][j - 1]) + 1);
            if (i > 1 && j > 1 && word[i - 1] == name[j - 2] && word[i - 2] == name[j - 1])
                edits[i][j] = MIN(edits[i][j], edits[i - 2][j - 2] + 1);
        }
    }
    return edits[length][name_length];
}

void suggestion_consider(struct suggestion *suggestion, const char *name)
{
    const char *word = suggestion->word;
    size_t length = strcspn(word, "="), name_length = strlen(name);

    if (length > LONGEST_NAME || name_length > LONGEST_NAME)
        return;

    size_t distance = count_edits(word, length, name, name_length);
    size_t shared = MIN(length, name_length);

    /* One of the two may be the other cut short, as "mem" is "memory". */
    if (distance > MAX(length, name_length) / 3 &&
        (shared < SHORTEST_PART || strncmp(word, name, shared) != 0))
        return;
    if (!suggestion->best || distance < suggestion->distance) {
        suggestion->best = name;
        suggestion->distance = distance;
    }
}
