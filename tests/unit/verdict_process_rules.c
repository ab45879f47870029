/* The rules for crashes, exits and kills: each fires, and each stays out. Also, who is put first. */
#include "rules.h"
#include "verdict/crash.h"
#include "verdict/exit.h"

#define RAISES(exception)                                                                                    \
    "Traceback (most recent call last):\n  File \"/a/train.py\", line 40, in step\n" exception "\n"
#define PEER_WENT "terminate called\n  what():  Connection closed by peer [192.0.2.1]:1\n"
#define CRASH(number, text)                                                                                  \
    {                                                                                                        \
        {                                                                                                    \
            "0", FINDING_CRASH, .signal = (number), .device = GPU, .words = (text)                           \
        }                                                                                                    \
    }
#define EXIT(number, text)                                                                                   \
    {                                                                                                        \
        {                                                                                                    \
            "0", FINDING_EXITED, .status = (number), .words = (text)                                         \
        }                                                                                                    \
    }
#define KILL                                                                                                 \
    {                                                                                                        \
        {                                                                                                    \
            "0", FINDING_KILLED, .signal = SIGKILL                                                           \
        }                                                                                                    \
    }

static void caused_it(struct member *member)
{
    member->cause.code = SEGV_MAPERR;
}

static void in_driver(struct member *member)
{
    caused_it(member);
    member->stacks = (struct stacks){calloc(1, sizeof(struct stack)), 1};
    member->stacks.items->frames = calloc(1, sizeof(struct frame));
    member->stacks.items->count = 1;
    TEXT_COPY(member->stacks.items->frames->module, "libcuda.so.1");
}

static void uncaught(struct member *member)
{
    member->is_exception_uncaught = true;
}

static void machine_check(struct member *member)
{
    member->cause.code = BUS_MCEERR_AR;
}

static void in_file(struct member *member)
{
    member->cause.code = BUS_ADRERR;
    member->file = (struct mapped_file){.offset = 4096, .size = 8192, .parts = 1, .names = {"data"}};
}

static void past_file(struct member *member)
{
    in_file(member);
    member->file.size = 4096;
}

static void in_tmpfs(struct member *member)
{
    in_file(member);
    member->file.capacity_pages = 1;
}

static void loaders_worker(struct member *member)
{
    from_files(member);
    TEXT_COPY(member->identity.script, LOADER_WORKER);
}

static void crashes(void **state)
{
    static const struct rule_case cases[] = {
        {"loader_bus_error",
         "/dev/shm",
         {CRASH(SIGBUS, ""), loaders_worker},
         {CRASH(SIGBUS, ""), from_files}},
        {"go_panic",
         "panic: no",
         {CRASH(0, "panic: no\n\ngoroutine 1 [running]:\n")},
         {CRASH(0, "panic: no\n")}},
        {"file_too_short",
         "has only 4 KiB",
         {CRASH(SIGBUS, NULL), past_file},
         {CRASH(SIGBUS, NULL), in_file}},
        {"tmpfs_full", "and full", {CRASH(SIGBUS, NULL), in_tmpfs}, {CRASH(SIGBUS, NULL), in_file}},
        {"page_not_supplied", "failed to read", {CRASH(SIGBUS, NULL), in_file}, {CRASH(SIGBUS, NULL)}},
        {"host_memory_error",
         "uncorrectable",
         {CRASH(SIGBUS, NULL), machine_check},
         {CRASH(SIGBUS, NULL), caused_it}},
        {"crash_in_driver",
         "inside the driver",
         {CRASH(SIGSEGV, NULL), in_driver},
         {CRASH(SIGSEGV, NULL), caused_it}},
        {"crash_in_own_code", "null pointer", {CRASH(SIGSEGV, NULL), caused_it}, {CRASH(SIGSEGV, NULL)}},
        {"told_of_mismatch",
         "disagree",
         {CRASH(SIGABRT, "EI0005: differs\n")},
         {CRASH(SIGABRT, "EI0006: late\n")}},
        {"gave_up_on_peer", "victim", {CRASH(SIGABRT, PEER_WENT)}, {CRASH(SIGSEGV, PEER_WENT)}},
        {"abort_on_doubtful_device",
         "Xid 48",
         {CRASH(SIGABRT, NULL), .elsewhere = XID(GPU, "48, DBE")},
         {CRASH(SIGABRT, NULL), .elsewhere = XID(OTHER_GPU, "48, DBE")}},
        {"failed_check",
         "free(): invalid",
         {CRASH(SIGABRT, "free(): invalid pointer\n")},
         {CRASH(SIGABRT, RAISES("KeyError: 1"))}},
        {"abort_after_exception",
         "it raised KeyError at train.py:40",
         {CRASH(SIGABRT, RAISES("KeyError: 1") "terminate called without an active exception\n"), uncaught},
         {CRASH(SIGABRT, RAISES("KeyError: 1"))}},
        {"unexplained_signal",
         "aborted on the host (SIGABRT)",
         {CRASH(SIGABRT, NULL)},
         {CRASH(SIGABRT, "a: a.c:1: f: Assertion `n' failed.\n")}},
    };

    CHECK_RULES(crash_rules, cases);
}

