/* How far this node's clock is from the API server's, which is the one clock that all nodes can see. */
#pragma once

#include "fleet/api.h"

struct skew;

/* Measures now and then, on a thread of its own. The server must outlive it. */
int skew_new(const struct api_server *server, struct skew **skew, struct error *error);
void skew_free(struct skew *skew);

struct skew_reading {
    int64_t offset; /* added to the node's time, it gives the server's */
    uint64_t error;
};

/* False until there is a measurement. */
bool skew_read(struct skew *skew, struct skew_reading *reading);
