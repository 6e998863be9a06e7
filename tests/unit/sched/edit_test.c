/* Rows that are replaced or appended where the matrix lies. */
#include "sched/job.h"
#include "sched/rig.h"

#include <unistd.h>

#define ENDLESS "k = E[7, 0]; repeat 1000000000000 { k = k + E[3, 0] }; k"

/* Of 8 MiB; each row has its number. */
static void store_matrix(struct terms_change terms)
{
    ck_assert_int_eq(perform(on_terms(terms, job("store E = arange(4096.0)[:, None] + zeros(256)"))), HM_OK);
}

static void succeed(const char *text)
{
    struct call *call = job(text);
    ck_assert_msg(perform(call) == HM_OK, "%s: %s", text, call->request.reply.error.message);
}

static double value_of(const char *text)
{
    return first_value(start(job(text)));
}

static const struct terms_change plain, persisted = {.persist = TERM_ON};

TEST_EACH(an_edit_takes_room_and_copies_only_for_its_rows, 2)
{
    rig_limits.memory = 10 * MIB;
    rig_make_state_dir();
    rig_start();
    store_matrix(_i ? persisted : plain);
    for (int i = 0; i < 100; i++) {
        succeed("store E = put(E, [5, -1, 5], [[1.0], [2.0], [3.0]] + E[5, 0])");
        succeed("store E = concatenate([E, E[-1:] + 1, E[:1]])");
    }
    ck_assert_int_eq(unruly.bytes_copied, 100 * (3 + 2) * 256 * (int64_t)sizeof(double));
    if (_i) {
        rig_stop();
        rig_start();
    }
    ck_assert_double_eq(value_of("float64(len(E))"), 4296);
    ck_assert_double_eq(value_of("E[5, 255]"), 305);
    ck_assert_double_eq(value_of("E[-2, 9] * 1000 + E[-3, 0]"), 305304);
    rig_stop();
    rig_remove_state_dir();
}

TEST(another_name_for_the_same_memory_keeps_its_rows)
{
    rig_start();
    store_matrix(plain);
    succeed("store E = concatenate([E, E[:1]])");
    succeed("store F = E");
    succeed("store E = concatenate([E, E[1:2]])");
    succeed("store F = concatenate([F, F[2:3]])");
    succeed("store G = F; store F = put(F, 0, 9)");
    succeed("store H = put(G, 1, 8); store G = put(G, 1, 7)");
    ck_assert_double_eq(value_of("E[-1, 0] * 10 + F[-1, 0]"), 12);
    ck_assert_double_eq(value_of("F[0, 0] * 100 + G[0, 0] * 10 + E[0, 0]"), 900);
    ck_assert_double_eq(value_of("H[1, 0] * 100 + G[1, 0] * 10 + F[1, 0]"), 871);
    rig_stop();
}

TEST(a_failed_edit_changes_nothing)
{
    rig_start();
    store_matrix(plain);
    ck_assert_int_eq(perform(job("store E = put(E, int64(E[[1, 4095], 0]) + 1, -1)")), HM_SHAPE);
    int n_failures = 0;
    for (int round = 1; round < 24; round++) {
        unruly.fail_countdown = 1 + round % 6;
        hm_status status = perform(job("store E = put(concatenate([E, E[-1:] + 1]), [0, 1], E[0] + 1)"));
        unruly.fail_countdown = 0;
        n_failures += status != HM_OK;
        ck_assert_double_eq(value_of("E[0, 0] + E[1, 255] * (E[0, 0] > 0)"), 2 * (round - n_failures));
        ck_assert_double_eq(value_of("E[-1, 255] - len(E)"), -1);
        ck_assert_double_eq(value_of("float64(len(E))"), 4096 + round - n_failures);
    }
    ck_assert_int_gt(n_failures, 1);
    rig_stop();
}

static void await_run(void)
{
    for (int started = unruly.runs_started; unruly.runs_started < started + 2;)
        usleep(100);
}

TEST(an_endless_reader_sends_a_replacement_to_a_copy_and_lets_an_append_be)
{
    rig_start();
    store_matrix(plain);
    succeed("store E = concatenate([E, E[:1]])");
    struct call *reader = start(job(ENDLESS));
    await_run();
    int64_t copied = unruly.bytes_copied;
    succeed("store E = concatenate([E, E[:1]])");
    ck_assert_int_eq(unruly.bytes_copied - copied, 2048);
    succeed("store E = put(E, 3, -1)");
    ck_assert_int_gt(unruly.bytes_copied - copied, 8 * MIB);
    copied = unruly.bytes_copied;
    succeed("store E = put(E, 4, -1)");
    ck_assert_int_eq(unruly.bytes_copied - copied, 2048);
    ck_assert(!reader->done);
    cancel(reader);
    finish(reader);
    rig_stop();
}

