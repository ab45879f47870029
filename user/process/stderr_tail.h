/* The last 4 KiB of a process's stderr. It is read from where it lies if that can be done, and otherwise a
 * probe copies it. docs/reference/incidents.md says which process gets which probe. */
#pragma once

#include "process/runtime_probe.h"
#include "process/stderr_source.h"

enum stderr_trouble {
    TROUBLE_NONE,
    TROUBLE_POSSIBLE, /* healthy jobs give this sign too */
    TROUBLE_CERTAIN,
};

struct stderr_tail {
    struct stderr_source source, stdout_source;
    uint64_t process_key;  /* of its rows in BPF; zero until it has been opened */
    bool is_armed_to_wait; /* the process is armed, and may say on stdout or stderr that it waits on an
                              exception */
    bool is_lean;          /* write() is probed only while there is trouble */
    bool is_shed;          /* by the budget */
    enum stderr_trouble trouble;

    /* One probe at most, so that whoever takes it out of here has removed them all. */
    struct uprobes *probe;
    enum runtime_function probed; /* what that probe is on */
    struct runtime_probe places[RUNTIME_FUNCTIONS];
    uint64_t copied_since; /* when BPF began its copy of the writes; zero if it has none */
    struct buffer secrets;
};

#define STDERR_TAIL_NONE                                                                                     \
    ((struct stderr_tail){.source = STDERR_SOURCE_NONE, .stdout_source = STDERR_SOURCE_NONE})

/* Call it again now and then, because a job may point its stderr elsewhere later. */
void stderr_tail_open(struct stderr_tail *tail, struct services *services, const struct target *target,
                      uint64_t process_key, bool is_lean);
/* Attaches or removes a probe, if the process should now have another. */
void stderr_tail_update(struct stderr_tail *tail, struct services *services, const struct target *target);
/* Removes the probe on write(). */
void stderr_tail_shed(struct stderr_tail *tail, struct services *services);
/* Puts the probe back, and starts with an empty tail. */
void stderr_tail_restore(struct stderr_tail *tail, struct services *services, const struct target *target);
/* Drops what a probe on write() has copied, if that probe has gone. */
void stderr_tail_forget(struct stderr_tail *tail, struct services *services);
/* Takes the breakpoint on write() out of the children that were forked since the last call. Returns whether
 * there were any. */
bool stderr_tail_free_children(struct stderr_tail *tail, struct services *services,
                               const struct target *target);

/* Gives whole lines, with the values of the environment's secrets replaced by stars. */
void stderr_tail_read(const struct stderr_tail *tail, struct services *services, char text[STDERR_TAIL + 1]);
/* The same for stdout, where that can be had with no probe of its own. */
void stderr_tail_read_stdout(const struct stderr_tail *tail, struct services *services,
                             char text[STDERR_TAIL + 1]);
/* Whether the probe has seen Python display an uncaught exception in the last minute. */
bool stderr_tail_has_uncaught(const struct stderr_tail *tail, struct services *services);
/* Whether the tail has the process's last words, at least from its first sign of trouble on. */
bool stderr_tail_is_kept(const struct stderr_tail *tail, struct services *services);
/* Whether the words are in the tail of stderr, or for an armed process in that of stdout. */
bool stderr_tail_has_seen(const struct stderr_tail *tail, struct services *services, const char *words);
void stderr_tail_close(struct stderr_tail *tail, struct services *services);
