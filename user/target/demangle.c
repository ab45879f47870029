#include "target/demangle.h"

#include <libiberty/demangle.h>
#include <string.h>
#include <sys/mman.h>

#include "base/child.h"
#include "base/cleanup.h"
#include "base/clock.h"
#include "base/text.h"

#define HELPER_MEMORY (64ULL << 20)
#define MAX_TEXT (2 << 20)
#define LONGEST_NAME 4096

int demangle_helper_main(const char *argument)
{
    AUTO_BUFFER struct buffer names = {0};

    if (child_confine(HELPER_MEMORY) || file_read_fd(STDIN_FILENO, MAX_TEXT, 0, &names))
        return 1;
    for (const char *name = names.data; name < names.data + names.size; name += strlen(name) + 1) {
        AUTO_FREE char *plain =
            text_starts(name, "_Z") ? cplus_demangle(name, DMGL_PARAMS | DMGL_ANSI) : NULL;

        if (file_write(STDOUT_FILENO, plain ?: name, text_prefix(plain ?: name, LONGEST_NAME)) ||
            file_write(STDOUT_FILENO, "", 1))
            return 1;
    }
    return 0;
}

void demangle_names(const char *names, size_t size, struct buffer *plain)
{
    AUTO_FD int input = memfd_create("names", MFD_CLOEXEC);
    struct child_options options = {.helper = DEMANGLE_HELPER, .fds = {input, -1, -1}, .fd_count = 3};

    *plain = (struct buffer){0};
    if (size && input >= 0 && !file_write(input, names, size) && lseek(input, 0, SEEK_SET) == 0)
        child_run(&options, clock_now() + SECOND, MAX_TEXT, plain);
}
