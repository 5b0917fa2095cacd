/* One run with true rounding, and from what its probes saw a measurement. */
#include "core/base/progress.h"
#include "core/base/text.h"
#include "core/diff/compare.h"
#include "core/graph/query.h"
#include "core/graph/tensor_stats.h"
#include "passes/measure/attempt.h"
#include "passes/measure/blame/rank.h"
#include "passes/measure/device/device.h"
#include "passes/measure/match.h"
#include "passes/measure/quantised/fused.h"
#include "passes/measure/quantised/quantised.h"
#include "passes/measure/shadow/sums.h"
#include "passes/measure/weight_error.h"
#include "passes/rewrites/rescale/shifted.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

enum { MOST_INPUTS_SHOWN = 6 };

const mt_type *mt_shape_as_run(mt_arena *arena, mt_dtype dtype, uint32_t rank, const int64_t *dims)
{
    if (rank > MT_MOST_REMEMBERED_RANK)
        return NULL;
    mt_dim sizes[MT_MOST_REMEMBERED_RANK];
    for (size_t i = 0; i < rank; i++)
        sizes[i] = (mt_dim){.size = dims[i]};
    return mt_type_tensor(arena, dtype, (int32_t)rank, sizes);
}

/* By how much `rescale` has moved the value from its counterpart. */
static int shift_from_reference(const mt_attempt *t, mt_value_id id)
{
    const mt_value *value = mt_graph_value(t->runnable.graph, id);
    const mt_value *reference = mt_graph_value(t->baseline->model.graph, t->matches[id]);
    return value && reference ? mt_shift_in_name(value->name) - mt_shift_in_name(reference->name) : 0;
}

static void aim_taps(mt_attempt *t)
{
    size_t count = t->shadow.probes.count;
    mt_stats *stats = t->histograms ? mt_shared_alloc(t->lasting, count, sizeof *stats) : NULL;
    for (size_t i = 0; i < count; i++) {
        mt_value_id id = t->shadow.probes.items[i].value;
        const mt_tap *reference = &t->baseline->trace.values[t->matches[id]];
        t->trace.values[id].reference = reference->ran ? reference : NULL;
        t->trace.values[id].shift = shift_from_reference(t, id);
        t->trace.values[id].stats = stats ? &stats[i] : NULL;
    }
    const mt_value *watched =
        t->baseline->options.watch ? mt_runnable_copy(&t->runnable, t->baseline->options.watch) : NULL;
    if (watched)
        t->trace.values[watched->id].kept.wanted = true;
}

/* NaN and inf are counted over every element, so an error of inf is exact even where the rest is sampled. */
static void take_error(mt_measured *measured, const mt_tap *tap)
{
    const mt_tap *reference = tap->reference;
    if (!reference || !tap->compared)
        return;
    bool broken = tap->error.broken ||
                  (tap->count <= reference->count && tap->nan + tap->inf > reference->nan + reference->inf);
    measured->reshaped = tap->reshaped;
    measured->lengths = (mt_lengths){tap->length, tap->wanted_length};
    measured->error = broken || measured->reshaped ? INFINITY : mt_error_of(tap->error);
    measured->exact = isinf(measured->error) || !tap->sampled;
    measured->reference_peak = ldexp(mt_tap_peak(reference), tap->shift);
    measured->reference_rms = mt_reference_rms(tap->error);
}

static void take_sums(mt_measured *measured, mt_sum_seen seen)
{
    measured->sum_peak = seen.peak;
    measured->sum_terms = seen.terms;
    measured->sums_narrow = seen.narrow;
    if (seen.squared_size > 0) {
        measured->sum_error = sqrt(seen.squared_error / seen.squared_size);
        measured->rounding_error = hypot(measured->rounding_error, measured->sum_error);
    }
}

