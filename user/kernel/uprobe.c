#include "kernel/uprobe.h"

#include <bpf/libbpf.h>
#include <pthread.h>
#include <stdio.h>
#include <string.h>

#include "base/cleanup.h"
#include "base/clock.h"

#define MAX_CLOSERS 128
#define FD_PATH_BYTES 32

struct link {
    int fd;
    struct bpf_link *perf;
};

struct uprobes {
    uint64_t attach_time;
    size_t count;
    struct link links[];
};

/* Each field is atomic. */
static struct perf_removals removals;

/* See COOKIE_PATH_BYTES. */
static void prefix_with_cookie(char path[COOKIE_PATH_BYTES + FD_PATH_BYTES], uint64_t cookie,
                               const char *file)
{
    for (int bit = 0; bit < 64; bit++)
        path = stpcpy(path, cookie >> bit & 1 ? "//" : "/.");
    snprintf(path, FD_PATH_BYTES, "%s", file);
}

static int attach_perf(struct uprobes *uprobes, const struct kernel *kernel,
                       const struct bpf_program *program, const struct multi_link *all)
{
    bool needs_owner = strcmp(bpf_program__section_name(program), "uretprobe") == 0;

    for (size_t i = 0; i < all->count; i++) {
        uint64_t cookie = all->cookies[i];
        int result = needs_owner ? owned_cookies_wrap(kernel_owned_cookies(kernel), all->pid, &cookie) : 0;

        if (result)
            return result;

        bool is_basic = kernel_is_basic(kernel);
        char path[COOKIE_PATH_BYTES + FD_PATH_BYTES];

        if (is_basic)
            prefix_with_cookie(path, cookie, all->path);

        LIBBPF_OPTS(bpf_uprobe_opts, options, .bpf_cookie = is_basic ? 0 : cookie,
                    .retprobe = all->at_return);
        struct bpf_link *link = bpf_program__attach_uprobe_opts(
            program, all->pid ? all->pid : -1, is_basic ? path : all->path, all->offsets[i], &options);

        if (!link)
            return -errno;
        uprobes->links[uprobes->count++] = (struct link){.fd = -1, .perf = link};
    }
    return 0;
}

static int attach_multi(struct uprobes *uprobes, const struct bpf_program *program,
                        const struct multi_link *link)
{
    int fd = uprobe_multi_link(bpf_program__fd(program), link);

    if (fd < 0)
        return fd;
    uprobes->links[uprobes->count++] = (struct link){.fd = fd};
    return 0;
}

static int attach_link(struct uprobes *uprobes, const struct kernel *kernel,
                       const struct bpf_program *program, const struct multi_link *link)
{
    uint64_t before = clock_read(CLOCK_THREAD_CPUTIME_ID);
    int result = kernel_attach_method(kernel) == ATTACH_PERF ? attach_perf(uprobes, kernel, program, link)
                                                             : attach_multi(uprobes, program, link);

    uprobes->attach_time += clock_read(CLOCK_THREAD_CPUTIME_ID) - before;
    return result;
}

static int attach_side(struct uprobes *uprobes, const struct kernel *kernel, struct multi_link link,
                       enum probe_side side, const struct probe *probes, size_t count)
{
    AUTO_FREE uint64_t *offsets = calloc(count + 1, sizeof(*offsets));
    AUTO_FREE uint64_t *cookies = calloc(count + 1, sizeof(*cookies));

    if (!offsets || !cookies)
        return -ENOMEM;
    for (const struct probe *probe = probes; probe < probes + count; probe++) {
        if (probe->side != side)
            continue;
        offsets[link.count] = probe->offset;
        cookies[link.count++] = probe->spec.cookie;
    }
    link.offsets = offsets;
    link.cookies = cookies;
    link.at_return = side == SIDE_RETURN;
    return link.count
               ? attach_link(uprobes, kernel,
                             kernel_program(kernel, side == SIDE_ENTRY ? "on_call" : "on_return"), &link)
               : 0;
}

