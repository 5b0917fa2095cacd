#include "passes/rewrites/repair/mend.h"

#include "core/analysis/constant.h"
#include "core/analysis/flow.h"
#include "core/analysis/match.h"
#include "core/graph/query.h"
#include "core/graph/tensor_stats.h"
#include "core/infer/popart.h"
#include "core/ops/schema.h"
#include "core/ops/traits.h"

#include <limits.h>
#include <math.h>

/* What each kind of change costs. Going against the readers further on costs a Cast there, and breaks a tie.
 */
static const unsigned costs[] = {[MT_MEND_ATTRIBUTE] = 5, [MT_MEND_DATA] = 9, [MT_MEND_USE] = 10};
enum { COST_OF_DISSENT = 15 };

typedef struct {
    mt_arena *arena;
    const mt_graph *graph;
    mt_mending mending;
} decision;

typedef struct {
    const mt_value *value;
    mt_reader reader;
} member;

typedef MT_LIST(member) member_list;

static mt_dtype leaf_of(const mt_value *value)
{
    return value ? mt_type_leaf(value->type) : MT_UNKNOWN;
}

static bool differ(mt_dtype a, mt_dtype b)
{
    return a != MT_UNKNOWN && b != MT_UNKNOWN && a != b;
}

static bool is_decided(const decision *d)
{
    return d->mending.mends.count != 0;
}

static void decide(decision *d, mt_mend_kind kind, const mt_value *value, mt_dtype dtype, const char *reason)
{
    MT_PUSH(d->arena, d->mending.mends, (mt_mend){kind, value->id, dtype});
    d->mending.reason = reason;
}

/* ---- What can be done to one value */

/* Narrower integers are usually codes, which mean nothing without their scale. */
static bool is_plain_integer(mt_dtype dtype)
{
    return dtype == MT_I32 || dtype == MT_I64;
}

/* No element overflows, and not all of them vanish. */
static bool survives(const mt_tensor *tensor, mt_dtype dtype)
{
    if (!mt_tensor_readable(tensor) || mt_tensor_verify(tensor))
        return false;
    mt_range range = mt_tensor_has_stats(tensor) ? mt_tensor_range(tensor) : mt_tensor_read_range(tensor);
    double peak = mt_range_peak(&range);
    if (dtype == MT_I32)
        return peak <= INT32_MAX;
    double rounded = mt_round(dtype, peak, MT_OVERFLOW);
    return isfinite(rounded) && (rounded != 0 || peak == 0);
}

/* Whether the value is the same numbers as `dtype`, but for rounding. */
static bool can_become(const mt_graph *graph, const mt_value *value, mt_dtype dtype)
{
    mt_dtype own = mt_value_dtype(value);
    bool is_number = mt_is_compute_type(own) || is_plain_integer(own);
    if (!(mt_is_compute_type(dtype) ? is_number : is_plain_integer(dtype) && is_plain_integer(own)))
        return false;
    if (mt_dtype_holds_all(dtype, own))
        return true;
    const mt_tensor *data = mt_constant_of(graph, value, MT_KEEPS_ALL | MT_FILLS | MT_OR_DEFAULT).tensor;
    return data ? survives(data, dtype) : mt_is_compute_type(dtype);
}

/* Whether an attribute of its producer alone decides its type, and may name this one. */
static bool attribute_can_name(const mt_graph *graph, const mt_value *value, mt_dtype dtype)
{
    const mt_node *node = mt_value_producer(graph, value);
    const mt_op *op = node && value->slot == 0 ? mt_op_of(graph, node) : NULL;
    const char *name = op ? mt_op_type_attr(op, 0) : NULL;
    const mt_attr *attr = name ? mt_node_attr(node, name) : NULL;
    if (!attr || attr->ref || (attr->kind != MT_ATTR_INT && attr->kind != MT_ATTR_TENSOR) ||
        mt_node_is(node, "BitCast"))
        return false;
    for (size_t slot = 0; slot < op->input_count; slot++)
        if (op->inputs[slot].var == op->outputs[0].var)
            return false;
    return mt_op_accepts(op, op->outputs, NULL, dtype);
}

/* The value itself changes only where no other reader can tell. */
static mt_mend_kind cheapest_change(const mt_graph *graph, const mt_value *value, mt_dtype dtype)
{
    bool is_promised = value->scope == MT_MAIN && value->output_count;
    if (value->use_count + value->output_count != 1 || is_promised)
        return MT_MEND_USE;
    if (value->tensor)
        return mt_value_constant(graph, value) ? MT_MEND_DATA : MT_MEND_USE;
    return attribute_can_name(graph, value, dtype) ? MT_MEND_ATTRIBUTE : MT_MEND_USE;
}

