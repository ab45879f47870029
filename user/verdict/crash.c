#include "verdict/crash.h"

#include <signal.h>
#include <stdio.h>
#include <string.h>

#include "base/cleanup.h"
#include "base/text.h"
#include "verdict/doubt.h"
#include "verdict/exit.h"

#define NULL_PAGE 4096

/* A code of 0 matches any si_code. */
static const struct {
    int signal;
    int code;
    const char *action;
} crashes[] = {
    {SIGSEGV, SEGV_MAPERR, "accessed unmapped memory"},
    {SIGSEGV, SEGV_ACCERR, "accessed protected memory"},
    {SIGSEGV, 0, "made an invalid memory access"},
    {SIGBUS, BUS_MCEERR_AR, "read host memory that has an uncorrectable error"},
    {SIGBUS, BUS_ADRERR, "accessed a mapped file that is truncated or on a full file system"},
    {SIGBUS, 0, "got a bus error"},
    {SIGFPE, FPE_INTDIV, "divided by zero"},
    {SIGFPE, 0, "got an arithmetic exception"},
    {SIGILL, 0, "ran an illegal instruction"},
    {SIGTRAP, 0, "hit a trap"},
    {SIGSYS, 0, "made a forbidden system call"},
    {SIGABRT, 0, "aborted"},
};

static bool is_panic(const struct facts *facts)
{
    return !facts->member->cause.signal && member_words(facts->member)->kind == WORDS_PANIC;
}

static bool has_mapped_file(const struct facts *facts)
{
    return facts->member->file.parts && facts->member->cause.code == BUS_ADRERR;
}

static bool is_past_end_of_file(const struct facts *facts)
{
    return has_mapped_file(facts) && facts->member->file.offset >= facts->member->file.size;
}

/* Inside the file's size, only a file system that cannot supply the page raises SIGBUS. */
static bool has_full_tmpfs(const struct facts *facts)
{
    return has_mapped_file(facts) && facts->member->file.capacity_pages;
}

static bool has_bad_host_memory(const struct facts *facts)
{
    return facts->member->cause.signal == SIGBUS && facts->member->cause.code == BUS_MCEERR_AR;
}

static bool is_fault_of_code(const struct facts *facts)
{
    const struct event_header *cause = &facts->member->cause;

    return cause->code > 0 && cause->signal && cause->signal != SIGBUS && cause->signal != SIGABRT;
}

/* A driver that has lost its device can crash as well as one that was given a bad pointer. */
static bool is_inside_driver(const struct facts *facts)
{
    const struct stacks *stacks = &facts->member->stacks;

    return is_fault_of_code(facts) && stacks->count && stacks->items->count &&
           vendor_is_library(stacks->items->frames->module);
}

static bool is_in_doubt(const struct facts *facts)
{
    return !is_fault_of_code(facts) && doubt_is_raised(facts);
}

/* A Python exception does not abort a process, so one that was printed before is no cause. */
static bool has_failed_check(const struct facts *facts)
{
    const struct last_words *words = member_words(facts->member);

    return words->kind == WORDS_PROGRAM_ERROR && !*words->exception;
}

static bool aborted_after_bug(const struct facts *facts)
{
    return facts->member->cause.signal == SIGABRT && member_has_uncaught_bug(facts->member);
}

/* A loader's workers pass their batches through shared memory. */
static bool has_loaders_bus_error(const struct facts *facts)
{
    return facts->files && facts->member->cause.signal == SIGBUS &&
           strcmp(facts->member->identity.script, LOADER_WORKER) == 0;
}

static void name_signal(const struct facts *facts, struct verdict *verdict)
{
    char name[24];

    verdict_saw(verdict, "its own code on the host caused %s, and no device error was seen",
                signal_name(name, sizeof(name), (int)facts->member->cause.signal));
}

const struct rule crash_rules[] = {
    {"go_panic", is_panic, BLAME_SOFTWARE, NODE_KEEP, "Go's runtime ended it, and no device error was seen",
     ADVICE_SOFTWARE, NULL},
    {"file_too_short", is_past_end_of_file, BLAME_SOFTWARE, NODE_KEEP,
     "the file was cut short, or was never as long as the mapping",
     "Find what rewrites the file while the job has it mapped.", NULL},
    {"tmpfs_full", has_full_tmpfs, BLAME_SOFTWARE, NODE_UNSAID,
     "a tmpfs refuses a page inside a file only when it is full",
     "Make it larger (--shm-size, or an emptyDir with medium Memory), or use fewer loader workers.", NULL},
    {"page_not_supplied", has_mapped_file, BLAME_UNKNOWN, NODE_UNSAID,
     "the signal does not tell a full file system from a failing one",
     "Check that file system's free space, and the kernel log for I/O errors.", NULL},
    {"loader_bus_error", has_loaders_bus_error, BLAME_UNKNOWN, NODE_UNSAID,
     "a full /dev/shm most often causes that, but the log does not prove it",
     "Make /dev/shm larger (--shm-size, or an emptyDir with medium Memory), or use fewer loader workers.",
     NULL},
    {"host_memory_error", has_bad_host_memory, BLAME_HARDWARE, NODE_DRAIN,
     "the kernel reported a machine check for that page",
     "Drain the node and have its memory checked. Restart the job elsewhere.", NULL},
    {"crash_in_driver", is_inside_driver, BLAME_UNKNOWN, NODE_UNSAID,
     "it crashed inside the driver, which a bad argument and a fault of the driver can both cause",
     ADVICE_UNKNOWN, NULL},
    {"crash_in_own_code", is_fault_of_code, BLAME_SOFTWARE, NODE_KEEP, "", ADVICE_SOFTWARE, name_signal},
    RULE_TOLD_OF_MISMATCH,
    RULE_GAVE_UP_ON_PEER,
    {"abort_on_doubtful_device", is_in_doubt, BLAME_UNKNOWN, NODE_UNSAID, "",
     "Restart the job on another node, and have this one checked.", doubt_explain},
    {"failed_check", has_failed_check, BLAME_SOFTWARE, NODE_KEEP,
     "one of its own checks failed, and no device error was seen", ADVICE_SOFTWARE, NULL},
    {"abort_after_exception", aborted_after_bug, BLAME_SOFTWARE, NODE_KEEP, "", ADVICE_PROGRAM_ERROR,
     exit_name_exception},
    {"unexplained_signal", NULL, BLAME_UNKNOWN, NODE_UNSAID,
     "no device error was seen, and the signal alone names no cause",
     "Read this process's log. If it fails again only on this node, drain the node.", NULL},
};

