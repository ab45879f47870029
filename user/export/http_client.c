#include "export/http_client.h"

#include <curl/curl.h>
#include <dlfcn.h>
#include <fcntl.h>
#include <string.h>
#include <sys/eventfd.h>

#include "base/cleanup.h"
#include "base/clock.h"
#include "base/encoding.h"
#include "base/file.h"

#define DEFAULT_TIMEOUT (15 * SECOND)
#define CONNECT_TIMEOUT_MS 10000L
#define MAX_TOKEN (64 << 10)
#define SHORTEST_WAIT (SECOND / 2)
#define LONGEST_WAIT MINUTE
#define LONGEST_RETRY_AFTER (10 * MINUTE)

/* clang-format off */
#define CURL_CALLS(X) \
    X(global_init) X(getdate) X(slist_append) X(slist_free_all) \
    X(easy_init) X(easy_reset) X(easy_setopt) X(easy_getinfo) X(easy_strerror) X(easy_cleanup) \
    X(multi_init) X(multi_add_handle) X(multi_perform) X(multi_wait) X(multi_info_read) \
    X(multi_remove_handle) X(multi_cleanup)
/* clang-format on */
#define DECLARE(name) __typeof__(curl_##name) *(name);
#define FIND(name) has_all_calls &= (http->name = dlsym(library, "curl_" #name)) != NULL;

struct http {
    CURL_CALLS(DECLARE)
    struct worker *worker;
    CURLM *multi;
    CURL *easy;
    /* Set while a request runs: */
    const struct http_request *request;
    struct http_answer *answer;
};

static bool load(struct http *http)
{
    void *library = dlopen("libcurl.so.4", RTLD_NOW) ?: dlopen("libcurl-gnutls.so.4", RTLD_NOW);
    bool has_all_calls = true;

    if (!library)
        return false;
    CURL_CALLS(FIND)
    return has_all_calls && http->global_init(CURL_GLOBAL_DEFAULT) == CURLE_OK;
}

int http_new(struct worker *worker, struct http **http, struct error *error)
{
    struct http *made = calloc(1, sizeof(*made));

    if (!made)
        return error_set(error, ENOMEM, "out of memory");
    made->worker = worker;
    if (!load(made) || !(made->multi = made->multi_init()) || !(made->easy = made->easy_init())) {
        http_free(made);
        return error_set(error, ELIBACC,
                         "--webhook and --kubernetes need libcurl.so.4: install libcurl4 or libcurl");
    }
    *http = made;
    return 0;
}

void http_free(struct http *http)
{
    if (http && http->easy)
        http->easy_cleanup(http->easy);
    if (http && http->multi)
        http->multi_cleanup(http->multi);
    free(http);
}

static bool is_success(long status)
{
    return status >= 200 && status < 300;
}

static size_t on_body(char *data, size_t one, size_t size, void *context)
{
    struct http *http = context;
    struct http_answer *answer = http->answer;
    size_t used = strlen(answer->body);
    size_t room = sizeof(answer->body) - 1 - used;

    if (http->request->take && is_success(answer->status))
        return http->request->take(http->request->context, data, size) ? size : 0;
    memcpy(answer->body + used, data, size < room ? size : room);
    return size;
}

/* The value is a date or a number of seconds. RHEL 8's libcurl is too old to read it. */
static uint64_t read_retry_after(const struct http *http, const char *value)
{
    time_t date = http->getdate(value, NULL);
    long long seconds = date > 0 ? date - time(NULL) : strtoll(value, NULL, 10);

    if (seconds <= 0)
        return 0;
    return (uint64_t)seconds < LONGEST_RETRY_AFTER / SECOND ? seconds * SECOND : LONGEST_RETRY_AFTER;
}

static size_t on_header(char *data, size_t one, size_t size, void *context)
{
    struct http *http = context;
    char line[64];

    snprintf(line, sizeof(line), "%.*s", (int)size, data);
    http->easy_getinfo(http->easy, CURLINFO_RESPONSE_CODE, &http->answer->status);

    time_t date =
        strncasecmp(line, "Date:", strlen("Date:")) ? 0 : http->getdate(line + strlen("Date:"), NULL);
    if (date > 0)
        http->answer->date = date * SECOND;
    if (strncasecmp(line, "Retry-After:", strlen("Retry-After:")) == 0)
        http->answer->retry_after = read_retry_after(http, line + strlen("Retry-After:"));
    if (*line == '\r' && http->request->take && is_success(http->answer->status))
        http->request->take(http->request->context, "", 0);
    return size;
}

