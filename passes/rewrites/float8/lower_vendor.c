/* fp8-lower for TensorRT's quantisation pair and com.microsoft's GemmFloat8. */
#include "core/analysis/quant.h"
#include "core/backend/backend.h"
#include "core/graph/build.h"
#include "core/graph/imports.h"
#include "core/graph/query.h"
#include "core/ops/traits.h"
#include "passes/rewrites/float8/dialects.h"
#include "passes/rewrites/float8/scaling.h"

#include <string.h>

enum { GEMM_C = 2, GEMM_SCALE_Y = 5 };
enum { MAX_CHANNELS = 1 << 24 };

static const char *scale_refusal(const mt_graph *graph, const mt_node *node)
{
    if (node->input_count != 2 || node->output_count != 1 || !node->outputs[0])
        return "TensorRT's operators take x and a scale, and give one output";
    const mt_value *scale = mt_node_input(graph, node, 1);
    if (mt_value_dtype(scale) != MT_F32 && !mt_dtype_is_half(mt_value_dtype(scale)))
        return "its scale is not known to be f32, f16 or bf16";
    int32_t rank = mt_type_rank(scale->type);
    if (rank != 0 && (rank != 1 || scale->type->dims[0].size < 0 || scale->type->dims[0].size > MAX_CHANNELS))
        return "its scale is neither a scalar nor a vector of known length";
    return NULL;
}

/* The tensor between the two changes its type, so nothing else may see it. */
static const char *pair_refusal(mt_arena *arena, const mt_graph *graph, const mt_node *quantize)
{
    const mt_value *middle = mt_node_output(graph, quantize, 0);
    const char *refusal = scale_refusal(graph, quantize);
    if (middle->output_count)
        return mt_arena_printf(arena, "'%s' is an output, whose type would change", middle->name);
    for (size_t i = 0; i < middle->use_count && !refusal; i++) {
        const mt_node *reader = mt_graph_node(graph, middle->uses[i].node);
        if (!mt_vendor_follows(graph, reader) || middle->uses[i].slot != 0)
            return mt_arena_printf(arena, "%s reads the bits of '%s' as integers",
                                   mt_node_label(arena, graph, reader), middle->name);
        refusal = scale_refusal(graph, reader);
    }
    return refusal;
}

static const char *gemm_refusal(mt_arena *arena, const mt_graph *graph, const mt_node *node)
{
    if (mt_node_has_references(node))
        return "an attribute comes from each call; apply inline-functions first";
    const char *activation = mt_node_string(node, "activation", "NONE");
    if (strcmp(activation, "NONE") != 0)
        return mt_arena_printf(arena, "it has the fused activation %s", activation);
    if (mt_node_input(graph, node, GEMM_SCALE_Y))
        return "it has a scale for its output";
    if (!mt_dtype_is_float(mt_dtype_from_onnx(mt_node_int(node, "dtype", MT_F32))))
        return "its attribute 'dtype' is not a float type";
    return NULL;
}

const char *mt_vendor_refusal(mt_arena *arena, const mt_graph *graph, const mt_node *node)
{
    if (mt_is_quantize(node))
        return pair_refusal(arena, graph, node);
    if (!mt_is_dequantize(node))
        return gemm_refusal(arena, graph, node);
    const mt_value *input = mt_node_input(graph, node, 0);
    if (!mt_dtype_is_float8(mt_value_dtype(input)))
        return mt_arena_printf(arena, "'%s' is not typed as float8; fp8-reinterpret retypes u8 storage",
                               input->name);
    return scale_refusal(graph, node);
}

static void become(mt_edit *edit, const mt_node *node, const char *op, const char *const *kept_attrs)
{
    mt_standard_import(edit, node->scope);
    mt_edit_set_op(edit, node->id, "", op);
    for (size_t i = 0; i < node->attr_count; i++) {
        const char *const *kept = kept_attrs;
        while (*kept && strcmp(*kept, node->attrs[i].name) != 0)
            kept++;
        if (!*kept)
            mt_edit_remove_attr(edit, node->id, node->attrs[i].name);
    }
}

static const char *const pair_attrs[] = {"axis", NULL};
static const char *const no_attrs[] = {NULL};

