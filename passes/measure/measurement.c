/* One run with true rounding, and from what its probes saw a measurement. */
#include "core/base/progress.h"
#include "core/base/text.h"
#include "core/diff/compare.h"
#include "core/graph/query.h"
#include "core/graph/tensor_stats.h"
#include "passes/measure/inputs/feeds.h"
#include "passes/measure/reference.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

enum { MOST_INPUTS_SHOWN = 6 };

typedef struct {
    mt_arena *scratch, *lasting;
    const mt_reference *baseline;
    mt_rounding rounding;
    mt_runnable runnable;
    const mt_value_id *matches;
    mt_shadow shadow;
    mt_trace trace;
    bool histograms;
    bool *scope_ran;      /* by scope of the runnable graph */
    mt_measured **values; /* by its values */
    mt_measurement result;
} trial;

/* The reference's output that stands for the one at `position`, or NULL. */
static const mt_tap *reference_output(const trial *t, const uint32_t *positions, size_t position)
{
    const mt_scope *main = mt_graph_scope(t->runnable.graph, MT_MAIN);
    const mt_graph *reference = t->baseline->model.graph;
    const mt_value *output = mt_graph_value(t->runnable.graph, main->outputs[position].value);
    if (!output)
        return NULL;
    const mt_value *named = mt_graph_resolve(reference, MT_MAIN, output->name);
    uint32_t found = named && positions[named->id] ? positions[named->id] : positions[t->matches[output->id]];
    if (!found && !t->matches[output->id] &&
        mt_graph_scope(reference, MT_MAIN)->output_count == main->output_count)
        found = (uint32_t)position + 1;
    return found ? &t->baseline->trace.outputs[found - 1] : NULL;
}

static void aim_taps(trial *t)
{
    size_t count = t->shadow.probes.count;
    mt_stats *stats = t->histograms ? mt_shared_alloc(t->lasting, count, sizeof *stats) : NULL;
    for (size_t i = 0; i < count; i++) {
        mt_value_id id = t->shadow.probes.items[i].value;
        const mt_tap *reference = &t->baseline->trace.values[t->matches[id]];
        t->trace.values[id].reference = reference->ran ? reference : NULL;
        t->trace.values[id].stats = stats ? &stats[i] : NULL;
    }

    const mt_scope *main = mt_graph_scope(t->baseline->model.graph, MT_MAIN);
    uint32_t *positions = MT_NEW_ARRAY(t->scratch, uint32_t, mt_graph_value_limit(t->baseline->model.graph));
    for (uint32_t i = 0; i < main->output_count; i++)
        positions[main->outputs[i].value] = main->outputs[i].value ? i + 1 : 0;
    for (size_t i = 0; i < t->shadow.job.outputs.count; i++)
        t->trace.outputs[i].reference = reference_output(t, positions, i);
}

/* NaN and inf are counted over every element, so an error of inf is exact even where the rest is sampled. */
static void take_error(mt_measured *measured, const mt_tap *tap, bool whole_run)
{
    const mt_tap *reference = tap->reference;
    if (!reference || !tap->compared)
        return;
    bool broken = tap->error.broken ||
                  (tap->count <= reference->count && tap->nan + tap->inf > reference->nan + reference->inf);
    measured->reshaped = tap->reshaped || (whole_run && tap->count != reference->count);
    measured->error = broken || measured->reshaped ? INFINITY : mt_error_of(tap->error);
    measured->exact = isinf(measured->error) || !tap->sampled;
    measured->reference_peak = mt_tap_peak(reference);
    measured->reference_rms = mt_reference_rms(tap->error);
}

static mt_measured *read_tap(trial *t, const mt_tap *tap)
{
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
    };
    take_error(measured, tap, false);
    return measured;
}

static void read_taps(trial *t)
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
            t->values[value->id] = read_tap(t, &t->trace.values[value->id]);
    }
    const mt_scope *main = mt_graph_scope(graph, MT_MAIN);
    for (size_t i = 0; i < main->output_count; i++) {
        mt_value_id id = main->outputs[i].value;
        const mt_tap *tap = &t->trace.outputs[i];
        if (!tap->ran || !id)
            continue;
        if (!t->values[id])
            t->values[id] = read_tap(t, tap);
        take_error(t->values[id], tap, !t->result.failure);
    }
}

static bool was_read(const trial *t, const mt_value *weight)
{
    for (size_t i = 0; i < weight->use_count; i++)
        if (t->scope_ran[mt_graph_node(t->runnable.graph, weight->uses[i].node)->scope])
            return true;
    return weight->output_count && t->scope_ran[weight->scope];
}

static void weigh(trial *t)
{
    MT_EACH_VALUE (value, t->runnable.graph) {
        if (!value->tensor || t->values[value->id] || !t->runnable.originals[value->id] ||
            !mt_tensor_has_stats(value->tensor) || !was_read(t, value))
            continue;
        mt_progress("Comparing the weights", value->id, mt_graph_value_limit(t->runnable.graph));
        const mt_value *reference = mt_graph_value(t->baseline->model.graph, t->matches[value->id]);
        mt_dtype round_to = mt_rounding_of(&t->shadow, value, value->tensor->dtype);
        t->values[value->id] = MT_NEW(t->lasting, mt_measured);
        *t->values[value->id] =
            mt_measure_weight(value->tensor, round_to, reference ? reference->tensor : NULL,
                              t->histograms ? MT_NEW(t->lasting, mt_stats) : NULL);
    }
}

