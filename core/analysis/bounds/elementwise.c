/* Operators that work element by element. */
#include "core/analysis/bounds/transfer.h"

#include "core/analysis/quant.h"

#include <string.h>

/* ---- Functions of one number that only rise or only fall on each side of zero */

static double logistic(double x)
{
    return 1 / (1 + exp(-x));
}

static double softplus(double x)
{
    return fmax(x, 0) + log1p(exp(-fabs(x)));
}

static double softsign(double x)
{
    return isinf(x) ? copysign(1, x) : x / (1 + fabs(x));
}

static double rectified(double x)
{
    return x > 0 ? x : 0;
}

static const struct curve {
    const char *op;
    double (*at)(double x);
} curves[] = {
    {"Relu", rectified}, {"Sqrt", sqrt},   {"Erf", erf},    {"Sigmoid", logistic},  {"Tanh", tanh},
    {"Abs", fabs},       {"Exp", exp},     {"Log", log},    {"Softplus", softplus}, {"Softsign", softsign},
    {"Floor", floor},    {"Ceil", ceil},   {"Round", rint}, {"Sinh", sinh},         {"Cosh", cosh},
    {"Asinh", asinh},    {"Acosh", acosh}, {"Atan", atan},  {"Atanh", atanh},
};

static const struct curve *curve_of(const mt_node *node)
{
    for (size_t i = 0; i < MT_COUNT(curves); i++)
        if (mt_node_is(node, curves[i].op))
            return &curves[i];
    return NULL;
}

static bool is_curve(const mt_graph *graph, const mt_node *node)
{
    (void)graph;
    return curve_of(node) != NULL;
}

static mt_span along_curve(mt_span span, const void *context)
{
    const struct curve *curve = context;
    double first = curve->at(span.low), last = curve->at(span.high);
    if (isnan(first) || isnan(last))
        return MT_ANY_SPAN;
    mt_span ends = mt_span_hull(mt_point(first), mt_point(last));
    return span.low < 0 && span.high > 0 ? mt_span_hull(ends, mt_point(curve->at(0))) : ends;
}

static mt_fact curve(mt_step *step)
{
    return mt_fact_map(step->arena, mt_input_fact(step, 0), along_curve, curve_of(step->node));
}

static mt_fact with_number(mt_step *step, mt_fact fact, mt_span (*combine)(mt_span a, mt_span b),
                           double number)
{
    return mt_fact_compute(step->arena, fact, combine, mt_fact_of(mt_point(number)));
}

static mt_span sloped(mt_span x, mt_span slope)
{
    mt_span below = mt_span_multiply(mt_span_min(x, mt_point(0)), slope);
    return x.low >= 0 ? x : x.high <= 0 ? below : mt_span_hull(below, mt_point(x.high));
}

/* Before opset 7 a slope runs along the channels, whatever its shape. */
static mt_fact leaky(mt_step *step)
{
    mt_fact slope = mt_operand_or(step, 1, mt_node_float(step->node, "alpha", 0.01F));
    return mt_fact_zip(step->arena, mt_input_fact(step, 0), sloped,
                       mt_node_opset(step->graph, step->node) < 7 ? mt_fact_whole(slope) : slope);
}

static mt_span saturating_below(mt_span x, mt_span alpha)
{
    return mt_span_hull(mt_span_max(x, mt_point(0)),
                        mt_span_with_zero(mt_span_multiply(alpha, mt_point(x.low < 0 ? -1 : 0))));
}

static mt_fact exponential_unit(mt_step *step)
{
    bool is_scaled = mt_node_is(step->node, "Selu");
    double alpha = mt_node_float(step->node, "alpha", is_scaled ? 1.6733 : 1);
    if (!(alpha > 0))
        return mt_fact_of(MT_ANY_SPAN);
    mt_fact unit =
        mt_fact_zip(step->arena, mt_input_fact(step, 0), saturating_below, mt_fact_of(mt_point(alpha)));
    return with_number(step, unit, mt_span_multiply,
                       is_scaled ? mt_node_float(step->node, "gamma", 1.05071) : 1);
}

/* With its usual steepness, none of them dips below HardSwish. */
static mt_fact gate(mt_step *step)
{
    mt_fact x = mt_fact_zip(step->arena, mt_input_fact(step, 0), mt_span_add, mt_operand_or(step, 1, 0));
    x = mt_fact_zip(step->arena, x, mt_span_hull, mt_fact_of(mt_point(0)));
    double dip = mt_node_attr(step->node, "alpha") ? -INFINITY : -0.375;
    return mt_fact_zip(step->arena, x, mt_span_max, mt_fact_of((mt_span){dip, -0.375}));
}

