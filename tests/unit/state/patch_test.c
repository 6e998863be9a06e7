/* Files of changes. */
#include "faults/faults.h"
#include "state/rig.h"

#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

static struct state_file *head;

static hm_status find_head(void *context, const struct record *record, struct state_file *file,
                           struct error *err)
{
    (void)context, (void)err;
    if (strcmp(record->name, "A") == 0)
        head = file;
    return HM_OK;
}

/* Its first rows go one by one, out of order, and the rest as a stretch. */
static hm_status commit_patch(struct state *state, int64_t version, struct error *err)
{
    struct change change = writing("A", version);
    const int32_t *values = change.value.part[PART_VALUES];
    struct patch rest = {.bytes = {{HM_INT32, .rank = 1, .shape = {3}}, .part = {(void *)(values + 2)}},
                         .offset = 2 * sizeof *values,
                         .total_count = 1};
    struct patch rows = {
        .bytes = {{HM_INT32, .rank = 1, .shape = {4}}, .part = {(int32_t[]){values[1], 77, values[0], 77}}},
        .rows = {{HM_INT64, .rank = 1, .shape = {4}}, .part = {(int64_t[]){1, -1, 0, 2}}},
        .total_count = 1};
    rest.earlier = &rows;
    rest.total_count = 2;
    struct state_change filed = {STATE_WRITE, .record = change.record};
    hm_status status =
        state_write_patches(state, &change.record, &change.value.form, head, &rest, &filed.file, err);
    if (status == HM_OK && (status = state_commit(state, &filed, 1, 0, err)) == HM_OK)
        head = filed.file;
    state_file_release(&filed.file);
    return status;
}

static hm_status open_at_head(struct state **state, struct error *err)
{
    hm_status status = state_open(folder(), state, err);
    return status == HM_OK ? state_load(*state, find_head, NULL, &(int64_t){0}, err) : status;
}

static hm_status patch_to(int64_t version, struct error *err)
{
    struct state *state;
    hm_status status = open_at_head(&state, err);
    if (status == HM_OK)
        status = commit_patch(state, version, err);
    state_close(state);
    return status;
}

static void make_chain(void)
{
    fill_folder();
    for (int64_t version = 4; version <= 6; version++)
        ck_assert_int_eq(patch_to(version, &(struct error){0}), HM_OK);
}

static const char *file_of_version(int version)
{
    static char path[4096];
    char wanted[64], text[600];
    glob_t found = {0};
    snprintf(wanted, sizeof wanted, "\"version\":\"%d\"", version);
    glob(in_folder("values/*"), 0, NULL, &found);
    for (size_t i = 0; i < found.gl_pathc; i++) {
        FILE *file = fopen(found.gl_pathv[i], "rb");
        if (memmem(text, fread(text, 1, sizeof text, file), wanted, strlen(wanted)))
            snprintf(path, sizeof path, "%s", found.gl_pathv[i]);
        fclose(file);
    }
    globfree(&found);
    return path;
}

TEST(a_chain_lasts_and_goes_as_a_whole)
{
    make_chain();
    struct state *state = start("A=6 B=2 C=3 ", 0);
    ck_assert_uint_eq(count_files("values/*"), 6);
    commit(state, CHANGES(writing("A", 7)));
    check_restart(state, "A=7 B=2 C=3 ", 0);
}

TEST(any_changed_byte_of_a_patch_is_noticed_and_the_chain_is_kept_aside)
{
    struct stat about;
    make_chain();
    ck_assert_int_eq(stat(file_of_version(5), &about), 0);
    for (long at = 0; at < about.st_size; at += 5) {
        struct state *state;
        struct listing listing;
        make_chain();
        flip_byte(file_of_version(5), at);
        ck_assert_int_eq(try_start(&state, &listing, &(struct error){0}), HM_OK);
        ck_assert_str_eq(listing.text, "B=2 C=3 ");
        check_restart(state, "B=2 C=3 ", 0);
        ck_assert_uint_eq(count_files("aside/*"), 4);
    }
}

