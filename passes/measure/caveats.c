#include "passes/measure/caveats.h"

#include "core/graph/query.h"
#include "core/ops/traits.h"
#include "passes/measure/reference.h"

#include <math.h>

/* The subgraphs that compute floats and were passed over, without those inside them. A provider's run does
 * not show which it took. */
static mt_words scopes_not_run(mt_arena *arena, const mt_measurement *measurement)
{
    const mt_graph *graph = measurement->graph;
    bool *listed = MT_NEW_ARRAY(arena, bool, mt_graph_scope_limit(graph));
    mt_words paths = {0};
    MT_EACH_VALUE (value, graph) {
        const mt_node *node = mt_value_producer(graph, value);
        if (measurement->provider || measurement->scope_ran[value->scope] || !node || value->tensor ||
            !mt_compute_type_of(value) || mt_node_has(node, MT_MOVES | MT_CASTS))
            continue;
        const mt_scope *scope = mt_graph_scope(graph, value->scope);
        while (scope->owner && !measurement->scope_ran[scope->parent])
            scope = mt_graph_scope(graph, scope->parent);
        if (scope->owner && !listed[scope->id])
            MT_PUSH(arena, paths, mt_scope_path(arena, graph, scope->id));
        listed[scope->id] = true;
    }
    return paths;
}

static void add(mt_arena *arena, mt_words *caveats, const char *what, mt_words names)
{
    if (names.count)
        MT_PUSH(arena, *caveats, mt_arena_printf(arena, "%s: %s.", what, mt_names_text(arena, names)));
}

mt_words mt_caveats_of(mt_arena *arena, const mt_measurement *measurement)
{
    mt_metric metric = measurement->goal.metric;
    mt_words empty = {0}, unscored = {0}, relabelled = {0}, caveats = {0};
    for (size_t i = 0; i < measurement->outputs.count; i++) {
        const mt_comparison *all = &measurement->output_results[i].all;
        const char *name = mt_graph_value(measurement->graph, measurement->outputs.items[i])->name;
        if (!measurement->output_results[i].judged)
            continue;
        if (mt_comparison_is_empty(all))
            MT_PUSH(arena, empty, name);
        else if (isnan(mt_comparison_score(all, metric)))
            MT_PUSH(arena, unscored, name);
        else if (metric == MT_METRIC_L2 && all->changed_rows && !all->kl_rows)
            MT_PUSH(arena, relabelled, name);
    }
    add(arena, &caveats, "Not judged, as these inputs leave it empty", empty);
    add(arena, &caveats, mt_arena_printf(arena, "Not judged, as it has no %s figure", mt_metric_name(metric)),
        unscored);
    add(arena, &caveats, "Not judged, as these inputs do not run it", scopes_not_run(arena, measurement));
    add(arena, &caveats, "Some integers differ; for labels or indices, use `--metric top1`", relabelled);
    return caveats;
}
