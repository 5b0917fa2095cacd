#include "passes/hazards/chains.h"

#include "core/analysis/constant.h"
#include "core/graph/query.h"
#include "core/graph/tensor_stats.h"

typedef struct {
    const char *reason;
    unsigned taints; /* a bit for each that has reached it */
} value_fact;

struct mt_chains {
    mt_solver solver;
    const mt_graph *graph;
    mt_id_table node_reasons, values;
    mt_id_list nodes;
    const char *reason; /* of the hazard that is being added */
};

/* Beyond the taints: the reader stays wide and ends the chain, or it need not stay wide at all. */
enum { ENDS = MT_TAINT_COUNT, UNHARMED };

#define LINEAR (MT_ADDS | MT_MULTIPLIES | MT_CLAMPS | MT_SIGNS)
#define GATHERING (MT_TOTALS | MT_EXTREMES)

static const mt_traits passes_through[MT_TAINT_COUNT] = {
    [MT_TAINT_LARGE] = LINEAR | GATHERING | MT_PRODUCT | MT_RECTIFIES | MT_INTERPOLATES,
    [MT_TAINT_MASK] = LINEAR | GATHERING | MT_PRODUCT,
    [MT_TAINT_TINY] = GATHERING | MT_MULTIPLIES | MT_SIGNS | MT_RECTIFIES | MT_INTERPOLATES | MT_CASTS,
    [MT_TAINT_SMALL] = LINEAR | MT_PRODUCT,
    [MT_TAINT_SQUARE] = GATHERING | MT_ADDS | MT_CLAMPS,
    [MT_TAINT_GUARD] = LINEAR,
};

static value_fact fact_of(const mt_chains *chains, mt_value_id value)
{
    const value_fact *fact = mt_id_table_find(&chains->values, value);
    return fact ? *fact : (value_fact){0};
}

static bool input_is_constant(const mt_graph *graph, const mt_node *node, size_t slot)
{
    return mt_constant_of(graph, mt_node_input(graph, node, slot), MT_ANY_WAY | MT_OR_DEFAULT).tensor != NULL;
}

/* Rows looked up in a table of embeddings are data. */
static bool is_gain(const mt_graph *graph, const mt_node *node, size_t slot)
{
    return input_is_constant(graph, node, slot) &&
           !mt_node_has(mt_value_producer(graph, mt_skip_back(graph, mt_node_input(graph, node, slot),
                                                              MT_KEEPS_ALL | MT_CASTS)),
                        MT_LOOKS_UP);
}

static mt_route_step to_divisor(const mt_flow *flow, const mt_node *reader, size_t slot)
{
    (void)flow;
    return mt_node_role(reader, slot) == MT_DIVISOR ? MT_STEP_ARRIVED : MT_STEP_USUAL;
}

/* An epsilon has done its work once something is divided by what it guards. A reciprocal only puts that off.
 */
static int after_guard(const mt_chains *chains, const mt_node *node, size_t slot, mt_taint taint)
{
    const mt_graph *graph = chains->graph;
    mt_operand_role role = mt_node_role(node, slot);
    if (role == MT_RADICAND)
        return taint == MT_TAINT_ROOT ? UNHARMED : MT_TAINT_ROOT;
    if (mt_node_has(node, MT_POWERS) || (role == MT_DIVISOR && input_is_constant(graph, node, 0)))
        return MT_TAINT_INVERSE;
    if (taint == MT_TAINT_GUARD)
        return mt_node_has(node, passes_through[taint]) ? (int)taint : ENDS;
    if (mt_node_has(node, MT_MULTIPLIES) &&
        mt_route_end(chains->solver.flow, mt_node_output(graph, node, 0), &(mt_pattern){.guide = to_divisor}))
        return MT_TAINT_GUARD;
    return role == MT_DIVISOR || role == MT_LOGARITHM ? ENDS : UNHARMED;
}

/* Whether it is left out, or all of it is below f16's normal numbers. */
static bool is_negligible(const mt_chains *chains, const mt_value *value)
{
    if (!value || !mt_tensor_has_stats(value->tensor))
        return !value || fact_of(chains, value->id).taints & 1U << MT_TAINT_TINY;
    mt_range range = mt_tensor_range(value->tensor);
    return mt_range_peak(&range) < mt_dtype_row(MT_F16)->min_normal;
}

