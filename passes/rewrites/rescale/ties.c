#include "passes/rewrites/rescale/ties.h"

#include "core/analysis/constant.h"
#include "core/graph/tensor_stats.h"

#include <math.h>

/* Degrees stay within this factor of their region's first. */
static const double widest_degree = 16;

/* ---- Values */

/* Recipes scale in f32, which would round an f64 weight. */
bool mt_is_scalable(const mt_value *value)
{
    return mt_value_dtype(value) == MT_F32 || mt_dtype_is_half(mt_value_dtype(value));
}

bool mt_is_dense_float(const mt_tensor *tensor)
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

const mt_value *mt_own_constant(const mt_graph *graph, const mt_value *value)
{
    mt_constant constant = mt_constant_of(graph, value, MT_COPIES);
    bool is_sole = constant.source == value && value->use_count == 1 && !value->output_count;
    return mt_is_dense_float(constant.tensor) && (is_sole || is_vector(constant.tensor)) ? constant.source
                                                                                         : NULL;
}

uint32_t mt_ties_region(const mt_ties *t, const mt_value *value)
{
    return value ? t->regions->by_value[value->id].region : 0;
}

bool mt_ties_is_computed(const mt_ties *t, const mt_value *value)
{
    return mt_ties_region(t, value) && !t->regions->list.items[mt_ties_region(t, value)].is_stored;
}

void mt_ties_enrol(mt_ties *t, const mt_value *value, uint32_t region, double degree)
{
    if (!region || !mt_is_scalable(value) || mt_ties_region(t, value))
        return;
    t->regions->by_value[value->id].region = region;
    t->degrees[value->id] = degree;
    MT_PUSH(t->arena, t->regions->list.items[region].members, value->id);
}

void mt_ties_follow(mt_ties *t, const mt_value *value, const mt_value *leader)
{
    mt_ties_enrol(t, value, mt_ties_region(t, leader), t->degrees[leader->id]);
}

void mt_ties_found(mt_ties *t, const mt_value *value, bool is_stored)
{
    MT_PUSH(t->arena, t->regions->list, (mt_scale_region){.is_stored = is_stored});
    mt_ties_enrol(t, value, (uint32_t)t->regions->list.count - 1, 1);
}

bool mt_degree_is_modest(double degree)
{
    return fabs(degree) <= widest_degree && fabs(degree) >= 1 / widest_degree;
}

bool mt_ties_unite(mt_ties *t, const mt_value *a, const mt_value *b)
{
    if (!mt_ties_is_computed(t, a) || !mt_ties_is_computed(t, b))
        return false;
    mt_scale_region *list = t->regions->list.items;
    if (list[mt_ties_region(t, a)].members.count < list[mt_ties_region(t, b)].members.count)
        return mt_ties_unite(t, b, a);
    double ratio = t->degrees[a->id] / t->degrees[b->id];
    if (mt_ties_region(t, a) == mt_ties_region(t, b))
        return ratio == 1;
    mt_id_list *merged = &list[mt_ties_region(t, b)].members;
    bool fits = fabs(ratio) == ldexp(1, ilogb(ratio));
    for (size_t i = 0; i < merged->count; i++)
        fits &= mt_degree_is_modest(t->degrees[merged->items[i]] * ratio);
    for (; fits && merged->count; merged->count--) {
        const mt_value *member = mt_graph_value(t->graph, merged->items[merged->count - 1]);
        t->regions->by_value[member->id].region = 0;
        mt_ties_enrol(t, member, mt_ties_region(t, a), t->degrees[member->id] * ratio);
    }
    return fits;
}

/* ---- Demands */

mt_demand *mt_ties_demand(mt_ties *t, mt_joint joint)
{
    MT_PUSH(t->arena, t->demands, (mt_demand){joint});
    return &t->demands.items[t->demands.count - 1];
}

void mt_demand_add(mt_demand *d, const mt_value *value, double weight)
{
    d->needs[d->count].value = value;
    d->needs[d->count++].weight = weight;
}

mt_demand *mt_ties_demand_at(mt_ties *t, const mt_node *node, size_t slot)
{
    const mt_value *operand = mt_node_input(t->graph, node, slot);
    const mt_value *constant = mt_own_constant(t->graph, operand);
    return mt_ties_demand(t, (mt_joint){constant ? MT_JOINT_CONSTANT : MT_JOINT_MUL, node, node->scope,
                                        (uint32_t)slot, constant ? constant : operand});
}

mt_demand *mt_tie(mt_ties *t, const mt_node *node, size_t slot, const mt_value *like, double power)
{
    const mt_value *operand = mt_node_input(t->graph, node, slot);
    if (!mt_is_scalable(operand) || (power == 1 && mt_ties_unite(t, operand, like)))
        return NULL;
    mt_demand *d = mt_ties_demand_at(t, node, slot);
    d->joint.is_factor = power != 1; /* a variance, or the base of a power */
    mt_demand_add(d, like, power);
    return d;
}

/* ---- Whole numbers */

/* Raises the region's unit to the least power of two that makes `degree` whole. */
static void refine_unit(double *unit, double degree)
{
    while (fabs(degree * *unit - round(degree * *unit)) > 1e-9)
        *unit *= 2;
}

static void add_term(const mt_ties *t, mt_joint *joint, const double *units, const mt_value *value,
                     double weight)
{
    uint32_t region = mt_ties_region(t, value);
    if (!region)
        return;
    size_t at = 0;
    while (at < joint->term_count && joint->terms[at].region != region)
        at++;
    joint->term_count += at == joint->term_count;
    joint->terms[at].region = region;
    joint->terms[at].weight += (int)lround(weight * t->degrees[value->id] * units[region]);
    if (!joint->terms[at].weight) {
        joint->terms[at] = joint->terms[--joint->term_count];
        joint->terms[joint->term_count].weight = 0;
    }
}

static void add_joint(mt_ties *t, const mt_demand *d, const double *units)
{
    mt_joint joint = d->joint;
    add_term(t, &joint, units, joint.operand, -1);
    for (size_t i = 0; i < d->count; i++)
        add_term(t, &joint, units, d->needs[i].value, d->needs[i].weight);
    for (size_t i = 0; i < joint.term_count; i++)
        MT_PUSH(t->arena, t->regions->list.items[joint.terms[i].region].joints,
                (uint32_t)t->regions->joints.count);
    if (joint.term_count)
        MT_PUSH(t->arena, t->regions->joints, joint);
}

void mt_ties_finish(mt_ties *t)
{
    double *units = MT_NEW_ARRAY(t->arena, double, t->regions->list.count);
    for (size_t i = 0; i < t->regions->list.count; i++)
        units[i] = 1 / widest_degree;
    MT_EACH_VALUE (value, t->graph)
        refine_unit(&units[mt_ties_region(t, value)], t->degrees[value->id]);
    for (size_t i = 0; i < t->demands.count; i++) {
        const mt_demand *d = &t->demands.items[i];
        for (size_t k = 0; k < d->count; k++)
            if (d->needs[k].value)
                refine_unit(&units[mt_ties_region(t, d->needs[k].value)],
                            d->needs[k].weight * t->degrees[d->needs[k].value->id]);
    }
    MT_EACH_VALUE (value, t->graph)
        t->regions->by_value[value->id].degree =
            (int)lround(t->degrees[value->id] * units[mt_ties_region(t, value)]);
    for (size_t i = 0; i < t->demands.count; i++)
        add_joint(t, &t->demands.items[i], units);
}
