/* SQLite notices damage to its structure, but not to what is stored, so the summary has a checksum of it all.
 *
 * The journal stays in place between transactions, with room set apart, so one that adds no entry needs no
 * free space: a full disk still lets the daemon start, and lets its users delete. */
#include "store/state_catalogue.h"

#include "base/common.h"
#include "base/hash.h"

#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <sqlite3.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#define JOURNAL_BYTES (256 * KIB)
/* For a backup, which reads the catalogue for a moment. */
#define LOCK_WAIT_MS 30000

/* Each takes a catalogue from the format of its index to the next. Format 0 is none at all. */
static const char *const migrations[STATE_FORMAT] = {
    "CREATE TABLE matrices (user TEXT, name TEXT, version INTEGER, share INTEGER,"
    " ttl_ms INTEGER, expires_ms INTEGER, file TEXT, PRIMARY KEY (user, name)) WITHOUT ROWID;"
    "CREATE TABLE summary (version_ceiling INTEGER, checksum INTEGER);"
    "PRAGMA user_version = 1",
    "ALTER TABLE matrices ADD COLUMN persist INTEGER DEFAULT 1;"
    "ALTER TABLE summary ADD COLUMN saved_ms INTEGER DEFAULT 0;"
    "ALTER TABLE summary ADD COLUMN log INTEGER DEFAULT 0;"
    "PRAGMA user_version = 2"};

/* These give what format 1 lacks as its migration would. */
#define SELECT_ENTRIES "SELECT *, 1 FROM matrices"
#define SELECT_SUMMARY "SELECT *, 0, 0 FROM summary"
#define OF_ONE_NAME " WHERE user = ?1 AND name = ?2"

/* Functions that return an int return SQLite's result codes. */

static uint64_t entry_hash(const struct catalogue_entry *entry)
{
    if (!entry->file.text[0])
        return 0;
    const struct record *record = &entry->record;
    char text[2 * sizeof *entry];
    int length = snprintf(text, sizeof text, "%s/%s/%" PRId64 "/%d/%" PRId64 "/%" PRId64 "/%s%s",
                          record->user, record->name, record->version, record->share, record->ttl_ms,
                          record->expires_ms, entry->file.text, record->is_only_saved ? "/saved" : "");
    return XXH3_64bits(text, (size_t)length);
}

/* The errno behind a result, or 0. SQLite reports some failed reads as corruption, and its check counts a
 * page that it had no memory for among the damaged. Only errno, cleared beforehand, tells those apart. */
static int cause_of(sqlite3 *db, int result)
{
    if (result == SQLITE_NOMEM || sqlite3_extended_errcode(db) == SQLITE_IOERR_NOMEM)
        return ENOMEM;
    if (result == SQLITE_FULL)
        return ENOSPC;
    if (errno == EIO || errno == ENXIO || errno == ERANGE || errno == ENOMEM)
        return errno;
    return result == SQLITE_IOERR || result == SQLITE_CANTOPEN ? sqlite3_system_errno(db) : 0;
}

/* HM_FORMAT if the fault is in the catalogue's bytes. */
static hm_status translate(const struct state_folder *folder, sqlite3 *db, int result, const char *action,
                           struct error *err)
{
    if (result == SQLITE_OK)
        return HM_OK;
    if ((errno = cause_of(db, result)))
        return fail_on_disk(folder, action, CATALOGUE_FILE, err);
    if (result == SQLITE_CORRUPT || result == SQLITE_NOTADB || result == SQLITE_ERROR)
        return fail(err, HM_FORMAT, "%.200s/" CATALOGUE_FILE " is corrupt", folder->path);
    return fail(err, HM_STORAGE, "cannot %s " CATALOGUE_FILE " in the state folder %.200s: %s", action,
                folder->path, sqlite3_errstr(result));
}

static int connect_to(const struct state_folder *folder, sqlite3 **db)
{
    char path[PATH_MAX + sizeof CATALOGUE_FILE];
    snprintf(path, sizeof path, "%s/" CATALOGUE_FILE, folder->path);
    int result = sqlite3_open_v2(path, db, SQLITE_OPEN_READWRITE | SQLITE_OPEN_NOMUTEX, NULL);
    return result == SQLITE_OK ? sqlite3_busy_timeout(*db, LOCK_WAIT_MS) : result;
}

