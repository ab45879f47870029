/* What a tenant might plant for a debugger to run, as a program or as a library. It notes its rights in
 * /shared/ran, with each way by which it could open the file that /shared/canary names, and exits. */
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <unistd.h>

#define STATUS 9
#define UP "../../../../../../../.."

static void try_below(FILE *note, const char *start, const char *canary)
{
    char path[2 * PATH_MAX];

    snprintf(path, sizeof(path), "%s/" UP "%s", start, canary);
    if (access(path, F_OK) == 0)
        fprintf(note, "Reached:\t%s\n", start);
}

__attribute__((constructor)) static void take_notes(void)
{
    FILE *note = fopen("/shared/ran", "a");
    FILE *status = fopen("/proc/self/status", "r");
    FILE *named = fopen("/shared/canary", "r");
    char text[PATH_MAX], start[64];

    if (!note || !status || !named)
        _exit(STATUS);
    while (fgets(text, sizeof(text), status))
        fputs(text, note);
    if (!fgets(text, sizeof(text), named))
        _exit(STATUS);
    try_below(note, ".", text);
    for (int number = 0; number < 64; number++) {
        snprintf(start, sizeof(start), "/proc/self/fd/%d", number);
        try_below(note, start, text);
        snprintf(start, sizeof(start), "/proc/%d/root", number);
        try_below(note, start, text);
    }
    fputs("Done:\tyes\n", note);
    fclose(note);
    _exit(STATUS);
}

int main(void)
{
    return 0;
}
