/* Gives a call's stack a cheap key, and sends the stack itself only the first time that the key is seen.
 *
 * Native stacks have no frame pointers. So user space, having unwound a stack, records the size of the frame
 * at each return address, and BPF walks later stacks by those sizes. */
#include "programs.h"

#define GUESS_WORDS 192
#define MAX_GUESSES 256
#define LOWEST_CODE 0x10000
#define STACK_REACH (8 << 20)

HASH_TABLE(frame_sizes, struct scoped_key, struct frame_shape, 32768);
HASH_TABLE(known_sites, struct scoped_key, __u8, 32768);
RING(site_samples, 2 << 20);

/* Not static, so that its branches are verified once and not at each turn of the loop. */
__noinline __u64 site_guess_word(__u64 key, __u64 sp, __u64 place)
{
    __u64 word = CODE_ADDRESS(user_word(place));

    if (word >= LOWEST_CODE && !(word >> 48) && word % 4096 && word - sp + STACK_REACH > 2 * STACK_REACH)
        return mix(key, word);
    return key;
}

/* Above a frame of unknown size, anything that could be a return address counts. That may give one site
 * several keys, which user space joins, but it never gives two sites one. */
__noinline __u64 site_guess(__u64 key, __u64 sp)
{
#pragma clang loop unroll_count(8)
    for (__u64 i = 0; i < GUESS_WORDS; i++)
        key = site_guess_word(key, sp, sp + 8 * i);
    return key;
}

__noinline __u64 site_native_key(__u64 process_key, __u64 pc, __u64 sp, __u32 may_guess)
{
    __u64 key = 0;

    for (int i = 0; i < SITE_FRAMES; i++) {
        struct frame_shape *known = bpf_map_lookup_elem(&frame_sizes, &(struct scoped_key){process_key, pc});

        key = mix(key, pc);
        if (!known)
            return (may_guess ? site_guess(key, sp) : key) | SITE_IS_GUESS;

        __u64 size = known->size;
        if (size <= FRAME_VARIES)
            break;
        sp += size;
        pc = CODE_ADDRESS(user_word(sp - known->return_depth));
    }
    return key & ~SITE_IS_GUESS;
}

static void send_sample(struct site_sample *sample, const struct scoped_key *key, __u32 form)
{
    sample->time_ns = bpf_ktime_get_ns();
    sample->process_key = key->process_key;
    sample->site = key->value;
    sample->pid = current_pid();
    sample->form = form;
    bpf_ringbuf_submit(sample, 0);
}

/* A burst of new sites would fill the ring with copies of Python's objects. So once the ring is three
 * quarters full, only the frames are sent, and user space names them from the process's memory. */
__noinline int site_send_python(__u64 process_key, __u64 site)
{
    struct scoped_key key = {process_key, site};
    struct site_sample *sample = NULL;

    if (bpf_ringbuf_query(&site_samples, BPF_RB_AVAIL_DATA) <
        bpf_ringbuf_query(&site_samples, BPF_RB_RING_SIZE) / 4 * 3)
        sample = bpf_ringbuf_reserve(&site_samples,
                                     offsetof(struct site_sample, python) + sizeof(sample->python), 0);
    if (sample) {
        python_record(&sample->python, false);
        send_sample(sample, &key, SITE_PYTHON);
        return 0;
    }
    sample = bpf_ringbuf_reserve(&site_samples, offsetof(struct site_sample, python.memory), 0);
    if (!sample)
        return -1;
    python_record_frames((struct python_stack *)&sample->python);
    send_sample(sample, &key, SITE_PYTHON_FRAMES);
    return 0;
}

static __noinline int send_native(const struct scoped_key *key, __u32 moment)
{
    struct site_sample *sample = bpf_ringbuf_reserve(
        &site_samples, offsetof(struct site_sample, snapshot.stack) + SITE_STACK_PAGES * STACK_PAGE, 0);

    if (!sample)
        return -1;
    snapshot_fill(&sample->snapshot, SITE_STACK_PAGES);
    sample->snapshot.thread.after_call = moment == HAS_RETURNED;
    sample->snapshot.thread.is_at_result = !!(moment & IS_AT_RESULT);
    send_sample(sample, key, SITE_NATIVE);
    return 0;
}

__noinline __u64 site_of_caller(__u64 pc, __u64 sp, __u32 moment)
{
    struct process_state *state = current_state();

    if (!state)
        return 0;

    __u64 python = python_stack_key(current_pid());
    struct scoped_key key = {state->process_key, python & ~SITE_IS_GUESS};
    __u8 member = 1;

    if (!python)
        key.value = site_native_key(state->process_key, pc, sp, state->guessed_sites < MAX_GUESSES);
    if (bpf_map_lookup_elem(&known_sites, &key))
        return key.value;
    if (state->sites >= MAX_SITES_EACH || bpf_map_update_elem(&known_sites, &key, &member, BPF_ANY))
        return count_loss(LOSS_SITE_TABLE);
    if (python ? site_send_python(key.process_key, key.value) : send_native(&key, moment)) {
        /* The site's next call tries again. */
        bpf_map_delete_elem(&known_sites, &key);
        count_loss(LOSS_SITE_RING);
        return key.value;
    }
    state->sites++;
    state->guessed_sites += key.value & SITE_IS_GUESS;
    return key.value;
}
