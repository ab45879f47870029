/* One answer to `faultline stuck`, `top` or `mem`, which each watch adds to on its own thread. */
#pragma once

#include "incident/casualty.h"

struct survey;

/* Takes over the socket. The caller has the first reference. */
struct survey *survey_new(int socket);
struct survey *survey_share(struct survey *survey);
/* Takes over the casualty. */
void survey_add(struct survey *survey, struct casualty *casualty);
/* Takes over the item, which may be NULL. */
void survey_add_item(struct survey *survey, cJSON *item);
/* The last release sends the answer. Accepts NULL. */
void survey_release(struct survey *survey);
