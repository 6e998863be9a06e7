#include "state/rig.h"

#include "base/hash.h"
#include "store/state_value.h"

#include <limits.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

static long size_of(const char *path)
{
    struct stat about;
    ck_assert_int_eq(stat(path, &about), 0);
    return about.st_size;
}

/* Of a small file. */
static uint64_t checksum_of(const char *path)
{
    static char bytes[64 * KIB];
    FILE *file = fopen(path, "rb");
    size_t size = fread(bytes, 1, sizeof bytes, file);
    fclose(file);
    return XXH3_64bits(bytes, size);
}

TEST(any_changed_byte_and_any_other_length_of_a_value_is_noticed)
{
    fill_folder();
    const char *path = file_of("B");
    struct file_name name;
    snprintf(name.text, sizeof name.text, "%.*s", (int)sizeof name.text - 1, strrchr(path, '/') + 1);
    struct state_folder locked;
    struct file_header header;
    struct array value = {.form = writing("B", 2).value.form};
    struct array_port sink = port_of(&value, false);
    struct error err;
    ck_assert_int_eq(folder_lock(folder(), &locked, &err), HM_OK);
    ck_assert_int_eq(array_allocate(&value, &err), HM_OK);
    long size = size_of(path);
    for (long at = 0; at < size; at++) {
        flip_byte(path, at);
        ck_assert_int_eq(value_file_read(&locked, &name, &header, &sink.port, &value.form, &err), HM_FORMAT);
        flip_byte(path, at);
    }
    for (long length = size + 1; length >= 0; length--) {
        ck_assert_int_eq(truncate(path, length), 0);
        ck_assert_int_eq(value_file_read(&locked, &name, &header, &sink.port, &value.form, &err),
                         length == size ? HM_OK : HM_FORMAT);
    }
    array_release(&value);
    folder_close(&locked);
}

TEST(a_corrupt_value_is_set_aside_once_and_the_rest_loads)
{
    fill_folder();
    flip_byte(file_of("B"), -1);
    check_restart(NULL, "A=1 C=3 ", 1);
    check_restart(NULL, "A=1 C=3 ", 0);
    ck_assert_uint_eq(count_files("aside/*.safetensors"), 1);
}

TEST(a_missing_value_is_reported_once_and_the_rest_loads)
{
    fill_folder();
    ck_assert_int_eq(unlink(file_of("A")), 0);
    check_restart(NULL, "B=2 C=3 ", 1);
    check_restart(NULL, "B=2 C=3 ", 0);
}

static void rename_in_folder(const char *from, const char *to)
{
    char path[2 * PATH_MAX];
    snprintf(path, sizeof path, "%s", in_folder(from));
    ck_assert_int_eq(rename(path, in_folder(to)), 0);
}

static void check_refusal(const char *words)
{
    uint64_t catalogue = checksum_of(in_folder("catalogue.db"));
    size_t n_files = count_files("*") + count_files("*/*");
    struct state *state;
    struct error err;
    ck_assert_int_eq(state_open(folder(), &state, &err), HM_STORAGE);
    ck_assert_msg(strstr(err.message, words), "%s", err.message);
    ck_assert_uint_eq(checksum_of(in_folder("catalogue.db")), catalogue);
    ck_assert_uint_eq(count_files("*") + count_files("*/*"), n_files);
}

TEST(without_the_folder_of_values_nothing_is_given_up)
{
    fill_folder();
    rename_in_folder("values", "elsewhere");
    check_refusal("values is missing");
    rename_in_folder("elsewhere", "values");
    check_restart(NULL, FILLED, 0);
}

TEST(a_later_format_is_refused_untouched)
{
    fill_folder();
    run_sql("PRAGMA user_version = 3; DROP TABLE summary");
    check_refusal("has format 3");
}

