/* The probe on the function through which NVIDIA's driver logs every failed call, and its reasons in words.
 * It fires before the caller has the result, and never for a call that succeeds. */
#include "programs.h"

#define REGISTER_ARGS 6
#define MAX_RESULT_FORMATS 16384
/* The runtime makes this error itself, and logs only these words. */
#define OLD_DRIVER_WORDS "Insufficient driver: "
#define OLD_DRIVER_CODE 35
#define RUNTIME_NAME "cudart"

HASH_TABLE(result_formats, struct result_key, struct result_format, MAX_RESULT_FORMATS);

/* A va_list of x86-64, the one architecture on which the log is probed. */
struct va_list_x86 {
    __u32 integer_offset, float_offset;
    __u64 overflow_area, save_area;
};

/* The integer arguments of a call, in order. */
struct arguments {
    __u64 values[REGISTER_ARGS];
    __u64 on_stack; /* where the rest are */
};

/* Returns the format's argument of that number. */
VERIFIED_ONCE_OR_INLINE __u64 failure_log_argument(struct arguments *arguments, __u64 cookie, __u32 number)
{
    union log_spec spec = {.cookie = cookie};
    __u64 place = spec.format_arg + 1;
    struct va_list_x86 list = {};

    if (!arguments || place >= REGISTER_ARGS)
        return 0;
    if (!(spec.flags & LOG_HAS_LIST)) {
        place += number;
        return place < REGISTER_ARGS ? arguments->values[CHECKED(place, REGISTER_ARGS)]
                                     : user_word(arguments->on_stack + 8 * (place - REGISTER_ARGS));
    }
    bpf_probe_read_user(&list, sizeof(list), (void *)arguments->values[CHECKED(place, REGISTER_ARGS)]);
    place = list.integer_offset / 8 + number;
    return user_word(place < REGISTER_ARGS ? list.save_area + 8 * place
                                           : list.overflow_area + 8 * (place - REGISTER_ARGS));
}

enum match {
    TEXT_UNREADABLE,
    TEXT_DIFFERS,
    TEXT_MATCHES,
};

static __always_inline enum match match_text(__u64 address, const char *wanted, __u32 size)
{
    char text[24];
    __u32 differences = 0;

    if (bpf_probe_read_user(text, size, (void *)address))
        return TEXT_UNREADABLE;
        /* With a branch for each byte, the verifier of Linux 6.1 would try every combination. */
#pragma unroll
    for (__u32 i = 0; i < size; i++) {
        differences |= text[i] ^ wanted[i];
        barrier_var(differences);
    }
    return differences ? TEXT_DIFFERS : TEXT_MATCHES;
}

__noinline int failure_log_is_other_text(__u64 format)
{
    return match_text(format, RESULT_FORMAT, sizeof(RESULT_FORMAT) - 1) == TEXT_DIFFERS;
}

__noinline int failure_log_is_old_driver(__u64 format)
{
    return match_text(format, OLD_DRIVER_WORDS, sizeof(OLD_DRIVER_WORDS) - 1) == TEXT_MATCHES;
}

/* Called when a line is logged and again when it is reported: a text on the stack is gone later, and a text
 * in the file may not be in memory at first. */
static void read_texts(struct log_line *line)
{
    if (!line->format[0])
        bpf_probe_read_user_str(line->format, sizeof(line->format), (void *)line->format_address);
    for (int i = 0; i < LOG_ARGS; i++)
        if (!line->texts[i][0] && line->args[i] >= STACK_PAGE)
            bpf_probe_read_user_str(line->texts[i], sizeof(line->texts[i]), (void *)line->args[i]);
}

VERIFIED_ONCE int failure_log_keep_line(struct arguments *arguments, __u64 cookie, __u64 format)
{
    struct logged_failure *logged = thread_row_add(logged_failures);

    if (!logged)
        return count_loss(LOSS_CALL_STORAGE);

    struct log_line *line = &logged->lines[CHECKED(logged->line_count++ % LOG_LINES, LOG_LINES)];

    line->time_ns = bpf_ktime_get_ns();
    line->format_address = format;
    line->format[0] = '\0';
    for (int i = 0; i < LOG_ARGS; i++) {
        line->args[i] = failure_log_argument(arguments, cookie, i);
        line->texts[i][0] = '\0';
    }
    read_texts(line);
    return 0;
}

