#include "passes/hazards/search.h"

#include "core/base/progress.h"
#include "core/graph/tensor_stats.h"

static bool has_half_values(const mt_graph *graph)
{
    MT_EACH_VALUE (value, graph)
        if (mt_dtype_is_half(mt_value_dtype(value)))
            return true;
    return false;
}

bool mt_node_is_suspect(const mt_graph *graph, const mt_node *node)
{
    return mt_has_guard_attribute(node) || mt_may_square(graph, node) || mt_may_use_as_index(graph, node);
}

mt_hazards mt_hazards_among(mt_arena *arena, const mt_graph *graph, mt_dtype target, mt_suspects suspects)
{
    if (target && !mt_dtype_is_float(target))
        return (mt_hazards){0};
    mt_scratch scratch;
    mt_hazard_search search = {arena, mt_scratch_open(&scratch), graph, target, suspects};
    mt_find_constant_hazards(&search);
    if (target != MT_F32 && target != MT_F64) {
        mt_find_square_hazards(&search);
        mt_find_index_hazards(&search);
    }
    mt_scratch_close(&scratch);
    return search.found;
}

static mt_suspects find_suspects(mt_arena *arena, const mt_graph *graph, mt_dtype target)
{
    mt_suspects suspects = {0};
    MT_EACH_VALUE (value, graph) {
        if (value->id % 1024 == 0)
            mt_progress("Checking weights", value->id, mt_graph_value_limit(graph));
        if (mt_value_is_suspect(graph, value, target))
            MT_PUSH(arena, suspects.values, value->id);
    }
    MT_EACH_NODE (node, graph)
        if (mt_node_is_suspect(graph, node))
            MT_PUSH(arena, suspects.nodes, node->id);
    return suspects;
}

mt_hazards mt_hazards_find(mt_arena *arena, const mt_graph *graph, mt_dtype target)
{
    if (target ? !mt_dtype_is_float(target) : !has_half_values(graph))
        return (mt_hazards){0};
    mt_scan_weights(graph);
    mt_scratch scratch;
    mt_suspects suspects = find_suspects(mt_scratch_open(&scratch), graph, target);
    mt_hazards found = mt_hazards_among(arena, graph, target, suspects);
    mt_scratch_close(&scratch);
    return found;
}

mt_dtype mt_judged_dtype(const mt_hazard_search *search, const mt_value *value)
{
    if (!value)
        return MT_UNKNOWN;
    mt_dtype dtype = value->tensor ? value->tensor->dtype : mt_value_dtype(value), target = search->target;
    if (!target)
        return mt_dtype_is_half(dtype) ? dtype : MT_UNKNOWN;
    if (!dtype)
        return target; /* as in a function that serves several types */
    bool loses = mt_dtype_is_float(dtype) && mt_dtype_row(dtype)->bits >= mt_dtype_row(target)->bits &&
                 !mt_dtype_holds_all(target, dtype);
    return loses ? target : MT_UNKNOWN;
}

bool mt_hands_on(const mt_graph *graph, const mt_node *node, size_t slot)
{
    if (mt_node_is(node, "Concat"))
        return true;
    if (slot != 0)
        return mt_node_is(node, "Pad") && slot == 2;
    if (mt_node_is_any(node, "Cast CastLike")) {
        mt_dtype from = mt_value_dtype(mt_node_input(graph, node, 0));
        mt_dtype to = mt_value_dtype(mt_node_output(graph, node, 0));
        return !from || !to || mt_dtype_is_float(from) == mt_dtype_is_float(to);
    }
    return mt_node_is_any(
        node, "Identity Reshape Flatten Squeeze Unsqueeze Transpose Expand Tile Slice Split Gather "
              "GatherElements GatherND Trilu Pad Dropout");
}

/* ---- Routes */

enum { START = MT_ROUTE_LIMIT }; /* in place of a stop's index */

typedef struct {
    const mt_value *value;
    const mt_node *producer; /* NULL at the start, and across the edge of a scope */
    size_t previous;
} stop;

typedef struct {
    const mt_graph *graph;
    size_t count;
    stop stops[MT_ROUTE_LIMIT];
} route_search;

static void add_stop(route_search *search, mt_value_id id, const mt_node *producer, size_t previous)
{
    const mt_value *value = mt_graph_value(search->graph, id);
    if (!value || search->count == MT_ROUTE_LIMIT)
        return;
    for (size_t i = 0; i < search->count; i++)
        if (search->stops[i].value == value)
            return;
    search->stops[search->count++] = (stop){value, producer, previous};
}

static void leave_branch(route_search *search, size_t at)
{
    const mt_value *value = search->stops[at].value;
    const mt_scope *scope = mt_graph_scope(search->graph, value->scope);
    const mt_node *owner = value->output_count && scope ? mt_graph_node(search->graph, scope->owner) : NULL;
    if (!owner || !mt_node_is(owner, "If"))
        return;
    for (size_t i = 0; i < scope->output_count && i < owner->output_count && i < MT_ROUTE_LIMIT; i++)
        if (scope->outputs[i].value == value->id)
            add_stop(search, owner->outputs[i], NULL, at);
}

static void trace_back(const route_search *search, size_t at, const mt_node *end, mt_route *route)
{
    route->nodes[route->count++] = end;
    for (; at != START; at = search->stops[at].previous)
        if (search->stops[at].producer)
            route->nodes[route->count++] = search->stops[at].producer;
}

/* Queues what lies beyond one reader. True if that reader is the goal. */
static bool visit_reader(route_search *search, size_t at, mt_use use, mt_route_guide guide)
{
    const mt_node *reader = mt_graph_node(search->graph, use.node);
    const mt_scope *callee = mt_graph_scope(search->graph, reader->callee);
    if (callee) {
        if (use.slot < callee->input_count)
            add_stop(search, callee->inputs[use.slot].value, NULL, at);
        return false;
    }
    mt_route_step step = guide(search->graph, reader, use.slot);
    if (step == MT_STEP_ARRIVED)
        return true;
    if (reader->output_count && (step == MT_STEP_ON || mt_hands_on(search->graph, reader, use.slot)))
        add_stop(search, reader->outputs[0], reader, at);
    return false;
}

mt_route mt_route_from(const mt_graph *graph, const mt_value *start, mt_route_guide guide)
{
    mt_route route = {0};
    route_search search = {.graph = graph};
    add_stop(&search, start ? start->id : MT_NONE, NULL, START);
    for (size_t at = 0; at < search.count; at++) {
        const mt_value *value = search.stops[at].value;
        for (size_t i = 0; i < value->use_count && (at == 0 || i < MT_ROUTE_LIMIT); i++) {
            if (visit_reader(&search, at, value->uses[i], guide)) {
                trace_back(&search, at, mt_graph_node(graph, value->uses[i].node), &route);
                return route;
            }
        }
        leave_branch(&search, at);
    }
    return route;
}

const mt_node *mt_route_end(const mt_graph *graph, const mt_value *start, mt_route_guide guide)
{
    return mt_route_from(graph, start, guide).nodes[0];
}
