/* A run that begins at a checkpoint gives what a whole run gives. Searches are compared in
 * tests/oracle/test_tuning.py. */
#include "core/graph/edit.h"
#include "core/runtime/save.h"
#include "passes/measure/quantised/quantised.h"
#include "passes/measure/reference.h"
#include "tests/unit/support/support.h"

#include <math.h>
#include <stdlib.h>
#include <sys/stat.h>

enum { ROWS = 16, WIDTH = 16, TAIL = 12 };

/* Each makes `t0` from `x`. */
static const char *const heads[] = {
    "weight w f32[16,16] 0.3 -0.7 0.11; p = MatMul(x, w); q = Softmax(p); t0 = MatMul(q, w)",
    "early = Tanh(x); n = Shape(x); e = Sin(early); t0 = Reshape(e, n); output early; output n",
    "weight at i64[] 0; s = SequenceConstruct(x, x); e = Sin(x); f = SequenceAt(s, at); t0 = Add(e, f)",
    "weight none i64[1] 0; z = Slice(x, none, none); e = Sin(x); t0 = Concat(e, z) axis=0",
    "r = RandomNormalLike(x); t0 = Add(x, r)",
    "weight n i64[] 3; t0 = Loop(n, _, x) body={ input i i64[]; input c bool[]; input v f32; "
    "d = Identity(c); u = Sin(v); output d bool[]; output u f32 }",
    "weight scale f32[] 0.02; weight zero i8[] 0; e = Sin(x); q = QuantizeLinear(e, scale, zero); "
    "t0 = DequantizeLinear(q, scale, zero)",
    "weight heads i64[4] 1 1 16 16; weight big f32[] 200; h = Reshape(x, heads); k = Mul(h, big); "
    "t0 = Attention(k, k, h)",
};

static const mt_graph *model(const char *head)
{
    if (!getenv("MANTISSA_ORT"))
        skip(); /* tests/run sets it */
    mt_text text = {.arena = test_arena()};
    mt_text_printf(&text, "opset 23; input x f32[16,16]; %s\n", head);
    for (int i = 0; i < TAIL; i++)
        mt_text_printf(&text, "weight k%d f32[16,16] 1.%d1; n%d: t%d = Mul(t%d, k%d)\n", i, i, i, i + 1, i,
                       i);
    mt_text_printf(&text, "output t%d", TAIL);
    return test_graph(mt_text_string(&text));
}

static mt_reference open_reference(const mt_graph *graph, size_t samples)
{
    mt_error err;
    const char *folder = test_path(mt_arena_printf(test_arena(), "%zu-samples", samples));
    mkdir(folder, 0700);
    for (size_t s = 0; s < samples; s++) {
        float numbers[ROWS * WIDTH];
        for (size_t i = 0; i < MT_COUNT(numbers); i++)
            numbers[i] = 3 * sinf((float)(i * (s + 1)));
        mt_array x = {"x",
                      mt_tensor_from(test_arena(), MT_F32, 2, (int64_t[]){ROWS, WIDTH}, MT_F32, numbers)};
        const char *path = mt_arena_printf(test_arena(), "%s/%zu.npz", folder, s);
        assert_int_equal(mt_npz_save(path, (mt_arrays){&x, 1, 1}, &err), MT_OK);
    }
    mt_reference baseline;
    assert_int_equal(mt_reference_open(test_arena(), graph, graph,
                                       &(mt_measure_options){.inputs.path = folder}, &baseline, &err),
                     MT_OK);
    baseline.checkpoints = mt_checkpoints_new(test_arena(), graph);
    return baseline;
}

/* All that is compared, with every digit. */
static const char *figures(const mt_measurement *m)
{
    mt_text text = {.arena = test_arena()};
    mt_text_printf(&text, "%a %a %zu\n", m->score, m->output_error, m->worst_sample);
    MT_EACH_VALUE (value, m->graph) {
        const mt_measured *v = m->values[value->id];
        if (!v)
            continue;
        mt_text_printf(&text, "%s: %a %a %a %a %a %a %a %a %a %a", value->name, v->error, v->rounding_error,
                       v->min, v->max, (double)v->count, (double)v->nan, v->harm, v->sum_peak,
                       (double)v->sum_terms, v->reference_peak);
        for (size_t bin = 0; v->stats && bin < MT_HISTOGRAM_BINS; bin++)
            if (v->stats->histogram[bin])
                mt_text_printf(&text, " %zu:%zu", bin, (size_t)v->stats->histogram[bin]);
        mt_text_add(&text, "\n");
    }
    for (size_t i = 0; i < m->quantised->quantisers.count; i++)
        mt_text_printf(&text, "%a\n", m->quantised->quantisers.items[i].error);
    for (size_t i = 0; i < m->notes.count; i++)
        mt_text_printf(&text, "%s\n", m->notes.items[i]);
    return mt_text_string(&text);
}

