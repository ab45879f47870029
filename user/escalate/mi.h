/* A conversation with a debugger over GDB/MI, bounded by a deadline. */
#pragma once

#include "base/error.h"
#include "base/json.h"

struct mi;

/* Takes over the socket. cancel, unless it is -1, ends the conversation by becoming readable. */
struct mi *mi_new(int socket, uint64_t deadline, int cancel);
void mi_free(struct mi *mi);

/* Sends one command and waits for its result, which the caller frees if it asks for it.
 * -EINVAL: the debugger refused, and can go on. After any other error the conversation is over. */
int mi_command(struct mi *mi, cJSON **result, struct error *error, const char *format, ...)
    __attribute__((format(printf, 4, 5)));
/* The start of what the last command printed for people. */
const char *mi_console(const struct mi *mi);
/* Quotes a command's argument. Returns out. */
char *mi_quote(char *out, size_t size, const char *text);
