/* The search has two halves: it widens until the tolerance is met, and then narrows back what it can. */
#include "passes/measure/tune/half/search.h"

#include "core/graph/order.h"

/* A device's roundings are other draws than the predicted ones, so its error differs by a tenth or so. */
static double tolerance_of(const mt_measure_options *measure)
{
    bool predicts_sums = measure->backend && measure->backend->narrow_sums && !measure->provider;
    return measure->goal.tolerance * (predicts_sums ? 0.85 : 1);
}

mt_status mt_search_half(mt_trials *trials, mt_error *err)
{
    mt_arena *arena = trials->arena;
    const mt_graph *graph = trials->graph;
    uint32_t limit = mt_graph_node_limit(graph);
    bool is_for_device = trials->options->measure.backend || trials->options->measure.provider;
    mt_tuner s = {
        .trials = trials,
        .arena = arena,
        .graph = graph,
        .options = trials->options,
        .tolerance = tolerance_of(&trials->options->measure),
        .order = mt_sort_graph(arena, graph),
        .keep = mt_keep_new(arena, graph),
        .pins = mt_keep_new(arena, graph),
        .stores_narrow = is_for_device,
        .costs = mt_costs_of_width(arena, graph, is_for_device),
        .is_precaution = MT_NEW_ARRAY(arena, bool, limit),
        .narrowed = MT_NEW_ARRAY(arena, bool, limit),
        .blame = MT_NEW_ARRAY(arena, double, limit),
        .proofs = MT_NEW_ARRAY(arena, const char *, limit),
    };
    MT_TRY(mt_tuner_start_pins(&s, err));
    MT_TRY(mt_tuner_try(&s, s.tolerance, &trials->result->narrow_error, err));
    if (s.seen->graph == graph) { /* there is nothing to narrow */
        if (!trials->accepted.plan)
            trials->result->wide_error = trials->result->narrow_error;
        return MT_OK;
    }
    MT_TRY(mt_tuner_widen(&s, err));
    if (!trials->accepted.plan)
        return MT_OK;
    MT_TRY(mt_tuner_narrow(&s, err));
    mt_tuner_give_reasons(&s, trials->accepted.plan);
    return mt_tuner_clamp_masks(&s, err);
}
