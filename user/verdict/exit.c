#include "verdict/exit.h"

#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/wait.h>

#include "base/cleanup.h"
#include "base/text.h"
#include "incident/between_ranks.h"

bool exit_gave_up_on_peer(const struct facts *facts)
{
    return member_gave_up_on_peer(facts->member);
}

void exit_name_peer(const struct facts *facts, struct verdict *verdict)
{
    const struct comm_error *error = member_comm_error(facts->member);

    if (*error->peer)
        verdict_saw(verdict, "it gave up on %s, so it is a victim and not the cause", error->peer);
}

bool exit_was_told_of_mismatch(const struct facts *facts)
{
    return member_comm_error(facts->member)->kind == COMM_DISAGREEMENT;
}

static bool has_program_error(const struct facts *facts)
{
    return member_words(facts->member)->kind == WORDS_PROGRAM_ERROR;
}

static bool has_succeeded(const struct facts *facts)
{
    return !facts->member->wait_status;
}

/* A process that the signal itself ended is judged here only if it had failed before. */
static bool was_asked_to_end(const struct facts *facts)
{
    return facts->member->cause.flags & AFTER_SIGTERM && WIFEXITED(facts->member->wait_status);
}

/* Without the driver's own code, it is not known whether the library or an earlier kernel failed. */
static bool has_library_error(const struct facts *facts)
{
    static const char *const words[] = {
        "_STATUS_",    "CUDA error",  "cuda runtime error", "cublas runtime error",
        "cuDNN error", "cuFFT error", "HIP error",          "function error",
        "NCCL error"};
    const char *quote = member_words(facts->member)->quote;

    for (size_t i = 0; i < COUNT(words) && facts->files; i++)
        if (strcasestr(quote, words[i]))
            return true;
    return false;
}

/* The reason leaves the node, so it names only a type that is one of Python's own. */
void exit_name_exception(const struct facts *facts, struct verdict *verdict)
{
    const struct last_words *words = member_words(facts->member);
    char place[96] = "";

    if (words->line)
        snprintf(place, sizeof(place), " at %.*s:%u", (int)text_prefix(text_basename(words->file), 64),
                 text_basename(words->file), words->line);
    if (*words->exception && has_program_error(facts))
        verdict_saw(verdict, "it raised %.*s%s, and no device error was seen",
                    (int)strcspn(words->exception, ":"), words->exception, place);
    else if (*words->exception)
        verdict_saw(verdict,
                    "it raised an exception%s that can have several causes, and no device error was seen",
                    place);
}

const struct rule exit_rules[] = {
    {"succeeded", has_succeeded, BLAME_UNKNOWN, NODE_UNSAID, "nothing failed", "Nothing.", NULL},
    {"exited_on_request", was_asked_to_end, BLAME_EXTERNAL, NODE_UNSAID,
     "it or an ancestor had been sent SIGTERM", "Find out why, if that was not planned.", NULL},
    RULE_TOLD_OF_MISMATCH,
    RULE_GAVE_UP_ON_PEER,
    {"program_error", has_program_error, BLAME_SOFTWARE, NODE_KEEP,
     "one of its own checks failed, and no device error was seen", ADVICE_PROGRAM_ERROR, exit_name_exception},
    {"library_error", has_library_error, BLAME_UNKNOWN, NODE_UNSAID,
     "a library's error can come from its arguments, from too little memory, or from an earlier kernel's "
     "fault",
     "Run it again under `faultline run`, which sees the driver's own error.", NULL},
    {"error_status", NULL, BLAME_UNKNOWN, NODE_UNSAID,
     "no device error was seen, and the status alone names no cause", "Read this process's log.",
     exit_name_exception},
};

void verdict_on_exit(const struct facts *facts, struct verdict *verdict)
{
    const struct member *member = facts->member;
    const struct last_words *words = member_words(member);
    bool quotes = member->wait_status && *words->quote;

    if ((facts->files && !member->has_ended) || WIFSIGNALED(member->wait_status))
        verdict_say(verdict, "%s failed", facts->subject);
    else
        verdict_say(verdict, "%s exited with status %d", facts->subject, WEXITSTATUS(member->wait_status));
    if (quotes)
        verdict_go_private(verdict);
    verdict_say(verdict, "%s%s", quotes ? ": " : ".", quotes ? words->quote : "");
    rules_apply(exit_rules, facts, verdict);
}

