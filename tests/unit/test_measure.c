/* The parts of measuring that need no runtime, and cancelling, which needs one. The rest is judged against
 * ONNX Runtime in tests/oracle/test_measuring.py. */
#include "core/base/progress.h"
#include "core/diff/compare.h"
#include "passes/measure/inputs/feeds.h"
#include "passes/measure/match.h"
#include "passes/measure/reference.h"
#include "tests/unit/support/support.h"

#include <errno.h>
#include <math.h>
#include <string.h>
#include <sys/wait.h>

static double error_between(const double *got, const double *want, size_t count)
{
    mt_error_sums sums = {0};
    mt_error_add(&sums, got, want, count, 1);
    return mt_error_of(sums);
}

static void errors_are_relative_and_ignore_masks(void **state)
{
    assert_true(error_between((double[]){3, 5}, (double[]){3, 4}, 2) == 0.2);
    assert_true(error_between((double[]){3, 4}, (double[]){0, 0}, 2) == 5);
    assert_true(isinf(error_between((double[]){3, NAN}, (double[]){3, 4}, 2)));
    assert_true(error_between((double[]){3, 5, -INFINITY, -65504}, (double[]){3, 4, -INFINITY, -3e38F}, 4) ==
                0.2);
}

static mt_arrays invented(const mt_graph *graph, const char *shape, uint64_t seed)
{
    mt_input_options options = {.shapes = {&shape, shape != NULL, 1}, .seed = seed};
    mt_samples samples;
    mt_error err;
    assert_int_equal(mt_feeds_synthesise(test_arena(), graph, &options, &samples, &err), MT_OK);
    return samples.items[0].arrays;
}

static void made_up_inputs_suit_their_use(void **state)
{
    const mt_graph *graph =
        test_graph("input ids i64[batch,length]; input mask i64[batch,length]; input rate i64[]\n"
                   "weight table f32[5,2] 1; weight usual i64[] 16000\n"
                   "y = Gather(table, ids); same = Equal(rate, usual); output y; output same");
    mt_arrays arrays = invented(graph, "ids=2,100", 0);
    assert_string_equal(mt_tensor_brief(test_arena(), arrays.items[1].tensor), "i64[2,100]");
    unsigned rows = 0;
    for (uint64_t i = 0; i < 200; i++) {
        rows |= 1U << mt_tensor_int_at(arrays.items[0].tensor, i);
        assert_int_equal(mt_tensor_int_at(arrays.items[1].tensor, i), 1);
    }
    assert_int_equal(rows, 0x1f);
    assert_int_equal(mt_tensor_int_at(arrays.items[2].tensor, 0), 16000);
}

static void made_up_settings_are_neutral(void **state)
{
    const mt_graph *graph = test_graph("input scales f32[3]; y = Neg(scales); output y");
    assert_memory_equal(invented(graph, NULL, 0).items[0].tensor->bytes, ((float[]){1, 1, 1}), 12);
}

static void the_seed_alone_decides_made_up_inputs(void **state)
{
    const mt_graph *graph = test_graph("input x f32[4]; y = Neg(x); output y");
    assert_memory_equal(invented(graph, NULL, 1).items[0].tensor->bytes,
                        invented(graph, NULL, 1).items[0].tensor->bytes, 16);
    assert_memory_not_equal(invented(graph, NULL, 1).items[0].tensor->bytes,
                            invented(graph, NULL, 2).items[0].tensor->bytes, 16);
}

static const mt_graph *shadow_of(const mt_graph *graph, mt_rounding rounding, mt_shadow *shadow)
{
    mt_samples feeds = {&(mt_sample){"", invented(graph, NULL, 0)}, 1, 1};
    mt_error err;
    const mt_graph *parsed;
    assert_int_equal(mt_shadow_build(test_arena(), graph, rounding, feeds, shadow, &err), MT_OK);
    mt_string model = shadow->job.stages.items[0].model;
    assert_int_equal(mt_onnx_parse(model.chars, model.length, &parsed, &err), MT_OK);
    return mt_graph_owned_by(test_arena(), parsed);
}

static void a_weight_is_handed_over_in_place_unless_it_must_be_rounded(void **state)
{
    const mt_graph *graph = test_graph("input x f32[1,32]; weight w f32[32,32] 0.1; t = Transpose(w)\n"
                                       "a = Neg(x); y = MatMul(a, t); output y");
    mt_shadow shadow;
    assert_int_equal(test_count_op(shadow_of(graph, (mt_rounding){0}, &shadow), "Load"), 0);
    assert_ptr_equal(shadow.job.weights.items[0].tensor->bytes, test_value(graph, "w")->tensor->bytes);

    const mt_graph *rounded = shadow_of(graph, (mt_rounding){true, MT_F16}, &shadow);
    assert_int_equal(shadow.job.weights.count, 0);
    assert_true(mt_tensor_at(shadow.job.loads[0], 0) == mt_round(MT_F16, 0.1, MT_OVERFLOW));
    const mt_node *load = mt_graph_node(rounded, mt_value_producer(rounded, test_value(rounded, "a"))->next);
    assert_string_equal(load->op, "Load"); /* put off until its reader's other operand is there */
    assert_string_equal(mt_node_input(rounded, load, 0)->name, "a");
}

