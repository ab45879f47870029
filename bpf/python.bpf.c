/* Walks the current thread's Python frames and copies what they point to. User space interprets the copy. */
#include "programs.h"

#define MAX_THREAD_STEPS 256
#define MAX_TEXT_BYTES 512
#define MAX_TRACEBACK 128

/* Offsets that are the same from Python 3.9 to 3.14; the last exists from 3.11 on. */
#define PY_TRACEBACK_NEXT 16
#define PY_TRACEBACK_FRAME 24
#define PY_TRACEBACK_OFFSET 32
#define PY_FRAME_DATA 24

/* The first eight bytes of "pt_autograd_0" and of "_engine_run_backward". */
#define AUTOGRAD_THREAD 0x676f7475615f7470
#define RUN_BACKWARD 0x5f656e69676e655f
#define RUN_BACKWARD_LENGTH 20

/* What is copied for each frame. */
enum object {
    OBJECT_CODE,
    OBJECT_NAME,
    OBJECT_FILE,
    OBJECT_LINES,
};

/* An object's address has its size above these bits. */
#define ADDRESS_BITS 48

static __u64 frame_of(const struct python_layout *layout, __u64 thread)
{
    __u64 frame = user_word(thread + layout->frame);

    return layout->minor == 11 || layout->minor == 12 ? user_word(frame + layout->cframe) : frame;
}

static bool runs_backward(const struct python_layout *layout, __u64 frame)
{
    __u64 name = user_word((user_word(frame + layout->code) & ~7ULL) + layout->name);

    return user_word(name + PY_LENGTH) == RUN_BACKWARD_LENGTH &&
           user_word(name + layout->ascii_text) == RUN_BACKWARD;
}

/* The loops in this file keep their branches in global functions that take only numbers, which every kernel
 * verifies once and not at each turn. */

/* The thread's innermost frame if it has that thread pointer, or for zero if it waits for a backward pass. */
__noinline __u64 python_frame_if_wanted(__u32 pid, __u64 thread, __u64 thread_pointer)
{
    struct python_layout *layout = bpf_map_lookup_elem(&pythons, &pid);

    if (!layout || !thread)
        return 0;

    bool is_wanted = thread_pointer ? IS_THREAD_SELF(user_word(thread + layout->thread_id), thread_pointer)
                                    : runs_backward(layout, frame_of(layout, thread));

    return is_wanted ? frame_of(layout, thread) : 0;
}

/* The innermost frame of the one thread that fits the search, or zero. */
__noinline __u64 python_search(__u32 pid, __u64 thread_pointer)
{
    struct python_layout *layout = bpf_map_lookup_elem(&pythons, &pid);

    if (!layout)
        return 0;

    __u64 interpreter = user_word(layout->runtime + layout->first_interpreter);
    __u64 next = interpreter + layout->first_thread; /* where the next thread's address is */
    __u64 found = 0;

    for (int i = 0; i < MAX_THREAD_STEPS; i++) {
        __u64 thread = user_word(next);
        __u64 frame = python_frame_if_wanted(pid, thread, thread_pointer);

        if (frame && (thread_pointer || found))
            return found ? 0 : frame;
        found |= frame;
        next = thread + layout->next_thread;
        if (thread)
            continue;
        interpreter = user_word(interpreter + layout->next_interpreter);
        if (!interpreter)
            return found;
        next = interpreter + layout->first_thread;
    }
    return 0;
}

/* Finds frames for a thread that may have none. PyTorch runs a backward pass on its own threads, which take
 * the frames of the thread that waits for them. Other native threads, such as its watchdog, meet a device's
 * error on behalf of the whole process, and take the main thread's frames. */
static __always_inline __u64 find_frame(__u32 pid, bool for_device_error, __u32 *thread)
{
    struct task_struct *task = (void *)bpf_get_current_task();
    __u64 frame = python_search(pid, THREAD_POINTER(task));
    __u64 name = 0;

    *thread = PYTHON_OWN_THREAD;
    if (frame)
        return frame;
    bpf_core_read(&name, sizeof(name), &task->comm);
    *thread = name == AUTOGRAD_THREAD ? PYTHON_WAITING_THREAD : PYTHON_MAIN_THREAD;
    if (name == AUTOGRAD_THREAD)
        return python_search(pid, 0);

    struct task_struct *leader = BPF_CORE_READ(task, group_leader);
    __u64 main_thread = for_device_error ? THREAD_POINTER(leader) : 0;

    return main_thread ? python_search(pid, main_thread) : 0;
}