static void lower_dequantize(const mt_lowering *low, const mt_node *node, mt_dtype format)
{
    const mt_value *scale = mt_node_input(low->graph, node, MT_SCALE_SLOT);
    if (mt_type_rank(scale->type) == 0 && mt_backend_ort_cpu.float8.fuses_as_integers(low->graph, node)) {
        mt_value_id codes = mt_build_cast(low->edit, mt_edit_before(low->edit, node->id), node->inputs[0],
                                          mt_value_dtype(scale));
        become(low->edit, node, "Mul", no_attrs);
        mt_edit_set_input(low->edit, node->id, 0, codes);
    } else {
        become(low->edit, node, "DequantizeLinear", pair_attrs);
        mt_shield_dequantize(low, node, format);
    }
    mt_cast_output(low->edit, node->id, mt_value_dtype(scale),
                   mt_value_dtype(mt_node_output(low->graph, node, 0)));
}

static void lower_quantize(const mt_lowering *low, const mt_node *node)
{
    mt_edit *edit = low->edit;
    mt_place place = mt_edit_before(edit, node->id);
    const mt_value *scale = mt_node_input(low->graph, node, MT_SCALE_SLOT);
    mt_value_id x = node->inputs[0];
    if (mt_value_dtype(mt_graph_value(low->graph, x)) != mt_value_dtype(scale))
        x = mt_build_cast(edit, place, x, mt_value_dtype(scale));

    uint32_t rank = (uint32_t)mt_type_rank(scale->type);
    if (rank == 0 && mt_backend_ort_cpu.float8.drops_activation(low->graph, node)) {
        become(edit, node, "Cast", no_attrs);
        mt_edit_set_attr(edit, node->id, mt_attr_int("to", MT_E4M3FN));
        mt_value_id scaled = mt_build_op(edit, place, "Div", MT_IDS(x, scale->id), MT_NO_ATTRS,
                                         mt_lowering_name(low, x, "scaled"));
        mt_edit_set_inputs(edit, node->id, MT_IDS(scaled));
        return;
    }
    become(edit, node, "QuantizeLinear", pair_attrs);
    int64_t length = rank ? scale->type->dims[0].size : 1;
    mt_value_id zero = mt_build_constant(edit, place, mt_lowering_name(low, node->outputs[0], "zero_point"),
                                         mt_float8_zeros(mt_edit_arena(edit), MT_E4M3FN, rank, &length));
    mt_edit_set_inputs(edit, node->id, MT_IDS(x, scale->id, zero));
}

static void lower_pair(const mt_lowering *low, const mt_node *node)
{
    const mt_value *middle = mt_node_output(low->graph, node, 0);
    lower_quantize(low, node);
    mt_edit_retype(low->edit, middle->id, MT_E4M3FN);
    for (size_t i = 0; i < middle->use_count; i++)
        lower_dequantize(low, mt_graph_node(low->graph, middle->uses[i].node), MT_E4M3FN);
}

static void lower_gemm(mt_lowering *low, const mt_node *node)
{
    static const char *const gemm_attrs[] = {"alpha", "beta", "transA", "transB", NULL};
    mt_edit *edit = low->edit;
    become(edit, node, "Gemm", gemm_attrs);
    mt_value_id inputs[GEMM_C + 1];
    size_t count = 0;
    for (; count < GEMM_C; count++) {
        const mt_value *scale = mt_node_input(low->graph, node, MT_GEMM_SCALE_A + count);
        inputs[count] = mt_build_scaled(low, mt_edit_before(edit, node->id),
                                        mt_input_as_f32(low, node, count), scale ? scale->id : MT_NONE);
    }
    /* Here beta is 0 unless it is given; in Gemm it is 1. */
    if (mt_node_input(low->graph, node, GEMM_C) && mt_node_float(node, "beta", 0) != 0)
        inputs[count++] = mt_input_as_f32(low, node, GEMM_C);
    mt_edit_set_inputs(edit, node->id, (mt_ids){inputs, count});
    mt_cast_output(edit, node->id, MT_F32, mt_dtype_from_onnx(mt_node_int(node, "dtype", MT_F32)));
}

void mt_lower_vendor(mt_lowering *low, const mt_node *node)
{
    if (mt_is_quantize(node))
        lower_pair(low, node);
    else if (mt_is_dequantize(node))
        lower_dequantize(low, node, mt_value_dtype(mt_node_input(low->graph, node, 0)));
    else
        lower_gemm(low, node);
}
