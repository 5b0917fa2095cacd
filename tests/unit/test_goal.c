/* Measuring some of the samples, scoring them by any goal, and saving arrays. The metrics themselves are
 * judged against numpy in tests/oracle/test_metrics.py. */
#include "core/runtime/save.h"
#include "passes/measure/reference.h"
#include "tests/unit/support/support.h"

#include <math.h>
#include <string.h>
#include <sys/stat.h>

/* In f16, 2049 is off by 1 and 4098 by 2. */
static mt_reference open_reference(const mt_graph *graph)
{
    static const float inputs[][2] = {{1, 2}, {2049, 0}, {4098, 0}};
    mt_error err;
    mkdir(test_path("samples"), 0700);
    for (size_t i = 0; i < MT_COUNT(inputs); i++) {
        mt_array x = {"x", mt_tensor_from(test_arena(), MT_F32, 1, (int64_t[]){2}, MT_F32, inputs[i])};
        const char *path = test_path(mt_arena_printf(test_arena(), "samples/%zu.npz", i));
        assert_int_equal(mt_npz_save(path, (mt_arrays){&x, 1, 1}, &err), MT_OK);
    }
    mt_measure_options options = {.inputs.path = test_path("samples"), .as = MT_F16};
    mt_reference baseline;
    mt_status status = mt_reference_open(test_arena(), graph, graph, &options, &baseline, &err);
    if (status == MT_ERR_RUNTIME && strstr(err.message, "needs ONNX Runtime"))
        skip();
    assert_int_equal(status, MT_OK);
    return baseline;
}

static mt_measurement *measure_some(const mt_reference *baseline, uint32_t *samples, size_t count)
{
    mt_measurement *measurement;
    mt_error err;
    assert_int_equal(mt_reference_measure(baseline, baseline->model.source,
                                          (mt_id_list){samples, count, count}, "", &measurement, &err),
                     MT_OK);
    return measurement;
}

static void samples_that_are_held_back_leave_no_trace(void **state)
{
    mt_reference baseline = open_reference(test_graph("input x f32[2]; y = Abs(x); output y"));
    mt_measurement *some = measure_some(&baseline, (uint32_t[]){0, 1}, 2);
    assert_int_equal(some->samples, 2);
    assert_int_equal(some->worst_sample, 1);
    assert_true(some->by_sample[0].score == 0 && some->score == 1.0 / 2049);
    assert_true(some->values[some->outputs.items[0]]->max == 2048);
    mt_measurement_free(some);

    mt_measurement *rest = measure_some(&baseline, (uint32_t[]){2}, 1);
    assert_int_equal(rest->by_sample[0].index, 2);
    assert_true(mt_goal_score(&(mt_goal){MT_METRIC_MAX}, rest, 0) == 2);
    assert_true(isnan(mt_goal_score(&(mt_goal){MT_METRIC_MAX, "other"}, rest, 0)));
    mt_measurement_free(rest);
}

static void a_later_sample_alone_gets_the_references_random_numbers(void **state)
{
    mt_reference baseline = open_reference(test_graph("input x f32[2]; y = RandomUniformLike(x); output y"));
    mt_measurement *last = measure_some(&baseline, (uint32_t[]){2}, 1);
    assert_true(last->samples == 1 && last->score < 1e-3);
    mt_measurement_free(last);
}

static void a_type_that_numpy_lacks_is_saved_wider(void **state)
{
    static const mt_dtype types[][2] = {
        {MT_BF16, MT_F32}, {MT_E4M3FN, MT_F32}, {MT_I4, MT_I8}, {MT_F16, MT_F16}, {MT_I64, MT_I64}};
    for (size_t i = 0; i < MT_COUNT(types); i++) {
        const mt_tensor *tensor =
            mt_tensor_from(test_arena(), types[i][0], 2, (int64_t[]){1, 3}, MT_F32, (float[]){-3, 0, 7});
        mt_error err;
        mt_file *file;
        mt_array read;
        assert_int_equal(mt_npy_save(test_path("a.npy"), tensor, &err), MT_OK);
        assert_int_equal(mt_file_map(test_arena(), test_path("a.npy"), &file, &err), MT_OK);
        assert_int_equal(mt_npy_parse(test_arena(), file->bytes, file->size, &read, &err), MT_OK);
        assert_int_equal(read.tensor->dtype, types[i][1]);
        mt_comparison comparison = mt_compare_tensors(read.tensor, tensor);
        assert_true(read.tensor->rank == 2 && mt_comparison_score(&comparison, MT_METRIC_MAX) == 0);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(samples_that_are_held_back_leave_no_trace),
        cmocka_unit_test(a_later_sample_alone_gets_the_references_random_numbers),
        cmocka_unit_test(a_type_that_numpy_lacks_is_saved_wider),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