/* A frame that stands for C code has a code object of zero. */
__noinline __u64 python_code_of(__u64 frame, __u32 minor, __u32 owner, __u32 code)
{
    bool is_c = minor >= 12 && (__u8)user_word(frame + owner) >= PY_FIRST_C_OWNER;

    return is_c ? 0 : user_word(frame + code) & ~7ULL;
}

/* Returns the frame's caller. */
static __always_inline __u64 read_frame(const struct python_layout *layout, __u64 address,
                                        struct python_frame *frame)
{
    frame->code = python_code_of(address, layout->minor, layout->owner, layout->code);
    frame->instruction = user_word(address + layout->instruction);
    return user_word(address + layout->caller);
}

static __u64 text_size(const struct python_layout *layout, __u64 text)
{
    __u64 state = user_word(text + PY_TEXT_STATE);
    __u64 bytes = user_word(text + PY_LENGTH) * (state >> PY_TEXT_KIND_SHIFT & 7);
    __u64 start = state & PY_TEXT_ASCII ? layout->ascii_text : layout->compact_text;

    return start + (bytes < MAX_TEXT_BYTES ? bytes : MAX_TEXT_BYTES);
}

/* Returns the object's address, with the size to copy above ADDRESS_BITS. */
__noinline __u64 python_find_object(__u32 pid, __u64 code, __u32 object)
{
    struct python_layout *layout = bpf_map_lookup_elem(&pythons, &pid);
    __u64 address = code, size = PYTHON_CODE_BYTES;

    if (layout && object == OBJECT_LINES) {
        address = user_word(code + layout->lines);
        size = PY_BYTES + user_word(address + PY_LENGTH);
    } else if (layout && object != OBJECT_CODE) {
        address = user_word(code + (object == OBJECT_NAME ? layout->name : layout->file));
        size = text_size(layout, address);
    }
    if (address >> ADDRESS_BITS)
        return (__u64)PYTHON_CODE_BYTES << ADDRESS_BITS;
    return (size < PYTHON_REGION ? size : PYTHON_REGION - 1) << ADDRESS_BITS | address;
}

/* Returns false if the trace is full. An object that cannot be read is left out. */
static __always_inline bool copy_object(struct python_trace *trace, __u32 pid, __u64 code, enum object object)
{
    __u64 found = python_find_object(pid, code, object);
    __u64 address = found & ((1ULL << ADDRESS_BITS) - 1), size = found >> ADDRESS_BITS & (PYTHON_REGION - 1);
    __u64 used = *(volatile __u32 *)&trace->used;

    barrier_var(used);
    if (used > PYTHON_MEMORY)
        return false;

    __u64 *region = (__u64 *)(trace->memory + used);
    __s64 failed = bpf_probe_read_user(region + 2, size, (void *)address) >> 63; /* all bits, or none */

    barrier_var(failed);
    region[0] = address;
    region[1] = size;
    trace->used += (16 + ((size + 7) & ~7ULL)) & ~failed;
    return true;
}

/* Line tables are large, so they come last, and the outermost frames may go without. */
VERIFIED_ONCE_OR_INLINE int python_copy_objects(struct python_trace *trace, __u32 pid)
{
    if (!trace)
        return 0;
    for (__u32 i = 0; i < PYTHON_FRAMES && i < trace->count; i++)
        if (!copy_object(trace, pid, trace->frames[i].code, OBJECT_CODE) ||
            !copy_object(trace, pid, trace->frames[i].code, OBJECT_NAME) ||
            !copy_object(trace, pid, trace->frames[i].code, OBJECT_FILE))
            return 0;
    for (__u32 i = 0; i < PYTHON_FRAMES && i < trace->count; i++)
        if (!copy_object(trace, pid, trace->frames[i].code, OBJECT_LINES))
            return 0;
    return 0;
}

