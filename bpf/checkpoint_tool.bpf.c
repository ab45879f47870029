/* Follows a vendor's checkpoint tool, which locks a process without any call that can be probed. Its command
 * line says what it will do, and its exit status whether it did. It may be out of scope, while its target is
 * not. */
#include "programs.h"

#define MAX_WORDS 16
#define WORD_BYTES 16
#define NOT_A_NUMBER (~0U)

struct request {
    __u32 target; /* a pid in the tool's namespace */
    __u32 meaning;
};

/* The tools that are running. A row goes when its tool exits. */
PID_TABLE(tool_requests, struct request, 1024);
/* An argument is copied here only to learn its length. */
static char discarded[4096];

/* An argument, or the part of one before or after an equals sign. */
struct word {
    __u64 address; /* of the next word */
    __u64 text;
    __u32 number;
    __u32 meaning;
};

/* These two are global, so that each loop is verified once. */
VERIFIED_ONCE int checkpoint_tool_read_word(struct word *word)
{
    char bytes[WORD_BYTES] = {};

    if (!word)
        return 0;

    void *address = (void *)word->address;
    long size = bpf_probe_read_user_str(discarded, sizeof(discarded), address);

    if (size <= 0 || bpf_probe_read_user_str(bytes, sizeof(bytes), address) <= 0)
        return 0;
    *word = (struct word){.address = word->address + size};
    for (__u32 i = 0; i < WORD_BYTES && bytes[i]; i++) {
        __u8 digit = bytes[i] - '0';

        if (bytes[i] == '=') {
            word->address = (__u64)address + i + 1;
            break;
        }
        if (i < sizeof(word->text))
            word->text |= (__u64)(__u8)bytes[i] << 8 * i;
        word->number = digit > 9 || word->number > 0xffffff ? NOT_A_NUMBER : 10 * word->number + digit;
    }
    return 1;
}

__noinline __u32 checkpoint_tool_meaning(__u64 text)
{
    for (int i = 0; i < TOOL_WORDS; i++)
        if (settings.checkpoint_tool.words[i].text == text)
            return settings.checkpoint_tool.words[i].meaning;
    return TOOL_NOTHING;
}

static __always_inline bool is_tool(void)
{
    __u64 name[COMM_BYTES / 8] = {};
    const volatile __u64 *wanted = (const volatile __u64 *)settings.checkpoint_tool.name;

    bpf_get_current_comm(name, sizeof(name));
    return name[0] && name[0] == wanted[0] && name[1] == wanted[1];
}

/* What has been read of a command line. */
struct reading {
    struct word word;
    struct request request;
    __u64 end;
};

/* Returns whether to read on. */
VERIFIED_ONCE int checkpoint_tool_read_next(struct reading *reading)
{
    if (!reading)
        return 0;

    bool is_pid = reading->word.meaning == TOOL_NAMES_PID;

    if (reading->word.address >= reading->end || !checkpoint_tool_read_word(&reading->word))
        return 0;

    __u32 meaning = reading->word.meaning = checkpoint_tool_meaning(reading->word.text);

    if (is_pid)
        reading->request.target = reading->word.number;
    else if (meaning != TOOL_NOTHING && meaning != TOOL_NAMES_PID)
        reading->request.meaning = meaning;
    return meaning != TOOL_ONLY_TELLS;
}

static __always_inline int send(__u32 kind, __u32 target, __u32 flags)
{
    struct event_header *event = bpf_ringbuf_reserve(&events, sizeof(*event), 0);

    if (!event)
        return count_loss(LOSS_EVENT_RING);
    event_begin(event, kind, (void *)bpf_get_current_task());
    event->code = (__s32)target;
    event->flags = FROM_TOOL | flags;
    bpf_ringbuf_submit(event, 0);
    return 0;
}

__noinline int checkpoint_tool_note_exec(__u32 pid)
{
    if (!pid || !is_tool())
        return 0;

    struct task_struct *task = (void *)bpf_get_current_task();
    __u32 parent = visible_pid(BPF_CORE_READ(task, real_parent));
    struct reading reading = {.word.address = BPF_CORE_READ(task, mm, arg_start),
                              .end = BPF_CORE_READ(task, mm, arg_end)};
    struct request *request = &reading.request;

    /* A wrapper of the same name has been counted, and a toggle must not count twice. */
    if (bpf_map_lookup_elem(&tool_requests, &parent))
        return 0;
    for (int i = 0; i < MAX_WORDS && checkpoint_tool_read_next(&reading); i++)
        continue;
    if (!request->target || request->target == NOT_A_NUMBER || request->meaning == TOOL_NOTHING ||
        request->meaning == TOOL_ONLY_TELLS)
        return 0;
    if (bpf_map_update_elem(&tool_requests, &pid, request, BPF_ANY))
        return count_loss(LOSS_PROCESS_TABLE);
    return send(EVENT_SUSPENDS, request->target, TOOL_HAS_BEGUN);
}

__noinline int checkpoint_tool_note_exit(__u32 pid, int wait_status)
{
    struct request *row = bpf_map_lookup_elem(&tool_requests, &pid);

    if (!row)
        return 0;

    struct request request = *row;

    /* Several threads may each find that they are the last. */
    if (bpf_map_delete_elem(&tool_requests, &pid))
        return 0;
    return send(wait_status || request.meaning == TOOL_UNLOCKS ? EVENT_RESUMES : EVENT_SUSPENDS,
                request.target,
                wait_status                       ? TOOL_HAS_FAILED
                : request.meaning == TOOL_TOGGLES ? TOOL_HAS_TOGGLED
                                                  : 0);
}
