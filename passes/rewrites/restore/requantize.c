/* Quantising one tensor again, better. The scale of an i32 bias is the product of its layer's two, and a
 * runtime that fuses the layer takes that on trust, so a bias follows whenever either changes. */
#include "core/analysis/match.h"
#include "core/analysis/product.h"
#include "core/analysis/quant_data.h"
#include "core/base/text.h"
#include "core/graph/build.h"
#include "core/ops/domains.h"
#include "passes/input_ranges.h"
#include "passes/rewrites/manual/manual.h"
#include "passes/rewrites/quantize/coding.h"
#include "passes/rewrites/restore/parts.h"
#include "passes/rewrites/tidy/tidy.h"
#include "passes/select.h"

#include <math.h>
#include <string.h>

enum { PER_CHANNEL_OPSET = 13, WIDE_CODES_OPSET = 21, BIAS_SLOT = 2 };

/* A site that was taken. An activation has a range, and a weight a scheme. */
typedef struct {
    mt_node_id node;
    mt_dtype element;
    double low, high;
    mt_scheme scheme;
} change;

typedef struct {
    mt_rewrite *rw;
    const mt_origins *origins;
    int64_t bits;    /* or 0 */
    mt_span *ranges; /* by value; all zero where none was given */
    MT_LIST(change) changes;
    int64_t opset;
    mt_id_list layers; /* that read what changed */
} job;

static void unsign(mt_rewrite *rw, mt_id_list sites)
{
    for (size_t i = 0; i < sites.count; i++) {
        const mt_node *site = mt_graph_node(rw->graph, sites.items[i]);
        mt_quant weight;
        if (!mt_multiplies_mixed_signs(rw->graph, site, &weight) &&
            !mt_is_signed_factor(rw->graph, site, &weight))
            mt_skip(rw, site, "it is neither an integer product with a weight in i8, nor such a weight");
        else if (mt_site_at(rw, site, "store '%s' as u8, with the same numbers", weight.codes->name))
            mt_make_weight_unsigned(rw->edit, site->id, &weight);
    }
}

/* ---- Deciding */

/* ONNX Runtime's own pair takes the same operands, and 16 bits at any opset. */
static bool is_plain(const mt_node *node)
{
    return (!node->domain[0] || strcmp(node->domain, MT_MICROSOFT) == 0) &&
           (mt_is_quantize(node) || mt_is_dequantize(node));
}

static const char *plan_activation(job *j, const mt_quant *quant, change *c)
{
    const mt_graph *graph = j->rw->graph;
    if (!is_plain(quant->node) || !mt_quant_bounds(j->rw->scratch, graph, quant, &c->low, &c->high))
        return "it is no QuantizeLinear to integers under one constant scale";
    for (size_t i = 0; i < quant->codes->use_count; i++) {
        const mt_node *reader = mt_graph_node(graph, quant->codes->uses[i].node);
        if (!mt_node_is_in(reader, quant->node->domain, "DequantizeLinear"))
            return mt_arena_printf(j->rw->scratch, "%s reads its codes",
                                   mt_node_label(j->rw->scratch, graph, reader));
    }
    if (quant->codes->output_count)
        return "its codes are an output";
    mt_span range = j->ranges[quant->wide->id];
    bool is_signed = mt_dtype_row(quant->element)->lowest < 0;
    c->element = j->bits == 16  ? (is_signed ? MT_I16 : MT_U16)
                 : j->bits == 8 ? (is_signed ? MT_I8 : MT_U8)
                                : quant->element;
    if (range.low < range.high) {
        c->low = range.low;
        c->high = range.high;
    } else if (c->element == quant->element) {
        return "give it a --range, or other --bits";
    }
    if (mt_dtype_row(c->element)->bits > 8 && !quant->node->domain[0])
        j->opset = WIDE_CODES_OPSET;
    return NULL;
}