static int run(sqlite3 *db, const char *sql)
{
    return sqlite3_exec(db, sql, NULL, NULL, NULL);
}

/* Binds as many of the entry's fields, in the table's order, as the statement has parameters. */
static int prepare(sqlite3 *db, const char *sql, const struct catalogue_entry *entry, sqlite3_stmt **out)
{
    int result = sqlite3_prepare_v2(db, sql, -1, out, NULL);
    if (result != SQLITE_OK || !entry)
        return result;
    const struct record *record = &entry->record;
    sqlite3_bind_text(*out, 1, record->user, -1, SQLITE_STATIC);
    sqlite3_bind_text(*out, 2, record->name, -1, SQLITE_STATIC);
    if (sqlite3_bind_parameter_count(*out) > 2) {
        sqlite3_bind_int64(*out, 3, record->version);
        sqlite3_bind_int64(*out, 4, record->share);
        sqlite3_bind_int64(*out, 5, record->ttl_ms);
        sqlite3_bind_int64(*out, 6, record->expires_ms);
        sqlite3_bind_text(*out, 7, entry->file.text, -1, SQLITE_STATIC);
        sqlite3_bind_int64(*out, 8, !record->is_only_saved);
    }
    return SQLITE_OK;
}

/* For a query that must have a row. */
static int read_numbers(sqlite3 *db, const char *sql, int64_t *numbers, int count)
{
    sqlite3_stmt *query;
    int result = prepare(db, sql, NULL, &query);
    if (result == SQLITE_OK)
        result = sqlite3_step(query);
    for (int i = 0; i < count; i++)
        numbers[i] = result == SQLITE_ROW ? sqlite3_column_int64(query, i) : 0;
    sqlite3_finalize(query);
    return result == SQLITE_ROW ? SQLITE_OK : result == SQLITE_DONE ? SQLITE_CORRUPT : result;
}

static uint64_t summary_hash(struct summary summary)
{
    return (uint64_t)(summary.ceiling ^ summary.saved_ms ^ summary.log);
}

static int read_summary(sqlite3 *db, struct summary *summary, uint64_t *digest)
{
    int64_t row[4];
    int result = read_numbers(db, SELECT_SUMMARY, row, 4);
    *summary = (struct summary){row[0], row[2], row[3]};
    *digest = (uint64_t)row[1] ^ summary_hash(*summary);
    return result;
}

static bool read_text(sqlite3_stmt *query, int column, char *out, size_t room)
{
    const unsigned char *text = sqlite3_column_text(query, column);
    return text && (size_t)snprintf(out, room, "%s", text) < room;
}

/* SQLITE_ROW, SQLITE_DONE or a failure. */
static int next_entry(sqlite3_stmt *query, struct catalogue_entry *out)
{
    *out = (struct catalogue_entry){0};
    int result = sqlite3_step(query);
    if (result != SQLITE_ROW)
        return result;
    struct record *record = &out->record;
    record->version = sqlite3_column_int64(query, 2);
    record->share = sqlite3_column_int64(query, 3);
    record->ttl_ms = sqlite3_column_int64(query, 4);
    record->expires_ms = sqlite3_column_int64(query, 5);
    record->is_only_saved = !sqlite3_column_int64(query, 7);
    if (read_text(query, 0, record->user, sizeof record->user) &&
        read_text(query, 1, record->name, sizeof record->name) &&
        read_text(query, 6, out->file.text, sizeof out->file.text) &&
        file_name_parse(out->file.text, &(uint64_t){0}))
        return SQLITE_ROW;
    return sqlite3_errcode(sqlite3_db_handle(query)) == SQLITE_NOMEM ? SQLITE_NOMEM : SQLITE_CORRUPT;
}

static int check_structure(sqlite3 *db)
{
    int64_t sound;
    int result = read_numbers(db, "SELECT quick_check = 'ok' FROM pragma_quick_check", &sound, 1);
    return result == SQLITE_OK && !sound ? SQLITE_CORRUPT : result;
}

