/* The store's SQLite file: its tables, its transactions and its quota. Nothing outside store/ includes this.
 */
#pragma once

#include <limits.h>
#include <pthread.h>
#include <sqlite3.h>
#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

#include "base/error.h"

struct store {
    sqlite3 *database; /* NULL reads as empty */
    uint64_t quota;
    uint64_t reserved;
    bool is_failing; /* atomic */
    ino_t inode;
    pthread_mutex_t lock;
    char path[PATH_MAX];
};

static inline void database_finalize(sqlite3_stmt **statement)
{
    sqlite3_finalize(*statement);
}

#define AUTO_STATEMENT __attribute__((cleanup(database_finalize)))

/* These two open the file at the store's path, and return a negative errno on failure. */
int database_open_for_writing(struct store *store, struct error *error);
int database_open_for_reading(struct store *store, const char *directory, struct error *error);

/* Returns NULL on failure, which every sqlite3 function for statements accepts. */
sqlite3_stmt *database_prepare(const struct store *store, const char *sql);
bool database_run(const struct store *store, const char *sql);
bool database_read_integer(const struct store *store, const char *sql, int64_t *value);
/* Sets the error from the database's last one, and returns a negative errno. */
int database_failure(const struct store *store, struct error *error);

/* The bytes that documents may take: the quota, less what is set aside for files. */
uint64_t database_room(const struct store *store);
/* Deletes incidents until all documents fit, but not the spared one, or with NULL the newest. Returns how
 * many, or a negative errno. */
int database_evict_incidents(const struct store *store, const char *spared);
/* Calls `write` in a transaction, again if the store had to be made afresh. Returns what that returns. */
int database_write(struct store *store, int (*write)(const struct store *store, const void *data),
                   const void *data, struct error *error);