TEST_EACH(recovery_takes_the_newest_chain_that_is_whole, 3)
{
    make_chain();
    if (_i == 1)
        flip_byte(file_of_version(5), -1);
    if (_i == 2)
        ck_assert_int_eq(unlink(file_of_version(1)), 0);
    ck_assert_int_eq(unlink(in_folder("catalogue.db")), 0);
    state_close(
        start((const char *[]){"A=6 B=2 C=3 ", "A=4 B=2 C=3 ", "B=2 C=3 "}[_i], (int[]){1, 3, 4}[_i]));
}

TEST_EACH(a_patch_that_meets_a_fault_or_a_crash_is_whole_or_absent, 5)
{
    static const enum fault kinds[] = {FAULT_CRASH, FAULT_DISK, FAULT_DISK, FAULT_FULL, FAULT_MEMORY};
    int n_absent = 0;
    for (int spared = 0, met = true; met; spared += kinds[_i] == FAULT_MEMORY ? 11 : 1) {
        fill_folder();
        pid_t child = fork();
        if (child == 0) {
            faults_arm(kinds[_i], spared, _i > 1);
            bool is_written = patch_to(4, &(struct error){0}) == HM_OK;
            _exit(is_written + 2 * faults_disarm());
        }
        int ending;
        ck_assert_int_eq(waitpid(child, &ending, 0), child);
        bool is_killed = WIFSIGNALED(ending) && WTERMSIG(ending) == SIGKILL;
        ck_assert(is_killed || WIFEXITED(ending));
        met = is_killed || WEXITSTATUS(ending) & 2;
        struct state *state;
        struct listing listing;
        ck_assert(try_start(&state, &listing, &(struct error){0}) == HM_OK && listing.n_set_aside == 0);
        state_close(state);
        bool is_absent = strcmp(listing.text, FILLED) == 0;
        n_absent += is_absent;
        ck_assert(is_absent ? is_killed || !(WEXITSTATUS(ending) & 1)
                            : strcmp(listing.text, "A=4 B=2 C=3 ") == 0);
        ck_assert_uint_eq(count_files("values/*") + count_files("draft*"), is_absent ? 3 : 4);
    }
    ck_assert_int_gt(n_absent, 1);
}

/* Leaves A at that version, in a log. */
static void patch_and_crash(int64_t last)
{
    fill_folder();
    pid_t child = fork();
    if (child == 0) {
        struct state *state;
        struct error err;
        hm_status status = open_at_head(&state, &err);
        for (int64_t version = 4; version <= last && status == HM_OK; version++)
            status = commit_patch(state, version, &err);
        _exit((int)status);
    }
    int ending;
    ck_assert(waitpid(child, &ending, 0) == child && ending == 0);
    ck_assert_uint_eq(count_files("values/*.log"), 1);
}

TEST_EACH(a_start_gives_the_logged_changes_one_file, 3)
{
    patch_and_crash(7);
    ck_assert_uint_eq(count_files("values/*.safetensors"), 3);
    if (_i == 1)
        flip_byte(in_folder("catalogue.db"), 0);
    if (_i == 2)
        ck_assert_int_eq(unlink(in_folder("catalogue.db")), 0);
    state_close(start("A=7 B=2 C=3 ", _i > 0));
    state_close(start("A=7 B=2 C=3 ", 0));
    ck_assert_uint_eq(count_files("values/*") + count_files("draft*"), 4);
}

static void flip_in_second_record(void)
{
    glob_t log = {0};
    ck_assert_int_eq(glob(in_folder("values/*.log"), 0, NULL, &log), 0);
    flip_byte(log.gl_pathv[0], 700);
    globfree(&log);
}

TEST(a_record_that_a_crash_cut_short_is_left_out)
{
    patch_and_crash(5);
    flip_in_second_record();
    state_close(start("A=4 B=2 C=3 ", 0));
    ck_assert_uint_eq(count_files("values/*"), 4);
}

TEST(a_full_log_makes_way_for_another)
{
    patch_and_crash(5000);
    state_close(start("A=5000 B=2 C=3 ", 0));
    ck_assert_uint_eq(count_files("values/*"), 6);
}