static bool was_sent_by_kernel(const struct facts *facts)
{
    return facts->member->cause.flags & FROM_KERNEL;
}

static bool was_sent_by_own_job(const struct facts *facts)
{
    return facts->member->cause.flags & FROM_OWN_JOB;
}

static bool has_known_sender(const struct facts *facts)
{
    return facts->member->cause.signal;
}

static enum ending_kind ending_of(const struct facts *facts)
{
    return facts->files ? facts->files->ending : ENDING_NONE;
}

static bool reached_time_limit(const struct facts *facts)
{
    return ending_of(facts) == ENDING_TIME_LIMIT;
}

static bool was_cancelled(const struct facts *facts)
{
    return ending_of(facts) == ENDING_CANCELLED || ending_of(facts) == ENDING_PREEMPTED;
}

static bool has_lost_node(const struct facts *facts)
{
    return ending_of(facts) == ENDING_NODE_FAILURE;
}

static bool has_sigkill_in_log(const struct facts *facts)
{
    return facts->files && facts->member->wait_status == SIGKILL;
}

const struct rule kill_rules[] = {
    {"time_limit", reached_time_limit, BLAME_EXTERNAL, NODE_UNSAID,
     "the scheduler said that it ended the job",
     "Ask for more time, or resume from a checkpoint. If its log stood still long before that, it had hung.",
     NULL},
    {"cancelled", was_cancelled, BLAME_EXTERNAL, NODE_UNSAID, "the scheduler said that it ended the job",
     "If that was not planned, see who asked for it with `sacct -j JOB -o state%30`.", NULL},
    {"node_lost", has_lost_node, BLAME_UNKNOWN, NODE_UNSAID,
     "the scheduler lost a node, and does not say why",
     "Restart the job, and read that node's kernel log and console.", NULL},
    {"sigkill_in_log", has_sigkill_in_log, BLAME_UNKNOWN, NODE_UNSAID,
     "who sent the signal was not seen; most often it is the kernel's OOM killer",
     "Add that node's kernel log (`journalctl -k`), and check the job's limit on host memory.", NULL},
    {"killed_by_own_job", was_sent_by_own_job, BLAME_UNKNOWN, NODE_UNSAID,
     "its own job sent the signal, for a reason that was not seen",
     "Read the log of the process that sent it.", NULL},
    {"killed_by_kernel", was_sent_by_kernel, BLAME_EXTERNAL, NODE_UNSAID,
     "the kernel sent the signal, and not as the OOM killer",
     "Check the job's resource limits, such as its CPU time and file size.", NULL},
    {"killed_from_outside", has_known_sender, BLAME_EXTERNAL, NODE_KEEP,
     "the signal came from outside the process, and not from the OOM killer",
     "Find out why that process sent it.", NULL},
    {"sender_unseen", NULL, BLAME_UNKNOWN, NODE_UNSAID, "who sent the signal was not seen",
     "Read the log of the job's launcher.", NULL},
};

void verdict_on_kill(const struct facts *facts, struct verdict *verdict)
{
    static const char *const by_scheduler[ENDING_NO_HOST_MEMORY + 1] = {
        [ENDING_CANCELLED] = "cancelled the job",
        [ENDING_TIME_LIMIT] = "ended the job at its time limit",
        [ENDING_PREEMPTED] = "ended the job to make room for another",
        [ENDING_NODE_FAILURE] = "ended the job because a node failed",
    };
    const struct event_header *cause = &facts->member->cause;
    int status = facts->member->wait_status;
    char name[24];

    if (ending_of(facts) >= ENDING_CANCELLED) {
        verdict_say(verdict, "Slurm %s.", by_scheduler[ending_of(facts)]);
        return rules_apply(kill_rules, facts, verdict);
    }
    if (!cause->signal && WIFEXITED(status))
        return verdict_on_exit(facts, verdict);
    verdict_say(verdict, "%s was ended by %s", facts->subject,
                signal_name(name, sizeof(name), cause->signal ? (int)cause->signal : WTERMSIG(status)));
    if (cause->flags & FROM_KERNEL)
        verdict_say(verdict, " from the kernel");
    else if (cause->peer)
        verdict_say(verdict, " from %.16s (pid %u)", cause->peer_comm, cause->peer);
    else if (cause->signal)
        verdict_say(verdict, " from %.16s, outside the agent's PID namespace", cause->peer_comm);
    verdict_say(verdict, ".");
    rules_apply(kill_rules, facts, verdict);
}
