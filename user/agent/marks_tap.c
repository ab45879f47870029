#include "agent/marks_tap.h"

#include <inttypes.h>

#include "agent/cores.h"
#include "agent/profile.h"
#include "agent/subject.h"
#include "agent/traces.h"
#include "base/cleanup.h"
#include "base/clock.h"
#include "detect/marks_pools.h"
#include "report/marks_moment.h"
#include "target/marks_share.h"

/* Outlasts the longest time for which evidence keeps a watch from its updates. */
#define LEASE (30 * SECOND)
#define POLICY_REST (10 * MINUTE)
#define LONGEST_COLLECTION (120 * MINUTE)

struct recording {
    struct profile *profile; /* NULL for none */
    struct trace_file file;
};

struct marks_tap {
    struct marks_sources sources;
    bool is_shed;
    struct recording by_policy, by_job;
    uint64_t policy_ran_at;
    uint64_t collections[MAX_SOURCES]; /* the start of the last that was followed */

    void (*sink)(void *context, const struct memory_event *event);
    void *context;
    uint32_t pid;
    size_t followed; /* how many sources have a cursor */
    struct marks_cursor cursors[MAX_SOURCES];
    struct marks_pools pools;
};

bool marks_tap_wants(const char *path)
{
    return marks_share_is_announced_by(path) || marks_sources_library(path);
}

bool marks_tap_is_busy(const struct marks_tap *tap)
{
    return tap && tap->sources.count;
}

static struct marks_tap *obtain_tap(struct subject *subject)
{
    if (!subject->marks && (subject->marks = calloc(1, sizeof(*subject->marks))))
        subject->marks->pid = subject->target.who.pid;
    return subject->marks;
}

static void set_leases(const struct marks_tap *tap, uint64_t until)
{
    for (size_t i = 0; i < tap->sources.count; i++) {
        marks_lease(&tap->sources.views[i], LEASE_WATCH, until);
        if (tap->sink)
            marks_lease(&tap->sources.views[i], LEASE_POOLS, until);
    }
}

void marks_tap_share(struct subject *subject)
{
    const struct mappings *mappings = &subject->target.mappings;

    for (size_t i = 0; i < mappings->count && !subject->marks; i++)
        if (marks_tap_wants(mappings->items[i].path))
            obtain_tap(subject);
    if (!subject->marks)
        return;
    marks_sources_share(&subject->marks->sources, &subject->target);
    set_leases(subject->marks, clock_now() + LEASE);
}

static void start_recording(struct subject *subject, struct recording *recording,
                            struct profile_options options)
{
    struct services *services = subject->services;
    struct error error;
    int result = traces_create(services->state_dir, services->quota, subject->target.who.pid,
                               identity_tenant(&subject->target.identity, &subject->target.who),
                               !options.followed, &recording->file, &error);

    options.out = recording->file.stream;
    options.cap = recording->file.cap;
    if (!result && (result = profile_begin(&subject->marks->sources, &subject->target, &options,
                                           &recording->profile, &error)))
        traces_discard(services->state_dir, &recording->file);
    if (result)
        log_line("no profile of pid %u: %s", subject->target.who.pid, error.text);
}

static void advance_recording(struct subject *subject, struct recording *recording, bool must_end)
{
    if (!recording->profile || (profile_advance(recording->profile) && !must_end))
        return;

    struct profile_summary summary = profile_end(recording->profile);
    bool has_failed = ferror(recording->file.stream);
    has_failed |= fclose(recording->file.stream) != 0;
    log_line("profile %s of pid %u: %" PRIu64 " spans, %" PRIu64 " events, %" PRIu64 " lost%s",
             recording->file.name, subject->target.who.pid, summary.tally.spans, summary.tally.events,
             summary.tally.lost,
             has_failed                       ? "; it could not be written whole"
             : summary.ending == PROFILE_SIZE ? "; cut short at its share of --quota"
                                              : "");
    *recording = (struct recording){0};
    cores_account(subject->services);
}

static void follow_collections(struct subject *subject)
{
    struct marks_tap *tap = subject->marks;

    for (size_t i = 0; i < tap->sources.count && !tap->by_job.profile && subject->services->store; i++) {
        const struct marks_view *view = &tap->sources.views[i];
        uint64_t began = LOAD(view->area->collection_began);

        if (began == tap->collections[i])
            continue;
        tap->collections[i] = began;
        /* What ran before the agent did was not recorded. */
        if (LOAD(view->area->collection_ended) < began ||
            LOAD(view->area->collection_ended) - view->skew > subject->services->started)
            start_recording(subject, &tap->by_job,
                            (struct profile_options){.duration = LONGEST_COLLECTION, .followed = view});
    }
}

static void drop_useless_probes(struct subject *subject)
{
    struct marks_tap *tap = subject->marks;

    for (struct marks_source *source = tap->sources.items; source < tap->sources.items + tap->sources.count;
         source++) {
        bool is_stale = source->probes && marks_probes_are_stale(source->probes);

        if (is_stale)
            history_add_gap(&subject->history, clock_now(), 0, source->library, "the file was rewritten");
        if (is_stale || (source->probes && source->is_echo))
            marks_sources_unprobe(source);
    }
}

