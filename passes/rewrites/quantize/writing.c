/* The operators that spell the sites. */
#include "core/base/progress.h"
#include "core/graph/build.h"
#include "core/graph/order.h"
#include "core/graph/query.h"
#include "core/ops/domains.h"
#include "passes/rewrites/float8/scaling.h"
#include "passes/rewrites/quantize/job.h"

enum { PER_AXIS_OPSET = 13, HALF_SCALE_OPSET = 19, BLOCK_OPSET = 21 };

/* A copy that ONNX Runtime's optimiser neither removes nor matches a pattern through. */
static mt_value_id build_fence(const mt_lowering *low, mt_place place, mt_value_id value)
{
    return mt_build_op(low->edit, place, "Sum", MT_IDS(value), MT_NO_ATTRS,
                       mt_lowering_name(low, value, "fenced"));
}

/* ---- Weights */

typedef struct {
    const mt_value *weight;
    mt_place place;
    mt_value_id codes, scales, zero_points; /* the last may be MT_NONE */
    const mt_tensor *scale_data;
} stored;

static stored store(const mt_quantize_job *job, const mt_lowering *low, const mt_weight_site *site)
{
    mt_edit *edit = low->edit;
    const mt_value *weight = mt_graph_value(low->graph, site->value);
    const mt_node *first =
        mt_node_ancestor_in(low->graph, mt_first_reader(low->graph, weight, NULL), weight->scope);
    mt_coded coded = site->bytes ? mt_code_from_bytes(mt_edit_arena(edit), &site->scheme, site->bytes)
                                 : mt_code_nearest(mt_edit_arena(edit), &site->scheme);
    stored s = {weight, first ? mt_edit_before(edit, first->id) : mt_edit_top(edit, weight->scope),
                .scale_data = coded.scales};
    s.codes =
        mt_build_constant(edit, s.place, mt_lowering_name(low, weight->id, job->format->name), coded.codes);
    s.scales = mt_build_constant(edit, s.place, mt_lowering_name(low, weight->id, "scale"), coded.scales);
    if (coded.zero_points)
        s.zero_points = mt_build_constant(edit, s.place, mt_lowering_name(low, weight->id, "zero_point"),
                                          coded.zero_points);
    if (coded.second_scale) {
        mt_value_id second = mt_build_constant(
            edit, s.place, mt_lowering_name(low, weight->id, "global_scale"), coded.second_scale);
        s.scales = mt_build_op(edit, s.place, "DequantizeLinear", MT_IDS(s.scales, second), MT_NO_ATTRS,
                               mt_lowering_name(low, s.scales, "dequantized"));
    }
    return s;
}

/* The dequantised value takes over the weight's name, so that it compares with the original. */
static void write_dequantize(const mt_quantize_job *job, const mt_lowering *low, const mt_scheme *scheme,
                             stored s)
{
    mt_edit *edit = low->edit;
    const mt_value *weight = s.weight;
    mt_dtype element = job->format->element;
    bool takes_zero_point = !scheme->block && mt_dtype_row(element)->bits == 8;
    bool is_moved = mt_shield_from_optimiser(low, weight);
    mt_value_id restored = mt_edit_add_value(edit, weight->scope, weight->name, weight->type);
    mt_value_id inputs[] = {s.codes, s.scales, s.zero_points};
    if (!s.zero_points && takes_zero_point && (is_moved || element == MT_I8))
        inputs[2] = mt_build_constant(
            edit, s.place, mt_lowering_name(low, weight->id, "zero_point"),
            mt_float8_zeros(mt_edit_arena(edit), element, s.scale_data->rank, s.scale_data->dims));

    mt_attr attrs[3];
    size_t count = 0;
    if (scheme->block || s.scale_data->rank)
        attrs[count++] = mt_attr_int("axis", scheme->block ? scheme->summed : scheme->channel);
    if (scheme->block)
        attrs[count++] = mt_attr_int("block_size", scheme->block);
    if (job->format->scale)
        attrs[count++] = mt_attr_int("output_dtype", scheme->weight->dtype);
    mt_edit_add_node(edit, s.place,
                     &(mt_node_spec){"DequantizeLinear",
                                     .name = mt_lowering_name(low, weight->id, "dequantize"),
                                     .inputs = {inputs, inputs[2] ? 3 : 2}, .outputs = MT_IDS(restored),
                                     .attrs = {attrs, count}});
    bool needs_fence = is_moved && !takes_zero_point && !job->standard && !job->format->scale;
    mt_edit_replace_uses(edit, weight->id, needs_fence ? build_fence(low, s.place, restored) : restored);
    mt_build_drop_unused_weight(edit, weight->id);
    if (!mt_graph_value(mt_edit_draft(edit), weight->id))
        mt_edit_rename_value(edit, restored, weight->name);
}