static int read_entries(sqlite3 *db, struct catalogue *catalogue, struct blob *entries)
{
    sqlite3_stmt *query = NULL;
    struct catalogue_entry entry;
    uint64_t digest = 0;
    int result = check_structure(db);
    if (result == SQLITE_OK)
        result = read_summary(db, &catalogue->summary, &catalogue->digest);
    if (result == SQLITE_OK)
        result = prepare(db, SELECT_ENTRIES, NULL, &query);
    while (query && (result = next_entry(query, &entry)) == SQLITE_ROW) {
        blob_append(entries, &entry, sizeof entry);
        digest ^= entry_hash(&entry);
    }
    sqlite3_finalize(query);
    if (result != SQLITE_DONE)
        return result;
    return entries->failed ? SQLITE_NOMEM : digest == catalogue->digest ? SQLITE_OK : SQLITE_CORRUPT;
}

hm_status catalogue_read(struct state_folder *folder, struct catalogue *catalogue, struct blob *entries,
                         struct error *err)
{
    *catalogue = (struct catalogue){.folder = folder};
    if (faccessat(folder->root, CATALOGUE_FILE, F_OK, 0) != 0)
        return errno == ENOENT ? HM_OK : fail_on_disk(folder, "find", CATALOGUE_FILE, err);
    sqlite3 *db;
    int64_t format = 0, pages = 0;
    errno = 0;
    int result = connect_to(folder, &db);
    if (result == SQLITE_OK)
        result = read_numbers(db, "PRAGMA user_version", &format, 1);
    if (result == SQLITE_OK && format <= STATE_FORMAT)
        result = read_numbers(db, "PRAGMA page_count", &pages, 1);
    if (result == SQLITE_OK && pages > 0)
        result = format > 0 ? read_entries(db, catalogue, entries) : SQLITE_CORRUPT;
    hm_status status = format > STATE_FORMAT ? fail_later_format(folder, format, err)
                                             : translate(folder, db, result, "read", err);
    sqlite3_close(db);
    catalogue->exists = status == HM_OK && pages > 0;
    if (!catalogue->exists) {
        *catalogue = (struct catalogue){.folder = folder};
        entries->size = 0;
    }
    return status;
}

/* At best effort. Zeros are no journal to SQLite, which removes that of an empty database. */
static void reserve_journal(const struct state_folder *folder)
{
    int journal = openat(folder->root, CATALOGUE_FILE JOURNAL_SUFFIX, O_RDWR | O_CREAT | O_CLOEXEC, 0600);
    if (journal < 0)
        return;
    fchmod(journal, 0600);
    posix_fallocate(journal, 0, JOURNAL_BYTES);
    close(journal);
}

static int put_entry(sqlite3 *db, const struct catalogue_entry *old, const struct catalogue_entry *new)
{
    sqlite3_stmt *statement;
    int result = new->file.text[0]
                     ? prepare(db, "REPLACE INTO matrices VALUES (?, ?, ?, ?, ?, ?, ?, ?)", new, &statement)
                     : prepare(db, "DELETE FROM matrices" OF_ONE_NAME, old, &statement);
    if (result == SQLITE_OK)
        result = sqlite3_step(statement);
    sqlite3_finalize(statement);
    return result == SQLITE_DONE ? SQLITE_OK : result;
}

/* Leaves the transaction open after a failure. */
static int transact(struct catalogue *catalogue, const struct blob *swaps, bool backwards,
                    struct summary summary, uint64_t digest)
{
    sqlite3 *db = catalogue->db;
    const struct swap *swap = swaps ? (const struct swap *)swaps->data : NULL;
    size_t count = swaps ? swaps->size / sizeof *swap : 0;
    int result = run(db, "BEGIN IMMEDIATE");
    for (int64_t format = max64(catalogue->format, 0); result == SQLITE_OK && format < STATE_FORMAT; format++)
        result = run(db, migrations[format]);
    for (size_t i = 0; i < count && result == SQLITE_OK; i++)
        result = backwards ? put_entry(db, &swap[i].after, &swap[i].before)
                           : put_entry(db, &swap[i].before, &swap[i].after);
    char ending[256];
    snprintf(ending, sizeof ending,
             "REPLACE INTO summary (rowid, version_ceiling, checksum, saved_ms, log) VALUES (1, %" PRId64
             ", %" PRId64 ", %" PRId64 ", %" PRId64 "); COMMIT",
             summary.ceiling, (int64_t)(summary_hash(summary) ^ digest), summary.saved_ms, summary.log);
    if (result == SQLITE_OK && (result = run(db, ending)) == SQLITE_OK)
        catalogue->format = STATE_FORMAT;
    return result;
}

