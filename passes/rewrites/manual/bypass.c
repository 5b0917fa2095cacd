#include "core/analysis/match.h"
#include "core/analysis/quant_data.h"
#include "core/base/text.h"
#include "core/graph/build.h"
#include "core/graph/imports.h"
#include "core/graph/query.h"
#include "passes/rewrites/manual/manual.h"

#include <math.h>

/* The data is input 0, unless that is a weight, as in Mul(0.5, x), or a Where's condition. */
static const mt_value *choose_source(const mt_rewrite *rw, const mt_graph *draft, const mt_node *node)
{
    if (mt_args_has(rw->args, "--input"))
        return mt_node_input(draft, node, (size_t)mt_args_int(rw->args, "--input", 0));
    const mt_value *first = mt_node_input(draft, node, 0);
    if (first && !first->tensor && !mt_node_is(node, "Where"))
        return first;
    mt_dtype made = mt_value_dtype(mt_node_output(draft, node, 0));
    for (uint32_t i = 0; i < node->input_count; i++) {
        const mt_value *input = mt_node_input(draft, node, i);
        if (input && !input->tensor && mt_value_dtype(input) == made)
            return input;
    }
    return first;
}

static bool shapes_conflict(const mt_type *a, const mt_type *b)
{
    int32_t rank = mt_type_rank(a);
    if (rank == MT_RANK_UNKNOWN || mt_type_rank(b) == MT_RANK_UNKNOWN)
        return false;
    for (int32_t i = 0; i < rank && rank == b->rank; i++)
        if (a->dims[i].size >= 0 && b->dims[i].size >= 0 && a->dims[i].size != b->dims[i].size)
            return true;
    return rank != b->rank;
}

static const mt_value *other_used_output(const mt_graph *graph, const mt_node *node)
{
    for (uint32_t i = 1; i < node->output_count; i++) {
        const mt_value *output = mt_node_output(graph, node, i);
        if (output && mt_value_is_used(output))
            return output;
    }
    return NULL;
}

/* Quantisers drop a Relu or a Clip whose work their own saturation does, and the file keeps no trace but the
 * range. A least number of exactly 0 is the mark of a Relu, and with a largest of 6, of Clip(0, 6). */
typedef struct {
    bool is_bounded, relu, relu6;
    double low, high;
} absorbed;

static bool is_never_negative(mt_arena *arena, const mt_graph *graph, const mt_value *value)
{
    const mt_node *source =
        mt_value_producer(graph, mt_skip_back(graph, value, MT_KEEPS_ALL | MT_PICKS | MT_EXTREMES));
    const mt_meaning *meaning = mt_meaning_of(source);
    mt_quant quant;
    double low, high;
    if (mt_is_dequantize(source))
        return mt_quant_at(graph, source, 0, &quant) && mt_quant_bounds(arena, graph, &quant, &low, &high) &&
               low >= 0;
    return mt_node_is(source, "Relu") || (meaning->traits & MT_BOUNDED && meaning->low >= 0);
}

static absorbed absorbed_by(const mt_rewrite *rw, const mt_node *node)
{
    absorbed found = {0};
    mt_quant quant;
    if (!mt_is_quantize(node) || mt_args_int(rw->args, "--input", 0) ||
        !mt_quant_at(rw->graph, node, 0, &quant) || !mt_value_producer(rw->graph, quant.wide) ||
        quant.wide->tensor)
        return found;
    found.is_bounded = mt_quant_bounds(rw->scratch, rw->graph, &quant, &found.low, &found.high);
    found.relu = found.is_bounded && found.low == 0 && !is_never_negative(rw->scratch, rw->graph, quant.wide);
    found.relu6 = found.relu && fabs(found.high - 6) < 0.01;
    return found;
}

static mt_value_id keep_activation(mt_rewrite *rw, const mt_node *node, const mt_value *source, absorbed what)
{
    mt_edit *edit = rw->edit;
    mt_place place = mt_edit_before(edit, node->id);
    const char *hint = mt_arena_printf(rw->scratch, "%s_relu", source->name);
    mt_standard_import(edit, node->scope);
    mt_value_id result = mt_build_op(edit, place, "Relu", MT_IDS(source->id), MT_NO_ATTRS, hint);
    if (!what.relu6)
        return result;
    mt_dtype dtype = mt_value_dtype(mt_node_input(rw->graph, node, 0));
    mt_value_id six = mt_build_constant(edit, place, mt_arena_printf(rw->scratch, "%s_max", source->name),
                                        mt_tensor_scalar(mt_edit_arena(edit), dtype ? dtype : MT_F32, 6));
    return mt_build_op(edit, place, "Min", MT_IDS(result, six), MT_NO_ATTRS, hint);
}

