#include "agent/probe_setup.h"

#include <string.h>

#include "probe/host_libraries.h"
#include "probe/selftest.h"

#define EXTRA_COST_PER_PROCESS 0.02

void probe_setup_update_cost(struct kernel *kernel, const struct calibration *calibration, size_t processes)
{
    struct probe_cost cost = calibration->cost;
    double factor = 1 + EXTRA_COST_PER_PROCESS * (double)processes;

    cost.entry_ns = (uint32_t)(cost.entry_ns * factor);
    cost.return_ns = (uint32_t)(cost.return_ns * factor);
    kernel_set_probe_cost(kernel, &cost);
}

static void measure_cost(struct services *services, const struct settings *settings,
                         struct calibration *calibration)
{
    struct probe_cost *cost = &calibration->cost;
    struct error error;

    *cost = (struct probe_cost){
        .entry_ns = 1000, .return_ns = 2000, .step_ns = 5000}; /* a guess, until measured */
    cost->stretch = settings->budget > 0 ? (uint64_t)(1 / settings->budget + 0.999) : 0;
    services->budget_stretch = cost->stretch;
    cost->launches_are_free = settings->launches != LAUNCHES_AUTO;
    if (services->has_uprobes &&
        selftest_cost(services->kernel, services->has_return_probes, cost, &calibration->trials[1], &error))
        log_line("the budget rests on a guess at a probe's cost: %s", error.text);
    services->breakpoint_ns = cost->entry_ns + cost->step_ns + cost->cold_ns[COLD_STEPS - 1];
    probe_setup_update_cost(services->kernel, calibration, 0);
}

int probe_setup_calibrate(struct services *services, const struct settings *settings,
                          struct calibration *calibration, struct error *error)
{
    enum probe_depth depth = settings->depth;

    services->depth = depth;
    services->has_uprobes = depth != PROBES_NONE;
    services->has_return_probes = depth == PROBES_AUTO || depth == PROBES_FULL;
    if (!services->has_return_probes)
        services->why_no_results =
            depth == PROBES_ENTRY ? "--probes entry sees no results" : "--probes none sees no calls";

    bool is_unsafe = services->has_return_probes &&
                     selftest_return_probes(services->kernel, &calibration->trials[0], error);
    if (is_unsafe && settings->forces_returns) {
        log_line("using return probes as --probes forced asks, although %s", error->text);
    } else if (is_unsafe && depth == PROBES_AUTO) {
        log_line("using no return probes, so a driver whose functions leave by a jump shows no results: %s",
                 error->text);
        services->has_return_probes = false;
    } else if (is_unsafe) {
        log_line("using entry probes only, which see no results: %s; --probes forced takes that risk",
                 error->text);
        services->why_no_results = "return probes are not safe on this machine, so no results are seen";
        services->has_return_probes = false;
    }
    measure_cost(services, settings, calibration);

    int result = libraries_new(services->kernel, (struct probe_policy){depth, services->has_return_probes},
                               &services->libraries);
    return result ? error_set(error, -result, "cannot keep track of libraries: %s", strerror(-result)) : 0;
}

static void pin_host_library(void *libraries, const char *path, int file)
{
    struct error error;

    if (libraries_pin_file(libraries, file, &error))
        log_line("not probing %s: %s", path, error.text);
}

int probe_setup_host_libraries(struct services *services, const struct settings *settings,
                               struct error *error)
{
    for (size_t i = 0; i < settings->library_count; i++) {
        int result = libraries_pin(services->libraries, settings->libraries[i], error);
        if (result)
            return error_set(error, -result, "--library %s: %s", settings->libraries[i], error->text);
    }
    if (services->recorder)
        libraries_want_frameworks(services->libraries);
    host_libraries_visit(settings->fleet.host_root, pin_host_library, services->libraries);
    return 0;
}
