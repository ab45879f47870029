/* The agent's answers on its control socket: "stuck", "top", "off", "on", "mem" with or without a pid, and
 * "conflicts" for the pids that are armed both ways. */
#pragma once

#include "agent/chores.h"
#include "agent/roster.h"

/* Takes over the socket. */
void questions_answer(struct roster *roster, struct chores *chores, const char *question, int socket);