static void say_mapped_file(const struct facts *facts, struct verdict *verdict)
{
    const struct mapped_file *file = &facts->member->file;
    char path[PATH_PARTS * sizeof(*file->names)];

    verdict_say(verdict, "%s got SIGBUS on its mapping of %s", facts->subject,
                mapped_file_path(path, sizeof(path), file, 0));
    mapped_file_path(path, sizeof(path), file, file->parts_in_mount);
    if (is_past_end_of_file(facts)) {
        verdict_say_bytes(verdict, ": the file has only ", (int64_t)file->size,
                          ", and the access was past its end.");
    } else if (has_full_tmpfs(facts)) {
        verdict_say(verdict, ": %s", path);
        verdict_say_bytes(verdict, " is ", (int64_t)file->capacity_pages * getpagesize(), " and full.");
    } else {
        verdict_say(verdict, ": %s (%.16s) is full, or failed to read the page.", path, file->file_system);
    }
}

/* Python ends any thread that asks for the GIL once its shutdown has begun. */
static bool crashed_while_exiting(const struct member *member)
{
    static const char *const functions[] = {"exit", "Py_FinalizeEx", "PyThread_exit_thread"};
    const struct stack *stack = member->stacks.items;

    for (size_t frame = 0; member->stacks.count && frame < stack->count; frame++)
        for (size_t i = 0; i < COUNT(functions); i++)
            if (strcmp(stack->frames[frame].function, functions[i]) == 0)
                return true;
    return false;
}

/* An uncaught exception shuts Python down with its libraries still at work, and they often crash of that. An
 * abort says nothing without the words that came before it. */
static void say_last_words(const struct member *member, struct verdict *verdict)
{
    const struct last_words *words = member_words(member);

    if (*words->exception && (member_has_uncaught_bug(member) || crashed_while_exiting(member))) {
        verdict_go_private(verdict);
        verdict_say(verdict, " It was exiting already, and its last Python exception was %s",
                    words->exception);
    } else if (!*words->exception && words->weight >= LINE_ERROR &&
               (!member->cause.signal || member->cause.signal == SIGABRT)) {
        verdict_go_private(verdict);
        verdict_say(verdict, " It printed: %s", words->quote + strspn(words->quote, " "));
    }
}

static void say_signal(const struct facts *facts, struct verdict *verdict)
{
    const struct event_header *cause = &facts->member->cause;
    bool was_sent = cause->code <= 0;
    bool is_null = cause->signal == SIGSEGV && cause->code == SEGV_MAPERR && cause->address < NULL_PAGE;
    char name[24];
    size_t row = 0;

    while (row + 1 < COUNT(crashes) && (crashes[row].signal != (int)cause->signal ||
                                        (crashes[row].code && crashes[row].code != cause->code)))
        row++;
    verdict_say(verdict, "%s %s on the host (%s", facts->subject,
                is_null                                                 ? "used a null pointer"
                : was_sent && cause->signal != SIGABRT && !facts->files ? "raised a fatal signal"
                                                                        : crashes[row].action,
                signal_name(name, sizeof(name), (int)cause->signal));
    if (!was_sent && cause->code != SI_KERNEL)
        verdict_say(verdict, " at 0x%llx", cause->address);
    if (facts->files && facts->member->stacks.count && facts->member->stacks.items->count)
        verdict_say(verdict, ", in %s", facts->member->stacks.items->frames->module);
    verdict_say(verdict, ").");
}

void verdict_on_crash(const struct facts *facts, struct verdict *verdict)
{
    const struct event_header *cause = &facts->member->cause;

    if (cause->signal && cause->code <= 0 && cause->peer && cause->peer != cause->ids.pid)
        return verdict_on_kill(facts, verdict);
    if (has_mapped_file(facts))
        say_mapped_file(facts, verdict);
    else if (is_panic(facts))
        verdict_say(verdict, "%s crashed with a Go panic.", facts->subject);
    else
        say_signal(facts, verdict);
    say_last_words(facts->member, verdict);
    rules_apply(crash_rules, facts, verdict);
}
