/* Arenas, unwinding, text, progress and files. */
#include "core/base/output.h"
#include "core/base/parallel.h"
#include "core/base/progress.h"
#include "core/base/suggestion.h"
#include "core/base/task.h"
#include "tests/unit/support/support.h"

#include <math.h>
#include <string.h>
#include <unistd.h>

static void count_release(void *counter)
{
    ++*(int *)counter;
}

static mt_status ask_for_too_much(void *released, mt_error *err)
{
    mt_scratch scratch;
    mt_arena_own(mt_scratch_open(&scratch), count_release, released);
    mt_arena_alloc(&scratch.arena, SIZE_MAX / 2, 4);
    mt_scratch_close(&scratch);
    return MT_OK;
}

static void a_size_that_overflows_unwinds_and_releases(void **state)
{
    int released = 0;
    mt_error err;
    assert_int_equal(mt_guard(ask_for_too_much, &released, &err), MT_ERR_MEMORY);
    assert_int_equal(released, 1);
}

static bool refuse(void *context, const char *activity, uint64_t done, uint64_t total)
{
    return false;
}

static void mark(void *marks, size_t index, unsigned worker)
{
    ((unsigned char *)marks)[index] += worker < mt_worker_count();
}

static mt_status mark_all(void *marks, mt_error *err)
{
    mt_parallel("marking", 5000, mark, marks);
    return MT_OK;
}

static void parallel_work_is_done_once_and_can_be_cancelled(void **state)
{
    static unsigned char marks[5000], ones[5000];
    mt_error err;
    memset(ones, 1, sizeof ones);
    assert_int_equal(mt_guard(mark_all, marks, &err), MT_OK);
    assert_memory_equal(marks, ones, sizeof marks);
    mt_observe((mt_observer){.update = refuse});
    mt_status status = mt_guard(mark_all, marks, &err);
    mt_observe((mt_observer){0});
    assert_int_equal(status, MT_ERR_CANCELLED);
}

static void run_short(void *context, size_t index, unsigned worker)
{
    mt_unwind(MT_ERR_MEMORY);
}

static mt_status run_all_short(void *context, mt_error *err)
{
    mt_parallel(NULL, 5000, run_short, NULL);
    return MT_OK;
}

static void a_job_without_memory_fails_the_loop_on_any_thread(void **state)
{
    mt_error err;
    for (int round = 0; round < 50; round++)
        assert_int_equal(mt_guard(run_all_short, NULL, &err), MT_ERR_MEMORY);
}

static mt_status report_once(void *context, mt_error *err)
{
    mt_progress("working", 0, 0);
    return MT_OK;
}

static void a_barrier_hides_the_observer(void **state)
{
    mt_error err;
    mt_observe((mt_observer){.update = refuse});
    mt_status behind = mt_barrier(report_once, NULL, &err), outside = mt_guard(report_once, NULL, &err);
    mt_observe((mt_observer){0});
    assert_int_equal(behind, MT_OK);
    assert_int_equal(outside, MT_ERR_CANCELLED);
}

static mt_status work_for_ever(void *context, mt_error *err)
{
    while (report_once(context, err) == MT_OK)
        usleep(1000);
    return MT_OK;
}

static void all_tasks_stop_without_being_named(void **state)
{
    mt_task tasks[3] = {0};
    for (size_t i = 0; i < MT_COUNT(tasks); i++)
        mt_task_start(&tasks[i], work_for_ever, NULL);
    tasks[1].cancelled = true;
    assert_true(mt_task_collect(&tasks[1], true));
    mt_tasks_stop();
    for (size_t i = 0; i < MT_COUNT(tasks); i++) {
        assert_int_equal(mt_task_collect(&tasks[i], false), i != 1);
        assert_int_equal(tasks[i].status, MT_ERR_CANCELLED);
    }
}

static void text_from_a_model_cannot_steer_a_terminal(void **state)
{
    assert_string_equal(mt_printable(test_arena(), "层 a\\b"), "层 a\\b");
    assert_string_equal(mt_printable(test_arena(), "a\x1b[31m\n\t\x7f"), "a\\x1b[31m\\n\\t\\x7f");
    assert_string_equal(mt_printable(test_arena(), "\xc2\x9b|\xff|\xc0\xaf|\xe5\xb1"),
                        "\\xc2\\x9b|\\xff|\\xc0\\xaf|\\xe5\\xb1");
}

