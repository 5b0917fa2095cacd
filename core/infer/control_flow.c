/* If, Loop, Scan and SequenceMap. Each body is walked once, with what holds in every iteration. */
#include "core/infer/shapes/shape.h"
#include "core/infer/walk.h"

#include <inttypes.h>

/* The body in that attribute, or NULL. */
static const mt_scope *body_named(const mt_inference *it, const char *name)
{
    const mt_attr *attr = mt_node_attr(it->node, name);
    return attr && attr->kind == MT_ATTR_GRAPH && !attr->ref ? mt_graph_scope(it->graph, attr->body) : NULL;
}

static mt_value_id output_of(const mt_scope *body, size_t index)
{
    return index < body->output_count ? body->outputs[index].value : MT_NONE;
}

static const mt_type *result_of(const mt_walk *walk, const mt_scope *body, size_t index)
{
    return mt_walk_type(walk, output_of(body, index));
}

typedef void input_settler(mt_walk *walk, mt_inference *it, mt_value_id input, size_t index);

static void walk_body(mt_walk *walk, mt_inference *it, const mt_scope *body, input_settler *settle)
{
    for (size_t i = 0; i < body->input_count; i++) {
        const mt_value *input = mt_graph_value(walk->graph, body->inputs[i].value);
        if (input && !input->tensor && settle)
            settle(walk, it, input->id, i);
        else if (input && !input->tensor)
            mt_settle(walk, it, input->id, NULL);
    }
    mt_walk_scope(walk, body->id);
}

static void check_result_count(mt_inference *it, const mt_scope *body, uint32_t extra)
{
    if (body->output_count < it->node->output_count + extra)
        mt_inference_fault(it, MT_FAULT_MISMATCH, MT_NONE,
                           "needs %" PRIu32 " output%s from its %s, which has %" PRIu32,
                           it->node->output_count + extra, it->node->output_count + extra == 1 ? "" : "s",
                           body->name, body->output_count);
}

/* Either type, where both must have one element type: so each may tell the other's. */
static const mt_type *either(mt_pool *pool, const mt_type *a, const mt_type *b)
{
    if (!mt_types_agree(a, b))
        return mt_pool_either(pool, a, b);
    return mt_pool_either(pool, mt_pool_complete(pool, a, mt_pool_without_shape(pool, b)),
                          mt_pool_complete(pool, b, mt_pool_without_shape(pool, a)));
}

static void infer_if(mt_walk *walk, mt_inference *it, const mt_scope *yes, const mt_scope *no)
{
    walk_body(walk, it, yes, NULL);
    walk_body(walk, it, no, NULL);
    check_result_count(it, yes, 0);
    check_result_count(it, no, 0);

    mt_dim condition = mt_input_scalar(it, 0);
    for (size_t slot = 0; slot < it->node->output_count; slot++) {
        const mt_type *a = result_of(walk, yes, slot), *b = result_of(walk, no, slot);
        bool agree = mt_types_agree(a, b);
        if (!agree)
            mt_inference_fault(
                it, MT_FAULT_MISMATCH, it->node->outputs[slot],
                "needs one type for output %zu, but then_branch gives %s and else_branch gives %s", slot,
                mt_inference_type_text(it, a), mt_inference_type_text(it, b));
        it->outputs[slot] = either(it->pool, a, b);
        if (agree && mt_dim_is_number(condition))
            it->outputs[slot] = mt_pool_complete(it->pool, condition.size ? a : b, it->outputs[slot]);
    }
}

static const mt_type *unwrapped(const mt_type *type, mt_type_kind kind)
{
    return type && type->kind == kind ? type->inner : type;
}

/* What a carried value is after the last iteration, if there was any. */
static const mt_type *carried_result(mt_inference *it, size_t input, const mt_type *last)
{
    const mt_type *first = it->inputs[input];
    if (last && last->kind != MT_OPTIONAL)
        first = unwrapped(first, MT_OPTIONAL);
    if (!mt_types_agree(unwrapped(first, MT_OPTIONAL), unwrapped(last, MT_OPTIONAL)))
        mt_inference_fault(it, MT_FAULT_MISMATCH, it->node->inputs[input],
                           "carries '%s' into its body as %s, but gets it back as %s",
                           mt_node_input(it->graph, it->node, input)->name, mt_inference_type_text(it, first),
                           mt_inference_type_text(it, last));
    return either(it->pool, first, last);
}

/* The type of `element`s stacked along a new axis. */
static const mt_type *stacked(mt_inference *it, const mt_type *element, int64_t axis, mt_dim count)
{
    mt_shape shape = mt_shape_of(element);
    mt_shape_insert(&shape, axis, count);
    return mt_shape_type(it, mt_type_dtype(element), &shape);
}

