#include "passes/measure/goal.h"

#include "core/base/suggestion.h"
#include "passes/measure/measure.h"
#include "passes/select.h"

#include <fnmatch.h>
#include <math.h>
#include <string.h>

static bool term_names(const char *term, const char *name)
{
    return strcmp(term, name) == 0 || fnmatch(term, name, 0) == 0;
}

mt_status mt_goal_check(mt_arena *arena, const mt_goal *goal, const mt_graph *graph, mt_error *err)
{
    const mt_scope *main = mt_graph_scope(graph, MT_MAIN);
    mt_words terms = goal->outputs ? mt_terms_split(arena, goal->outputs) : (mt_words){0};
    for (size_t t = 0; t < terms.count; t++) {
        mt_suggestion suggestion = {.typed = terms.items[t]};
        bool found = false;
        for (size_t i = 0; i < main->output_count && !found; i++) {
            const mt_value *output = mt_graph_value(graph, main->outputs[i].value);
            if (!output)
                continue;
            found = term_names(terms.items[t], output->name) || strcmp(goal->outputs, output->name) == 0;
            mt_suggestion_offer(&suggestion, output->name);
        }
        if (!found)
            return mt_fail(err, MT_ERR_USAGE, "--output: no output matches '%s'%s", terms.items[t],
                           mt_suggestion_text(&suggestion));
    }
    return MT_OK;
}

static bool is_over_rows(mt_metric metric)
{
    return metric == MT_METRIC_KL || metric == MT_METRIC_TOP1;
}

bool mt_goal_judges(mt_arena *arena, const mt_goal *goal, const char *output, bool is_state)
{
    if (!goal->outputs)
        return !is_state || !is_over_rows(goal->metric);
    mt_words terms = mt_terms_split(arena, goal->outputs);
    for (size_t i = 0; i < terms.count; i++)
        if (term_names(terms.items[i], output))
            return true;
    return strcmp(goal->outputs, output) == 0;
}

static double score_over(const mt_comparison *steps, size_t count, mt_metric metric)
{
    mt_comparison all = {0};
    double worst = NAN;
    for (size_t i = 0; i < count; i++) {
        mt_comparison_merge(&all, &steps[i]);
        worst = fmax(worst, mt_comparison_score(&steps[i], metric));
    }
    double score = is_over_rows(metric) ? mt_comparison_score(&all, metric) : worst;
    return isnan(score) && all.sums.broken ? INFINITY : score; /* NaN is wrong also where it has no rows */
}

double mt_goal_score(const mt_goal *goal, const mt_measurement *measurement, size_t sample)
{
    mt_scratch scratch;
    mt_arena *arena = mt_scratch_open(&scratch);
    size_t steps = measurement->step_count;
    double worst = NAN;
    for (size_t i = 0; i < measurement->outputs.count; i++) {
        const mt_output_result *output = &measurement->output_results[i];
        const char *name = mt_graph_value(measurement->graph, measurement->outputs.items[i])->name;
        if (mt_goal_judges(arena, goal, name, output->is_state))
            worst = fmax(worst, score_over(&output->by_run[sample * steps], steps, goal->metric));
    }
    for (size_t i = 0; i < measurement->missing_outputs.count; i++)
        if (mt_goal_judges(arena, goal, measurement->missing_outputs.items[i], false))
            worst = INFINITY;
    mt_scratch_close(&scratch);
    return worst;
}

bool mt_goal_is_met(const mt_goal *goal, double score)
{
    return score <= goal->tolerance;
}

bool mt_outputs_are_empty(const mt_measurement *measurement)
{
    mt_comparison all = {0};
    for (size_t i = 0; i < measurement->outputs.count; i++)
        if (measurement->output_results[i].judged)
            mt_comparison_merge(&all, &measurement->output_results[i].all);
    return mt_comparison_is_empty(&all);
}

bool mt_score_is_worse(double score, double than)
{
    return !isnan(than) && (isnan(score) || score > than);
}