static mt_measured *read_tap(mt_attempt *t, const mt_value *value)
{
    const mt_tap *tap = &t->trace.values[value->id];
    mt_measured *measured = MT_NEW(t->lasting, mt_measured);
    *measured = (mt_measured){
        .error = NAN,
        .min = tap->min,
        .max = tap->max,
        .count = tap->count,
        .nan = tap->nan,
        .inf = tap->inf,
        .loss = tap->loss,
        .stats = tap->stats,
        .rounded_to = tap->round_to,
        .rounding_error =
            tap->loss.overflow && tap->overflow == MT_OVERFLOW ? INFINITY : mt_error_of(tap->rounding_error),
        .reference_peak = NAN,
        .shape = mt_shape_as_run(t->lasting, mt_value_dtype(value), tap->rank, tap->dims),
        .shape_varies = tap->shape_varies,
    };
    take_error(measured, tap);
    if (t->conduct)
        measured->conduct = t->conduct[value->id];
    if (measured->conduct.kind == MT_KERNEL_FAILS) {
        measured->error = INFINITY;
        measured->exact = true;
    }
    if (t->shadow.job.sums)
        take_sums(measured, t->shadow.job.sums[value->id].seen);
    return measured;
}

static void read_taps(mt_attempt *t)
{
    const mt_graph *graph = t->runnable.graph;
    t->scope_ran[MT_MAIN] = true;
    MT_EACH_VALUE (value, graph) {
        if (!t->trace.values[value->id].ran)
            continue;
        for (mt_scope_id scope = value->scope; scope && !t->scope_ran[scope];
             scope = mt_graph_scope(graph, scope)->parent)
            t->scope_ran[scope] = true;
        if (t->runnable.originals[value->id])
            t->values[value->id] = read_tap(t, value);
    }
}

static bool was_read(const mt_attempt *t, const mt_value *weight)
{
    for (size_t i = 0; i < weight->use_count; i++)
        if (t->scope_ran[mt_graph_node(t->runnable.graph, weight->uses[i].node)->scope])
            return true;
    return weight->output_count && t->scope_ran[weight->scope];
}

static void weigh(mt_attempt *t)
{
    MT_EACH_VALUE (value, t->runnable.graph) {
        if (!value->tensor || t->values[value->id] || !t->runnable.originals[value->id] ||
            !mt_tensor_has_stats(value->tensor) || !was_read(t, value))
            continue;
        mt_progress("Comparing the weights", value->id, mt_graph_value_limit(t->runnable.graph));
        const mt_value *reference = mt_graph_value(t->baseline->model.graph, t->matches[value->id]);
        const mt_tensor *wanted = reference ? reference->tensor : NULL;
        int shift = shift_from_reference(t, value->id);
        if (shift && wanted && mt_tensor_has_stats(wanted))
            wanted = mt_tensor_shifted(t->scratch, wanted, MT_F32, shift);
        mt_dtype round_to = mt_rounding_of(&t->shadow, value, value->tensor->dtype);
        t->values[value->id] = MT_NEW(t->lasting, mt_measured);
        *t->values[value->id] = mt_measure_weight(value->tensor, round_to, t->result.backend, wanted,
                                                  t->histograms ? MT_NEW(t->lasting, mt_stats) : NULL);
    }
}

static void find_firsts(mt_attempt *t, mt_id_list order)
{
    mt_measurement *result = &t->result;
    for (size_t i = order.count; i-- > 0;) {
        mt_value_id id = order.items[i], original = t->runnable.originals[id];
        const mt_tap *reference = t->trace.values[id].reference;
        if (t->values[id]->error > MT_BAD_ERROR)
            result->first_bad = original;
        if (isinf(t->values[id]->error) && t->values[id]->nan > (reference ? reference->nan : 0))
            result->first_nan = original;
        if (reference && reference->nan)
            result->reference_nan = original;
        result->rounded += t->values[id]->rounded_to != MT_UNKNOWN;
    }
}

/* Of the copies of a function's value, the one that does most harm speaks for it. */
static bool is_worse(const mt_measured *a, const mt_measured *b)
{
    return !b || isnan(b->error) || mt_does_more_harm(a, b) ||
           (!mt_does_more_harm(b, a) && a->error > b->error);
}

