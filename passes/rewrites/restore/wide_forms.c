/* The table of operators on codes, each with the one that it stands for. */
#include "core/analysis/match.h"
#include "core/graph/imports.h"
#include "core/ops/domains.h"
#include "core/ops/schema.h"
#include "passes/rewrites/restore/parts.h"

#include <string.h>

enum { SOFTMAX_BY_AXIS_OPSET = 13 };

static const char prefix[] = "QLinear";

static const mt_wide_form forms[] = {
    {"QLinearConv QLinearMatMul", .multiplies = true},
    {"QLinearAdd QLinearMul QLinearAveragePool QLinearGlobalAveragePool "
     "QLinearLeakyRelu QLinearSigmoid QLinearSoftmax QLinearWhere QLinearConcat"},
    {"QGemm", "Gemm", .multiplies = true},
    {"MatMulInteger", "MatMul", .multiplies = true},
    {"ConvInteger", "Conv", .multiplies = true},
    {"MatMulNBits", "MatMul", {1, 2}, .bias = 5},
    {"MatMulIntegerToFloat", "MatMul", {1, 2}, .bias = 6, .multiplies = true},
    {"DynamicQuantizeMatMul", "MatMul", {1, 2}, .bias = 4, .rounds_input = true, .multiplies = true},
    {"GatherBlockQuantized", "Gather"},
    {"DynamicQuantizeLSTM", "LSTM", {1, 2, 3, 4, 5, 6, 7, 8}, .rounds_input = true},
    {"QAttention", "Attention", {1, 2, 3, 6, 9}, .domain = MT_MICROSOFT, .multiplies = true},
    {"QEmbedLayerNormalization", "EmbedLayerNormalization", {1, 2, 3, 4, 5, 6, 7, 8}, .domain = MT_MICROSOFT},
};

const mt_wide_form *mt_wide_form_of(const mt_node *node)
{
    size_t length = strlen(node->op);
    for (const mt_wide_form *form = forms; form < forms + MT_COUNT(forms); form++)
        for (const char *at = form->ops; length && (at = strstr(at, node->op)); at += length)
            if ((at == form->ops || at[-1] == ' ') && (!at[length] || at[length] == ' '))
                return form;
    return NULL;
}

static const mt_node *only_reader(const mt_graph *graph, const mt_node *node)
{
    const mt_value *output = node ? mt_node_output(graph, node, 0) : NULL;
    return output && output->use_count == 1 && !output->output_count
               ? mt_graph_node(graph, output->uses[0].node)
               : NULL;
}

const mt_node *mt_wide_form_end(const mt_graph *graph, const mt_node *node)
{
    if (!mt_node_has(node, MT_INTEGER_SUMS))
        return node;
    const mt_node *cast = only_reader(graph, node), *scaling = only_reader(graph, cast);
    if (!mt_node_casts(cast) || !mt_node_is(scaling, "Mul") || !mt_node_output(graph, scaling, 0))
        return NULL;
    size_t other = scaling->inputs[0] == cast->outputs[0];
    return mt_node_is(mt_input_producer(graph, scaling, other), "Mul") ? scaling : NULL;
}

const char *mt_wide_form_refusal(const mt_graph *graph, const mt_node *node)
{
    if (!mt_wide_form_of(node))
        return "it has no standard form that we know of; for float8, apply fp8-lower first";
    if (!mt_node_output(graph, node, 0))
        return "it has no result";
    if (mt_node_int(node, "channels_last", 0))
        return "it takes its channels last, as no standard operator does";
    int64_t own = mt_standard_opset(graph, node->scope);
    if ((mt_node_int(node, "opset", own) < SOFTMAX_BY_AXIS_OPSET) != (own < SOFTMAX_BY_AXIS_OPSET))
        return "it follows another opset than the model's";
    return mt_wide_form_end(graph, node) ? NULL : "no Cast and Mul after it show the scale of its sums";
}

mt_id_list mt_wide_form_slots(mt_arena *arena, const mt_node *node)
{
    const mt_wide_form *form = mt_wide_form_of(node);
    mt_id_list slots = {0};
    for (size_t i = 0; i < MT_MOST_WIDE_INPUTS && form->slots[i]; i++)
        MT_PUSH(arena, slots, (uint32_t)form->slots[i] - 1);
    for (uint32_t slot = 0; slot < node->input_count && !form->slots[0]; slot++)
        if (!mt_takes_scale(node, slot) && !mt_takes_zero_point(node, slot))
            MT_PUSH(arena, slots, slot);
    while (slots.count &&
           (slots.items[slots.count - 1] >= node->input_count || !node->inputs[slots.items[slots.count - 1]]))
        slots.count--;
    return slots;
}

void mt_take_wide_form(mt_edit *edit, const mt_node *node)
{
    const mt_graph *graph = mt_edit_base(edit);
    const mt_wide_form *form = mt_wide_form_of(node);
    const char *domain = form->domain ? form->domain : "",
               *name = form->op ? form->op : node->op + strlen(prefix);
    mt_standard_import(edit, node->scope);
    mt_edit_set_op(edit, node->id, domain, name);
    const mt_op *op = mt_op_find(domain, name, form->domain ? 1 : mt_standard_opset(graph, node->scope));
    for (size_t i = 0; i < node->attr_count; i++)
        if (!op || !mt_op_attribute(op, node->attrs[i].name))
            mt_edit_remove_attr(edit, node->id, node->attrs[i].name);
    if (mt_node_attr(node, "gather_axis"))
        mt_edit_set_attr(edit, node->id, mt_attr_int("axis", mt_node_int(node, "gather_axis", 0)));
}
