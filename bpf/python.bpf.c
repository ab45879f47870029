/* Walks the current thread's Python frames and copies what they point to. User space interprets the copy. */
#include "programs.h"

#define MAX_THREAD_STEPS 256
#define MAX_TEXT_BYTES 512

static __u64 word_at(__u64 address)
{
    __u64 word = 0;

    bpf_probe_read_user(&word, sizeof(word), (void *)address);
    return word;
}

static __u64 innermost_frame(const struct python_layout *layout)
{
    struct task_struct *task = (void *)bpf_get_current_task();
    __u64 self = THREAD_POINTER(task);
    __u64 interpreter = word_at(layout->runtime + layout->first_interpreter);
    __u64 thread = word_at(interpreter + layout->first_thread);

    for (int i = 0; i < MAX_THREAD_STEPS && interpreter; i++) {
        if (!thread) {
            interpreter = word_at(interpreter + layout->next_interpreter);
            thread = word_at(interpreter + layout->first_thread);
        } else if (word_at(thread + layout->thread_id) != self) {
            thread = word_at(thread + layout->next_thread);
        } else {
            __u64 frame = word_at(thread + layout->frame);
            return layout->minor == 11 || layout->minor == 12 ? word_at(frame + layout->cframe) : frame;
        }
    }
    return 0;
}

/* A frame that stands for C code gets no code. */
static void read_frame(const struct python_layout *layout, __u64 address, struct python_frame *frame)
{
    bool is_c = layout->minor >= 12 && (__u8)word_at(address + layout->owner) >= PY_FIRST_C_OWNER;

    frame->code = is_c ? 0 : word_at(address + layout->code) & ~7ULL;
    frame->instruction = word_at(address + layout->instruction);
}

/* The functions that are not static are verified once, not at each of their calls. */
__noinline int python_copy_region(struct python_trace *trace, __u64 address, __u64 size)
{
    if (!trace)
        return 0;

    __u64 used = trace->used;
    if (size > PYTHON_REGION)
        size = PYTHON_REGION;
    barrier_var(size);
    if (used > PYTHON_MEMORY || size > PYTHON_REGION ||
        bpf_probe_read_user(trace->memory + used + 16, size, (void *)address))
        return 0;
    *(__u64 *)(trace->memory + used) = address;
    *(__u64 *)(trace->memory + used + 8) = size;
    trace->used = used + 16 + ((size + 7) & ~7ULL);
    return 0;
}

__noinline int python_copy_text(struct python_trace *trace, __u64 text)
{
    if (!trace)
        return 0;

    __u64 state = word_at(text + PY_TEXT_STATE);
    __u64 bytes = word_at(text + PY_LENGTH) * (state >> PY_TEXT_KIND_SHIFT & 7);
    __u64 start = state & PY_TEXT_ASCII ? trace->layout.ascii_text : trace->layout.compact_text;

    return python_copy_region(trace, text, start + (bytes < MAX_TEXT_BYTES ? bytes : MAX_TEXT_BYTES));
}

__noinline int python_copy_frames(struct python_trace *trace, __u64 address)
{
    if (!trace)
        return 0;

    const struct python_layout *layout = &trace->layout;
    for (__u32 i = 0; i < PYTHON_FRAMES && address; i++) {
        struct python_frame *frame = &trace->frames[i];
        read_frame(layout, address, frame);
        trace->count = i + 1;
        python_copy_region(trace, frame->code, PYTHON_CODE_BYTES);
        python_copy_text(trace, word_at(frame->code + layout->name));
        python_copy_text(trace, word_at(frame->code + layout->file));
        address = word_at(address + layout->caller);
    }
    /* Line tables are large, so they come last, and the outermost frames may go without. */
    for (__u32 i = 0; i < PYTHON_FRAMES && i < trace->count; i++) {
        __u64 table = word_at(trace->frames[i].code + layout->lines);
        python_copy_region(trace, table, PY_BYTES + word_at(table + PY_LENGTH));
    }
    return 0;
}

__noinline __u64 python_find_frame(__u32 pid)
{
    struct python_layout *layout = bpf_map_lookup_elem(&pythons, &pid);

    return layout ? innermost_frame(layout) : 0;
}

__hidden int python_record(struct python_trace *trace)
{
    __u32 pid = current_pid();
    struct python_layout *layout = bpf_map_lookup_elem(&pythons, &pid);

    trace->layout.runtime = 0;
    trace->count = 0;
    trace->used = 0;
    if (!layout)
        return 0;
    trace->layout = *layout;
    return python_copy_frames(trace, python_find_frame(pid));
}

__hidden int python_top_frame(struct python_frame *frame)
{
    __u32 pid = current_pid();
    struct python_layout *layout = bpf_map_lookup_elem(&pythons, &pid);

    frame->code = 0;
    if (layout)
        read_frame(layout, python_find_frame(pid), frame);
    return 0;
}