/* A carried value may change its shape from one iteration to the next. */
static void loop_input(mt_walk *walk, mt_inference *it, mt_value_id input, size_t index)
{
    if (index < 2) /* runtimes read these two declared shapes, which no operand decides */
        mt_settle_passed(walk, it, input, mt_pool_tensor(it->pool, index == 0 ? MT_I64 : MT_BOOL),
                         it->node->input_count);
    else
        mt_settle_carried(walk, it, input, mt_pool_without_shape(it->pool, mt_input_type(it, index)), index);
}

static void infer_loop(mt_walk *walk, mt_inference *it, const mt_scope *body)
{
    walk_body(walk, it, body, loop_input);
    check_result_count(it, body, 1);
    for (size_t slot = 0; slot < it->node->output_count; slot++) {
        const mt_type *result = result_of(walk, body, slot + 1);
        bool is_carried = slot + 2 < it->node->input_count;
        it->outputs[slot] =
            is_carried ? carried_result(it, slot + 2, result) : stacked(it, result, 0, MT_ANY_DIM);
    }
}

/* Scan's first version has an input of sequence lengths before the others, and a batch axis on all of them.
 */
static bool is_batched(const mt_inference *it)
{
    return it->op->since < 9;
}

static size_t state_count(const mt_inference *it)
{
    int64_t operands = (int64_t)it->node->input_count - is_batched(it);
    int64_t scanned = mt_node_int(it->node, "num_scan_inputs", 0);
    return scanned >= 0 && scanned <= operands ? (size_t)(operands - scanned) : 0;
}

static void scan_input(mt_walk *walk, mt_inference *it, mt_value_id input, size_t index)
{
    const mt_type *type = mt_input_type(it, index + is_batched(it));
    mt_shape shape = mt_shape_of(it->has_references ? NULL : type);
    if (is_batched(it))
        mt_shape_remove(&shape, 0);
    if (index >= state_count(it))
        mt_shape_remove(&shape, mt_node_int_at(it->node, "scan_input_axes", index - state_count(it), 0));
    mt_settle_passed(walk, it, input, mt_shape_type(it, mt_type_dtype(type), &shape), index + is_batched(it));
}

static void infer_scan(mt_walk *walk, mt_inference *it, const mt_scope *body)
{
    walk_body(walk, it, body, scan_input);
    check_result_count(it, body, 0);

    size_t states = state_count(it), first = is_batched(it);
    mt_shape scanned = mt_input_dims(it, first + states);
    mt_dim length =
        mt_shape_dim(&scanned, is_batched(it) ? 1 : mt_node_int_at(it->node, "scan_input_axes", 0, 0));
    for (size_t slot = 0; slot < it->node->output_count; slot++) {
        const mt_type *result = result_of(walk, body, slot);
        if (slot >= states)
            result =
                stacked(it, result, mt_node_int_at(it->node, "scan_output_axes", slot - states, 0), length);
        if (is_batched(it))
            result = stacked(it, result, 0, mt_shape_dim(&scanned, 0));
        if (slot < states)
            result = carried_result(it, first + slot, result);
        it->outputs[slot] = it->has_references ? mt_pool_without_shape(it->pool, result) : result;
    }
}

static void map_input(mt_walk *walk, mt_inference *it, mt_value_id input, size_t index)
{
    mt_settle_passed(walk, it, input, unwrapped(mt_input_type(it, index), MT_SEQUENCE), index);
}

/* A symbol in a body may stand for another size in each iteration. */
static const mt_type *without_symbols(mt_inference *it, const mt_type *type)
{
    mt_shape shape = mt_shape_of(type);
    for (int32_t i = 0; i < shape.rank; i++)
        shape.dims[i].name = NULL;
    return mt_shape_type(it, mt_type_dtype(type), &shape);
}

static void infer_sequence_map(mt_walk *walk, mt_inference *it, const mt_scope *body)
{
    walk_body(walk, it, body, map_input);
    check_result_count(it, body, 0);
    for (size_t slot = 0; slot < it->node->output_count; slot++)
        it->outputs[slot] =
            mt_pool_wrap(it->pool, MT_SEQUENCE, without_symbols(it, result_of(walk, body, slot)));
}

void mt_walk_bodies(mt_walk *walk, mt_inference *it)
{
    const mt_node *node = it->node;
    const mt_scope *yes = body_named(it, "then_branch"), *no = body_named(it, "else_branch");
    const mt_scope *body = it->op && node->body_count == 1 ? body_named(it, "body") : NULL;
    if (it->op && yes && no && node->body_count == 2 && mt_node_is(node, "If"))
        infer_if(walk, it, yes, no);
    else if (body && mt_node_is(node, "Loop"))
        infer_loop(walk, it, body);
    else if (body && mt_node_is(node, "Scan") && mt_node_int(node, "num_scan_inputs", -1) >= 0)
        infer_scan(walk, it, body);
    else if (body && mt_node_is(node, "SequenceMap"))
        infer_sequence_map(walk, it, body);
    else
        for (size_t i = 0; i < node->body_count; i++)
            walk_body(walk, it, mt_graph_scope(walk->graph, node->bodies[i]), NULL);
}
