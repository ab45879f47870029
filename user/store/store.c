#include "store/store.h"

#include <stdio.h>
#include <string.h>

#include "base/cleanup.h"
#include "base/clock.h"
#include "base/text.h"
#include "store/database.h"
#include "store/twins.h"

static struct store *store_new(const char *directory)
{
    struct store *store = calloc(1, sizeof(*store));

    if (store) {
        pthread_mutex_init(&store->lock, NULL);
        snprintf(store->path, sizeof(store->path), "%s/incidents.db", directory);
    }
    return store;
}

static int finish_opening(struct store *made, int result, struct store **store)
{
    if (result < 0) {
        store_close(made);
        return result;
    }
    *store = made;
    return 0;
}

int store_open_for_writing(const char *directory, uint64_t quota, struct store **store, struct error *error)
{
    struct store *made = store_new(directory);

    if (!made)
        return error_set(error, ENOMEM, "out of memory");
    made->quota = quota;
    return finish_opening(made, database_open_for_writing(made, error), store);
}

int store_open_for_reading(const char *directory, struct store **store, struct error *error)
{
    struct store *made = store_new(directory);

    if (!made)
        return error_set(error, ENOMEM, "out of memory");
    return finish_opening(made, database_open_for_reading(made, directory, error), store);
}

void store_close(struct store *store)
{
    if (store)
        sqlite3_close(store->database);
    free(store);
}

bool store_is_failing(const struct store *store)
{
    return __atomic_load_n(&store->is_failing, __ATOMIC_RELAXED);
}

static bool insert_party(const struct store *store, const char *id, const struct store_party *party)
{
    AUTO_STATEMENT sqlite3_stmt *statement = database_prepare(
        store, "INSERT INTO parties VALUES (?, nullif(?, 0), nullif(?, ''), nullif(?, ''), nullif(?, "
               "''), nullif(?, ''), nullif(?, 0))");

    sqlite3_bind_text(statement, 1, id, -1, SQLITE_STATIC);
    sqlite3_bind_int64(statement, 2, party->pid);
    sqlite3_bind_text(statement, 3, party->pod, -1, SQLITE_STATIC);
    sqlite3_bind_text(statement, 4, party->job, -1, SQLITE_STATIC);
    sqlite3_bind_text(statement, 5, party->container, -1, SQLITE_STATIC);
    sqlite3_bind_text(statement, 6, party->device, -1, SQLITE_STATIC);
    sqlite3_bind_int64(statement, 7, (int64_t)party->fingerprint);
    return sqlite3_step(statement) == SQLITE_DONE;
}

static bool insert_process(const struct store *store, const char *id, const struct store_party *party)
{
    AUTO_STATEMENT sqlite3_stmt *statement =
        database_prepare(store, "INSERT INTO processes VALUES (?, ?, ?, ?, ?, ?)");

    sqlite3_bind_text(statement, 1, id, -1, SQLITE_STATIC);
    sqlite3_bind_int64(statement, 2, (int64_t)party->process);
    sqlite3_bind_text(statement, 3, party->role, -1, SQLITE_STATIC);
    sqlite3_bind_text(statement, 4, party->kind, -1, SQLITE_STATIC);
    sqlite3_bind_int(statement, 5, party->code);
    sqlite3_bind_int(statement, 6, party->is_over);
    return !party->process || sqlite3_step(statement) == SQLITE_DONE;
}

static bool insert_tenant(const struct store *store, const struct store_row *row)
{
    AUTO_STATEMENT sqlite3_stmt *statement = database_prepare(store, "REPLACE INTO tenants VALUES (?, ?, ?)");

    sqlite3_bind_text(statement, 1, row->id, -1, SQLITE_STATIC);
    sqlite3_bind_int64(statement, 2, row->tenant);
    sqlite3_bind_int64(statement, 3, (int64_t)row->workload);
    return sqlite3_step(statement) == SQLITE_DONE;
}