static void fold_copies(mt_attempt *t)
{
    const mt_graph *graph = t->runnable.source;
    const mt_measured **values = MT_NEW_ARRAY(t->lasting, const mt_measured *, mt_graph_value_limit(graph));
    bool *scope_ran = MT_NEW_ARRAY(t->lasting, bool, mt_graph_scope_limit(graph));
    for (size_t i = 0; i < t->runnable.copies.count; i++) {
        mt_value_copy pair = t->runnable.copies.items[i];
        const mt_value *original = mt_graph_value(graph, pair.original),
                       *copy = mt_graph_value(t->runnable.graph, pair.copy);
        if (!original || !copy)
            continue;
        scope_ran[original->scope] |= t->scope_ran[copy->scope] && copy->producer;
        if (t->values[pair.copy] && is_worse(t->values[pair.copy], values[pair.original]))
            values[pair.original] = t->values[pair.copy];
    }
    scope_ran[MT_MAIN] = true;
    t->result.values = values;
    t->result.scope_ran = scope_ran;
}

/* No value holds them, so no value's figures can tell. */
static void note_overflowing_scores(mt_attempt *t)
{
    const mt_graph *graph = t->runnable.graph;
    MT_EACH_VALUE (value, graph) {
        const mt_tap *tap = &t->trace.values[value->id];
        if (tap->has_scores && mt_dtype_is_half(tap->round_to) &&
            isinf(mt_round(tap->round_to, tap->scores_peak, MT_OVERFLOW)))
            MT_PUSH(t->lasting, t->result.notes,
                    mt_arena_printf(t->lasting, "The scores inside %s reach %s, beyond %s's %s.",
                                    mt_node_label(t->scratch, graph, mt_value_producer(graph, value)),
                                    mt_number_text(tap->scores_peak).chars, mt_dtype_name(tap->round_to),
                                    mt_number_text(mt_dtype_row(tap->round_to)->max).chars));
    }
}

static void describe_run(mt_attempt *t, const mt_job_outcome *outcome)
{
    mt_measurement *result = &t->result;
    mt_arrays arrays = t->baseline->feeds.items[t->samples.items[0]].arrays;
    mt_text summary = {.arena = t->lasting};
    for (size_t i = 0; i < arrays.count && i < MOST_INPUTS_SHOWN; i++)
        mt_text_printf(&summary, "%s%s %s", i ? ", " : "", arrays.items[i].name,
                       strchr(mt_tensor_brief(t->scratch, arrays.items[i].tensor), '['));
    if (arrays.count > MOST_INPUTS_SHOWN)
        mt_text_printf(&summary, " and %zu more", arrays.count - MOST_INPUTS_SHOWN);
    result->input_summary = mt_text_string(&summary);
    result->runtime_version = mt_arena_strdup(t->lasting, outcome->version);
    result->made_up_inputs = t->baseline->made_up_inputs;
    result->runs = t->baseline->options.saved ? 1 : 2;
    result->step_count = t->baseline->steps->count;
    result->goal = t->baseline->options.goal;
    if (result->goal.outputs)
        result->goal.outputs = mt_arena_strdup(t->lasting, result->goal.outputs);

    for (size_t i = 0; i < t->baseline->notes.count; i++)
        MT_PUSH(t->lasting, result->notes, mt_arena_strdup(t->lasting, t->baseline->notes.items[i]));
    result->backend = t->shadow.rounding.backend;
    const char *unpredicted = mt_unpredicted_sums_text(t->lasting, t->runnable.graph, &t->shadow);
    if (unpredicted)
        MT_PUSH(t->lasting, result->notes, unpredicted);
    if (t->shadow.guessed)
        MT_PUSH(t->lasting, result->notes,
                mt_arena_printf(t->lasting,
                                "The type of %zu value%s is unknown, and was taken from its node's input.",
                                t->shadow.guessed, mt_plural(t->shadow.guessed)));
}

