/* call_loop LIBRARY SYMBOL: for each line of input, calls the symbol in a loop and prints the ns a call. */
#include <dlfcn.h>
#include <stdio.h>
#include <time.h>

#define CALLS 50000

static double nanoseconds(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec * 1e9 + (double)now.tv_nsec;
}

int main(int argc, char **argv)
{
    void *library = argc == 3 ? dlopen(argv[1], RTLD_NOW) : NULL;
    int (*call)(void *) = library ? dlsym(library, argv[2]) : NULL;

    if (!call)
        return 2;
    setlinebuf(stdout);
    puts("waiting");
    while (getchar() != EOF) {
        double began = nanoseconds();
        for (int i = 0; i < CALLS; i++)
            call(NULL);
        printf("%.1f\n", (nanoseconds() - began) / CALLS);
    }
    return 0;
}