#define LOGGED_ENDING(name, kind)                                                                            \
    static void name(struct member *member)                                                                  \
    {                                                                                                        \
        EVIDENCE_ADD(member, files)->ending = kind;                                                          \
        member->cause.signal = 0;                                                                            \
        member->wait_status = SIGKILL;                                                                       \
    }

LOGGED_ENDING(at_time_limit, ENDING_TIME_LIMIT)
LOGGED_ENDING(preempted, ENDING_PREEMPTED)
LOGGED_ENDING(on_failed_node, ENDING_NODE_FAILURE)
LOGGED_ENDING(by_logged_signal, ENDING_SIGNAL)

static void after_sigterm(struct member *member)
{
    member->cause.flags = AFTER_SIGTERM;
}

static void from_own_job(struct member *member)
{
    member->cause.flags = FROM_OWN_JOB;
}

static void from_kernel(struct member *member)
{
    member->cause.flags = FROM_KERNEL;
}

static void unseen(struct member *member)
{
    member->cause.signal = 0;
    member->wait_status = SIGKILL;
}

static void exits_and_kills(void **state)
{
    static const struct rule_case exits[] = {
        {"succeeded", "status 0.", {EXIT(0, RAISES("KeyError: 1"))}, {EXIT(1, NULL)}},
        {"exited_on_request", "SIGTERM", {EXIT(1, RAISES("KeyError: 1")), after_sigterm}, {EXIT(1, NULL)}},
        {"told_of_mismatch", "disagree", {EXIT(1, "EI0005: differs\n")}, {EXIT(1, "EI0006: late\n")}},
        {"gave_up_on_peer",
         "victim",
         {EXIT(1, RAISES("torch.distributed.DistStoreError: 1/2 joined"))},
         {EXIT(1, RAISES("TimeoutError"))}},
        {"program_error",
         "it raised KeyError at train.py:40",
         {EXIT(1, RAISES("KeyError: 'label'"))},
         {EXIT(1, RAISES("AssertionError: CUDA is not available"))}},
        {"library_error",
         "earlier kernel",
         {EXIT(1, RAISES("RuntimeError: CUBLAS_STATUS_INTERNAL_ERROR")), from_files},
         {EXIT(1, RAISES("RuntimeError: no")), from_files}},
        {"error_status",
         "status 3: OSError: disk",
         {EXIT(3, RAISES("OSError: disk"))},
         {EXIT(3, RAISES("TypeError"))}},
    };
    static const struct rule_case kills[] = {
        {"time_limit", "at its time limit", {KILL, at_time_limit}, {KILL, preempted}},
        {"cancelled", "to make room", {KILL, preempted}, {KILL, by_logged_signal}},
        {"node_lost", "a node failed", {KILL, on_failed_node}, {KILL, preempted}},
        {"sigkill_in_log", "was ended by SIGKILL.", {KILL, by_logged_signal}, {KILL, unseen}},
        {"killed_by_own_job", "own job", {KILL, from_own_job}, {KILL}},
        {"killed_by_kernel", "from the kernel", {KILL, from_kernel}, {KILL}},
        {"killed_from_outside", "was ended by SIGKILL from", {KILL}, {KILL, unseen}},
        {"sender_unseen", "was ended by SIGKILL.", {KILL, unseen}, {KILL}},
    };

    CHECK_RULES(exit_rules, exits);
    CHECK_RULES(kill_rules, kills);
}

static void rank_1_is_first(void **state)
{
    static const struct {
        const char *name;
        struct rank ranks[4];
    } cases[] = {
        {"its hardware error, after a peer's bug",
         {{"0", FINDING_DEVICE_FAULT, 1, 700}, {"1", FINDING_HARDWARE, 2, 214}}},
        {"its bug, after a peer timed out",
         {{"0", FINDING_CRASH, 1, .signal = SIGABRT, .words = PEER_WENT},
          {"1", FINDING_EXITED, 2, .status = 1, .words = RAISES("KeyError")}}},
        {"it killed itself, and a peer aborted",
         {{"1", FINDING_ENDED, 1, .signal = SIGKILL},
          {"0", FINDING_CRASH, 2, .signal = SIGABRT, .words = PEER_WENT}}},
        {"it failed before it had worked, and its parent passed that on",
         {{"1", FINDING_ENDED, 1, .status = 1, .parent = FIRST_PID}, {"+0", FINDING_EXITED, 2, .status = 1}}},
    };

    for (size_t i = 0; i < COUNT(cases); i++) {
        struct incident *incident = make_incident(cases[i].ranks);
        assert_case(cases[i].name, incident_first(incident)->ids.pid == FIRST_PID + 1);
        assert_case(cases[i].name, incident_report_state(incident) == REPORT_REPORTED);
        incident_free(incident);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(crashes), cmocka_unit_test(exits_and_kills),
                                       cmocka_unit_test(rank_1_is_first)};

    return cmocka_run_group_tests(tests, NULL, NULL);
}
