#include "passes/rewrites/rescale/regions.h"

#include "core/analysis/constant.h"
#include "core/analysis/degrees.h"
#include "passes/rewrites/rescale/ties.h"

/* ---- Nodes */

typedef struct {
    const mt_node *node;
    const mt_value *result;
    mt_degree *degrees; /* by slot */
    mt_id_list shared, carried, absorbed;
} operands;

static bool is_one(const mt_graph *graph, const mt_value *value)
{
    double number;
    return mt_constant_number(graph, value, MT_ANY_WAY, &number) && number == 1;
}

/* False if the node cannot pass any scale on. */
static bool sort_operands(mt_ties *t, operands *o)
{
    const mt_node *node = o->node;
    for (uint32_t slot = 0; slot < node->input_count; slot++) {
        const mt_value *operand = mt_node_input(t->graph, node, slot);
        mt_degree_kind kind = o->degrees[slot].kind;
        mt_id_list *list = kind == MT_DEGREE_SHARED     ? &o->shared
                           : kind == MT_DEGREE_CARRIED  ? &o->carried
                           : kind == MT_DEGREE_ABSORBED ? &o->absorbed
                                                        : NULL;
        if (operand && list && !mt_is_scalable(operand))
            return false;
        /* Optimisers know 1 / x by its 1. */
        if (slot == 0 && kind == MT_DEGREE_CARRIED && node->input_count == 2 && o->degrees[1].power < 0 &&
            is_one(t->graph, operand))
            o->degrees[slot].kind = MT_DEGREE_NONE;
        else if (operand && list)
            MT_PUSH(t->arena, *list, slot);
    }
    const mt_value *sum = mt_absorbed_sum(t->graph, node);
    return o->carried.count < MT_MOST_JOINT_TERMS && (!sum || mt_is_scalable(sum)) &&
           (mt_is_scalable(o->result) || !(o->shared.count + o->carried.count));
}

static const mt_value *operand_at(const mt_ties *t, const operands *o, uint32_t slot)
{
    return mt_node_input(t->graph, o->node, slot);
}

static void absorb(mt_ties *t, const operands *o)
{
    const mt_value *like = mt_absorbed_sum(t->graph, o->node);
    if (like)
        mt_ties_found(t, like, false);
    for (size_t i = 0; i < o->absorbed.count && !like; i++)
        if (o->degrees[o->absorbed.items[i]].power == 1 &&
            mt_ties_region(t, operand_at(t, o, o->absorbed.items[i])))
            like = operand_at(t, o, o->absorbed.items[i]);
    for (size_t i = 0; i < o->absorbed.count; i++)
        mt_tie(t, o->node, o->absorbed.items[i], like, o->degrees[o->absorbed.items[i]].power);
    if (mt_absorbing_epsilon(o->node) != 0)
        mt_demand_add(mt_ties_demand(t, (mt_joint){MT_JOINT_EPSILON, o->node}), like, 2);
}

/* x^p or x * x. Its result stays in x's region. */
static void carry_power(mt_ties *t, const operands *o, double power)
{
    const mt_value *base = operand_at(t, o, o->carried.items[0]);
    double degree = t->degrees[base->id] * power;
    if (mt_ties_is_computed(t, base) && mt_degree_is_modest(degree) && !(t->part_squares && power > 1)) {
        mt_ties_enrol(t, o->result, mt_ties_region(t, base), degree);
        return;
    }
    mt_ties_found(t, o->result, false);
    t->degrees[o->result->id] = power;
    for (size_t i = 0; i < o->carried.count; i++) {
        mt_demand *d = mt_ties_demand_at(t, o->node, o->carried.items[i]);
        d->joint.is_factor = true;
        mt_demand_add(d, o->result, 1 / power);
    }
}

/* The factor that makes up the difference: a constant, else what is no weight. */
static uint32_t adjusted_factor(const mt_ties *t, const operands *o)
{
    uint32_t best = o->carried.items[0];
    int best_rank = -1;
    for (size_t i = 0; i < o->carried.count; i++) {
        const mt_value *factor = operand_at(t, o, o->carried.items[i]);
        bool is_weight = mt_constant_of(t->graph, factor, MT_KEEPS_ALL | MT_CASTS | MT_OR_DEFAULT).tensor;
        int rank = mt_own_constant(t->graph, factor) ? 2 : !is_weight;
        if (rank > best_rank) {
            best = o->carried.items[i];
            best_rank = rank;
        }
    }
    return best;
}

static void carry(mt_ties *t, const operands *o)
{
    const mt_value *first = operand_at(t, o, o->carried.items[0]);
    double power = 0;
    bool is_power = true;
    for (size_t i = 0; i < o->carried.count; i++) {
        power += o->degrees[o->carried.items[i]].power;
        is_power &= operand_at(t, o, o->carried.items[i]) == first;
    }
    if (is_power && power != 0) {
        carry_power(t, o, power);
        return;
    }
    mt_ties_found(t, o->result, false);
    uint32_t adjusted = adjusted_factor(t, o);
    double own = o->degrees[adjusted].power;
    mt_demand *d = mt_ties_demand_at(t, o->node, adjusted);
    d->joint.is_factor = true;
    mt_demand_add(d, o->result, 1 / own);
    for (size_t i = 0; i < o->carried.count; i++)
        if (o->carried.items[i] != adjusted)
            mt_demand_add(d, operand_at(t, o, o->carried.items[i]),
                          -o->degrees[o->carried.items[i]].power / own);
}

