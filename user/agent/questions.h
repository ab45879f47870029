/* The agent's answers on its control socket: "stuck", and "conflicts" for the pids that are armed both ways.
 */
#pragma once

/* A control_handler whose context is the roster. */
void questions_answer(void *roster, const char *question, int socket);
