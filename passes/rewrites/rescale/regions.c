#include "passes/rewrites/rescale/regions.h"

#include "core/analysis/constant.h"
#include "core/analysis/degrees.h"
#include "core/graph/tensor_stats.h"

#include <math.h>

/* Degrees stay within this factor of their region's first. */
static const double widest_degree = 16;

/* A joint while regions still merge: the reader needs the sum of each weight times its value's shift. */
typedef struct {
    mt_joint joint;
    size_t count;
    struct {
        const mt_value *value;
        double weight;
    } needs[MT_MOST_JOINT_TERMS];
} demand;

typedef struct {
    mt_arena *arena;
    const mt_graph *graph;
    mt_regions *regions;
    double *degrees; /* by value; they become whole numbers at the end */
    MT_LIST(demand) demands;
    const mt_value ***leaders; /* by scope and output: the value outside whose scale it needs, or NULL */
    bool part_squares;
} finder;

/* ---- Values */

/* Recipes scale in f32, which would round an f64 weight. */
static bool is_scalable(const mt_value *value)
{
    return mt_value_dtype(value) == MT_F32 || mt_dtype_is_half(mt_value_dtype(value));
}

static bool is_dense(const mt_tensor *tensor)
{
    return tensor && mt_tensor_has_stats(tensor) && tensor->storage != MT_STORED_SPARSE;
}

static bool is_vector(const mt_tensor *tensor)
{
    size_t long_axes = 0;
    for (size_t i = 0; i < tensor->rank; i++)
        long_axes += tensor->dims[i] > 1;
    return long_axes <= 1;
}

/* The constant that one reader can have scaled for itself: a matrix only if it has no other. Else NULL. */
static const mt_value *own_constant(const mt_graph *graph, const mt_value *value)
{
    mt_constant constant = mt_constant_of(graph, value, MT_COPIES);
    bool is_sole = constant.source == value && value->use_count == 1 && !value->output_count;
    return is_dense(constant.tensor) && (is_sole || is_vector(constant.tensor)) ? constant.source : NULL;
}

static uint32_t region_of(const finder *f, const mt_value *value)
{
    return value ? f->regions->by_value[value->id].region : 0;
}

static bool is_computed(const finder *f, const mt_value *value)
{
    return region_of(f, value) && !f->regions->list.items[region_of(f, value)].is_stored;
}

static void enrol(finder *f, const mt_value *value, uint32_t region, double degree)
{
    if (!region || !is_scalable(value) || region_of(f, value))
        return;
    f->regions->by_value[value->id].region = region;
    f->degrees[value->id] = degree;
    MT_PUSH(f->arena, f->regions->list.items[region].members, value->id);
}

static void follow(finder *f, const mt_value *value, const mt_value *leader)
{
    enrol(f, value, region_of(f, leader), f->degrees[leader->id]);
}

static void found_region(finder *f, const mt_value *value, bool is_stored)
{
    MT_PUSH(f->arena, f->regions->list, (mt_region){.is_stored = is_stored});
    enrol(f, value, (uint32_t)f->regions->list.count - 1, 1);
}

static bool is_modest(double degree)
{
    return fabs(degree) <= widest_degree && fabs(degree) >= 1 / widest_degree;
}

/* Makes one region in which the two have one degree, if that can be. */
static bool unite(finder *f, const mt_value *a, const mt_value *b)
{
    if (!is_computed(f, a) || !is_computed(f, b))
        return false;
    mt_region *list = f->regions->list.items;
    if (list[region_of(f, a)].members.count < list[region_of(f, b)].members.count)
        return unite(f, b, a);
    double ratio = f->degrees[a->id] / f->degrees[b->id];
    if (region_of(f, a) == region_of(f, b))
        return ratio == 1;
    mt_id_list *merged = &list[region_of(f, b)].members;
    bool fits = fabs(ratio) == ldexp(1, ilogb(ratio));
    for (size_t i = 0; i < merged->count; i++)
        fits &= is_modest(f->degrees[merged->items[i]] * ratio);
    for (; fits && merged->count; merged->count--) {
        const mt_value *member = mt_graph_value(f->graph, merged->items[merged->count - 1]);
        f->regions->by_value[member->id].region = 0;
        enrol(f, member, region_of(f, a), f->degrees[member->id] * ratio);
    }
    return fits;
}

