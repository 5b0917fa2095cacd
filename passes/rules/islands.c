#include "passes/rules/islands.h"

#include "core/graph/query.h"
#include "passes/pass.h"

/* There is one for each node, and after those one for each scope, which joins its nodes to their caller. */
typedef struct mt_island {
    struct mt_island *joined_to; /* NULL in the one that stands for them all */
    bool open, bordered;
} island;

static island *leader_of(island *part)
{
    while (part->joined_to) {
        if (part->joined_to->joined_to)
            part->joined_to = part->joined_to->joined_to;
        part = part->joined_to;
    }
    return part;
}

static void join(island *a, island *b)
{
    island *kept = leader_of(a), *merged = leader_of(b);
    if (kept == merged)
        return;
    kept->open |= merged->open;
    kept->bordered |= merged->bordered;
    merged->joined_to = kept;
}

/* A weight joins nothing: layers that share a constant are not neighbours. */
static bool joins_nodes(const mt_value *value, mt_dtype target)
{
    mt_dtype dtype = mt_type_leaf(value->type);
    return !value->tensor && dtype != target &&
           (dtype == MT_UNKNOWN || (mt_dtype_is_float(dtype) && !mt_dtype_is_float8(dtype)));
}

static void join_along(island *all, const mt_graph *graph, const mt_value *value)
{
    island *first = value->producer ? &all[value->producer] : NULL;
    for (size_t i = 0; i < value->use_count; i++) {
        first = first ? first : &all[value->uses[i].node];
        join(first, &all[value->uses[i].node]);
    }
    if (first && value->scope != MT_MAIN && (value->is_input || value->output_count))
        join(first, &all[mt_graph_node_limit(graph) + value->scope]);
}

static void mark_border(island *all, const mt_value *value)
{
    if (value->producer)
        leader_of(&all[value->producer])->bordered = true;
    for (size_t i = 0; i < value->use_count; i++)
        leader_of(&all[value->uses[i].node])->bordered = true;
}

static island *map_islands(mt_arena *arena, const mt_graph *graph, mt_dtype target)
{
    size_t nodes = mt_graph_node_limit(graph);
    island *all = MT_NEW_ARRAY(arena, island, nodes + mt_graph_scope_limit(graph));
    MT_EACH_VALUE (value, graph) {
        if (mt_type_leaf(value->type) == target)
            mark_border(all, value);
        else if (joins_nodes(value, target))
            join_along(all, graph, value);
    }
    MT_EACH_NODE (node, graph) {
        for (size_t i = 0; i < node->body_count; i++)
            join(&all[node->id], &all[nodes + node->bodies[i]]);
        if (node->callee)
            join(&all[node->id], &all[nodes + node->callee]);
    }
    return all;
}

/* NULL if the pass fails. */
static const mt_plan *try_convert(mt_arena *arena, const mt_graph *graph, mt_dtype target)
{
    const char *words[] = {"convert", "--to", mt_dtype_name(target)};
    mt_plan *plan = NULL;
    mt_error err;
    mt_status status = mt_plan_from_words(graph, words, MT_COUNT(words), &plan, &err);
    mt_rethrow(status);
    return status == MT_OK ? mt_plan_owned_by(arena, plan) : NULL;
}

mt_islands mt_islands_find(mt_arena *arena, const mt_graph *graph, mt_dtype target)
{
    mt_scratch scratch;
    const mt_plan *plan = try_convert(mt_scratch_open(&scratch), graph, target);
    island *all = map_islands(arena, graph, target);
    size_t narrow = 0;
    MT_EACH_NODE (node, graph) {
        narrow += mt_value_dtype(mt_node_output(graph, node, 0)) == target;
        if (!plan || !mt_graph_node(plan->result, node->id))
            leader_of(&all[node->id])->open = true;
    }
    for (size_t i = 0; plan && i < plan->sites.count; i++)
        if (mt_graph_node(graph, plan->sites.items[i].node))
            leader_of(&all[plan->sites.items[i].node])->open = true;

    mt_islands found = {.can_convert = plan && plan->result != graph,
                        .mostly_converted = plan && narrow > plan->sites.count,
                        .islands = all};
    mt_scratch_close(&scratch);
    return found;
}

mt_island_state mt_hazard_island(const mt_islands *islands, const mt_hazard *hazard)
{
    bool bordered = false;
    for (size_t i = 0; i < hazard->nodes.count; i++) {
        const island *leader = leader_of(&islands->islands[hazard->nodes.items[i]]);
        if (leader->open)
            return MT_ISLAND_OPEN;
        bordered |= leader->bordered;
    }
    return bordered ? MT_ISLAND_KEPT : MT_ISLAND_REMOTE;
}
