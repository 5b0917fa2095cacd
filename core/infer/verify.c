#include "core/infer/verify.h"

#include "core/base/text.h"
#include "core/infer/inference.h"
#include "core/infer/popart.h"
#include "core/ops/traits.h"

#include <inttypes.h>
#include <pthread.h>
#include <string.h>

typedef struct {
    const mt_graph *graph;
    const mt_node *node;
    const mt_op *op;
} subject;

static int32_t rank_of(subject s, size_t slot)
{
    const mt_value *input = mt_node_input(s.graph, s.node, slot);
    return input ? mt_type_rank(input->type) : MT_RANK_UNKNOWN;
}

/* Negative if it is unknown or there is no such axis. The axis may count from the end. */
static int64_t size_of(subject s, size_t slot, int64_t axis)
{
    int32_t rank = rank_of(s, slot);
    if (rank < 0 || axis < -rank || axis >= rank)
        return MT_DIM_UNKNOWN;
    return mt_node_input(s.graph, s.node, slot)->type->dims[axis < 0 ? axis + rank : axis].size;
}

static bool differ(int64_t a, int64_t b)
{
    return a >= 0 && b >= 0 && a != b;
}

static bool stretches_to(int64_t size, int64_t full)
{
    return size == 1 || !differ(size, full);
}

/* The integers of an attribute, or those that inference knows an input to hold. */
typedef struct {
    int64_t count; /* negative if they are absent or unknown */
    const int64_t *given;
    const mt_dim *followed;
} integers;

static integers attr_integers(subject s, const char *name)
{
    const mt_attr *attr = mt_node_attr(s.node, name);
    return attr && attr->kind == MT_ATTR_INTS ? (integers){attr->count, attr->ints} : (integers){-1};
}

/* Older versions of an operator take as an attribute what newer ones take as input 1. */
static integers operand_integers(subject s, const char *name)
{
    const mt_value *input = mt_node_input(s.graph, s.node, 1);
    if (input && input->type && input->type->elements)
        return (integers){input->type->element_count, .followed = input->type->elements};
    return attr_integers(s, name);
}

/* MT_DIM_UNKNOWN if it is no number. */
static int64_t integer_at(integers list, int64_t index)
{
    return list.followed ? list.followed[index].size : list.given[index];
}

/* Whether the first `count` inputs broadcast, on the axes from `last` (negative) outwards. */
static bool broadcast_from(subject s, size_t count, int64_t last)
{
    int32_t rank = 0;
    for (size_t slot = 0; slot < count; slot++)
        rank = rank_of(s, slot) > rank ? rank_of(s, slot) : rank;
    for (int64_t axis = last; axis >= -rank; axis--) {
        int64_t seen = MT_DIM_UNKNOWN;
        for (size_t slot = 0; slot < count; slot++) {
            int64_t size = size_of(s, slot, axis);
            if (size != 1 && differ(seen, size))
                return false;
            seen = size >= 0 && size != 1 ? size : seen;
        }
    }
    return true;
}

static bool operands_broadcast(subject s)
{
    return s.op->since < 7 || broadcast_from(s, s.node->input_count, -1);
}

static bool expansion_fits(subject s)
{
    integers sizes = operand_integers(s, "shape");
    for (int64_t i = 0; i < sizes.count; i++)
        if (integer_at(sizes, i) != 1 && !stretches_to(size_of(s, 0, i - sizes.count), integer_at(sizes, i)))
            return false;
    return true;
}

static bool matmul_fits(subject s)
{
    return rank_of(s, 0) != 0 && rank_of(s, 1) != 0 && broadcast_from(s, 2, -3) &&
           !differ(size_of(s, 0, -1), size_of(s, 1, rank_of(s, 1) == 1 ? -1 : -2));
}

/* From opset 29 on, the first operand has any rank but 0, and transA swaps its last two axes if it has two.
 */
static bool gemm_fits(subject s)
{
    int32_t rank = rank_of(s, 0);
    bool flip_a = mt_node_int(s.node, "transA", 0) && rank > 1, flip_b = mt_node_int(s.node, "transB", 0);
    return (s.op->since < 29 ? !differ(rank, 2) : rank != 0) && !differ(rank_of(s, 1), 2) &&
           !differ(size_of(s, 0, flip_a ? -2 : -1), size_of(s, 1, flip_b));
}

