#include "verdict/collective_text.h"

#include <inttypes.h>
#include <string.h>

#include "base/text.h"

#define NAMED_RANKS 4

static void say_heading(size_t count, bool has_numbers, struct verdict *verdict)
{
    const char *word = !has_numbers ? "pid" : *verdict->summary ? "rank" : "Rank";

    if (count > NAMED_RANKS)
        verdict_say(verdict, "%zu %s", count, has_numbers ? "ranks" : "processes");
    else
        verdict_say(verdict, "%s%s", has_numbers || *verdict->summary ? word : "Pid", count > 1 ? "s" : "");
}

/* "rank 3", "ranks 2, 5" or "7 ranks". Returns whether there are several. */
static bool say_ranks(const struct collective *collective, enum rank_part part, struct verdict *verdict)
{
    size_t count = collective_count(collective, part);
    bool has_numbers = true;
    int64_t said = -1;

    for (size_t i = 0; i < collective->ranks.count; i++)
        has_numbers &=
            collective_rank(collective, i)->part != part || collective_rank(collective, i)->number >= 0;
    say_heading(count, has_numbers, verdict);
    for (size_t left = count <= NAMED_RANKS ? count : 0; left; left--) {
        int64_t next = INT64_MAX;

        for (size_t i = 0; i < collective->ranks.count; i++) {
            const struct job_rank_place *rank = collective_rank(collective, i);
            int64_t name = has_numbers ? rank->number : (int64_t)rank->pid;

            next = rank->part == part && name > said && name < next ? name : next;
        }
        if (next != INT64_MAX)
            verdict_say(verdict, "%s %" PRId64, said < 0 ? "" : ",", next);
        said = next;
    }
    return count > 1;
}

/* "all-gather-base" for "_all_gather_base". */
static void say_name(const struct operation *operation, struct verdict *verdict)
{
    char name[sizeof(operation->name)];

    TEXT_COPY(name, operation->name + (*operation->name == '_'));
    for (char *mark = name; (mark = strchr(mark, '_'));)
        *mark = '-';
    verdict_say(verdict, "%s", *name ? name : "collective");
}

static void say_group(const struct group_place *group, struct verdict *verdict)
{
    if (group->source == SOURCE_COMMUNICATOR)
        verdict_say(verdict, " of NCCL communicator %s", group->name);
    else if (strcmp(group->description, DEFAULT_GROUP) == 0)
        verdict_say(verdict, " of the default group");
    else if (!*group->name)
        return;
    else if (*group->description)
        verdict_say(verdict, " of group %.8s (%s)", group->name, group->description);
    else
        verdict_say(verdict, " of group %.8s", group->name);
}

/* "all-reduce 11 of the default group" */
static void say_operation(const struct collective *collective, struct verdict *verdict)
{
    const struct operation *operation = &collective->operation;

    if (operation->sequence) {
        say_name(operation, verdict);
        verdict_say(verdict, " %" PRIu64, operation->sequence);
    } else {
        verdict_say(verdict, "a %s", *operation->name == 's' ? "send" : "receive");
    }
    say_group(collective->group, verdict);
}

static void say_waiters(const struct collective *collective, const char *after, struct verdict *verdict)
{
    bool are_several = say_ranks(collective, PART_WAITING, verdict);

    verdict_say(verdict, " wait%s%s", are_several ? "" : "s", after);
}

static void say_call(bool are_several, const struct operation *operation, const struct operation *other,
                     struct verdict *verdict)
{
    verdict_say(verdict, are_several ? " call " : " calls ");
    say_name(operation, verdict);
    if (strcmp(operation->name, other->name) == 0 && (*operation->type || operation->elements))
        verdict_say(verdict, " on %" PRIu64 " %s", operation->elements,
                    *operation->type ? operation->type : "elements");
}

static void say_mismatch(const struct collective *collective, struct verdict *verdict)
{
    enum rank_part others = collective_count(collective, PART_WAITING) ? PART_WAITING : PART_FINISHED;

    verdict_say(verdict, "Ranks disagree on collective %" PRIu64, collective->operation.sequence);
    say_group(collective->group, verdict);
    verdict_say(verdict, ": ");
    say_call(say_ranks(collective, PART_ODD, verdict), &collective->odd_operation, &collective->operation,
             verdict);
    verdict_say(verdict, ", while ");
    say_call(say_ranks(collective, others, verdict), &collective->operation, &collective->odd_operation,
             verdict);
}

static void say_elsewhere(const struct collective *collective, const char *unreported,
                          struct verdict *verdict)
{
    bool has_numbers = collective->listed == collective->unreported && collective->listed <= NAMED_RANKS;

    say_waiters(collective, " in ", verdict);
    say_operation(collective, verdict);
    verdict_say(verdict, ", so the cause is elsewhere: ");
    if (has_numbers)
        say_heading(collective->listed, true, verdict);
    else
        verdict_say(verdict, "%zu of its ranks", collective->unreported);
    for (size_t i = 0; has_numbers && i < collective->listed; i++)
        verdict_say(verdict, "%s %d", i ? "," : "", collective->unreported_ranks[i]);
    verdict_say(verdict, " %s %s", collective->unreported > 1 ? "are" : "is", unreported);
}