TEST(with_no_room_for_a_copy_it_waits_and_other_readers_get_their_turns)
{
    rig_limits.memory = 10 * MIB;
    rig_start();
    store_matrix(plain);
    struct call *reader = start(job(ENDLESS));
    await_run();
    struct call *given_up = start(job("store E = put(E, 3, -2)")),
                *writer = start(job("store E = put(E, 3, -1)"));
    for (int i = 0; i < 20; i++, usleep(5000))
        ck_assert_double_eq(value_of("E[3, 0]"), 3);
    cancel(given_up);
    ck_assert_int_eq(finish(given_up), HM_CANCELLED);
    ck_assert(!writer->done);
    cancel(reader);
    finish(reader);
    ck_assert_int_eq(finish(writer), HM_OK);
    ck_assert_double_eq(value_of("E[3, 0]"), -1);
    rig_stop();
}

/* Of a persisted matrix. */
static struct call *start_with_endless_reader_and_no_room(void)
{
    rig_limits.memory = 10 * MIB;
    rig_make_state_dir();
    rig_start();
    store_matrix(persisted);
    struct call *reader = start(job(ENDLESS));
    await_run();
    return reader;
}

TEST(a_persisted_edit_outlasts_an_endless_reader_even_with_no_room)
{
    struct call *reader = start_with_endless_reader_and_no_room();
    succeed("store E = put(E, 3, -1)");
    struct call *later = start(job("E[3, 0] + E[4, 0]"));
    cancel(reader);
    finish(reader);
    ck_assert_double_eq(first_value(later), 3);
    rig_stop();
    rig_remove_state_dir();
}

TEST(readers_never_see_half_of_a_change_to_two_matrices)
{
    enum { ROUNDS = 150 };
    rig_start();
    succeed("store E = zeros((4096, 256)); store F = zeros(200000)");
    unruly.shuffle = true;
    struct call *calls[3 * ROUNDS];
    for (size_t i = 0; i < COUNT_OF(calls); i++) {
        calls[i] = start(
            job(i % 3 ? "abs(E[0, 0] - E[4095, 255]) + abs(E[0, 0] - F[9]) + abs(len(F) - 200000 - F[9])"
                      : "n = F[9] + 1; store E = put(E, [0, 4095], n)\n"
                        "store F = concatenate([put(F, 9, n), [n]])"));
        if (i % 3 == 0 && i > 6)
            finish(calls[i - 6]);
    }
    for (size_t i = 0; i < COUNT_OF(calls); i++)
        ck_assert(i % 3 ? first_value(calls[i]) == 0 : finish(calls[i]) == HM_OK);
    ck_assert_double_eq(value_of("F[9]"), ROUNDS);
    rig_stop();
}

TEST_EACH(rows_that_are_a_whole_edited_matrix_are_its_old_value, 2)
{
    rig_make_state_dir();
    rig_start();
    perform(
        on_terms(_i ? persisted : plain, job("store A = zeros((600, 600)); store H = ones((3, 600, 600))")));
    succeed("old = A; store A = put(A, 5, 7.0); store H = put(H, 0, old)");
    ck_assert_double_eq(value_of("A[5, 0] * 10 + H[0, 5, 0]"), 70);
    rig_stop();
    rig_remove_state_dir();
}

TEST(readers_of_one_matrix_go_on_while_an_edit_of_two_waits_for_the_other)
{
    rig_limits.memory = 13 * MIB;
    rig_start();
    store_matrix(plain);
    succeed("store D = zeros((1024, 256))");
    struct call *reader = start(job(ENDLESS));
    await_run();
    struct call *writer = start(job("store D = put(D, 0, 1); store E = put(E, 3, -1)"));
    for (int i = 0; i < 20; i++, usleep(5000))
        ck_assert_double_eq(value_of("D[0, 0]"), 0);
    cancel(reader);
    finish(reader);
    ck_assert_int_eq(finish(writer), HM_OK);
    ck_assert_double_eq(value_of("D[0, 0] * 10 + E[3, 0]"), 9);
    rig_stop();
}

