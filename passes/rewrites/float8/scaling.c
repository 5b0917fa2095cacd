#include "passes/rewrites/float8/scaling.h"

#include "core/analysis/constant.h"
#include "core/analysis/quant.h"
#include "core/backend/backend.h"
#include "core/graph/build.h"
#include "core/graph/imports.h"
#include "core/graph/query.h"
#include "core/infer/popart.h"
#include "core/ops/traits.h"
#include "passes/rewrites/float8/dialects.h"
#include "passes/rewrites/float8/float8.h"
#include "passes/rewrites/float8/rescale.h"
#include "passes/rewrites/manual/manual.h"
#include "passes/rewrites/tidy/tidy.h"

#include <math.h>
#include <string.h>

mt_lowering mt_lowering_begin(mt_arena *scratch, mt_edit *edit)
{
    const mt_graph *graph = mt_edit_base(edit);
    return (mt_lowering){scratch, edit, graph,
                         .widened = MT_NEW_ARRAY(scratch, mt_value_id, mt_graph_value_limit(graph))};
}

const char *mt_lowering_name(const mt_lowering *low, mt_value_id value, const char *suffix)
{
    return mt_arena_printf(low->scratch, "%s_%s", mt_graph_value(mt_edit_draft(low->edit), value)->name,
                           suffix);
}

mt_value_id mt_input_as_f32(mt_lowering *low, const mt_node *node, size_t slot)
{
    const mt_value *input = mt_node_input(low->graph, node, slot);
    if (mt_value_dtype(mt_graph_value(mt_edit_draft(low->edit), input->id)) == MT_F32)
        return input->id;
    if (!mt_can_reuse(low->edit, low->widened[input->id], node))
        low->widened[input->id] =
            mt_build_cast(low->edit, mt_edit_before(low->edit, node->id), input->id, MT_F32);
    return low->widened[input->id];
}

static mt_value_id build_f32(mt_lowering *low, mt_place place, const char *hint, double number)
{
    return mt_build_constant(low->edit, place, hint,
                             mt_tensor_scalar(mt_edit_arena(low->edit), MT_F32, number));
}

mt_value_id mt_build_pow2(mt_lowering *low, mt_place place, mt_value_id owner, int exponent)
{
    return exponent ? build_f32(low, place, mt_lowering_name(low, owner, "factor"), ldexp(1, exponent))
                    : MT_NONE;
}

mt_value_id mt_build_pow2_of(mt_lowering *low, mt_place place, mt_value_id owner, mt_value_id log2_scale)
{
    const mt_graph *draft = mt_edit_draft(low->edit);
    double exponent;
    if (!log2_scale)
        return MT_NONE;
    if (mt_constant_number(draft, mt_graph_value(draft, log2_scale), 0, &exponent) &&
        mt_log2_scale_fits(exponent))
        return mt_build_pow2(low, place, owner, (int)exponent);
    mt_value_id two = build_f32(low, place, mt_lowering_name(low, owner, "two"), 2);
    mt_value_id power = mt_build_cast(low->edit, place, log2_scale, MT_F32);
    return mt_build_op(low->edit, place, "Pow", MT_IDS(two, power), MT_NO_ATTRS,
                       mt_lowering_name(low, owner, "factor"));
}

mt_value_id mt_build_scaled(mt_lowering *low, mt_place place, mt_value_id value, mt_value_id factor)
{
    if (!factor)
        return value;
    return mt_build_op(low->edit, place, "Mul", MT_IDS(value, factor), MT_NO_ATTRS,
                       mt_lowering_name(low, value, "scaled"));
}

void mt_cast_output(mt_edit *edit, mt_node_id node, mt_dtype made, mt_dtype wanted)
{
    if (wanted == MT_UNKNOWN || wanted == made)
        return;
    mt_value_id output = mt_graph_node(mt_edit_draft(edit), node)->outputs[0];
    mt_value_id inner = mt_build_detach_output(edit, node, 0, made);
    mt_build_cast_into(edit, mt_edit_after(edit, node), inner, output, wanted);
}

/* The node itself becomes the last Cast. */
static void lower_cast(mt_lowering *low, const mt_node *node, mt_value_id log2_scale, mt_dtype result)
{
    mt_edit *edit = low->edit;
    mt_place place = mt_edit_before(edit, node->id);
    mt_value_id factor = mt_build_pow2_of(low, place, node->outputs[0], log2_scale);
    mt_value_id scaled =
        factor ? mt_build_scaled(low, place, mt_input_as_f32(low, node, 0), factor) : node->inputs[0];
    mt_build_become(edit, node, "Cast", MT_IDS(scaled));
    mt_edit_set_attr(edit, node->id, mt_attr_int("to", result));
    if (mt_dtype_is_float8(result) && !low->saturate)
        mt_edit_set_attr(edit, node->id, mt_attr_int("saturate", 0));
}

/* Casts, not DequantizeLinear: ONNX Runtime fuses a MatMul between two of those into an integer kernel, and
 * then fails to load the model. */
