/* The launch recorder: a ring of each process's latest launches and waits, and its kernels' names. */
#include "programs.h"

/* By process key. User space adds the rows. */
HASH_TABLE(launch_rings, __u64, struct launch_ring, 1024);
HASH_TABLE(kernel_names, struct scoped_key, struct kernel_name, 16384);
HASH_TABLE(replays, struct scoped_key, __u32, 16384);

static __u32 count_replay(const struct scoped_key *key)
{
    __u32 *count = bpf_map_lookup_elem(&replays, key);

    if (count)
        return atomic_fetch_add(count, 1) + 1;
    return bpf_map_update_elem(&replays, key, &(__u32){1}, BPF_NOEXIST) ? count_loss(LOSS_NAME_TABLE) : 1;
}

static void read_shape(struct launch_entry *launch, struct pt_regs *regs, __u32 stack_words)
{
    const __u64 config_stream = 32;

    if (launch->form == FORM_GRID) {
        launch->grid[0] = PT_REGS_PARM2(regs);
        launch->grid[1] = PT_REGS_PARM3(regs);
        launch->grid[2] = PT_REGS_PARM4(regs);
        launch->block[0] = PT_REGS_PARM5(regs);
        launch->block[1] = ENTRY_PARM6(regs);
        launch->block[2] = ENTRY_PARM7(regs, stack_words);
        launch->shared_bytes = ENTRY_PARM8(regs, stack_words);
        launch->stream = ENTRY_PARM9(regs, stack_words);
    } else if (launch->form == FORM_CONFIG) {
        bpf_probe_read_user(launch->grid,
                            offsetof(struct launch_entry, replay) - offsetof(struct launch_entry, grid),
                            (void *)launch->handle);
        launch->stream = user_word(launch->handle + config_stream);
        launch->handle = PT_REGS_PARM2(regs);
    } else if (launch->form == FORM_BLOCKS) {
        launch->grid[0] = PT_REGS_PARM2(regs);
    }
}

static __u64 argument(struct pt_regs *regs, __u64 index)
{
    __u64 all[] = {PT_REGS_PARM1(regs), PT_REGS_PARM2(regs), PT_REGS_PARM3(regs),
                   PT_REGS_PARM4(regs), PT_REGS_PARM5(regs), ENTRY_PARM6(regs)};

    return index < sizeof(all) / sizeof(*all) ? all[CHECKED(index, sizeof(all) / sizeof(*all))] : 0;
}

__hidden int launch_entered(struct pt_regs *regs, struct process_state *state, struct call *call,
                            __u64 cookie)
{
    union call_spec spec = {.cookie = cookie};
    struct scoped_key key = {state->process_key, PT_REGS_PARM1(regs)};
    struct launch_ring *ring = bpf_map_lookup_elem(&launch_rings, &key.process_key);
    __u32 form = spec.flags & CALL_FORM;

    call->wait = 0;
    if (form == FORM_GRAPH_END)
        return (int)bpf_map_delete_elem(&replays, &key);
    /* What a program launches after its fault must not push out what led to it. */
    if (!ring || state->faulted ||
        (state->named_error_ns && state->named_error_progress == state->progress && spec.kind != CALL_SYNC))
        return 0;

    __u64 place = atomic_fetch_add(&ring->count, 1);
    struct launch_entry *launch = &ring->items[place % RECORDED_LAUNCHES];

    *launch = (struct launch_entry){.handle = key.value, .api = spec.api, .form = form};
    launch->time_ns = bpf_ktime_get_ns();
    launch->tid =
        settings.nested ? visible_tid((void *)bpf_get_current_task()) : (__u32)bpf_get_current_pid_tgid();
    launch->context = call->contexts;
    launch->stream = argument(regs, spec.device_arg);
    if (spec.kind == CALL_SYNC) {
        call->wait = place + 1;
        call->launches_at_wait = ring->launches;
        return 0;
    }
    atomic_add(&ring->launches, 1);
    if (form == FORM_GRAPH)
        launch->replay = count_replay(&key);
    read_shape(launch, regs, spec.stack_words);
    return 0;
}

VERIFIED_ONCE int launch_wait_succeeded(struct process_state *state, struct call *call)
{
    if (!state || !call || !call->wait)
        return 0;

    struct launch_ring *ring = bpf_map_lookup_elem(&launch_rings, ON_STACK(state->process_key));

    if (!ring)
        return 0;
    ring->launches_at_wait = call->launches_at_wait;
    if (ring->count - call->wait < RECORDED_LAUNCHES)
        ring->items[(call->wait - 1) % RECORDED_LAUNCHES].replay = 1;
    call->wait = 0;
    return 0;
}

VERIFIED_ONCE int launch_kernel_named(struct process_state *state, struct call *call)
{
    static const struct kernel_name blank = {};

    if (!state || !call)
        return 0;

    __u32 form = (union call_spec){.cookie = call->cookie}.flags & CALL_FORM;
    struct scoped_key key = {state->process_key,
                             user_word(form == FORM_NAME_IN_1 ? call->args[2] : call->args[0])};
    const struct kernel_name *source =
        form == FORM_ALIAS
            ? bpf_map_lookup_elem(&kernel_names, &(struct scoped_key){state->process_key, call->args[1]})
            : &blank;

    if (!source)
        return (int)bpf_map_delete_elem(&kernel_names, &key);
    if (bpf_map_update_elem(&kernel_names, &key, source, BPF_ANY))
        return count_loss(LOSS_NAME_TABLE);

    struct kernel_name *name = form == FORM_ALIAS ? NULL : bpf_map_lookup_elem(&kernel_names, &key);
    if (name)
        bpf_probe_read_user_str(name->text, sizeof(name->text),
                                (void *)(form == FORM_NAME_IN_1 ? call->args[1] : call->args[2]));
    return 0;
}