/* Editors end a file with a line end, so white space around the token is dropped. */
static int add_token(struct http *http, const char *path, struct curl_slist **headers, struct error *error)
{
    AUTO_BUFFER struct buffer text = {0};
    AUTO_FREE char *header = NULL;
    int result = file_read(AT_FDCWD, path, MAX_TOKEN, &text) ?: encoding_file_to_utf8(&text);

    if (result)
        return error_set(error, -result, "cannot read the token in %s: %s", path, strerror(-result));

    const char *token = text.data + strspn(text.data, " \t\r\n");
    size_t length = strcspn(token, " \t\r\n");
    if (!length || strlen(text.data) != text.size || token[length + strspn(token + length, " \t\r\n")])
        return error_set(error, EINVAL, "%s must hold one token, in ASCII or UTF-8", path);
    if (asprintf(&header, "Authorization: Bearer %.*s", (int)length, token) < 0) {
        header = NULL;
        return error_set(error, ENOMEM, "out of memory");
    }
    *headers = http->slist_append(*headers, header);
    return 0;
}

static void set_options(struct http *http, const struct http_request *request, struct curl_slist *headers,
                        char *reason)
{
    CURL *easy = http->easy;

    http->easy_reset(easy);
    http->easy_setopt(easy, CURLOPT_URL, request->url);
    http->easy_setopt(easy, CURLOPT_CUSTOMREQUEST, request->method);
    http->easy_setopt(easy, CURLOPT_HTTPHEADER, headers);
    http->easy_setopt(easy, CURLOPT_USERAGENT, "faultline/" FAULTLINE_VERSION);
    http->easy_setopt(easy, CURLOPT_HTTP_VERSION, (long)CURL_HTTP_VERSION_1_1);
    http->easy_setopt(easy, CURLOPT_NOSIGNAL, 1L);
    http->easy_setopt(easy, CURLOPT_TCP_KEEPALIVE, 1L);
    http->easy_setopt(easy, CURLOPT_CONNECTTIMEOUT_MS, CONNECT_TIMEOUT_MS);
    http->easy_setopt(easy, CURLOPT_TIMEOUT_MS, (long)((request->timeout ?: DEFAULT_TIMEOUT) / MILLISECOND));
    http->easy_setopt(easy, CURLOPT_ERRORBUFFER, reason);
    http->easy_setopt(easy, CURLOPT_WRITEFUNCTION, on_body);
    http->easy_setopt(easy, CURLOPT_WRITEDATA, http);
    http->easy_setopt(easy, CURLOPT_HEADERFUNCTION, on_header);
    http->easy_setopt(easy, CURLOPT_HEADERDATA, http);
    if (request->body)
        http->easy_setopt(easy, CURLOPT_POSTFIELDS, request->body);
    if (request->avoids_proxy)
        http->easy_setopt(easy, CURLOPT_NOPROXY, "*");
    if (request->ca_file) {
        http->easy_setopt(easy, CURLOPT_CAINFO, request->ca_file);
        http->easy_setopt(easy, CURLOPT_CAPATH, NULL);
    }
}

static CURLcode transfer(struct http *http)
{
    CURLcode code = CURLE_ABORTED_BY_CALLBACK;
    eventfd_t wake_ups;
    int count;

    http->multi_add_handle(http->multi, http->easy);
    while (http->multi_perform(http->multi, &count) == CURLM_OK) {
        struct curl_waitfd wake_up = {.fd = http->worker->wake_fd, .events = CURL_WAIT_POLLIN};
        const CURLMsg *message = http->multi_info_read(http->multi, &count);
        uint64_t deadline = worker_deadline(http->worker) ?: clock_now() + MINUTE;

        if (message)
            code = message->data.result;
        if (message || clock_now() >= deadline)
            break;
        http->multi_wait(http->multi, &wake_up, 1, clock_poll_timeout(deadline), NULL);
        if (wake_up.revents)
            eventfd_read(wake_up.fd, &wake_ups);
    }
    http->multi_remove_handle(http->multi, http->easy);
    return code;
}

int http_send(struct http *http, const struct http_request *request, struct http_answer *answer,
              struct error *error)
{
    struct curl_slist *headers = NULL;
    char reason[CURL_ERROR_SIZE] = "";
    char type[96];

    *answer = (struct http_answer){0};

    int result = request->token_file ? add_token(http, request->token_file, &headers, error) : 0;
    if (result)
        return result;
    snprintf(type, sizeof(type), "Content-Type: %s", request->content_type ?: "application/json");
    headers = http->slist_append(http->slist_append(headers, type), "Expect:");
    http->request = request;
    http->answer = answer;
    set_options(http, request, headers, reason);

    CURLcode code = transfer(http);
    http->easy_reset(http->easy);
    http->slist_free_all(headers);
    if (code != CURLE_OK)
        return error_set(error, EIO, "%s", *reason ? reason : http->easy_strerror(code));
    return is_success(answer->status)
               ? 0
               : error_set(error, EPROTO, "status %ld %.300s", answer->status, answer->body);
}

uint64_t http_back_off(unsigned failures, const struct http_answer *answer)
{
    uint64_t wait = failures < 8 ? SHORTEST_WAIT << failures : LONGEST_WAIT;

    wait = wait < LONGEST_WAIT ? wait : LONGEST_WAIT;
    wait = wait / 2 + clock_now() * 2654435761U % (wait / 2);
    return wait > answer->retry_after ? wait : answer->retry_after;
}