/* ---- Demands */

static demand *add_demand(finder *f, mt_joint joint)
{
    MT_PUSH(f->arena, f->demands, (demand){joint});
    return &f->demands.items[f->demands.count - 1];
}

static void add_need(demand *d, const mt_value *value, double weight)
{
    d->needs[d->count].value = value;
    d->needs[d->count++].weight = weight;
}

static demand *demand_at(finder *f, const mt_node *node, size_t slot)
{
    const mt_value *operand = mt_node_input(f->graph, node, slot);
    const mt_value *constant = own_constant(f->graph, operand);
    return add_demand(f, (mt_joint){constant ? MT_JOINT_CONSTANT : MT_JOINT_MUL, node, node->scope,
                                    (uint32_t)slot, constant ? constant : operand});
}

/* The operand needs `power` times the shift of `like`, which may be NULL. Gives the demand, if it takes one.
 */
static demand *tie(finder *f, const mt_node *node, size_t slot, const mt_value *like, double power)
{
    const mt_value *operand = mt_node_input(f->graph, node, slot);
    if (!is_scalable(operand) || (power == 1 && unite(f, operand, like)))
        return NULL;
    demand *d = demand_at(f, node, slot);
    d->joint.is_factor = power != 1; /* a variance, or the base of a power */
    add_need(d, like, power);
    return d;
}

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
static bool sort_operands(finder *f, operands *o)
{
    const mt_node *node = o->node;
    for (uint32_t slot = 0; slot < node->input_count; slot++) {
        const mt_value *operand = mt_node_input(f->graph, node, slot);
        mt_degree_kind kind = o->degrees[slot].kind;
        mt_id_list *list = kind == MT_DEGREE_SHARED     ? &o->shared
                           : kind == MT_DEGREE_CARRIED  ? &o->carried
                           : kind == MT_DEGREE_ABSORBED ? &o->absorbed
                                                        : NULL;
        if (operand && list && !is_scalable(operand))
            return false;
        /* Optimisers know 1 / x by its 1. */
        if (slot == 0 && kind == MT_DEGREE_CARRIED && node->input_count == 2 && o->degrees[1].power < 0 &&
            is_one(f->graph, operand))
            o->degrees[slot].kind = MT_DEGREE_NONE;
        else if (operand && list)
            MT_PUSH(f->arena, *list, slot);
    }
    const mt_value *sum = mt_absorbed_sum(f->graph, node);
    return o->carried.count < MT_MOST_JOINT_TERMS && (!sum || is_scalable(sum)) &&
           (is_scalable(o->result) || !(o->shared.count + o->carried.count));
}

static const mt_value *operand_at(const finder *f, const operands *o, uint32_t slot)
{
    return mt_node_input(f->graph, o->node, slot);
}

static void absorb(finder *f, const operands *o)
{
    const mt_value *like = mt_absorbed_sum(f->graph, o->node);
    if (like)
        found_region(f, like, false);
    for (size_t i = 0; i < o->absorbed.count && !like; i++)
        if (o->degrees[o->absorbed.items[i]].power == 1 &&
            region_of(f, operand_at(f, o, o->absorbed.items[i])))
            like = operand_at(f, o, o->absorbed.items[i]);
    for (size_t i = 0; i < o->absorbed.count; i++)
        tie(f, o->node, o->absorbed.items[i], like, o->degrees[o->absorbed.items[i]].power);
    if (mt_absorbing_epsilon(o->node) != 0)
        add_need(add_demand(f, (mt_joint){MT_JOINT_EPSILON, o->node}), like, 2);
}

/* x^p or x * x. Its result stays in x's region. */
static void carry_power(finder *f, const operands *o, double power)
{
    const mt_value *base = operand_at(f, o, o->carried.items[0]);
    double degree = f->degrees[base->id] * power;
    if (is_computed(f, base) && is_modest(degree) && !(f->part_squares && power > 1)) {
        enrol(f, o->result, region_of(f, base), degree);
        return;
    }
    found_region(f, o->result, false);
    f->degrees[o->result->id] = power;
    for (size_t i = 0; i < o->carried.count; i++) {
        demand *d = demand_at(f, o->node, o->carried.items[i]);
        d->joint.is_factor = true;
        add_need(d, o->result, 1 / power);
    }
}