/* Whether nothing of an ordinary size is added to the operand, or put beside it. */
static bool stands_alone(const mt_chains *chains, const mt_node *node, size_t slot)
{
    enum { MOST_OPERANDS = 16 };
    for (size_t other = 0; other < node->input_count && other < MOST_OPERANDS; other++) {
        mt_operand_role role = mt_node_role(node, other);
        if (other != slot && (role == MT_TERM || role == MT_DATA) &&
            !is_negligible(chains, mt_node_input(chains->graph, node, other)))
            return false;
    }
    return node->input_count <= MOST_OPERANDS;
}

/* It stays tiny until something of an ordinary size may join it. */
static int after_tiny(const mt_chains *chains, const mt_node *node, size_t slot)
{
    mt_traits traits = mt_meaning_of(node)->traits;
    if (traits & MT_PRODUCT)
        return mt_node_role(node, slot) == MT_FACTOR && stands_alone(chains, node, slot) ? MT_TAINT_TINY
                                                                                         : ENDS;
    if (traits & (MT_ADDS | MT_MOVES))
        return stands_alone(chains, node, slot) ? MT_TAINT_TINY : MT_TAINT_SMALL;
    return traits & passes_through[MT_TAINT_TINY] ? MT_TAINT_TINY
           : traits & MT_CLAMPS                   ? MT_TAINT_SMALL
                                                  : ENDS;
}

/* Whether the other operand of a product or a quotient is a mere factor, and no data. */
static bool is_only_scaled(const mt_graph *graph, const mt_node *node, size_t slot)
{
    return input_is_constant(graph, node, slot == 0) ||
           mt_value_is_size(graph, mt_node_input(graph, node, slot == 0));
}

/* What becomes of a taint that enters `node` at `slot`. */
static int after(const mt_chains *chains, const mt_node *node, size_t slot, mt_taint taint)
{
    const mt_graph *graph = chains->graph;
    mt_traits traits = mt_meaning_of(node)->traits;
    mt_operand_role role = mt_node_role(node, slot);
    if (role == MT_UNREAD)
        return UNHARMED;
    if (taint == MT_TAINT_TINY)
        return after_tiny(chains, node, slot);
    if (traits & (MT_MOVES | MT_CASTS))
        return (int)taint;
    if (taint == MT_TAINT_GUARD || taint == MT_TAINT_ROOT)
        return after_guard(chains, node, slot, taint);

    bool is_huge = taint == MT_TAINT_LARGE || taint == MT_TAINT_MASK;
    if (is_huge && (traits & MT_CLAMPS) && input_is_constant(graph, node, slot))
        return ENDS; /* a bound that is never reached leaves the result as it was */
    if (taint != MT_TAINT_LARGE && (traits & MT_PRODUCT) && mt_node_role(node, 2) == MT_TERM)
        return ENDS; /* a whole layer */
    bool divided = (traits & MT_DIVIDES) && role == MT_FACTOR;
    if (taint == MT_TAINT_MASK && divided)
        return (int)taint;
    if (taint == MT_TAINT_SQUARE && (divided || (traits & MT_MULTIPLIES)))
        return is_only_scaled(graph, node, slot) ? (int)taint : ENDS;
    if (taint == MT_TAINT_INVERSE && (traits & MT_MULTIPLIES) && is_gain(graph, node, slot == 0))
        return (int)taint;
    return traits & passes_through[taint] ? (int)taint : ENDS;
}

static void keep_node(mt_chains *chains, mt_node_id node)
{
    const char **reason = mt_id_table_at(&chains->node_reasons, node);
    if (*reason || mt_flow_is_conduit(chains->solver.flow, node))
        return;
    *reason = chains->reason;
    MT_PUSH(chains->solver.arena, chains->nodes, node);
}

static void reach(mt_chains *chains, mt_value_id value, unsigned taints)
{
    value_fact *fact = mt_id_table_at(&chains->values, value);
    if (!(taints & ~fact->taints) || !mt_compute_type_of(mt_graph_value(chains->graph, value)))
        return;
    fact->taints |= taints;
    if (!fact->reason && taints != 1U << MT_TAINT_ROOT)
        fact->reason = chains->reason;
    mt_solver_push(&chains->solver, value);
}

