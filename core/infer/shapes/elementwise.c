/* Operators whose result has the shape of an operand, or of all of them broadcast. */
#include "core/infer/shapes/table.h"

#include "core/infer/popart.h"

#include <math.h>

static void like_input(mt_inference *it)
{
    mt_give_shape_of_input(it, 0, 0);
}

/* Before opset 7 only the second operand is stretched, and it may be aligned at any axis. */
static mt_shape broadcast_shape(const mt_inference *it)
{
    mt_shape shape = mt_input_dims(it, 0);
    if (it->opset < 7 && !*it->op->domain)
        return shape;
    for (size_t slot = 1; slot < it->node->input_count; slot++) {
        mt_shape other = mt_input_dims(it, slot);
        shape = mt_shape_broadcast(&shape, &other);
    }
    return shape;
}

static void broadcast(mt_inference *it)
{
    mt_give_shape(it, 0, broadcast_shape(it));
}

static void broadcast_two(mt_inference *it, size_t second)
{
    mt_shape a = mt_input_dims(it, 0), b = mt_input_dims(it, second);
    mt_give_shape(it, 0, mt_shape_broadcast(&a, &b));
}

static void scaled_add(mt_inference *it)
{
    broadcast_two(it, 1);
}

static void quantized_binary(mt_inference *it)
{
    broadcast_two(it, 3);
}

static void quantized_where(mt_inference *it)
{
    mt_shape condition = mt_input_dims(it, 0), x = mt_input_dims(it, 1), y = mt_input_dims(it, 4);
    mt_shape either = mt_shape_broadcast(&x, &y);
    mt_give_shape(it, 0, mt_shape_broadcast(&condition, &either));
}

/* Computes the elements too, where each operand has one element or as many as the result. */
static void fold(mt_inference *it, mt_dim (*compute)(const mt_dim *operands), size_t arity)
{
    mt_shape shape = broadcast_shape(it);
    int64_t count = mt_shape_product(&shape, 0, shape.rank).size;
    bool foldable = count > 0 && count <= MT_ELEMENTS_MAX && it->node->input_count == arity;
    for (size_t slot = 0; foldable && slot < arity; slot++)
        foldable = it->inputs[slot] &&
                   (it->inputs[slot]->element_count == 1 || it->inputs[slot]->element_count == count);
    if (!foldable) {
        mt_give_shape(it, 0, shape);
        return;
    }

    mt_dim_list result = {.count = (int32_t)count};
    for (int32_t i = 0; i < result.count; i++) {
        mt_dim operands[3];
        for (size_t slot = 0; slot < arity; slot++)
            operands[slot] = it->inputs[slot]->elements[it->inputs[slot]->element_count == 1 ? 0 : i];
        result.items[i] = compute(operands);
    }
    mt_give_elements(it, shape, &result);
}

static mt_dim if_numbers(const mt_dim *x, int64_t result)
{
    return mt_dim_is_number(x[0]) && mt_dim_is_number(x[1]) ? mt_dim_of(result) : MT_ANY_DIM;
}

/* A symbol is a size, so it never equals the -1 that exporters test shapes for. */
static mt_dim equal(const mt_dim *x)
{
    if (mt_dim_same(x[0], x[1]))
        return mt_dim_of(1);
    for (size_t i = 0; i < 2; i++)
        if (x[i].name && mt_dim_is_number(x[1 - i]) && x[1 - i].size < 0)
            return mt_dim_of(0);
    return if_numbers(x, 0);
}

static mt_dim choose(const mt_dim *x)
{
    if (mt_dim_is_number(x[0]))
        return x[0].size ? x[1] : x[2];
    return mt_dim_same(x[1], x[2]) ? x[1] : MT_ANY_DIM;
}

