/* Empties one outbox over HTTP, on a thread of its own, and tries again for as long as it takes. */
#pragma once

#include "base/json.h"
#include "fleet/http.h"

/* Returns as http_send() does, or -EBADMSG for a message that will never be taken. */
typedef int courier_sender(void *context, struct http *http, const cJSON *message, struct http_answer *answer,
                           struct error *error);

struct courier_options {
    const char *state_dir;
    const char *name; /* of the outbox */
    courier_sender *send;
    void *context;
};

struct courier_counts {
    uint64_t pending, delivered, failures;
    uint64_t dropped; /* rejected, damaged, pushed out or never written */
};

struct courier;

int courier_new(const struct courier_options *options, struct courier **courier, struct error *error);
/* It has a moment more for what waits; the rest stays on disk for the next agent. Both take NULL. */
void courier_dismiss(struct courier *courier);
void courier_free(struct courier *courier);

/* Blocks on the disk, never on the network. False if the message could not be kept. */
bool courier_post(struct courier *courier, const char *key, const cJSON *message);
/* Ends the wait after a failure, because its cause may have been mended. */
void courier_retry(struct courier *courier);
struct courier_counts courier_count(const struct courier *courier);
