#include "fleet/herald.h"

#include <string.h>

#include "base/cleanup.h"
#include "base/mailbox.h"
#include "base/text.h"
#include "report/summary.h"

#define MAX_BACKLOG_BYTES (64 << 20)
#define MAX_LINES 4096
#define REMEMBERED 256
#define DISK_PATIENCE (5 * SECOND)
#define STDOUT_PATIENCE SECOND

/* What has been said of one incident. */
struct said {
    char id[13];
    unsigned revision;
    uint64_t verdict, pods; /* hashes */
};

struct herald {
    struct herald_options options;
    struct courier *webhook;
    struct mailbox changes, lines; /* apart, since nobody may be reading stdout */
    unsigned changes_busy, lines_busy;
    size_t backlog_bytes;
    uint64_t dropped;
    size_t next_said;
    struct said said[REMEMBERED];
};

struct text_letter {
    struct letter letter;
    char *text; /* of a change, NULL asks for the store's incidents */
    unsigned revision;
};

static void post(struct herald *herald, struct mailbox *mailbox, char *text, unsigned revision, bool has_room)
{
    struct text_letter *letter = has_room ? malloc(sizeof(*letter)) : NULL;

    if (!letter) {
        __atomic_add_fetch(&herald->dropped, 1, __ATOMIC_RELAXED);
        return free(text);
    }
    *letter = (struct text_letter){.text = text, .revision = revision};
    mailbox_post(mailbox, &letter->letter);
}

static bool print_line(void *context, struct letter *letter)
{
    struct herald *herald = context;
    AUTO_FREE struct text_letter *line = (struct text_letter *)letter;
    AUTO_FREE char *text = line->text;
    size_t length = strlen(text);

    text[length] = '\n';
    if (file_write(STDOUT_FILENO, text, length + 1))
        __atomic_add_fetch(&herald->dropped, 1, __ATOMIC_RELAXED);
    return true;
}

static struct said *recall_said(struct herald *herald, const char *id)
{
    for (struct said *said = herald->said; said < herald->said + REMEMBERED; said++)
        if (strcmp(said->id, id) == 0)
            return said;

    struct said *said = &herald->said[herald->next_said++ % REMEMBERED];
    *said = (struct said){0};
    TEXT_COPY(said->id, id);
    return said;
}

static uint64_t hash_place(uint64_t hash, const cJSON *process)
{
    static const char *const names[] = {"namespace", "pod", "pod_uid", "workload", "slurm_job"};

    for (size_t i = 0; i < COUNT(names); i++)
        hash = text_hash(hash + 1, json_text(process, names[i]));
    return hash;
}

static bool is_first_of_its_pod(const cJSON *processes, const cJSON *process)
{
    for (const cJSON *other = processes->child; other != process; other = other->next)
        if (hash_place(HASH_START, other) == hash_place(HASH_START, process))
            return false;
    return true;
}

static void tell_one(struct herald *herald, const cJSON *incident, const cJSON *process, bool posts)
{
    AUTO_JSON cJSON *summary = summary_of(incident, process, false);

    tally_note(herald->options.tally, summary);
    if (posts && herald->options.cluster)
        cluster_post_event(herald->options.cluster, summary);
}

static void tell_pods(struct herald *herald, const cJSON *incident, bool posts)
{
    const cJSON *processes = json_member(incident, "processes");
    const cJSON *process;

    tell_one(herald, incident, NULL, posts);
    cJSON_ArrayForEach (process, processes)
        if (process != processes->child && is_first_of_its_pod(processes, process))
            tell_one(herald, incident, process, posts);
}

