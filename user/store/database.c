#include "store/database.h"

#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/statvfs.h>

#include "base/cleanup.h"
#include "base/clock.h"
#include "base/file.h"
#include "base/text.h"

#define STORE_FORMAT 1
#define APPLICATION_ID 0x464c544c /* "FLTL" */
#define BUSY_TIMEOUT_MS 5000

static const char schema[] =
    "CREATE TABLE incidents (id TEXT PRIMARY KEY, time_ns INTEGER NOT NULL, fingerprint INTEGER NOT NULL,"
    " hardware INTEGER NOT NULL, provisional INTEGER NOT NULL, bytes INTEGER NOT NULL, document TEXT NOT "
    "NULL);"
    "CREATE INDEX by_time ON incidents (time_ns, bytes);"
    "CREATE INDEX by_fingerprint ON incidents (fingerprint, time_ns);"
    "CREATE TABLE parties (id TEXT NOT NULL REFERENCES incidents ON DELETE CASCADE, pid INTEGER, pod TEXT,"
    " job TEXT, container TEXT, device TEXT, fault INTEGER);"
    "CREATE INDEX by_incident ON parties (id);"
    "CREATE INDEX by_fault ON parties (fault, device);"
    "CREATE INDEX by_device ON parties (device);";

/* These tables are made separately, because a store of the same format may lack them. Incidents that
 * `tenants` does not list count as one tenant's. */
static const char later_tables[] =
    "CREATE TABLE IF NOT EXISTS tenants (id TEXT PRIMARY KEY REFERENCES incidents ON DELETE CASCADE,"
    " tenant INTEGER NOT NULL, workload INTEGER NOT NULL);"
    "CREATE TABLE IF NOT EXISTS processes (id TEXT NOT NULL REFERENCES incidents ON DELETE CASCADE,"
    " process INTEGER NOT NULL, role TEXT NOT NULL, kind TEXT NOT NULL, code INTEGER NOT NULL, is_over "
    "INTEGER NOT NULL);"
    "CREATE INDEX IF NOT EXISTS processes_by_incident ON processes (id);"
    "CREATE INDEX IF NOT EXISTS by_process ON processes (process);"
    "CREATE TABLE IF NOT EXISTS twin_keys (id TEXT NOT NULL REFERENCES incidents ON DELETE CASCADE,"
    " key INTEGER NOT NULL, kind TEXT NOT NULL, agent INTEGER NOT NULL, PRIMARY KEY (id, key, kind)) WITHOUT "
    "ROWID;"
    "CREATE TABLE IF NOT EXISTS exits (id TEXT PRIMARY KEY, time_ns INTEGER NOT NULL, process INTEGER NOT "
    "NULL,"
    " tenant INTEGER NOT NULL, failed INTEGER NOT NULL, pid INTEGER NOT NULL, pod TEXT, job TEXT, container "
    "TEXT,"
    " bytes INTEGER NOT NULL, document TEXT NOT NULL);"
    "CREATE INDEX IF NOT EXISTS exits_by_tenant ON exits (tenant, failed, time_ns, bytes)";

static bool is_lack_of_room(int code)
{
    return code == ENOSPC || code == EDQUOT;
}

static bool has_no_inodes(const struct store *store)
{
    struct statvfs disk;

    return statvfs(store->path, &disk) == 0 && disk.f_files && !disk.f_ffree;
}

int database_failure(const struct store *store, struct error *error)
{
    int code = sqlite3_errcode(store->database);

    if (code == SQLITE_CORRUPT || code == SQLITE_NOTADB)
        return error_set(error, EBADMSG, "%s is damaged (%s)", store->path, sqlite3_errmsg(store->database));
    /* SQLite does not always keep the reason why it could not make or grow a side file. */
    if (code == SQLITE_FULL || sqlite3_extended_errcode(store->database) == SQLITE_IOERR_SHMSIZE ||
        is_lack_of_room(sqlite3_system_errno(store->database)) ||
        (code == SQLITE_CANTOPEN && has_no_inodes(store)))
        return error_set(error, ENOSPC, "%s: the disk is full", store->path);
    return error_set(error, EIO, "%s: %s", store->path, sqlite3_errmsg(store->database));
}

