/* A search sees some of the samples, and its result is then measured on all. If one that was held back
 * misses, the search runs again on all of them. */
#include "passes/measure/tune/tune.h"

#include "passes/measure/tune/repair/widened.h"
#include "passes/measure/tune/rescaled.h"
#include "passes/measure/tune/trials.h"
#include "passes/sequence.h"

#include <math.h>

enum {
    HELD_BACK_PART = 4, /* one sample in so many */
    RESERVED_PART = 3,  /* one run in so many is for the check and a second search */
};

typedef struct {
    mt_trials trials;
    const mt_graph *reference;
    mt_id_list held_back;
    mt_trial chosen;
    mt_plan *preparation; /* on whose result the trials are, or NULL */
} tuner;

static void drop_trials(void *context)
{
    tuner *t = context;
    mt_trial_drop(&t->trials.latest);
    mt_trial_drop(&t->trials.accepted);
    mt_trial_drop(&t->trials.closest);
    mt_trial_drop(&t->chosen);
    mt_plan_free(t->preparation);
}

/* A spread, since neighbouring samples tend to be alike. */
static void divide_samples(tuner *t, bool holds_back)
{
    mt_trials *trials = &t->trials;
    size_t count = trials->baseline.feeds.count, most_runs = trials->options->most_runs;
    trials->samples.count = t->held_back.count = 0;
    for (uint32_t i = 0; i < count; i++) {
        if (holds_back && i && (count - 1 - i) % HELD_BACK_PART == 0)
            MT_PUSH(trials->arena, t->held_back, i);
        else
            MT_PUSH(trials->arena, trials->samples, i);
    }
    size_t reserve = most_runs / RESERVED_PART;
    reserve = reserve > MT_TUNE_FEWEST_RUNS ? reserve : MT_TUNE_FEWEST_RUNS;
    trials->last_run = most_runs - (t->held_back.count ? reserve : 0);

    /* Another input is worse than all of n samples one time in n + 1, so fewer samples need more margin. */
    double seen = (double)trials->samples.count;
    trials->aim = trials->options->measure.goal.tolerance * seen / (seen + 1);
}

static mt_status run_search(void *context, mt_error *err)
{
    tuner *t = context;
    if (t->trials.options->format)
        return mt_search_mixed(&t->trials, err);
    bool repairs = t->trials.options->original && !t->preparation;
    return (repairs ? mt_search_repair : mt_search_half)(&t->trials, err);
}

/* A second search that is stopped before it finds anything leaves the first one's choice. */
static mt_status search(tuner *t, mt_error *err)
{
    mt_trials *trials = &t->trials;
    mt_tuning *result = trials->result;
    mt_status status = mt_guard(run_search, t, err);
    result->stopped = status == MT_ERR_CANCELLED;
    mt_trials_retire(trials);
    bool found = trials->accepted.plan || (trials->closest.plan && !(result->stopped && t->chosen.plan));
    if (status != MT_OK && !(result->stopped && (found || t->chosen.plan)))
        return status;
    if (!found)
        return MT_OK;

    result->met = trials->accepted.plan && !trials->accepted.is_pointless;
    mt_trial *best = result->met || !trials->closest.plan ? &trials->accepted : &trials->closest;
    mt_trial_drop(&t->chosen);
    t->chosen = *best;
    *best = (mt_trial){0};
    mt_trial_drop(&trials->accepted);
    mt_trial_drop(&trials->closest);
    result->searched_score = t->chosen.measurement->score;
    result->aim = trials->aim;
    return MT_OK;
}

static mt_status measure_all_samples(void *context, mt_error *err)
{
    tuner *t = context;
    mt_measurement *all;
    const char *activity = t->held_back.count ? "Checking the held-back samples" : "Checking the result";
    MT_TRY(mt_reference_measure(&t->trials.baseline, t->chosen.plan->result, (mt_id_list){0}, activity, &all,
                                err));
    mt_measurement_free(t->chosen.measurement);
    t->chosen.measurement = all;
    return MT_OK;
}

/* The verdict comes from one run of the whole model on all samples, which the chosen trial may have been. */
static mt_status check(tuner *t, mt_error *err)
{
    mt_tuning *result = t->trials.result;
    if (!t->held_back.count && !t->chosen.measurement->stages.reused)
        return MT_OK;
    mt_status status = mt_guard(measure_all_samples, t, err);
    if (status == MT_ERR_CANCELLED) {
        result->stopped = true;
        result->met = false;
        return MT_OK;
    }
    MT_TRY(status);
    const mt_measurement *all = t->chosen.measurement;
    result->held_back.measured = t->held_back.count > 0;
    result->runs += result->held_back.measured;
    for (size_t i = 0; i < t->held_back.count; i++)
        if (mt_score_is_worse(all->by_sample[t->held_back.items[i]].score, result->held_back.score))
            result->held_back.score = all->by_sample[t->held_back.items[i]].score;
    result->met &= t->trials.options->size ? isfinite(all->score) : mt_goal_is_met(&all->goal, all->score);
    return MT_OK;
}