static bool insert(const struct store *store, const struct store_row *row)
{
    AUTO_STATEMENT sqlite3_stmt *statement =
        database_prepare(store, "REPLACE INTO incidents VALUES (?, ?, ?, ?, ?, ?, ?)");
    const char *document = row->document ? row->document : "";

    sqlite3_bind_text(statement, 1, row->id, -1, SQLITE_STATIC);
    sqlite3_bind_int64(statement, 2, (int64_t)row->wall_time);
    sqlite3_bind_int64(statement, 3, (int64_t)row->fingerprint);
    sqlite3_bind_int(statement, 4, row->is_hardware);
    sqlite3_bind_int(statement, 5, row->is_provisional);
    sqlite3_bind_int64(statement, 6, (int64_t)strlen(document));
    sqlite3_bind_text(statement, 7, document, -1, SQLITE_STATIC);

    bool is_in = sqlite3_step(statement) == SQLITE_DONE;
    for (size_t i = 0; i < row->party_count && is_in; i++)
        is_in = insert_party(store, row->id, &row->parties[i]) &&
                insert_process(store, row->id, &row->parties[i]);
    return is_in && insert_tenant(store, row);
}

static void count_recurrence(const struct store *store, const struct store_row *row,
                             struct recurrence *recurrence)
{
    AUTO_STATEMENT sqlite3_stmt *statement = database_prepare(
        store,
        "WITH recent AS (SELECT id, time_ns, hardware, device, fault FROM parties JOIN incidents USING (id) "
        "WHERE time_ns > ?1 - ?2)"
        " SELECT (SELECT count(*) FROM incidents WHERE fingerprint = ?3 AND time_ns > ?1 - ?2 AND NOT "
        "provisional),"
        " (SELECT count(DISTINCT device) FROM recent WHERE fault = ?3),"
        " (SELECT count(DISTINCT fault) FROM recent AS here WHERE device = ?4 AND NOT hardware AND NOT EXISTS"
        "  (SELECT 1 FROM parties WHERE fault = here.fault AND device != ?4)),"
        " (SELECT id FROM recent WHERE device = ?4 AND hardware AND id != ?5 AND time_ns BETWEEN ?1 - ?6 AND "
        "?1"
        "  ORDER BY time_ns DESC)");

    sqlite3_bind_int64(statement, 1, (int64_t)row->wall_time);
    sqlite3_bind_int64(statement, 2, 7 * DAY);
    sqlite3_bind_int64(statement, 3, (int64_t)row->fingerprint);
    sqlite3_bind_text(statement, 4, row->party_count ? row->parties->device : NULL, -1, SQLITE_STATIC);
    sqlite3_bind_text(statement, 5, row->id, -1, SQLITE_STATIC);
    sqlite3_bind_int64(statement, 6, DAY);
    if (sqlite3_step(statement) != SQLITE_ROW)
        return;
    recurrence->occurrences = sqlite3_column_int(statement, 0);
    recurrence->devices = sqlite3_column_int(statement, 1);
    recurrence->bugs_on_device = sqlite3_column_int(statement, 2);
    TEXT_COPY(recurrence->hardware_incident, (const char *)sqlite3_column_text(statement, 3));
}

/* The row is inserted so that the counts include it, and is then rolled back. */
void store_count_recurrence(struct store *store, const struct store_row *row, struct recurrence *recurrence)
{
    *recurrence = (struct recurrence){0};
    pthread_mutex_lock(&store->lock);
    if (database_run(store, "BEGIN IMMEDIATE") && insert(store, row))
        count_recurrence(store, row, recurrence);
    database_run(store, "ROLLBACK");
    pthread_mutex_unlock(&store->lock);
}

bool store_has_reported(struct store *store, const struct store_party *party, bool has_worked,
                        uint64_t before)
{
    pthread_mutex_lock(&store->lock);
    sqlite3_stmt *statement = database_prepare(
        store, "SELECT 1 FROM processes JOIN incidents USING (id)"
               " WHERE process = ?1 AND time_ns < ?2 AND NOT provisional AND NOT is_over AND CASE"
               " WHEN ?3 = 'warning' THEN kind = ?4"
               " WHEN role = 'fault' THEN ?3 != 'fault' OR ?5 IN (0, code) OR code = 0"
               " ELSE role = 'stall' AND ?3 IN ('stall', 'gave up') AND NOT ?6 END");

    sqlite3_bind_int64(statement, 1, (int64_t)party->process);
    sqlite3_bind_int64(statement, 2, (int64_t)before);
    sqlite3_bind_text(statement, 3, party->role, -1, SQLITE_STATIC);
    sqlite3_bind_text(statement, 4, party->kind, -1, SQLITE_STATIC);
    sqlite3_bind_int(statement, 5, party->code);
    sqlite3_bind_int(statement, 6, has_worked);

    bool found = sqlite3_step(statement) == SQLITE_ROW;
    sqlite3_finalize(statement);
    pthread_mutex_unlock(&store->lock);
    return found;
}

