/* The search has two halves: it widens until the tolerance is met, and then narrows back what it can. */
#include "passes/measure/tune/tune.h"

#include "core/graph/order.h"
#include "passes/measure/tune/search.h"

#include <math.h>

static void give_reasons(const mt_tuner *s, mt_plan *plan, bool with_proofs)
{
    for (size_t i = 0; i < plan->skipped.count; i++) {
        mt_site *site = &plan->skipped.items[i];
        if (!mt_graph_node(s->graph, site->node) || !s->keep.reasons[site->node] ||
            (with_proofs && s->narrowed[site->node]))
            continue;
        const char *proof = with_proofs ? s->proofs[site->node] : NULL;
        site->reason = mt_arena_printf(&plan->arena, "%s%s%s", s->keep.reasons[site->node], proof ? "; " : "",
                                       proof ? proof : "");
    }
}

/* Keeping everything meets any tolerance, but is no conversion. Nor is narrowing just a few nodes that round
 * nothing, such as those that make a mask of ones. */
static bool is_conversion(const mt_tuner *s, const mt_trial *trial)
{
    enum { FEW = 8 }; /* one in so many */
    mt_narrowness found = mt_narrowness_of(trial->plan->result, s->options->to);
    bool is_slight = found.narrow_nodes * FEW <= found.nodes && found.narrow_weights * FEW <= found.weights;
    return found.narrow_nodes && !(is_slight && trial->measurement->output_error == 0);
}

static mt_status run_search(mt_tuner *s, mt_error *err)
{
    mt_tuning *result = s->result;
    MT_TRY(mt_reference_open(s->arena, s->graph, s->reference, &s->options->measure, &s->baseline, err));
    result->runs = 1;
    uint32_t limit = mt_graph_node_limit(s->graph);
    s->order = mt_sort_graph(s->arena, s->graph);
    s->keep = mt_keep_new(s->arena, s->graph);
    s->costs = mt_costs_of_width(s->arena, s->graph);
    s->narrowed = MT_NEW_ARRAY(s->arena, bool, limit);
    s->blame = MT_NEW_ARRAY(s->arena, double, limit);
    s->proofs = MT_NEW_ARRAY(s->arena, const char *, limit);

    mt_tuner_keep_unmeasured(s);
    MT_TRY(mt_tuner_try(s, &result->narrow_error, err));
    bool has_choice = !s->passed.plan && s->latest.plan->result != s->graph;
    if (!s->passed.plan && !has_choice)
        result->wide_error = result->narrow_error;
    if (has_choice)
        MT_TRY(mt_tuner_widen(s, err));
    if (has_choice && s->passed.plan)
        MT_TRY(mt_tuner_narrow(s, err));
    mt_tuner_retire_latest(s);

    result->met = s->passed.plan && (!s->closest.plan || is_conversion(s, &s->passed));
    mt_trial *chosen = result->met ? &s->passed : &s->closest;
    give_reasons(s, chosen->plan, result->met);
    result->narrowness = mt_narrowness_of(chosen->plan->result, s->options->to);
    result->plan = chosen->plan;
    result->measurement = chosen->measurement;
    result->measurement->runs = result->runs;
    *chosen = (mt_trial){0};
    return MT_OK;
}

static mt_status tune(void *context, mt_error *err)
{
    mt_tuner *s = context;
    mt_scratch scratch;
    s->arena = mt_scratch_open(&scratch);
    mt_cleanup cleanup;
    mt_cleanup_push(&cleanup, mt_tuner_drop_trials, s);
    mt_status status = run_search(s, err);
    mt_cleanup_pop(&cleanup, true);
    mt_scratch_close(&scratch);
    return status;
}

mt_status mt_tune(const mt_graph *graph, const mt_graph *reference, const mt_tune_options *options,
                  mt_tuning *out, mt_error *err)
{
    *out = (mt_tuning){.wide_error = NAN};
    return mt_guard(
        tune, &(mt_tuner){.graph = graph, .reference = reference, .options = options, .result = out}, err);
}