static mt_fact bounded(mt_step *step)
{
    const mt_meaning *meaning = mt_meaning_of(step->node);
    return mt_fact_of((mt_span){meaning->low, meaning->high});
}

static mt_fact size(mt_step *step)
{
    (void)step;
    return mt_fact_of((mt_span){0, 0x1p62});
}

/* ---- Arithmetic */

/* Before opset 7 an attribute may say how the second operand lines up. */
static mt_fact aligned_operand(const mt_step *step, size_t slot)
{
    mt_fact fact = mt_input_fact(step, slot);
    return slot && mt_node_attr(step->node, "axis") ? mt_fact_whole(fact) : fact;
}

static mt_fact arithmetic(mt_step *step, mt_span (*combine)(mt_span a, mt_span b))
{
    mt_fact fact = mt_input_fact(step, 0);
    for (size_t slot = 1; slot < step->node->input_count; slot++)
        fact = mt_fact_compute(step->arena, fact, combine, aligned_operand(step, slot));
    return fact;
}

static mt_fact add(mt_step *step)
{
    return arithmetic(step, mt_span_add);
}

static mt_fact subtract(mt_step *step)
{
    return arithmetic(step, mt_span_subtract);
}

static mt_fact mean(mt_step *step)
{
    return with_number(step, add(step), mt_span_divide, step->node->input_count);
}

static mt_fact negate(mt_step *step)
{
    return with_number(step, mt_input_fact(step, 0), mt_span_multiply, -1);
}

static mt_fact multiply(mt_step *step)
{
    if (step->node->input_count == 2 && step->node->inputs[0] == step->node->inputs[1])
        return mt_fact_zip(step->arena, mt_input_fact(step, 0), mt_span_power, mt_fact_of(mt_point(2)));
    return arithmetic(step, mt_span_multiply);
}

/* A function may serve integers too, whose quotients are cut off. */
static mt_fact divide(mt_step *step)
{
    mt_fact fact = arithmetic(step, mt_span_divide);
    return mt_value_dtype(step->result) ? fact : mt_fact_of(mt_span_with_zero(mt_fact_span(fact)));
}

static mt_fact reciprocal(mt_step *step)
{
    return mt_fact_zip(step->arena, mt_fact_of(mt_point(1)), mt_span_divide, mt_input_fact(step, 0));
}

static mt_fact power(mt_step *step)
{
    return mt_fact_zip(step->arena, mt_input_fact(step, 0), mt_span_power, aligned_operand(step, 1));
}

static mt_fact modulo(mt_step *step)
{
    mt_span divisor = mt_fact_span(mt_input_fact(step, 1));
    double peak = divisor.low <= 0 && divisor.high >= 0 ? INFINITY : mt_span_peak(divisor);
    return mt_fact_of((mt_span){-peak, peak});
}

static mt_fact clamp(mt_step *step)
{
    mt_fact fact = mt_input_fact(step, 0);
    for (size_t slot = 1; slot < step->node->input_count; slot++)
        if (step->node->inputs[slot])
            fact = mt_fact_zip(step->arena, fact,
                               mt_node_role(step->node, slot) == MT_LOWER ? mt_span_max : mt_span_min,
                               mt_input_fact(step, slot));
    if (mt_node_attr(step->node, "min"))
        fact = mt_fact_zip(step->arena, fact, mt_span_max,
                           mt_fact_of(mt_point(mt_node_float(step->node, "min", NAN))));
    if (mt_node_attr(step->node, "max"))
        fact = mt_fact_zip(step->arena, fact, mt_span_min,
                           mt_fact_of(mt_point(mt_node_float(step->node, "max", NAN))));
    return fact;
}

/* ---- Changing type */

/* Both as it was, since overflow is what a bound is to show, and as it is rounded. */
static mt_span or_rounded(mt_span span, const void *dtype)
{
    return mt_span_hull(span, (mt_span){mt_round(*(const mt_dtype *)dtype, span.low, MT_SATURATE),
                                        mt_round(*(const mt_dtype *)dtype, span.high, MT_SATURATE)});
}

/* A ball and a softmax's weights outlast rounding to a half type, which mt_bound_fits leaves room for. */
static mt_fact cast(mt_step *step)
{
    mt_fact fact = mt_input_fact(step, 0);
    mt_dtype to = mt_value_dtype(step->result), from = mt_type_dtype(mt_operand_type(step, 0));
    if (mt_dtype_is_integer(to) || to == MT_F32 || to == MT_F64 || (from && from == to))
        return fact;
    if (!mt_dtype_is_float(to) || to == MT_E8M0)
        return mt_fact_of(MT_ANY_SPAN);
    mt_fact rounded = mt_fact_map(step->arena, fact, or_rounded, &to);
    rounded.ball = mt_dtype_is_half(to) ? fact.ball : 0;
    rounded.weighs = mt_dtype_is_half(to) && fact.weighs;
    return rounded;
}

