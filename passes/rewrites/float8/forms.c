/* Recognising the forms in which models hold float8. */
#include "core/graph/order.h"
#include "core/graph/query.h"
#include "core/infer/popart.h"
#include "passes/rewrites/float8/codes.h"
#include "passes/rewrites/float8/copies.h"
#include "passes/rewrites/float8/float8.h"

enum { NEGATIVE_ZERO = 0x80, BLOCK = 4096 };

bool mt_is_quantize(const mt_node *node)
{
    return mt_node_is(node, "QuantizeLinear") || mt_node_is_in(node, MT_TENSORRT, "TRT_FP8QuantizeLinear");
}

bool mt_is_dequantize(const mt_node *node)
{
    return mt_node_is(node, "DequantizeLinear") ||
           mt_node_is_in(node, MT_TENSORRT, "TRT_FP8DequantizeLinear");
}

bool mt_takes_scale(const mt_node *reader, size_t slot)
{
    if (mt_node_is_in(reader, MT_MICROSOFT, "GemmFloat8"))
        return slot >= MT_GEMM_SCALE_A;
    return slot == MT_SCALE_SLOT && (mt_is_quantize(reader) || mt_is_dequantize(reader));
}

mt_dtype mt_coded_format(const mt_graph *graph, const mt_node *node)
{
    if (mt_is_quantize(node) && *node->domain)
        return MT_E4M3FN;
    if (!mt_is_quantize(node) && !mt_node_is(node, "Cast") &&
        !(mt_node_is_in(node, MT_GRAPHCORE, "Pow2ScaleThenCast") && mt_log2_scale_of(graph, node)))
        return MT_UNKNOWN;
    mt_dtype format = mt_value_dtype(mt_node_output(graph, node, 0));
    return mt_dtype_is_float8(format) ? format : MT_UNKNOWN;
}

int64_t mt_scale_axis(const mt_node *node, int64_t rank)
{
    int64_t axis = mt_node_int(node, "axis", 1);
    return axis < -rank || axis >= rank ? -1 : axis < 0 ? axis + rank : axis;
}

bool mt_slices_of(const mt_node *node, const mt_tensor *data, const mt_tensor *scales, mt_recipe *out)
{
    int64_t axis = mt_scale_axis(node, data->rank);
    if (!scales->count || scales->count > MT_MAX_AUDITED_SCALES || mt_node_int(node, "block_size", 0) ||
        (scales->count > 1 && (axis < 0 || (uint64_t)data->dims[axis] != scales->count)))
        return false;
    *out = mt_scaling_recipe(data, NULL, scales->count, (uint32_t)axis);
    return true;
}

size_t mt_missing_gemm_scale(const mt_graph *graph, const mt_node *node)
{
    if (!mt_node_is_in(node, MT_MICROSOFT, "GemmFloat8"))
        return 0;
    bool has_a = mt_node_input(graph, node, MT_GEMM_SCALE_A),
         has_b = mt_node_input(graph, node, MT_GEMM_SCALE_B);
    return has_a == has_b ? 0 : has_a ? MT_GEMM_SCALE_B : MT_GEMM_SCALE_A;
}

const mt_value *mt_log2_scale_of(const mt_graph *graph, const mt_node *node)
{
    int slot = mt_scaled_slot(node);
    if (slot < 0 || node->callee || mt_scaled_verdict_of(graph, node) != MT_SCALED_OK)
        return NULL;
    return mt_node_input(graph, node, (size_t)slot);
}

bool mt_known_exponent(const mt_graph *graph, const mt_value *scale, const mt_type *type, double *out)
{
    if (!type || type->element_count != 1 || type->elements[0].size == MT_DIM_UNKNOWN)
        return mt_carried_scalar(graph, scale, out);
    *out = (double)type->elements[0].size;
    return true;
}

bool mt_log2_scale_fits(double exponent)
{
    return exponent >= MT_LOG2_SCALE_MIN && exponent <= MT_LOG2_SCALE_MAX;
}

const char *mt_fp8_dialect(const mt_graph *graph, const mt_node *node)
{
    if (node->callee)
        return NULL;
    if (*node->domain && (mt_is_quantize(node) || mt_is_dequantize(node)))
        return "TensorRT";
    if (mt_node_is_in(node, MT_MICROSOFT, "GemmFloat8"))
        return "ONNX Runtime's CUDA provider";
    const mt_value *scale = mt_log2_scale_of(graph, node);
    double exponent;
    if (!scale || (mt_known_exponent(graph, scale, scale->type, &exponent) && !mt_log2_scale_fits(exponent)))
        return NULL;
    return "PopART";
}

const mt_node *mt_first_reader(const mt_graph *graph, const mt_value *value,
                               bool (*accepts)(const mt_node *reader, size_t slot))
{
    const mt_node *first = NULL;
    for (size_t i = 0; i < value->use_count; i++) {
        const mt_node *reader = mt_graph_node(graph, value->uses[i].node);
        if ((!accepts || accepts(reader, value->uses[i].slot)) &&
            (!first || mt_node_compare(graph, reader, first) < 0))
            first = reader;
    }
    return first;
}

static bool takes_zero_point(const mt_node *reader, size_t slot)
{
    return slot == MT_ZERO_POINT_SLOT && mt_node_is_any(reader, "QuantizeLinear DequantizeLinear");
}

/* A node that takes the value, or a copy of it, as a zero point. */
static const mt_node *zero_point_reader(const mt_graph *graph, const mt_value *value)
{
    mt_scratch scratch;
    mt_id_list copies = mt_copies_of(mt_scratch_open(&scratch), graph, value);
    const mt_node *reader = NULL;
    for (size_t i = 0; !reader && i < copies.count; i++)
        reader = mt_first_reader(graph, mt_graph_value(graph, copies.items[i]), takes_zero_point);
    mt_scratch_close(&scratch);
    return reader;
}

mt_bad_zero_point mt_find_bad_zero_point(const mt_graph *graph, const mt_value *value)
{
    const mt_tensor *tensor =
        mt_dtype_is_float8(mt_value_dtype(value)) ? mt_value_constant(graph, value) : NULL;
    const mt_node *reader = tensor ? zero_point_reader(graph, value) : NULL;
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
