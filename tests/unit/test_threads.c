/* The work that runs on several threads, at sizes that start them. ThreadSanitizer runs this in CI. */
#include "core/graph/tensor_stats.h"
#include "tests/unit/support/support.h"
#include "tui/views/model/analysis.h"

#include <pthread.h>
#include <sched.h>

/* Several batches of the reader and the writer, and several chunks of a scan. */
enum { NODES = 5000, ELEMENTS = 3 << 20 };

static const mt_graph *open_model(void)
{
    mt_text text = {.arena = test_arena()};
    mt_text_printf(&text, "input v0 f32[1]; weight w f32[%d] 1e6 0.5; weight k f32[4096] 2;", ELEMENTS);
    for (int i = 0; i < NODES; i++)
        mt_text_printf(&text, "v%d = Neg(v%d);", i + 1, i);
    mt_text_printf(&text, "y = Mul(v%d, w); z = Mul(v0, k); output y; output z", NODES);
    static const char *path;
    if (!path) {
        mt_string bytes = test_model_bytes(mt_text_string(&text));
        path = test_write_file("model.onnx", bytes.chars, bytes.length);
    }
    const mt_graph *graph = NULL;
    mt_error err;
    assert_int_equal(mt_onnx_open(path, &graph, &err), MT_OK);
    assert_int_equal(mt_graph_node_count(graph), NODES + 2);
    return mt_graph_owned_by(test_arena(), graph);
}

static void *count_overflows(void *tensor)
{
    return mt_tensor_loss(tensor, MT_F16).overflow == 1 ? tensor : NULL;
}

static void two_threads_scan_one_weight(void **state)
{
    void *tensor = (void *)test_value(open_model(), "w")->tensor, *answer = NULL;
    pthread_t other;
    assert_int_equal(pthread_create(&other, NULL, count_overflows, tensor), 0);
    assert_non_null(count_overflows(tensor));
    pthread_join(other, &answer);
    assert_non_null(answer);
}

static void checks_run_beside_edits_and_an_export(void **state)
{
    const mt_graph *graph = open_model();
    mt_analysis analysis = {.wants_weights = true};
    mt_error err;
    static const char *const steps[][3] = {{"rename", "v1", "first"}, {"set-value", "k", "3"}};
    for (size_t i = 0; i < MT_COUNT(steps); i++) {
        mt_analysis_set(&analysis, (mt_subject){graph, MT_F16});
        mt_analysis_step(&analysis);
        mt_plan *plan = NULL;
        assert_int_equal(mt_plan_from_words(graph, steps[i], 3, &plan, &err), MT_OK);
        graph = mt_plan_owned_by(test_arena(), plan)->result;
        mt_analysis_step(&analysis);
    }
    mt_analysis_set(&analysis, (mt_subject){graph, MT_F16});
    mt_analysis_step(&analysis);
    mt_export_result result;
    const mt_graph *half = test_plan(graph, "clamp-constants --to f16")->result;
    assert_int_equal(mt_onnx_export(half, test_path("out.onnx"), (mt_export_options){.external_data = true},
                                    &result, &err),
                     MT_OK);
    for (mt_analysis_step(&analysis); analysis.task.running; mt_analysis_step(&analysis))
        sched_yield();
    assert_true(analysis.complete);
    assert_non_null(test_finding(analysis.findings, "weight-overflow"));
    mt_analysis_free(&analysis);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(two_threads_scan_one_weight),
        cmocka_unit_test(checks_run_beside_edits_and_an_export),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