void marks_tap_shed(struct subject *subject)
{
    struct marks_tap *tap = subject->marks;

    if (!tap)
        return;
    tap->is_shed = true;
    marks_sources_drain(&tap->sources);
    for (size_t i = 0; i < tap->sources.count; i++)
        if (tap->sources.items[i].probes)
            marks_sources_unprobe(&tap->sources.items[i]);
}

void marks_tap_restore(struct subject *subject)
{
    if (!subject->marks || !subject->marks->is_shed)
        return;
    marks_tap_close(subject);
    marks_tap_update(subject);
}

static void deliver(void *context, const struct mark *mark)
{
    struct marks_tap *tap = context;
    struct memory_event event;

    if (!marks_pools_read(&tap->pools, mark, &event))
        return;
    event.pid = tap->pid;
    tap->sink(tap->context, &event);
}

static void deliver_memory(struct marks_tap *tap, uint64_t now)
{
    /* All that a source found later holds is news. */
    for (; tap->sink && tap->followed < tap->sources.count; tap->followed++)
        tap->cursors[tap->followed] = (struct marks_cursor){0};
    for (size_t i = 0; tap->sink && i < tap->followed; i++)
        marks_read(&tap->sources.views[i], &tap->cursors[i], now, deliver, tap);
}

static void catch_up(struct subject *subject, bool is_last)
{
    struct marks_tap *tap = subject->marks;

    marks_sources_drain(&tap->sources);
    deliver_memory(tap, is_last ? 0 : clock_now());
    advance_recording(subject, &tap->by_policy, is_last);
    advance_recording(subject, &tap->by_job, is_last);
    follow_collections(subject);
    advance_recording(subject, &tap->by_job, is_last);
}

void marks_tap_update(struct subject *subject)
{
    struct services *services = subject->services;

    marks_tap_share(subject);
    if (!subject->marks)
        return;
    if (services->has_uprobes && !subject->marks->is_shed && !services_spare(services, &subject->target))
        marks_sources_probe(&subject->marks->sources, &subject->target, services->kernel,
                            !services->blindness);
    catch_up(subject, false);
    drop_useless_probes(subject);
}

cJSON *marks_tap_describe(const struct subject *subject, uint64_t time)
{
    struct marks_tap *tap = subject->marks;

    if (!tap)
        return NULL;
    marks_sources_drain(&tap->sources);
    return marks_moment(tap->sources.views, tap->sources.count, time);
}

void marks_tap_on_anomaly(struct subject *subject, cJSON **marks)
{
    struct marks_tap *tap = subject->marks;
    uint64_t span = subject->services->profile_span;

    if (!span || !marks_tap_is_busy(tap) || json_member(*marks, "profile"))
        return;
    if (!tap->by_policy.profile && (!tap->policy_ran_at || clock_now() - tap->policy_ran_at > POLICY_REST)) {
        tap->policy_ran_at = clock_now();
        start_recording(subject, &tap->by_policy,
                        (struct profile_options){.duration = span, .with_lead_up = true});
        advance_recording(subject, &tap->by_policy, false);
    }
    if (tap->by_policy.profile && (*marks || (*marks = cJSON_CreateObject())))
        json_add_text(*marks, "profile", tap->by_policy.file.name);
}

uint64_t marks_tap_follow_memory(struct subject *subject,
                                 void (*sink)(void *context, const struct memory_event *event), void *context)
{
    struct marks_tap *tap = sink ? obtain_tap(subject) : subject->marks;

    if (!tap)
        return sink != NULL;
    marks_sources_drain(&tap->sources);
    deliver_memory(tap, sink ? clock_now() : 0);

    uint64_t lost = tap->pools.lost;
    tap->pools.lost = 0;
    for (size_t i = 0; i < tap->sources.count; i++) {
        lost += tap->cursors[i].lost;
        tap->cursors[i].lost = 0;
        if (!tap->sink)
            tap->cursors[i] = marks_cursor_back(&tap->sources.views[i], 0);
        if (!sink && tap->sink)
            marks_lease(&tap->sources.views[i], LEASE_POOLS, 0);
    }
    tap->followed = tap->sources.count;
    tap->sink = sink;
    tap->context = context;
    if (!sink)
        marks_pools_clear(&tap->pools);
    set_leases(tap, clock_now() + LEASE);
    return lost;
}

void marks_tap_close(struct subject *subject)
{
    struct marks_tap *tap = subject->marks;

    if (!tap)
        return;
    set_leases(tap, 0);
    /* Whoever gave the sink may be gone. */
    tap->sink = NULL;
    catch_up(subject, true);
    marks_sources_clear(&tap->sources);
    marks_pools_clear(&tap->pools);
    free(tap);
    subject->marks = NULL;
}
