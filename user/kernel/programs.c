#include "kernel/programs.h"

#include <bpf/bpf.h>
#include <bpf/libbpf.h>
#include <pthread.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include "base/cleanup.h"
#include "base/clock.h"
#include "base/text.h"
#include "kernel/features.h"
#include "kernel/uprobe_multi.h"
#include "vendor/vendor.h"

#include <basic_programs.skel.h>
#include <programs.skel.h>

#define MAX_LISTING (32 << 20)
#define RECORDING_RING (128 << 20)
#define RECORDING_SITE_RING (32 << 20)

struct kernel {
    struct programs *programs;
    bool is_basic;
    enum attach_method method;
    struct owned_cookies *owned_cookies;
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

static void preallocate_tables(struct programs *programs)
{
    for (struct bpf_map *map = NULL; (map = bpf_object__next_map(programs->obj, map));)
        if (bpf_map__type(map) == BPF_MAP_TYPE_HASH)
            bpf_map__set_map_flags(map, bpf_map__map_flags(map) & ~BPF_F_NO_PREALLOC);
}

/* Even an empty table takes 16 bytes for each row that it may have. */
static void shrink_unused_tables(struct programs *programs, const struct kernel *kernel,
                                 const struct kernel_options *options)
{
    if (kernel->method != ATTACH_PERF)
        bpf_map__set_max_entries(programs->maps.owned_cookies, 1);
    if (options->scope != SCOPE_COMMAND)
        bpf_map__set_max_entries(programs->maps.command_pids, 1);
    if (!options->records_launches) {
        bpf_map__set_max_entries(programs->maps.kernel_names, 1);
        bpf_map__set_max_entries(programs->maps.replays, 1);
    }
}

/* The kernel has its own copy of the programs once they are loaded. */
static void drop_embedded_object(const struct bpf_object_skeleton *skeleton)
{
    size_t page = getpagesize();
    const char *bytes = skeleton->data;
    size_t skipped = -(uintptr_t)bytes % page;

    madvise((void *)(bytes + skipped), (skeleton->data_sz - skipped) / page * page, MADV_DONTNEED);
}

/* One skeleton serves both objects: it finds maps and programs by name, and variables by their place. */
#define SAME_PLACE(section, name)                                                                            \
    _Static_assert(offsetof(struct programs__##section, name) ==                                             \
                       offsetof(struct basic_programs__##section, name),                                     \
                   #name)
SAME_PLACE(rodata, settings);
SAME_PLACE(bss, cgroup_id);
SAME_PLACE(bss, has_outsiders);
SAME_PLACE(bss, losses);
SAME_PLACE(bss, probe_cost);
SAME_PLACE(bss, teardowns);
SAME_PLACE(bss, wanted_pid);
SAME_PLACE(bss, window);

static int open_programs(struct kernel *kernel)
{
    struct programs *programs = kernel->programs = calloc(1, sizeof(*programs));

    if (!programs || programs__create_skeleton(programs))
        return -ENOMEM;
    if (kernel->is_basic)
        programs->skeleton->data = basic_programs__elf_bytes(&programs->skeleton->data_sz);
    return bpf_object__open_skeleton(programs->skeleton, NULL);
}

static int load(struct kernel *kernel, const struct bpf_settings *settings,
                const struct kernel_options *options)
{
    int result = open_programs(kernel);
    struct programs *programs = kernel->programs;

    if (result)
        return result;
    programs->rodata->settings = *settings;
    programs->rodata->settings.has_owned_cookies = kernel->method == ATTACH_PERF;
    shrink_unused_tables(programs, kernel, options);
    /* Twice one process's limit, so that no one process can fill the table. */
    if (settings->max_blocks)
        bpf_map__set_max_entries(programs->maps.ranges, 2 * settings->max_blocks);
    if (settings->records) {
        bpf_map__set_max_entries(programs->maps.memory_records, RECORDING_RING);
        bpf_map__set_max_entries(programs->maps.site_samples, RECORDING_SITE_RING);
    }
    if (options->preallocates || !kernel_features_has_bpf_allocator())
        preallocate_tables(programs);
    bpf_program__set_autoload(programs->progs.on_cgroup_move, settings->scope == SCOPE_CGROUP);
    for (struct bpf_program *program = NULL; (program = bpf_object__next_program(programs->obj, program));)
        if (kernel->method == ATTACH_MULTI && bpf_program__type(program) == BPF_PROG_TYPE_KPROBE)
            bpf_program__set_expected_attach_type(program, ATTACH_TYPE_UPROBE_MULTI);

    result = programs__load(programs);
    drop_embedded_object(programs->skeleton);
    if (!result)
        result = fill_codes(kernel);
    if (!result && kernel->method == ATTACH_PERF &&
        !(kernel->owned_cookies = owned_cookies_new(bpf_map__fd(programs->maps.owned_cookies))))
        result = -ENOMEM;
    return result ? result : programs__attach(programs);
}

static int load_full_or_basic(struct kernel *kernel, const struct bpf_settings *settings,
                              const struct kernel_options *options)
{
    if (!options->is_basic && load(kernel, settings, options) == 0)
        return 0;
    programs__destroy(kernel->programs);
    free(kernel->owned_cookies);
    kernel->owned_cookies = NULL;
    kernel->is_basic = true;
    kernel->method = ATTACH_PERF;
    return load(kernel, settings, options);
}

static int choose_method(const struct kernel_options *options, enum attach_method *method,
                         struct error *error)
{
    enum attach_method wanted = options->method;

    if (wanted == ATTACH_MULTI && options->is_basic)
        return error_set(error, EINVAL, "--attach multi: the basic programs work only with perf uprobes");
    *method = wanted != ATTACH_PERF && kernel_features_has_uprobe_multi() ? ATTACH_MULTI : ATTACH_PERF;
    if (wanted == ATTACH_MULTI && *method != ATTACH_MULTI)
        return error_set(error, EOPNOTSUPP, "--attach multi: this kernel has no working uprobe_multi");
    return 0;
}

static void set_checkpoint_tool(struct checkpoint_tool *setting, const struct vendor_checkpoint_tool *tool)
{
    TEXT_COPY(setting->name, tool->name);
    for (size_t i = 0; i < TOOL_WORDS && tool->words[i].text; i++) {
        struct tool_word *word = &setting->words[i];

        memcpy(&word->text, tool->words[i].text, strnlen(tool->words[i].text, sizeof(word->text)));
        word->meaning = tool->words[i].meaning;
    }
}

int kernel_new(const struct kernel_options *options, struct kernel **kernel, struct error *error)
{
    struct bpf_settings settings = {.scope = options->scope,
                                    .page_size = getpagesize(),
                                    .slice_ns = options->overflow_slice,
                                    .max_blocks = options->max_blocks,
                                    .records = options->records,
                                    .skips_sigbus_files = options->skips_sigbus_files,
                                    .failure_log = vendor_failure_log().cookie};
    enum attach_method method;
    int result;

    /* BPF has room for one of each, and the vendors' unit test checks that there are no more. */
    for (unsigned i = 0; vendor_at(i); i++) {
        if (vendor_at(i)->crash_reporter)
            TEXT_COPY(settings.crash_reporter, vendor_at(i)->crash_reporter);
        if (vendor_at(i)->checkpoint_tool)
            set_checkpoint_tool(&settings.checkpoint_tool, vendor_at(i)->checkpoint_tool);
    }
    libbpf_set_print(print_libbpf);
    if ((result = kernel_features_privileges(error)) || (result = kernel_features_btf(error)) ||
        (result = kernel_features_pid_namespace(&settings, error)) ||
        (options->scope == SCOPE_CGROUP &&
         (result = kernel_features_cgroup(options->cgroup, &settings, error))) ||
        (result = choose_method(options, &method, error)))
        return result;

    struct kernel *made = calloc(1, sizeof(*made));

    if (!made)
        return error_set(error, ENOMEM, "out of memory");
    made->method = method;
    pthread_mutex_init(&made->listing, NULL);
    result = load_full_or_basic(made, &settings, options);
    if (result) {
        kernel_free(made);
        return kernel_features_explain_refusal(result, error);
    }
    if (options->scope == SCOPE_CGROUP)
        kernel_follow_cgroup(made, options->cgroup);
    *kernel = made;
    return 0;
}

void kernel_free(struct kernel *kernel)
{
    if (!kernel)
        return;
    programs__destroy(kernel->programs);
    free(kernel->owned_cookies);
    free(kernel);
}

bool kernel_is_basic(const struct kernel *kernel)
{
    return kernel->is_basic;
}

enum attach_method kernel_attach_method(const struct kernel *kernel)
{
    return kernel->method;
}

struct owned_cookies *kernel_owned_cookies(const struct kernel *kernel)
{
    return kernel->owned_cookies;
}

const struct bpf_program *kernel_program(const struct kernel *kernel, const char *name)
{
    return bpf_object__find_program_by_name(kernel->programs->obj, name);
}

const struct bpf_map *kernel_find_map(const struct kernel *kernel, const char *name)
{
    return bpf_object__find_map_by_name(kernel->programs->obj, name);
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
        .guard_wakeup = bpf_map__fd(programs->maps.guard_wakeup),
        .exit_link = bpf_link__fd(programs->links.on_exit),
        .signal_link = bpf_link__fd(programs->links.on_signal_generate),
    };
}

enum cgroup_change kernel_follow_cgroup(struct kernel *kernel, const char *path)
{
    struct stat status;
    uint64_t id = stat(path, &status) ? 0 : status.st_ino;

    if (__atomic_exchange_n(&kernel->programs->bss->cgroup_id, id, __ATOMIC_RELAXED) == id)
        return CGROUP_SAME;
    return id ? CGROUP_NEW : CGROUP_GONE;
}

int kernel_add_command(struct kernel *kernel, uint32_t pid)
{
    __u8 member = 1;

    return bpf_map_update_elem(bpf_map__fd(kernel->programs->maps.command_pids), &pid, &member, BPF_ANY)
               ? -errno
               : 0;
}

int kernel_add_process(struct kernel *kernel, uint32_t pid)
{
    struct process_state state = {.process_key = clock_now() << 16 | (pid & 0xffff)};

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

void kernel_request_sample(struct kernel *kernel, uint32_t pid, uint64_t site)
{
    bpf_map_update_elem(bpf_map__fd(kernel->programs->maps.sample_requests), &pid, &site, BPF_ANY);
}

void kernel_set_python(struct kernel *kernel, uint32_t pid, const struct python_layout *layout)
{
    bpf_map_update_elem(bpf_map__fd(kernel->programs->maps.pythons), &pid, layout, BPF_ANY);
}

void kernel_set_error_checker(struct kernel *kernel, uint64_t process_key, const struct code_range *code)
{
    int table = bpf_map__fd(kernel->programs->maps.error_checkers);

    if (code)
        bpf_map_update_elem(table, &process_key, code, BPF_ANY);
    else
        bpf_map_delete_elem(table, &process_key);
}

int kernel_open_tail(struct kernel *kernel, uint64_t process_key)
{
    static const struct stderr_ring empty;

    return bpf_map_update_elem(bpf_map__fd(kernel->programs->maps.tails), &process_key, &empty, BPF_ANY);
}

int kernel_read_tail(struct kernel *kernel, uint64_t process_key, struct stderr_ring *tail)
{
    return bpf_map_lookup_elem(bpf_map__fd(kernel->programs->maps.tails), &process_key, tail);
}

void kernel_close_tail(struct kernel *kernel, uint64_t process_key)
{
    bpf_map_delete_elem(bpf_map__fd(kernel->programs->maps.tails), &process_key);
}

void kernel_set_probe_cost(struct kernel *kernel, const struct probe_cost *cost)
{
    kernel->programs->bss->probe_cost = *cost;
}

bool kernel_has_outsiders(const struct kernel *kernel)
{
    return __atomic_load_n(&kernel->programs->bss->has_outsiders, __ATOMIC_RELAXED);
}

void kernel_end_window(struct kernel *kernel)
{
    __atomic_add_fetch(&kernel->programs->bss->window, 1, __ATOMIC_RELAXED);
}

int64_t kernel_floor_of(const struct kernel *kernel, const struct gauge *gauge)
{
    uint64_t age = __atomic_load_n(&kernel->programs->bss->window, __ATOMIC_RELAXED) - gauge->window;

    return age == 0 ? gauge->last_floor : age == 1 ? gauge->floor : gauge->live;
}

uint64_t kernel_teardowns(const struct kernel *kernel)
{
    return __atomic_load_n(&kernel->programs->bss->teardowns, __ATOMIC_RELAXED);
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
