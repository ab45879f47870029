#include "escalate/guard_process.h"

#include <bpf/bpf.h>
#include <bpf/libbpf.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/socket.h>

#include "base/cleanup.h"
#include "base/clock.h"
#include "base/helper.h"
#include "base/system_calls.h"
#include "bpf/contract.h"
#include "escalate/resume_pipe.h"

struct guarded {
    uint32_t pid;
    uint64_t hold_id;
    int pidfd;
    bool armed;
    struct resume_pipe resume_pipe;
    /* A debugger that dies while it attaches leaves a SIGSTOP behind, which this pipe's SIGCONT cancels. */
    struct resume_pipe debugger_pipe;
};

struct guard_state {
    uint64_t max_pause;
    struct kill_timer timer;
    size_t count;
    struct guarded processes[MAX_PROCESSES];
};

uint64_t guard_margin(uint64_t max_pause)
{
    return max_pause < SECOND ? max_pause / 10 : SECOND / 10;
}

static uint32_t stopped_by_other(const struct guarded *process)
{
    uint32_t signal = 0;

    bpf_map_lookup_elem(GUARD_STOPPED, &process->pid, &signal);
    return signal;
}

static uint64_t held_since(const struct guarded *process)
{
    uint64_t since = 0;

    bpf_map_lookup_elem(GUARD_HELD, &process->pid, &since);
    return since;
}

/* BPF may stop a process only while its resume pipe is live. */
static void set_armed(struct guarded *process, bool armed)
{
    uint8_t yes = 1;

    if (armed == process->armed)
        return;
    if (armed) {
        process->armed = !resume_pipe_set_live(&process->resume_pipe, true);
        if (process->armed)
            bpf_map_update_elem(GUARD_ARMED, &process->pid, &yes, BPF_ANY);
    } else {
        bpf_map_delete_elem(GUARD_ARMED, &process->pid);
        resume_pipe_set_live(&process->resume_pipe, false);
        resume_pipe_set_live(&process->debugger_pipe, false);
        process->armed = false;
    }
}

static void release(struct guarded *process)
{
    uint32_t other_signal = stopped_by_other(process);

    /* SIGTSTP and its like may be ignored in the end, so they must not be what keeps our stop in force. */
    if (other_signal)
        resume_pipe_set_live(&process->debugger_pipe, false);
    if (held_since(process) && other_signal != SIGSTOP) {
        sys_pidfd_send_signal(process->pidfd, SIGCONT, NULL, 0);
        if (other_signal)
            sys_pidfd_send_signal(process->pidfd, (int)other_signal, NULL, 0);
    }
    bpf_map_delete_elem(GUARD_HELD, &process->pid);
    resume_pipe_close(&process->debugger_pipe);
}

static void remove_process(struct guard_state *guard, struct guarded *process)
{
    set_armed(process, false);
    release(process);
    resume_pipe_close(&process->resume_pipe);
    close_fd(&process->pidfd);
    *process = guard->processes[--guard->count];
}

static void add_process(struct guard_state *guard, const struct guard_order *order, int *pidfd)
{
    struct guarded process = {
        .pid = order->pid, .hold_id = order->hold_id, .debugger_pipe = RESUME_PIPE_NONE};

    if (guard->count == MAX_PROCESSES || resume_pipe_new(&process.resume_pipe, (pid_t)process.pid, SIGCONT))
        return;
    /* If the process still lives, then the pid was its own when the pipe was made. */
    if (sys_pidfd_send_signal(*pidfd, 0, NULL, 0)) {
        resume_pipe_close(&process.resume_pipe);
        return;
    }
    process.pidfd = take_fd(pidfd);
    guard->processes[guard->count++] = process;
}

static void carry_out(struct guard_state *guard, const struct guard_order *order, struct resume_pipe *fds)
{
    struct guarded *process = NULL;

    for (size_t i = 0; i < guard->count; i++)
        if (guard->processes[i].pid == order->pid)
            process = &guard->processes[i];
    if (order->verb == GUARD_ARM) {
        if (process && process->hold_id >= order->hold_id)
            return;
        if (process)
            remove_process(guard, process);
        add_process(guard, order, &fds->ends[0]);
    } else if (!process || process->hold_id != order->hold_id) {
        return;
    } else if (order->verb == GUARD_DISARM) {
        remove_process(guard, process);
    } else if (order->verb == GUARD_RELEASE) {
        release(process);
    } else {
        /* The debugger before this one is gone, and the hold goes on. */
        resume_pipe_set_live(&process->debugger_pipe, false);
        resume_pipe_close(&process->debugger_pipe);
        process->debugger_pipe = *fds;
        *fds = RESUME_PIPE_NONE;
        resume_pipe_set_live(&process->debugger_pipe, process->armed);
    }
}

