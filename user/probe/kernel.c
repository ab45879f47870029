#include "probe/kernel.h"

#include <bpf/bpf.h>
#include <bpf/libbpf.h>
#include <pthread.h>
#include <stdio.h>

#include "base/cleanup.h"
#include "base/clock.h"
#include "probe/preflight.h"
#include "vendor/vendor.h"

#include <programs.skel.h>

#define MAX_LISTING (32 << 20)
#define BATCH 64

struct kernel {
    struct programs *programs;
    enum attach_method method;
    pthread_mutex_t listing; /* the iterators share one argument */
};

static int print_libbpf(enum libbpf_print_level level, const char *format, va_list arguments)
    __attribute__((format(printf, 2, 0)));

static int print_libbpf(enum libbpf_print_level level, const char *format, va_list arguments)
{
    return level == LIBBPF_WARN && getenv("FAULTLINE_DEBUG") ? vfprintf(stderr, format, arguments) : 0;
}

static int fill_codes(struct kernel *kernel)
{
    int map = bpf_map__fd(kernel->programs->maps.codes);
    const struct vendor *vendor;

    for (unsigned index = 0; (vendor = vendor_at(index)); index++) {
        for (size_t i = 0; i < vendor->code_count; i++) {
            struct code_key key = {.vendor = index, .code = vendor->codes[i].number};
            __u32 class = vendor->codes[i].class;

            if (bpf_map_update_elem(map, &key, &class, BPF_ANY))
                return -errno;
        }
    }
    return 0;
}

static int load(struct kernel *kernel, const struct bpf_settings *settings)
{
    struct programs *programs = kernel->programs = programs__open();

    if (!programs)
        return -errno;
    programs->rodata->settings = *settings;
    bpf_program__set_autoload(programs->progs.on_cgroup_move, settings->scope == SCOPE_CGROUP);
    for (struct bpf_program *program = NULL; (program = bpf_object__next_program(programs->obj, program));)
        if (kernel->method == ATTACH_MULTI && bpf_program__type(program) == BPF_PROG_TYPE_KPROBE)
            bpf_program__set_expected_attach_type(program, ATTACH_TYPE_UPROBE_MULTI);

    int result = programs__load(programs);

    if (!result)
        result = fill_codes(kernel);
    return result ? result : programs__attach(programs);
}

static int choose_method(enum attach_method wanted, enum attach_method *method, struct error *error)
{
    *method = wanted != ATTACH_PERF && preflight_has_uprobe_multi() ? ATTACH_MULTI : ATTACH_PERF;
    if (wanted == ATTACH_MULTI && *method != ATTACH_MULTI)
        return error_set(error, EOPNOTSUPP, "--attach multi: this kernel has no working uprobe_multi");
    return 0;
}

int kernel_new(const struct kernel_options *options, struct kernel **kernel, struct error *error)
{
    struct bpf_settings settings = {.scope = options->scope};
    enum attach_method method;
    int result;

    libbpf_set_print(print_libbpf);
    if ((result = preflight_privileges(error)) || (result = preflight_btf(error)) ||
        (result = preflight_pid_namespace(&settings, error)) ||
        (options->scope == SCOPE_CGROUP && (result = preflight_cgroup(options->cgroup, &settings, error))) ||
        (result = choose_method(options->method, &method, error)))
        return result;

    struct kernel *made = calloc(1, sizeof(*made));

    if (!made)
        return error_set(error, ENOMEM, "out of memory");
    made->method = method;
    pthread_mutex_init(&made->listing, NULL);
    result = load(made, &settings);
    if (result) {
        kernel_free(made);
        return error_set(
            error, -result,
            "the kernel refused the BPF programs (%s): they need Linux 5.15 with uprobes, and no "
            "lockdown; FAULTLINE_DEBUG=1 prints its reasons",
            strerror(-result));
    }
    *kernel = made;
    return 0;
}

void kernel_free(struct kernel *kernel)
{
    if (kernel)
        programs__destroy(kernel->programs);
    free(kernel);
}