int uprobes_new(const struct kernel *kernel, int file, const struct probe *probes, size_t count, pid_t pid,
                struct uprobes **uprobes)
{
    size_t links = kernel_attach_method(kernel) == ATTACH_PERF ? count : PROBE_SIDES;
    struct uprobes *made = calloc(1, sizeof(*made) + links * sizeof(struct link));
    int result = made ? 0 : -ENOMEM;
    char path[FD_PATH_BYTES];

    snprintf(path, sizeof(path), "/proc/self/fd/%d", file);
    for (enum probe_side side = 0; side < PROBE_SIDES && !result; side++)
        result =
            attach_side(made, kernel, (struct multi_link){.path = path, .pid = pid}, side, probes, count);
    if (result) {
        uprobes_free(made);
        return result;
    }
    *uprobes = made;
    return 0;
}

uint64_t uprobes_attach_time(const struct uprobes *uprobes)
{
    return uprobes ? uprobes->attach_time : 0;
}

int uprobes_with_program(const struct kernel *kernel, const char *program, int file, struct multi_link link,
                         struct uprobes **uprobes)
{
    struct uprobes *made = calloc(1, sizeof(*made) + link.count * sizeof(struct link));
    char path[FD_PATH_BYTES];

    snprintf(path, sizeof(path), "/proc/self/fd/%d", file);
    link.path = path;

    int result = made ? attach_link(made, kernel, kernel_program(kernel, program), &link) : -ENOMEM;
    if (result)
        uprobes_free(made);
    else
        *uprobes = made;
    return result;
}

static void *close_link(void *argument)
{
    struct link *link = argument;

    close_fd(&link->fd);
    if (!link->perf)
        return NULL;
    __atomic_add_fetch(&removals.begun, 1, __ATOMIC_RELAXED);
    bpf_link__destroy(link->perf);
    __atomic_store_n(&removals.last_ended_at, clock_now(), __ATOMIC_RELAXED);
    __atomic_add_fetch(&removals.ended, 1, __ATOMIC_RELEASE);
    return NULL;
}

struct perf_removals uprobes_perf_removals(void)
{
    uint64_t ended = __atomic_load_n(&removals.ended, __ATOMIC_ACQUIRE);

    return (struct perf_removals){__atomic_load_n(&removals.begun, __ATOMIC_RELAXED), ended,
                                  __atomic_load_n(&removals.last_ended_at, __ATOMIC_RELAXED)};
}

static void join_all(pthread_t *threads, size_t *count)
{
    while (*count)
        pthread_join(threads[--*count], NULL);
}

void uprobes_free_all(struct uprobes **groups, size_t count)
{
    pthread_t closers[MAX_CLOSERS];
    size_t running = 0;

    for (size_t group = 0; group < count; group++) {
        for (size_t i = 0; groups[group] && i < groups[group]->count; i++) {
            if (running == MAX_CLOSERS)
                join_all(closers, &running);
            if (pthread_create(&closers[running], NULL, close_link, &groups[group]->links[i]))
                close_link(&groups[group]->links[i]);
            else
                running++;
        }
    }
    join_all(closers, &running);
    for (size_t group = 0; group < count; group++) {
        free(groups[group]);
        groups[group] = NULL;
    }
}

void uprobes_free(struct uprobes *uprobes)
{
    uprobes_free_all(&uprobes, 1);
}

struct closing {
    struct uprobes *uprobes;
    unsigned *busy;
};

static void *close_in_background(void *argument)
{
    AUTO_FREE struct closing *closing = argument;

    uprobes_free(closing->uprobes);
    __atomic_sub_fetch(closing->busy, 1, __ATOMIC_RELEASE);
    return NULL;
}

void uprobes_free_later(struct uprobes *uprobes, unsigned *busy)
{
    struct closing *closing = uprobes && uprobes->count ? malloc(sizeof(*closing)) : NULL;
    pthread_t closer;

    if (!closing)
        return uprobes_free(uprobes);
    *closing = (struct closing){uprobes, busy};
    __atomic_add_fetch(busy, 1, __ATOMIC_RELAXED);
    if (pthread_create(&closer, NULL, close_in_background, closing))
        close_in_background(closing);
    else
        pthread_detach(closer);
}
