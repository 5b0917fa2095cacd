#include "tui/commands/verdict.h"

#include "core/graph/query.h"
#include "passes/measure/caveats.h"
#include "passes/measure/proof.h"
#include "tui/commands/measuring.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>

enum { MOST_OUTPUTS_SHOWN = 5, MOST_STEPS_SHOWN = 16 };

const char *mt_metric_words(mt_metric metric)
{
    static const char *const words[] = {[MT_METRIC_L2] = "error",
                                        [MT_METRIC_MAX] = "largest error",
                                        [MT_METRIC_KL] = "KL divergence",
                                        [MT_METRIC_TOP1] = "share of changed top-1"};
    return words[metric];
}

/* ---- Outputs */

static const char *figure(const mt_call *call, double number, int decimals)
{
    return isnan(number) ? "-" : mt_arena_printf(call->arena, "%.*f", decimals, number);
}

static double agreement(const mt_comparison *comparison)
{
    return comparison->reshaped ? 0 : 1 - mt_comparison_score(comparison, MT_METRIC_TOP1);
}

static void json_metrics(json_t *object, const mt_output_result *result)
{
    mt_json_bool(object, "judged", result->judged);
    mt_json_figure(object, "max_error", mt_comparison_score(&result->all, MT_METRIC_MAX));
    mt_json_figure(object, "cosine", mt_comparison_cosine(&result->all));
    mt_json_figure(object, "sqnr", mt_comparison_sqnr(&result->all));
    mt_json_figure(object, "kl", mt_comparison_score(&result->all, MT_METRIC_KL));
    mt_json_figure(object, "top1", agreement(&result->all));
    if (!result->channels.indices.count) {
        mt_json_null(object, "off_channels");
        return;
    }
    json_t *channels = mt_json_object(object, "off_channels");
    mt_json_int(channels, "axis", result->channels.axis);
    mt_json_number(channels, "error", result->channels.error);
    json_t *indices = mt_json_array(channels, "indices");
    for (size_t i = 0; indices && i < result->channels.indices.count; i++)
        mt_json_count(indices, NULL, result->channels.indices.items[i]);
}

static void metrics_row(const mt_call *call, mt_table *table, const mt_value *output,
                        const mt_measured *measured, const mt_comparison *all)
{
    mt_table_row(
        table, "%s\t%s\t%s\t%s\t%s\t%s\t%s", output->name, mt_shape_text(call->arena, measured->shape),
        mt_error_text(mt_comparison_score(all, MT_METRIC_MAX), true).chars,
        figure(call, mt_comparison_cosine(all), 6), figure(call, mt_comparison_sqnr(all), 1),
        mt_error_text(mt_comparison_score(all, MT_METRIC_KL), true).chars, figure(call, agreement(all), 4));
}

static void show_outputs(const mt_call *call, const mt_measurement *measurement)
{
    json_t *list = mt_json_array(call->reply->json, "outputs");
    mt_table table = {.reply = call->reply, .right = MT_MEASURED_RIGHT};
    mt_table metrics = {.reply = call->reply, .right = MT_MEASURED_RIGHT};
    mt_table_row(&table, MT_MEASURED_HEADING, "Output");
    mt_table_row(&metrics, "Output\tShape\tMax error\tCosine\tSQNR dB\tKL\tTop-1");
    size_t judged = 0, hidden = 0;
    bool worst_shown = false;
    for (size_t i = 0; i < measurement->outputs.count; i++) {
        const mt_value *output = mt_graph_value(measurement->graph, measurement->outputs.items[i]);
        const mt_output_result *result = &measurement->output_results[i];
        json_metrics(mt_json_measured(call->arena, list, measurement, output), result);
        if (!result->judged)
            continue;
        double error = mt_comparison_score(&result->all, MT_METRIC_L2);
        bool is_worst = !worst_shown && error == measurement->output_error;
        worst_shown |= is_worst;
        if (judged++ >= MOST_OUTPUTS_SHOWN && !is_worst) {
            hidden++;
            continue;
        }
        mt_measured_row(&table, measurement, output);
        if (error > 0 && isfinite(error) && measurement->values[output->id])
            metrics_row(call, &metrics, output, measurement->values[output->id], &result->all);
    }
    mt_say_blank(call->reply);
    mt_table_end(&table);
    if (hidden)
        mt_say(call->reply, "and %zu more, none worse", hidden);
    if (judged < measurement->outputs.count)
        mt_say(call->reply, "%zu other output%s not judged.", measurement->outputs.count - judged,
               measurement->outputs.count - judged == 1 ? " is" : "s are");
    if (metrics.rows.count > 1) {
        mt_say_blank(call->reply);
        mt_table_end(&metrics);
    }
    json_t *missing = mt_json_array(call->reply->json, "missing_outputs");
    for (size_t i = 0; i < measurement->missing_outputs.count; i++)
        mt_json_text(missing, NULL, measurement->missing_outputs.items[i]);
}

