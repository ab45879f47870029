#include "agent/control_commands.h"

#include <string.h>
#include <sys/socket.h>

#include "base/cleanup.h"
#include "base/clock.h"
#include "base/text.h"

/* Taking one process's stacks can take ten seconds. */
#define LONGEST_SILENCE (15 * SECOND)
/* The command gives up after a minute. */
#define LONGEST_WAIT (50 * SECOND)
/* Slurm's epilog waits for this, and a neighbour's debugger must not hold it up for long. */
#define LONGEST_SYNC (10 * SECOND)
#define SITES_OF_EACH 3
#define SITES_OF_ONE 1000

struct question {
    enum message_kind kind;
    uint32_t pid; /* zero for all */
    struct live_query *query;
};

static void ask_monitor(void *context, struct monitor *monitor)
{
    const struct question *question = context;
    uint32_t pid = monitor_status(monitor).pid;
    struct message *message =
        !question->pid || question->pid == pid ? message_new(question->kind, pid, 0) : NULL;

    if (!message)
        return;
    message->most_sites = question->pid ? SITES_OF_ONE : SITES_OF_EACH;
    if ((message->query = live_query_expect(question->query, pid)))
        monitor_post(monitor, message);
    else
        message_free(message);
}

static void list_conflict(void *query, struct monitor *monitor)
{
    struct monitor_status status = monitor_status(monitor);

    if (status.has_both_modes)
        live_query_add_item(query, cJSON_CreateNumber(status.pid));
}

static void list_refusal(void *query, struct monitor *monitor)
{
    struct monitor_status status = monitor_status(monitor);
    cJSON *item = status.why_no_wait ? cJSON_CreateObject() : NULL;

    json_add_integer(item, "pid", status.pid);
    json_add_text(item, "reason", status.why_no_wait);
    live_query_add_item(query, item);
}

void control_commands_answer(struct process_table *table, struct node_tasks *tasks, const char *request,
                             int socket)
{
    struct services *services = tasks->services;
    struct live_query_limits limits = {LONGEST_SILENCE, LONGEST_WAIT, NULL, &services->busy};
    struct live_query *query = live_query_new(socket);

    if (!query)
        return;
    if (strcmp(request, "stuck") == 0) {
        limits.correlator = services->correlator;
        process_table_visit(table, ask_monitor, &(struct question){MESSAGE_QUERY_STUCK, 0, query});
    } else if (strcmp(request, "sync") == 0) {
        limits.correlator = services->correlator;
        limits.total = LONGEST_SYNC;
        process_table_visit(table, ask_monitor, &(struct question){MESSAGE_SYNC, 0, query});
    } else if (text_starts(request, "mem")) {
        uint32_t pid = strtoul(request + strlen("mem"), NULL, 10);
        process_table_visit(table, ask_monitor, &(struct question){MESSAGE_QUERY_MEMORY, pid, query});
    } else if (strcmp(request, "on") == 0 || strcmp(request, "off") == 0) {
        /* Only a whole answer is of use here, so it is worth the longest wait. */
        limits.silence = LONGEST_WAIT;
        node_tasks_switch(tasks, strcmp(request, "on") == 0, query);
        process_table_visit(table, ask_monitor, &(struct question){MESSAGE_SWITCH, 0, query});
    } else if (strcmp(request, "top") == 0) {
        node_tasks_list_memory_users(tasks, query);
    } else if (strcmp(request, "sample") == 0) {
        process_table_post_to_all(table, MESSAGE_SAMPLE);
    } else if (strcmp(request, "conflicts") == 0) {
        process_table_visit(table, list_conflict, query);
    } else if (strcmp(request, "kernel-log") == 0) {
        live_query_add_item(query, cJSON_CreateString(services->kernel_log ?: "/dev/null"));
    } else if (strcmp(request, "refusals") == 0) {
        process_table_visit(table, list_refusal, query);
    } else {
        shutdown(socket, SHUT_RDWR); /* so that the command reports that there was no answer */
    }
    live_query_send(query, &limits);
}