static bool gemm_bias_fits(subject s)
{
    int32_t rank = s.op->since < 29 ? 2 : rank_of(s, 0);
    bool fits = (rank < 0 || rank_of(s, 2) <= rank) &&
                stretches_to(size_of(s, 2, -1), size_of(s, 1, !mt_node_int(s.node, "transB", 0))) &&
                stretches_to(size_of(s, 2, -2), size_of(s, 0, mt_node_int(s.node, "transA", 0) ? -1 : -2));
    for (int32_t axis = -3; fits && axis >= -rank; axis--)
        fits = stretches_to(size_of(s, 2, axis), size_of(s, 0, axis));
    return fits;
}

static bool is_axis(int64_t axis, int64_t rank)
{
    return axis == MT_DIM_UNKNOWN || (axis >= -rank && axis < rank);
}

/* Flatten and the early Softmax cut the shape in two, and may do so at its end. */
static bool axis_exists(subject s)
{
    int64_t axis = mt_node_int(s.node, "axis", MT_DIM_UNKNOWN), rank = rank_of(s, 0);
    bool cuts = mt_node_has(s.node, MT_RESHAPES) ||
                (s.op->since < 11 && (mt_node_has(s.node, MT_SOFTMAX) || mt_node_is(s.node, "Hardmax")));
    return rank < 0 || is_axis(axis, rank) || (cuts && axis == rank);
}

static bool axes_exist(subject s)
{
    integers axes = operand_integers(s, "axes");
    int64_t added = mt_node_is(s.node, "Unsqueeze") ? axes.count : 0;
    for (int64_t i = 0; rank_of(s, 0) >= 0 && i < axes.count; i++)
        if (!is_axis(integer_at(axes, i), rank_of(s, 0) + added))
            return false;
    return true;
}

static bool squeezed_axes_are_one(subject s)
{
    integers axes = operand_integers(s, "axes");
    for (int64_t i = 0; i < axes.count; i++)
        if (differ(size_of(s, 0, integer_at(axes, i)), 1))
            return false;
    return true;
}

static bool parts_add_up(subject s)
{
    integers sizes = operand_integers(s, "split");
    int64_t total = 0;
    for (int64_t i = 0; i < sizes.count; i++)
        if (integer_at(sizes, i) < 0 || __builtin_add_overflow(total, integer_at(sizes, i), &total))
            return true;
    return sizes.count <= 0 || (sizes.count == s.node->output_count &&
                                !differ(total, size_of(s, 0, mt_node_int(s.node, "axis", 0))));
}

/* Negative if it is not known. */
static int64_t element_count(subject s, size_t slot)
{
    int64_t count = rank_of(s, slot) < 0 ? -1 : 1;
    for (int32_t i = 0; i < rank_of(s, slot); i++)
        if (size_of(s, slot, i) < 0 || __builtin_mul_overflow(count, size_of(s, slot, i), &count))
            return -1;
    return count;
}

static bool is_empty(subject s, size_t slot)
{
    for (int32_t i = 0; i < rank_of(s, slot); i++)
        if (size_of(s, slot, i) == 0)
            return true;
    return false;
}

/* Whether it goes with the first part. ONNX Runtime lets an empty one have any sizes. */
static bool lines_up(subject s, size_t slot)
{
    int64_t joined = mt_node_int(s.node, "axis", 1), rank = rank_of(s, 0);
    for (int64_t axis = 0; axis < rank && !is_empty(s, 0) && !is_empty(s, slot); axis++)
        if (axis != joined && axis - rank != joined && differ(size_of(s, 0, axis), size_of(s, slot, axis)))
            return false;
    return !differ(rank, rank_of(s, slot));
}

static bool parts_line_up(subject s)
{
    for (size_t slot = 1; slot < s.node->input_count; slot++)
        if (!lines_up(s, slot))
            return false;
    return true;
}

/* Whether part `slot` has a size that can be 0 while those of part `other` are not. */
static bool can_be_empty_alone(subject s, size_t slot, size_t other)
{
    for (int32_t i = 0; i < rank_of(s, slot); i++) {
        mt_dim dim = mt_node_input(s.graph, s.node, slot)->type->dims[i];
        bool is_free = !mt_dim_is_number(dim);
        for (int32_t k = 0; is_free && k < rank_of(s, other); k++)
            is_free = !mt_dim_same(dim, mt_node_input(s.graph, s.node, other)->type->dims[k]);
        if (is_free)
            return true;
    }
    return false;
}

bool mt_fits_with_an_empty_part(const mt_graph *graph, const mt_node *node)
{
    subject s = {graph, node, mt_op_of(graph, node)};
    bool fits = mt_node_is(node, "Concat") && axis_exists(s);
    for (size_t slot = 1; fits && slot < node->input_count; slot++)
        fits = !differ(rank_of(s, 0), rank_of(s, slot)) &&
               (lines_up(s, slot) || can_be_empty_alone(s, 0, slot) || can_be_empty_alone(s, slot, 0));
    return fits;
}