/* ---- Samples and steps */

static void show_samples(const mt_call *call, const mt_measurement *measurement)
{
    json_t *json = call->reply->json, *list = mt_json_array(json, "by_sample");
    for (size_t i = 0; list && i < measurement->samples; i++) {
        json_t *object = mt_json_object(list, NULL);
        mt_json_text(object, "name", measurement->by_sample[i].name);
        mt_json_figure(object, "error", measurement->by_sample[i].error);
        mt_json_figure(object, "score", measurement->by_sample[i].score);
    }
    const mt_sample_result *worst = &measurement->by_sample[measurement->worst_sample];
    mt_json_text(json, "worst_sample", worst->name);
    mt_json_text(json, "metric", mt_metric_name(measurement->goal.metric));
    mt_json_figure(json, "score", measurement->score);
    if (measurement->samples < 2 || worst->score == 0)
        return;
    mt_say_blank(call->reply);
    if (isnan(worst->score))
        mt_say(call->reply, "Nothing could be compared for the sample %s.", worst->name);
    else
        mt_say(call->reply, "Worst of %zu samples: %s, where the %s is %.2g.", measurement->samples,
               worst->name, mt_metric_words(measurement->goal.metric), worst->score);
}

static void json_token(json_t *object, const char *key, int64_t token)
{
    if (token >= 0)
        mt_json_int(object, key, token);
    else
        mt_json_null(object, key);
}

static const char *token_text(const mt_call *call, int64_t token)
{
    return token >= 0 ? mt_arena_printf(call->arena, "%" PRId64, token) : "none";
}

static void show_first_change(const mt_call *call, const mt_measurement *measurement)
{
    size_t first = measurement->first_changed_step;
    json_token(call->reply->json, "first_changed_step",
               first < measurement->step_count ? (int64_t)first : -1);
    if (!measurement->decodes)
        return;
    const char *sample = measurement->by_sample[measurement->text_sample].name;
    mt_json_text(call->reply->json, "token_sample", sample);
    mt_json_count(call->reply->json, "token_row", measurement->text_row);
    if (first == measurement->step_count) {
        mt_say(call->reply, "The model picks the reference's token at every step.");
        return;
    }
    mt_say(call->reply,
           "The first token that differs is at step %zu%s%s%s: %s, where the reference picks %s.", first,
           measurement->samples > 1 ? " of " : "", measurement->samples > 1 ? sample : "",
           measurement->text_row ? mt_arena_printf(call->arena, ", row %zu", measurement->text_row) : "",
           token_text(call, measurement->steps[first].token),
           token_text(call, measurement->steps[first].reference_token));
}

/* Of many steps, the table shows a spread, with the last, the worst and the first that changes. */
static void show_steps(const mt_call *call, const mt_measurement *measurement)
{
    size_t count = measurement->step_count, worst = 0;
    size_t every = mt_args_has(call->args, "--all") ? 1 : (count + MOST_STEPS_SHOWN - 1) / MOST_STEPS_SHOWN;
    for (size_t i = 0; i < count; i++)
        if (measurement->steps[i].error > measurement->steps[worst].error)
            worst = i;
    json_t *list = mt_json_array(call->reply->json, "steps");
    mt_table table = {.reply = call->reply, .right = 0xf};
    mt_table_row(&table, measurement->decodes ? "Step\tError\tToken\tReference's" : "Step\tError");
    for (size_t i = 0; i < count; i++) {
        const mt_step_result *step = &measurement->steps[i];
        json_t *object = mt_json_object(list, NULL);
        mt_json_figure(object, "error", step->error);
        if (measurement->decodes) {
            json_token(object, "token", step->token);
            json_token(object, "reference_token", step->reference_token);
        }
        if (i % every && i + 1 < count && i != worst && i != measurement->first_changed_step)
            continue;
        if (measurement->decodes)
            mt_table_row(&table, "%zu\t%s\t%s\t%s", i, mt_error_text(step->error, true).chars,
                         token_text(call, step->token), token_text(call, step->reference_token));
        else
            mt_table_row(&table, "%zu\t%s", i, mt_error_text(step->error, true).chars);
    }
    mt_say_blank(call->reply);
    mt_table_end(&table);
    show_first_change(call, measurement);
}

