#include "agent/coverage.h"

#include <string.h>

#include "agent/marks_tap.h"
#include "arch/arch.h"
#include "base/cleanup.h"
#include "base/clock.h"
#include "base/text.h"

bool coverage_is_wanted(const struct services *services, const struct mappings *mappings)
{
    for (size_t i = 0; i < mappings->count; i++)
        if (libraries_wants(services->libraries, mappings->items[i].path) ||
            marks_tap_wants(mappings->items[i].path))
            return true;
    return false;
}

/* Of the calls that the driver has under their public names, those whose inner form is probed elsewhere. */
static struct call_set find_forwarded(const struct coverage *coverage, const struct driver *driver)
{
    struct call_set inner = {0}, forwarded = {0};

    for (size_t i = 0; i < coverage->count; i++)
        if (coverage->drivers[i].uprobes)
            library_list_calls(coverage->drivers[i].library, true, &inner);
    library_list_calls(driver->library, false, &forwarded);
    for (size_t api = 0; api < MAX_APIS; api++)
        forwarded.has[api] &= inner.has[api];
    return forwarded;
}

static int attach(const struct driver *driver, struct services *services, const struct target *target,
                  enum probe_group group, struct uprobes **uprobes)
{
    return target_is_alive(target) ? libraries_probe(services->libraries, driver->library, group,
                                                     &driver->forwarded, (pid_t)target->who.pid, uprobes)
                                   : -ESRCH;
}

/* A forwarder is mapped before what it forwards to, and may have been probed by then. */
static void leave_outer_layers(struct coverage *coverage, struct services *services,
                               const struct target *target)
{
    for (size_t i = 0; i < coverage->count; i++) {
        struct driver *driver = &coverage->drivers[i];
        struct call_set forwarded = driver->uprobes ? find_forwarded(coverage, driver) : driver->forwarded;

        if (memcmp(&forwarded, &driver->forwarded, sizeof(forwarded)) == 0)
            continue;
        uprobes_free_all((struct uprobes *[]){driver->uprobes, coverage->switches[i]}, 2);
        driver->uprobes = coverage->switches[i] = NULL;
        driver->forwarded = forwarded;
        attach(driver, services, target, GROUP_PROCESS, &driver->uprobes);
    }
}

static int probe(const struct coverage *coverage, struct driver *driver, struct services *services,
                 const struct target *target, const struct mapping *mapping, struct error *error)
{
    AUTO_FD int file = mapping_open(mapping, target->proc, target->root);

    if (file < 0)
        return error_set(error, -file, "cannot open it: %s", strerror(-file));

    /* Worth doing for a process that is gone, too: its next run then finds the file probed. */
    int result = libraries_acquire(services->libraries, file, &driver->library, error);

    if (result)
        return result;
    driver->forwarded = find_forwarded(coverage, driver);
    result = attach(driver, services, target, GROUP_PROCESS, &driver->uprobes);
    return result ? error_set(error, -result, "the kernel refused its probes: %s", strerror(-result)) : 0;
}

static void note_late_start(struct coverage *coverage, const struct driver *driver, struct services *services,
                            const struct target *target, const struct mapping *mapping,
                            struct history *history)
{
    uint64_t mapped = mapping->time ? mapping->time : target->who.born_ns;
    const char *name = text_basename(mapping->path);
    uint64_t now = clock_now();
    struct process_state state;

    if (services->blindness || mapped < services->started) {
        coverage->blind_spot = services->blindness ?: "the process is older than the agent";
        history_add_gap(history, mapped, services->blindness ? 0 : now, name, coverage->blind_spot);
    } else if (mapped < library_probed_since(driver->library)) {
        history_add_gap(history, mapped, now, name, "the file had not been seen before");
    } else if (kernel_read_process(services->kernel, target->who.pid, &state) == 0 && state.first_use_ns) {
        history_add_gap(history, state.first_use_ns, now, name,
                        "the driver was ready before the process's own probes");
    }
}

static bool is_covered(const struct coverage *coverage, const struct mapping *mapping)
{
    for (size_t i = 0; i < coverage->count; i++)
        if (coverage->drivers[i].inode == mapping->inode)
            return true;
    return false;
}