static int64_t length_of(subject s, const char *name)
{
    return attr_integers(s, name).count;
}

static bool perm_permutes(subject s)
{
    int64_t length = length_of(s, "perm");
    uint64_t seen = 0;
    for (int64_t i = 0; length < 64 && i < length; i++) {
        int64_t axis = mt_node_attr(s.node, "perm")->ints[i];
        if (axis < 0 || axis >= length || (seen >> axis & 1))
            return false;
        seen |= UINT64_C(1) << axis;
    }
    return !differ(length, rank_of(s, 0));
}

/* In ConvTranspose, ONNX Runtime takes an empty list for the default, and ignores what is left over. */
static bool has_one_for_each(subject s, const char *name, int64_t count)
{
    int64_t length = length_of(s, name);
    return !differ(length, count) || (mt_node_is(s.node, "ConvTranspose") && (!length || length > count));
}

static bool window_fits(subject s)
{
    int64_t axes = rank_of(s, 0) - 2;
    return rank_of(s, 0) < 0 ||
           (axes > 0 && !differ(rank_of(s, 0), rank_of(s, 1)) && has_one_for_each(s, "kernel_shape", axes) &&
            has_one_for_each(s, "strides", axes) && has_one_for_each(s, "dilations", axes) &&
            has_one_for_each(s, "pads", 2 * axes));
}

/* ONNX Runtime reads as many numbers as it needs from a bias of any shape, and some converters write
 * [1,C,1,1]. Input 2 of a float8 convolution is its log2 scale. */
static bool bias_suffices(subject s, int64_t groups, int64_t channels_in_each)
{
    int64_t count = mt_scaled_verdict_of(s.graph, s.node) == MT_SCALED_NO ? element_count(s, 2) : -1;
    return count < 0 || count / groups >= channels_in_each;
}

static bool channels_fit(subject s)
{
    int64_t groups = mt_node_int(s.node, "group", 1), channels = size_of(s, 0, 1);
    return groups > 0 && bias_suffices(s, 1, size_of(s, 1, 0)) &&
           (channels < 0 || (channels % groups == 0 && !differ(channels / groups, size_of(s, 1, 1))));
}

static bool transposed_channels_fit(subject s)
{
    int64_t groups = mt_node_int(s.node, "group", 1);
    return groups > 0 && !differ(size_of(s, 0, 1), size_of(s, 1, 0)) &&
           bias_suffices(s, groups, size_of(s, 1, 1));
}

static bool one_parameter_a_channel(subject s)
{
    for (size_t slot = 1; slot < s.node->input_count; slot++)
        if (rank_of(s, slot) == 1 && mt_node_int(s.node, "spatial", 1) &&
            differ(size_of(s, slot, 0), size_of(s, 0, 1)))
            return false;
    return true;
}

/* Over several axes, ONNX Runtime also takes the parameters flattened. */
static bool layer_parameters_fit(subject s)
{
    for (size_t slot = 1; slot < s.node->input_count && mt_node_int(s.node, "axis", -1) == -1; slot++)
        if (!stretches_to(size_of(s, slot, -1), size_of(s, 0, -1)))
            return false;
    return true;
}

static bool count_is_kept(subject s)
{
    integers sizes = operand_integers(s, "shape");
    int64_t count = element_count(s, 0), product = 1;
    bool open = false;
    for (int64_t i = 0; i < sizes.count; i++) {
        int64_t size = integer_at(sizes, i);
        if (size == 0 && !mt_node_int(s.node, "allowzero", 0))
            size = size_of(s, 0, i);
        open |= size == -1;
        if (size != -1 && (size < 0 || __builtin_mul_overflow(product, size, &product)))
            return true;
    }
    return sizes.count < 0 || count < 0 || (open ? !product || count % product == 0 : count == product);
}

