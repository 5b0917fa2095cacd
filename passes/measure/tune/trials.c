#include "passes/measure/tune/trials.h"

#include <math.h>

void mt_trial_drop(mt_trial *trial)
{
    mt_plan_free(trial->plan);
    mt_measurement_free(trial->measurement);
    *trial = (mt_trial){0};
}

static void move_trial(mt_trial *to, mt_trial *from)
{
    mt_trial_drop(to);
    *to = *from;
    *from = (mt_trial){0};
}

size_t mt_trials_left(const mt_trials *trials)
{
    return trials->last_run - trials->result->runs;
}

void mt_trials_accept(mt_trials *trials)
{
    move_trial(&trials->accepted, &trials->latest);
}

void mt_trials_retire(mt_trials *trials)
{
    const mt_measurement *latest = trials->latest.measurement, *closest = trials->closest.measurement;
    if (latest && !trials->latest.is_unsafe &&
        (!closest || (latest->score < closest->score && trials->latest.narrowness.narrow_nodes)))
        move_trial(&trials->closest, &trials->latest);
    mt_trial_drop(&trials->latest);
}

mt_status mt_trials_measure(mt_trials *trials, mt_error *err)
{
    const mt_measurement *best = trials->accepted.measurement;
    const char *activity = mt_arena_printf(
        trials->arena, "Tuning, run %zu of at most %zu%s", ++trials->result->runs, trials->options->most_runs,
        best ? mt_arena_printf(trials->arena, "; best %.2g", best->score) : "");
    mt_reference baseline = trials->baseline;
    baseline.checkpoints = trials->checkpoints;
    MT_TRY(mt_reference_measure(&baseline, trials->latest.plan->result, trials->samples, activity,
                                &trials->latest.measurement, err));
    const mt_measurement *measurement = trials->latest.measurement;
    trials->result->stages.run += measurement->stages.run;
    trials->result->stages.reused += measurement->stages.reused;
    if (isnan(measurement->score))
        return mt_fail(err, MT_ERR_MODEL, "%s: no output holds numbers that could be compared by %s",
                       measurement->by_sample[measurement->worst_sample].name,
                       mt_metric_name(measurement->goal.metric));
    return MT_OK;
}
