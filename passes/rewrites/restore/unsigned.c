/* Giving a node other stored operands; above all, the same numbers as u8 in place of i8. */
#include "core/analysis/match.h"
#include "core/analysis/product.h"
#include "core/graph/build.h"
#include "core/graph/query.h"
#include "passes/rewrites/restore/parts.h"

enum { MOST_SLOTS = 8, SIGN_SHIFT = 128 };

void mt_replace_operand(mt_edit *edit, mt_node_id id, size_t slot, mt_value_id value)
{
    const mt_node *node = mt_graph_node(mt_edit_draft(edit), id);
    mt_value_id old = slot < node->input_count ? node->inputs[slot] : MT_NONE;
    mt_edit_set_input(edit, id, slot, value);
    if (old)
        mt_build_drop_unused_weight(edit, old);
}

void mt_store_operand(mt_edit *edit, mt_node_id id, size_t slot, const char *hint, const mt_tensor *tensor)
{
    mt_replace_operand(edit, id, slot, mt_build_constant(edit, mt_edit_before(edit, id), hint, tensor));
}

static bool is_stored_signed(const mt_graph *graph, const mt_quant *weight)
{
    return weight->element == MT_I8 && mt_value_constant(graph, weight->codes) &&
           (!weight->zero_point || mt_value_constant(graph, weight->zero_point));
}

/* Tools put a whole pair behind a weight that is a Constant node. `weight` becomes the decoder's view. */
static bool is_signed_pair(const mt_graph *graph, mt_quant *weight)
{
    const mt_value *codes = weight->codes, *zero_point = weight->zero_point;
    return mt_value_constant(graph, weight->wide) && mt_value_constant(graph, zero_point) &&
           weight->element == MT_I8 && codes->use_count == 1 && !codes->output_count &&
           mt_quant_read_by(graph, mt_graph_node(graph, codes->uses[0].node), 0, weight) &&
           weight->role == MT_QUANT_DECODES && weight->zero_point == zero_point;
}

bool mt_is_signed_factor(const mt_graph *graph, const mt_node *site, mt_quant *weight)
{
    if (!mt_quant_at(graph, site, 0, weight) ||
        !(mt_is_quantize(site) ? is_signed_pair(graph, weight)
                               : mt_is_dequantize(site) && is_stored_signed(graph, weight)) ||
        !weight->wide)
        return false;
    for (size_t i = 0; i < weight->wide->use_count; i++) {
        const mt_node *reader = mt_graph_node(graph, weight->wide->uses[i].node);
        const mt_node *source = mt_input_producer(graph, reader, 0);
        mt_quant input;
        if (weight->wide->uses[i].slot == 1 && mt_is_product(reader) && mt_is_dequantize(source) &&
            mt_quant_at(graph, source, 0, &input) && (input.element == MT_U8 || input.element == MT_I8))
            return true;
    }
    return false;
}

bool mt_multiplies_mixed_signs(const mt_graph *graph, const mt_node *node, mt_quant *weight)
{
    const mt_wide_form *form = mt_quant_at(graph, node, 0, weight) ? mt_wide_form_of(node) : NULL;
    if (!form || !form->multiplies ||
        (!form->rounds_input && (weight->element != MT_U8 || !mt_quant_at(graph, node, 1, weight))))
        return false;
    return is_stored_signed(graph, weight);
}

const mt_tensor *mt_zeros_like(mt_arena *arena, const mt_tensor *scales)
{
    return mt_tensor_from(arena, MT_I8, scales->rank, scales->dims, MT_F32,
                          MT_NEW_ARRAY(arena, float, scales->count));
}

const mt_tensor *mt_as_unsigned(mt_arena *arena, const mt_tensor *codes)
{
    return mt_tensor_derive(arena, codes, MT_U8,
                            &(mt_recipe){MT_SATURATE, .scales = mt_tensor_scalar(arena, MT_F32, 1),
                                         .zero_points = mt_tensor_scalar(arena, MT_F32, SIGN_SHIFT)});
}

void mt_make_weight_unsigned(mt_edit *edit, mt_node_id target, const mt_quant *weight)
{
    const mt_node *node = weight->node;
    mt_arena *arena = mt_edit_arena(edit);
    const char *hint = mt_arena_printf(arena, "%s_u8_zero_point", weight->codes->name);
    if (!weight->codes->tensor) { /* a pair */
        mt_value_id zeros = mt_build_constant(edit, mt_edit_before(edit, target), hint,
                                              mt_as_unsigned(arena, weight->zero_point->tensor));
        mt_replace_operand(edit, target, MT_ZERO_POINT_SLOT, zeros);
        mt_replace_operand(edit, node->id, MT_ZERO_POINT_SLOT, zeros);
        mt_edit_remove_attr(edit, target, "output_dtype");
        mt_edit_retype(edit, weight->codes->id, MT_U8);
        return;
    }
    size_t codes = 0, zero = 0;
    while (node->inputs[codes] != weight->codes->id)
        codes++;
    for (size_t slot = codes; slot < MOST_SLOTS; slot++)
        if (mt_takes_zero_point(node, slot) &&
            mt_node_input(mt_edit_base(edit), node, slot) == weight->zero_point)
            zero = slot;
    const mt_tensor *scales = weight->scale ? weight->scale->tensor : NULL;
    const mt_tensor *zeros = weight->zero_point ? weight->zero_point->tensor
                             : scales           ? mt_zeros_like(arena, scales)
                                                : mt_tensor_scalar(arena, MT_I8, 0);
    mt_store_operand(edit, target, codes, mt_arena_printf(arena, "%s_u8", weight->codes->name),
                     mt_as_unsigned(arena, weight->codes->tensor));
    mt_store_operand(edit, target, zero, hint, mt_as_unsigned(arena, zeros));
}