static void find_firsts(trial *t, mt_id_list order)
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
    return !b || isnan(b->error) || a->added_error > b->added_error ||
           (a->added_error == b->added_error && a->error > b->error);
}

static void fold_copies(trial *t)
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

static void judge_outputs(trial *t)
{
    mt_measurement *result = &t->result;
    const mt_scope *main = mt_graph_scope(result->graph, MT_MAIN);
    bool *listed = MT_NEW_ARRAY(t->scratch, bool, mt_graph_value_limit(result->graph));
    result->output_error = result->failure ? INFINITY : NAN;
    for (size_t i = 0; i < main->output_count; i++) {
        mt_value_id id = main->outputs[i].value;
        if (!id || listed[id])
            continue;
        listed[id] = true;
        MT_PUSH(t->lasting, result->outputs, id);
        if (result->values[id])
            result->output_error = fmax(result->output_error, result->values[id]->error);
    }
}

static void describe_run(trial *t)
{
    mt_measurement *result = &t->result;
    mt_arrays arrays = t->baseline->feeds.items[0].arrays;
    mt_text summary = {.arena = t->lasting};
    for (size_t i = 0; i < arrays.count && i < MOST_INPUTS_SHOWN; i++)
        mt_text_printf(&summary, "%s%s %s", i ? ", " : "", arrays.items[i].name,
                       strchr(mt_tensor_brief(t->scratch, arrays.items[i].tensor), '['));
    if (arrays.count > MOST_INPUTS_SHOWN)
        mt_text_printf(&summary, " and %zu more", arrays.count - MOST_INPUTS_SHOWN);
    result->input_summary = mt_text_string(&summary);
    result->runtime_version = mt_arena_strdup(t->lasting, t->baseline->outcome.version);
    result->made_up_inputs = t->baseline->made_up_inputs;
    result->samples = t->baseline->feeds.count;
    result->runs = 2;

    for (size_t i = 0; i < t->baseline->notes.count; i++)
        MT_PUSH(t->lasting, result->notes, mt_arena_strdup(t->lasting, t->baseline->notes.items[i]));
    if (t->shadow.guessed)
        MT_PUSH(t->lasting, result->notes,
                mt_arena_printf(t->lasting,
                                "The type of %zu value%s is unknown, and was taken from its node's input.",
                                t->shadow.guessed, mt_plural(t->shadow.guessed)));
}

static mt_status run(trial *t, const char *activity, mt_error *err)
{
    const mt_graph *graph = t->result.graph;
    if (graph == t->baseline->model.source)
        t->runnable = t->baseline->model;
    else
        MT_TRY(mt_make_runnable(t->scratch, graph, &t->runnable, err));
    MT_TRY(mt_shadow_build(t->scratch, t->runnable.graph, t->rounding, t->baseline->feeds, &t->shadow, err));
    t->matches = mt_match_values(t->scratch, &t->runnable, &t->baseline->model);
    t->trace = mt_trace_new(t->scratch, t->runnable.graph, &t->shadow, &t->baseline->trace);
    t->histograms = mt_graph_value_limit(t->runnable.graph) <= MT_MOST_HISTOGRAMS;
    aim_taps(t);

    mt_job_outcome outcome;
    mt_status status = mt_trace_run(&t->trace, activity, &outcome, err);
    if (status == MT_ERR_RUNTIME && outcome.last_probe)
        t->result.failure = mt_arena_strdup(t->lasting, err->message);
    else
        MT_TRY(status);

    t->scope_ran = MT_NEW_ARRAY(t->scratch, bool, mt_graph_scope_limit(t->runnable.graph));
    t->values = MT_NEW_ARRAY(t->scratch, mt_measured *, mt_graph_value_limit(t->runnable.graph));
    read_taps(t);
    weigh(t);
    find_firsts(t, mt_rank_values(t->scratch, t->runnable.graph, t->values, t->result.failure != NULL));
    fold_copies(t);
    judge_outputs(t);
    t->result.culprits = mt_rank_nodes(t->lasting, &t->result);
    describe_run(t);
    return mt_files_intact(mt_graph_source(graph)->files, err);
}

mt_status mt_reference_measure(const mt_reference *baseline, const mt_graph *graph, mt_dtype as,
                               const char *activity, mt_measurement **out, mt_error *err)
{
    mt_scratch lasting, scratch;
    trial t = {.baseline = baseline, .rounding = {.on = true, .as = as}, .result.as = as};
    t.lasting = mt_scratch_open(&lasting);
    t.scratch = mt_scratch_open(&scratch);
    t.result.graph = mt_graph_owned_by(t.lasting, mt_graph_retain(graph));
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