enum attach_method kernel_attach_method(const struct kernel *kernel)
{
    return kernel->method;
}

const struct bpf_program *kernel_program(const struct kernel *kernel, const char *name)
{
    return bpf_object__find_program_by_name(kernel->programs->obj, name);
}

int kernel_map(const struct kernel *kernel, const char *name)
{
    return bpf_object__find_map_fd_by_name(kernel->programs->obj, name);
}

struct hold_fds kernel_hold_fds(const struct kernel *kernel)
{
    const struct programs *programs = kernel->programs;

    return (struct hold_fds){
        .armed = bpf_map__fd(programs->maps.armed),
        .held = bpf_map__fd(programs->maps.held),
        .stopped = bpf_map__fd(programs->maps.stopped),
        .lease = bpf_map__fd(programs->maps.lease),
        .doorbell = bpf_map__fd(programs->maps.doorbell),
        .exit_link = bpf_link__fd(programs->links.on_exit),
        .signal_link = bpf_link__fd(programs->links.on_signal_generate),
    };
}

static int add_to_set(const struct bpf_map *set, uint32_t pid)
{
    __u8 member = 1;

    return bpf_map_update_elem(bpf_map__fd(set), &pid, &member, BPF_ANY) ? -errno : 0;
}

int kernel_add_command(struct kernel *kernel, uint32_t pid)
{
    return add_to_set(kernel->programs->maps.family, pid);
}

int kernel_add_process(struct kernel *kernel, uint32_t pid)
{
    struct process_state state = {.ledger = clock_now() << 16 | (pid & 0xffff)};

    if (!bpf_map_update_elem(bpf_map__fd(kernel->programs->maps.processes), &pid, &state, BPF_NOEXIST) ||
        errno == EEXIST)
        return 0;
    kernel_count_loss(kernel, LOSS_PROCESS_TABLE, 1);
    return -ENOSPC;
}

int kernel_read_process(struct kernel *kernel, uint32_t pid, struct process_state *state)
{
    return bpf_map_lookup_elem(bpf_map__fd(kernel->programs->maps.processes), &pid, state) ? -ESRCH : 0;
}

void kernel_remove_process(struct kernel *kernel, uint32_t pid)
{
    bpf_map_delete_elem(bpf_map__fd(kernel->programs->maps.processes), &pid);
}

void kernel_request_sample(struct kernel *kernel, uint32_t pid)
{
    add_to_set(kernel->programs->maps.sample_requests, pid);
}

void kernel_set_python(struct kernel *kernel, uint32_t pid, const struct python_layout *layout)
{
    bpf_map_update_elem(bpf_map__fd(kernel->programs->maps.pythons), &pid, layout, BPF_ANY);
}

int kernel_open_tail(struct kernel *kernel, uint64_t ledger)
{
    static const struct stderr_tail empty;

    return bpf_map_update_elem(bpf_map__fd(kernel->programs->maps.tails), &ledger, &empty, BPF_ANY);
}

int kernel_read_tail(struct kernel *kernel, uint64_t ledger, struct stderr_tail *tail)
{
    return bpf_map_lookup_elem(bpf_map__fd(kernel->programs->maps.tails), &ledger, tail);
}

void kernel_close_tail(struct kernel *kernel, uint64_t ledger)
{
    bpf_map_delete_elem(bpf_map__fd(kernel->programs->maps.tails), &ledger);
}

static int compare_ledgers(const void *a, const void *b)
{
    return (*(const uint64_t *)a > *(const uint64_t *)b) - (*(const uint64_t *)a < *(const uint64_t *)b);
}