static void a_shadow_claims_the_oldest_versions_that_serve(void **state)
{
    mt_shadow shadow;
    const mt_graph *old = shadow_of(test_graph("ir 13; opset 25; input x bf16[2]; y = Sin(x); output y"),
                                    (mt_rounding){0}, &shadow);
    assert_int_equal(mt_scope_opset(old, MT_MAIN, ""), 21);
    assert_int_equal(mt_graph_ir_version(old), 9);
    const mt_graph *new = shadow_of(test_graph("ir 13; opset 25; input x f32[2]; y = Swish(x); output y"),
                                    (mt_rounding){0}, &shadow);
    assert_int_equal(mt_scope_opset(new, MT_MAIN, ""), 24);
}

static void values_of_another_file_are_matched_by_name_then_by_place(void **state)
{
    mt_runnable reference, flat;
    mt_error err;
    const mt_graph *wide =
        test_graph("input x f32[2]; weight w f32[2] 1; h = Mul(x, w); y = Neg(h); output y");
    const mt_graph *narrow =
        test_graph("input x f32[2]; weight w16 f16[2] 1; x16 = Cast(x) to=f16; h = Mul(x16, w16)\n"
                   "y16 = Neg(h); y = Cast(y16) to=f32; output y");
    assert_int_equal(mt_make_runnable(test_arena(), wide, &reference, &err), MT_OK);
    assert_int_equal(mt_make_runnable(test_arena(), narrow, &flat, &err), MT_OK);
    const mt_value_id *matches = mt_match_values(test_arena(), &flat, &reference);
    const char *const pairs[][2] = {{"x16", "x"}, {"w16", "w"}, {"h", "h"}, {"y16", "y"}, {"y", "y"}};
    for (size_t i = 0; i < MT_COUNT(pairs); i++)
        assert_int_equal(matches[test_value(narrow, pairs[i][0])->id], test_value(wide, pairs[i][1])->id);
}

static void a_broken_graph_is_refused_with_its_fault(void **state)
{
    mt_runnable flat;
    mt_error err;
    assert_int_equal(mt_make_runnable(test_arena(), test_graph("y = Neg(ghost); output y"), &flat, &err),
                     MT_ERR_MODEL);
    assert_contains(err.message, "ghost");
    assert_int_equal(
        mt_make_runnable(test_arena(), test_graph("a = Neg(y); y = Neg(a); output y"), &flat, &err),
        MT_ERR_MODEL);
    assert_contains(err.message, "cycle");
}

static bool stop_once_running(void *context, const char *activity, uint64_t done, uint64_t total)
{
    return strcmp(activity, "Running the reference") != 0 || done == 0;
}

static void a_cancel_ends_an_endless_run_and_leaves_no_child(void **state)
{
    const mt_graph *graph =
        test_graph("input x f32[2]; weight yes bool[] 1\n"
                   "y = Loop(_, yes, x) body={ input i i64[]; input go bool[]; input a f32[2]\n"
                   "on = Identity(go); b = Neg(a); output on bool[]; output b f32[2] }; output y");
    mt_measurement *measurement;
    mt_error err;
    mt_observer before = mt_observe((mt_observer){stop_once_running, NULL});
    mt_status status = mt_measure(graph, graph, &(mt_measure_options){0}, &measurement, &err);
    mt_observe(before);
    if (status == MT_ERR_RUNTIME && strstr(err.message, "needs ONNX Runtime"))
        skip();
    assert_int_equal(status, MT_ERR_CANCELLED);
    assert_true(waitpid(-1, NULL, WNOHANG) == -1 && errno == ECHILD);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(errors_are_relative_and_ignore_masks),
        cmocka_unit_test(made_up_inputs_suit_their_use),
        cmocka_unit_test(made_up_settings_are_neutral),
        cmocka_unit_test(the_seed_alone_decides_made_up_inputs),
        cmocka_unit_test(a_weight_is_handed_over_in_place_unless_it_must_be_rounded),
        cmocka_unit_test(a_shadow_claims_the_oldest_versions_that_serve),
        cmocka_unit_test(values_of_another_file_are_matched_by_name_then_by_place),
        cmocka_unit_test(a_broken_graph_is_refused_with_its_fault),
        cmocka_unit_test(a_cancel_ends_an_endless_run_and_leaves_no_child),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
