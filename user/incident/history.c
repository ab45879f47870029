#include "incident/history.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <sys/wait.h>

#include "base/cleanup.h"
#include "base/signals.h"
#include "base/text.h"
#include "vendor/vendor.h"

#define NOTES_AFTER_FAILURE 8

char *signal_name(char *out, size_t size, int signal)
{
    if (signal_abbreviation(signal))
        snprintf(out, size, "SIG%s", signal_abbreviation(signal));
    else
        snprintf(out, size, "signal %d", signal);
    return out;
}

void history_note(struct history *history, uint64_t time, const char *format, ...)
{
    struct note note = {.time = time};
    va_list arguments;

    va_start(arguments, format);
    vsnprintf(note.text, sizeof(note.text), format, arguments);
    va_end(arguments);
    for (size_t i = 0; i < history->note_count; i++)
        if (history->notes[i].time == time)
            return;
    if (history->note_count == COUNT(history->notes))
        history->note_count--;
    else if (!history->has_failed && history->note_count == COUNT(history->notes) - NOTES_AFTER_FAILURE)
        memmove(history->notes, history->notes + 1, --history->note_count * sizeof(note));

    size_t place = history->note_count++;

    for (; place && history->notes[place - 1].time > time; place--)
        history->notes[place] = history->notes[place - 1];
    history->notes[place] = note;
}

static void note_signal(struct history *history, const struct event_header *header, const char *outcome)
{
    char name[24];

    signal_name(name, sizeof(name), (int)header->signal);
    if (header->code > 0)
        history_note(history, header->time_ns, "%s at 0x%llx in thread %u, %s", name, header->address,
                     header->tid, outcome);
    else if (header->peer == header->ids.pid)
        history_note(history, header->time_ns, "%s raised by the process itself, %s", name, outcome);
    else
        history_note(history, header->time_ns, "%s from %.16s (pid %u), %s", name, header->peer_comm,
                     header->peer, outcome);
}

static void note_sent_signal(struct history *history, const struct event_header *header)
{
    char name[24];

    signal_name(name, sizeof(name), (int)header->signal);
    if (header->flags & FROM_KERNEL)
        history_note(history, header->time_ns, "%s from the kernel", name);
    else if (header->peer == header->ids.pid)
        history_note(history, header->time_ns, "%s from the process itself", name);
    else
        history_note(history, header->time_ns, "%s from %.16s (pid %u)", name, header->peer_comm,
                     header->peer);
}

static void note_checkpoint(struct history *history, const struct event_header *header)
{
    const char *deed = header->flags & TOOL_HAS_FAILED    ? "left as it was by a failed"
                       : header->flags & TOOL_HAS_TOGGLED ? "toggled between running and checkpointed by"
                       : header->kind == EVENT_SUSPENDS   ? "locked for a checkpoint by"
                                                          : "unlocked by";

    if (!(header->flags & TOOL_HAS_BEGUN))
        history_note(history, header->time_ns, "%s %.16s", deed, header->ids.comm);
}

static void note_event(struct history *history, const struct process_event *event)
{
    const struct event_header *header = &event->header;
    uint64_t time = header->time_ns;
    char call[CALL_NAME_BYTES];
    char name[24];

    process_event_call(call, event);
    switch (header->kind) {
    case EVENT_FAULT:
        if (vendor_is_lookup(header->api))
            return history_note(history, time,
                                "the framework's check of a call found %d (noticed here, not caused here)",
                                header->code);
        return history_note(history, time, "%s returned %d (noticed here, not caused here)", call,
                            header->code);
    case EVENT_WATCHDOG:
        return history_note(history, time,
                            "the watchdog gave up on a collective (noticed here, not caused here)");
    case EVENT_RECOVERED:
        return history_note(history, time, "it has reset its context, and works again");
    case EVENT_INIT_FAILED:
    case EVENT_MISMATCH:
    case EVENT_ERROR_NAMED:
        if (vendor_is_lookup(header->api))
            return history_note(history, time, "the program asked %s about error %d", call, header->code);
        return history_note(history, time, "%s returned %d", call, header->code);
    case EVENT_ALLOC_FAILED:
        text_from_bytes(name, sizeof(name), header->address);
        if (!header->code)
            return history_note(history, time, "the framework's allocator refused %s", name);
        return header->address ? history_note(history, time, "%s of %s returned %d", call, name, header->code)
                               : (void)0;
    case EVENT_FIRST_SIGNAL:
        return note_signal(history, header, "handled");
    case EVENT_FATAL_SIGNAL:
        return note_signal(history, header, "fatal");
    case EVENT_SIGNALLED:
        return note_sent_signal(history, header);
    case EVENT_SUSPENDS:
    case EVENT_RESUMES:
        return note_checkpoint(history, header);
    case EVENT_TRACED:
        return history_note(history, time,
                            header->flags & FROM_OWN_JOB
                                ? "its own crash reporter, %.16s (pid %u), takes its stacks"
                                : "traced by %.16s (pid %u)",
                            header->peer_comm, header->peer);
    case EVENT_EXIT:
        if (WIFSIGNALED(header->code))
            return history_note(history, time, "ended by %s",
                                signal_name(name, sizeof(name), WTERMSIG(header->code)));
        return history_note(history, time, "exited with status %d", WEXITSTATUS(header->code));
    default:
        return;
    }
}

void history_note_event(struct history *history, const struct process_event *event)
{
    const struct event_header *header = &event->header;

    note_event(history, event);
    for (size_t i = 0; i < history->note_count && header->kind == EVENT_FAULT; i++)
        history->notes[i].is_sign |= history->notes[i].time == header->time_ns;
}

struct gap *history_add_gap(struct history *history, uint64_t from, uint64_t to, const char *library,
                            const char *reason)
{
    if (history->gap_count == COUNT(history->gaps))
        return NULL;

    struct gap *gap = &history->gaps[history->gap_count++];

    gap->from = from;
    gap->to = to;
    TEXT_COPY(gap->library, library);
    TEXT_COPY(gap->reason, reason);
    return gap;
}