static const char *plan_weight(job *j, const mt_quant *quant, change *c)
{
    const mt_graph *graph = j->rw->graph;
    const mt_tensor *wide;
    if (quant->role != MT_QUANT_DECODES ? !quant->rows : !is_plain(quant->node) || !quant->codes->tensor)
        return "only a pair, a DequantizeLinear of a weight and MatMulNBits are quantised again; `restore` "
               "takes it";
    if (quant->element == MT_I32)
        return "a bias follows the scales of its layer";
    if (!j->origins->original)
        return "a weight needs --from ORIGINAL";
    if (j->bits > 8)
        return "a weight has at most 8 bits; `restore` gives it more";
    const char *problem = mt_origin_weight(j->origins, quant, &wide);
    if (problem)
        return problem;
    c->scheme = (mt_scheme){wide, mt_format_parse("i8"), .per_channel = !mt_quant_is_per_tensor(quant)};
    if (quant->rows) {
        c->scheme.channel = 1;
        c->scheme.block = (uint32_t)quant->block;
        if (quant->columns % quant->block)
            return "its last block is short";
    } else {
        mt_id_list products = mt_products_of(j->rw->scratch, graph, quant->wide);
        const mt_node *product = products.count ? mt_graph_node(graph, products.items[0]) : NULL;
        if (!product || wide->rank < 2)
            return "it is not the weight of a MatMul, a Gemm or a Conv";
        c->scheme.channel = mt_channel_axis(graph, product, mt_weight_slot(graph, product), wide->rank);
        c->scheme.summed = c->scheme.channel ? c->scheme.channel - 1 : 1;
        c->scheme.seven_bits =
            quant->element != MT_U8 && mt_is_dequantize(mt_input_producer(graph, product, 0));
        c->scheme.per_channel |= mt_args_has(j->rw->args, "--per-channel");
        if (c->scheme.per_channel && wide->rank > 2 && mt_node_is(product, "MatMul") &&
            mt_is_dequantize(mt_input_producer(graph, product, 0)))
            return "ONNX Runtime would fuse this stack of matrices into a kernel that takes one scale";
        if (c->scheme.per_channel && j->opset < PER_CHANNEL_OPSET)
            j->opset = PER_CHANNEL_OPSET;
    }
    if (!j->bits && mt_dtype_row(quant->element)->bits != 8)
        return "it would get 8 bits; ask for that with --bits 8";
    return mt_scheme_refusal(j->rw->scratch, &c->scheme);
}

static void decide(job *j, const mt_node *site)
{
    mt_rewrite *rw = j->rw;
    mt_quant quant;
    change c = {site->id};
    int64_t opset = j->opset;
    mt_quant_at(rw->graph, site, 0, &quant);
    bool encodes = quant.role == MT_QUANT_ENCODES && quant.wide;
    const char *refusal = (encodes ? plan_activation : plan_weight)(j, &quant, &c);
    bool is_taken = false;
    if (refusal)
        mt_skip(rw, site, "%s", refusal);
    else if (encodes)
        is_taken =
            mt_site_at(rw, site, "'%s' in %s, from %s to %s", quant.wide->name, mt_dtype_name(c.element),
                       mt_number_text(c.low).chars, mt_number_text(c.high).chars);
    else
        is_taken = mt_site_at(rw, site, "'%s' from %s to 8 bits%s", quant.codes->name,
                              mt_quant_text(rw->scratch, &quant),
                              quant.rows             ? ""
                              : c.scheme.per_channel ? " per channel"
                                                     : "");
    if (is_taken)
        MT_PUSH(rw->scratch, j->changes, c);
    else
        j->opset = opset;
}

/* ---- Writing */

static void note_layers(job *j, const mt_node *decoder)
{
    const mt_value *wide = mt_node_output(j->rw->graph, decoder, 0);
    for (size_t i = 0; wide && i < wide->use_count; i++)
        MT_PUSH(j->rw->scratch, j->layers, wide->uses[i].node);
}