/* ---- What is known of the f16 values */

typedef struct {
    const mt_call *call;
    const mt_measurement *measurement;
} fits;

static mt_status show_fits(void *context, mt_error *err)
{
    (void)err;
    const mt_call *call = ((fits *)context)->call;
    const mt_measurement *measurement = ((fits *)context)->measurement;
    const mt_graph *graph = measurement->graph;
    mt_bound_table *table = NULL;
    size_t counts[MT_PROOF_COUNT] = {0};
    MT_EACH_VALUE (value, graph) {
        mt_dtype dtype = mt_compute_type_of(value);
        if (value->tensor || (dtype != MT_F16 && (dtype != MT_F32 || measurement->as != MT_F16)))
            continue;
        if (!table)
            mt_arena_own(call->arena, free, table = mt_bound_table_make(graph));
        counts[mt_proof_of(table, value->id, measurement->values[value->id])]++;
    }
    if (!table)
        return MT_OK;
    json_t *json = mt_json_object(call->reply->json, "fit");
    mt_text text = {.arena = call->arena};
    for (mt_proof fit = MT_PROOF_PROVED; fit < MT_PROOF_COUNT; fit++) {
        mt_json_count(json, mt_proof_name(fit), counts[fit]);
        if (counts[fit])
            mt_text_printf(&text, "%s%zu %s", text.length ? ", " : "", counts[fit], mt_proof_words(fit));
    }
    mt_say_blank(call->reply);
    mt_say(call->reply, "Values in f16: %s.", mt_text_string(&text));
    return MT_OK;
}

void mt_reply_outputs(const mt_call *call, const mt_measurement *measurement)
{
    show_outputs(call, measurement);
    show_samples(call, measurement);
    if (measurement->steps)
        show_steps(call, measurement);
    mt_error ignored;
    mt_status status = mt_guard(show_fits, &(fits){call, measurement}, &ignored);
    if (status != MT_ERR_CANCELLED) /* what was stopped is still reported, without the bounds */
        (void)mt_rethrow(status);
}

/* ---- The gate */

void mt_reply_caveats(const mt_call *call, const mt_measurement *measurement)
{
    mt_words caveats = mt_caveats_of(call->arena, measurement);
    json_t *list = mt_json_array(call->reply->json, "caveats");
    for (size_t i = 0; i < caveats.count && mt_goal_is_met(&measurement->goal, measurement->score); i++) {
        mt_say(call->reply, "%s", caveats.items[i]);
        mt_json_text(list, NULL, caveats.items[i]);
    }
}

void mt_reply_gate(const mt_call *call, const mt_measurement *measurement)
{
    const mt_goal *goal = &measurement->goal;
    const char *words = mt_metric_words(goal->metric);
    size_t missed = 0;
    for (size_t i = 0; i < measurement->samples; i++)
        missed += !mt_goal_is_met(goal, measurement->by_sample[i].score);
    bool is_empty = mt_outputs_are_empty(measurement);
    bool met = mt_goal_is_met(goal, measurement->score) && !is_empty, lacks_output = false;
    for (size_t i = 0; i < measurement->missing_outputs.count; i++)
        lacks_output |= mt_goal_judges(call->arena, goal, measurement->missing_outputs.items[i], false);
    mt_json_bool(call->reply->json, "met", met);
    mt_json_number(call->reply->json, "tolerance", goal->tolerance);
    call->reply->negative = !met;

    const char *reason;
    if (measurement->failure)
        reason = "the model does not run to its end";
    else if (lacks_output)
        reason = "the model lacks an output of the reference (--output chooses those to judge)";
    else if (isnan(measurement->score) || is_empty)
        reason = mt_arena_printf(call->arena, "there were no numbers to take the %s from", words);
    else if (measurement->samples == 1)
        reason = mt_arena_printf(call->arena, "the %s is %.2g", words, measurement->score);
    else
        reason = mt_arena_printf(call->arena, "%zu of %zu samples miss it, and the worst one's %s is %.2g",
                                 missed, measurement->samples, words, measurement->score);
    mt_say_blank(call->reply);
    mt_say(call->reply, "The tolerance of %g is %smet: %s.", goal->tolerance, met ? "" : "NOT ", reason);
    mt_reply_caveats(call, measurement);
}