/* Gives how many stages it did not run, having compared it with a whole run. */
static size_t measure(const mt_reference *baseline, const mt_graph *graph, mt_id_list samples)
{
    mt_reference plain = *baseline;
    plain.checkpoints = NULL;
    mt_measurement *got, *whole;
    mt_error err;
    assert_int_equal(mt_reference_measure(baseline, graph, samples, "", &got, &err), MT_OK);
    assert_int_equal(mt_reference_measure(&plain, graph, samples, "", &whole, &err), MT_OK);
    assert_null(whole->failure);
    assert_string_equal(figures(got), figures(whole));
    assert_int_equal(got->stages.run + got->stages.reused, whole->stages.run);
    size_t reused = got->stages.reused;
    mt_measurement_free(got);
    mt_measurement_free(whole);
    return reused;
}

static size_t keeping(const mt_reference *baseline, const char *nodes)
{
    const char *line = mt_arena_printf(test_arena(), "convert --to f16 --all --keep %s", nodes);
    return measure(baseline, test_plan(baseline->model.source, line)->result, (mt_id_list){0});
}

static void whatever_the_first_stages_hold_is_reused(void **state)
{
    for (size_t i = 0; i < MT_COUNT(heads); i++) {
        mt_reference baseline = open_reference(model(heads[i]), i % 2 ? 3 : 1);
        assert_int_equal(keeping(&baseline, "n11"), 0);
        assert_true(keeping(&baseline, "n9") >= 9 * baseline.feeds.count);
    }
}

static void the_run_that_agrees_longest_is_followed(void **state)
{
    mt_reference baseline = open_reference(model(heads[0]), 1);
    keeping(&baseline, "n11");
    size_t early = keeping(&baseline, "n2"), late = keeping(&baseline, "n8");
    assert_int_equal(late, early + 12); /* each Mul between them, and the Load of its weight */
    assert_true(keeping(&baseline, "n2,n10") > late);
}

static const mt_graph *with_weight(const mt_graph *graph, const char *name, float last)
{
    float numbers[ROWS * WIDTH];
    const mt_value *weight = test_value(graph, name);
    mt_tensor_read(weight->tensor, 0, MT_COUNT(numbers), MT_F32, numbers);
    numbers[MT_COUNT(numbers) - 1] = last;
    mt_edit *edit = mt_edit_begin(test_arena(), graph);
    mt_edit_set_tensor(edit, weight->id,
                       mt_tensor_from(test_arena(), MT_F32, 2, weight->tensor->dims, MT_F32, numbers));
    return mt_graph_owned_by(test_arena(), mt_edit_finish(edit));
}

static const mt_graph *with_axis(const mt_graph *graph, int64_t axis)
{
    mt_edit *edit = mt_edit_begin(test_arena(), graph);
    mt_edit_set_attr(edit, test_value(graph, "q")->producer, mt_attr_int("axis", axis));
    return mt_graph_owned_by(test_arena(), mt_edit_finish(edit));
}

static void other_weights_attributes_and_samples_are_changes(void **state)
{
    const mt_graph *graph = model(heads[0]);
    mt_reference baseline = open_reference(graph, 3);
    mt_id_list first = {(uint32_t[]){0}, 1, 1}, second = {(uint32_t[]){1}, 1, 1};
    measure(&baseline, with_weight(graph, "k5", 2), first);
    size_t before_weight = measure(&baseline, with_weight(graph, "k5", 3), first);
    assert_true(before_weight > 5);
    assert_int_equal(measure(&baseline, with_weight(graph, "k5", 3), first), before_weight + TAIL - 5 - 1);
    measure(&baseline, with_axis(graph, 1), first);
    assert_int_equal(measure(&baseline, with_axis(graph, 0), first), 2);
    assert_int_equal(measure(&baseline, with_axis(graph, 0), second), 0);
}

static void little_memory_holds_fewer_checkpoints(void **state)
{
    size_t reused[2];
    for (size_t little = 0; little < MT_COUNT(reused); little++) {
        setenv("MANTISSA_CHECKPOINT_BYTES", little ? "200000" : "2000000", 1);
        mt_reference baseline = open_reference(model(heads[0]), 3);
        reused[little] = 0;
        for (int i = 0; i < 5; i++)
            keeping(&baseline, mt_arena_printf(test_arena(), "n%d", i));
        for (int i = 0; i < 5; i++)
            reused[little] += keeping(&baseline, mt_arena_printf(test_arena(), "n%d,n11", i));
    }
    unsetenv("MANTISSA_CHECKPOINT_BYTES");
    assert_true(0 < reused[1] && reused[1] < reused[0]);
}

static void repeated_stages_share_a_model(void **state)
{
    mt_reference baseline = open_reference(model("t0 = Neg(x)"), 1);
    const mt_job *job = &baseline.trace.job;
    size_t models = 0;
    for (size_t i = 0; i < job->stages.count; i++)
        models += job->stages.items[i].twin == i;
    assert_int_equal(job->stages.count, 2 + TAIL);
    assert_true(models <= 5); /* the input's probe, the Neg, and the first, the last and any other Mul */
}

int main(void)
{
    setenv("MANTISSA_STAGE_NODES", "1", 1);
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(whatever_the_first_stages_hold_is_reused),
        cmocka_unit_test(the_run_that_agrees_longest_is_followed),
        cmocka_unit_test(other_weights_attributes_and_samples_are_changes),
        cmocka_unit_test(little_memory_holds_fewer_checkpoints),
        cmocka_unit_test(repeated_stages_share_a_model),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