VERIFIED_ONCE_OR_INLINE int python_list_frames(struct python_stack *stack, __u32 pid, __u32 for_device_error)
{
    struct python_layout *layout = bpf_map_lookup_elem(&pythons, &pid);

    if (!stack || !layout)
        return 0;

    __u64 address = find_frame(pid, for_device_error, &stack->thread);

    stack->count = 0;
    for (__u32 i = 0; i < PYTHON_FRAMES && address; i++) {
        address = read_frame(layout, address, &stack->frames[i]);
        stack->count = i + 1;
    }
    return 0;
}

/* The code object of one entry of a traceback. */
__noinline __u64 python_entry_code(__u64 entry, __u32 minor, __u32 code)
{
    __u64 frame = user_word(entry + PY_TRACEBACK_FRAME);

    return user_word((minor >= 11 ? user_word(frame + PY_FRAME_DATA) : frame) + code) & ~7ULL;
}

/* The entry's instruction, as a frame of that Python would have it. */
__noinline __u64 python_entry_instruction(__u64 entry, __u32 minor, __u64 bytecode)
{
    __s64 offset = (__s32)user_word(entry + PY_TRACEBACK_OFFSET);

    return minor >= 11 ? bytecode + offset : minor == 10 ? (__u64)offset >> 1 : (__u64)offset;
}

/* Zero if the traceback is too long to follow. */
__noinline __u32 python_traceback_depth(__u64 entry)
{
    for (__u32 depth = 0; depth <= MAX_TRACEBACK; depth++) {
        if (!entry)
            return depth;
        entry = user_word(entry + PY_TRACEBACK_NEXT);
    }
    return 0;
}

__noinline __u64 python_traceback_entry(__u64 entry, __u32 number)
{
    for (__u32 i = 0; i < MAX_TRACEBACK && i < number; i++)
        entry = user_word(entry + PY_TRACEBACK_NEXT);
    return entry;
}

/* A traceback begins with its outermost frame, and a trace with its innermost. */
VERIFIED_ONCE int python_list_traceback(struct python_trace *trace, __u64 traceback)
{
    if (!trace)
        return 0;

    const struct python_layout *layout = &trace->layout;
    __u32 depth = python_traceback_depth(traceback);

    trace->count = 0;
    for (__u32 i = 0; i < PYTHON_FRAMES && i < depth; i++) {
        __u64 entry = python_traceback_entry(traceback, depth - 1 - i);
        struct python_frame *frame = &trace->frames[i];

        frame->code = python_entry_code(entry, layout->minor, layout->code);
        frame->instruction = python_entry_instruction(entry, layout->minor, frame->code + layout->bytecode);
        trace->count = i + 1;
    }
    return 0;
}

/* Replaces the frames of a trace that python_record() has begun. */
__hidden int python_record_traceback(struct python_trace *trace, __u64 traceback)
{
    trace->used = 0;
    trace->thread = PYTHON_OWN_THREAD;
    python_list_traceback(trace, traceback);
    return python_copy_objects(trace, current_pid());
}

__hidden int python_record_frames(struct python_stack *stack)
{
    __builtin_memset(stack->frames, 0, sizeof(stack->frames));
    return python_list_frames(stack, current_pid(), false);
}

__hidden int python_record(struct python_trace *trace, bool for_device_error)
{
    __u32 pid = current_pid();
    struct python_layout *layout = bpf_map_lookup_elem(&pythons, &pid);

    trace->layout.runtime = 0;
    trace->count = 0;
    trace->used = 0;
    if (!layout)
        return 0;
    trace->layout = *layout;
    python_list_frames((struct python_stack *)trace, pid, for_device_error);
    return python_copy_objects(trace, pid);
}

/* Before 3.11 the instruction is an int, with another field beside it. */
__noinline __u64 python_mix_frame(__u64 key, __u64 code, __u32 instruction)
{
    return mix(mix(key, code), code ? instruction : 0);
}

__noinline __u64 python_stack_key(__u32 pid)
{
    struct python_layout *layout = bpf_map_lookup_elem(&pythons, &pid);

    if (!layout)
        return 0;

    __u32 thread;
    __u64 address = find_frame(pid, false, &thread);
    struct python_frame frame;
    __u64 key = 0;

    for (__u32 i = 0; i < PYTHON_FRAMES && address; i++) {
        address = read_frame(layout, address, &frame);
        key = python_mix_frame(key, frame.code, frame.instruction);
    }
    return key;
}
