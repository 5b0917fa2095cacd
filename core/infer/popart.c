#include "core/infer/popart.h"

#include "core/graph/query.h"

#include <string.h>

enum { CAST_SCALE = 1, PRODUCT_SCALE = 2 };

int mt_scaled_slot(const mt_node *node)
{
    if (mt_node_is(node, "MatMul") || mt_node_is(node, "Conv") || mt_node_is(node, "ConvTranspose"))
        return PRODUCT_SCALE;
    if (mt_node_is_in(node, MT_GRAPHCORE, "Pow2ScaleThenCast") ||
        mt_node_is_in(node, MT_GRAPHCORE, "CastThenPow2Scale"))
        return CAST_SCALE;
    return -1;
}

static mt_scaled_verdict judge_scale(const mt_type *scale)
{
    if (scale && (scale->kind != MT_TENSOR || (scale->dtype != MT_UNKNOWN && scale->dtype != MT_I32)))
        return MT_SCALED_TYPE;
    return scale && scale->rank > 0 ? MT_SCALED_RANK : MT_SCALED_OK;
}

/* Pow2ScaleThenCast is the one whose operand is not float8. Another operand type is an ordinary fault. */
static mt_scaled_verdict judge_narrowing(mt_dtype operand, bool has_scale, const mt_type *scale)
{
    if (operand != MT_UNKNOWN && operand != MT_F16 && operand != MT_F32)
        return MT_SCALED_NO;
    return has_scale ? judge_scale(scale) : MT_SCALED_MISSING;
}

mt_scaled_verdict mt_scaled_judge(const mt_node *node, const mt_type *const *inputs)
{
    int slot = mt_scaled_slot(node);
    if (slot < 0 || node->input_count < (uint32_t)slot)
        return MT_SCALED_NO;

    bool has_scale = node->input_count > (uint32_t)slot && node->inputs[slot] != MT_NONE;
    const mt_type *scale = has_scale ? inputs[slot] : NULL;
    if (strcmp(node->op, "Pow2ScaleThenCast") == 0)
        return judge_narrowing(mt_type_dtype(inputs[0]), has_scale, scale);

    int float8 = 0, others = 0;
    for (int i = 0; i < slot; i++) {
        mt_dtype dtype = mt_type_dtype(inputs[i]);
        if (mt_dtype_is_float8(dtype))
            float8++;
        else if (dtype != MT_UNKNOWN)
            others++;
    }
    if (float8 && others)
        return MT_SCALED_MIXED_OPERANDS;
    if (!has_scale)
        return float8 == slot ? MT_SCALED_MISSING : MT_SCALED_NO;

    bool is_bias = !float8 && strncmp(node->op, "Conv", 4) == 0 && mt_type_dtype(scale) != MT_I32;
    if (is_bias)
        return MT_SCALED_NO;
    return others == slot ? MT_SCALED_UNEXPECTED : judge_scale(scale);
}

mt_scaled_verdict mt_scaled_verdict_of(const mt_graph *graph, const mt_node *node)
{
    const mt_type *inputs[PRODUCT_SCALE + 1];
    for (size_t slot = 0; slot < MT_COUNT(inputs); slot++) {
        const mt_value *input = mt_node_input(graph, node, slot);
        inputs[slot] = input ? input->type : NULL;
    }
    return mt_scaled_judge(node, inputs);
}
