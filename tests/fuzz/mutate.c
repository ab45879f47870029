/* Mutations that keep a text well formed: libFuzzer's own seldom get past a JSON or CSV reader. */
#include "fuzz.h"

#include <ctype.h>
#include <string.h>

#include "base/cleanup.h"

size_t LLVMFuzzerMutate(uint8_t *data, size_t size, size_t room);
size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t room, unsigned seed);

static const char *const numbers[] = {"0",
                                      "1",
                                      "2",
                                      "-1",
                                      "2147483647",
                                      "-2147483648",
                                      "4294967295",
                                      "1125899906842623",
                                      "-1125899906842623",
                                      "4611686018427387",
                                      "4611686018427387903",
                                      "9223372036854775807",
                                      "-9223372036854775808",
                                      "18446744073709551615",
                                      "ffffffffffffffff",
                                      "1e30",
                                      "-1e999",
                                      "0.5",
                                      "null",
                                      "[]",
                                      "\"a\""};
static const char *const letters[] = {
    "\xc3\xa9", "\xf0\x9f\x98\x80", "\xc2\x9b", "\x1b[2J", "\\u001b", "\\033", "\xff", "%n"};

static size_t splice_in(uint8_t *data, size_t size, size_t room, size_t from, size_t to, const char *text,
                        size_t times)
{
    size_t length = strlen(text), added = length * times;

    if (size - (to - from) + added > room)
        return size;
    memmove(data + from + added, data + to, size - to);
    for (size_t i = 0; i < added; i++)
        data[from + i] = text[i % length];
    return size - (to - from) + added;
}

static size_t replace_number(uint8_t *data, size_t size, size_t room, unsigned *seed)
{
    size_t from = rand_r(seed) % size, to;

    while (from < size && !isdigit(data[from]))
        from++;
    while (from && isdigit(data[from - 1]))
        from--;
    for (to = from; to < size && isdigit(data[to]);)
        to++;
    return splice_in(data, size, room, from, to, numbers[rand_r(seed) % COUNT(numbers)], 1);
}

/* Sometimes so many that they are cut off, perhaps in the middle of a character. */
static size_t insert_letters(uint8_t *data, size_t size, size_t room, unsigned *seed)
{
    size_t place = rand_r(seed) % size;
    size_t times = rand_r(seed) % 4 ? 1 : rand_r(seed) % 300;

    return splice_in(data, size, room, place, place, letters[rand_r(seed) % COUNT(letters)], times);
}

size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t room, unsigned seed)
{
    int choice = rand_r(&seed) % 8;

    if (!size || choice >= 4)
        return LLVMFuzzerMutate(data, size, room);
    return (choice ? replace_number : insert_letters)(data, size, room, &seed);
}
