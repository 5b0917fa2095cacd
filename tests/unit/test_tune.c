/* Stopping a search, which needs a runtime. What it finds is judged in tests/oracle/test_tuning.py. */
#include "core/base/progress.h"
#include "passes/measure/blame/diagnosis.h"
#include "passes/measure/tune/tune.h"
#include "tests/unit/support/support.h"

#include <stdlib.h>
#include <string.h>

/* Setting the observer again has it told at once the next time too. */
static bool stop_at(void *words, const char *activity, uint64_t done, uint64_t total)
{
    mt_observe((mt_observer){stop_at, words});
    return !strstr(activity, words);
}

static const mt_graph *drifting_model(void)
{
    if (!getenv("MANTISSA_ORT"))
        skip(); /* tests/run sets it */
    return test_graph("input x f32[64]; weight big f32[] 2000\n"
                      "a = Add(x, big); b = Sub(a, big); c = Tanh(b); d = Neg(c); e = Sin(d)\n"
                      "f = Neg(e); g = Sin(f); y = Neg(g); output y");
}

static mt_status tune_until(const char *words, mt_tuning *tuning)
{
    const mt_graph *graph = drifting_model();
    mt_tune_options options = {.measure.goal = {.tolerance = 0.01, .headroom = MT_USUAL_HEADROOM},
                               .to = MT_F16,
                               .most_runs = MT_TUNE_USUAL_RUNS};
    mt_error err;
    mt_observer before = mt_observe((mt_observer){stop_at, mt_arena_strdup(test_arena(), words)});
    mt_status status = mt_tune(graph, graph, &options, tuning, &err);
    mt_observe(before);
    return status;
}

static void a_stopped_search_gives_its_best_so_far(void **state)
{
    mt_tuning tuning;
    assert_int_equal(tune_until("run 2 ", &tuning), MT_ERR_CANCELLED);
    for (int met = 0; met < 2; met++) {
        assert_int_equal(tune_until(met ? "; best" : "run 3 ", &tuning), MT_OK);
        assert_true(tuning.stopped && tuning.met == met && (tuning.measurement->score <= 0.01) == met);
        assert_ptr_equal(tuning.measurement->graph, tuning.plan->result);
        mt_plan_free(tuning.plan);
        mt_measurement_free(tuning.measurement);
    }
}

static void the_verdict_is_from_a_whole_run(void **state)
{
    setenv("MANTISSA_STAGE_NODES", "1", 1);
    for (int stops = 0; stops < 2; stops++) {
        mt_tuning tuning;
        assert_int_equal(tune_until(stops ? "Checking the result" : "never", &tuning), MT_OK);
        assert_true(tuning.stages.reused && tuning.measurement->score <= 0.01);
        assert_true(tuning.stopped == stops && tuning.met == !stops);
        assert_int_equal(tuning.measurement->stages.reused > 0, stops);
        mt_plan_free(tuning.plan);
        mt_measurement_free(tuning.measurement);
    }
    unsetenv("MANTISSA_STAGE_NODES");
}

static void stopped_trials_leave_the_measurement(void **state)
{
    const mt_graph *graph = drifting_model();
    mt_measurement *measurement;
    mt_error err;
    mt_observer before = mt_observe((mt_observer){stop_at, mt_arena_strdup(test_arena(), "Trying fix")});
    mt_status status =
        mt_measure(graph, graph, &(mt_measure_options){.as = MT_F16, .trials = 2}, &measurement, &err);
    mt_observe(before);
    assert_int_equal(status, MT_OK);
    assert_true(measurement->diagnosis->stopped && measurement->diagnosis->fails &&
                !measurement->diagnosis->fix.line);
    mt_measurement_free(measurement);
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(stopped_trials_leave_the_measurement),
                                       cmocka_unit_test(the_verdict_is_from_a_whole_run),
                                       cmocka_unit_test(a_stopped_search_gives_its_best_so_far)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