static void write_activation(job *j, const mt_quant *quant, const change *c)
{
    mt_edit *edit = j->rw->edit;
    mt_arena *arena = mt_edit_arena(edit);
    const mt_dtype_info *type = mt_dtype_row(c->element);
    mt_dtype scale_type = mt_value_dtype(quant->scale);
    double low = fmin(c->low, 0), exact = (fmax(c->high, 0) - low) / (type->max - type->lowest);
    double scale = fmax(mt_round(scale_type, exact, MT_SATURATE), mt_dtype_row(scale_type)->min_positive);
    mt_place place = mt_edit_before(edit, c->node);
    mt_value_id factors[] = {
        mt_build_constant(edit, place, quant->scale->name, mt_tensor_scalar(arena, scale_type, scale)),
        mt_build_constant(
            edit, place, mt_arena_printf(arena, "%s_zero_point", quant->wide->name),
            mt_tensor_scalar(arena, c->element, fmin(type->lowest - round(low / scale), type->max))),
    };
    mt_edit_remove_attr(edit, c->node, "output_dtype");
    mt_edit_retype(edit, quant->codes->id, c->element);
    for (size_t i = 0; i <= quant->codes->use_count; i++) {
        mt_node_id id = i ? quant->codes->uses[i - 1].node : c->node;
        mt_replace_operand(edit, id, MT_SCALE_SLOT, factors[0]);
        mt_replace_operand(edit, id, MT_ZERO_POINT_SLOT, factors[1]);
        if (i)
            note_layers(j, mt_graph_node(j->rw->graph, id));
    }
}

/* MatMulNBits keeps a row for each channel, and takes 128 for a zero point that is left out. */
static void write_rows(const job *j, const mt_quant *quant, mt_coded coded)
{
    mt_edit *edit = j->rw->edit;
    mt_arena *scratch = j->rw->scratch, *arena = mt_edit_arena(edit);
    const mt_tensor *rows =
        mt_tensor_transpose(scratch, mt_tensor_copy(scratch, mt_as_unsigned(scratch, coded.codes)));
    const int64_t dims[] = {quant->rows, quant->columns / quant->block, quant->block};
    const mt_tensor *scales = mt_tensor_transpose(scratch, coded.scales);
    mt_store_operand(edit, quant->node->id, 1,
                     mt_arena_printf(scratch, "%s_Q8", j->origins->weights[quant->codes->id].name),
                     mt_tensor_copy(arena, mt_tensor_unpack(scratch, mt_tensor_copy(scratch, rows), MT_U8, 3,
                                                            dims, (uint64_t)quant->block)));
    mt_store_operand(
        edit, quant->node->id, 2, quant->scale->name,
        mt_tensor_copy(arena, mt_tensor_derive(scratch, scales, mt_value_dtype(quant->scale), NULL)));
    if (quant->zero_point)
        mt_replace_operand(edit, quant->node->id, 3, MT_NONE);
    mt_edit_set_attr(edit, quant->node->id, mt_attr_int("bits", 8));
}

static void write_weight(job *j, const mt_quant *quant, const change *c)
{
    mt_edit *edit = j->rw->edit;
    mt_arena *scratch = j->rw->scratch, *arena = mt_edit_arena(edit);
    mt_coded coded = mt_code_nearest(scratch, &c->scheme);
    if (quant->rows) {
        write_rows(j, quant, coded);
        return;
    }
    mt_dtype dtype = mt_value_dtype(quant->wide) ? mt_value_dtype(quant->wide) : MT_F32;
    const mt_tensor *zeros = mt_zeros_like(scratch, coded.scales);
    bool is_unsigned = quant->element == MT_U8; /* it was chosen so that no product saturates */
    const mt_node *scaler = mt_input_producer(j->rw->graph, quant->node, MT_SCALE_SLOT);
    mt_store_operand(edit, c->node, 0, quant->codes->name,
                     mt_tensor_copy(arena, is_unsigned ? mt_as_unsigned(scratch, coded.codes) : coded.codes));
    mt_store_operand(edit, c->node, MT_SCALE_SLOT, quant->scale->name,
                     mt_tensor_copy(arena, mt_tensor_derive(scratch, coded.scales, dtype, NULL)));
    mt_store_operand(edit, c->node, MT_ZERO_POINT_SLOT,
                     mt_arena_printf(scratch, "%s_zero_point", quant->wide->name),
                     mt_tensor_copy(arena, is_unsigned ? mt_as_unsigned(scratch, zeros) : zeros));
    if (mt_is_dequantize(scaler) && !mt_value_is_used(mt_node_output(mt_edit_draft(edit), scaler, 0))) {
        mt_edit_remove_node(edit, scaler->id);
        for (size_t slot = 0; slot < scaler->input_count; slot++)
            mt_build_drop_unused_weight(edit, scaler->inputs[slot]);
    }
    mt_edit_remove_attr(edit, c->node, "block_size");
    if (c->scheme.per_channel)
        mt_edit_set_attr(edit, c->node, mt_attr_int("axis", c->scheme.channel));
    note_layers(j, quant->node);
}

