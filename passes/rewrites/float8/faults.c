/* The float8 errors that lie in a value, and not in an operator. */
#include "core/analysis/match.h"
#include "core/analysis/quant.h"
#include "core/graph/order.h"
#include "core/graph/query.h"
#include "core/ops/traits.h"
#include "passes/rewrites/float8/float8.h"
#include "passes/rewrites/float8/repair.h"

enum { NEGATIVE_ZERO = 0x80, BLOCK = 4096 };

static mt_route_step to_zero_point(const mt_flow *flow, const mt_node *node, size_t slot)
{
    if (mt_takes_zero_point(node, slot) &&
        mt_dtype_is_float8(mt_value_dtype(mt_node_input(flow->graph, node, slot))))
        return MT_STEP_ARRIVED;
    return mt_node_has(node, MT_COPIES | MT_CASTS) ? MT_STEP_USUAL : MT_STEP_STOP;
}

mt_bad_zero_point mt_find_bad_zero_point(const mt_graph *graph, const mt_flow *flow, const mt_value *value)
{
    static const mt_pattern pattern = {MT_FORWARD, .guide = to_zero_point};
    const mt_tensor *tensor =
        mt_dtype_is_float8(mt_value_dtype(value)) ? mt_value_constant(graph, value) : NULL;
    const mt_node *reader = tensor ? mt_first_reader(graph, value, mt_takes_zero_point) : NULL;
    if (tensor && !reader && flow)
        reader = mt_route_end(flow, value, &pattern);
    mt_bad_zero_point found = {0};
    if (!reader || !mt_dtype_is_float8(tensor->dtype))
        return found;
    if (tensor->storage == MT_STORED_SPARSE)
        tensor = tensor->source;

    uint8_t buffer[BLOCK];
    for (uint64_t first = 0; first < tensor->count; first += BLOCK) {
        size_t count = tensor->count - first < BLOCK ? (size_t)(tensor->count - first) : BLOCK;
        const uint8_t *codes = mt_tensor_view(tensor, first, count, buffer);
        for (size_t i = 0; i < count; i++) {
            if (codes[i] == NEGATIVE_ZERO && mt_dtype_row(tensor->dtype)->has_negative_zero)
                found = (mt_bad_zero_point){reader, codes[i], true};
            else if (codes[i])
                return (mt_bad_zero_point){reader, codes[i], false};
        }
    }
    return found;
}

bool mt_float8_is_early(const mt_graph *graph, const mt_value *value)
{
    if (!mt_dtype_is_float8(mt_type_leaf(value->type)))
        return false;
    int64_t opset = mt_scope_opset(graph, value->scope, "");
    return opset > 0 && opset < MT_FLOAT8_OPSET;
}

const mt_value *mt_first_early_float8(const mt_graph *graph)
{
    MT_EACH_VALUE (value, graph)
        if (mt_float8_is_early(graph, value))
            return value;
    return NULL;
}