sqlite3_stmt *database_prepare(const struct store *store, const char *sql)
{
    sqlite3_stmt *statement = NULL;

    sqlite3_prepare_v2(store->database, sql, -1, &statement, NULL);
    return statement;
}

bool database_run(const struct store *store, const char *sql)
{
    return sqlite3_exec(store->database, sql, NULL, NULL, NULL) == SQLITE_OK;
}

bool database_read_integer(const struct store *store, const char *sql, int64_t *value)
{
    AUTO_STATEMENT sqlite3_stmt *statement = database_prepare(store, sql);

    if (sqlite3_step(statement) != SQLITE_ROW)
        return false;
    *value = sqlite3_column_int64(statement, 0);
    return true;
}

/* Returns the format, which is zero for a database with nothing in it. */
static int check_format(const struct store *store, struct error *error)
{
    AUTO_STATEMENT sqlite3_stmt *statement =
        database_prepare(store, "SELECT application_id, user_version, (SELECT count(*) FROM sqlite_master)"
                                " FROM pragma_application_id, pragma_user_version");

    if (sqlite3_step(statement) != SQLITE_ROW)
        return database_failure(store, error);

    int format = sqlite3_column_int(statement, 1);

    if (!sqlite3_column_int(statement, 2))
        return 0;
    if (sqlite3_column_int(statement, 0) != APPLICATION_ID || format < 1)
        return error_set(error, EINVAL,
                         "%s is not a faultline store: move it away, or give another --state-dir",
                         store->path);
    if (format > STORE_FORMAT)
        return error_set(error, EINVAL, "%s has format %d, and this faultline reads up to %d: upgrade it",
                         store->path, format, STORE_FORMAT);
    return format;
}

static ino_t inode_at(const char *path)
{
    struct stat status;

    return stat(path, &status) ? 0 : status.st_ino;
}

static int connect_to(struct store *store, int flags, struct error *error)
{
    store->inode = inode_at(store->path);
    if (sqlite3_open_v2(store->path, &store->database, flags, NULL) != SQLITE_OK)
        return database_failure(store, error);
    sqlite3_busy_timeout(store->database, BUSY_TIMEOUT_MS);
    /* Sorts and the undo logs of large statements would need a temporary folder, which a pod lacks. */
    database_run(store, "PRAGMA temp_store = MEMORY");
    return check_format(store, error);
}

/* The file is made here with a private mode, which SQLite then gives to its side files. */
static int create_file(const struct store *store, const char *directory, struct error *error)
{
    int result = file_make_parents(AT_FDCWD, directory, 0755);

    if (!result && mkdir(directory, 0700) && errno != EEXIST)
        result = -errno;
    if (!result && mknod(store->path, S_IFREG | 0600, 0) && errno != EEXIST)
        result = -errno;
    if (!result && (access(store->path, R_OK | W_OK) || access(directory, W_OK)))
        result = -errno;
    if (result)
        return error_set(error, -result,
                         "cannot write to the state directory %s (%s): give a writable one with --state-dir",
                         directory, strerror(-result));
    return 0;
}

