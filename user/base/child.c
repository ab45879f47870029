#include "base/child.h"

#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#include "base/cleanup.h"

#define MAX_OUTPUT (64 << 20)

static _Noreturn void be_child(int (*work)(void *context), void *context, int writer)
{
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    dup2(writer, STDOUT_FILENO);
    dup2(writer, STDERR_FILENO);
    close(writer);

    int status = work(context);

    fflush(NULL);
    _exit(status);
}

int child_run(int (*work)(void *context), void *context, uint64_t deadline, struct buffer *output)
{
    int ends[2];
    int status = 0;

    *output = (struct buffer){0};
    fflush(NULL);
    if (pipe2(ends, O_CLOEXEC))
        return -errno;

    AUTO_FD int reader = ends[0];
    AUTO_FD int writer = ends[1];
    pid_t child = fork();

    if (child < 0)
        return -errno;
    if (!child) {
        close_fd(&reader);
        be_child(work, context, writer);
    }
    close_fd(&writer);

    int result = file_read_fd(reader, MAX_OUTPUT, deadline, output);

    if (result) {
        kill(child, SIGKILL);
        return result;
    }
    if (TEMP_FAILURE_RETRY(waitpid(child, &status, 0)) < 0)
        return -errno;
    return WIFEXITED(status) ? WEXITSTATUS(status) : -EINTR;
}
