/* The verdict: each output against the reference's, by sample and by step. */
#include "core/analysis/match.h"
#include "core/base/text.h"
#include "core/graph/query.h"
#include "core/graph/tensor_stats.h"
#include "passes/measure/attempt.h"

#include <math.h>

enum { MOST_RANGES_SHOWN = 4 };

/* ---- Which with which */

typedef struct {
    uint32_t *positions; /* by value of the reference: one more than its place among the outputs, or 0 */
    bool *claimed;       /* by its values */
} pairing;

/* By name, by what it was made from, or by its place. An output that was added may stand for an inner value.
 */
static const mt_kept *counterpart(const mt_attempt *t, pairing *p, const mt_value *output, size_t position)
{
    const mt_graph *reference = t->baseline->model.graph;
    const mt_scope *main = mt_graph_scope(reference, MT_MAIN);
    const mt_value *named = mt_graph_resolve(reference, MT_MAIN, output->name);
    mt_value_id match = t->matches[output->id];
    uint32_t found = named && p->positions[named->id] ? p->positions[named->id] : p->positions[match];
    if (!found && !match && main->output_count == mt_graph_scope(t->runnable.graph, MT_MAIN)->output_count)
        found = (uint32_t)position + 1;
    if (!found)
        return t->baseline->trace.values[match].kept.first;
    p->claimed[main->outputs[found - 1].value] = true;
    return t->baseline->trace.outputs[found - 1].first;
}

/* One that the user's own steps removed is not held against the model. */
static void find_missing(mt_attempt *t, pairing *p)
{
    const mt_graph *reference = t->baseline->model.graph;
    const mt_scope *main = mt_graph_scope(reference, MT_MAIN);
    mt_words missing = {0};
    for (size_t i = 0; i < main->output_count; i++) {
        const mt_value *output = mt_graph_value(reference, main->outputs[i].value);
        if (output && !p->claimed[output->id])
            MT_PUSH(t->lasting, missing, mt_arena_strdup(t->lasting, output->name));
        p->claimed[main->outputs[i].value] = true;
    }
    if (!missing.count)
        return;
    MT_PUSH(t->lasting, t->result.notes,
            mt_arena_printf(t->lasting, "Only the reference has the output%s %s.", mt_plural(missing.count),
                            mt_names_text(t->scratch, missing)));
    if (!mt_graphs_related(t->runnable.source, t->baseline->model.source))
        t->result.missing_outputs = missing;
}

static mt_output_result *pair_outputs(mt_attempt *t)
{
    const mt_graph *graph = t->runnable.graph, *reference = t->baseline->model.graph;
    pairing p = {MT_NEW_ARRAY(t->scratch, uint32_t, mt_graph_value_limit(reference)),
                 MT_NEW_ARRAY(t->scratch, bool, mt_graph_value_limit(reference))};
    const mt_scope *wanted = mt_graph_scope(reference, MT_MAIN), *main = mt_graph_scope(graph, MT_MAIN);
    for (uint32_t i = 0; i < wanted->output_count; i++)
        p.positions[wanted->outputs[i].value] = wanted->outputs[i].value ? i + 1 : 0;

    const bool *is_state = mt_state_outputs(t->scratch, graph, &t->stepping);
    bool *listed = MT_NEW_ARRAY(t->scratch, bool, mt_graph_value_limit(t->result.graph));
    mt_output_result *results = MT_NEW_ARRAY(t->lasting, mt_output_result, main->output_count);
    t->pairs = MT_NEW_ARRAY(t->scratch, mt_output_pair, main->output_count);
    for (size_t i = 0; i < main->output_count; i++) {
        const mt_value *output = mt_graph_value(graph, main->outputs[i].value);
        mt_value_id id = mt_graph_scope(t->result.graph, MT_MAIN)->outputs[i].value;
        const mt_kept *want = output ? counterpart(t, &p, output, i) : NULL;
        if (!output || listed[id])
            continue;
        listed[id] = true;
        t->pairs[t->result.outputs.count] = (mt_output_pair){output->id, t->trace.outputs[i].first, want};
        results[t->result.outputs.count].is_state = is_state[i];
        MT_PUSH(t->lasting, t->result.outputs, id);
    }
    find_missing(t, &p);
    return results;
}

/* ---- One output */

static size_t run_at(const mt_attempt *t, size_t index)
{
    size_t steps = t->result.step_count;
    return t->samples.items[index / steps] * steps + index % steps;
}

static bool is_of(const mt_kept *kept, size_t run)
{
    return kept && kept->run == run;
}

