#include "format/traceback.h"

#include <ctype.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/text.h"

#define FRAME "  File \""
#define LONGEST_LINE 1024

/* Each line of a traceback has the prefix of its first, such as PyTorch's "[rank2]: ". */
struct reader {
    bool is_inside, is_ignored, is_chained;
    char prefix[128];
    struct traceback current;
};

bool traceback_is_installed(const char *file)
{
    return strstr(file, "/lib/python3") || strstr(file, "-packages/") || text_starts(file, "<frozen");
}

/* The text after `File "`, as in `train.py", line 40, in step`. */
static void read_frame(const char *text, struct traceback *traceback)
{
    const char *end = strstr(text, "\", line ");
    const char *function = end ? strstr(end, ", in ") : NULL;
    char file[LONGEST_LINE];

    if (!end)
        return;
    snprintf(file, sizeof(file), "%.*s", (int)(end - text), text);
    if (traceback->line && traceback_is_installed(file) && !traceback_is_installed(traceback->file))
        return;
    TEXT_COPY(traceback->file, strlen(file) < sizeof(traceback->file) ? file : text_basename(file));
    TEXT_COPY(traceback->function, function ? function + strlen(", in ") : "");
    traceback->line = strtoul(end + strlen("\", line "), NULL, 10);
}

static bool names_exception(const char *text)
{
    const char *end = text;

    while (isalnum((unsigned char)*end) || (*end && strchr("_.<>", *end)))
        end++;
    return end > text && (!*end || *end == ':');
}

static void begin(struct reader *reader, const char *line, const char *start, const char *place)
{
    reader->is_inside = true;
    snprintf(reader->prefix, sizeof(reader->prefix), "%.*s", (int)(start - line), line);
    reader->current =
        (struct traceback){.chain = reader->is_chained ? reader->current.chain ?: place : place};
    reader->is_chained = false;
}

/* Returns whether the line ends a traceback that counts. */
static bool read_line(struct reader *reader, const char *line, const char *place)
{
    const char *heading = strstr(line, TRACEBACK_HEADING);
    const char *frame = strstr(line, FRAME);

    reader->is_ignored |= strstr(line, "Exception ignored") != NULL;
    reader->is_chained |=
        strstr(line, "During handling of the above") || strstr(line, "The above exception was");
    /* faulthandler's frames lack the second comma. */
    if (heading || (frame && !reader->is_inside && strstr(frame, ", in ")))
        begin(reader, line, heading ?: frame, place);
    if (heading || !reader->is_inside || !text_starts(line, reader->prefix))
        return false;
    line += strlen(reader->prefix);
    if (text_starts(line, FRAME))
        read_frame(line + strlen(FRAME), &reader->current);
    if (!names_exception(line))
        return false;

    bool counts = !reader->is_ignored;
    TEXT_COPY(reader->current.exception, line);
    reader->is_inside = reader->is_ignored = false;
    return counts;
}

bool traceback_find_last(const char *text, struct traceback *traceback)
{
    struct reader reader = {0};
    char line[LONGEST_LINE];

    *traceback = (struct traceback){0};
    for (size_t length; *text; text += length + strspn(text + length, "\r\n")) {
        length = strcspn(text, "\r\n");
        snprintf(line, sizeof(line), "%.*s", (int)length, text);
        if (read_line(&reader, line, text)) {
            *traceback = reader.current;
            traceback->end = text + length;
        }
    }
    return traceback->end;
}
