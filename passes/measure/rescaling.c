#include "passes/measure/rescaling.h"

#include "passes/measure/calibrate.h"

#include "passes/rewrites/rescale/advice.h"
#include "passes/rewrites/rescale/regions.h"

#include <math.h>

static mt_extent_sources sources_for(mt_dtype target, const mt_backend *backend, const char *provider,
                                     const mt_goal *goal)
{
    return (mt_extent_sources){target, backend ? backend : mt_backend_named(provider),
                               .headroom = goal->headroom >= 1 ? goal->headroom : MT_USUAL_HEADROOM};
}

/* ---- Fixes */

/* After an overflow the model's own numbers say little, so these are the reference's. */
static const mt_observed *observed_in(mt_arena *arena, const mt_measurement *measurement)
{
    mt_observed *seen = MT_NEW_ARRAY(arena, mt_observed, mt_graph_value_limit(measurement->graph));
    MT_EACH_VALUE (value, measurement->graph) {
        const mt_measured *measured = measurement->values[value->id];
        if (measured && isfinite(measured->reference_peak))
            seen[value->id] = (mt_observed){true, .peak = measured->reference_peak,
                                            .rms = measured->reference_rms, .sum_peak = measured->sum_peak};
    }
    return seen;
}

static const char *remedy(mt_arena *arena, const mt_measurement *measurement, mt_causes causes,
                          bool all_squares)
{
    mt_dtype target = measurement->values[causes.items[0].value->id]->rounded_to;
    if (!mt_dtype_is_half(target))
        return NULL;
    mt_extent_sources sources =
        sources_for(target, measurement->backend, measurement->provider, &measurement->goal);
    sources.seen = observed_in(arena, measurement);
    mt_rescale_advice advice = mt_rescale_advise(arena, measurement->graph, sources, all_squares);
    for (size_t i = 0; i < causes.count; i++)
        if (advice.mends[causes.items[i].value->id])
            return advice.line;
    return NULL;
}

const char *mt_remedy_rescale(mt_arena *arena, const mt_measurement *measurement, mt_causes causes)
{
    return remedy(arena, measurement, causes, false);
}

/* Only where that is another remedy. */
const char *mt_remedy_rescale_all(mt_arena *arena, const mt_measurement *measurement, mt_causes causes)
{
    size_t plain = mt_regions_find(arena, measurement->graph, false)->joints.count;
    return mt_regions_find(arena, measurement->graph, true)->joints.count != plain
               ? remedy(arena, measurement, causes, true)
               : NULL;
}

/* ---- Before a search */

static mt_status plan_rescaling(mt_arena *arena, const mt_reference *baseline, const mt_graph *graph,
                                mt_dtype target, mt_plan **out, mt_error *err)
{
    mt_measure_options options = baseline->options;
    mt_extent_sources sources = sources_for(target, options.backend, options.provider, &options.goal);
    bool needs_sums = sources.backend && sources.backend->narrow_sums;
    mt_reference own;
    if (baseline->model.source != graph || options.saved || (needs_sums && !options.watch_sums)) {
        options.saved = NULL;
        options.watch_sums = needs_sums;
        MT_TRY(mt_reference_open(arena, graph, graph, &options, &own, err));
        baseline = &own;
    }
    sources.seen = mt_observed_by(arena, baseline);
    mt_rescale_advice advice = mt_rescale_advise(arena, graph, sources, false);
    if (!advice.line)
        return MT_OK;
    mt_words words;
    MT_TRY(mt_words_split(arena, advice.line, &words, err));
    MT_TRY(mt_plan_from_words(graph, words.items + 1, words.count - 1, out, err));
    for (size_t i = 0; i < advice.moves.count; i++)
        MT_PUSH(&(*out)->arena, (*out)->notes,
                mt_arena_printf(&(*out)->arena, "Rescaled %s.", advice.moves.items[i]));
    return MT_OK;
}

mt_status mt_plan_rescaling(const mt_reference *baseline, const mt_graph *graph, mt_dtype target,
                            mt_plan **out, mt_error *err)
{
    mt_scratch scratch;
    *out = NULL;
    mt_status status = plan_rescaling(mt_scratch_open(&scratch), baseline, graph, target, out, err);
    mt_scratch_close(&scratch);
    return status;
}
