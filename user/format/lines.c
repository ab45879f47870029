#include "format/lines.h"

#include <ctype.h>
#include <errno.h>
#include <stdbool.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>
#include <zlib.h>

#define MAX_BYTES (1LL << 30)
#define ESCAPE 0x1b
#define NO_BREAK_SPACE 0xa0

struct line {
    unsigned number;
    size_t length;
    bool is_in_escape;
    bool is_binary;
    char text[1 << 16];
};

static void append(struct line *line, int byte)
{
    if (line->is_in_escape || byte == ESCAPE) {
        line->is_in_escape = !isalpha(byte);
    } else if (byte == NO_BREAK_SPACE && line->length && line->text[line->length - 1] == '\xc2') {
        line->text[line->length - 1] = ' ';
    } else if (line->length + 1 < sizeof(line->text)) {
        line->text[line->length++] = (char)byte;
    }
    line->is_binary |= line->number == 0 && line->length < 64 && byte < '\a';
}

int lines_read(const char *path, lines_visitor *visit, void *context, struct error *error)
{
    gzFile in = strcmp(path, "-") == 0 ? gzdopen(dup(STDIN_FILENO), "rb") : gzopen(path, "rbe");
    struct line line = {0};
    struct stat file;
    long long left = stat(path, &file) == 0 && file.st_size > MAX_BYTES ? -1 : MAX_BYTES;
    int status;

    if (!in)
        return error_errno(error, "cannot read %s", path);
    /* The lines of interest are ASCII, which UTF-16 only pads with zeros. */
    for (int byte = 0, previous = 0; byte >= 0 && !line.is_binary && left >= 0;
         previous = byte ? byte : previous) {
        byte = gzgetc(in);
        left -= byte >= 0;
        if (byte > 0 && byte != '\n' && byte != '\r') {
            append(&line, byte);
        } else if (byte && !(byte == '\n' && previous == '\r')) {
            line.text[line.length] = '\0';
            visit(context, line.text, ++line.number);
            line.length = 0;
            line.is_in_escape = false;
        }
    }
    gzerror(in, &status);
    int result =
        status == Z_ERRNO ? error_errno(error, "cannot read %s", path)
        : status != Z_OK  ? error_set(error, EIO, "cannot read %s: it is cut short or damaged", path)
        : left < 0
            ? error_set(error, EFBIG, "%s holds more than %lld GiB: give a part of it", path, MAX_BYTES >> 30)
        : line.is_binary
            ? error_set(error, EINVAL, "%s is not text: save a log with dmesg or journalctl -k", path)
            : 0;
    gzclose(in);
    return result;
}
