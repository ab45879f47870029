#include "format/csv.h"

#include <errno.h>
#include <string.h>

#define END (-1)
#define FAILED (-2)
#define NO_BREAK_LEAD 0xc2
#define NO_BREAK_SPACE 0xa0

/* Every kind of line end comes out as one "\n". Zeros, which a power cut leaves, are dropped. */
static int next_byte(struct csv *csv, struct error *error)
{
    for (;;) {
        if (csv->position == csv->input->size) {
            csv->position = 0;
            if (csv->input->size && input_advance(csv->input, error))
                return FAILED;
            if (!csv->input->size)
                return END;
        }

        int byte = (unsigned char)csv->input->data[csv->position++];
        bool is_second_half = byte == '\n' && csv->is_after_return;
        csv->is_after_return = byte == '\r';
        if (!byte || is_second_half)
            continue;
        csv->lines += byte == '\r' || byte == '\n';
        return byte == '\r' ? '\n' : byte;
    }
}

static char *end_cell(struct csv *csv, char *start, char *end)
{
    while (end > start && (end[-1] == ' ' || end[-1] == '\t'))
        end--;
    *end = '\0';
    if (csv->count < CSV_MAX_CELLS)
        csv->cells[csv->count++] = start + strspn(start, " \t");
    return end + 1;
}

int csv_next(struct csv *csv, const char *separators, char *seen, struct error *error)
{
    char *start = csv->text, *end = start;
    bool may_quote = true;
    int byte, previous = 0;

    csv->line = csv->lines + 1;
    csv->count = 0;
    csv->is_in_quotes = false;
    for (; (byte = next_byte(csv, error)) >= 0 && (byte != '\n' || csv->is_in_quotes); previous = byte) {
        if (end == csv->text + CSV_MAX_RECORD)
            return error_set(error, E2BIG, "%s, line %lu: the row is over %d MiB long; is a quote left open?",
                             csv->input->path, csv->line, CSV_MAX_RECORD >> 20);
        if (byte == '"' && (csv->is_in_quotes || may_quote)) {
            if (!csv->is_in_quotes && previous == '"')
                *end++ = '"';
            csv->is_in_quotes = !csv->is_in_quotes;
        } else if (!csv->is_in_quotes && (separators[1] ? !!strchr(separators, byte) : byte == *separators)) {
            if (seen && !csv->count)
                *seen = (char)byte;
            start = end = end_cell(csv, start, end);
            may_quote = true;
        } else if (byte == NO_BREAK_SPACE && previous == NO_BREAK_LEAD) {
            end[-1] = ' ';
        } else {
            *end++ = (char)byte;
            may_quote = csv->is_in_quotes || (may_quote && byte == ' ');
        }
    }
    if (byte == FAILED)
        return -EIO;
    end_cell(csv, start, end);
    csv->has_line_end = byte == '\n';
    return csv->has_line_end || previous;
}