/* The factor that makes up the difference: a constant, else what is no weight. */
static uint32_t adjusted_factor(const finder *f, const operands *o)
{
    uint32_t best = o->carried.items[0];
    int best_rank = -1;
    for (size_t i = 0; i < o->carried.count; i++) {
        const mt_value *factor = operand_at(f, o, o->carried.items[i]);
        bool is_weight = mt_constant_of(f->graph, factor, MT_KEEPS_ALL | MT_CASTS | MT_OR_DEFAULT).tensor;
        int rank = own_constant(f->graph, factor) ? 2 : !is_weight;
        if (rank > best_rank) {
            best = o->carried.items[i];
            best_rank = rank;
        }
    }
    return best;
}

static void carry(finder *f, const operands *o)
{
    const mt_value *first = operand_at(f, o, o->carried.items[0]);
    double power = 0;
    bool is_power = true;
    for (size_t i = 0; i < o->carried.count; i++) {
        power += o->degrees[o->carried.items[i]].power;
        is_power &= operand_at(f, o, o->carried.items[i]) == first;
    }
    if (is_power && power != 0) {
        carry_power(f, o, power);
        return;
    }
    found_region(f, o->result, false);
    uint32_t adjusted = adjusted_factor(f, o);
    double own = o->degrees[adjusted].power;
    demand *d = demand_at(f, o->node, adjusted);
    d->joint.is_factor = true;
    add_need(d, o->result, 1 / own);
    for (size_t i = 0; i < o->carried.count; i++)
        if (o->carried.items[i] != adjusted)
            add_need(d, operand_at(f, o, o->carried.items[i]), -o->degrees[o->carried.items[i]].power / own);
}

/* What only moves an input or a shared weight stays with it, so that a Mul comes after a Gather. */
static void share(finder *f, const operands *o)
{
    const mt_value *first = operand_at(f, o, o->shared.items[0]);
    if (own_constant(f->graph, o->result))
        return;
    if (o->shared.count == 1 && mt_node_has(o->node, MT_MOVES | MT_CASTS) && !own_constant(f->graph, first))
        follow(f, o->result, first);
    else
        found_region(f, o->result, false);
    for (size_t slot = 1; mt_node_has(o->node, MT_PICKS) && slot < o->node->output_count; slot++)
        follow(f, mt_node_output(f->graph, o->node, slot), o->result);
}

static void visit_operator(finder *f, const mt_node *node)
{
    operands o = {node, mt_node_output(f->graph, node, 0),
                  MT_NEW_ARRAY(f->arena, mt_degree, node->input_count)};
    for (size_t slot = 0; slot < node->input_count; slot++)
        o.degrees[slot] = mt_degree_of(f->graph, node, slot);
    bool passes = sort_operands(f, &o);
    for (size_t slot = 0; slot < node->input_count; slot++)
        if (o.degrees[slot].kind == MT_DEGREE_NONE || (!passes && o.degrees[slot].kind != MT_DEGREE_UNREAD))
            tie(f, node, slot, NULL, 1);
    if (!passes)
        return;
    if (o.absorbed.count)
        absorb(f, &o);
    if (o.carried.count)
        carry(f, &o);
    else if (o.shared.count && !o.absorbed.count)
        share(f, &o);
    for (size_t i = 0; i < o.shared.count; i++)
        tie(f, node, o.shared.items[i], o.result, 1);
}

/* ---- Subgraphs. All places on a channel have one scale. */

static void lead_output(finder *f, mt_scope_id scope, uint32_t index, const mt_value *leader)
{
    if (!f->leaders[scope])
        f->leaders[scope] =
            MT_NEW_ARRAY(f->arena, const mt_value *, mt_graph_scope(f->graph, scope)->output_count);
    f->leaders[scope][index] = leader;
}

static const mt_value *leader_of(const finder *f, mt_scope_id scope, uint32_t index)
{
    return f->leaders[scope] ? f->leaders[scope][index] : NULL;
}

