#include "agent/profile.h"

#include <string.h>

#include "base/cleanup.h"
#include "base/clock.h"
#include "target/profiler_switch.h"
#include "vendor/marks_calls.h"

#define LEASE (3 * SECOND)
#define LEAD_UP_BYTES (256 << 10)
/* How long a job's start callback, and the vendor's look at its file, are waited for. */
#define HOOKS_PATIENCE (2 * SECOND)
#define SWITCH_DELAY (250 * MILLISECOND)

struct profile {
    struct marks_sources *sources;
    const struct target *target;
    struct profile_options options;
    struct profiler_switch vendor;
    struct marks_trace *trace;
    size_t count;
    struct marks_cursor cursors[MAX_SOURCES];
    uint64_t evictions[MAX_SOURCES];
    uint64_t began;
    uint64_t ready;       /* when the job was seen to be making all its marks; zero before */
    uint64_t from, until; /* of the trace; the first is zero while it waits for a step */
    uint64_t horizon;     /* no true record is later */
    enum profile_ending ending;
    uint32_t steps_begun, steps_done;
    uint64_t step_range;
    size_t reading, stepper; /* sources */
};

static bool takes_lease(const struct profile *profile, size_t source)
{
    return !profile->options.followed && !profile->sources->items[source].mirror;
}

static void renew_leases(const struct profile *profile, uint64_t until)
{
    for (size_t i = 0; i < profile->count; i++)
        if (takes_lease(profile, i))
            marks_lease(&profile->sources->views[i], LEASE_PROFILE, until);
}

static bool is_taken(const struct marks_sources *sources, uint64_t now)
{
    for (const struct marks_view *view = sources->views; view < sources->views + sources->count; view++)
        if (LOAD(view->area->leases[LEASE_PROFILE]) > now + view->skew)
            return true;
    return false;
}

static void switch_on(struct profile *profile)
{
    struct error error;

    for (size_t i = 0; i < profile->count; i++) {
        const char *library = profile->sources->items[i].library;

        if (takes_lease(profile, i))
            STORE(profile->sources->views[i].area->profile_level, profile->options.level);
        if (library && strcmp(library, SERVICE_LIBRARY) == 0 && !profile->vendor.written &&
            profiler_switch_on(&profile->vendor, profile->target, profile->options.duration,
                               profile->options.level, &error))
            log_line("cannot switch on the service profiler of pid %u, so it may mark nothing: %s",
                     profile->target->who.pid, error.text);
    }
    renew_leases(profile, profile->began + LEASE);
}

static void place_cursors(struct profile *profile)
{
    const struct marks_view *followed = profile->options.followed;

    for (size_t i = 0; i < profile->count; i++) {
        const struct marks_view *view = &profile->sources->views[i];

        profile->evictions[i] = LOAD(view->area->evictions);
        profile->cursors[i] = marks_cursor_back(view, profile->options.with_lead_up ? LEAD_UP_BYTES : 0);
        if (view == followed)
            profile->cursors[i].next.whole = LOAD(view->area->collection_ticket.whole);
    }
}

static uint64_t choose_base(const struct profile *profile)
{
    const struct marks_view *followed = profile->options.followed;
    uint64_t born = profile->target->who.born_ns;
    uint64_t base = followed                        ? LOAD(followed->area->collection_began) - followed->skew
                    : profile->options.with_lead_up ? profile->began - profile->options.duration
                                                    : profile->began;

    return base < born || base > profile->began ? born : base;
}

int profile_begin(struct marks_sources *sources, const struct target *target,
                  const struct profile_options *options, struct profile **profile, struct error *error)
{
    if (!options->followed && is_taken(sources, clock_now()))
        return error_set(error, EBUSY, "pid %u is being profiled already", target->who.pid);

    struct profile *made = calloc(1, sizeof(*made));
    if (!made)
        return error_set(error, ENOMEM, "out of memory");
    marks_sources_drain(sources);
    *made = (struct profile){.sources = sources,
                             .target = target,
                             .options = *options,
                             .count = sources->count,
                             .began = clock_now(),
                             .until = UINT64_MAX};
    uint64_t base = choose_base(made);
    made->from = options->steps ? 0 : base;
    made->trace = marks_trace_new(options->out, target->who.pid, target->who.comm, base, options->cap);
    if (!made->trace) {
        free(made);
        return error_set(error, ENOMEM, "out of memory");
    }
    place_cursors(made);
    if (!options->followed)
        switch_on(made);
    *profile = made;
    return 0;
}

static void end_at(struct profile *profile, uint64_t time, enum profile_ending ending)
{
    if (time >= profile->until)
        return;
    profile->until = time > profile->from ? time : profile->from;
    profile->ending = ending;
}