TEST_EACH(a_change_that_is_not_logged_may_follow_those_that_are, 2)
{
    struct state *state;
    struct error err;
    fill_folder();
    ck_assert(open_at_head(&state, &err) == HM_OK && commit_patch(state, 4, &err) == HM_OK);
    struct change change = writing("A", 5);
    struct patch whole = {.bytes = change.value, .total_count = 1};
    struct state_change filed = {STATE_WRITE, .record = change.record};
    filed.record.is_only_saved = true;
    ck_assert_int_eq(
        state_write_patches(state, &filed.record, &change.value.form, head, &whole, &filed.file, &err),
        HM_OK);
    ck_assert_int_eq(commit_patch(state, 6, &err), HM_OK);
    if (_i)
        ck_assert_int_eq(state_commit(state, &filed, 1, 0, &err), HM_OK);
    state_file_release(&filed.file);
    state_close(state);
    state_close(start(_i ? "A=5 B=2 C=3 " : "A=6 B=2 C=3 ", 0));
    ck_assert_uint_eq(count_files("values/*"), 5);
}

TEST_EACH(a_full_disk_allows_starts_and_deletes_beside_a_log, 2)
{
    struct error err;
    patch_and_crash(6);
    faults_arm(FAULT_FULL, 0, true);
    struct state *state = start("A=6 B=2 C=3 ", 0);
    commit(state, CHANGES(removing("B")));
    state_close(state);
    state_close(start("A=6 C=3 ", 0));
    ck_assert_int_eq(open_at_head(&state, &err), HM_OK);
    ck_assert_int_eq(commit_patch(state, 7, &err), HM_STORAGE);
    if (_i)
        commit(state, CHANGES(removing("A")));
    ck_assert(faults_disarm());
    if (!_i)
        ck_assert_int_eq(commit_patch(state, 8, &err), HM_OK);
    state_close(state);
    state_close(start(_i ? "C=3 " : "A=8 C=3 ", 0));
    ck_assert_uint_eq(count_files("values/*") + count_files("draft*"), _i ? 1 : 4);
}

TEST(a_crash_while_a_log_is_left_to_apply_loses_nothing)
{
    for (int spared = 0, met = true; met; spared++) {
        patch_and_crash(6);
        pid_t child = fork();
        if (child == 0) {
            struct state *state;
            struct error err;
            mkdir(in_folder("draft-redo"), 0700); /* so that every checkpoint fails */
            open_at_head(&state, &err);
            faults_arm(FAULT_CRASH, spared, false);
            try_commit(state, CHANGES(removing("B")), &err);
            _exit(0);
        }
        ck_assert_int_eq(waitpid(child, &met, 0), child);
        rmdir(in_folder("draft-redo"));
        struct state *state;
        struct listing listing;
        ck_assert(try_start(&state, &listing, &(struct error){0}) == HM_OK && listing.n_set_aside == 0);
        state_close(state);
        ck_assert(strcmp(listing.text, "A=6 C=3 ") == 0 ||
                  (met && strcmp(listing.text, "A=6 B=2 C=3 ") == 0));
    }
}

TEST_EACH(a_start_with_a_log_that_meets_a_fault_or_a_crash_loses_nothing, 4)
{
    static const enum fault kinds[] = {FAULT_CRASH, FAULT_DISK, FAULT_FULL, FAULT_MEMORY};
    for (int spared = 0, met = true; met; spared += kinds[_i] == FAULT_MEMORY ? 23 : 1) {
        patch_and_crash(6);
        pid_t child = fork();
        if (child == 0) {
            struct state *state;
            faults_arm(kinds[_i], spared, false);
            open_at_head(&state, &(struct error){0});
            state_close(state);
            _exit(faults_disarm());
        }
        ck_assert_int_eq(waitpid(child, &met, 0), child);
        state_close(start("A=6 B=2 C=3 ", 0));
        ck_assert_uint_eq(count_files("values/*") + count_files("draft*"), 4);
    }
}