static void say_unfinished(const struct collective *collective, struct verdict *verdict)
{
    verdict_say(verdict, "%s have joined ", collective->operation.sequence ? "All ranks" : "Both ranks");
    say_operation(collective, verdict);
    verdict_say(verdict, ", and ");
    if (collective->operation.sequence && !collective_count(collective, PART_FINISHED))
        return verdict_say(verdict, "none has finished it");

    bool are_several = say_ranks(collective, PART_WAITING, verdict);
    verdict_say(verdict, " %s not finished it", are_several ? "have" : "has");
}

void collective_say(const struct collective *collective, const struct collective_wording *wording,
                    struct verdict *verdict)
{
    bool are_several;

    switch (collective->state) {
    case COLLECTIVE_MISMATCH:
        return say_mismatch(collective, verdict);
    case COLLECTIVE_ELSEWHERE:
        return say_elsewhere(collective, wording->unreported, verdict);
    case COLLECTIVE_UNFINISHED:
        return say_unfinished(collective, verdict);
    case COLLECTIVE_DEADLOCK:
        say_waiters(collective, " in ", verdict);
        say_operation(collective, verdict);
        verdict_say(verdict, " for ");
        are_several = say_ranks(collective, PART_MISSING, verdict);
        return verdict_say(verdict, ", which wait%s in another operation", are_several ? "" : "s");
    default:
        are_several = say_ranks(collective, PART_MISSING, verdict);
        verdict_say(verdict, " %s joined ",
                    wording->is_final ? "never"
                    : are_several     ? "have not"
                                      : "has not");
        say_operation(collective, verdict);
        verdict_say(verdict, ", in which ");
        return say_waiters(collective, "", verdict);
    }
}

static void say_holder(const struct host_wait *wait, struct verdict *verdict)
{
    const struct frame *site = &wait->holder_site;

    if (!wait->holder)
        return verdict_say(verdict, ", whose holder is not known");
    verdict_say(verdict, ", which thread %u holds", wait->holder);
    if (*site->function)
        verdict_say(verdict, " in %s", site->function);
    if (site->line)
        verdict_say(verdict, " (%s:%u)", text_basename(site->file), site->line);
    if (wait->is_deadlock)
        verdict_say(verdict, " while it waits for a lock of the first");
}

static void say_far_end(const struct host_wait *wait, struct verdict *verdict)
{
    const struct tcp_socket *socket = &wait->socket;

    if (!*wait->path && !*socket->local)
        return;
    verdict_go_private(verdict);
    if (*wait->path)
        verdict_say(verdict, "%s %s", wait->kind == WAIT_LOADER ? ", which waits for" : ":", wait->path);
    else if (socket->is_connecting)
        verdict_say(verdict, ": %s does not answer its connection from %s", socket->peer, socket->local);
    else if (*socket->peer)
        verdict_say(verdict, "%s %s", wait->kind == WAIT_LOADER ? ", which waits for" : ": its peer is",
                    socket->peer);
    else
        verdict_say(verdict, ": nobody connects to %s", socket->local);
}

void host_wait_say(const struct host_wait *wait, const char *function, struct verdict *verdict)
{
    static const char *const objects[HOST_WAIT_KINDS] = {
        [WAIT_GIL] = "for the GIL",
        [WAIT_LOCK] = "for a lock",
        [WAIT_SOCKET] = "on a socket",
        [WAIT_FIFO] = "on a FIFO",
        [WAIT_PIPE] = "on a pipe",
        [WAIT_FILE] = "on a file",
        [WAIT_CHILD] = "for a child",
        [WAIT_FILE_LOCK] = "for a file's lock",
        [WAIT_LOADER] = "for its data loader",
    };
    static const char *const processes[HOST_WAIT_KINDS] = {
        [WAIT_PIPE] = "whose other end is",
        [WAIT_FILE_LOCK] = "which is held by",
        [WAIT_CHILD] = "namely",
        [WAIT_LOADER] = "and so for the worker",
    };

    verdict_say(verdict, " waits");
    if (function)
        verdict_say(verdict, " in %s", function);
    verdict_say(verdict, " %s", objects[wait->kind]);
    if (wait->kind == WAIT_GIL || wait->kind == WAIT_LOCK)
        say_holder(wait, verdict);
    /* That process may be another user's. */
    if (wait->pid && (wait->kind == WAIT_FILE_LOCK || wait->kind == WAIT_PIPE))
        verdict_go_private(verdict);
    if (wait->pid && *wait->comm && wait->kind != WAIT_LOADER)
        verdict_say(verdict, ", %s %s (pid %u)", processes[wait->kind], wait->comm, wait->pid);
    else if (wait->pid)
        verdict_say(verdict, ", %s %spid %u", processes[wait->kind], wait->kind == WAIT_LOADER ? "with " : "",
                    wait->pid);
    say_far_end(wait, verdict);
}