/* What only moves an input or a shared weight stays with it, so that a Mul comes after a Gather. */
static void share(mt_ties *t, const operands *o)
{
    const mt_value *first = operand_at(t, o, o->shared.items[0]);
    if (mt_own_constant(t->graph, o->result))
        return;
    if (o->shared.count == 1 && mt_node_has(o->node, MT_MOVES | MT_CASTS) &&
        !mt_own_constant(t->graph, first))
        mt_ties_follow(t, o->result, first);
    else
        mt_ties_found(t, o->result, false);
    for (size_t slot = 1; mt_node_has(o->node, MT_PICKS) && slot < o->node->output_count; slot++)
        mt_ties_follow(t, mt_node_output(t->graph, o->node, slot), o->result);
}

static void visit_operator(mt_ties *t, const mt_node *node)
{
    operands o = {node, mt_node_output(t->graph, node, 0),
                  MT_NEW_ARRAY(t->arena, mt_degree, node->input_count)};
    for (size_t slot = 0; slot < node->input_count; slot++)
        o.degrees[slot] = mt_degree_of(t->graph, node, slot);
    bool passes = sort_operands(t, &o);
    for (size_t slot = 0; slot < node->input_count; slot++)
        if (o.degrees[slot].kind == MT_DEGREE_NONE || (!passes && o.degrees[slot].kind != MT_DEGREE_UNREAD))
            mt_tie(t, node, slot, NULL, 1);
    if (!passes)
        return;
    if (o.absorbed.count)
        absorb(t, &o);
    if (o.carried.count)
        carry(t, &o);
    else if (o.shared.count && !o.absorbed.count)
        share(t, &o);
    for (size_t i = 0; i < o.shared.count; i++)
        mt_tie(t, node, o.shared.items[i], o.result, 1);
}

/* ---- Subgraphs. All places on a channel have one scale. */

static void lead_output(mt_ties *t, mt_scope_id scope, uint32_t index, const mt_value *leader)
{
    if (!t->leaders[scope])
        t->leaders[scope] =
            MT_NEW_ARRAY(t->arena, const mt_value *, mt_graph_scope(t->graph, scope)->output_count);
    t->leaders[scope][index] = leader;
}

static const mt_value *leader_of(const mt_ties *t, mt_scope_id scope, uint32_t index)
{
    return t->leaders[scope] ? t->leaders[scope][index] : NULL;
}

/* The value that stands for the channel's scale; NULL if it cannot have one. */
static const mt_value *channel_leader(const mt_ties *t, const mt_node *node, mt_channel channel)
{
    const mt_scope *body = mt_graph_scope(t->graph, node->bodies[0]);
    const mt_value *ends[] = {
        channel.inner_input == MT_NO_PORT ? NULL
                                          : mt_graph_value(t->graph, body->inputs[channel.inner_input].value),
        mt_node_output(t->graph, node, channel.output), mt_node_input(t->graph, node, channel.input)};
    for (size_t i = 0; i < MT_COUNT(ends); i++)
        if (ends[i] && !mt_is_scalable(ends[i]))
            return NULL;
    for (size_t i = 0; channel.inner_output != MT_NO_PORT && i < node->body_count; i++) {
        body = mt_graph_scope(t->graph, node->bodies[i]);
        if (!mt_is_scalable(mt_graph_value(t->graph, body->outputs[channel.inner_output].value)))
            return NULL;
    }
    return ends[0] && ends[0]->tensor ? NULL : ends[0] ? ends[0] : ends[1];
}

static void visit_conduit(mt_ties *t, const mt_node *node, const mt_channels *channels)
{
    for (size_t i = 0; i < channels->list.count; i++) {
        mt_channel channel = channels->list.items[i];
        const mt_value *leader = channel_leader(t, node, channel);
        if (leader) {
            mt_ties_found(t, leader, false);
            mt_ties_follow(t, mt_node_output(t->graph, node, channel.output), leader);
        }
        mt_tie(t, node, channel.input, leader, 1);
        for (size_t k = 0; channel.inner_output != MT_NO_PORT && k < node->body_count; k++)
            lead_output(t, node->bodies[k], channel.inner_output, leader);
    }
}

static void tie_outputs(mt_ties *t, const mt_scope *scope)
{
    for (uint32_t i = 0; i < scope->output_count; i++) {
        const mt_value *output = mt_graph_value(t->graph, scope->outputs[i].value);
        const mt_value *leader = leader_of(t, scope->id, i);
        if (mt_is_scalable(output) && !mt_ties_unite(t, output, leader))
            mt_demand_add(mt_ties_demand(t, (mt_joint){MT_JOINT_MUL, NULL, scope->id, i, output}), leader, 1);
    }
}