static struct driver *add_driver(struct coverage *coverage, const struct mapping *mapping)
{
    if (coverage->count == MAX_DRIVERS || is_covered(coverage, mapping))
        return NULL;
    coverage->drivers[coverage->count] = (struct driver){.inode = mapping->inode};
    return &coverage->drivers[coverage->count++];
}

static void cover_driver(struct coverage *coverage, struct services *services, const struct target *target,
                         const struct mapping *mapping, struct history *history)
{
    struct driver *driver = add_driver(coverage, mapping);
    struct error error;

    if (!driver)
        return;
    if (probe(coverage, driver, services, target, mapping, &error) == 0)
        return note_late_start(coverage, driver, services, target, mapping, history);
    if (target_is_alive(target))
        log_line("not probing %s of pid %u: %s", mapping->path, target->who.pid, error.text);
    else
        error_format(&error, "the process ended before its probes were in");
    history_add_gap(history, mapping->time ? mapping->time : target->who.born_ns, 0,
                    text_basename(mapping->path), error.text);
    coverage->blind_spot = "a driver file could not be probed";
}

/* The ledger is whole without a framework's probes, so their absence is no gap. */
static void cover_framework(struct coverage *coverage, struct services *services, const struct target *target,
                            const struct mapping *mapping)
{
    struct driver *driver = add_driver(coverage, mapping);
    struct error ignored;

    if (driver && probe(coverage, driver, services, target, mapping, &ignored) == 0)
        coverage->has_tensors |= library_has_group(driver->library, GROUP_TENSORS);
}

void coverage_extend(struct coverage *coverage, struct services *services, const struct target *target,
                     struct history *history)
{
    const struct mapping *end = target->mappings.items + target->mappings.count;

    for (const struct mapping *mapping = target->mappings.items; mapping < end; mapping++)
        if (libraries_wants(services->libraries, mapping->path) && !vendor_is_framework(mapping->path))
            cover_driver(coverage, services, target, mapping, history);
    leave_outer_layers(coverage, services, target);
    if (!coverage->has_shed_switches)
        coverage_probe(coverage, services, target, GROUP_SWITCHES, coverage->switches);
    for (const struct mapping *mapping = target->mappings.items; mapping < end; mapping++)
        if (vendor_is_framework(mapping->path))
            cover_framework(coverage, services, target, mapping);
    if (services->recorder)
        coverage_probe(coverage, services, target, GROUP_TENSORS, coverage->tensors);
}

void coverage_shed_switches(struct coverage *coverage)
{
    coverage->has_shed_switches = true;
    uprobes_free_all(coverage->switches, MAX_DRIVERS);
    memset(coverage->switches, 0, sizeof(coverage->switches));
}

void coverage_probe(const struct coverage *coverage, struct services *services, const struct target *target,
                    enum probe_group group, struct uprobes *probes[MAX_DRIVERS])
{
    for (size_t i = 0; i < coverage->count; i++)
        if (coverage->drivers[i].uprobes && !probes[i])
            attach(&coverage->drivers[i], services, target, group, &probes[i]);
}

const struct api *coverage_call_of(const struct coverage *coverage, const struct target *target,
                                   const struct thread_state *thread)
{
    const struct return_slot *slot = thread->returns;
    const struct mapping *mapping = mappings_at(&target->mappings, slot->probe);

    /* The kernel keeps the record of a call that longjmp() left. */
    if (!mapping || slot->location < arch_sp(thread->registers))
        return NULL;
    for (const struct driver *driver = coverage->drivers; driver < coverage->drivers + coverage->count;
         driver++)
        if (driver->library && driver->inode == mapping->inode)
            return library_api_at(driver->library, slot->probe - mapping->start + mapping->offset);
    return NULL;
}

void coverage_clear(struct coverage *coverage, struct services *services, struct uprobes **another)
{
    struct uprobes *groups[4 * MAX_DRIVERS + 1] = {*another};
    size_t count = 1;

    for (size_t i = 0; i < coverage->count; i++) {
        groups[count++] = coverage->drivers[i].uprobes;
        groups[count++] = coverage->switches[i];
        groups[count++] = coverage->tensors[i];
        groups[count++] = coverage->overflows[i];
    }
    *another = NULL;
    uprobes_free_all(groups, count);
    for (size_t i = 0; i < coverage->count; i++)
        if (coverage->drivers[i].library)
            libraries_release(services->libraries, coverage->drivers[i].library);
    *coverage = (struct coverage){0};
}