VERIFIED_ONCE int failure_log_copy(struct logged_failure *copy)
{
    struct logged_failure *logged = thread_row(logged_failures);

    if (!copy || !logged)
        return 0;
    for (int i = 0; i < LOG_LINES; i++)
        read_texts(&logged->lines[i]);
    bpf_probe_read_kernel(copy, sizeof(*copy), logged);
    return 0;
}

/* Returns the event to send. */
static __always_inline __u32 event_of_failure(struct process_state *state, __u64 cookie, __s32 code,
                                              const char *call, __u32 size)
{
    __u32 kind = failure_of_result(cookie, code);
    struct logged_failure *logged = kind == NO_EVENT ? NULL : thread_row_add(logged_failures);

    if (logged)
        bpf_probe_read_kernel(logged->call, size, call);
    return kind;
}

/* Free after a fault: every call then fails, and shedding the probe would hide the next fault. */
static __always_inline void charge(struct process_state *state, union log_spec spec, __u64 began)
{
    union call_spec log = {.cookie = settings.failure_log};

    if (!state->faulted)
        meter_charge(state, log.api,
                     probe_cost.entry_ns + (spec.flags & LOG_STEPPED ? probe_cost.step_ns : 0), began);
}

struct line_read {
    __u64 cookie; /* of the call that failed; zero for a line in words */
    __s32 code;
    __u32 kind;
};

static __noinline void read_line(struct pt_regs *regs, __u64 cookie, struct line_read *read)
{
    union log_spec spec = {.cookie = cookie};
    struct arguments arguments = {{PT_REGS_PARM1(regs), PT_REGS_PARM2(regs), PT_REGS_PARM3(regs),
                                   PT_REGS_PARM4(regs), PT_REGS_PARM5(regs), ENTRY_PARM6(regs)},
                                  CALLER_SP(regs, 0)};
    __u64 began = bpf_ktime_get_ns();
    __u64 format = arguments.values[CHECKED(spec.format_arg, REGISTER_ARGS)];
    __u64 in_file = format - PT_REGS_IP(regs) + spec.address;
    struct result_key key = {spec.file, in_file};
    struct result_format *result = in_file >> 32 ? NULL : bpf_map_lookup_elem(&result_formats, &key);
    __u32 pid = current_pid();
    struct process_state *state = bpf_map_lookup_elem(&processes, &pid);
    union call_spec call = {.cookie = settings.failure_log};
    bool is_reportable = false;

    if (result && failure_log_is_other_text(format))
        result = NULL;
    if (result) {
        call.cookie = result->cookie;
        read->code = (__s32)failure_log_argument(&arguments, spec.cookie, 0);
        is_reportable =
            call_is_startup(call.kind) || code_is_always_reported(failure_classify(call.cookie, read->code));
    } else if (failure_log_is_old_driver(format)) {
        call.kind = CALL_INIT;
        read->code = OLD_DRIVER_CODE;
        is_reportable = true;
    }
    if (is_reportable && (!state || !state->announced))
        state = process_announce(pid);
    if (!state)
        return;
    state->log_hits++;
    state->errors += call_is_wait(call.kind) && call.flags & CALL_LOG_FOLLOWS;
    read->cookie = read->code ? call.cookie : 0;
    if (result)
        state->logged_formats[CHECKED(state->logged_count++ % RECENT_FAILURES, RECENT_FAILURES)] = in_file;
    else
        failure_log_keep_line(&arguments, spec.cookie, format);
    if (is_reportable && result)
        read->kind = event_of_failure(state, call.cookie, read->code, result->call, sizeof(result->call));
    else if (is_reportable)
        read->kind =
            event_of_failure(state, call.cookie, read->code, (char[]){RUNTIME_NAME}, sizeof(RUNTIME_NAME));
    charge(state, spec, began);
}

SEC("uprobe")
int on_log(struct pt_regs *regs)
{
    struct line_read read = {.kind = NO_EVENT};

    read_line(regs, probe_cookie(regs), &read);
    if (!read.cookie)
        return 0;

    union call_spec call = {.cookie = read.cookie};

    call.flags |= CALL_LOGGED;
    if (read.kind != NO_EVENT)
        report_call(read.kind, call.cookie, read.code, 0);

    struct logged_failure *logged = thread_row(logged_failures);

    for (int i = 0; logged && i < LOG_LINES; i++)
        logged->lines[i].time_ns = 0;
    return 0;
}
