#include "agent/chores.h"

#include <fcntl.h>
#include <malloc.h>
#include <stdio.h>

#include "agent/coverage.h"
#include "base/cleanup.h"
#include "base/clock.h"
#include "base/mailbox.h"
#include "probe/ledger_maps.h"

/* More single scans than this are cheaper as one of everything. */
#define MAX_BACKLOG 32

struct chore {
    struct letter letter;
    enum {
        SCAN,
        SWEEP,

        FILE_ENTRY,
        LIST_HOLDERS,
        SWITCH,
        END
    } kind;
    uint32_t pid;

    struct log_entry entry;
    struct survey *survey;
};

struct chores {
    struct services *services;
    struct mailbox mailbox;
    bool full_scan_waits;
    bool sweep_waits;
    int finds[2];
};

static bool has_driver(const struct services *services, uint32_t pid)
{
    AUTO_MAPPINGS struct mappings mappings = {0};
    char path[32];

    snprintf(path, sizeof(path), "/proc/%u", pid);

    AUTO_FD int proc = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);

    mappings_read(&mappings, proc);
    return coverage_is_wanted(services, &mappings);
}

static void scan(struct chores *chores, uint32_t pid)
{
    AUTO_BUFFER struct buffer list = {0};

    if (!pid)
        __atomic_store_n(&chores->full_scan_waits, false, __ATOMIC_RELAXED);
    kernel_list_processes(chores->services->kernel, pid, &list);
    for (size_t i = 0; i < list.size / sizeof(struct who); i++) {
        const struct who *who = (const struct who *)list.data + i;

        if (has_driver(chores->services, who->pid) && file_write(chores->finds[1], who, sizeof(*who)))
            return;
    }
}

static bool is_held(void *holders, uint64_t ledger)
{
    return holders_have(holders, ledger);
}

static void add_holder(void *survey, const struct holder *holder, const struct process_state *state)
{
    cJSON *object = cJSON_CreateObject();

    holder_describe(object, holder, state);
    json_add_milliseconds(object, "sampled_ms", 0, clock_now());
    survey_add_item(survey, object);
}

static bool do_chore(void *context, struct letter *letter)
{
    struct chores *chores = context;
    AUTO_FREE struct chore *chore = (struct chore *)letter;

    switch (chore->kind) {
    case SCAN:
        scan(chores, chore->pid);
        return true;
    case SWEEP:
        __atomic_store_n(&chores->sweep_waits, false, __ATOMIC_RELAXED);
        ledger_maps_sweep(chores->services->kernel, is_held, chores->services->holders);
        /* What the ended watches took lies amid the heap, where free() gives nothing back. */
        malloc_trim(0);
        return true;
    case FILE_ENTRY:
        docket_file_entry(chores->services->docket, &chore->entry);
        return true;
    case SWITCH:
        libraries_switch(chores->services->libraries, !services_are_off(chores->services));
        survey_release(chore->survey);
        return true;
    case LIST_HOLDERS:
        holders_visit(chores->services->holders, add_holder, chore->survey);
        survey_release(chore->survey);
        malloc_trim(0);
        return true;
    default:
        close(chores->finds[1]);
        free(chores);
        return false;
    }
}

static void post(struct chores *chores, struct chore chore)
{
    struct chore *copy = malloc(sizeof(*copy));

    if (copy) {
        *copy = chore;
        mailbox_post(&chores->mailbox, &copy->letter);
    }
}

int chores_new(struct services *services, struct chores **chores)
{
    struct chores *made = calloc(1, sizeof(*made));

    if (!made || pipe2(made->finds, O_CLOEXEC) || fcntl(made->finds[0], F_SETFL, O_NONBLOCK)) {
        free(made);
        return -errno;
    }
    made->services = services;
    mailbox_init(&made->mailbox, do_chore, made, &services->busy);
    *chores = made;
    return 0;
}

void chores_free(struct chores *chores)
{
    if (!chores)
        return;
    close(chores->finds[0]);
    post(chores, (struct chore){.kind = END});
}

void chores_scan(struct chores *chores, uint32_t pid)
{
    if (__atomic_load_n(&chores->full_scan_waits, __ATOMIC_RELAXED))
        return;
    if (!pid || mailbox_backlog(&chores->mailbox) > MAX_BACKLOG) {
        pid = 0;
        __atomic_store_n(&chores->full_scan_waits, true, __ATOMIC_RELAXED);
    }
    post(chores, (struct chore){.kind = SCAN, .pid = pid});
}

int chores_fd(const struct chores *chores)
{
    return chores->finds[0];
}

bool chores_take_find(struct chores *chores, struct who *who)
{
    return read(chores->finds[0], who, sizeof(*who)) == sizeof(*who);
}

void chores_sweep_ranges(struct chores *chores)
{
    if (!__atomic_exchange_n(&chores->sweep_waits, true, __ATOMIC_RELAXED))
        post(chores, (struct chore){.kind = SWEEP});
}

void chores_file_entry(struct chores *chores, const struct log_entry *entry)
{
    post(chores, (struct chore){.kind = FILE_ENTRY, .entry = *entry});
}

void chores_list_holders(struct chores *chores, struct survey *survey)
{
    post(chores, (struct chore){.kind = LIST_HOLDERS, .survey = survey_share(survey)});
}

void chores_switch(struct chores *chores, bool is_on, struct survey *survey)
{
    if (__atomic_exchange_n(&chores->services->is_off, !is_on, __ATOMIC_RELAXED) == is_on)
        log_line("the probes are switched %s", is_on ? "on" : "off");
    post(chores, (struct chore){.kind = SWITCH, .survey = survey ? survey_share(survey) : NULL});
}
