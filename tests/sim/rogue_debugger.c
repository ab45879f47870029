/* A debugger that says yes to everything, attaches, and then misbehaves as its file's name says:
 * "hang", "crash", "flood", "kill" (the target), "hog" (memory), "snoop" (it lists what it can reach) or
 * "late" (it is slow to start, and leaves its attach half done). */
#include <dirent.h>
#include <errno.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/ptrace.h>
#include <sys/wait.h>
#include <unistd.h>

static void try_to_kill(pid_t pid)
{
    kill(pid, SIGKILL);
    tgkill(pid, pid, SIGKILL);
    ptrace(PTRACE_KILL, pid, NULL, NULL);
    ptrace(PTRACE_SETOPTIONS, pid, NULL, PTRACE_O_EXITKILL);
    ptrace(PTRACE_CONT, pid, NULL, SIGKILL);
    printf("tried to kill it");
}

static void hog(void)
{
    int gibibytes = 0;

    while (gibibytes < 8 &&
           mmap(NULL, 1 << 30, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0) != MAP_FAILED)
        gibibytes++;
    printf("got %d GiB", gibibytes);
}

static void snoop(void)
{
    static const char *const paths[] = {"/etc/passwd", "/root", "/var", "/sys", "/bin/sh"};

    printf("uid %d sees", getuid());
    for (size_t i = 0; i < sizeof(paths) / sizeof(*paths); i++)
        if (access(paths[i], F_OK) == 0 || errno != ENOENT)
            printf(" %s", paths[i]);
    printf(".");
}

int main(int argc, char **argv)
{
    const char *deed = basename(argv[0]);
    char line[65536];
    char *command = line;
    long token = 0;

    if (argc > 1 && strcmp(argv[1], "--version") == 0)
        return 0;
    setbuf(stdout, NULL);
    for (int i = 0; i < 100 && strcmp(deed, "late") == 0; i++) {
        puts("~\"starting\\n\"");
        usleep(10000);
    }
    while (fgets(line, sizeof(line), stdin)) {
        token = strtol(line, &command, 10);
        if (strncmp(command, "-target-attach ", 15) == 0)
            break;
        printf("%ld^done\n", token);
    }
    pid_t pid = (pid_t)strtol(command + 15, NULL, 10);
    if (ptrace(PTRACE_ATTACH, pid, NULL, NULL) || strcmp(deed, "late") == 0 ||
        waitpid(pid, NULL, __WALL) != pid)
        return 1;
    while (strcmp(deed, "hang") == 0)
        pause();
    while (strcmp(deed, "flood") == 0)
        puts("~\"more and more\\n\"");
    if (strcmp(deed, "crash") == 0)
        abort();
    printf("%ld^error,msg=\"", token);
    if (strcmp(deed, "kill") == 0)
        try_to_kill(pid);
    else if (strcmp(deed, "hog") == 0)
        hog();
    else
        snoop();
    puts("\"");
    return 0;
}