static void change_member(decision *d, member m, mt_dtype dtype)
{
    MT_PUSH(d->arena, d->mending.mends,
            (mt_mend){cheapest_change(d->graph, m.value, dtype), m.value->id, dtype, m.reader});
}

static void demand(decision *d, member m, mt_dtype dtype, const char *reason)
{
    if (can_become(d->graph, m.value, dtype)) {
        change_member(d, m, dtype);
        d->mending.reason = reason;
    } else {
        d->mending.refusal = mt_arena_printf(d->arena, "no Cast to %s keeps the numbers of '%s'",
                                             mt_dtype_name(dtype), m.value->name);
    }
}

/* ---- Several values that must have one type */

/* UINT_MAX where one of them cannot have it. */
static unsigned cost_of(const decision *d, const member_list *members, mt_dtype dtype, const mt_votes *votes)
{
    unsigned cost = 0;
    for (mt_dtype other = MT_F32; other < MT_DTYPE_COUNT; other++)
        cost = votes->of[other] > votes->of[dtype] ? COST_OF_DISSENT : cost;
    for (const member *m = members->items; m < members->items + members->count; m++) {
        if (!differ(leaf_of(m->value), dtype))
            continue;
        if (!can_become(d->graph, m->value, dtype))
            return UINT_MAX;
        cost += costs[cheapest_change(d->graph, m->value, dtype)];
    }
    return cost;
}

/* `result`, or NULL, takes their type. `allowed` are the types that they may have. */
static void unify(decision *d, const member_list *members, const mt_value *result, mt_dtype_set allowed)
{
    mt_dtype_set present = 0;
    for (size_t i = 0; i < members->count; i++)
        if (leaf_of(members->items[i].value))
            present |= MT_DTYPE_BIT(leaf_of(members->items[i].value));
    if (!(present & (present - 1)))
        return;

    mt_votes votes = result ? mt_votes_on(d->arena, d->graph, result, MT_NONE) : (mt_votes){0};
    mt_dtype best = MT_UNKNOWN;
    unsigned least = UINT_MAX;
    for (mt_dtype dtype = MT_F32; dtype < MT_DTYPE_COUNT; dtype++) {
        unsigned cost =
            present & allowed & MT_DTYPE_BIT(dtype) ? cost_of(d, members, dtype, &votes) : UINT_MAX;
        if (cost < least || (best && cost == least && mt_dtype_holds_all(dtype, best)))
            best = dtype, least = cost;
    }
    if (!best) {
        d->mending.refusal =
            "no type keeps the numbers of all its operands; a quantiser or a scale may be missing";
        return;
    }
    const char *witness = NULL;
    for (const member *m = members->items; m < members->items + members->count; m++) {
        if (differ(leaf_of(m->value), best))
            change_member(d, *m, best);
        else if (!witness && leaf_of(m->value))
            witness = m->value->name;
    }
    d->mending.reason = mt_arena_printf(d->arena, "to go with '%s'%s", witness,
                                        votes.of[best] ? " and with what follows" : "");
}

static void settle_variable(decision *d, const mt_node *node, const mt_op *op, uint8_t var)
{
    member_list members = {0};
    const mt_formal *shared = NULL;
    for (uint32_t slot = 0; slot < node->input_count; slot++) {
        const mt_formal *formal = mt_op_input(op, slot);
        if (formal && formal->var == var && formal->arity != MT_VARIADIC_MIXED && node->inputs[slot]) {
            MT_PUSH(d->arena, members,
                    (member){mt_node_input(d->graph, node, slot), {node->id, MT_NONE, slot}});
            shared = formal;
        }
    }
    if (!shared)
        return;
    mt_dtype sole = mt_op_sole_type(op, shared);
    for (size_t i = 0; sole && i < members.count; i++)
        if (differ(leaf_of(members.items[i].value), sole))
            demand(d, members.items[i], sole, "the operator takes no other type there");
    const mt_formal *first = mt_op_output(op, 0);
    if (!sole)
        unify(d, &members, first && first->var == var ? mt_node_output(d->graph, node, 0) : NULL,
              op->vars[var].tensor);
}