/* A step is over when its range ends or the next one begins. Returns whether the mark is past the last. */
static bool count_steps(struct profile *profile, const struct mark *mark)
{
    bool begins = mark->kind == MARK_STEP;

    if (!profile->steps_begun)
        profile->stepper = profile->reading;
    if (profile->stepper != profile->reading ||
        !(begins || (mark->kind == MARK_SPAN && profile->steps_begun && mark->id == profile->step_range)))
        return false;
    profile->steps_done = profile->steps_begun;
    if (profile->options.steps && profile->steps_done == profile->options.steps) {
        end_at(profile, mark->time, PROFILE_STEPS);
        return begins;
    }
    profile->steps_begun += begins;
    profile->step_range = mark->id;
    return false;
}

static void read_mark(void *context, const struct mark *mark)
{
    struct profile *profile = context;

    if (!profile->from && mark->kind == MARK_STEP && profile->ready && mark->time >= profile->ready &&
        mark->time <= profile->horizon && mark->time <= profile->until)
        profile->from = mark->time;
    if (!profile->from || mark->time < profile->from || mark->time > profile->horizon)
        return;
    if (mark->time <= profile->until && count_steps(profile, mark))
        return;
    if (mark->time <= profile->until && !marks_trace_add(profile->trace, mark, profile->from))
        end_at(profile, mark->time - 1, PROFILE_SIZE);
    if (mark->time > profile->until && mark->kind == MARK_SPAN)
        marks_trace_add_open(profile->trace, mark, profile->from, profile->until);
}

static void read_source(struct profile *profile, size_t source, uint64_t now)
{
    struct marks_cursor *cursor = &profile->cursors[source];

    profile->reading = source;
    marks_trace_set_source(profile->trace, source);
    marks_read(&profile->sources->views[source], cursor, now, read_mark, profile);
    if (!profile->from)
        cursor->lost = 0;
}

/* The source of steps goes first, since those say where the trace begins and ends. */
static void read_sources(struct profile *profile, uint64_t now)
{
    marks_sources_drain(profile->sources);
    profile->horizon = clock_now() + MINUTE;
    for (size_t i = 0; i < profile->count; i++)
        if (LOAD(profile->sources->views[i].area->step_source))
            read_source(profile, i, now);
    for (size_t i = 0; i < profile->count; i++)
        if (!LOAD(profile->sources->views[i].area->step_source))
            read_source(profile, i, now);
}

static bool is_ready(const struct profile *profile, uint64_t now)
{
    for (size_t i = 0; i < profile->count && now - profile->began < HOOKS_PATIENCE; i++)
        if (takes_lease(profile, i) && LOAD(profile->sources->views[i].area->hooks) == HOOKS_OFF)
            return false;
    return !profile->vendor.written || now - profile->began >= SWITCH_DELAY;
}

bool profile_advance(struct profile *profile)
{
    const struct marks_view *followed = profile->options.followed;
    bool is_alive = target_is_alive(profile->target);
    uint64_t now = clock_now();

    if (!profile->ready && is_ready(profile, now)) {
        profile->ready = now;
        end_at(profile, now + profile->options.duration, PROFILE_DURATION);
    }
    if (followed && LOAD(followed->area->collection_ended) - followed->skew >= profile->from &&
        LOAD(followed->area->collection_ended))
        end_at(profile, LOAD(followed->area->collection_ended) - followed->skew, PROFILE_JOB_STOPPED);
    if (!is_alive)
        end_at(profile, now, PROFILE_PROCESS_ENDED);
    renew_leases(profile, now + LEASE < profile->until ? now + LEASE : profile->until);
    read_sources(profile, now);
    return now < profile->until;
}

static void add_open(void *context, const struct mark *span)
{
    const struct profile *profile = context;

    marks_trace_add_open(profile->trace, span, profile->from, profile->until);
}

struct profile_summary profile_end(struct profile *profile)
{
    uint64_t lost = 0;

    end_at(profile, clock_now(), PROFILE_CUT_SHORT);
    renew_leases(profile, 0);
    profiler_switch_off(&profile->vendor);
    read_sources(profile, 0);
    for (size_t i = 0; i < profile->count; i++) {
        const struct marks_view *view = &profile->sources->views[i];

        marks_trace_set_source(profile->trace, i);
        if (profile->from)
            marks_read_open(view, add_open, profile);
        marks_trace_add_notes(profile->trace, view);
        lost += profile->cursors[i].lost + (uint32_t)(LOAD(view->area->evictions) - profile->evictions[i]);
    }

    struct profile_summary summary = {
        .tally = marks_trace_end(profile->trace, profile->until, lost),
        .ending = profile->ending,
        .steps = profile->steps_done,
        .duration = profile->from ? profile->until - profile->from : 0,
    };
    free(profile);
    return summary;
}