struct put {
    const struct store_row *row;
    bool *is_written;
};

static int write_incident(const struct store *store, const void *data)
{
    const struct put *put = data;
    const struct store_row *row = put->row;

    if (twins_find(store, row) || twins_has_better(store, row))
        return 0;
    if (!insert(store, row) || !twins_add_keys(store, row))
        return -EIO;
    *put->is_written = true;
    return database_evict_incidents(store, row->id);
}

int store_put(struct store *store, const struct store_row *row, struct error *error)
{
    bool is_written = false;
    int result = database_write(store, write_incident, &(struct put){row, &is_written}, error);

    if (result >= 0 && is_written && row->sharing)
        row->sharing->stored_bytes = strlen(row->document);
    return result;
}

void store_remove(struct store *store, const char *id)
{
    pthread_mutex_lock(&store->lock);
    sqlite3_stmt *statement = database_prepare(store, "DELETE FROM incidents WHERE id = ?");
    sqlite3_bind_text(statement, 1, id, -1, SQLITE_STATIC);
    sqlite3_step(statement);
    sqlite3_finalize(statement);
    pthread_mutex_unlock(&store->lock);
}

void store_reserve(struct store *store, uint64_t bytes)
{
    __atomic_store_n(&store->reserved, bytes, __ATOMIC_RELAXED);
}

static int query(struct store *store, const char *sql, const char *key, store_visitor *visit, void *context,
                 struct error *error)
{
    if (!store->database)
        return 0;

    AUTO_STATEMENT sqlite3_stmt *statement = database_prepare(store, sql);
    int count = 0;
    int step;

    if (key)
        sqlite3_bind_text(statement, 1, key, -1, SQLITE_STATIC);
    for (; (step = sqlite3_step(statement)) == SQLITE_ROW; count++)
        visit(context, (const char *)sqlite3_column_text(statement, 0));
    return step == SQLITE_DONE ? count : database_failure(store, error);
}

int store_each(struct store *store, bool with_provisional, store_visitor *visit, void *context,
               struct error *error)
{
    return query(store,
                 "SELECT document FROM incidents WHERE ?1 IS NOT NULL OR NOT provisional ORDER BY time_ns",
                 with_provisional ? "" : NULL, visit, context, error);
}

int store_since(struct store *store, uint64_t wall_time, store_visitor *visit, void *context,
                struct error *error)
{
    char since[24];

    snprintf(since, sizeof(since), "%llu", (unsigned long long)wall_time);
    pthread_mutex_lock(&store->lock);
    int count =
        query(store,
              "SELECT document FROM incidents WHERE time_ns >= CAST(?1 AS INTEGER) AND NOT provisional"
              " ORDER BY time_ns",
              since, visit, context, error);
    pthread_mutex_unlock(&store->lock);
    return count;
}

int store_each_of_job(struct store *store, const char *job, store_visitor *visit, void *context,
                      struct error *error)
{
    return query(store,
                 "SELECT document FROM incidents WHERE id IN (SELECT id FROM parties WHERE job = ?1)"
                 " AND NOT provisional ORDER BY time_ns",
                 job, visit, context, error);
}

void store_set_quota(struct store *store, uint64_t quota)
{
    __atomic_store_n(&store->quota, quota, __ATOMIC_RELAXED);
}

int store_find(struct store *store, const char *key, store_visitor *visit, void *context, struct error *error)
{
    return query(store,
                 "SELECT document FROM (SELECT document, time_ns, provisional,"
                 "  (?1 IS NULL AND NOT provisional) OR id IS ?1 OR id IN"
                 "  (SELECT id FROM parties WHERE CAST(pid AS TEXT) = ?1 OR pod = ?1 OR job = ?1) AS exact,"
                 "  length(?1) >= 6 AND (instr(id, ?1) = 1 OR id IN"
                 "  (SELECT id FROM parties WHERE instr(container, ?1) = 1)) AS partial FROM incidents)"
                 " WHERE exact OR partial ORDER BY exact DESC, provisional, time_ns DESC LIMIT 1",
                 key, visit, context, error);
}
