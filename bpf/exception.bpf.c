/* Copies the type and message of the exception that Python is about to display as uncaught, and sends the
 * frames of its traceback. */
#include "programs.h"

/* Offsets that are the same from Python 3.9 to 3.14. */
#define PY_TYPE_NAME 24
#define PY_TYPE_FLAGS 168
#define PY_EXCEPTION_ARGS 24

#define PY_IS_TEXT (1UL << 28)
#define PY_IS_EXCEPTION (1UL << 30)

/* By process key. User space adds and removes the rows, so that they outlast their processes. */
HASH_TABLE(exceptions, __u64, struct python_exception, MAX_PROCESSES / 4);

static bool has_flag(__u64 object, __u64 flag)
{
    return user_word(user_word(object + PY_TYPE) + PY_TYPE_FLAGS) & flag;
}

/* The first argument if that is text, or else the second, because an OSError begins with its number. */
static __u64 message_of(const struct python_layout *layout, __u64 exception)
{
    __u64 arguments = user_word(exception + PY_EXCEPTION_ARGS);
    __u64 count = user_word(arguments + PY_LENGTH);
    __u64 items = arguments + (layout->minor >= 14 ? 32 : 24);
    __u64 first = user_word(items), second = user_word(items + sizeof(items));

    if (count >= 1 && has_flag(first, PY_IS_TEXT))
        return first;
    return count >= 2 && has_flag(second, PY_IS_TEXT) ? second : 0;
}

static void copy_message(struct python_exception *copy, const struct python_layout *layout, __u64 text)
{
    __u64 state = user_word(text + PY_TEXT_STATE);
    __u64 length = user_word(text + PY_LENGTH);
    __u64 width = state >> PY_TEXT_KIND_SHIFT & 7;
    __u64 size = (length < EXCEPTION_CHARACTERS ? length : EXCEPTION_CHARACTERS) * width;
    __u64 start = text + (state & PY_TEXT_ASCII ? layout->ascii_text : layout->compact_text);
    long failed = bpf_probe_read_user(copy->message, CHECKED(size, sizeof(copy->message) + 1), (void *)start);

    copy->width = width;
    copy->length = state & PY_TEXT_COMPACT && !failed ? length : 0;
}

static int send_frames(struct pt_regs *regs)
{
    struct event_header event;

    event_begin(&event, EVENT_EXCEPTION, (void *)bpf_get_current_task());

    struct anomaly *anomaly = anomaly_reserve(&event);
    if (!anomaly)
        return 0;
    python_record_traceback(&anomaly->python, PT_REGS_PARM3(regs));
    bpf_ringbuf_submit(anomaly, 0);
    return 0;
}

/* At PyErr_Display(type, value, traceback). */
SEC("uprobe")
int on_exception(struct pt_regs *regs)
{
    __u32 pid = current_pid();
    __u64 exception = PT_REGS_PARM2(regs);
    struct process_state *state = bpf_map_lookup_elem(&processes, &pid);
    struct python_layout *layout = bpf_map_lookup_elem(&pythons, &pid);
    struct python_exception *copy = state ? bpf_map_lookup_elem(&exceptions, &state->process_key) : NULL;

    if (!copy || !layout || !has_flag(exception, PY_IS_EXCEPTION))
        return 0;
    bpf_probe_read_user_str(copy->type, sizeof(copy->type),
                            (void *)user_word(user_word(exception + PY_TYPE) + PY_TYPE_NAME));
    copy_message(copy, layout, message_of(layout, exception));

    __u64 now = bpf_ktime_get_ns();
    bool is_due = now - copy->sent_ns >= SECOND_NS;

    copy->time_ns = now;
    /* An interactive Python displays one exception after another, and must not fill the ring of faults. */
    if (!is_due)
        return event_send_plain(EVENT_EXCEPTION, 0);
    copy->sent_ns = now;
    return send_frames(regs);
}