/* Batches walk a map bucket by bucket, so that entries which come and go meanwhile hide no others. */
static int read_map(const struct bpf_map *map, void *keys, void *values, __u32 room,
                    void (*visit)(void *context, void *key, void *value), void *context)
{
    __u64 position = 0;

    for (bool first = true;; first = false) {
        __u32 count = room;
        int result = bpf_map_lookup_batch(bpf_map__fd(map), first ? NULL : &position, &position, keys, values,
                                          &count, NULL);

        if (result && result != -ENOENT)
            return result;
        for (size_t i = 0; i < count; i++)
            visit(context, (char *)keys + i * bpf_map__key_size(map),
                  (char *)values + i * bpf_map__value_size(map));
        if (result)
            return 0;
    }
}

struct range_visit {
    uint64_t ledger;
    void (*visit)(void *context, const struct range *range);
    void *context;
};

static void visit_if_owned(void *context, void *key, void *value)
{
    struct range_visit *visit = context;

    if (((struct range_key *)key)->ledger == visit->ledger)
        visit->visit(visit->context, value);
}

void kernel_visit_ranges(struct kernel *kernel, uint64_t ledger,
                         void (*visit)(void *context, const struct range *range), void *context)
{
    struct range_key keys[BATCH];
    struct range values[BATCH];

    read_map(kernel->programs->maps.ranges, keys, values, BATCH, visit_if_owned,
             &(struct range_visit){ledger, visit, context});
}

struct sweep {
    int ranges;
    uint64_t began;
    size_t count;
    uint64_t ledgers[2 * MAX_PROCESSES];
};

static void note_ledger(void *context, void *key, void *value)
{
    struct sweep *sweep = context;

    if (sweep->count < COUNT(sweep->ledgers))
        sweep->ledgers[sweep->count++] = ((struct process_state *)value)->ledger;
}

static void drop_if_orphaned(void *context, void *key, void *value)
{
    struct sweep *sweep = context;

    if (((struct range *)value)->time_ns < sweep->began &&
        !bsearch(&((struct range_key *)key)->ledger, sweep->ledgers, sweep->count, sizeof(uint64_t),
                 compare_ledgers))
        bpf_map_delete_elem(sweep->ranges, key);
}

void kernel_sweep_ranges(struct kernel *kernel)
{

    AUTO_FREE struct sweep *sweep = calloc(1, sizeof(*sweep));
    AUTO_FREE void *values = calloc(BATCH, sizeof(struct process_state));
    struct range_key keys[BATCH];

    if (!sweep || !values)
        return;
    sweep->ranges = bpf_map__fd(kernel->programs->maps.ranges);
    sweep->began = clock_now();
    if (read_map(kernel->programs->maps.processes, keys, values, BATCH, note_ledger, sweep))
        return;
    qsort(sweep->ledgers, sweep->count, sizeof(uint64_t), compare_ledgers);
    read_map(kernel->programs->maps.ranges, keys, values, BATCH, drop_if_orphaned, sweep);
}

static int iterate(struct kernel *kernel, const struct bpf_link *link, uint32_t pid, struct buffer *list)
{
    pthread_mutex_lock(&kernel->listing);
    kernel->programs->bss->wanted_pid = pid;

    AUTO_FD int iterator = bpf_iter_create(bpf_link__fd(link));
    int result = iterator < 0 ? iterator : file_read_fd(iterator, MAX_LISTING, 0, list);

    pthread_mutex_unlock(&kernel->listing);
    return result;
}

int kernel_list_processes(struct kernel *kernel, uint32_t pid, struct buffer *list)
{
    return iterate(kernel, kernel->programs->links.list_processes, pid, list);
}

int kernel_list_threads(struct kernel *kernel, uint32_t pid, struct buffer *list)
{
    return iterate(kernel, kernel->programs->links.list_threads, pid, list);
}

void kernel_count_loss(struct kernel *kernel, enum loss cause, uint64_t count)
{
    __atomic_fetch_add(&kernel->programs->bss->losses[cause], count, __ATOMIC_RELAXED);
}

void kernel_read_losses(const struct kernel *kernel, uint64_t losses[LOSS_KINDS])
{
    for (size_t i = 0; i < LOSS_KINDS; i++)
        losses[i] = __atomic_load_n(&kernel->programs->bss->losses[i], __ATOMIC_RELAXED);
}