/* Defines the rule NAME, for which EXPRESSION gives an element from the operands' elements x[0], x[1]... */
#define FOLDING_RULE(name, arity, expression)     \
    static mt_dim name##_element(const mt_dim *x) \
    {                                             \
        return expression;                        \
    }                                             \
    static void name(mt_inference *it)            \
    {                                             \
        fold(it, name##_element, arity);          \
    }

FOLDING_RULE(fold_add, 2, mt_dim_add(x[0], x[1]))
FOLDING_RULE(fold_subtract, 2, mt_dim_subtract(x[0], x[1]))
FOLDING_RULE(fold_multiply, 2, mt_dim_multiply(x[0], x[1]))
FOLDING_RULE(fold_divide, 2, mt_dim_divide(x[0], x[1]))
FOLDING_RULE(fold_modulo, 2, x[0].size >= 0 && x[1].size > 0 ? mt_dim_of(x[0].size % x[1].size) : MT_ANY_DIM)
FOLDING_RULE(fold_min, 2, if_numbers(x, x[0].size < x[1].size ? x[0].size : x[1].size))
FOLDING_RULE(fold_max, 2, if_numbers(x, x[0].size > x[1].size ? x[0].size : x[1].size))
FOLDING_RULE(fold_equal, 2, equal(x))
FOLDING_RULE(fold_less, 2, if_numbers(x, x[0].size < x[1].size))
FOLDING_RULE(fold_at_most, 2, if_numbers(x, x[0].size <= x[1].size))
FOLDING_RULE(fold_greater, 2, if_numbers(x, x[0].size > x[1].size))
FOLDING_RULE(fold_at_least, 2, if_numbers(x, x[0].size >= x[1].size))
FOLDING_RULE(fold_and, 2, if_numbers(x, x[0].size &&x[1].size))
FOLDING_RULE(fold_or, 2, if_numbers(x, x[0].size || x[1].size))
FOLDING_RULE(fold_not, 1, mt_dim_is_number(x[0]) ? mt_dim_of(!x[0].size) : MT_ANY_DIM)
FOLDING_RULE(fold_negate, 1, mt_dim_subtract(mt_dim_of(0), x[0]))
FOLDING_RULE(fold_where, 3, choose(x))

/* Old opsets store integer constants as floats and cast them back. */
static void read_whole_numbers(const mt_tensor *tensor, mt_dim_list *elements)
{
    elements->count = (int32_t)tensor->count;
    for (int32_t i = 0; i < elements->count; i++) {
        double number = mt_tensor_at(tensor, (uint64_t)i);
        bool exact = fabs(number) <= 0x1p53 && number == trunc(number);
        elements->items[i] = exact ? mt_dim_of((int64_t)number) : MT_ANY_DIM;
    }
}

static void cast(mt_inference *it)
{
    mt_dtype to = it->node->output_count ? mt_type_dtype(it->outputs[0]) : MT_UNKNOWN;
    if (!mt_dtype_is_followed(to)) {
        like_input(it);
        return;
    }
    mt_dim_list elements = mt_input_list(it, 0);
    const mt_tensor *constant = mt_input_constant(it, 0);
    if (constant && !mt_dtype_is_followed(constant->dtype))
        read_whole_numbers(constant, &elements);
    for (int32_t i = 0; to == MT_BOOL && i < elements.count; i++)
        elements.items[i] =
            mt_dim_is_number(elements.items[i]) ? mt_dim_of(elements.items[i].size != 0) : MT_ANY_DIM;
    mt_give_elements(it, mt_input_dims(it, 0), &elements);
}

/* The second result is a mask. */
static void dropout(mt_inference *it)
{
    mt_give_shape_of_input(it, 0, 0);
    mt_give_shape_of_input(it, 1, 0);
}

static void dynamic_quantize(mt_inference *it)
{
    like_input(it);
    mt_give_shape(it, 1, MT_SCALAR);
    mt_give_shape(it, 2, MT_SCALAR);
}

static void string_split(mt_inference *it)
{
    mt_shape shape = mt_input_dims(it, 0);
    mt_give_shape(it, 1, shape);
    mt_shape_push(&shape, MT_ANY_DIM);
    mt_give_shape(it, 0, shape);
}

const mt_shape_row mt_shapes_elementwise[] = {
    {"",
     "Abs Acos Acosh Affine Asin Asinh Atan Atanh Bernoulli BitCast BitwiseNot Ceil Celu Clip Cos Cosh "
     "CumProd "
     "CumSum DequantizeLinear Elu Erf Exp Expm1 EyeLike Floor Gelu HardSigmoid HardSwish Hardmax ImageScaler "
     "IsInf IsNaN LeakyRelu Log Log1p LogCumSumExp LogSoftmax Mish PRelu ParametricSoftplus QuantizeLinear "
     "RandomNormalLike RandomUniformLike Reciprocal RegexFullMatch Relu ReverseSequence RotaryEmbedding "
     "Round "
     "Scale ScaledTanh Scatter ScatterElements ScatterND Selu Shrink Sigmoid Sign Sin Sinh Softmax Softplus "
     "Softsign Sqrt Swish Tan Tanh TensorScatter ThresholdedRelu Trilu",
     like_input},
    {MT_MICROSOFT,
     "BiasAdd BiasGelu BiasSoftmax DequantizeLinear FastGelu Gelu Inverse QLinearLeakyRelu QLinearSigmoid "
     "QLinearSoftmax QuantizeLinear QuickGelu RotaryEmbedding Trilu MoE QMoE",
     like_input},
    {MT_GRAPHCORE, "BinaryConstScalar CastThenPow2Scale Pow2ScaleThenCast Scale", like_input},
    {"trt",
     "DequantizeLinear QuantizeLinear TRT_FP4QDQ TRT_FP8DequantizeLinear TRT_FP8QuantizeLinear "
     "TRT_MXFP8DequantizeLinear",
     like_input},
    {"", "BitShift BitwiseAnd BitwiseOr BitwiseXor Mean Pow StringConcat Sum Xor", broadcast},
    {MT_GRAPHCORE, "ScaledAdd", scaled_add},
    {MT_MICROSOFT, "QLinearAdd QLinearMul", quantized_binary},
    {MT_MICROSOFT, "QLinearWhere", quantized_where},
    {"", "Add", fold_add},
    {"", "Sub", fold_subtract},
    {"", "Mul", fold_multiply},
    {"", "Div", fold_divide},
    {"", "Mod", fold_modulo},
    {"", "Min", fold_min},
    {"", "Max", fold_max},
    {"", "Equal", fold_equal},
    {"", "Less", fold_less},
    {"", "LessOrEqual", fold_at_most},
    {"", "Greater", fold_greater},
    {"", "GreaterOrEqual", fold_at_least},
    {"", "And", fold_and},
    {"", "Or", fold_or},
    {"", "Not", fold_not},
    {"", "Neg", fold_negate},
    {"", "Where", fold_where},
    {"", "Cast CastLike", cast},
    {"", "Dropout", dropout},
    {MT_MICROSOFT, "BiasDropout", dropout},
    {"", "DynamicQuantizeLinear", dynamic_quantize},
    {"", "StringSplit", string_split},
    {0},
};