/* As a zero point does with a quantiser's output_dtype. */
static void settle_attribute(decision *d, const mt_node *node, const mt_op *op)
{
    const char *name = mt_op_type_attr(op, 0);
    const mt_value *result = name ? mt_node_output(d->graph, node, 0) : NULL;
    mt_dtype named = result ? mt_dtype_from_onnx(mt_node_int(node, name, 0)) : MT_UNKNOWN;
    for (size_t slot = 0; named && slot < op->input_count && !is_decided(d); slot++) {
        const mt_value *input = mt_node_input(d->graph, node, slot);
        if (op->inputs[slot].var == op->outputs[0].var && differ(leaf_of(input), named))
            decide(d, MT_MEND_ATTRIBUTE, result, leaf_of(input),
                   mt_arena_printf(d->arena, "to go with '%s'", input->name));
    }
}

/* ---- A value and its declaration */

static bool is_borne_out(const decision *d, const mt_value *value, mt_dtype actual, mt_value_id source)
{
    mt_votes votes = mt_votes_on(d->arena, d->graph, value, source);
    return votes.of[mt_type_leaf(value->declared)] > votes.of[actual];
}

/* With the declaration of one of the model's outputs, which has a vote itself. */
static bool readers_agree(const decision *d, const mt_value *value)
{
    mt_votes votes = mt_votes_on(d->arena, d->graph, value, MT_NONE);
    return votes.of[mt_type_leaf(value->declared)] > votes.of[leaf_of(value)] + 1;
}

static void settle_result(decision *d, const mt_value *value)
{
    mt_dtype declared = mt_type_leaf(value->declared), actual = leaf_of(value);
    if (!differ(declared, actual))
        return;
    bool is_promised = value->scope == MT_MAIN && value->output_count;
    bool stands = is_promised || is_borne_out(d, value, actual, MT_NONE);
    const char *reason = is_promised ? "the model promises that type to its callers"
                                     : "its declaration and what follows agree on that";
    bool is_index = is_plain_integer(declared) && is_plain_integer(actual) && !value->tensor;
    bool fits = can_become(d->graph, value, declared);
    if (stands && fits && mt_value_constant(d->graph, value))
        decide(d, MT_MEND_DATA, value, declared, reason);
    else if (stands && (fits || is_index) && !value->tensor && attribute_can_name(d->graph, value, declared))
        decide(d, MT_MEND_ATTRIBUTE, value, declared, reason);
    else if (stands && fits && value->producer)
        decide(d, is_promised && !readers_agree(d, value) ? MT_MEND_OUTPUT : MT_MEND_RESULT, value, declared,
               reason);
    else
        decide(d, MT_MEND_DECLARATION, value, actual,
               stands ? "the declared type would not keep its numbers" : "nothing bears the declaration out");
}

mt_mending mt_mending_weight(mt_arena *arena, const mt_graph *graph, const mt_value *weight)
{
    decision d = {arena, graph};
    mt_dtype declared = mt_type_leaf(weight->declared);
    if (!weight->is_initializer || !differ(declared, weight->tensor->dtype))
        return d.mending;
    if (!weight->is_input || mt_graph_ir_version(graph) < 4)
        settle_result(&d, weight);
    else if (!is_borne_out(&d, weight, weight->tensor->dtype, MT_NONE) && weight->use_count)
        decide(&d, MT_MEND_DECLARATION, weight, weight->tensor->dtype, "nothing bears the declaration out");
    else if (mt_is_compute_type(declared) && mt_is_compute_type(weight->tensor->dtype) &&
             survives(weight->tensor, declared))
        decide(&d, MT_MEND_DATA, weight, declared, "callers may feed that type in its place");
    else
        decide(&d, MT_MEND_DECLARATION, weight, weight->tensor->dtype,
               "the declared type would not keep its numbers");
    return d.mending;
}

/* ---- Subgraphs and functions */

static void settle_passed(decision *d, const mt_node *node, const mt_value *inner, uint32_t slot)
{
    const mt_value *operand = mt_node_input(d->graph, node, slot);
    mt_dtype declared = mt_type_leaf(inner->declared), given = leaf_of(operand ? operand : inner);
    if (!differ(declared, given))
        return;
    if (operand && can_become(d->graph, operand, declared) && is_borne_out(d, inner, given, operand->id))
        demand(d, (member){operand, {node->id, MT_NONE, slot}}, declared,
               mt_arena_printf(d->arena, "'%s' inside is declared and used as that", inner->name));
    else
        decide(d, MT_MEND_DECLARATION, inner, given, "that is what it is given");
}

