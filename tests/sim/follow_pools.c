/* Follows a process's pools through the agent's tap until a line comes, and prints each event. */
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "agent/subject.h"
#include "detect/pool.h"

static void print(void *unused, const struct memory_event *event)
{
    static const char *const kinds[] = {"malloc", "free", "step", "open", "close"};

    if (event->kind <= MEMORY_FREE)
        printf("%s %s %d %#" PRIx64 " %" PRIu64 " %" PRId64 " %" PRId64 "\n", kinds[event->kind],
               pool_names(event->pool)->key, event->device, event->address, event->size, event->allocated,
               event->reserved);
    else
        puts(kinds[event->kind]);
}

int main(int argc, char **argv)
{
    static struct services services;
    static struct subject subject = {.services = &services};

    if (target_open_pid(&subject.target, strtoul(argv[1], NULL, 10)))
        return 1;
    marks_tap_update(&subject);
    marks_tap_follow_memory(&subject, print, NULL);
    puts("waiting");
    fflush(stdout);
    getchar();
    printf("lost %" PRIu64 "\n", marks_tap_follow_memory(&subject, NULL, NULL));
    marks_tap_close(&subject);
    return 0;
}
