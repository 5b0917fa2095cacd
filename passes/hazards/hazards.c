#include "passes/hazards/search.h"

#include "core/base/progress.h"
#include "core/graph/tensor_stats.h"

#include <assert.h>

static const struct {
    const char *rule;
    enum { SAMPLES_CLEAR, STAYS_WIDE } after_samples;
    mt_taint taint;
    const mt_hazard_finder *finder; /* NULL where only mt_check_constant finds it */
} kinds[] = {
    [MT_HAZARD_WEIGHT_OVERFLOW] = {"weight-overflow", SAMPLES_CLEAR, MT_TAINT_LARGE},
    [MT_HAZARD_WEIGHT_UNDERFLOW] = {"weight-underflow", SAMPLES_CLEAR, MT_TAINT_SMALL},
    [MT_HAZARD_MASK] = {"mask-overflow", STAYS_WIDE, MT_TAINT_MASK},
    [MT_HAZARD_EPSILON] = {"epsilon-lost", STAYS_WIDE, MT_TAINT_GUARD, &mt_find_epsilon_attributes},
    [MT_HAZARD_SQUARE] = {"square-overflow", SAMPLES_CLEAR, MT_TAINT_SQUARE, &mt_find_squares},
    [MT_HAZARD_INDEX] = {"index-precision", STAYS_WIDE, .finder = &mt_find_indices},
    [MT_HAZARD_STASH] = {"square-overflow", STAYS_WIDE, .finder = &mt_find_stashes},
    [MT_HAZARD_BOUND] = {"epsilon-lost", STAYS_WIDE, MT_TAINT_GUARD, &mt_find_bounds},
    [MT_HAZARD_FILL] = {"mask-overflow", STAYS_WIDE, MT_TAINT_MASK, &mt_find_fills},
    [MT_HAZARD_SCALE] = {"scale-precision", SAMPLES_CLEAR, MT_TAINT_TINY, &mt_find_scales},
    [MT_HAZARD_INTEGER_SUMS] = {"integer-overflow", SAMPLES_CLEAR, MT_TAINT_UNSCALED, &mt_find_integer_sums},
    [MT_HAZARD_ELEMENT_COUNT] = {"integer-overflow", STAYS_WIDE, MT_TAINT_LARGE, &mt_find_element_counts},
    [MT_HAZARD_PHASE] = {"angle-precision", STAYS_WIDE, .finder = &mt_find_phases},
    [MT_HAZARD_QUOTIENT] = {"angle-precision", STAYS_WIDE, MT_TAINT_UNSCALED, &mt_find_quotients},
};
static_assert(MT_COUNT(kinds) == MT_HAZARD_KIND_COUNT, "a kind of hazard has no row");

const char *mt_hazard_rule(mt_hazard_kind kind)
{
    return kinds[kind].rule;
}

mt_taint mt_hazard_taint(mt_hazard_kind kind)
{
    return kinds[kind].taint;
}

bool mt_samples_can_clear(mt_hazard_kind kind)
{
    return kinds[kind].after_samples == SAMPLES_CLEAR;
}

/* ---- The search */

static bool suspects_node(const mt_hazard_finder *finder, const mt_graph *graph, const mt_node *node,
                          mt_traits traits)
{
    return finder && (traits & finder->begins_at) && (!finder->is_suspect || finder->is_suspect(graph, node));
}

bool mt_node_is_suspect(const mt_graph *graph, const mt_node *node)
{
    mt_traits traits = mt_meaning_of(node)->traits;
    for (size_t kind = 0; kind < MT_COUNT(kinds); kind++)
        if (suspects_node(kinds[kind].finder, graph, node, traits))
            return true;
    return false;
}

static void check_nodes(mt_hazard_search *search, mt_id_list nodes)
{
    mt_id_list by_kind[MT_COUNT(kinds)] = {0};
    for (size_t i = 0; i < nodes.count; i++) {
        const mt_node *node = mt_graph_node(search->graph, nodes.items[i]);
        mt_traits traits = mt_meaning_of(node)->traits;
        for (size_t kind = 0; kind < MT_COUNT(kinds); kind++)
            if (suspects_node(kinds[kind].finder, search->graph, node, traits))
                MT_PUSH(search->scratch, by_kind[kind], node->id);
    }
    for (size_t kind = 0; kind < MT_COUNT(kinds); kind++) {
        const mt_hazard_finder *finder = kinds[kind].finder;
        if (by_kind[kind].count && finder->check_all)
            finder->check_all(search, by_kind[kind]);
        for (size_t i = 0; i < by_kind[kind].count && finder->check; i++)
            finder->check(search, mt_graph_node(search->graph, by_kind[kind].items[i]));
    }
}

mt_hazards mt_hazards_among(mt_arena *arena, const mt_flow *flow, mt_dtype target, mt_suspects suspects)
{
    if (target && !mt_dtype_is_float(target))
        return (mt_hazards){0};
    mt_scratch scratch;
    mt_hazard_search search = {arena, mt_scratch_open(&scratch), flow->graph, flow, target};
    for (size_t i = 0; i < suspects.values.count; i++) {
        if (i % 1024 == 0)
            mt_progress("Checking weights", i, suspects.values.count);
        mt_check_constant(&search, mt_graph_value(flow->graph, suspects.values.items[i]));
    }
    check_nodes(&search, suspects.nodes);
    mt_scratch_close(&scratch);
    return search.found;
}

static bool has_half_values(const mt_graph *graph)
{
    MT_EACH_VALUE (value, graph)
        if (mt_dtype_is_half(mt_value_dtype(value)))
            return true;
    return false;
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
    mt_hazards found = mt_hazards_among(arena, mt_flow_of(&scratch.arena, graph), target, suspects);
    mt_scratch_close(&scratch);
    return found;
}

/* ---- For the finders */

mt_hazard *mt_hazard_add(mt_hazard_search *search, mt_hazard_kind kind, const mt_node *culprit,
                         mt_dtype narrow, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    const char *reason = mt_arena_vprintf(search->arena, format, args);
    va_end(args);
    MT_PUSH(search->arena, search->found,
            (mt_hazard){
                .kind = kind, .culprit = culprit ? culprit->id : MT_NONE, .dtype = narrow, .reason = reason});
    return &search->found.items[search->found.count - 1];
}

void mt_hazard_keep(mt_hazard_search *search, mt_hazard *hazard, const mt_node *node)
{
    MT_PUSH(search->arena, hazard->nodes, node->id);
}

void mt_hazard_spread_from(mt_hazard_search *search, mt_hazard *hazard, const mt_node *node)
{
    mt_hazard_keep(search, hazard, node);
    MT_PUSH(search->arena, hazard->sources, node->id);
}

void mt_hazard_keep_route(mt_hazard_search *search, mt_hazard *hazard, const mt_route *route)
{
    for (size_t i = route->count; i-- > 0;)
        mt_hazard_keep(search, hazard, route->nodes[i]);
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

mt_dtype mt_judged_half(const mt_hazard_search *search, const mt_node *node)
{
    mt_dtype narrow = mt_judged_dtype(search, mt_node_output(search->graph, node, 0));
    return mt_dtype_is_half(narrow) ? narrow : MT_UNKNOWN;
}
