/* The files that CANN writes for a process, found inside its root, also after it has gone. Both may block. */
#pragma once

#include "base/json.h"
#include "target/target.h"

enum ascend_file_kind {
    ASCEND_CORES,
    ASCEND_OVERFLOW_DUMPS,
};

/* The first failed task that its plog has spoken of since then, one that names a kernel if any does: the
 * fields of plog_describe() and the path. The caller frees it; NULL for none. */
cJSON *ascend_files_read_plog(const struct target *target, uint64_t since_unix_ns);

struct ascend_room {
    uint64_t most, needed;
};

/* Counts such files since then; and if given room, adds up the ones that collecting would fit into it. */
size_t ascend_files_measure(const struct target *target, enum ascend_file_kind kind, uint64_t since_unix_ns,
                            struct ascend_room *room);
/* Copies the earliest such files that its user has written since then, as PREFIX + NAME. Gives an array of
 * {path, bytes, and stored or skipped}, with the fields of opdebug_read() for an overflow dump. A last entry
 * {skipped, count} stands for those that are not listed. The caller frees it; NULL for none. */
cJSON *ascend_files_collect(const struct target *target, enum ascend_file_kind kind, uint64_t since_unix_ns,
                            int into_directory, const char *name_prefix, uint64_t most_bytes);
