#include "passes/measure/calibrate.h"

#include <math.h>

/* A function's value has a copy for each call. */
static void add_copy(mt_observed *seen, const mt_tap *tap, mt_sum_seen sum)
{
    if (!seen->ran)
        *seen = (mt_observed){true, INFINITY, -INFINITY};
    seen->min = fmin(seen->min, tap->min);
    seen->max = fmax(seen->max, tap->max);
    seen->peak = fmax(seen->peak, mt_tap_peak(tap));
    double rms = mt_tap_rms(tap);
    seen->rms = seen->rms > 0 ? fmin(seen->rms, rms) : rms;
    seen->not_finite += tap->nan + tap->inf;
    seen->sum_peak = fmax(seen->sum_peak, sum.peak);
    seen->sum_terms = sum.terms > seen->sum_terms ? sum.terms : seen->sum_terms;
}

const mt_observed *mt_observed_by(mt_arena *arena, const mt_reference *run)
{
    mt_observed *seen = MT_NEW_ARRAY(arena, mt_observed, mt_graph_value_limit(run->model.source));
    for (size_t i = 0; i < run->model.copies.count; i++) {
        mt_value_copy pair = run->model.copies.items[i];
        if (run->trace.values[pair.copy].ran)
            add_copy(&seen[pair.original], &run->trace.values[pair.copy],
                     run->trace.job.sums[pair.copy].seen);
    }
    return seen;
}

mt_status mt_calibrate_by_running(mt_arena *arena, const mt_graph *graph, const mt_calibration *asked,
                                  const mt_observed **out, mt_error *err)
{
    if (asked->watches)
        return mt_calibrate_watches(arena, graph, asked, out, err);
    mt_scratch scratch;
    mt_reference run;
    mt_status status = mt_reference_open(
        mt_scratch_open(&scratch), graph, graph,
        &(mt_measure_options){.inputs.path = asked->inputs, .watch_sums = asked->sums}, &run, err);
    *out = status == MT_OK ? mt_observed_by(arena, &run) : NULL;
    mt_scratch_close(&scratch);
    return status;
}