static int create_tables(struct store *store, struct error *error)
{
    char stamp[96];

    /* The change to WAL does not wait for another agent that is making it too. */
    for (int tries = 0; !database_run(store, "PRAGMA auto_vacuum = FULL; PRAGMA journal_mode = WAL");
         tries++) {
        if (sqlite3_errcode(store->database) != SQLITE_BUSY || tries == BUSY_TIMEOUT_MS / 10)
            return database_failure(store, error);
        clock_sleep(10 * MILLISECOND);
    }
    if (!database_run(store,
                      "PRAGMA foreign_keys = ON; PRAGMA journal_size_limit = 4194304; BEGIN IMMEDIATE"))
        return database_failure(store, error);

    int format = check_format(store, error);

    snprintf(stamp, sizeof(stamp), "PRAGMA application_id = %d; PRAGMA user_version = %d", APPLICATION_ID,
             STORE_FORMAT);
    if (format < 0)
        return format;
    return (format || (database_run(store, schema) && database_run(store, stamp))) &&
                   database_run(store, later_tables) && database_run(store, "COMMIT")
               ? 0
               : database_failure(store, error);
}

static int connect_for_writing(struct store *store, struct error *error)
{
    char directory[PATH_MAX];

    snprintf(directory, sizeof(directory), "%.*s", (int)(text_basename(store->path) - store->path - 1),
             store->path);
    sqlite3_close(store->database);
    store->database = NULL;

    int result = create_file(store, directory, error);
    if (result >= 0)
        result = connect_to(store, SQLITE_OPEN_READWRITE, error);
    if (result >= 0)
        result = create_tables(store, error);
    /* With no connection, the next write begins here again. */
    if (result < 0 && result != -EBADMSG) {
        sqlite3_close(store->database);
        store->database = NULL;
    }
    return result;
}

/* Much of a damaged file can be had back with SQLite's .recover, so it is kept, with its log. */
static int start_afresh(struct store *store, struct error *error)
{
    static const char *const endings[] = {"-wal", "-shm", ""};
    unsigned long long now = clock_to_wall(clock_now()) / MILLISECOND;
    char from[PATH_MAX + 8], to[PATH_MAX + 48];

    sqlite3_db_config(store->database, SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, 1, NULL);
    /* Another agent may have done it already. */
    for (size_t i = 0; i < COUNT(endings) && inode_at(store->path) == store->inode; i++) {
        snprintf(from, sizeof(from), "%s%s", store->path, endings[i]);
        snprintf(to, sizeof(to), "%s.damaged-%llu%s", store->path, now, endings[i]);
        if (rename(from, to) == 0 && !*endings[i])
            log_line("%s; it is set aside as %s, and a new store begins", error->text, text_basename(to));
    }
    return connect_for_writing(store, error);
}

int database_open_for_writing(struct store *store, struct error *error)
{
    int result = connect_for_writing(store, error);

    if (result == -EBADMSG)
        result = start_afresh(store, error);
    if (!is_lack_of_room(-result))
        return result;
    store->is_failing = true;
    log_line("the disk of %s is full, so incidents go to this log until it has room", store->path);
    return 0;
}

/* A reader needs side files too. On a full or read-only disk it goes without them, and so without locks. */
static int connect_without_side_files(struct store *store, struct error *error)
{
    AUTO_FD int file = open(store->path, O_PATH | O_CLOEXEC);
    char log[PATH_MAX + 8], address[96];

    snprintf(log, sizeof(log), "%s-wal", store->path);
    snprintf(address, sizeof(address), "file:/proc/self/fd/%d?vfs=unix-none&immutable=%d", file,
             access(log, F_OK) != 0);
    sqlite3_close(store->database);
    if (sqlite3_open_v2(address, &store->database, SQLITE_OPEN_READONLY | SQLITE_OPEN_URI, NULL) !=
            SQLITE_OK ||
        !database_run(store, "PRAGMA locking_mode = EXCLUSIVE; PRAGMA temp_store = MEMORY"))
        return database_failure(store, error);
    sqlite3_db_config(store->database, SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, 1, NULL);
    return check_format(store, error);
}

static int connect_for_reading(struct store *store, struct error *error)
{
    int result = connect_to(store, SQLITE_OPEN_READWRITE, error); /* read-only if it must be */
    int code = sqlite3_errcode(store->database);

    return result == -ENOSPC || code == SQLITE_CANTOPEN || code == SQLITE_READONLY
               ? connect_without_side_files(store, error)
               : result;
}