/* Moves the pair past the run. `may_lack`: the reference need not have what the model gives. */
static mt_comparison compare_run(mt_attempt *t, mt_output_pair *pair, size_t run, bool may_lack,
                                 mt_channel_errors *channels)
{
    mt_comparison all = {0};
    pair->got = mt_kept_from(pair->got, run);
    pair->want = mt_kept_from(pair->want, run);
    for (; is_of(pair->got, run) && is_of(pair->want, run);
         pair->got = pair->got->next, pair->want = pair->want->next) {
        mt_comparison part = mt_compare_tensors(&pair->got->tensor, &pair->want->tensor);
        mt_measured *measured = t->values[pair->value];
        if (part.reshaped && measured && measured->lengths.own == measured->lengths.reference)
            measured->lengths = (mt_lengths){pair->got->tensor.count, pair->want->tensor.count};
        if (channels && !part.reshaped)
            mt_channels_add(t->scratch, channels, &pair->got->tensor, &pair->want->tensor);
        mt_comparison_merge(&all, &part);
    }
    all.reshaped |= is_of(pair->want, run) || (is_of(pair->got, run) && !may_lack);
    return all;
}

/* For an output that no probe saw: integers, a sequence or a constant. */
static mt_measured *survey(mt_attempt *t, const mt_kept *first)
{
    mt_range range = mt_range_empty();
    bool varies = false;
    for (const mt_kept *kept = first; kept; kept = kept->next) {
        const mt_tensor *tensor = &kept->tensor;
        mt_range part = mt_tensor_read_range(tensor);
        range.count += part.count;
        range.nan += part.nan;
        range.inf += part.inf;
        range.min = fmin(range.min, part.min);
        range.max = fmax(range.max, part.max);
        varies |= tensor->rank != first->tensor.rank;
        for (size_t i = 0; i < tensor->rank && !varies; i++)
            varies = tensor->dims[i] != first->tensor.dims[i];
    }
    mt_measured *measured = MT_NEW(t->lasting, mt_measured);
    *measured = (mt_measured){
        .error = NAN,
        .min = range.min,
        .max = range.max,
        .count = range.count,
        .nan = range.nan,
        .inf = range.inf,
        .reference_peak = NAN,
        .shape = mt_shape_as_run(t->lasting, first->tensor.dtype, first->tensor.rank, first->tensor.dims),
        .shape_varies = varies,
    };
    return measured;
}

/* "4-83" or "0, 2, 5-7, ..." */
static const char *index_ranges(mt_arena *arena, mt_id_list indices)
{
    mt_text text = {.arena = arena};
    for (size_t i = 0, shown = 0; i < indices.count; i++, shown++) {
        if (shown == MOST_RANGES_SHOWN) {
            mt_text_add(&text, ", ...");
            break;
        }
        size_t start = i;
        while (i + 1 < indices.count && indices.items[i + 1] == indices.items[i] + 1)
            i++;
        mt_text_printf(&text, "%s%u", shown ? ", " : "", (unsigned)indices.items[start]);
        if (i > start)
            mt_text_printf(&text, "-%u", (unsigned)indices.items[i]);
    }
    return mt_text_string(&text);
}

static void note_channels(mt_attempt *t, const mt_value *output, const mt_off_channels *off)
{
    const mt_graph *graph = t->runnable.graph;
    const mt_node *maker = mt_value_producer(graph, mt_skip_back(graph, output, MT_KEEPS_ALL));
    mt_text note = {.arena = t->lasting};
    mt_text_printf(&note,
                   "The large channels of '%s' hide that %zu of its %zu (%s on axis %d) %s off by %.2g.",
                   output->name, off->indices.count, off->size, index_ranges(t->scratch, off->indices),
                   (int)off->axis, off->indices.count == 1 ? "is" : "are", off->error);
    if (maker)
        mt_text_printf(&note, " It comes from %s.", mt_node_label(t->scratch, graph, maker));
    MT_PUSH(t->lasting, t->result.notes, mt_text_string(&note));
}

static void judge_output(mt_attempt *t, mt_output_pair pair, mt_output_result *result)
{
    const mt_value *output = mt_graph_value(t->runnable.graph, pair.value);
    size_t runs = t->samples.count * t->result.step_count;
    bool may_lack = t->baseline->options.saved || !output->type || output->type->kind == MT_TENSOR;
    if (!t->values[output->id] && pair.got)
        t->values[output->id] = survey(t, pair.got);

    mt_channel_errors channels = {0};
    mt_comparison *by_run = MT_NEW_ARRAY(t->lasting, mt_comparison, runs);
    for (size_t i = 0; i < runs; i++) {
        by_run[i] = compare_run(t, &pair, run_at(t, i), may_lack, result->is_state ? NULL : &channels);
        if (!t->baseline->options.part.last_step || i + 1 == runs)
            mt_comparison_merge(&result->all, &by_run[i]);
    }
    result->by_run = by_run;
    result->judged = mt_goal_judges(t->scratch, &t->result.goal, output->name, result->is_state);
    double error = mt_comparison_score(&result->all, MT_METRIC_L2);
    if (error <= MT_BAD_ERROR)
        result->channels = mt_channels_off(t->lasting, &channels);
    if (result->channels.indices.count && result->judged)
        note_channels(t, output, &result->channels);

    mt_measured *measured = t->values[output->id];
    if (!measured)
        return;
    measured->error = error;
    measured->exact = true;
    measured->reshaped = result->all.reshaped && !t->result.failure;
    measured->passed_over = !result->judged;
    if (result->all.compared && isnan(measured->reference_peak))
        measured->reference_peak = result->all.sums.peak;
    if (result->all.compared)
        measured->reference_rms = mt_reference_rms(result->all.sums);
}