static void rescale_bias(mt_rewrite *rw, const mt_node *layer)
{
    const mt_graph *graph = rw->graph;
    mt_quant parts[BIAS_SLOT + 1];
    mt_recipe input, weight;
    mt_quant_data bias;
    for (size_t slot = 0; slot <= BIAS_SLOT; slot++)
        if (!mt_quant_at(graph, mt_input_producer(graph, layer, slot), 0, &parts[slot]) ||
            parts[slot].role != MT_QUANT_DECODES)
            return;
    if (!mt_is_product(layer) || parts[BIAS_SLOT].element != MT_I32 ||
        mt_quant_factors(rw->scratch, graph, &parts[0], &input) ||
        mt_quant_factors(rw->scratch, graph, &parts[1], &weight) ||
        mt_quant_read(rw->scratch, graph, &parts[BIAS_SLOT], &bias) || input.scales->count != 1 ||
        (weight.scales->count != 1 && weight.scales->count != bias.numbers->count))
        return;
    mt_edit *edit = rw->edit;
    mt_arena *arena = mt_edit_arena(edit);
    mt_recipe recipe = {MT_SATURATE};
    recipe.scales = mt_tensor_copy(
        arena, mt_tensor_derive(rw->scratch, weight.scales, mt_value_dtype(parts[BIAS_SLOT].scale),
                                &(mt_recipe){.scales = input.scales, .dequantize = true}));
    if (recipe.scales->count > 1)
        recipe.slicing = mt_slicing_along(bias.numbers->rank, bias.numbers->dims, bias.numbers->rank - 1, 0);
    const mt_tensor *codes =
        mt_tensor_copy(arena, mt_tensor_derive(rw->scratch, bias.numbers, MT_I32, &recipe));
    mt_place place = mt_edit_before(edit, layer->id);
    const mt_quant *old = &parts[BIAS_SLOT];
    uint64_t first;
    mt_value_id own;
    if (mt_count_at_i32_limit(codes, &first)) {
        own = mt_build_constant(
            edit, place, old->wide->name,
            mt_tensor_copy(arena, mt_tensor_derive(rw->scratch, bias.numbers, recipe.scales->dtype, NULL)));
    } else {
        mt_attrs axis = MT_ATTRS(mt_attr_int("axis", bias.numbers->rank - 1));
        own = mt_build_op(edit, place, "DequantizeLinear",
                          MT_IDS(mt_build_constant(edit, place, old->codes->name, codes),
                                 mt_build_constant(edit, place, old->scale->name, recipe.scales)),
                          recipe.scales->count > 1 ? axis : MT_NO_ATTRS, old->wide->name);
    }
    mt_edit_set_input(edit, layer->id, BIAS_SLOT, own);
    if (mt_graph_value(mt_edit_draft(edit), own)->tensor)
        mt_fence_layer(edit, layer->id);
    if (mt_value_is_used(mt_graph_value(mt_edit_draft(edit), old->wide->id)))
        return;
    mt_edit_remove_node(edit, old->node->id);
    for (size_t slot = 0; slot < old->node->input_count; slot++)
        mt_build_drop_unused_weight(edit, old->node->inputs[slot]);
}

/* ---- The pass */