static const struct {
    const char *ops;
    bool (*holds)(subject s);
    const char *otherwise;
} conditions[] = {
    {"Add Sub Mul Div Mod Pow Min Max Sum Mean Where PRelu And Or Xor Equal Less LessOrEqual Greater "
     "GreaterOrEqual BitShift BitwiseAnd BitwiseOr BitwiseXor",
     operands_broadcast, "shapes that do not broadcast"},
    {"Expand", expansion_fits, "shapes that do not broadcast"},
    {"MatMul MatMulInteger", matmul_fits, "shapes that cannot be multiplied"},
    {"Gemm", gemm_fits, "shapes that cannot be multiplied"},
    {"Gemm", gemm_bias_fits, "a bias that does not broadcast to the product"},
    {"Softmax LogSoftmax Hardmax Concat Split Gather GatherElements ScatterElements ArgMax ArgMin TopK "
     "Flatten LayerNormalization RMSNormalization LpNormalization",
     axis_exists, "an axis that its input lacks"},
    {"ReduceMean ReduceSum ReduceMax ReduceMin ReduceProd ReduceL1 ReduceL2 ReduceSumSquare ReduceLogSum "
     "ReduceLogSumExp Squeeze Unsqueeze",
     axes_exist, "an axis that its input lacks"},
    {"Squeeze", squeezed_axes_are_one, "an axis whose size is not 1"},
    {"Concat", parts_line_up, "shapes that do not line up"},
    {"Split", parts_add_up, "sizes that do not add up to its input"},
    {"Transpose", perm_permutes, "a perm that does not list each axis once"},
    {"Conv ConvInteger ConvTranspose MaxPool AveragePool LpPool", window_fits,
     "a window of another rank than its input"},
    {"Conv", channels_fit, "channels that do not match its weights"},
    {"ConvTranspose", transposed_channels_fit, "channels that do not match its weights"},
    {"BatchNormalization InstanceNormalization", one_parameter_a_channel,
     "channels that do not match its weights"},
    {"LayerNormalization RMSNormalization", layer_parameters_fit, "shapes that do not broadcast"},
    {"Reshape", count_is_kept, "a shape with another number of elements"},
};

/* By operator, a bit for each of its conditions. */
static uint32_t conditions_of[MT_OP_LIMIT];
static pthread_once_t indexed = PTHREAD_ONCE_INIT;
_Static_assert(MT_COUNT(conditions) <= 32, "a bit for each condition");

static void index_conditions(void)
{
    for (size_t i = 0; i < MT_COUNT(conditions); i++)
        for (const char *names = conditions[i].ops; *names;)
            for (const mt_op *op = mt_op_take_name("", &names); op; op = mt_op_next_version(op))
                conditions_of[mt_op_index(op)] |= 1U << i;
}

const char *mt_shape_error_of(const mt_graph *graph, const mt_node *node)
{
    pthread_once(&indexed, index_conditions);
    subject s = {graph, node, mt_op_of(graph, node)};
    for (uint32_t left = s.op ? conditions_of[mt_op_index(s.op)] : 0; left; left &= left - 1) {
        int i = __builtin_ctz(left);
        /* An attribute that a call gives is unknown here, and a float8 error explains its node. */
        if (!conditions[i].holds(s) && !mt_node_has_references(node) &&
            mt_scaled_verdict_of(graph, node) <= MT_SCALED_OK)
            return conditions[i].otherwise;
    }
    return NULL;
}

static void add_elements(mt_text *text, const mt_type *type)
{
    for (uint32_t i = 0; i < type->element_count; i++) {
        mt_dim item = type->elements[i];
        mt_text_add(text, i ? "," : "[");
        if (item.size == MT_DIM_UNKNOWN)
            mt_text_add(text, item.name ? item.name : "?");
        else
            mt_text_printf(text, "%" PRId64, item.size);
    }
    mt_text_add(text, "]");
}

const char *mt_misfit_text(mt_arena *arena, const mt_graph *graph, const mt_node *node, const char *misfit)
{
    enum { SHOWN_INPUTS = 5 };
    mt_operand_role second = mt_node_role(node, 1);
    bool takes_list = node->input_count == 2 && (second == MT_SIZE || second == MT_SETTING);
    mt_text text = {.arena = arena};
    mt_text_printf(&text, "%s gets %s", mt_node_label(arena, graph, node), misfit);
    for (size_t slot = 0; slot < node->input_count && slot < SHOWN_INPUTS; slot++) {
        const mt_value *input = mt_node_input(graph, node, slot);
        if (!input || mt_type_rank(input->type) == MT_RANK_UNKNOWN)
            continue;
        if (slot == 1 && takes_list && input->type->elements) {
            mt_text_printf(&text, ", '%s' holding ", input->name);
            add_elements(&text, input->type);
        } else {
            mt_text_printf(&text, ", '%s' being %s", input->name, mt_shape_text(arena, input->type));
        }
    }
    return mt_text_string(&text);
}

const mt_type *mt_contradicting_type(mt_arena *arena, const mt_value *value)
{
    if (!value || !value->declared)
        return NULL;
    const mt_type *type = value->type;
    if (value->is_input && value->tensor)
        type = mt_pool_of_weight(&(mt_pool){.arena = arena, .scratch = arena}, value->tensor);
    return mt_shape_fits(type, value->declared) ? NULL : type;
}
