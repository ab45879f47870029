/* A place where a process's stderr can be read with no probe: a regular file, a pseudo-terminal, or the log
 * of its container. */
#pragma once

#include "node/services.h"
#include "process/stderr_text.h"

enum stderr_kind {
    STDERR_UNREADABLE, /* any other pipe, socket or device */
    STDERR_FILE,
    STDERR_TERMINAL,
    STDERR_CONTAINER_LOG,
};

struct stderr_source {
    enum stderr_kind kind;
    int file;               /* the file or terminal; for a log, -1 until there is trouble */
    uint64_t device, inode; /* of what its stderr was when that was last examined */
    unsigned attempts;      /* to find the log behind that pipe */
    uint64_t process_key;   /* of the terminal's row in BPF */
    uint64_t since; /* the first byte to keep of a file or terminal, or the instant of the log's first line */
    uint64_t first_size;   /* of the file, when it was found */
    uint64_t ended, until; /* for a log, the wall times of the exit and of the last line; or zero */
    char *log_path;        /* below --host-root */
};

#define STDERR_SOURCE_NONE ((struct stderr_source){.file = -1})

/* Looks at where the process's stderr leads now. With only_files, every other kind counts as unreadable. */
void stderr_source_find(struct stderr_source *source, struct services *services, const struct target *target,
                        uint64_t process_key, bool only_files);
void stderr_source_read(const struct stderr_source *source, struct services *services,
                        struct stderr_text *text);
/* False if the words, which a reading has given, are known to have been written since it was found. */
bool stderr_source_may_have_had(const struct stderr_source *source, const char *words);

/* The same for stdout, which has a source of its own only if it is a regular file other than stderr's. A
 * container's log has both streams. */
void stderr_source_find_stdout(struct stderr_source *source, const struct stderr_source *of_stderr,
                               const struct target *target);
void stderr_source_read_stdout(const struct stderr_source *source, const struct stderr_source *of_stderr,
                               struct services *services, struct stderr_text *text);

/* Holds a container's log open, because it may be removed with its container before it has been read. */
void stderr_source_keep_log(struct stderr_source *source, const struct services *services);
/* Gives a container's runtime 100 ms from the exit at that time to write the last lines to its log. */
void stderr_source_note_exit(struct stderr_source *source, struct services *services, uint64_t time);
/* Whether the process has ended, and its last lines may still be on their way to the log. */
bool stderr_source_is_behind(const struct stderr_source *source);
/* Returns whether they have arrived. Lines that come after that are another process's, and are left out. */
bool stderr_source_catch_up(struct stderr_source *source, struct services *services);

void stderr_source_close(struct stderr_source *source, struct services *services);
