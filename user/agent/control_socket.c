#include "agent/control_socket.h"

#include <dirent.h>
#include <fcntl.h>
#include <inttypes.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>

#include "base/cleanup.h"
#include "base/clock.h"
#include "base/file.h"
#include "base/text.h"

#define PREFIX "agent-"
#define MAX_ANSWER (1 << 30)
#define ANSWER_TIME MINUTE

static const struct timeval socket_timeout = {.tv_sec = 5};

struct control_socket {
    struct event_base *loop;
    control_socket_handler *handle;
    void *context;
    int directory;
    int listener;
    char name[48];
    struct event *source;
};

/* The path goes through the directory's descriptor, because a socket's address has room for only 107 bytes.
 */
static struct sockaddr_un address_in(int directory, const char *name)
{
    struct sockaddr_un address = {.sun_family = AF_UNIX};

    snprintf(address.sun_path, sizeof(address.sun_path), "/proc/self/fd/%d/%s", directory, name);
    return address;
}

/* Calls visit with a connection to each agent, and removes the sockets of those that were killed. */
static int visit_agents(const char *path, void (*visit)(void *context, int socket), void *context)
{
    DIR *directory = opendir(path);
    int count = 0;

    if (!directory)
        return -errno;
    for (struct dirent *entry; (entry = readdir(directory));) {
        if (!text_starts(entry->d_name, PREFIX))
            continue;
        struct sockaddr_un address = address_in(dirfd(directory), entry->d_name);
        AUTO_FD int connection = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
        if (connect(connection, (struct sockaddr *)&address, sizeof(address)) == 0) {
            count++;
            if (visit)
                visit(context, connection);
        } else if (errno == ECONNREFUSED && entry->d_type == DT_SOCK) {
            unlinkat(dirfd(directory), entry->d_name, 0);
        }
    }
    closedir(directory);
    return count;
}

static void on_request(evutil_socket_t connection, short what, void *context)
{
    struct control_socket *control = context;
    char request[32] = "";

    if (recv(connection, request, sizeof(request) - 1, MSG_DONTWAIT) <= 0) {
        close(connection);
        return;
    }
    request[strcspn(request, "\n")] = '\0';
    setsockopt(connection, SOL_SOCKET, SO_SNDTIMEO, &socket_timeout, sizeof(socket_timeout));
    control->handle(control->context, request, connection);
}

static void on_connection(evutil_socket_t listener, short what, void *context)
{
    struct control_socket *control = context;
    int connection = accept4(listener, NULL, NULL, SOCK_CLOEXEC);

    if (connection >= 0 &&
        event_base_once(control->loop, connection, EV_READ, on_request, control, &socket_timeout))
        close(connection);
}

/* The socket gets its final name only once it listens, or another agent would take it for dead and remove it.
 */
static int listen_in(struct control_socket *control, const char *directory)
{
    char temporary[sizeof(control->name) + 1];

    control->directory = open(directory, O_PATH | O_CLOEXEC);
    control->listener = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    snprintf(control->name, sizeof(control->name), PREFIX "%" PRIx64 ".sock", clock_now());
    snprintf(temporary, sizeof(temporary), ".%s", control->name);

    struct sockaddr_un address = address_in(control->directory, temporary);
    if (fchmod(control->listener, 0600) ||
        bind(control->listener, (struct sockaddr *)&address, sizeof(address)) ||
        listen(control->listener, SOMAXCONN) ||
        renameat(control->directory, temporary, control->directory, control->name))
        return -1;
    control->source =
        event_new(control->loop, control->listener, EV_READ | EV_PERSIST, on_connection, control);
    return !control->source || event_add(control->source, NULL);
}

int control_socket_new(struct event_base *loop, const char *directory, control_socket_handler *handle,
                       void *context, struct control_socket **control, struct error *error)
{
    struct control_socket *made = calloc(1, sizeof(*made));

    if (!made)
        return error_set(error, ENOMEM, "out of memory");
    *made = (struct control_socket){.loop = loop, .handle = handle, .context = context};
    visit_agents(directory, NULL, NULL);
    if (listen_in(made, directory)) {
        int result = error_errno(error, "cannot listen in %s", directory);
        control_socket_free(made);
        return result;
    }
    *control = made;
    return 0;
}

void control_socket_free(struct control_socket *control)
{
    if (!control)
        return;
    if (control->source)
        event_free(control->source);
    unlinkat(control->directory, control->name, 0);
    close_fd(&control->listener);
    close_fd(&control->directory);
    free(control);
}

struct connection {
    const char *request;
    cJSON *answers, *missing;
    bool has_failed;
};

static void ask_one(void *context, int socket)
{
    struct connection *connection = context;
    AUTO_BUFFER struct buffer text = {0};

    if (send(socket, connection->request, strlen(connection->request), MSG_NOSIGNAL) > 0)
        file_read_fd(socket, MAX_ANSWER, clock_now() + ANSWER_TIME, &text);
    AUTO_JSON cJSON *answer = cJSON_Parse(text.data);
    connection->has_failed |= !cJSON_IsArray(answer);
    while (cJSON_GetArraySize(answer)) {
        cJSON *item = cJSON_DetachItemFromArray(answer, 0);
        cJSON_AddItemToArray(json_member(item, "unanswered") ? connection->missing : connection->answers,
                             item);
    }
}

int control_socket_ask_partly(const char *directory, const char *request, cJSON **answers, cJSON **missing,
                              struct error *error)
{
    struct connection connection = {.request = request,
                                    .answers = *answers = cJSON_CreateArray(),
                                    .missing = *missing = cJSON_CreateArray()};
    int count = visit_agents(directory, ask_one, &connection);

    if (count == -EACCES)
        return error_set(error, EACCES, "cannot reach the agent in %s: it is for root alone; use sudo",
                         directory);
    if (count <= 0)
        return error_set(error, ENOENT,
                         "no agent is running on %s: start `sudo faultline run`, or give its --state-dir",
                         directory);
    return connection.has_failed ? error_set(error, EIO, "the agent on %s did not answer", directory) : 0;
}

int control_socket_ask(const char *directory, const char *request, cJSON **answers, struct error *error)
{
    AUTO_JSON cJSON *missing = NULL;
    int result = control_socket_ask_partly(directory, request, answers, &missing, error);

    if (!result && cJSON_GetArraySize(missing))
        return error_set(error, ETIMEDOUT, "%s", json_text(missing->child, "summary"));
    return result;
}

int control_socket_count_agents(const char *directory)
{
    int count = visit_agents(directory, NULL, NULL);

    return count == -ENOENT ? 0 : count;
}