TEST_EACH(a_checkpoint_that_fails_keeps_what_was_logged, 2)
{
    for (int spared = 0, met = true; met; spared++) {
        struct state *state;
        struct error err;
        fill_folder();
        ck_assert(open_at_head(&state, &err) == HM_OK && commit_patch(state, 4, &err) == HM_OK);
        faults_arm(FAULT_DISK, spared, _i);
        bool is_removed = try_commit(state, CHANGES(removing("B")), &err) == HM_OK;
        met = faults_disarm();
        ck_assert_int_eq(commit_patch(state, 5, &err), HM_OK);
        state_close(state);
        state_close(start(is_removed ? "A=5 C=3 " : "A=5 B=2 C=3 ", 0));
    }
}

TEST(a_backup_from_before_a_checkpoint_has_the_log_and_nothing_later)
{
    struct state *state;
    struct error err;
    fill_folder();
    char copy[4096];
    snprintf(copy, sizeof copy, "%s", in_folder("copy.db"));
    char sql[sizeof copy + 32];
    snprintf(sql, sizeof sql, "VACUUM INTO '%s'", copy);
    int lock = open(in_folder("values"), O_RDONLY);
    ck_assert_int_eq(flock(lock, LOCK_SH), 0);
    run_sql(sql);
    ck_assert(open_at_head(&state, &err) == HM_OK && commit_patch(state, 4, &err) == HM_OK);
    commit(state, CHANGES(writing("B", 5)));
    ck_assert_int_eq(commit_patch(state, 6, &err), HM_OK);
    state_close(state);
    close(lock);
    ck_assert_int_eq(rename(copy, in_folder("catalogue.db")), 0);
    state_close(start("A=4 B=2 C=3 ", 0));
}

static char syncs[64];

/* A letter for each: of the log, a value's file, their folder, or anything else. */
static void note_sync(const char *call, const char *path)
{
    const char *of = strstr(path, ".log")      ? "l"
                     : strstr(path, "/draft")  ? "v"
                     : strstr(path, "/values") ? "F"
                                               : "c";
    if (strstr(call, "sync"))
        snprintf(syncs + strlen(syncs), sizeof syncs - strlen(syncs), "%s", of);
}

TEST(a_small_patch_takes_one_sync_and_its_file_is_synced_before_the_catalogue_names_it)
{
    struct state *state;
    struct error err;
    fill_folder();
    ck_assert_int_eq(open_at_head(&state, &err), HM_OK);
    disk_observer = note_sync;
    for (int64_t version = 4; version <= 6; version++)
        ck_assert_int_eq(commit_patch(state, version, &err), HM_OK);
    ck_assert_str_eq(syncs, "lFlll");
    state_close(state);
    disk_observer = NULL;
    ck_assert_mem_eq(syncs, "lFlllvFc", 8);
}

TEST(damage_within_the_log_is_reported_and_the_log_is_kept_aside)
{
    patch_and_crash(7);
    flip_in_second_record();
    state_close(start("A=4 B=2 C=3 ", 1));
    ck_assert_uint_eq(count_files("aside/*.log"), 1);
}

TEST(a_log_that_a_backup_has_linked_takes_no_more)
{
    struct state *state;
    struct error err;
    glob_t log = {0};
    fill_folder();
    ck_assert(open_at_head(&state, &err) == HM_OK && commit_patch(state, 4, &err) == HM_OK);
    ck_assert_int_eq(glob(in_folder("values/*.log"), 0, NULL, &log), 0);
    ck_assert_int_eq(link(log.gl_pathv[0], in_folder("link")), 0);
    globfree(&log);
    ck_assert(commit_patch(state, 5, &err) == HM_OK && commit_patch(state, 6, &err) == HM_OK);
    char text[1024], zeros[512] = {0};
    FILE *file = fopen(in_folder("link"), "rb");
    ck_assert_uint_eq(fread(text, 1, sizeof text, file), sizeof text);
    fclose(file);
    ck_assert(memmem(text, 512, "ann", 3) && memcmp(text + 512, zeros, sizeof zeros) == 0);
    state_close(state);
    state_close(start("A=6 B=2 C=3 ", 0));
}