int database_open_for_reading(struct store *store, const char *directory, struct error *error)
{
    int result = 0;

    if (access(store->path, R_OK) == 0)
        result = connect_for_reading(store, error);
    else if (errno == EACCES)
        result =
            error_set(error, EACCES, "cannot read %s: incidents are for root alone; use sudo", store->path);
    else if (errno != ENOENT || access(directory, F_OK))
        result = error_set(error, errno,
                           "no store in %s (%s): start `sudo faultline run`, or give its --state-dir",
                           directory, strerror(errno));
    if (!result) {
        sqlite3_close(store->database);
        store->database = NULL;
    }
    return result;
}

uint64_t database_room(const struct store *store)
{
    uint64_t quota = __atomic_load_n(&store->quota, __ATOMIC_RELAXED);
    uint64_t reserved = __atomic_load_n(&store->reserved, __ATOMIC_RELAXED);

    return quota - (reserved < quota / 4 * 3 ? reserved : quota / 4 * 3);
}

/* Deletes incidents of the tenant that takes most space, so that one tenant's flood cannot push out another's
 * evidence. Provisional incidents go first, then repeats of a bug, then those of the tenant's largest
 * workload. */
int database_evict_incidents(const struct store *store, const char *spared)
{
    AUTO_STATEMENT sqlite3_stmt *statement = database_prepare(
        store,
        "DELETE FROM incidents WHERE id = (SELECT id FROM (SELECT id, provisional, time_ns,"
        "  total(bytes) OVER (PARTITION BY tenant) AS of_tenant,"
        "  total(bytes) OVER (PARTITION BY tenant, workload) AS of_workload,"
        "  time_ns > min(time_ns) OVER (PARTITION BY fingerprint) AS is_repeat"
        "  FROM incidents LEFT JOIN tenants USING (id)) WHERE id != coalesce(?, (SELECT id FROM incidents "
        "ORDER BY time_ns DESC))"
        " ORDER BY of_tenant DESC, provisional DESC, is_repeat DESC, of_workload DESC, time_ns LIMIT 1)");
    uint64_t room = database_room(store);
    int evicted = 0;

    sqlite3_bind_text(statement, 1, spared, -1, SQLITE_STATIC);
    for (int64_t total;; evicted++) {
        if (!database_read_integer(
                store, "SELECT total(bytes) + (SELECT total(bytes) FROM exits) FROM incidents", &total))
            return -EIO;
        if ((uint64_t)total <= room)
            return evicted;
        if (sqlite3_step(statement) != SQLITE_DONE)
            return -EIO;
        if (!sqlite3_changes(store->database))
            return evicted;
        sqlite3_reset(statement);
    }
}

static int transact(struct store *store, int (*write)(const struct store *store, const void *data),
                    const void *data, struct error *error)
{
    int result = database_run(store, "BEGIN IMMEDIATE") ? write(store, data) : -EIO;

    if (result < 0 || !database_run(store, "COMMIT")) {
        result = database_failure(store, error);
        database_run(store, "ROLLBACK");
    }
    return result;
}

int database_write(struct store *store, int (*write)(const struct store *store, const void *data),
                   const void *data, struct error *error)
{
    int result = 0;

    pthread_mutex_lock(&store->lock);
    /* Someone may have moved the file away, or deleted it. */
    if (!store->database || inode_at(store->path) != store->inode) {
        if (store->database)
            sqlite3_db_config(store->database, SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, 1, NULL);
        result = connect_for_writing(store, error);
    }
    if (result >= 0)
        result = transact(store, write, data, error);
    if (result == -EBADMSG && (result = start_afresh(store, error)) >= 0)
        result = transact(store, write, data, error);
    __atomic_store_n(&store->is_failing, result < 0, __ATOMIC_RELAXED);
    pthread_mutex_unlock(&store->lock);
    return result;
}
