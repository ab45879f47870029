#include "process/drivers.h"

#include <string.h>

#include "arch/arch.h"
#include "base/cleanup.h"
#include "base/clock.h"
#include "base/text.h"
#include "marks/sources.h"

bool drivers_are_mapped(const struct services *services, const struct mappings *mappings)
{
    for (size_t i = 0; i < mappings->count; i++)
        if (libraries_wants(services->libraries, mappings->items[i].path) ||
            marks_sources_want(mappings->items[i].path))
            return true;
    return false;
}

struct failure_detection drivers_failure_detection(const struct probe_groups *probes,
                                                   const struct services *services)
{
    struct failure_detection detection = {METHOD_UNKNOWN};

    for (size_t i = 0; i < probes->count && detection.method != METHOD_FAILURE_LOG; i++) {
        const char *why_not =
            probes->drivers[i].library ? library_why_no_log(probes->drivers[i].library) : NULL;
        if (!why_not)
            continue;
        detection.method = !services->has_uprobes   ? METHOD_NONE
                           : !*why_not              ? METHOD_FAILURE_LOG
                           : probes->why_no_results ? METHOD_ERROR_LOOKUPS
                                                    : METHOD_RETURN_PROBES;
        TEXT_COPY(detection.why_no_log, why_not);
    }
    return detection;
}

/* A second driver without a log, such as an image's own old copy, needs probes on its waits. */
static void find_unprobed_waits(struct probe_groups *probes)
{
    struct call_set calls = {0};
    bool has_other_driver = false;

    probes->is_lean = false;
    for (const struct driver *driver = probes->drivers; driver < probes->drivers + probes->count; driver++) {
        if (driver->library && library_is_lean(driver->library)) {
            probes->is_lean = true;
            library_list_calls(driver->library, false, &calls);
        } else if (driver->library) {
            has_other_driver |= library_why_no_log(driver->library) != NULL;
        }
    }
    probes->is_lean &= !has_other_driver;
    probes->unprobed_waits = (struct call_set){0};
    for (unsigned api = 0; vendor_api(api) && probes->is_lean; api++)
        if (call_set_has(&calls, api) && call_is_wait(vendor_api(api)->kind) &&
            !(probes->records_launches && vendor_api(api)->kind == CALL_SYNC))
            call_set_add(&probes->unprobed_waits, api);
}

static void note_library(struct probe_groups *probes, const struct driver *driver, struct services *services)
{
    probes->attach_ns += library_attach_time(services->libraries, driver->library);
    probes->why_no_results = probes->why_no_results ?: services->why_no_results;
    if (!probes->why_no_results && library_lacks_results(driver->library))
        probes->why_no_results =
            "the driver's functions leave by a jump, and return probes are not safe on this machine";
    find_unprobed_waits(probes);
}

static int probe_file(struct probe_groups *probes, struct driver *driver, struct services *services,
                      const struct target *target, const struct mapping *mapping, enum file_role role,
                      struct error *error)
{
    AUTO_FD int file = mapping_open(mapping, target->proc, target->root);

    if (file < 0)
        return error_set(error, -file, "cannot open it: %s", strerror(-file));

    /* This is done even if the process has gone, so that the job's next run finds the file probed. */
    int result = libraries_acquire(services->libraries, file, role, &driver->library, error);

    if (!result)
        note_library(probes, driver, services);
    if (!result && (result = probe_groups_apply_to(probes, driver, services, target)))
        return error_set(error, -result, "the kernel refused its probes: %s", strerror(-result));
    return result;
}

static void note_late_start(struct probe_groups *probes, const struct driver *driver,
                            struct services *services, const struct target *target,
                            const struct mapping *mapping, struct history *history)
{
    uint64_t born = services_born_at(services, &target->ids);
    /* A forked child has its parent's mappings, with their times. */
    uint64_t mapped = mapping->time > born ? mapping->time : born;
    const char *name = text_basename(mapping->path);
    uint64_t now = clock_now();
    struct process_state state;

    if (probes->why_no_results) {
        probes->why_partial = probes->why_no_results;
        history_add_gap(history, mapped, 0, name, probes->why_partial);
    } else if (mapped < services->started) {
        const char *reason = services->recorder ? "the process is older than the recording"
                                                : "the process is older than the agent";

        probe_groups_note_gap(probes, reason);
        history_add_gap(history, mapped, now, name, reason);
    } else if (mapped < library_probed_since(driver->library)) {
        history_add_gap(history, mapped, now, name, "the file had not been seen before");
    } else if (!driver->depends[WIDE_MEMORY] &&
               kernel_read_process(services->kernel, target->ids.pid, &state) == 0 && state.first_use_ns) {
        history_add_gap(history, state.first_use_ns, now, name,
                        "the driver was ready before the process's own probes");
    }
}