static mt_status prepare(mt_attempt *t, mt_error *err)
{
    const mt_reference *baseline = t->baseline;
    const mt_graph *graph = t->result.graph;
    if (graph == t->baseline->model.source)
        t->runnable = t->baseline->model;
    else
        MT_TRY(mt_make_runnable(t->scratch, graph, &t->runnable, err));
    MT_TRY(mt_steps_bind(t->scratch, baseline->steps, graph, baseline->feeds, &t->stepping, err));
    t->matches = mt_match_values(t->scratch, &t->runnable, &baseline->model);
    t->histograms = mt_graph_value_limit(t->runnable.graph) <= MT_MOST_HISTOGRAMS;
    return MT_OK;
}

void mt_attempt_open_trace(mt_attempt *t)
{
    t->trace = mt_trace_new(t->scratch, t->runnable.graph, &t->shadow, false);
    mt_trace_set_steps(&t->trace, t->baseline->steps, &t->stepping);
    mt_trace_set_part(&t->trace, t->baseline->options.part, t->baseline->steps->count);
    t->trace.job.seconds = t->baseline->options.seconds;
    if (!t->shadow.draws)
        t->trace.job.only = t->samples;
    aim_taps(t);
}

/* Why the back end could not have computed this node of the shadow's list as it ran; NULL if it could. */
static const char *predicted_complaint(const mt_attempt *t, const mt_node *node)
{
    const mt_backend *backend = t->shadow.rounding.backend;
    const mt_tap *tap = &t->trace.values[node->outputs[0]];
    mt_dtype own = mt_value_dtype(mt_node_output(t->runnable.graph, node, 0));
    mt_dtype dtype = mt_dtype_is_half(own) ? own : t->result.as;
    long long longest = mt_backend_longest_axis(backend, node, dtype);
    if (!tap->ran || (longest && tap->longest_spatial_axis <= longest))
        return NULL;
    return longest ? mt_arena_printf(t->lasting, "its kernel is wrong along an axis of over %lld", longest)
                   : "it is known to have no kernel that works";
}

/* The shadow can run them, but the back end could not. */
static void fail_as_predicted(mt_attempt *t)
{
    const mt_graph *graph = t->runnable.graph;
    mt_conduct *conduct = MT_NEW_ARRAY(t->scratch, mt_conduct, mt_graph_value_limit(graph));
    for (size_t i = t->shadow.failing.count; i-- > 0;) {
        const mt_node *node = mt_graph_node(graph, t->shadow.failing.items[i]);
        const char *complaint = predicted_complaint(t, node);
        if (!complaint)
            continue;
        conduct[node->outputs[0]] = (mt_conduct){MT_KERNEL_FAILS, INFINITY, true, complaint};
        t->conduct = conduct;
        t->result.failure = mt_arena_printf(t->lasting, "On %s, %s fails.", t->shadow.rounding.backend->name,
                                            mt_node_label(t->scratch, graph, node));
    }
}

static mt_status trace_shadow(mt_attempt *t, bool abreast, mt_checkpoints *checkpoints, const char *activity,
                              mt_job_outcome *outcome, mt_error *err)
{
    const mt_measure_options *options = &t->baseline->options;
    mt_rounding rounding = {
        .on = true, .as = options->as, .backend = options->backend, .may_go_abreast = abreast};
    if (checkpoints)
        mt_checkpoints_prepare(checkpoints, &rounding);
    MT_TRY(mt_shadow_build(t->scratch, t->runnable.graph, rounding, t->stepping.runs, &t->shadow, err));
    mt_attempt_open_trace(t);
    mt_gauge_quantisers(t->scratch, &t->runnable, &t->trace, true);
    mt_status status = checkpoints ? mt_checkpoints_run(checkpoints, &t->trace, activity, outcome, err)
                                   : mt_trace_run(&t->trace, activity, outcome, err);
    const mt_job *job = &t->trace.job;
    t->result.stages = (mt_stage_counts){outcome->stages_run, job->first_stage * mt_job_run_count(job)};
    return status;
}

/* A run that stops takes those abreast of it along, so the samples before it are then run on their own.
 * That is done from the first stage, so that the probes show only what came before the stop. */