static mt_status read_ranges(job *j, mt_error *err)
{
    mt_rewrite *rw = j->rw;
    j->ranges = MT_NEW_ARRAY(rw->scratch, mt_span, mt_graph_value_limit(rw->graph));
    mt_words words = mt_args_all(rw->scratch, rw->args, "--range");
    for (size_t i = 0; i < words.count; i++) {
        const char *word = words.items[i], *name;
        mt_span range;
        const mt_value *value;
        if (!mt_range_parse(rw->scratch, word, &name, &range) || range.low == range.high ||
            !isfinite(range.high - range.low))
            return mt_fail(err, MT_ERR_USAGE, "--range takes VALUE=LOW,HIGH with LOW below HIGH, not '%s'",
                           word);
        MT_TRY(mt_select_value(rw->scratch, rw->graph, name, &value, err));
        j->ranges[value->id] = range;
    }
    return MT_OK;
}

static mt_status run(mt_rewrite *rw, mt_error *err)
{
    mt_id_list nodes;
    MT_TRY(mt_operand_nodes(rw, &nodes, err));
    mt_id_list sites = mt_quant_sites_of(rw->scratch, rw->graph, nodes);
    if (mt_args_has(rw->args, "--unsigned")) {
        unsign(rw, sites);
        return MT_OK;
    }
    const char *bits = mt_args_text(rw->args, "--bits");
    job j = {rw, .bits = !bits ? 0 : strcmp(bits, "8") == 0 ? 8 : 16};
    mt_origins *origins;
    MT_TRY(read_ranges(&j, err));
    MT_TRY(mt_open_origins(rw, &origins, err));
    j.origins = origins;
    for (size_t i = 0; i < sites.count; i++)
        decide(&j, mt_graph_node(rw->graph, sites.items[i]));
    if (j.opset)
        MT_TRY(mt_raise_opset(rw, j.opset, err));
    for (size_t i = 0; i < j.changes.count; i++) {
        const change *c = &j.changes.items[i];
        mt_quant quant;
        mt_quant_at(rw->graph, mt_graph_node(rw->graph, c->node), 0, &quant);
        (c->scheme.weight ? write_weight : write_activation)(&j, &quant, c);
    }
    mt_rewrite_stage(rw);
    mt_ids_sort_unique(&j.layers);
    for (size_t i = 0; i < j.layers.count; i++) {
        const mt_node *layer = mt_graph_node(rw->graph, j.layers.items[i]);
        const mt_value *bias = mt_node_input(rw->graph, layer, BIAS_SLOT);
        if (j.bits == 16 && bias && bias->tensor) /* ONNX Runtime would make it an i32, and overflow that */
            mt_fence_layer(rw->edit, layer->id);
        rescale_bias(rw, layer);
    }
    return origins->original ? mt_files_intact(mt_graph_source(origins->original)->files, err) : MT_OK;
}

static const mt_param params[] = {
    {"NODES", MT_ARG_NODES, NULL, "the quantisers, or the layers", .required = true},
    {"--from", MT_ARG_PATH, "ORIGINAL", "the model that was quantised, for weights"},
    {"--per-channel", MT_ARG_FLAG, NULL, "give a weight a scale for each output channel"},
    {"--bits", MT_ARG_CHOICE, "N", "8 for a weight; 8 or 16 for an activation", "8|16"},
    {"--range", MT_ARG_TEXT, "VALUE=LOW,HIGH", "the range that an activation's codes should span",
     .repeats = true},
    {"--unsigned", MT_ARG_FLAG, NULL, "only store the i8 weight of a quantised product as u8"},
    {0},
};

const mt_pass mt_pass_requantize = {
    .name = "requantize",
    .summary = "Quantise a tensor again: per channel, with another range or with more bits",
    .help = "A cheaper fix than `restore`, which names its nodes in the same way. A weight behind a "
            "DequantizeLinear "
            "or in a MatMulNBits is made again from the original in 8 bits, with scales from its peaks. A "
            "QuantizeLinear and its DequantizeLinear get another range, or 16 bits; the opset rises as that "
            "needs. A range that began at 0 may stand for a Relu, so keep it there. An i32 bias follows the "
            "new scales.\n\n"
            "An i8 weight whose layer has a quantised input keeps within 64, so that a fused product cannot "
            "saturate. "
            "--unsigned changes no number, and cures `quant-saturated`.\n\n"
            "  mantissa apply classifier-fp8.onnx requantize op:Conv --bits 8 --per-channel --from "
            "classifier.onnx "
            "-o int8.onnx",
    .params = params,
    .run = run,
};