static bool is_known(const struct probe_groups *probes, const struct mapping *mapping)
{
    for (size_t i = 0; i < probes->count; i++)
        if (probes->drivers[i].inode == mapping->inode)
            return true;
    return false;
}

static struct driver *add_driver(struct probe_groups *probes, const struct mapping *mapping)
{
    if (probes->count == MAX_DRIVERS || is_known(probes, mapping))
        return NULL;
    probes->drivers[probes->count] = (struct driver){.inode = mapping->inode};
    return &probes->drivers[probes->count++];
}

static void probe_driver(struct probe_groups *probes, struct services *services, const struct target *target,
                         const struct mapping *mapping, struct history *history)
{
    struct driver *driver = add_driver(probes, mapping);
    struct error error;

    if (!driver)
        return;
    if (probe_file(probes, driver, services, target, mapping, FILE_LIBRARY, &error) == 0)
        return note_late_start(probes, driver, services, target, mapping, history);
    if (target_is_alive(target))
        log_line("not probing %s of pid %u: %s", mapping->path, target->ids.pid, error.text);
    else
        error_format(&error, "the process ended before its probes were in");
    history_add_gap(history, mapping->time ? mapping->time : target->ids.born_ns, 0,
                    text_basename(mapping->path), error.text);
    probes->why_partial = "a driver file could not be probed";
}

/* The ledger is whole without a framework's probes, so their absence is no gap. */
static void probe_framework(struct probe_groups *probes, struct services *services,
                            const struct target *target, const struct mapping *mapping)
{
    struct driver *driver = add_driver(probes, mapping);
    struct error ignored;

    struct call_set calls = {0};

    if (driver && probe_file(probes, driver, services, target, mapping, FILE_LIBRARY, &ignored) == 0)
        calls = probe_groups_calls_of(probes, driver);
    for (unsigned api = 0; vendor_api(api); api++)
        probes->has_tensors |= call_set_has(&calls, api) && vendor_api(api)->kind == CALL_TENSOR;
}

void drivers_add_mapped(struct probe_groups *probes, struct services *services, const struct target *target,
                        struct history *history)
{
    const struct mapping *end = target->mappings.items + target->mappings.count;

    for (const struct mapping *mapping = target->mappings.items; mapping < end; mapping++)
        if (libraries_wants(services->libraries, mapping->path) && !vendor_is_framework(mapping->path))
            probe_driver(probes, services, target, mapping, history);
    /* A file that only forwards its calls may have been probed before the file behind it was mapped. */
    probe_groups_apply(probes, services, target);
    for (const struct mapping *mapping = target->mappings.items; mapping < end; mapping++)
        if (vendor_is_framework(mapping->path))
            probe_framework(probes, services, target, mapping);
}

void drivers_add_lookups(struct probe_groups *probes, struct services *services, const struct target *target)
{
    enum failure_method method = drivers_failure_detection(probes, services).method;
    struct error ignored;

    if (method != METHOD_RETURN_PROBES && method != METHOD_ERROR_LOOKUPS)
        return;
    for (size_t i = 0; i < target->mappings.count; i++) {
        const struct mapping *mapping = &target->mappings.items[i];
        struct driver *driver = vendor_has_static_runtime(mapping->path) ||
                                        strcmp(mapping->path, target->identity.executable) == 0
                                    ? add_driver(probes, mapping)
                                    : NULL;
        if (driver)
            probe_file(probes, driver, services, target, mapping, FILE_STATIC_RUNTIME, &ignored);
    }
}

const struct api *drivers_call_at(const struct probe_groups *probes, const struct target *target,
                                  uint64_t address)
{
    const struct mapping *mapping = mappings_at(&target->mappings, address);

    for (const struct driver *driver = probes->drivers; mapping && driver < probes->drivers + probes->count;
         driver++)
        if (driver->library && driver->inode == mapping->inode)
            return library_api_at(driver->library, address - mapping->start + mapping->offset);
    return NULL;
}

uint64_t drivers_address_of(const struct probe_groups *probes, const struct target *target, unsigned api)
{
    const struct mapping *end = target->mappings.items + target->mappings.count;

    for (const struct driver *driver = probes->drivers; driver < probes->drivers + probes->count; driver++) {
        uint64_t offset = driver->library ? library_offset_of(driver->library, api) : 0;

        for (const struct mapping *mapping = target->mappings.items; offset && mapping < end; mapping++)
            if (mapping->inode == driver->inode && offset - mapping->offset < mapping->end - mapping->start)
                return mapping->start + offset - mapping->offset;
    }
    return 0;
}

const struct api *drivers_call_of(const struct probe_groups *probes, const struct target *target,
                                  const struct thread_state *thread)
{
    const struct return_slot *slot = thread->returns;

    /* The kernel keeps the record of a call that longjmp() left. */
    return slot->location < arch_sp(thread->registers) ? NULL : drivers_call_at(probes, target, slot->probe);
}