static mt_status run_shadow(mt_attempt *t, const char *activity, mt_job_outcome *outcome, mt_error *err)
{
    bool is_plain = t->baseline->steps->count == 1, abreast = t->samples.count > 1 && is_plain;
    mt_checkpoints *checkpoints = is_plain && !t->baseline->options.watch ? t->baseline->checkpoints : NULL;
    mt_status status = trace_shadow(t, abreast, checkpoints, activity, outcome, err);
    if (status == MT_ERR_RUNTIME &&
        (t->result.stages.reused || (abreast && outcome->last_probe && !outcome->lacked_time)))
        status = trace_shadow(t, false, NULL, activity, outcome, err);
    if (status == MT_OK && t->shadow.failing.count)
        fail_as_predicted(t);
    if (status != MT_ERR_RUNTIME || !outcome->last_probe)
        return status;
    t->result.failure = mt_arena_strdup(t->lasting, err->message);
    return MT_OK;
}

static mt_status run(mt_attempt *t, const char *activity, mt_error *err)
{
    MT_TRY(prepare(t, err));
    mt_job_outcome outcome = {0};
    MT_TRY((t->baseline->options.provider ? mt_device_run : run_shadow)(t, activity, &outcome, err));

    t->scope_ran = MT_NEW_ARRAY(t->scratch, bool, mt_graph_scope_limit(t->runnable.graph));
    t->values = MT_NEW_ARRAY(t->scratch, mt_measured *, mt_graph_value_limit(t->runnable.graph));
    describe_run(t, &outcome);
    note_overflowing_scores(t);
    read_taps(t);
    t->result.quantised = mt_read_quantisers(t->lasting, t->baseline, &t->runnable, &t->trace);
    mt_judge_outputs(t);
    for (size_t i = 0; i < t->shadow.failing.count; i++) { /* an output among them has just been judged */
        mt_measured *result =
            t->values[mt_graph_node(t->runnable.graph, t->shadow.failing.items[i])->outputs[0]];
        if (result)
            result->error = INFINITY;
    }
    if (t->baseline->options.provider)
        mt_device_note_gap(t);
    MT_TRY(mt_judge_fused(t, activity, err));
    weigh(t);
    find_firsts(t,
                mt_rank_values(t->scratch, t->lasting, &t->runnable, t->values, t->result.failure != NULL));
    fold_copies(t);
    t->result.culprits = mt_rank_nodes(t->lasting, &t->result);
    MT_TRY(mt_files_intact(mt_graph_source(t->result.graph)->files, err));
    if (t->baseline->options.dump)
        return mt_dump(t, t->baseline->options.dump, err);
    if (t->baseline->options.watch)
        mt_keep_watched(t);
    return MT_OK;
}

mt_status mt_reference_measure(const mt_reference *baseline, const mt_graph *graph, mt_id_list samples,
                               const char *activity, mt_measurement **out, mt_error *err)
{
    mt_scratch lasting, scratch;
    mt_attempt t = {.baseline = baseline, .samples = samples, .result.as = baseline->options.as};
    t.lasting = mt_scratch_open(&lasting);
    t.scratch = mt_scratch_open(&scratch);
    t.result.graph = mt_graph_owned_by(t.lasting, mt_graph_retain(graph));
    if (!samples.count) {
        t.samples = (mt_id_list){0};
        for (uint32_t i = 0; i < baseline->feeds.count; i++)
            MT_PUSH(t.scratch, t.samples, i);
    }
    mt_status status = run(&t, activity, err);
    mt_scratch_close(&scratch);
    if (status != MT_OK) {
        mt_scratch_close(&lasting);
        return status;
    }
    *out = mt_calloc(1, sizeof **out);
    **out = t.result;
    (*out)->arena = mt_scratch_keep(&lasting);
    return MT_OK;
}

void mt_measurement_free(mt_measurement *measurement)
{
    if (!measurement)
        return;
    mt_arena_free(&measurement->arena);
    free(measurement);
}