static void become_contrib(const mt_lowering *low, const mt_node *node, const char *op, uint32_t block)
{
    const mt_scope_id roots[] = {MT_MAIN, mt_graph_scope(low->graph, node->scope)->root};
    for (size_t i = 0; i < MT_COUNT(roots); i++)
        if (!mt_scope_opset(mt_edit_draft(low->edit), roots[i], MT_MICROSOFT))
            mt_edit_set_opset(low->edit, roots[i], MT_MICROSOFT, 1);
    mt_edit_set_op(low->edit, node->id, MT_MICROSOFT, op);
    mt_edit_set_attr(low->edit, node->id, mt_attr_int("block_size", block));
}

static void write_n_bits(const mt_lowering *low, const mt_weight_site *site, stored s)
{
    mt_edit *edit = low->edit;
    const mt_scheme *scheme = &site->scheme;
    for (size_t i = 0; i < site->products.count; i++) {
        const mt_node *node = mt_graph_node(low->graph, site->products.items[i]);
        become_contrib(low, node, "MatMulNBits", scheme->block);
        mt_edit_set_attr(edit, node->id, mt_attr_int("K", scheme->weight->dims[scheme->summed]));
        mt_edit_set_attr(edit, node->id, mt_attr_int("N", scheme->weight->dims[scheme->channel]));
        mt_edit_set_attr(edit, node->id, mt_attr_int("bits", 4));
        mt_edit_set_input(edit, node->id, 1, s.codes);
        mt_edit_set_input(edit, node->id, 2, s.scales);
        if (s.zero_points)
            mt_edit_set_input(edit, node->id, 3, s.zero_points);
    }
    for (size_t i = 0; i < s.weight->use_count; i++)
        if (!mt_ids_contain(&site->products, s.weight->uses[i].node))
            mt_edit_remove_node(edit, s.weight->uses[i].node); /* a Transpose */
    mt_build_drop_unused_weight(edit, s.weight->id);
}

static void write_gathers(const mt_lowering *low, const mt_weight_site *site, stored s)
{
    for (size_t i = 0; i < s.weight->use_count; i++) {
        const mt_node *node = mt_graph_node(low->graph, s.weight->uses[i].node);
        become_contrib(low, node, "GatherBlockQuantized", site->scheme.block);
        mt_edit_remove_attr(low->edit, node->id, "axis");
        mt_edit_set_attr(low->edit, node->id, mt_attr_int("gather_axis", 0));
        mt_edit_set_attr(low->edit, node->id, mt_attr_int("quantize_axis", site->scheme.summed));
        mt_edit_set_input(low->edit, node->id, 0, s.codes);
        mt_edit_set_input(low->edit, node->id, 2, s.scales);
        if (s.zero_points)
            mt_edit_set_input(low->edit, node->id, 3, s.zero_points);
    }
    mt_build_drop_unused_weight(low->edit, s.weight->id);
}

/* ---- Activations. Unfenced, ONNX Runtime 1.24 takes float8 for integers: it drops a Relu before the pair,
 * and fuses the product after it into a kernel that it then refuses. With i8 it would round biases too. */

typedef struct {
    mt_value_id plain, fenced;
} round_trip;

