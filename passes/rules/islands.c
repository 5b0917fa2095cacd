#include "passes/rules/islands.h"

#include "core/graph/query.h"
#include "passes/hazards/chains.h"
#include "passes/rewrites/retype/operands.h"

typedef struct {
    bool open, bordered;
} island;

struct mt_islands {
    mt_arena *arena;
    const mt_flow *flow;
    mt_dtype target;
    mt_hazards hazards;
    const mt_chains *chains; /* NULL until they are needed */
    mt_id_table by_node, by_value;
    const mt_node *uncounted; /* the first such */
    size_t narrow, narrowable;
};

mt_islands *mt_islands_new(mt_arena *arena, const mt_flow *flow, mt_dtype target, mt_hazards hazards)
{
    mt_islands *islands = MT_NEW(arena, mt_islands);
    *islands = (mt_islands){
        .arena = arena,
        .flow = flow,
        .target = target,
        .hazards = hazards,
        .uncounted = mt_graph_next_node(flow->graph, NULL),
        .by_node = mt_id_table_new(arena, mt_graph_node_limit(flow->graph), sizeof(island *)),
        .by_value = mt_id_table_new(arena, mt_graph_value_limit(flow->graph), sizeof(island *)),
    };
    return islands;
}

/* What only moves or casts data follows its neighbours, so it has no say. */
static bool would_narrow(mt_islands *islands, const mt_node *node)
{
    if (!islands->chains)
        islands->chains = mt_chains_of(islands->arena, islands->flow, islands->hazards);
    return !mt_chains_node_reason(islands->chains, node->id) &&
           !mt_node_has(node, MT_MOVES | MT_CASTS | MT_INSPECTS) &&
           mt_node_can_retype(islands->arena, islands->flow->graph, node, islands->target);
}

/* ---- Exploring one island */

typedef struct {
    mt_islands *islands;
    island *found;
    mt_id_list nodes, values; /* reached, in that order */
} flood;

/* What another flood has reached is open: one that finds nothing to narrow covers its whole island. */
static void reach(flood *f, const mt_id_table *table, mt_id_list *list, uint32_t id)
{
    island **known = mt_id_table_at(table, id);
    if (*known) {
        f->found->open |= (*known)->open;
    } else if (id) {
        *known = f->found;
        MT_PUSH(f->islands->arena, *list, id);
    }
}

static void reach_node(flood *f, mt_node_id id)
{
    reach(f, &f->islands->by_node, &f->nodes, id);
}

/* A weight joins nothing: layers that share a constant are not neighbours. */
static void reach_value(flood *f, mt_value_id id)
{
    const mt_value *value = mt_graph_value(f->islands->flow->graph, id);
    if (!value)
        return;
    mt_dtype dtype = mt_type_leaf(value->type);
    if (dtype == f->islands->target)
        f->found->bordered = true;
    else if (!value->tensor && (dtype == MT_UNKNOWN || mt_is_compute_type(dtype)))
        reach(f, &f->islands->by_value, &f->values, id);
}

static void leave_node(flood *f, const mt_node *node)
{
    f->found->open |= would_narrow(f->islands, node);
    for (size_t slot = 0; slot < node->input_count; slot++)
        reach_value(f, node->inputs[slot]);
    for (size_t slot = 0; slot < node->output_count; slot++)
        reach_value(f, node->outputs[slot]);
}

static void leave_value(flood *f, const mt_value *value)
{
    reach_node(f, value->producer);
    for (size_t i = 0; i < value->use_count; i++)
        reach_node(f, value->uses[i].node);
    for (mt_direction way = MT_FORWARD; way <= MT_BACKWARD; way++) {
        mt_id_list next = mt_flow_edges(f->islands->flow, value->id, way);
        for (size_t i = 0; i < next.count; i++)
            reach_value(f, next.items[i]);
    }
}

static const island *island_of(mt_islands *islands, mt_node_id start)
{
    const island *known = *(island **)mt_id_table_at(&islands->by_node, start);
    if (known)
        return known;
    const mt_graph *graph = islands->flow->graph;
    flood f = {islands, MT_NEW(islands->arena, island)};
    reach_node(&f, start);
    for (size_t node = 0, value = 0; !f.found->open && (node < f.nodes.count || value < f.values.count);) {
        if (node < f.nodes.count)
            leave_node(&f, mt_graph_node(graph, f.nodes.items[node++]));
        else
            leave_value(&f, mt_graph_value(graph, f.values.items[value++]));
    }
    return f.found;
}

mt_island_state mt_hazard_island(mt_islands *islands, const mt_hazard *hazard)
{
    bool bordered = false;
    for (size_t i = 0; i < hazard->nodes.count; i++) {
        const island *found = island_of(islands, hazard->nodes.items[i]);
        if (found->open)
            return MT_ISLAND_OPEN;
        bordered |= found->bordered;
    }
    return bordered ? MT_ISLAND_KEPT : MT_ISLAND_REMOTE;
}

/* ---- The whole model */

/* Goes on from where it stopped, until it has found so many narrowable nodes. */
static void count_nodes(mt_islands *islands, size_t enough)
{
    const mt_graph *graph = islands->flow->graph;
    for (; islands->uncounted && islands->narrowable < enough;
         islands->uncounted = mt_graph_next_node(graph, islands->uncounted)) {
        if (mt_value_dtype(mt_node_output(graph, islands->uncounted, 0)) == islands->target)
            islands->narrow++;
        else
            islands->narrowable += would_narrow(islands, islands->uncounted);
    }
}

bool mt_convert_has_work(mt_islands *islands, const mt_hazard *hazard)
{
    if (mt_hazard_island(islands, hazard) == MT_ISLAND_OPEN)
        return true;
    count_nodes(islands, 1);
    return islands->narrowable > 0;
}

bool mt_is_mostly_converted(mt_islands *islands)
{
    count_nodes(islands, SIZE_MAX);
    return islands->narrow > islands->narrowable;
}