/* The value that stands for the channel's scale; NULL if it cannot have one. */
static const mt_value *channel_leader(const finder *f, const mt_node *node, mt_channel channel)
{
    const mt_scope *body = mt_graph_scope(f->graph, node->bodies[0]);
    const mt_value *ends[] = {
        channel.inner_input == MT_NO_PORT ? NULL
                                          : mt_graph_value(f->graph, body->inputs[channel.inner_input].value),
        mt_node_output(f->graph, node, channel.output), mt_node_input(f->graph, node, channel.input)};
    for (size_t i = 0; i < MT_COUNT(ends); i++)
        if (ends[i] && !is_scalable(ends[i]))
            return NULL;
    for (size_t i = 0; channel.inner_output != MT_NO_PORT && i < node->body_count; i++) {
        body = mt_graph_scope(f->graph, node->bodies[i]);
        if (!is_scalable(mt_graph_value(f->graph, body->outputs[channel.inner_output].value)))
            return NULL;
    }
    return ends[0] && ends[0]->tensor ? NULL : ends[0] ? ends[0] : ends[1];
}

static void visit_conduit(finder *f, const mt_node *node, const mt_channels *channels)
{
    for (size_t i = 0; i < channels->list.count; i++) {
        mt_channel channel = channels->list.items[i];
        const mt_value *leader = channel_leader(f, node, channel);
        if (leader) {
            found_region(f, leader, false);
            follow(f, mt_node_output(f->graph, node, channel.output), leader);
        }
        tie(f, node, channel.input, leader, 1);
        for (size_t k = 0; channel.inner_output != MT_NO_PORT && k < node->body_count; k++)
            lead_output(f, node->bodies[k], channel.inner_output, leader);
    }
}

static void tie_outputs(finder *f, const mt_scope *scope)
{
    for (uint32_t i = 0; i < scope->output_count; i++) {
        const mt_value *output = mt_graph_value(f->graph, scope->outputs[i].value);
        const mt_value *leader = leader_of(f, scope->id, i);
        if (is_scalable(output) && !unite(f, output, leader))
            add_need(add_demand(f, (mt_joint){MT_JOINT_MUL, NULL, scope->id, i, output}), leader, 1);
    }
}

/* ---- Functions. Each of a function's ends has one scale for all its calls. */

static const mt_value *formal_of(const finder *f, const mt_node *call, size_t slot)
{
    const mt_scope *function = mt_graph_scope(f->graph, call->callee);
    return slot < function->input_count ? mt_graph_value(f->graph, function->inputs[slot].value) : NULL;
}

/* Whether it can follow any scale that the function's ends may have. */
static bool can_follow(const finder *f, const mt_node *call)
{
    const mt_scope *function = mt_graph_scope(f->graph, call->callee);
    bool can = !call->fault && mt_flow_is_conduit(f->regions->flow, call->id);
    for (size_t i = 0; can && i < function->input_count; i++)
        can = !is_scalable(formal_of(f, call, i)) || is_scalable(mt_node_input(f->graph, call, i));
    for (size_t i = 0; can && i < call->output_count; i++)
        can = !call->outputs[i] || is_scalable(mt_node_output(f->graph, call, i)) ==
                                       is_scalable(mt_graph_value(f->graph, function->outputs[i].value));
    return can;
}

static void open_ends(finder *f, const mt_node *call)
{
    for (size_t slot = 0; slot < call->input_count; slot++)
        if (is_scalable(formal_of(f, call, slot)) && !region_of(f, formal_of(f, call, slot)))
            found_region(f, formal_of(f, call, slot), false);
    for (uint32_t slot = 0; slot < call->output_count; slot++) {
        const mt_value *result = mt_node_output(f->graph, call, slot);
        if (!is_scalable(result))
            continue;
        if (!leader_of(f, call->callee, slot)) {
            found_region(f, result, false);
            lead_output(f, call->callee, slot, result);
        }
        follow(f, result, leader_of(f, call->callee, slot));
    }
}

static void open_functions(finder *f)
{
    bool *is_closed = MT_NEW_ARRAY(f->arena, bool, mt_graph_scope_limit(f->graph));
    MT_EACH_NODE (node, f->graph)
        if (node->callee)
            is_closed[node->callee] |= !can_follow(f, node);
    MT_EACH_NODE (node, f->graph)
        if (node->callee && !is_closed[node->callee])
            open_ends(f, node);
}

static bool is_only_added(const mt_graph *graph, const mt_value *value)
{
    for (size_t i = 0; value && i < value->use_count; i++)
        if (mt_node_role(mt_graph_node(graph, value->uses[i].node), value->uses[i].slot) != MT_TERM)
            return false;
    return true;
}

