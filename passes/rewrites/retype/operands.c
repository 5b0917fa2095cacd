#include "passes/rewrites/retype/operands.h"

#include "core/graph/query.h"

#include <string.h>

mt_operand mt_operand_at(const mt_graph *graph, const mt_node *node, const mt_op *op, size_t index)
{
    if (index < node->input_count)
        return (mt_operand){mt_node_input(graph, node, index), op ? mt_op_input(op, index) : NULL,
                            (uint32_t)index, false};
    size_t slot = index - node->input_count;
    return (mt_operand){mt_node_output(graph, node, slot), op ? mt_op_output(op, slot) : NULL, (uint32_t)slot,
                        true};
}

bool mt_value_is_wrapped(const mt_value *value)
{
    return value && value->type && (value->type->kind == MT_SEQUENCE || value->type->kind == MT_OPTIONAL);
}

int mt_operand_opset(const mt_op *op, mt_operand operand, mt_dtype dtype, int ceiling)
{
    const mt_type *type = mt_value_is_wrapped(operand.value) ? operand.value->type : NULL;
    if (operand.formal && mt_op_accepts(op, operand.formal, type, dtype))
        return 0;
    if (op->domain[0])
        return MT_NO_OPSET;
    for (const mt_op *later = mt_op_next_version(op); later && later->since <= ceiling;
         later = mt_op_next_version(later)) {
        const mt_formal *formal =
            operand.is_output ? mt_op_output(later, operand.slot) : mt_op_input(later, operand.slot);
        if (!later->removed && formal && mt_op_accepts(later, formal, type, dtype))
            return later->since;
    }
    return MT_NO_OPSET;
}

static bool holds_map(const mt_type *type)
{
    while (type && type->kind != MT_MAP)
        type = type->inner;
    return type != NULL;
}

static const char *operand_is_rigid(const mt_node *node, const mt_op *op, mt_operand operand)
{
    if (!operand.formal)
        return "it has more operands than its operator takes";
    if (operand.formal->arity == MT_VARIADIC_MIXED)
        return "its operator does not say how the types of its operands relate";
    if (holds_map(operand.value->type))
        return "the values of a map cannot be cast";
    if (!operand.is_output)
        return NULL;
    if (mt_type_leaf(operand.value->type) == MT_UNKNOWN)
        return "the type of its output is unknown";
    const char *name = mt_op_type_attr(op, operand.slot);
    const mt_attr *attr = name ? mt_node_attr(node, name) : NULL;
    return attr && attr->ref ? "the function's caller chooses its type" : NULL;
}

const char *mt_node_is_rigid(const mt_graph *graph, const mt_node *node, const mt_op *op)
{
    if (!op)
        return "its operator is unknown, so nothing says which types it takes";
    if (node->fault && node->fault->kind != MT_FAULT_UNSUPPORTED)
        return "it has an error";
    if (node->body_count)
        return "nothing says how its operands relate to those of its subgraph";
    if (strcmp(node->domain, "ai.onnx.ml") == 0)
        return "its parameters are attributes, which keep their type";
    if (mt_node_is(node, "BitCast"))
        return "its result depends on how the numbers are stored";
    if (mt_node_is(node, "Constant"))
        return "the function's caller gives its value";

    for (size_t i = 0; i < mt_operand_count(node); i++) {
        mt_operand operand = mt_operand_at(graph, node, op, i);
        const char *reason = operand.value ? operand_is_rigid(node, op, operand) : NULL;
        if (reason)
            return reason;
    }
    return NULL;
}

const char *mt_operand_refusal(mt_arena *arena, const mt_graph *graph, const mt_node *node,
                               mt_operand operand, const mt_op *op, mt_retyping change, int *needed_opset)
{
    mt_dtype target = change.target;
    int opset = mt_operand_opset(op, operand, target, change.opset_ceiling);
    if (opset == MT_NO_OPSET)
        return mt_arena_printf(arena, "%s takes no %s%s at opset %lld", op->name, mt_dtype_name(target),
                               mt_value_is_wrapped(operand.value) ? " sequence or optional" : "",
                               (long long)mt_node_opset(graph, node));
    const mt_backend *backends[] = {&mt_backend_ort_cpu, change.backend};
    for (size_t i = 0; operand.formal && i < MT_COUNT(backends) && backends[i]; i++)
        if (mt_backend_refuses(backends[i], graph, node, operand.formal, target))
            return mt_arena_printf(arena, "%s fails on this %s in %s", backends[i]->title, op->name,
                                   mt_dtype_name(target));
    if (mt_node_is(node, "MeanVarianceNormalization") && target != MT_F32)
        return "ONNX defines it with f32 constants, so its checker refuses any other type";
    const char *attr = operand.is_output ? mt_op_type_attr(op, operand.slot) : NULL;
    if (attr && strcmp(attr, "stash_type") == 0 && target != MT_F32)
        return "its statistics keep the type in which it adds up";
    *needed_opset = opset > *needed_opset ? opset : *needed_opset;
    return NULL;
}

bool mt_node_can_retype(mt_arena *arena, const mt_graph *graph, const mt_node *node, mt_dtype target)
{
    const mt_op *op = mt_op_of(graph, node);
    mt_retyping change = {target, target == MT_BF16 ? MT_BF16_LAST_OPSET : 0};
    size_t count = mt_operand_count(node);
    const mt_formal *leader = NULL;
    for (size_t i = 0; op && i < count; i++) { /* the outputs first */
        mt_operand operand = mt_operand_at(graph, node, op, (node->input_count + i) % count);
        mt_dtype dtype = mt_compute_type_of(operand.value);
        if (!dtype || !operand.formal || (leader && leader->var != operand.formal->var))
            continue;
        leader = operand.formal;
        int opset = 0;
        if (dtype == target || mt_operand_refusal(arena, graph, node, operand, op, change, &opset))
            return false;
    }
    return leader && !mt_node_is_rigid(graph, node, op);
}
