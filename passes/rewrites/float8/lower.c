/* fp8-lower: float8 operators outside the standard become standard ONNX. */
#include "core/analysis/constant.h"
#include "core/analysis/quant.h"
#include "core/graph/imports.h"
#include "core/graph/query.h"
#include "core/infer/popart.h"
#include "core/ops/domains.h"
#include "passes/rewrites/float8/dialects.h"
#include "passes/rewrites/float8/float8.h"
#include "passes/rewrites/float8/scaling.h"

static mt_dtype result_of(const mt_node *node)
{
    if (mt_node_is_in(node, MT_GRAPHCORE, "Pow2ScaleThenCast"))
        return mt_dtype_parse(mt_node_string(node, "to", ""));
    return MT_F16;
}

const char *mt_fp8_lower_refusal(mt_arena *arena, const mt_graph *graph, const mt_node *node)
{
    int slot = mt_scaled_slot(node);
    if (node->output_count != 1 || !node->outputs[0])
        return "it must have one output";
    if (!mt_node_input(graph, node, 0) || !mt_node_input(graph, node, 1))
        return "an input is missing";
    if (slot < 0)
        return mt_vendor_refusal(arena, graph, node);
    if (node->input_count != (uint32_t)slot + 1)
        return "it has inputs beyond its log2 scale";
    const mt_attr *to = mt_node_attr(node, "to");
    if (result_of(node) != MT_F16 && to && to->ref)
        return "its format comes from each call; apply inline-functions first";
    if (mt_node_is_in(node, MT_GRAPHCORE, "Pow2ScaleThenCast") && !mt_dtype_is_float8(result_of(node)))
        return "its attribute 'to' is not FLOAT8_143 or FLOAT8_152";
    return NULL;
}

static void lower_all(mt_lowering *low, const mt_id_list *nodes)
{
    for (size_t i = 0; i < nodes->count; i++) {
        const mt_node *node = mt_graph_node(low->graph, nodes->items[i]);
        if (mt_scaled_slot(node) < 0)
            mt_lower_vendor(low, node);
        else
            mt_lower_scaled(low, node, result_of(node));
    }
    mt_drop_unused_import(low->edit, MT_GRAPHCORE);
    mt_drop_unused_import(low->edit, MT_TENSORRT);
}

void mt_fp8_lower_all(mt_edit *edit)
{
    mt_scratch scratch;
    mt_arena *arena = mt_scratch_open(&scratch);
    mt_lowering low = mt_lowering_begin(arena, edit);
    mt_id_list nodes = {0};
    MT_EACH_NODE (node, low.graph)
        if (mt_fp8_dialect(low.graph, node) && !mt_vendor_follows(low.graph, node) &&
            !mt_fp8_lower_refusal(arena, low.graph, node) &&
            mt_standard_opset(low.graph, node->scope) >= MT_FLOAT8_OPSET)
            MT_PUSH(arena, nodes, node->id);
    if (nodes.count)
        lower_all(&low, &nodes);
    mt_scratch_close(&scratch);
}

static const char *outcome_of(mt_arena *arena, const mt_graph *graph, const mt_node *node)
{
    const mt_value *scale = mt_log2_scale_of(graph, node);
    if (!scale)
        return mt_is_quantize(node)     ? "a standard pair of QuantizeLinear and DequantizeLinear in e4m3fn"
               : mt_is_dequantize(node) ? "a standard DequantizeLinear"
                                        : "a Gemm in f32";
    double exponent;
    const char *power = mt_constant_number(graph, scale, 0, &exponent)
                            ? mt_arena_printf(arena, "%.0f", exponent)
                            : scale->name;
    return mt_arena_printf(arena, "%s f32, times 2^%s, cast to %s",
                           *node->domain ? "its input as" : "a product in", power,
                           mt_dtype_name(result_of(node)));
}

static bool is_taken(mt_rewrite *rw, const mt_node *node)
{
    if (!mt_fp8_dialect(rw->graph, node)) {
        if (mt_scaled_slot(node) >= 0 && mt_scaled_verdict_of(rw->graph, node) != MT_SCALED_NO)
            mt_skip(rw, node, "it has a float8 error, which check explains");
        return false;
    }
    if (mt_vendor_follows(rw->graph, node))
        return false;
    const char *refusal = mt_fp8_lower_refusal(rw->scratch, rw->graph, node);
    if (refusal)
        mt_skip(rw, node, "%s", refusal);
    return !refusal &&
           mt_site_at(rw, node, "%s becomes %s", node->op, outcome_of(rw->scratch, rw->graph, node));
}

/* PopART requires the attribute `to` of this operator, and then ignores it. */
static void note_ignored_type(mt_rewrite *rw, const mt_node *node)
{
    mt_dtype asked = mt_dtype_from_onnx(mt_node_int(node, "to", MT_F16));
    if (mt_node_is_in(node, MT_GRAPHCORE, "CastThenPow2Scale") && asked != MT_F16)
        mt_rewrite_note(rw,
                        "%s asks for %s, but gives f16, as it does when PopART loads the file: beyond "
                        "65504 it is inf",
                        mt_node_label(rw->scratch, rw->graph, node), mt_dtype_name(asked));
}

static mt_status run(mt_rewrite *rw, mt_error *err)
{
    mt_id_list nodes = {0};
    bool unguarded = false;
    MT_EACH_NODE (node, rw->graph) {
        if (!is_taken(rw, node))
            continue;
        MT_PUSH(rw->scratch, nodes, node->id);
        note_ignored_type(rw, node);
        unguarded |= mt_unguarded_scale(rw->graph, node) != NULL;
    }
    if (!nodes.count)
        return MT_OK;
    if (unguarded)
        mt_rewrite_note(rw,
                        "nothing will check the range of a run-time log2 scale; for that, apply fp8-guard "
                        "before this pass");

    MT_TRY(mt_admit_float8(rw, nodes, err));
    mt_lowering low = mt_lowering_begin(rw->scratch, rw->edit);
    low.saturate = mt_args_has(rw->args, "--saturate");
    lower_all(&low, &nodes);
    return MT_OK;
}

static const mt_param params[] = {
    {"--saturate", MT_ARG_FLAG, .help = "Pow2ScaleThenCast gives the largest value on overflow, not NaN"},
    {0},
};

const mt_pass mt_pass_fp8_lower = {
    .name = "fp8-lower",
    .summary = "Rewrite PopART's, TensorRT's and Microsoft's float8 operators as standard ONNX",
    .help =
        "MatMul, Conv and ConvTranspose with a log2 scale cast their operands to f32, multiply the result "
        "by 2^scale and give f16. Pow2ScaleThenCast and CastThenPow2Scale become a Mul and a Cast. The "
        "scale may be known only at run time; apply fp8-guard first to keep PopART's check of its range. "
        "Weights stay float8 in the file.\n\n"
        "TensorRT's pairs become QuantizeLinear and DequantizeLinear, and GemmFloat8 becomes a Gemm in "
        "f32. The opset rises to 19 if it is lower.\n\n"
        "It skips a node with a float8 error (see fp8-repair), and a GemmFloat8 with scaleY or an "
        "activation.\n\n"
        "  mantissa apply ported-block.onnx fp8-lower -o standard.onnx",
    .params = params,
    .run = run,
};
