/* The probes on a vendor's marks library. They copy each call out, and user space interprets it. */
#include "programs.h"

#include "contract/marks.h"

#define BARE_CALL __builtin_offsetof(struct marks_call, name)
#define CALL_WITH(data_bytes) (__builtin_offsetof(struct marks_call, data) + (data_bytes))

struct call_ring {
    __uint(type, BPF_MAP_TYPE_RINGBUF);
    __uint(max_entries, CALL_RING);
};

struct {
    __uint(type, BPF_MAP_TYPE_HASH_OF_MAPS);
    __uint(max_entries, 1024);
    __type(key, __u32);
    __array(values, struct call_ring);
} marks_rings SEC(".maps");

/* How many calls found their ring full. */
PID_TABLE(marks_losses, __u64, 1024);

static __always_inline struct marks_call *reserve(union marks_cookie cookie, __u64 size)
{
    __u32 key = cookie.ring;
    void *ring = bpf_map_lookup_elem(&marks_rings, &key);
    struct marks_call *call = ring ? bpf_ringbuf_reserve(ring, size, 0) : NULL;

    if (!call) {
        __u64 *lost = bpf_map_lookup_elem(&marks_losses, &key);
        if (lost)
            atomic_add(lost, 1);
        return NULL;
    }
    call->time_ns = bpf_ktime_get_ns();
    call->ns_tid = innermost_tid((void *)bpf_get_current_task());
    call->call = cookie.call;
    call->size = 0;
    return call;
}

static __always_inline const void *argument(const __u64 *args, __u32 number)
{
    return (const void *)(number == 1 ? args[0] : number == 2 ? args[1] : number == 3 ? args[2] : 0);
}

/* Returns how many bytes the list has. The offsets are those of user/marks/mstx_abi.h. */
static __always_inline __u64 find_list(__u32 kind, __u64 descriptor, const void **items)
{
    __u64 head[2] = {};

    bpf_probe_read_user(head, sizeof(head), (void *)descriptor + (kind == LIST_REGIONS ? 16 : 0));
    *items = (const void *)head[1];
    return kind == LIST_HEAP ? 24 : (__u32)head[0] * (kind == LIST_REGIONS ? 24ULL : 16ULL);
}

/* Returns false if the call's message or list needs more than `room` bytes. */
static __always_inline bool send_with_texts(union marks_cookie cookie, const __u64 *args, __u64 room)
{
    struct marks_call *call = reserve(cookie, CALL_WITH(room));
    const void *items;
    __u64 size;

    if (!call)
        return true;
    __builtin_memcpy(call->args, args, sizeof(call->args));
    call->name[0] = call->domain[0] = call->data[0] = '\0';
    if (cookie.name_arg)
        bpf_probe_read_user_str(call->name, CALL_NAME, argument(args, cookie.name_arg));
    if (cookie.domain_arg)
        bpf_probe_read_user_str(call->domain, CALL_DOMAIN, argument(args, cookie.domain_arg));
    if (cookie.list) {
        size = find_list(cookie.list, args[1], &items);
        size = size < room ? size : room;
        barrier_var(size);
        if (size <= room && !bpf_probe_read_user(call->data, size, items))
            call->size = size;
    } else {
        size = cookie.message_arg
                   ? bpf_probe_read_user_str(call->data, room, argument(args, cookie.message_arg))
                   : 0;
    }
    if (size == room && room < CALL_LONG_DATA) {
        bpf_ringbuf_discard(call, BPF_RB_NO_WAKEUP);
        return false;
    }
    bpf_ringbuf_submit(call, BPF_RB_NO_WAKEUP);
    return true;
}

static __always_inline void send_bare(union marks_cookie cookie, const __u64 *args)
{
    struct marks_call *call = reserve(cookie, BARE_CALL);

    if (!call)
        return;
    __builtin_memcpy(call->args, args, sizeof(call->args));
    bpf_ringbuf_submit(call, BPF_RB_NO_WAKEUP);
}

SEC("uprobe")
int on_mark(struct pt_regs *regs)
{
    union marks_cookie cookie = {.whole = probe_cookie(regs)};
    __u64 args[4] = {PT_REGS_PARM1(regs), PT_REGS_PARM2(regs), PT_REGS_PARM3(regs), PT_REGS_PARM4(regs)};

    __u32 pid = current_pid();
    struct process_state *state = bpf_map_lookup_elem(&processes, &pid);

    /* These functions' code is not inspected, so each hit is charged as the most expensive kind of probe. */
    if (state)
        meter_charge(state, API_MARKS, probe_cost.return_ns + probe_cost.step_ns, 0);
    if (!cookie.name_arg && !cookie.domain_arg && !cookie.message_arg && !cookie.list)
        send_bare(cookie, args);
    else if (!send_with_texts(cookie, args, CALL_SHORT_DATA))
        send_with_texts(cookie, args, CALL_LONG_DATA);
    return 0;
}

SEC("uretprobe")
int on_mark_return(struct pt_regs *regs)
{
    union marks_cookie cookie = {.whole = cookie_at_return(regs, current_pid())};
    __u64 args[4] = {PT_REGS_RC(regs)};

    if (!cookie.whole)
        return 0;
    cookie.call = CALL_RETURNED;
    send_bare(cookie, args);
    return 0;
}