static void visit_call(finder *f, const mt_node *call)
{
    for (size_t slot = 0; slot < call->input_count; slot++) {
        demand *d = tie(f, call, slot, formal_of(f, call, slot), 1);
        if (d)
            d->joint.is_factor = !is_only_added(f->graph, formal_of(f, call, slot));
    }
}

/* ---- Whole numbers */

/* Raises the region's unit to the least power of two that makes `degree` whole. */
static void refine_unit(double *unit, double degree)
{
    while (fabs(degree * *unit - round(degree * *unit)) > 1e-9)
        *unit *= 2;
}

static void add_term(const finder *f, mt_joint *joint, const double *units, const mt_value *value,
                     double weight)
{
    uint32_t region = region_of(f, value);
    if (!region)
        return;
    size_t at = 0;
    while (at < joint->term_count && joint->terms[at].region != region)
        at++;
    joint->term_count += at == joint->term_count;
    joint->terms[at].region = region;
    joint->terms[at].weight += (int)lround(weight * f->degrees[value->id] * units[region]);
    if (!joint->terms[at].weight) {
        joint->terms[at] = joint->terms[--joint->term_count];
        joint->terms[joint->term_count].weight = 0;
    }
}

static void add_joint(finder *f, const demand *d, const double *units)
{
    mt_joint joint = d->joint;
    add_term(f, &joint, units, joint.operand, -1);
    for (size_t i = 0; i < d->count; i++)
        add_term(f, &joint, units, d->needs[i].value, d->needs[i].weight);
    for (size_t i = 0; i < joint.term_count; i++)
        MT_PUSH(f->arena, f->regions->list.items[joint.terms[i].region].joints,
                (uint32_t)f->regions->joints.count);
    if (joint.term_count)
        MT_PUSH(f->arena, f->regions->joints, joint);
}

static void finish(finder *f)
{
    double *units = MT_NEW_ARRAY(f->arena, double, f->regions->list.count);
    for (size_t i = 0; i < f->regions->list.count; i++)
        units[i] = 1 / widest_degree;
    MT_EACH_VALUE (value, f->graph)
        refine_unit(&units[region_of(f, value)], f->degrees[value->id]);
    for (size_t i = 0; i < f->demands.count; i++) {
        const demand *d = &f->demands.items[i];
        for (size_t k = 0; k < d->count; k++)
            if (d->needs[k].value)
                refine_unit(&units[region_of(f, d->needs[k].value)],
                            d->needs[k].weight * f->degrees[d->needs[k].value->id]);
    }
    MT_EACH_VALUE (value, f->graph)
        f->regions->by_value[value->id].degree =
            (int)lround(f->degrees[value->id] * units[region_of(f, value)]);
    for (size_t i = 0; i < f->demands.count; i++)
        add_joint(f, &f->demands.items[i], units);
}

const mt_regions *mt_regions_find(mt_arena *arena, const mt_graph *graph, bool part_squares)
{
    uint32_t limit = mt_graph_value_limit(graph);
    mt_regions *regions = MT_NEW(arena, mt_regions);
    *regions = (mt_regions){mt_flow_of(arena, graph), .by_value = MT_NEW_ARRAY(arena, mt_membership, limit)};
    MT_PUSH(arena, regions->list, (mt_region){0});
    finder f = {arena,
                graph,
                regions,
                MT_NEW_ARRAY(arena, double, limit),
                .leaders = MT_NEW_ARRAY(arena, const mt_value **, mt_graph_scope_limit(graph)),
                .part_squares = part_squares};

    MT_EACH_VALUE (value, graph)
        if (is_dense(mt_value_constant(graph, value)) && !value->output_count && !own_constant(graph, value))
            found_region(&f, value, true);
    if (mt_has_functions(graph))
        open_functions(&f);
    MT_EACH_NODE (node, graph) {
        mt_channels channels;
        if (node->callee)
            visit_call(&f, node);
        else if (mt_node_channels(arena, graph, node, &channels))
            visit_conduit(&f, node, &channels);
        else
            visit_operator(&f, node);
    }
    MT_EACH_SCOPE (scope, graph)
        tie_outputs(&f, scope);
    finish(&f);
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