static void settle_inner_inputs(decision *d, const mt_node *node, const mt_channels *channels)
{
    const mt_scope *scope = mt_graph_scope(d->graph, channels->scopes[0]);
    for (uint32_t i = 0; i < scope->input_count && !is_decided(d); i++) {
        const mt_value *inner = mt_graph_value(d->graph, scope->inputs[i].value);
        uint32_t slot = MT_NO_PORT;
        for (size_t k = 0; k < channels->list.count; k++)
            slot = channels->list.items[k].inner_input == i ? channels->list.items[k].input : slot;
        if (inner && !inner->tensor)
            settle_passed(d, node, inner, slot);
    }
}

static void settle_returned(decision *d, const mt_node *node, const mt_channels *channels, mt_channel channel)
{
    member_list members = {0};
    for (size_t k = 0; k < channels->scope_count; k++) {
        const mt_scope *scope = mt_graph_scope(d->graph, channels->scopes[k]);
        MT_PUSH(d->arena, members,
                (member){mt_graph_value(d->graph, scope->outputs[channel.inner_output].value),
                         {MT_NONE, scope->id, channel.inner_output}});
    }
    const mt_value *start = mt_node_input(d->graph, node, channel.input);
    if (!start)
        unify(d, &members, mt_node_output(d->graph, node, channel.output), ~(mt_dtype_set)0);
    else if (members.count && differ(leaf_of(start), leaf_of(members.items[0].value)))
        demand(d, members.items[0], leaf_of(start),
               mt_arena_printf(d->arena, "the next iteration takes it in place of '%s'", start->name));
}

/* ---- Nodes */

/* Inference reports one fault for one cause, so the readers of a faulty node may hide their own. */
static bool is_suspect(const mt_graph *graph, const mt_node *node)
{
    bool suspect = node->fault && node->fault->kind <= MT_FAULT_UNSUPPORTED;
    for (size_t slot = 0; !suspect && slot < node->input_count; slot++) {
        const mt_node *producer = mt_input_producer(graph, node, slot);
        suspect = producer && producer->fault && producer->fault->kind == MT_FAULT_MISMATCH;
    }
    return suspect;
}

mt_mending mt_mending_inputs(mt_arena *arena, const mt_graph *graph, const mt_node *node)
{
    decision d = {arena, graph};
    if (!is_suspect(graph, node) || mt_scaled_verdict_of(graph, node) != MT_SCALED_NO)
        return d.mending;
    const mt_op *op = mt_op_of(graph, node);
    for (uint8_t var = 0; op && var < op->var_count && !is_decided(&d); var++)
        settle_variable(&d, node, op, var);
    if (op && !is_decided(&d))
        settle_attribute(&d, node, op);
    mt_channels channels;
    if (!is_decided(&d) && mt_node_channels(arena, graph, node, &channels))
        settle_inner_inputs(&d, node, &channels);
    return d.mending;
}

mt_mending mt_mending_outputs(mt_arena *arena, const mt_graph *graph, const mt_node *node)
{
    decision d = {arena, graph};
    if (!is_suspect(graph, node))
        return d.mending;
    mt_channels channels;
    bool is_conduit = mt_node_channels(arena, graph, node, &channels);
    for (size_t i = 0; is_conduit && i < channels.list.count && !is_decided(&d); i++)
        if (channels.list.items[i].inner_output != MT_NO_PORT)
            settle_returned(&d, node, &channels, channels.list.items[i]);
    for (size_t slot = 0; slot < node->output_count && !is_decided(&d); slot++)
        if (node->outputs[slot] != MT_NONE)
            settle_result(&d, mt_node_output(graph, node, slot));
    return d.mending;
}

mt_mending mt_mending_node(mt_arena *arena, const mt_graph *graph, const mt_node *node)
{
    mt_mending mending = mt_mending_inputs(arena, graph, node);
    return mending.mends.count || mending.refusal ? mending : mt_mending_outputs(arena, graph, node);
}

bool mt_mending_needs_inlining(const mt_graph *graph, const mt_node *node)
{
    if (!node->fault || node->fault->kind != MT_FAULT_MISMATCH ||
        mt_graph_scope(graph, node->scope)->root == MT_MAIN)
        return false;
    for (size_t slot = 0; slot < node->input_count; slot++)
        if (node->inputs[slot] != MT_NONE && leaf_of(mt_node_input(graph, node, slot)) == MT_UNKNOWN)
            return true;
    return false;
}
