#include "process/stderr_tail.h"

#include <string.h>

#include "base/clock.h"
#include "kernel/stderr_maps.h"
#include "target/environment.h"

static bool is_probing(const struct stderr_tail *tail, enum runtime_function function)
{
    return tail->probe && tail->probed == function;
}

static void remove_probe(struct stderr_tail *tail, struct services *services)
{
    uprobes_free_later(tail->probe, &services->busy);
    tail->probe = NULL;
}

static int open_rows(struct stderr_tail *tail, struct kernel *kernel, enum runtime_function function)
{
    if (function != RUNTIME_WRITE)
        return stderr_maps_open_exception(kernel, tail->process_key);
    stderr_maps_watch_forks(kernel, tail->process_key);

    int result = kernel_open_tail(kernel, tail->process_key);
    kernel_open_tail(kernel, tail->process_key ^ STDOUT_TAIL);
    return result;
}

/* The new probe goes in before the old one comes out, so that one of them sees an exception. Returns whether
 * the function is probed. */
static bool probe(struct stderr_tail *tail, struct services *services, const struct target *target,
                  enum runtime_function function)
{
    struct runtime_probe *place = &tail->places[function];
    struct uprobes *uprobes = NULL;

    if (is_probing(tail, function))
        return true;
    runtime_probe_find(place, function, target);
    if (!place->offset || open_rows(tail, services->kernel, function) ||
        runtime_probe_attach(place, function, services->kernel, target, false, &uprobes))
        return false;
    remove_probe(tail, services);
    tail->probe = uprobes;
    tail->probed = function;
    if (function == RUNTIME_WRITE)
        tail->copied_since = clock_now();
    return true;
}

static bool wants_writes(const struct stderr_tail *tail)
{
    bool is_unreadable = tail->source.kind == STDERR_UNREADABLE;

    if (tail->is_shed)
        return false;
    if (!tail->is_lean)
        return is_unreadable || tail->is_armed_to_wait;
    return is_unreadable &&
           tail->trouble >= (tail->places[RUNTIME_WRITE].is_stepped ? TROUBLE_CERTAIN : TROUBLE_POSSIBLE);
}

void stderr_tail_update(struct stderr_tail *tail, struct services *services, const struct target *target)
{
    bool awaits_trouble = tail->is_lean && tail->source.kind == STDERR_UNREADABLE;

    if (!tail->process_key || !services->has_uprobes)
        return;
    if (services_skip_probes(services, target))
        return uprobes_free_all(&tail->probe, 1);
    /* The probe of a process that has gone stays, as the sign that its tail was kept. */
    if (!target_is_alive(target))
        return;
    if (awaits_trouble)
        runtime_probe_find(&tail->places[RUNTIME_WRITE], RUNTIME_WRITE, target);
    if (!(wants_writes(tail) && probe(tail, services, target, RUNTIME_WRITE)) &&
        !(awaits_trouble && probe(tail, services, target, RUNTIME_DISPLAY_EXCEPTION)))
        remove_probe(tail, services);
}

void stderr_tail_open(struct stderr_tail *tail, struct services *services, const struct target *target,
                      uint64_t process_key, bool is_lean)
{
    tail->is_armed_to_wait = target->identity.arming.waits;
    if (!(services_settings(services)->keeps_stderr || tail->is_armed_to_wait) || !target_is_alive(target))
        return;
    if (!tail->secrets.data) {
        if (!environment_read_live(target->proc, target->environ_address, &tail->secrets))
            environment_read_initial(target->proc, &tail->secrets);
        identity_keep_secrets(&tail->secrets);
    }
    tail->process_key = process_key;
    tail->is_lean = is_lean && !tail->is_armed_to_wait;
    stderr_source_find(&tail->source, services, target, process_key, !tail->is_lean);
    stderr_source_find_stdout(&tail->stdout_source, &tail->source, target);
    stderr_tail_update(tail, services, target);
}

void stderr_tail_shed(struct stderr_tail *tail, struct services *services)
{
    tail->is_shed = true;
    if (is_probing(tail, RUNTIME_WRITE))
        remove_probe(tail, services);
}

void stderr_tail_restore(struct stderr_tail *tail, struct services *services, const struct target *target)
{
    tail->is_shed = false;
    stderr_tail_update(tail, services, target);
}

void stderr_tail_forget(struct stderr_tail *tail, struct services *services)
{
    if (!tail->copied_since || is_probing(tail, RUNTIME_WRITE))
        return;
    kernel_close_tail(services->kernel, tail->process_key);
    kernel_close_tail(services->kernel, tail->process_key ^ STDOUT_TAIL);
    tail->copied_since = 0;
}