static void remove_site(mt_rewrite *rw, const mt_node *site, const mt_value *source, const mt_value *output)
{
    absorbed what = absorbed_by(rw, site);
    const char *range = !what.is_bounded
                            ? ""
                            : mt_arena_printf(rw->scratch, "; it held values to [%s, %s]%s",
                                              mt_number_text(what.low).chars, mt_number_text(what.high).chars,
                                              what.relu6  ? ", so a Relu and a Min with 6 stay"
                                              : what.relu ? ", so a Relu stays"
                                                          : ", and any Clip that it had absorbed goes too");
    if (mt_site_at(rw, site, "remove it, and use '%s' for '%s'%s", source->name, output->name, range))
        mt_short_circuit(rw, site->id, what.relu ? keep_activation(rw, site, source, what) : source->id);
}

/* It is read from the draft, as bypassing a neighbour may have rewired it. */
static void bypass(mt_rewrite *rw, const mt_node *site)
{
    const mt_graph *draft = mt_edit_draft(rw->edit);
    const mt_node *node = mt_graph_node(draft, site->id);
    if (!node)
        return;
    const mt_value *source = choose_source(rw, draft, node), *output = mt_node_output(draft, node, 0);
    const mt_value *other = other_used_output(draft, node);
    if (!source || !output || source == output)
        mt_skip(rw, site, "it has no such input to pass on");
    else if (other)
        mt_skip(rw, site, "its output '%s' is used too", other->name);
    else if (shapes_conflict(source->type, output->type) && !mt_args_has(rw->args, "--any-shape"))
        mt_skip(rw, site, "it turns %s into %s; --any-shape bypasses it anyway",
                mt_shape_text(rw->scratch, source->type), mt_shape_text(rw->scratch, output->type));
    else if (mt_node_is(node, "Identity") && output->output_count && !mt_can_take_over(source, output))
        mt_skip(rw, site, "it gives '%s' the name of the output '%s'", source->name, output->name);
    else
        remove_site(rw, site, source, output);
}

static mt_status run(mt_rewrite *rw, mt_error *err)
{
    mt_id_list nodes;
    MT_TRY(mt_operand_nodes(rw, &nodes, err));
    rw->outputs_follow = true;
    bool unbounds = false;
    for (size_t i = 0; i < nodes.count; i++) {
        const mt_node *node = mt_graph_node(rw->graph, nodes.items[i]);
        bypass(rw, node);
        unbounds |= absorbed_by(rw, node).is_bounded && !mt_graph_node(mt_edit_draft(rw->edit), node->id);
    }
    if (unbounds)
        mt_rewrite_note(rw,
                        "a quantiser may stand for a Relu or a Clip that was folded into it. A Relu stays "
                        "where its range began at 0, and Clip(0, 6) where it also ended at 6; any other "
                        "bound is gone, so compare with the original");
    return mt_check_shapes_fit(rw, err);
}

static const mt_param params[] = {
    {"NODES", MT_ARG_NODES, NULL, "the nodes to remove", .required = true},
    {"--input", MT_ARG_INT, "N", "the input to pass on, from 0"},
    {"--any-shape", MT_ARG_FLAG, NULL, "also bypass nodes that change the shape"},
    MT_ALLOW_MISFIT,
    {0},
};

const mt_pass mt_pass_bypass = {
    .name = "bypass",
    .summary = "Remove nodes, passing their input on to their readers",
    .help = "What used a node's first output gets its data instead: input 0, or if that is a weight, the "
            "first computed input of the output's type. Weights that only the node read go with it; `prune` "
            "removes any nodes that are no longer needed. An output of the model keeps its name, and its "
            "type and shape follow.\n\n"
            "A node is skipped if its other outputs are used, or if it changes the shape and --any-shape is "
            "not given. An edit that would give a reader a type that it cannot take is refused, so bypass a "
            "pair of Casts, or a QuantizeLinear and its DequantizeLinear, together. A quantiser whose range "
            "begins at 0 may have absorbed a Relu or a Clip(0, 6), so that stays in its place.\n\n"
            "  mantissa apply untidy.onnx bypass op:Dropout -o out.onnx",
    .params = params,
    .run = run,
};
