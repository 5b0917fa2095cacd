#include "passes/measure/tune/repair/widened.h"

#include "core/graph/census.h"
#include "core/graph/query.h"
#include "core/ops/traits.h"
#include "passes/measure/blame/keep.h"
#include "passes/measure/headroom.h"
#include "passes/node_sets.h"
#include "passes/rewrites/restore/restore.h"

mt_dtype mt_half_type_to_repair(mt_arena *arena, const mt_graph *graph)
{
    mt_census census = mt_census_take(graph);
    mt_dtype most = census.by_dtype[MT_BF16].values > census.by_dtype[MT_F16].values ? MT_BF16 : MT_F16;
    return census.by_dtype[most].values && !mt_quant_sites(arena, graph).count ? most : MT_UNKNOWN;
}

bool mt_computes_wide(const mt_graph *graph, const mt_node *node)
{
    mt_dtype dtype = node ? mt_compute_type_of(mt_node_output(graph, node, 0)) : MT_UNKNOWN;
    return dtype && !mt_dtype_is_half(dtype) && !mt_node_has(node, MT_CASTS) && !node->body_count &&
           !node->callee;
}

static mt_status is_sound(mt_trials *trials, bool *sound, mt_error *err)
{
    mt_trial *trial = &trials->latest;
    MT_TRY(mt_reference_measure(&trials->baseline, trials->graph, (mt_id_list){0},
                                "Running with true rounding", &trial->measurement, err));
    trials->result->unrepaired_error = trial->measurement->score;
    *sound = mt_goal_is_met(&trial->measurement->goal, trial->measurement->score) &&
             !mt_values_near_limit(trials->arena, trial->measurement).count;
    mt_trial_drop(trial);
    return MT_OK;
}

mt_status mt_trials_widen(mt_trials *trials, mt_plan **plan, mt_error *err)
{
    bool sound;
    MT_TRY(is_sound(trials, &sound, err));
    if (sound)
        return MT_OK;
    mt_arena *arena = trials->arena;
    const char *words[] = {"set-precision", "op:*", "--to", "f32", "--from", trials->options->original};
    MT_TRY(mt_plan_from_words(trials->graph, words, MT_COUNT(words), plan, err));
    const mt_graph *widened = (*plan)->result;
    mt_id_list wide = {0};
    MT_EACH_NODE (node, widened)
        if (mt_computes_wide(trials->graph, mt_graph_node(trials->graph, node->id)))
            MT_PUSH(arena, wide, node->id);
    mt_tune_options *options = mt_arena_copy(arena, trials->options, 1, sizeof *options);
    options->keep.capacity = options->keep.count; /* so that a push copies */
    if (wide.count)
        MT_PUSH(arena, options->keep, mt_float_nodes_word(arena, mt_keep_new(arena, widened).flow, wide));
    trials->options = options;
    trials->graph = widened;
    return MT_OK;
}