/* When any link on a function closes, the kernel takes the breakpoint out of each process that no other link
 * names. So a second link is made and closed, while the first goes on copying. */
bool stderr_tail_free_children(struct stderr_tail *tail, struct services *services,
                               const struct target *target)
{
    struct uprobes *idle = NULL;

    if (!is_probing(tail, RUNTIME_WRITE) || !stderr_maps_watch_forks(services->kernel, tail->process_key))
        return false;
    runtime_probe_attach(&tail->places[RUNTIME_WRITE], RUNTIME_WRITE, services->kernel, target, true, &idle);
    uprobes_free_later(idle, &services->busy);
    return true;
}

static void add_ring(struct stderr_text *text, struct kernel *kernel, uint64_t key)
{
    struct stderr_ring ring;

    if (!kernel_read_tail(kernel, key, &ring))
        stderr_text_add_ring(text, &ring);
}

/* An exception is added unless the probe on write() has copied its whole traceback. */
static void read_copies(const struct stderr_tail *tail, struct kernel *kernel, struct stderr_text *text)
{
    struct python_exception exception;
    bool has_exception = stderr_maps_read_exception(kernel, tail->process_key, &exception);
    bool is_earlier = has_exception && exception.time_ns < tail->copied_since;

    if (is_earlier)
        stderr_text_add_exception(text, &exception);
    add_ring(text, kernel, tail->process_key);
    if (has_exception && !is_earlier && !is_probing(tail, RUNTIME_WRITE))
        stderr_text_add_exception(text, &exception);
}

void stderr_tail_read(const struct stderr_tail *tail, struct services *services, char text[STDERR_TAIL + 1])
{
    struct stderr_text raw = {0};
    bool is_kept = services_settings(services)->keeps_stderr;

    if (is_kept && tail->source.kind != STDERR_UNREADABLE)
        stderr_source_read(&tail->source, services, &raw);
    else if (is_kept && tail->process_key)
        read_copies(tail, services->kernel, &raw);
    stderr_text_finish(&raw, &tail->secrets, text);
}

void stderr_tail_read_stdout(const struct stderr_tail *tail, struct services *services,
                             char text[STDERR_TAIL + 1])
{
    struct stderr_text raw = {0};
    bool is_kept = services_settings(services)->keeps_stderr;

    if (is_kept)
        stderr_source_read_stdout(&tail->stdout_source, &tail->source, services, &raw);
    if (is_kept && !raw.size && tail->process_key)
        add_ring(&raw, services->kernel, tail->process_key ^ STDOUT_TAIL);
    stderr_text_finish(&raw, &tail->secrets, text);
}

/* An interactive Python lives on after one. */
bool stderr_tail_has_uncaught(const struct stderr_tail *tail, struct services *services)
{
    struct python_exception exception;

    return tail->process_key && stderr_maps_read_exception(services->kernel, tail->process_key, &exception) &&
           clock_now() < exception.time_ns + MINUTE;
}

bool stderr_tail_is_kept(const struct stderr_tail *tail, struct services *services)
{
    return services_settings(services)->keeps_stderr &&
           (tail->source.kind != STDERR_UNREADABLE || tail->is_lean || is_probing(tail, RUNTIME_WRITE));
}

bool stderr_tail_has_seen(const struct stderr_tail *tail, struct services *services, const char *words)
{
    for (int stream = 0; stream < 3; stream++) {
        struct stderr_text text = {0};

        if (stream == 2)
            stderr_source_read(&tail->source, services, &text);
        else
            add_ring(&text, services->kernel, tail->process_key ^ (stream ? STDOUT_TAIL : 0));
        if (memmem(text.bytes, text.size, words, strlen(words)))
            return true;
    }
    return false;
}

void stderr_tail_close(struct stderr_tail *tail, struct services *services)
{
    uprobes_free(tail->probe);
    kernel_close_tail(services->kernel, tail->process_key);
    kernel_close_tail(services->kernel, tail->process_key ^ STDOUT_TAIL);
    stderr_maps_close(services->kernel, tail->process_key);
    /* A key of zero means that the rows belong to the process's next monitor. */
    if (!tail->process_key)
        tail->source.process_key = 0;
    stderr_source_close(&tail->source, services);
    stderr_source_close(&tail->stdout_source, services);
    buffer_free(&tail->secrets);
    *tail = STDERR_TAIL_NONE;
}
