/* Runs the steps in order. "thread[", "fork[" and "]" run those between them in a new thread or process,
 * and "join" waits for all of these. "exec" runs the rest as a new program. */
#include "job.h"

#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

static pthread_t threads[64];
static size_t thread_count;

long number(const char *value)
{
    return strtol(value, NULL, 0);
}

long milliseconds_now(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * 1000 + now.tv_nsec / 1000000;
}

static void run_step(const char *word)
{
    const struct step *tables[] = {device_steps, host_steps};
    size_t length = strcspn(word, "=");

    for (size_t i = 0; i < 2; i++)
        for (const struct step *step = tables[i]; step->name; step++)
            if (strlen(step->name) == length && strncmp(step->name, word, length) == 0)
                return step->run(word + length + (word[length] == '='));
    fprintf(stderr, "unknown step %s\n", word);
    exit(64);
}

static char **end_of_block(char **word)
{
    for (word++; strcmp(*word, "]") != 0; word++)
        if (strchr(*word, '['))
            word = end_of_block(word);
    return word;
}

static void *run_steps(void *first)
{
    for (char **word = first; *word && strcmp(*word, "]") != 0; word++) {
        if (strcmp(*word, "thread[") == 0) {
            pthread_create(&threads[thread_count++], NULL, run_steps, word + 1);
            word = end_of_block(word);
        } else if (strcmp(*word, "fork[") == 0) {
            if (fork() == 0) {
                run_steps(word + 1);
                exit(0);
            }
            word = end_of_block(word);
        } else if (strcmp(*word, "exec") == 0) {
            execv("/proc/self/exe", word);
        } else if (strcmp(*word, "join") == 0) {
            while (thread_count)
                pthread_join(threads[--thread_count], NULL);
            while (wait(NULL) > 0)
                continue;
        } else {
            run_step(*word);
        }
    }
    return NULL;
}

int main(int argc, char **argv)
{
    setlinebuf(stdout);
    run_steps(argv + 1);
    return 0;
}