static void announce(struct herald *herald, const cJSON *incident, unsigned revision)
{
    struct courier *webhook = __atomic_load_n(&herald->webhook, __ATOMIC_ACQUIRE);
    struct said *said = recall_said(herald, json_text(incident, "id"));
    AUTO_JSON cJSON *summary = summary_of(incident, NULL, false);
    const cJSON *processes = json_member(incident, "processes");
    uint64_t verdict = hash_place(text_hash(text_hash(HASH_START + revision, json_text(summary, "summary")),
                                            json_text(summary, "blame")),
                                  json_member(summary, "process"));
    uint64_t pods = verdict;
    const cJSON *process;

    cJSON_ArrayForEach (process, processes)
        pods = is_first_of_its_pod(processes, process) ? hash_place(pods, process) : pods;
    json_add_integer(summary, "revision", revision);
    if (revision == 1 && !said->revision)
        tally_count(herald->options.tally, json_text(summary, "kind"));
    if (revision != said->revision && herald->options.prints) {
        char *line = cJSON_PrintUnformatted(summary);
        post(herald, &herald->lines, line, 0, line && mailbox_backlog(&herald->lines) < MAX_LINES);
    }
    if (verdict != said->verdict && webhook)
        courier_post(webhook, said->id, summary);
    if (verdict != said->verdict && herald->options.cluster)
        cluster_post_condition(herald->options.cluster, incident, summary);
    if (pods != said->pods)
        tell_pods(herald, incident, true);
    said->revision = revision;
    said->verdict = verdict;
    said->pods = pods;
}

static void recall_one(void *herald, const char *document)
{
    AUTO_JSON cJSON *incident = cJSON_Parse(document);

    if (incident)
        tell_pods(herald, incident, false);
}

static bool read_change(void *context, struct letter *letter)
{
    struct herald *herald = context;
    AUTO_FREE struct text_letter *change = (struct text_letter *)letter;
    AUTO_FREE char *text = change->text;
    AUTO_JSON cJSON *incident = cJSON_Parse(text);
    struct error error;

    if (text)
        __atomic_sub_fetch(&herald->backlog_bytes, strlen(text), __ATOMIC_RELAXED);
    if (incident)
        announce(herald, incident, change->revision);
    if (!text && store_since(herald->options.store, clock_to_wall(clock_now()) - TALLY_SPAN, recall_one,
                             herald, &error) < 0)
        log_line("the metrics lack the incidents from before this agent: %s", error.text);
    return true;
}

struct herald *herald_new(const struct herald_options *options)
{
    struct herald *herald = calloc(1, sizeof(*herald));

    if (herald) {
        herald->options = *options;
        mailbox_init(&herald->changes, read_change, herald, &herald->changes_busy);
        mailbox_init(&herald->lines, print_line, herald, &herald->lines_busy);
    }
    return herald;
}

static bool await_idle(const unsigned *busy, uint64_t patience)
{
    for (uint64_t deadline = clock_now() + patience; __atomic_load_n(busy, __ATOMIC_ACQUIRE);
         clock_sleep(MILLISECOND))
        if (clock_now() > deadline)
            return false;
    return true;
}

bool herald_free(struct herald *herald)
{
    if (herald && !await_idle(&herald->changes_busy, DISK_PATIENCE))
        return false;
    if (herald && await_idle(&herald->lines_busy, STDOUT_PATIENCE))
        free(herald);
    return true;
}

void herald_set_webhook(struct herald *herald, struct courier *webhook)
{
    __atomic_store_n(&herald->webhook, webhook, __ATOMIC_RELEASE);
}

void herald_recall(struct herald *herald)
{
    post(herald, &herald->changes, NULL, 0, true);
}

void herald_hear(void *context, char *document, unsigned revision)
{
    struct herald *herald = context;
    bool has_room = document && __atomic_load_n(&herald->backlog_bytes, __ATOMIC_RELAXED) < MAX_BACKLOG_BYTES;

    if (has_room)
        __atomic_add_fetch(&herald->backlog_bytes, strlen(document), __ATOMIC_RELAXED);
    post(herald, &herald->changes, document, revision, has_room);
}

uint64_t herald_dropped(const struct herald *herald)
{
    return __atomic_load_n(&herald->dropped, __ATOMIC_RELAXED);
}