static void lower_product(mt_lowering *low, const mt_node *node, mt_value_id log2_scale, mt_dtype result)
{
    mt_edit *edit = low->edit;
    mt_value_id left = mt_input_as_f32(low, node, 0);
    mt_value_id right = mt_input_as_f32(low, node, 1);
    mt_edit_set_inputs(edit, node->id, MT_IDS(left, right));
    for (size_t i = 0; i < node->attr_count; i++)
        if (strncmp(node->attrs[i].name, "__", 2) == 0) /* PopART's own, such as __partials_type */
            mt_edit_remove_attr(edit, node->id, node->attrs[i].name);

    mt_value_id output = node->outputs[0];
    mt_value_id product = mt_build_detach_output(edit, node->id, 0, MT_F32);
    mt_place place = mt_edit_after(edit, node->id);
    mt_value_id factor = mt_build_pow2_of(low, place, output, log2_scale);
    mt_build_cast_into(edit, place, mt_build_scaled(low, place, product, factor), output, result);
}

void mt_lower_scaled(mt_lowering *low, const mt_node *node, mt_dtype result)
{
    mt_value_id log2_scale = node->inputs[mt_scaled_slot(node)];
    mt_standard_import(low->edit, node->scope);
    if (*node->domain)
        lower_cast(low, node, log2_scale, result);
    else
        lower_product(low, node, log2_scale, result);
    mt_build_drop_unused_weight(low->edit, log2_scale);
}

void mt_give_scale(const mt_lowering *low, const mt_node *node, size_t slot, const mt_tensor *tensor)
{
    mt_edit *edit = low->edit;
    const mt_value *old = mt_node_input(low->graph, node, slot);
    if (old && old->tensor && old->use_count == 1 && !old->output_count) {
        mt_edit_set_tensor(edit, old->id, tensor);
        return;
    }
    const char *name = mt_lowering_name(low, node->outputs[0], "scale");
    mt_edit_set_input(edit, node->id, slot,
                      mt_build_constant(edit, mt_edit_before(edit, node->id), name, tensor));
    if (old)
        mt_drop_unused_copies(edit, old->id);
}

mt_status mt_admit_format(mt_rewrite *rw, const char *name, int64_t opset, mt_dtype newest, mt_id_list nodes,
                          mt_error *err)
{
    int64_t present = mt_standard_opset(rw->graph, MT_MAIN);
    if (present < opset)
        mt_rewrite_note(rw, "the opset rises from %lld to %lld, the first with %s", (long long)present,
                        (long long)opset, name);
    mt_standard_import(rw->edit, MT_MAIN);
    mt_edit_need_ir(rw->edit, mt_dtype_row(newest)->first_ir);
    MT_TRY(mt_raise_opset(rw, opset, err));
    for (size_t i = 0; i < nodes.count; i++)
        if (!mt_graph_node(rw->graph, nodes.items[i]))
            return mt_fail(err, MT_ERR_MODEL,
                           "%s needs opset %lld, and getting there replaces nodes that this pass would "
                           "change; apply raise-opset --to %lld first",
                           name, (long long)opset, (long long)opset);
    return MT_OK;
}

mt_status mt_admit_float8(mt_rewrite *rw, mt_id_list nodes, mt_error *err)
{
    return mt_admit_format(rw, "float8", MT_FLOAT8_OPSET, MT_E4M3FN, nodes, err);
}

const mt_tensor *mt_float8_zeros(mt_arena *arena, mt_dtype format, uint32_t rank, const int64_t *dims)
{
    mt_tensor *zeros = mt_tensor_new(arena, format, rank, dims);
    zeros->size = (size_t)zeros->count;
    zeros->bytes = mt_arena_alloc(arena, zeros->size, 1);
    return zeros;
}

static void spell_out_permutation(const mt_lowering *low, const mt_node *transpose, int32_t rank)
{
    int64_t *reversed = MT_NEW_ARRAY(low->scratch, int64_t, (size_t)rank);
    for (int32_t i = 0; i < rank; i++)
        reversed[i] = rank - 1 - i;
    mt_edit_set_attr(low->edit, transpose->id,
                     mt_attr_ints(mt_edit_arena(low->edit), "perm", (size_t)rank, reversed));
}

bool mt_shield_from_optimiser(const mt_lowering *low, const mt_value *dequantized)
{
    int32_t rank = mt_type_rank(dequantized->type);
    bool is_moved = false;
    for (size_t i = 0; i < dequantized->use_count; i++) {
        const mt_node *reader = mt_graph_node(low->graph, dequantized->uses[i].node);
        is_moved |= mt_backend_ort_cpu.float8.moves_past_dequantize(reader);
        if (mt_node_is(reader, "Transpose") && !mt_node_attr(reader, "perm") && rank > 0)
            spell_out_permutation(low, reader, rank);
    }
    return is_moved;
}

void mt_shield_dequantize(const mt_lowering *low, const mt_node *node, mt_dtype format)
{
    const mt_value *scale = mt_node_input(low->graph, node, MT_SCALE_SLOT);
    const mt_value *output = mt_node_output(low->graph, node, 0);
    int32_t rank = scale ? mt_type_rank(scale->type) : MT_RANK_UNKNOWN;
    if (!output || !mt_shield_from_optimiser(low, output) || (rank != 0 && rank != 1))
        return;
    int64_t length = rank ? scale->type->dims[0].size : 1;
    if (length < 0 || length > MT_MAX_AUDITED_SCALES)
        return;
    mt_value_id zero = mt_build_constant(
        low->edit, mt_edit_before(low->edit, node->id), mt_lowering_name(low, output->id, "zero_point"),
        mt_float8_zeros(mt_edit_arena(low->edit), format, (uint32_t)rank, &length));
    mt_edit_set_input(low->edit, node->id, MT_ZERO_POINT_SLOT, zero);
}