static mt_status search_and_check(tuner *t, mt_error *err)
{
    mt_trials *trials = &t->trials;
    mt_tuning *result = trials->result;
    divide_samples(t, trials->options->most_runs / 2 >= MT_TUNE_FEWEST_RUNS);
    MT_TRY(search(t, err));
    bool was_met = result->met;
    MT_TRY(check(t, err));
    if (!t->held_back.count || result->met || !was_met || result->stopped)
        return MT_OK;
    result->held_back = (mt_held_back){.missed_with = t->chosen.measurement->score};
    result->ran_out = false;
    result->wide_error = NAN;
    divide_samples(t, false);
    MT_TRY(search(t, err));
    return check(t, err);
}

/* Makes *searched the sequence of both plans, which takes *preparation. */
static void put_first(mt_plan **preparation, mt_plan **searched)
{
    static const mt_pass title = {.name = "tune"};
    mt_plan *sequence = mt_sequence_begin((*preparation)->base, &title), *first = *preparation,
            *rest = *searched;
    *preparation = sequence; /* so that an unwind frees it */
    mt_sequence_add(sequence, first);
    *searched = NULL;
    mt_sequence_add(sequence, rest);
    *searched = sequence;
    *preparation = NULL;
}

static mt_status fill_result(tuner *t, mt_error *err)
{
    mt_trials *trials = &t->trials;
    mt_tuning *result = trials->result;
    MT_TRY(mt_reference_open(trials->arena, trials->graph, t->reference, &trials->options->measure,
                             &trials->baseline, err));
    trials->baseline.in_search = true;
    trials->checkpoints = mt_checkpoints_new(trials->arena, trials->graph);
    result->runs = 1;
    result->samples = trials->baseline.feeds.count;
    if (trials->options->to)
        MT_TRY(
            (trials->options->original ? mt_trials_widen : mt_trials_rescale)(trials, &t->preparation, err));
    result->rescaled = t->preparation && !trials->options->original;
    MT_TRY(search_and_check(t, err));
    if (result->met && mt_outputs_are_empty(t->chosen.measurement))
        return mt_fail(err, MT_ERR_MODEL,
                       "the outputs are empty on these inputs, so nothing could be compared");
    if (t->preparation)
        put_first(&t->preparation, &t->chosen.plan);
    for (size_t i = 0; i < t->held_back.count; i++)
        MT_PUSH(&t->chosen.measurement->arena, result->held_back.samples, t->held_back.items[i]);
    result->narrowness = t->chosen.narrowness;
    result->bytes = t->chosen.bytes;
    result->raised = t->chosen.raised;
    result->plan = t->chosen.plan;
    result->measurement = t->chosen.measurement;
    result->measurement->runs = result->runs;
    t->chosen = (mt_trial){0};
    return MT_OK;
}

static mt_status tune(void *context, mt_error *err)
{
    tuner *t = context;
    mt_scratch scratch;
    t->trials.arena = mt_scratch_open(&scratch);
    mt_cleanup cleanup;
    mt_cleanup_push(&cleanup, drop_trials, t);
    mt_status status = fill_result(t, err);
    mt_cleanup_pop(&cleanup, true);
    mt_scratch_close(&scratch);
    return status;
}

static mt_status tune_once(const mt_graph *graph, const mt_graph *reference, const mt_tune_options *options,
                           mt_tuning *out, mt_error *err)
{
    *out = (mt_tuning){.wide_error = NAN};
    tuner t = {.trials = {.graph = graph, .options = options, .result = out}, .reference = reference};
    return mt_guard(tune, &t, err);
}

static bool is_better(const mt_tuning *a, const mt_tuning *b)
{
    return a->met && (!b->met || (a->narrowness.narrow_weights >= b->narrowness.narrow_weights &&
                                  a->narrowness.narrow_nodes > b->narrowness.narrow_nodes));
}

/* A shift costs a region's faintest channels their digits. So if the search then misses or does not end, the
 * runs that are left go to the model as it was. */
mt_status mt_tune(const mt_graph *graph, const mt_graph *reference, const mt_tune_options *options,
                  mt_tuning *out, mt_error *err)
{
    MT_TRY(tune_once(graph, reference, options, out, err));
    if ((out->met && !out->ran_out) || out->stopped || !out->rescaled ||
        out->runs + MT_TUNE_FEWEST_RUNS > options->most_runs)
        return MT_OK;
    mt_tune_options plain = *options;
    plain.no_rescale = true;
    plain.most_runs -= out->runs;
    mt_tuning second;
    mt_status status = tune_once(graph, reference, &plain, &second, err);
    size_t runs = out->runs + second.runs;
    mt_stage_counts stages = {out->stages.run + second.stages.run, out->stages.reused + second.stages.reused};
    if (status == MT_OK && is_better(&second, out)) {
        mt_tuning first = *out;
        *out = second;
        second = first;
    }
    mt_measurement_free(second.measurement);
    mt_plan_free(second.plan);
    out->runs = out->measurement->runs = runs;
    out->stages = stages;
    out->stopped |= second.stopped || status == MT_ERR_CANCELLED;
    return MT_OK;
}