static bool has_plain_scale(const mt_graph *graph, const mt_node *node)
{
    mt_quant quant;
    return (mt_is_quantize(node) || mt_is_dequantize(node)) && mt_quant_at(graph, node, 0, &quant) &&
           quant.scale_kind == MT_SCALE_FACTOR && !quant.second_scale && !quant.default_zero_point &&
           quant.element == mt_value_dtype(quant.codes) && mt_node_int(node, "saturate", 1);
}

static mt_fact quantise(mt_step *step)
{
    mt_dtype dtype = mt_value_dtype(step->result);
    if (!dtype)
        return mt_fact_of(MT_ANY_SPAN);
    mt_span codes = mt_span_divide(mt_fact_span(mt_input_fact(step, 0)),
                                   mt_fact_span(mt_input_fact(step, MT_SCALE_SLOT)));
    codes = mt_span_add(codes, mt_fact_span(mt_operand_or(step, MT_ZERO_POINT_SLOT, 0)));
    if (mt_dtype_is_float(dtype))
        codes = or_rounded(codes, &dtype);
    return mt_fact_of(mt_span_min(mt_span_max(codes, mt_point(mt_dtype_row(dtype)->lowest)),
                                  mt_point(mt_dtype_row(dtype)->max)));
}

static mt_fact dequantise(mt_step *step)
{
    const mt_tensor *numbers = mt_decoded_operand(step, step->node, 0);
    if (numbers && mt_bounds_spend(step->bounds, numbers->count)) {
        mt_fact fact = mt_fact_of_tensor(step->arena, numbers);
        return mt_is_dequantize(step->node) ? fact : mt_fact_whole(fact);
    }
    if (!has_plain_scale(step->graph, step->node))
        return mt_fact_of(MT_ANY_SPAN);
    mt_span steps = mt_span_subtract(mt_fact_span(mt_input_fact(step, 0)),
                                     mt_fact_span(mt_operand_or(step, MT_ZERO_POINT_SLOT, 0)));
    return mt_fact_of(mt_span_multiply(steps, mt_fact_span(mt_input_fact(step, MT_SCALE_SLOT))));
}

static bool looks_up_codes(const mt_graph *graph, const mt_node *node)
{
    (void)graph;
    return mt_node_role(node, 0) == MT_CODES && mt_node_role(node, 1) == MT_INDEX;
}

/* ---- Rotary embedding: x cos + y sin, or x itself */

static bool is_rotary(const mt_graph *graph, const mt_node *node)
{
    (void)graph;
    return strcmp(node->op, "RotaryEmbedding") == 0 && !mt_node_attr(node, "scale");
}

static mt_fact rotate(mt_step *step)
{
    double gain = 0;
    for (size_t slot = 1; slot < step->node->input_count; slot++)
        if (mt_node_role(step->node, slot) != MT_INDEX)
            gain += mt_span_peak(mt_fact_span(mt_input_fact(step, slot)));
    gain = fmax(gain, 1);
    return mt_fact_of(mt_span_multiply(mt_fact_span(mt_input_fact(step, 0)), (mt_span){-gain, gain}));
}

const mt_transfer mt_elementwise_transfers[] = {
    {MT_CASTS, NULL, cast},
    {MT_ADDS, "Add Sum", add},
    {MT_ADDS, "Sub", subtract},
    {MT_ADDS, "Mean", mean},
    {MT_MULTIPLIES, "Mul", multiply},
    {MT_DIVIDES, "Div", divide},
    {MT_DIVIDES, "Reciprocal", reciprocal},
    {MT_DIVIDES, "Mod", modulo},
    {MT_POWERS, "Pow", power},
    {MT_SIGNS, "Neg", negate},
    {MT_CLAMPS, NULL, clamp},
    {MT_GATES, NULL, gate},
    {MT_RECTIFIES, "LeakyRelu PRelu", leaky},
    {MT_CURVE, "Elu Celu Selu", exponential_unit},
    {MT_RECTIFIES | MT_POWERS | MT_CURVE | MT_SIGNS | MT_EXPONENTIAL | MT_ROUNDS, NULL, curve, is_curve},
    {MT_BOUNDED, NULL, bounded, .reads = MT_READS_NOTHING},
    {MT_INSPECTS, "Shape Size", size, .reads = MT_READS_NOTHING},
    {MT_QUANTISES, NULL, quantise, has_plain_scale},
    {MT_DEQUANTISES, NULL, dequantise},
    {MT_BLOCK_SCALED, NULL, dequantise, looks_up_codes},
    {MT_UNDESCRIBED, NULL, rotate, is_rotary},
    {0},
};