TEST(a_later_format_is_refused_even_with_a_corrupt_catalogue)
{
    fill_folder();
    const char *path = file_of("A");
    FILE *file = fopen(path, "r+b");
    fseek(file, 8, SEEK_SET);
    fputs("{\"__metadata__\":{\"hotmat\":\"3\"", file);
    fclose(file);
    char name[128];
    snprintf(name, sizeof name, "values/%s", file_name_new(checksum_of(path)).text);
    ck_assert_int_eq(rename(path, in_folder(name)), 0);
    flip_byte(in_folder("catalogue.db"), 0);
    check_refusal("has format 3");
}

static const char *const tamperings[] = {
    "DELETE FROM matrices WHERE name = 'B'",
    "UPDATE matrices SET user = 'bob' WHERE name = 'B'",
    "UPDATE matrices SET share = 1",
    "UPDATE matrices SET expires_ms = 1 WHERE name = 'B'",
    "UPDATE matrices SET file = '../catalogue.db' WHERE name = 'B'",
    "UPDATE matrices SET name = hex(zeroblob(500)) WHERE name = 'B'",
    "UPDATE summary SET version_ceiling = 1",
    "UPDATE matrices SET persist = 0",
    "UPDATE summary SET saved_ms = 1",
    "UPDATE summary SET log = 1",
    "DELETE FROM summary",
    "DROP TABLE matrices",
    "PRAGMA user_version = 0",
};

TEST_EACH(a_catalogue_with_wrong_contents_is_made_anew, COUNT_OF(tamperings))
{
    fill_folder();
    run_sql(tamperings[_i]);
    check_restart(NULL, FILLED, 1);
    check_restart(NULL, FILLED, 0);
    ck_assert_uint_eq(count_files("aside/*catalogue.db"), 1);
}

TEST_EACH(a_catalogue_that_is_cut_short_is_made_anew, 4)
{
    fill_folder();
    ck_assert_int_eq(truncate(in_folder("catalogue.db"), (long[]){0, 50, 4096, 9000}[_i]), 0);
    struct state *state = start(FILLED, 1);
    ck_assert_int_eq(state_version_ceiling(state), 3);
    commit(state, CHANGES(writing("A", 4)));
    check_restart(state, "A=4 B=2 C=3 ", 0);
}

TEST(recovery_takes_the_newest_sound_values_unshared_and_destroys_none)
{
    fill_folder();
    char old[2 * PATH_MAX];
    snprintf(old, sizeof old, "%s", file_of("A"));
    ck_assert_int_eq(link(old, in_folder("kept")), 0);
    struct state *state = start(FILLED, 0);
    struct change shared = writing("A", 4);
    shared.record.share = true;
    shared.record.expires_ms = MAX_TTL_MS;
    commit(state, &shared, 1);
    state_close(state);
    ck_assert_int_eq(rename(in_folder("kept"), old), 0);
    flip_byte(file_of("C"), -1);
    flip_byte(in_folder("catalogue.db"), 0);
    check_restart(NULL, "A=4 B=2 ", 3);
    ck_assert_uint_eq(count_files("aside/*.safetensors"), 2);
}

TEST(a_catalogue_from_another_time_destroys_no_value)
{
    fill_folder();
    char copy[3 * PATH_MAX];
    snprintf(copy, sizeof copy, "VACUUM INTO '%s'", in_folder("older"));
    run_sql(copy);
    struct state *state = start(FILLED, 0);
    commit(state, CHANGES(writing("A", 4)));
    state_close(state);
    rename_in_folder("older", "catalogue.db");
    check_restart(NULL, "B=2 C=3 ", 2);
    ck_assert_uint_eq(count_files("aside/*.safetensors"), 1);
}

TEST(files_of_others_are_left_alone)
{
    fill_folder();
    fclose(fopen(in_folder("values/weights.safetensors"), "w"));
    state_close(start(FILLED, 0));
    ck_assert_uint_eq(count_files("values/weights.safetensors"), 1);
}