static mt_value_id build_round_trip(const mt_quantize_job *job, const mt_lowering *low,
                                    const mt_activation_site *site, mt_value_id input)
{
    mt_edit *edit = low->edit;
    mt_arena *arena = mt_edit_arena(edit);
    mt_place place = mt_edit_before(edit, site->node);
    mt_value_id scale = mt_build_constant(edit, place, mt_lowering_name(low, input, "scale"),
                                          mt_tensor_scalar(arena, site->dtype, site->scale));
    mt_value_id zero = mt_build_constant(edit, place, mt_lowering_name(low, input, "zero_point"),
                                         mt_tensor_scalar(arena, job->format->element, site->zero_point));
    mt_value_id source = job->standard ? input : build_fence(low, place, input);
    mt_value_id divisor = scale;
    if (!job->standard && site->dtype == MT_F16 && job->format->element == MT_I8) { /* it truncates f16 */
        source = mt_build_cast(edit, place, source, MT_F32);
        divisor = mt_build_constant(edit, place, mt_lowering_name(low, source, "scale"),
                                    mt_tensor_scalar(arena, MT_F32, site->scale));
    }
    mt_value_id coded = mt_build_op(edit, place, "QuantizeLinear", MT_IDS(source, divisor, zero), MT_NO_ATTRS,
                                    mt_lowering_name(low, input, job->format->name));
    return mt_build_op(edit, place, "DequantizeLinear", MT_IDS(coded, scale, zero), MT_NO_ATTRS,
                       mt_lowering_name(low, input, "dequantized"));
}

static void write_activations(const mt_quantize_job *job, const mt_lowering *low)
{
    round_trip *trips = MT_NEW_ARRAY(low->scratch, round_trip, mt_graph_value_limit(low->graph));
    const mt_activation_site **sites =
        MT_NEW_ARRAY(low->scratch, const mt_activation_site *, mt_graph_node_limit(low->graph));
    for (size_t i = 0; i < job->activations.count; i++)
        sites[job->activations.items[i].node] = &job->activations.items[i];
    MT_EACH_NODE (node, low->graph) { /* in file order, so that later products can share a pair */
        const mt_activation_site *site = sites[node->id];
        if (!site)
            continue;
        round_trip *trip = &trips[node->inputs[site->slot]];
        if (!mt_can_reuse(low->edit, trip->plain, node))
            trip->plain = build_round_trip(job, low, site, node->inputs[site->slot]);
        bool needs_fence = !job->standard && !site->may_fuse;
        if (needs_fence && !mt_can_reuse(low->edit, trip->fenced, node))
            trip->fenced = build_fence(low, mt_edit_before(low->edit, node->id), trip->plain);
        mt_edit_set_input(low->edit, node->id, site->slot, needs_fence ? trip->fenced : trip->plain);
    }
}

/* ---- All of them */

static int64_t later(int64_t a, int64_t b)
{
    return a > b ? a : b;
}

/* 0 if no standard operator is added. */
static int64_t opset_needed(const mt_quantize_job *job)
{
    int64_t least = later(mt_dtype_row(job->format->element)->first_opset, PER_AXIS_OPSET);
    least = later(least, mt_dtype_row(job->format->scale)->first_opset);
    int64_t opset = job->activations.count ? least : 0;
    for (const mt_weight_site *site = job->weights.items; site < job->weights.items + job->weights.count;
         site++)
        if (!site->scheme.in_rows)
            opset = later(later(opset, least), site->scheme.block                     ? BLOCK_OPSET
                                               : site->scheme.weight->dtype != MT_F32 ? HALF_SCALE_OPSET
                                                                                      : 0);
    return opset;
}

mt_status mt_admit_sites(const mt_quantize_job *job, mt_error *err)
{
    int64_t opset = opset_needed(job);
    const char *name = job->format->kind == MT_FORMAT_FLOAT8 ? "float8"
                       : job->format->element == MT_I8       ? "i8 under these scales"
                                                             : job->format->name;
    mt_dtype newest = job->format->scale == MT_E8M0 ? MT_E8M0 : job->format->element;
    return opset ? mt_admit_format(job->rw, name, opset, newest, job->products, err) : MT_OK;
}

void mt_write_sites(const mt_quantize_job *job)
{
    mt_lowering low = mt_lowering_begin(job->rw->scratch, job->rw->edit);
    for (size_t i = 0; i < job->weights.count; i++) {
        const mt_weight_site *site = &job->weights.items[i];
        mt_progress("Choosing scales", i, job->weights.count);
        stored s = store(job, &low, site);
        if (site->scheme.in_rows)
            write_n_bits(&low, site, s);
        else if (site->gathers_codes)
            write_gathers(&low, site, s);
        else
            write_dequantize(job, &low, &site->scheme, s);
    }
    write_activations(job, &low);
}
