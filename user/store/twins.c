#include "store/twins.h"

#include <string.h>

#include "base/clock.h"
#include "base/text.h"

/* How far apart two agents may date one failure. */
#define SAME_TIME (5 * SECOND)

/* Each agent may have heard of a different rank first, or of none but the device. */
static uint64_t group_of(const struct store_party *party)
{
    return party->process ? party->job_key : text_hash(HASH_START, party->device);
}

bool twins_add_keys(const struct store *store, const struct store_row *row)
{
    AUTO_STATEMENT sqlite3_stmt *statement =
        database_prepare(store, "INSERT OR IGNORE INTO twin_keys VALUES (?, ?, ?, ?)");

    for (const struct store_party *party = row->parties; party < row->parties + row->party_count; party++) {
        sqlite3_reset(statement);
        sqlite3_bind_text(statement, 1, row->id, -1, SQLITE_STATIC);
        sqlite3_bind_int64(statement, 2, (int64_t)group_of(party));
        sqlite3_bind_text(statement, 3, party->kind ?: "", -1, SQLITE_STATIC);
        sqlite3_bind_int64(statement, 4, row->sharing ? (int64_t)row->sharing->agent_started : 0);
        if (sqlite3_step(statement) != SQLITE_DONE)
            return false;
    }
    return true;
}

/* A stall or a warning has no exact time, so there the same process is enough while it is in that trouble. */
static bool find_by_party(const struct store *store, const struct store_row *row,
                          const struct store_party *party)
{
    struct store_sharing *sharing = row->sharing;
    AUTO_STATEMENT sqlite3_stmt *statement = database_prepare(
        store, "SELECT id FROM incidents"
               " WHERE NOT EXISTS (SELECT 1 FROM twin_keys WHERE id = incidents.id AND agent IN (0, ?3))"
               " AND ((time_ns BETWEEN max(?1 - ?2, ?3) AND ?1 + ?2"
               "  AND EXISTS (SELECT 1 FROM twin_keys WHERE id = incidents.id AND key = ?4 AND kind = ?5))"
               " OR ((time_ns >= ?3 OR provisional) AND id IN (SELECT id FROM processes"
               "  WHERE process = ?6 AND kind = ?5 AND role IN ('stall', 'warning') AND NOT is_over)))"
               " ORDER BY abs(time_ns - ?1)");

    sqlite3_bind_int64(statement, 1, (int64_t)row->wall_time);
    sqlite3_bind_int64(statement, 2, SAME_TIME);
    sqlite3_bind_int64(statement, 3, (int64_t)sharing->agent_started);
    sqlite3_bind_int64(statement, 4, (int64_t)group_of(party));
    sqlite3_bind_text(statement, 5, party->kind ?: "", -1, SQLITE_STATIC);
    sqlite3_bind_int64(statement, 6, (int64_t)party->process);
    while (sqlite3_step(statement) == SQLITE_ROW) {
        const char *id = (const char *)sqlite3_column_text(statement, 0);

        if (id && !sharing->is_own(sharing->context, id)) {
            TEXT_COPY(sharing->twin, id);
            return true;
        }
    }
    return false;
}

bool twins_find(const struct store *store, const struct store_row *row)
{
    if (!row->sharing || row->sharing->stored_bytes || *row->sharing->twin)
        return false;
    for (size_t i = 0; i < row->party_count; i++)
        if (find_by_party(store, row, &row->parties[i]))
            return true;
    return false;
}

bool twins_has_better(const struct store *store, const struct store_row *row)
{
    AUTO_STATEMENT sqlite3_stmt *statement = database_prepare(
        store, "SELECT 1 FROM incidents WHERE id = ?1 AND bytes != ?2 AND bytes > ?3 AND fingerprint = ?4"
               " AND hardware >= ?5 AND provisional <= ?6"
               " AND NOT EXISTS (SELECT 1 FROM processes WHERE id = ?1 AND is_over < ?7)");

    if (!row->sharing)
        return false;
    sqlite3_bind_text(statement, 1, row->id, -1, SQLITE_STATIC);
    sqlite3_bind_int64(statement, 2, (int64_t)row->sharing->stored_bytes);
    sqlite3_bind_int64(statement, 3, (int64_t)strlen(row->document));
    sqlite3_bind_int64(statement, 4, (int64_t)row->fingerprint);
    sqlite3_bind_int(statement, 5, row->is_hardware);
    sqlite3_bind_int(statement, 6, row->is_provisional);
    sqlite3_bind_int(statement, 7, row->party_count && row->parties->is_over);
    return sqlite3_step(statement) == SQLITE_ROW;
}