static void reach_outputs(mt_chains *chains, const mt_node *node, int taint)
{
    for (size_t slot = 0; slot < node->output_count; slot++)
        reach(chains, node->outputs[slot], 1U << taint);
}

/* In mean(x * x) - mean(x) * mean(x), no sum follows the second square, but it is as large as the first. */
static void keep_subtracted_square(mt_chains *chains, const mt_node *sub)
{
    const mt_flow *flow = chains->solver.flow;
    mt_route route = mt_route_from(flow, mt_node_input(chains->graph, sub, 1),
                                   &(mt_pattern){MT_BACKWARD, MT_MULTIPLIES | MT_POWERS});
    if (!mt_squared_operand(flow, route.nodes[0]))
        return;
    for (size_t i = 0; i < route.count; i++)
        keep_node(chains, route.nodes[i]->id);
}

static void visit_reader(mt_solver *solver, const mt_node *reader, size_t slot)
{
    mt_chains *chains = solver->context;
    unsigned taints = fact_of(chains, reader->inputs[slot]).taints;
    for (int taint = 0; taint < MT_TAINT_COUNT; taint++) {
        int next = taints & 1U << taint ? after(chains, reader, slot, (mt_taint)taint) : UNHARMED;
        if (next != UNHARMED)
            keep_node(chains, reader->id);
        if (next == MT_TAINT_SQUARE && mt_node_is(reader, "Sub"))
            keep_subtracted_square(chains, reader);
        if (next < MT_TAINT_COUNT)
            reach_outputs(chains, reader, next);
    }
}

static void cross_edge(mt_solver *solver, const mt_value *from, const mt_value *to)
{
    reach(solver->context, to->id, fact_of(solver->context, from->id).taints);
}

mt_chains *mt_chains_new(mt_arena *arena, const mt_flow *flow)
{
    mt_chains *chains = MT_NEW(arena, mt_chains);
    *chains = (mt_chains){
        .solver = {flow, MT_FORWARD, visit_reader, cross_edge, chains, arena},
        .graph = flow->graph,
        .node_reasons = mt_id_table_new(arena, mt_graph_node_limit(flow->graph), sizeof(const char *)),
        .values = mt_id_table_new(arena, mt_graph_value_limit(flow->graph), sizeof(value_fact)),
    };
    return chains;
}

void mt_chains_add(mt_chains *chains, const mt_hazard *hazard)
{
    mt_taint taint = mt_hazard_taint(hazard->kind);
    chains->reason = hazard->reason;
    for (size_t i = 0; i < hazard->nodes.count; i++)
        keep_node(chains, hazard->nodes.items[i]);
    for (size_t i = 0; i < hazard->sources.count; i++)
        reach_outputs(chains, mt_graph_node(chains->graph, hazard->sources.items[i]), (int)taint);

    const mt_value *constant = mt_graph_value(chains->graph, hazard->value);
    if (constant && constant->producer && !constant->tensor)
        keep_node(chains, constant->producer);
    if (constant && taint == MT_TAINT_SMALL && is_negligible(chains, constant))
        taint = MT_TAINT_TINY;
    reach(chains, hazard->value, 1U << taint);
    mt_solver_run(&chains->solver);
}

const mt_chains *mt_chains_of(mt_arena *arena, const mt_flow *flow, mt_hazards hazards)
{
    mt_chains *chains = mt_chains_new(arena, flow);
    for (size_t i = 0; i < hazards.count; i++)
        mt_chains_add(chains, &hazards.items[i]);
    return chains;
}

mt_id_list mt_chains_nodes(const mt_chains *chains)
{
    return chains->nodes;
}

const char *mt_chains_node_reason(const mt_chains *chains, mt_node_id node)
{
    const char *const *reason = mt_id_table_find(&chains->node_reasons, node);
    return reason ? *reason : NULL;
}

const char *mt_chains_value_reason(const mt_chains *chains, mt_value_id value)
{
    return fact_of(chains, value).reason;
}

const char *mt_chains_misfit_reason(const mt_chains *chains, mt_value_id value)
{
    value_fact fact = fact_of(chains, value);
    return fact.taints & ~(1U << MT_TAINT_SQUARE | 1U << MT_TAINT_ROOT) ? fact.reason : NULL;
}