/* False once the agent is gone. */
static bool take_orders(struct guard_state *guard)
{
    for (;;) {
        struct guard_order order;
        struct resume_pipe fds = RESUME_PIPE_NONE;
        _Alignas(struct cmsghdr) char control[CMSG_SPACE(sizeof(fds))];
        struct msghdr message = {.msg_iov = &(struct iovec){&order, sizeof(order)},
                                 .msg_iovlen = 1,
                                 .msg_control = control,
                                 .msg_controllen = sizeof(control)};
        ssize_t got = recvmsg(GUARD_SOCKET, &message, MSG_DONTWAIT);

        if (got != sizeof(order))
            return got < 0 && (errno == EAGAIN || errno == EINTR);

        struct cmsghdr *rights = CMSG_FIRSTHDR(&message);

        if (rights)
            memcpy(fds.ends, CMSG_DATA(rights), rights->cmsg_len - CMSG_LEN(0));
        carry_out(guard, &order, &fds);
        resume_pipe_close(&fds);
    }
}

static int set_lease(uint64_t until)
{
    struct lease lease = {.until_ns = until, .guard_pid = getpid()};
    uint32_t zero = 0;

    return bpf_map_update_elem(GUARD_LEASE, &zero, &lease, BPF_ANY);
}

/* Arms processes, ends overdue holds and renews the lease. Returns when to run again; zero if it failed. */
static uint64_t update_all(struct guard_state *guard)
{
    uint64_t now = clock_now();
    uint64_t longest_hold = guard->max_pause - guard_margin(guard->max_pause);
    uint64_t oldest = now;

    for (struct guarded *process = guard->processes; process < guard->processes + guard->count; process++) {
        uint64_t since = held_since(process);

        set_armed(process, !stopped_by_other(process));
        if (since && now >= since + longest_hold)
            release(process);
        else if (since && since < oldest)
            oldest = since;
    }
    /* If the guard stalls, this timer kills it in time for every hold that the lease allows. */
    if (helper_kill_self_at(&guard->timer, oldest + guard->max_pause) ||
        set_lease(now + guard->max_pause / 2))
        return 0;

    uint64_t renewal = now + guard->max_pause / 8;

    return oldest + longest_hold < renewal ? oldest + longest_hold : renewal;
}

static void clear_table(int table)
{
    uint32_t pid;

    while (!bpf_map_get_next_key(table, NULL, &pid))
        bpf_map_delete_elem(table, &pid);
}

static int ignore_record(void *context, void *data, size_t size)
{
    return 0;
}

static void run(struct guard_state *guard, struct ring_buffer *guard_wakeup)
{
    struct pollfd sources[] = {{.fd = GUARD_SOCKET, .events = POLLIN},
                               {.fd = GUARD_WAKEUP, .events = POLLIN}};

    /* An earlier guard's resume pipes ended its holds when it died. */
    clear_table(GUARD_ARMED);
    clear_table(GUARD_HELD);

    uint64_t next = update_all(guard);

    if (!next || send(GUARD_SOCKET, "", 1, MSG_NOSIGNAL) != 1)
        return;
    while (next) {
        poll(sources, COUNT(sources), clock_poll_timeout(next));
        ring_buffer__consume(guard_wakeup);
        next = take_orders(guard) ? update_all(guard) : 0;
    }
}

int guard_main(const char *argument)
{
    AUTO_FREE struct guard_state *guard = calloc(1, sizeof(*guard));
    struct ring_buffer *guard_wakeup = ring_buffer__new(GUARD_WAKEUP, ignore_record, NULL, NULL);
    sigset_t all;

    if (!guard || !guard_wakeup || !argument)
        return 1;
    guard->max_pause = strtoull(argument, NULL, 10);
    /* A service manager signals every process of the unit; the guard goes when the agent has gone. */
    sigfillset(&all);
    sigprocmask(SIG_BLOCK, &all, NULL);
    prctl(PR_SET_NAME, "faultline-guard");

    run(guard, guard_wakeup);

    set_lease(0);
    for (struct guarded *process = guard->processes; process < guard->processes + guard->count; process++) {
        release(process);
        set_armed(process, false);
    }
    return 0;
}