/* ---- Functions. Each of a function's ends has one scale for all its calls. */

static const mt_value *formal_of(const mt_ties *t, const mt_node *call, size_t slot)
{
    const mt_scope *function = mt_graph_scope(t->graph, call->callee);
    return slot < function->input_count ? mt_graph_value(t->graph, function->inputs[slot].value) : NULL;
}

/* Whether it can follow any scale that the function's ends may have. */
static bool can_follow(const mt_ties *t, const mt_node *call)
{
    const mt_scope *function = mt_graph_scope(t->graph, call->callee);
    bool can = !call->fault && mt_flow_is_conduit(t->regions->flow, call->id);
    for (size_t i = 0; can && i < function->input_count; i++)
        can = !mt_is_scalable(formal_of(t, call, i)) || mt_is_scalable(mt_node_input(t->graph, call, i));
    for (size_t i = 0; can && i < call->output_count; i++)
        can = !call->outputs[i] || mt_is_scalable(mt_node_output(t->graph, call, i)) ==
                                       mt_is_scalable(mt_graph_value(t->graph, function->outputs[i].value));
    return can;
}

static void open_ends(mt_ties *t, const mt_node *call)
{
    for (size_t slot = 0; slot < call->input_count; slot++)
        if (mt_is_scalable(formal_of(t, call, slot)) && !mt_ties_region(t, formal_of(t, call, slot)))
            mt_ties_found(t, formal_of(t, call, slot), false);
    for (uint32_t slot = 0; slot < call->output_count; slot++) {
        const mt_value *result = mt_node_output(t->graph, call, slot);
        if (!mt_is_scalable(result))
            continue;
        if (!leader_of(t, call->callee, slot)) {
            mt_ties_found(t, result, false);
            lead_output(t, call->callee, slot, result);
        }
        mt_ties_follow(t, result, leader_of(t, call->callee, slot));
    }
}

static void open_functions(mt_ties *t)
{
    bool *is_closed = MT_NEW_ARRAY(t->arena, bool, mt_graph_scope_limit(t->graph));
    MT_EACH_NODE (node, t->graph)
        if (node->callee)
            is_closed[node->callee] |= !can_follow(t, node);
    MT_EACH_NODE (node, t->graph)
        if (node->callee && !is_closed[node->callee])
            open_ends(t, node);
}

static bool is_only_added(const mt_graph *graph, const mt_value *value)
{
    for (size_t i = 0; value && i < value->use_count; i++)
        if (mt_node_role(mt_graph_node(graph, value->uses[i].node), value->uses[i].slot) != MT_TERM)
            return false;
    return true;
}

static void visit_call(mt_ties *t, const mt_node *call)
{
    for (size_t slot = 0; slot < call->input_count; slot++) {
        mt_demand *d = mt_tie(t, call, slot, formal_of(t, call, slot), 1);
        if (d)
            d->joint.is_factor = !is_only_added(t->graph, formal_of(t, call, slot));
    }
}

const mt_regions *mt_regions_find(mt_arena *arena, const mt_graph *graph, bool part_squares)
{
    uint32_t limit = mt_graph_value_limit(graph);
    mt_regions *regions = MT_NEW(arena, mt_regions);
    *regions = (mt_regions){mt_flow_of(arena, graph), .by_value = MT_NEW_ARRAY(arena, mt_membership, limit)};
    MT_PUSH(arena, regions->list, (mt_scale_region){0});
    mt_ties t = {arena,
                 graph,
                 regions,
                 MT_NEW_ARRAY(arena, double, limit),
                 .leaders = MT_NEW_ARRAY(arena, const mt_value **, mt_graph_scope_limit(graph)),
                 .part_squares = part_squares};

    MT_EACH_VALUE (value, graph)
        if (mt_is_dense_float(mt_value_constant(graph, value)) && !value->output_count &&
            !mt_own_constant(graph, value))
            mt_ties_found(&t, value, true);
    if (mt_has_functions(graph))
        open_functions(&t);
    MT_EACH_NODE (node, graph) {
        mt_channels channels;
        if (node->callee)
            visit_call(&t, node);
        else if (mt_node_channels(arena, graph, node, &channels))
            visit_conduit(&t, node, &channels);
        else
            visit_operator(&t, node);
    }
    MT_EACH_SCOPE (scope, graph)
        tie_outputs(&t, scope);
    mt_ties_finish(&t);
    return regions;
}

bool mt_joint_takes_mul(const mt_graph *graph, const mt_joint *joint)
{
    return mt_scope_opset(graph, joint->scope, "") >= 7;
}

int mt_shift_of(const mt_regions *regions, const int *numbers, const mt_value *value)
{
    mt_membership member = regions->by_value[value->id];
    return member.degree * numbers[member.region];
}

int mt_gap_at(const mt_joint *joint, const int *numbers)
{
    int gap = 0;
    for (size_t i = 0; i < joint->term_count; i++)
        gap += joint->terms[i].weight * numbers[joint->terms[i].region];
    return gap;
}
