#include "format/input.h"

#include <fcntl.h>
#include <iconv.h>
#include <string.h>
#include <sys/stat.h>
#include <zlib.h>

#include "base/cleanup.h"
#include "base/progress.h"

#define PIECE (256 << 10)
#define LONG_FILE (2 << 20)

struct input_state {
    gzFile file;
    struct progress progress;
    uint64_t total;
    bool is_wide;
    iconv_t converter;
    size_t carried; /* the start of a character that the last piece ended in */
    char raw[PIECE], text[2 * PIECE];
};

static int convert(struct input *input, struct error *error)
{
    struct input_state *state = input->state;
    char *from = state->raw, *to = state->text;
    size_t left = state->carried + input->size, room = sizeof(state->text);

    if (iconv(state->converter, &from, &left, &to, &room) == (size_t)-1 && errno != EINVAL)
        return error_set(error, EILSEQ, "%s begins as UTF-16 but does not go on so: save it as UTF-8",
                         input->path);
    memmove(state->raw, from, left);
    state->carried = left;
    input->data = state->text;
    input->size = (size_t)(to - state->text);
    return 0;
}

static int refuse_size(const struct input *input, struct error *error)
{
    return error_set(error, EFBIG, "%s holds more than %llu GiB", input->path, INPUT_MAX_BYTES >> 30);
}

int input_advance(struct input *input, struct error *error)
{
    struct input_state *state = input->state;
    int size = gzread(state->file, state->raw + state->carried, PIECE - (unsigned)state->carried);
    int status;

    gzerror(state->file, &status);
    if (status == Z_ERRNO)
        return error_errno(error, "cannot read %s", input->path);
    if (size < 0)
        return error_set(error, EIO, "cannot read %s: its gzip data is damaged", input->path);
    if ((state->total += (unsigned)size) > INPUT_MAX_BYTES)
        return refuse_size(input, error);
    input->is_cut_off |= status == Z_BUF_ERROR;
    input->data = state->raw;
    input->size = (size_t)size;
    progress_update(&state->progress, (uint64_t)gzoffset(state->file));
    return state->is_wide ? convert(input, error) : 0;
}

static bool begins_with(const struct input *input, const char *mark)
{
    return input->size >= strlen(mark) && memcmp(input->data, mark, strlen(mark)) == 0;
}

static int take_off_mark(struct input *input, struct error *error)
{
    if (begins_with(input, "\xef\xbb\xbf")) {
        input->data += 3;
        input->size -= 3;
    } else if (begins_with(input, "\xff\xfe") || begins_with(input, "\xfe\xff")) {
        input->state->converter = iconv_open("UTF-8", "UTF-16");
        input->state->is_wide = (intptr_t)input->state->converter != -1;
        return input->state->is_wide ? convert(input, error)
                                     : error_errno(error, "cannot read the UTF-16 of %s", input->path);
    }
    return 0;
}

int input_open(struct input *input, const char *path, struct error *error)
{
    bool is_stdin = strcmp(path, "-") == 0;
    AUTO_FD int fd = is_stdin ? dup(STDIN_FILENO) : open(path, O_RDONLY | O_CLOEXEC);
    struct stat status;

    *input = (struct input){.path = path};
    if (fd < 0 || fstat(fd, &status) || !(input->state = calloc(1, sizeof(*input->state))) ||
        !(input->state->file = gzdopen(fd, "rb")))
        return error_errno(error, "cannot read %s", path);
    take_fd(&fd);
    if ((uint64_t)status.st_size > INPUT_MAX_BYTES)
        return refuse_size(input, error);
    gzbuffer(input->state->file, PIECE / 4);
    input->state->progress = progress_begin("reading", (uint64_t)status.st_size, LONG_FILE);
    input->is_plain_file = !is_stdin && S_ISREG(status.st_mode) && gzdirect(input->state->file);
    return input_advance(input, error) ?: take_off_mark(input, error);
}

void input_close(struct input *input)
{
    struct input_state *state = input->state;

    if (!state)
        return;
    progress_end(&state->progress);
    if (state->is_wide)
        iconv_close(state->converter);
    if (state->file)
        gzclose(state->file);
    free(state);
    input->state = NULL;
}