TEST(given_rows_and_ids_take_one_copy_and_no_step)
{
    rig_start();
    store_matrix(plain);
    succeed("store E = vstack([E, E[0]])");
    int runs = unruly.runs_started;
    int64_t copied = unruly.bytes_copied;
    ck_assert_int_eq(perform(job_with("store E = put(E, [-3], row)", "row", 256, 7)), HM_OK);
    ck_assert_int_eq(perform(job_with("store E = vstack([E, row])", "row", 256, 8)), HM_OK);
    ck_assert(unruly.runs_started == runs && unruly.bytes_copied - copied == 2 * 2048);
    ck_assert_double_eq(value_of("E[-4, 255] * 10 + E[-1, 0]"), 78);
    rig_stop();
}

struct sighting {
    const struct call *call;
    enum stage stage;
};

static void note_stage(void *argument)
{
    struct sighting *sighting = argument;
    const struct job *running = sighting->call->request.job;
    sighting->stage = running ? running->stage : STAGE_SESSION;
}

static enum stage stage_of(const struct call *call)
{
    struct sighting sighting = {call, STAGE_SESSION};
    on_engine(note_stage, &sighting);
    return sighting.stage;
}

/* The reader keeps the rows from being replaced. */
TEST_EACH(an_input_that_changes_on_the_way_is_read_once, 2)
{
    struct call *reader = start_with_endless_reader_and_no_room();
    struct call *writer = _i ? job_with_index("store E = put(E, ids, 7)", "ids", 9)
                             : job_with("store E = put(E, 9, row)", "row", 256, 7);
    writer->input.array.pinned = true;
    start(writer);
    while (!writer->done && stage_of(writer) < STAGE_DISK)
        usleep(100);
    memset(writer->input.array.part[PART_VALUES], 0x7F, (size_t)form_bytes(&writer->input.array.form));
    cancel(reader);
    finish(reader);
    ck_assert_int_eq(finish(writer), HM_OK);
    ck_assert_double_eq(value_of("sum(E[9])"), 7 * 256);
    rig_stop();
    rig_start();
    ck_assert_double_eq(value_of("sum(E[9])"), 7 * 256);
    rig_stop();
    rig_remove_state_dir();
}

TEST(an_edit_goes_on_when_the_staging_area_is_full)
{
    rig_make_state_dir();
    rig_start();
    store_matrix(persisted);
    unruly.hold_runs = true;
    for (int i = 0; i < 128; i++)
        start(job_with("sum(x)", "x", 32768, 1));
    struct call *writer = job_with("store E = put(E, 9, row)", "row", 256, 7);
    writer->input.array.pinned = true;
    ck_assert_int_eq(perform(writer), HM_OK);
    ck_assert_int_eq(perform(job_with("store E = put(E, 8, row)", "row", 256, 6)), HM_OK);
    unruly.hold_runs = false;
    for (int round = 0; round < 2; round++) {
        ck_assert_double_eq(value_of("sum(E[8:10])"), 13 * 256);
        rig_stop();
        rig_start();
    }
    rig_stop();
    rig_remove_state_dir();
}

TEST(the_readers_of_a_matrix_that_grows_push_out_no_other_plan)
{
    rig_limits.max_kernels = 8;
    rig_start();
    succeed("store E = zeros(5)");
    ck_assert_double_eq(value_of("sum(ones(7))"), 7);
    for (int i = 1; i <= 30; i++) {
        succeed("store E = concatenate([E, [1.0]])");
        ck_assert_double_eq(value_of("sum(E)"), i);
    }
    int64_t built = rig_info().plans_built;
    ck_assert_double_eq(value_of("sum(ones(7))"), 7);
    ck_assert(built == 33 && rig_info().plans_built == built);
    rig_stop();
}

TEST(a_job_that_edits_several_names_fails_as_a_whole)
{
    rig_start();
    succeed("store E = zeros((4096, 256)); store F = zeros(200000); store G = zeros(3)");
    unruly.shuffle = true;
    int n_done = 0;
    for (int round = 0; round < 24; round++) {
        unruly.fail_countdown = 1 + round % 12;
        n_done += perform(job("n = F[0] + 1; store E = put(vstack([E, E[0]]), 1, n)\n"
                              "store F = put(append(F, n), 0, n); store G = append(G, 1.0)")) == HM_OK;
        unruly.fail_countdown = 0;
        ck_assert_double_eq(value_of("E[1, 9] + F[0] + F[-1] + sum(G) + len(E) - 4096"), 5 * n_done);
    }
    ck_assert(n_done > 1 && n_done < 24);
    rig_stop();
}
