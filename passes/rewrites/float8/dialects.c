#include "passes/rewrites/float8/dialects.h"

#include "core/analysis/constant.h"
#include "core/analysis/match.h"
#include "core/graph/query.h"
#include "core/infer/popart.h"
#include "core/ops/domains.h"

#include <math.h>

static bool is_tensorrt_quantize(const mt_node *node)
{
    return mt_node_is_in(node, MT_TENSORRT, "TRT_FP8QuantizeLinear");
}

static bool is_tensorrt_dequantize(const mt_node *node)
{
    return mt_node_is_in(node, MT_TENSORRT, "TRT_FP8DequantizeLinear");
}

bool mt_vendor_follows(const mt_graph *graph, const mt_node *node)
{
    return is_tensorrt_dequantize(node) && is_tensorrt_quantize(mt_input_producer(graph, node, 0));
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
    if (type && type->element_count == 1 && type->elements[0].size != MT_DIM_UNKNOWN) {
        *out = (double)type->elements[0].size;
        return true;
    }
    /* A number that its Cast cannot hold has no defined result, but is out of range all the same. */
    const mt_traits through = MT_KEEPS_ORDER | MT_CASTS | MT_SIGNS;
    return mt_constant_number(graph, scale, through, out) ||
           (mt_constant_number(graph, mt_skip_back(graph, scale, through), 0, out) && fabs(*out) > INT32_MAX);
}

bool mt_log2_scale_fits(double exponent)
{
    return exponent >= MT_LOG2_SCALE_MIN && exponent <= MT_LOG2_SCALE_MAX;
}

const char *mt_fp8_dialect(const mt_graph *graph, const mt_node *node)
{
    if (node->callee)
        return NULL;
    if (is_tensorrt_quantize(node) || is_tensorrt_dequantize(node))
        return "TensorRT";
    if (mt_node_is_in(node, MT_MICROSOFT, "GemmFloat8"))
        return "ONNX Runtime's CUDA provider";
    const mt_value *scale = mt_log2_scale_of(graph, node);
    double exponent;
    if (!scale || (mt_known_exponent(graph, scale, scale->type, &exponent) && !mt_log2_scale_fits(exponent)))
        return NULL;
    return "PopART";
}
