/* Element types that an attribute chooses, and the defaults that the schemas state only in words. */
#include "core/infer/inference.h"

#include "core/infer/popart.h"

#include <pthread.h>
#include <string.h>

enum { NO_INPUT = -1 };

/* The attribute decides. Without it, input `like` does if it is there, and otherwise `fallback`. */
typedef struct {
    const char *domain, *op, *attr;
    mt_dtype fallback;
    int like;
    uint8_t first_slot; /* earlier results are not affected */
} choice;

static const choice choices[] = {
    {"", "Bernoulli", "dtype", MT_UNKNOWN, 0},
    {"", "BitCast", "to", MT_UNKNOWN, NO_INPUT},
    {"", "BlackmanWindow", "output_datatype", MT_F32, NO_INPUT},
    {"", "Cast", "to", MT_UNKNOWN, NO_INPUT},
    {"", "Constant", "value", MT_UNKNOWN, NO_INPUT},
    {"", "ConstantOfShape", "value", MT_F32, NO_INPUT},
    {"", "DequantizeLinear", "output_dtype", MT_UNKNOWN, 1},
    {"", "DequantizePacked", "output_dtype", MT_UNKNOWN, NO_INPUT},
    {"", "EyeLike", "dtype", MT_UNKNOWN, 0},
    {"", "HammingWindow", "output_datatype", MT_F32, NO_INPUT},
    {"", "HannWindow", "output_datatype", MT_F32, NO_INPUT},
    {"", "LayerNormalization", "stash_type", MT_F32, NO_INPUT, 1},
    {"", "MelWeightMatrix", "output_datatype", MT_F32, NO_INPUT},
    {"", "Multinomial", "dtype", MT_I32, NO_INPUT},
    {"", "Optional", "type", MT_UNKNOWN, NO_INPUT},
    {"", "Pack", "output_type", MT_U8, NO_INPUT},
    {"", "QuantizeLinear", "output_dtype", MT_U8, 2},
    {"", "RandomNormal", "dtype", MT_F32, NO_INPUT},
    {"", "RandomNormalLike", "dtype", MT_UNKNOWN, 0},
    {"", "RandomUniform", "dtype", MT_F32, NO_INPUT},
    {"", "RandomUniformLike", "dtype", MT_UNKNOWN, 0},
    {"", "SequenceEmpty", "dtype", MT_F32, NO_INPUT},
    {"", "SimplifiedLayerNormalization", "stash_type", MT_F32, NO_INPUT, 1},
    {MT_GRAPHCORE, "Pow2ScaleThenCast", "to", MT_UNKNOWN, NO_INPUT},
    {"com.microsoft", "GemmFloat8", "dtype", MT_F32, NO_INPUT},
    {"com.microsoft", "GridSample", NULL, MT_UNKNOWN, 0},
    {"com.microsoft", "GroupQueryAttention", NULL, MT_UNKNOWN, 0, 1},
    {"com.microsoft", "QGemm", NULL, MT_F32, 8},
    {"com.microsoft", "QuantizeLinear", NULL, MT_U8, 2},
    {"trt", "TRT_FP8DequantizeLinear", NULL, MT_UNKNOWN, 1},
    {"trt", "TRT_MXFP8DequantizeLinear", "output_dtype", MT_UNKNOWN, NO_INPUT},
    {"trt", "TRT_FP8QuantizeLinear", NULL, MT_U8, NO_INPUT}, /* as exporters declare it */
};

static const choice *by_op[MT_OP_LIMIT];
static pthread_once_t indexed = PTHREAD_ONCE_INIT;

static void index_choices(void)
{
    for (const choice *row = choices; row < choices + MT_COUNT(choices); row++)
        for (const mt_op *op = mt_op_first_version(row->domain, row->op); op; op = mt_op_next_version(op))
            by_op[mt_op_index(op)] = row;
}

static const choice *choice_of(const mt_op *op, size_t slot)
{
    pthread_once(&indexed, index_choices);
    const choice *row = by_op[mt_op_index(op)];
    return row && slot >= row->first_slot ? row : NULL;
}

const char *mt_op_type_attr(const mt_op *op, size_t output_slot)
{
    const choice *row = choice_of(op, output_slot);
    return row && row->attr && mt_op_attribute(op, row->attr) ? row->attr : NULL;
}

static mt_dtype named_type(const mt_attr *attr)
{
    if (attr->ref)
        return MT_UNKNOWN;
    switch (attr->kind) {
    case MT_ATTR_INT:
        return mt_dtype_from_onnx(attr->i);
    case MT_ATTR_STRING:
        return mt_dtype_parse(attr->s.chars);
    case MT_ATTR_TENSOR:
        return attr->tensor ? attr->tensor->dtype : MT_UNKNOWN;
    default:
        return MT_UNKNOWN;
    }
}

static bool says_nothing(const mt_attr *attr)
{
    return !attr || (!attr->ref && attr->kind == MT_ATTR_INT && attr->i == 0);
}

mt_dtype mt_inference_chosen_type(mt_inference *it, size_t slot, mt_dtype bound)
{
    const choice *row = choice_of(it->op, slot);
    if (!row)
        return bound;

    const char *name = mt_op_type_attr(it->op, slot);
    const mt_attr *attr = name ? mt_node_attr(it->node, name) : NULL;
    if (says_nothing(attr)) {
        if (bound != MT_UNKNOWN)
            return bound;
        it->tentative |= *row->domain != '\0'; /* other vendors' defaults are custom, not specification */
        bool follows = row->like != NO_INPUT && mt_has_input(it, (size_t)row->like);
        return follows ? mt_type_dtype(it->inputs[row->like]) : row->fallback;
    }

    mt_dtype named = named_type(attr);
    if (bound == MT_UNKNOWN || named == MT_UNKNOWN || bound == named)
        return named == MT_UNKNOWN ? bound : named;
    mt_inference_fault(it, MT_FAULT_MISMATCH, MT_NONE, "has %s %s, but its inputs make the result %s", name,
                       mt_dtype_name(named), mt_dtype_name(bound));
    return MT_UNKNOWN;
}