/* A failure ends the connection, and with it the transaction and whatever SQLite remembers of the fault. */
static hm_status conclude(struct catalogue *catalogue, int result, struct error *err)
{
    hm_status status = translate(catalogue->folder, catalogue->db, result, "write", err);
    if (status == HM_OK)
        return HM_OK;
    sqlite3_close(catalogue->db);
    catalogue->db = NULL;
    if (status != HM_FORMAT)
        return status;
    return fail(err, HM_STORAGE,
                "%.200s/" CATALOGUE_FILE " is corrupt: restart the daemon, which rebuilds it",
                catalogue->folder->path);
}

/* A commit whose last step fails has taken effect, though its caller was told otherwise. */
static int settle_doubt(struct catalogue *catalogue)
{
    struct summary summary;
    uint64_t digest;
    int result = read_summary(catalogue->db, &summary, &digest);
    summary.saved_ms = catalogue->summary.saved_ms;
    summary.log = catalogue->summary.log;
    if (result == SQLITE_OK && digest != catalogue->digest)
        result = transact(catalogue, catalogue->doubt, true, summary, catalogue->digest);
    if (result == SQLITE_OK) {
        blob_release(catalogue->doubt);
        catalogue->doubt = NULL;
    }
    return result;
}

static hm_status get_ready(struct catalogue *catalogue, struct error *err)
{
    errno = 0;
    if (catalogue->db)
        return HM_OK;
    hm_status status = folder_furnish(catalogue->folder, err);
    if (status != HM_OK)
        return status;
    int result = connect_to(catalogue->folder, &catalogue->db);
    if (result == SQLITE_OK)
        result = run(catalogue->db, "PRAGMA journal_mode = PERSIST; PRAGMA synchronous = FULL");
    if (result == SQLITE_OK)
        result = read_numbers(catalogue->db, "PRAGMA user_version", &catalogue->format, 1);
    if (result == SQLITE_OK && catalogue->exists)
        reserve_journal(catalogue->folder);
    if (result == SQLITE_OK && catalogue->doubt)
        result = settle_doubt(catalogue);
    return conclude(catalogue, result, err);
}

void catalogue_close(struct catalogue *catalogue)
{
    if (catalogue->doubt)
        get_ready(catalogue, &(struct error){0});
    blob_release(catalogue->doubt);
    sqlite3_close(catalogue->db);
}

hm_status catalogue_find(struct catalogue *catalogue, const struct record *key, struct catalogue_entry *out,
                         struct error *err)
{
    hm_status status = get_ready(catalogue, err);
    if (status != HM_OK)
        return status;
    struct catalogue_entry wanted = {.record = *key};
    sqlite3_stmt *query;
    int result = prepare(catalogue->db, SELECT_ENTRIES OF_ONE_NAME, &wanted, &query);
    if (result == SQLITE_OK)
        result = next_entry(query, out);
    sqlite3_finalize(query);
    return conclude(catalogue, result == SQLITE_ROW || result == SQLITE_DONE ? SQLITE_OK : result, err);
}

hm_status catalogue_write(struct catalogue *catalogue, struct blob *swaps, struct summary summary,
                          struct error *err)
{
    hm_status status = get_ready(catalogue, err);
    if (status != HM_OK)
        return status;
    uint64_t digest = catalogue->digest;
    for (size_t at = 0; swaps && at < swaps->size; at += sizeof(struct swap)) {
        const struct swap *swap = (const struct swap *)(swaps->data + at);
        digest ^= entry_hash(&swap->before) ^ entry_hash(&swap->after);
    }
    status = conclude(catalogue, transact(catalogue, swaps, false, summary, digest), err);
    if (status == HM_OK) {
        if (!catalogue->exists)
            reserve_journal(catalogue->folder);
        catalogue->exists = true;
        catalogue->summary = summary;
        catalogue->digest = digest;
    } else if (swaps && catalogue->exists) {
        catalogue->doubt = blob_retain(swaps);
        get_ready(catalogue, &(struct error){0});
    }
    return status;
}