static void numbers_are_short(void **state)
{
    assert_string_equal(mt_number_text(65504).chars, "65504");
    assert_string_equal(mt_number_text(9.83e7).chars, "9.8e7");
    assert_string_equal(mt_number_text(-1e-12).chars, "-1e-12");
    assert_string_equal(mt_number_text(0.125).chars, "0.125");
    assert_string_equal(mt_number_text(-INFINITY).chars, "-inf");
    assert_string_equal(mt_bytes_text(812).chars, "812 B");
    assert_string_equal(mt_bytes_text(4745517).chars, "4.7 MB");
    assert_string_equal(mt_bytes_text(999999).chars, "1.0 MB");
}

static const char *suggest(const char *typed)
{
    static const char *const words[] = {"convert", "decompose-scalar", "sort", "prune"};
    mt_suggestion suggestion = {.typed = typed};
    for (size_t i = 0; i < MT_COUNT(words); i++)
        mt_suggestion_offer(&suggestion, words[i]);
    return suggestion.best ? suggestion.best : "";
}

static void slips_get_a_suggestion_and_strangers_none(void **state)
{
    assert_string_equal(suggest("covnert"), "convert");
    assert_string_equal(suggest("SORT"), "sort");
    assert_string_equal(suggest("scalar"), "decompose-scalar");
    assert_string_equal(suggest("quantize"), "");
}

static void a_truncated_mapping_is_noticed(void **state)
{
    static char ones[1 << 18];
    memset(ones, 1, sizeof ones);
    const char *path = test_write_file("mapped", ones, sizeof ones);
    mt_file *file = NULL;
    mt_error err;
    assert_int_equal(mt_file_map(test_arena(), path, &file, &err), MT_OK);
    test_write_file("other", "x", 1);
    assert_int_equal(mt_files_intact(file, &err), MT_OK);
    assert_true(mt_files_include(file, path));
    assert_false(mt_files_include(file, test_path("other")));
    assert_int_equal(truncate(path, 100), 0);
    assert_int_equal(mt_files_intact(file, &err), MT_ERR_IO);
    assert_contains(err.message, "truncated by another program");
}

static void an_output_never_replaces_a_device_or_a_folder(void **state)
{
    mt_error err;
    assert_int_equal(mkfifo(test_path("fifo"), 0600), 0);
    assert_int_equal(mt_write_file(test_path("fifo"), "x", 1, &err), MT_ERR_USAGE);
    assert_int_equal(mt_write_file(test_path(""), "x", 1, &err), MT_ERR_USAGE);
    assert_int_equal(mt_write_file(test_path("absent/x"), "x", 1, &err), MT_ERR_IO);
    assert_contains(err.message, "absent/x");
}

static void a_replaced_file_keeps_its_permissions(void **state)
{
    const char *path = test_write_file("private", "a", 1);
    struct stat status;
    assert_int_equal(chmod(path, 0600), 0);
    test_write_file("private", "bc", 2);
    assert_int_equal(stat(path, &status), 0);
    assert_int_equal(status.st_mode & 0777, 0600);
    assert_int_equal(status.st_size, 2);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_size_that_overflows_unwinds_and_releases),
        cmocka_unit_test(parallel_work_is_done_once_and_can_be_cancelled),
        cmocka_unit_test(a_job_without_memory_fails_the_loop_on_any_thread),
        cmocka_unit_test(a_barrier_hides_the_observer),
        cmocka_unit_test(all_tasks_stop_without_being_named),
        cmocka_unit_test(text_from_a_model_cannot_steer_a_terminal),
        cmocka_unit_test(numbers_are_short),
        cmocka_unit_test(slips_get_a_suggestion_and_strangers_none),
        cmocka_unit_test(a_truncated_mapping_is_noticed),
        cmocka_unit_test(an_output_never_replaces_a_device_or_a_folder),
        cmocka_unit_test(a_replaced_file_keeps_its_permissions),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