/* ---- Samples and steps */

static void judge_samples(mt_attempt *t)
{
    mt_measurement *result = &t->result;
    mt_sample_result *samples = MT_NEW_ARRAY(t->lasting, mt_sample_result, t->samples.count);
    result->by_sample = samples;
    result->samples = t->samples.count;
    for (size_t s = 0; s < t->samples.count; s++) {
        samples[s] = (mt_sample_result){
            .name = mt_arena_strdup(t->lasting, t->baseline->feeds.items[t->samples.items[s]].source),
            .index = t->samples.items[s],
            .error = NAN,
            .score = mt_goal_score(&result->goal, result, s),
        };
        for (size_t step = 0; step < result->step_count; step++)
            samples[s].error = fmax(samples[s].error, mt_run_error(result, s, step, true));
        if (mt_score_is_worse(samples[s].score, samples[result->worst_sample].score))
            result->worst_sample = s;
    }
    result->score = result->failure ? INFINITY : samples[result->worst_sample].score;
}

double mt_run_error(const mt_measurement *measurement, size_t sample, size_t step, bool with_state)
{
    double worst = NAN;
    for (size_t i = 0; i < measurement->outputs.count; i++) {
        const mt_output_result *output = &measurement->output_results[i];
        if (output->judged && (with_state || !output->is_state))
            worst = fmax(worst, mt_comparison_score(&output->by_run[sample * measurement->step_count + step],
                                                    MT_METRIC_L2));
    }
    return worst;
}

/* Sets the tokens of one text in `steps`, and gives the first step at which they differ, or their count. */
static size_t follow_text(const mt_attempt *t, size_t sample, size_t row, mt_step_result *steps)
{
    const mt_reference *baseline = t->baseline;
    const mt_kept *got = t->trace.outputs[t->stepping.logits].first;
    const mt_kept *want = baseline->trace.outputs[baseline->trace.logits].first;
    size_t count = t->result.step_count, changed = count;
    for (size_t step = 0; step < count; step++) {
        size_t run = run_at(t, sample * count + step), rows = mt_steps_rows(baseline->steps, run);
        got = mt_kept_from(got, run);
        want = mt_kept_from(want, run);
        steps[step].token = is_of(got, run) ? mt_greedy_token(&got->tensor, row, rows) : -1;
        steps[step].reference_token = is_of(want, run) ? mt_greedy_token(&want->tensor, row, rows) : -1;
        if (steps[step].token != steps[step].reference_token && changed == count)
            changed = step;
    }
    return changed;
}

static void judge_steps(mt_attempt *t)
{
    mt_measurement *result = &t->result;
    size_t count = result->step_count;
    mt_step_result *steps = MT_NEW_ARRAY(t->lasting, mt_step_result, count);
    result->steps = steps;
    result->decodes = t->baseline->steps->decodes;
    for (size_t step = 0; step < count; step++) {
        steps[step].error = NAN;
        for (size_t s = 0; s < t->samples.count; s++)
            steps[step].error = fmax(steps[step].error, mt_run_error(result, s, step, !result->decodes));
    }
    result->first_changed_step = count;
    result->text_sample = result->worst_sample;
    for (size_t s = 0; s < t->samples.count && result->decodes; s++) {
        for (size_t row = 0; row < mt_steps_rows(t->baseline->steps, run_at(t, s * count)); row++) {
            size_t changed = follow_text(t, s, row, steps);
            if (changed < result->first_changed_step) {
                result->first_changed_step = changed;
                result->text_sample = s;
                result->text_row = row;
            }
        }
    }
    if (result->decodes)
        follow_text(t, result->text_sample, result->text_row, steps);
}

void mt_judge_outputs(mt_attempt *t)
{
    mt_measurement *result = &t->result;
    mt_output_result *outputs = pair_outputs(t);
    result->output_results = outputs;
    result->output_error = result->failure ? INFINITY : NAN;
    mt_words uncompared = {0};
    for (size_t i = 0; i < result->outputs.count; i++) {
        judge_output(t, t->pairs[i], &outputs[i]);
        double error = mt_comparison_score(&outputs[i].all, MT_METRIC_L2);
        if (outputs[i].judged)
            result->output_error = fmax(result->output_error, error);
        if (outputs[i].judged && isnan(error))
            MT_PUSH(t->scratch, uncompared, mt_graph_value(result->graph, result->outputs.items[i])->name);
    }
    if (uncompared.count)
        MT_PUSH(
            t->lasting, result->notes,
            mt_arena_printf(t->lasting, "Not compared, as the reference has no finite numbers for %s: %s.",
                            uncompared.count == 1 ? "it" : "them", mt_names_text(t->scratch, uncompared)));
    judge_samples(t);
    if (t->baseline->options.steps)
        judge_steps(t);
}
