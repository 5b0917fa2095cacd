/* fp8-rescale: the fix for each bad scale whose right value the file shows. */
#include "passes/rewrites/float8/rescale.h"
#include "core/analysis/constant.h"
#include "core/analysis/match.h"
#include "core/analysis/quant.h"
#include "core/analysis/quant_data.h"
#include "core/base/text.h"
#include "core/graph/build.h"
#include "core/graph/query.h"
#include "core/graph/tensor_stats.h"
#include "core/infer/popart.h"
#include "passes/rewrites/float8/codes.h"
#include "passes/rewrites/float8/dialects.h"
#include "passes/rewrites/float8/float8.h"
#include "passes/rewrites/float8/scaling.h"

#include <math.h>

mt_dtype mt_coded_format(const mt_graph *graph, const mt_node *node)
{
    mt_quant quant;
    mt_dtype format = MT_UNKNOWN;
    if (mt_node_is(node, "Cast"))
        format = mt_value_dtype(mt_node_output(graph, node, 0));
    else if (mt_quant_at(graph, node, 0, &quant) && quant.role == MT_QUANT_ENCODES)
        format = quant.element;
    return mt_dtype_is_float8(format) ? format : MT_UNKNOWN;
}

static const mt_tensor *scales_of(const mt_graph *graph, const mt_node *node)
{
    const mt_tensor *scales =
        mt_constant_of(graph, mt_node_input(graph, node, MT_SCALE_SLOT), MT_COPIES).tensor;
    bool usable = scales && scales->count && scales->count <= MT_MAX_AUDITED_SCALES &&
                  mt_dtype_is_float(scales->dtype) && scales->storage != MT_STORED_SPARSE;
    return usable ? scales : NULL;
}

static bool is_sound(const mt_tensor *scales)
{
    mt_range range = mt_tensor_range(scales);
    return !range.nan && !range.inf && range.min > 0;
}

/* Whether `second` dequantises with as many scales as `first` quantises with, laid out the same way. */
static bool is_partner(const mt_graph *graph, const mt_node *first, const mt_node *second)
{
    const mt_tensor *there = mt_is_quantize(first) ? scales_of(graph, first) : NULL;
    const mt_tensor *back = mt_is_dequantize(second) ? scales_of(graph, second) : NULL;
    if (!there || !back || there->count != back->count || first->output_count != 1 ||
        second->inputs[0] != first->outputs[0])
        return false;
    return there->count == 1 || (mt_node_int(first, "axis", 1) == mt_node_int(second, "axis", 1) &&
                                 mt_node_int(first, "block_size", 0) == mt_node_int(second, "block_size", 0));
}

/* ---- A wide weight's scales */

/* The constant weight that the node turns into float8, if it is finite and only nodes see the result. */
static const mt_tensor *wide_weight(const mt_graph *graph, const mt_node *node)
{
    const mt_value *output = mt_node_output(graph, node, 0);
    const mt_tensor *weight = mt_value_constant(graph, mt_node_input(graph, node, 0));
    if (!mt_coded_format(graph, node) || !output || output->output_count || !mt_tensor_has_stats(weight) ||
        weight->storage == MT_STORED_SPARSE || !weight->count)
        return NULL;
    mt_range range = mt_tensor_range(weight);
    return range.nan || range.inf ? NULL : weight;
}

static bool suits(double peak, double scale, mt_dtype format)
{
    if (!(scale > 0) || !isfinite(scale))
        return false;
    return peak == 0 || (!mt_overflows(format, peak / scale) &&
                         peak / scale * MT_LEAST_HEADROOM > mt_dtype_row(format)->max);
}

/* The quantiser's scales with those that do not suit their slice replaced. NULL if there are none such, or a
 * reader could not follow. */
static const float *refitted_scales(mt_arena *arena, const mt_graph *graph, const mt_node *node)
{
    const mt_tensor *weight = mt_is_quantize(node) ? wide_weight(graph, node) : NULL;
    const mt_tensor *old = weight ? scales_of(graph, node) : NULL;
    mt_quant quant;
    mt_recipe recipe;
    if (!old || old->dtype == MT_E8M0 || !mt_quant_at(graph, node, 0, &quant) || quant.block ||
        mt_quant_recipe(arena, graph, &quant, weight->rank, weight->dims, &recipe))
        return NULL;
    const mt_value *output = mt_node_output(graph, node, 0);
    for (size_t i = 0; i < output->use_count; i++)
        if (!is_partner(graph, node, mt_graph_node(graph, output->uses[i].node)))
            return NULL;

    mt_dtype format = mt_coded_format(graph, node);
    const float *peaks = mt_slice_peaks(arena, weight, &recipe.slicing);
    float *scales = MT_NEW_ARRAY(arena, float, (size_t)old->count);
    mt_tensor_read(old, 0, (size_t)old->count, MT_F32, scales);
    bool changed = false;
    for (size_t i = 0; i < old->count; i++) {
        float fitted = (float)mt_scale_for(peaks[i], format, old->dtype, false);
        bool is_subnormal = scales[i] < mt_dtype_row(old->dtype)->min_normal;
        if (fitted == scales[i] || (suits(peaks[i], scales[i], format) && !is_subnormal))
            continue;
        scales[i] = fitted;
        changed = true;
    }
    return changed ? scales : NULL;
}

/* The scale for a plain Cast of a weight, if it needs one and every reader casts it back. Otherwise 0. */
static double missing_scale(const mt_graph *graph, const mt_node *node)
{
    const mt_tensor *weight = mt_node_is(node, "Cast") ? wide_weight(graph, node) : NULL;
    if (!weight || (weight->dtype != MT_F32 && !mt_dtype_is_half(weight->dtype)) ||
        mt_node_opset(graph, node) < MT_FLOAT8_OPSET)
        return 0;
    const mt_value *output = mt_node_output(graph, node, 0);
    for (size_t i = 0; i < output->use_count; i++) {
        const mt_node *reader = mt_graph_node(graph, output->uses[i].node);
        if (!mt_node_is(reader, "Cast") || mt_value_dtype(mt_node_output(graph, reader, 0)) != weight->dtype)
            return 0;
    }
    mt_dtype format = mt_coded_format(graph, node);
    mt_range range = mt_tensor_range(weight);
    double peak = mt_range_peak(&range);
    return suits(peak, 1, format) ? 0 : mt_scale_for(peak, format, weight->dtype, false);
}

/* ---- PopART's exponents. `shifts` has, by node, what the pass has added to each so far; rules pass NULL. */

static bool exponent_of(const mt_graph *graph, const int *shifts, const mt_node *node, int *out)
{
    double exponent;
    if (!mt_constant_number(graph, mt_log2_scale_of(graph, node), 0, &exponent) ||
        !mt_log2_scale_fits(exponent))
        return false;
    *out = (int)exponent + (shifts ? shifts[node->id] : 0);
    return true;
}

int mt_repeated_exponent(const mt_graph *graph, const mt_node *node)
{
    if (!mt_node_is_in(node, MT_GRAPHCORE, "CastThenPow2Scale"))
        return 0;
    const mt_node *source = mt_input_producer(graph, node, 0);
    int there, back;
    bool repeats = mt_node_is_in(source, MT_GRAPHCORE, "Pow2ScaleThenCast") &&
                   exponent_of(graph, NULL, source, &there) && exponent_of(graph, NULL, node, &back) &&
                   there == back;
    return repeats ? back : 0;
}

/* What to add to the cast's exponent and take from its readers'. 0 if it suits, or they could not follow. */
static int refitting_shift(const mt_graph *graph, const int *shifts, const mt_node *node)
{
    const mt_tensor *weight = mt_is_quantize(node) ? NULL : wide_weight(graph, node);
    int exponent;
    if (!weight || !exponent_of(graph, shifts, node, &exponent))
        return 0;
    mt_dtype format = mt_coded_format(graph, node);
    mt_range range = mt_tensor_range(weight);
    if (suits(mt_range_peak(&range), ldexp(1, -exponent), format))
        return 0;
    int fitted = -ilogb(mt_scale_for(mt_range_peak(&range), format, MT_F32, true));
    const mt_value *output = mt_node_output(graph, node, 0);
    for (size_t i = 0; i < output->use_count; i++) {
        const mt_node *reader = mt_graph_node(graph, output->uses[i].node);
        int undoing;
        if (!exponent_of(graph, shifts, reader, &undoing) || reader->inputs[0] == reader->inputs[1] ||
            mt_coded_format(graph, reader) || !mt_log2_scale_fits(undoing - (fitted - exponent)))
            return 0;
    }
    return mt_log2_scale_fits(fitted) ? fitted - exponent : 0;
}

/* ---- For rules */

bool mt_can_refit_scale(const mt_graph *graph, const mt_node *node)
{
    mt_scratch scratch;
    bool can = refitted_scales(mt_scratch_open(&scratch), graph, node) || missing_scale(graph, node) > 0 ||
               refitting_shift(graph, NULL, node);
    mt_scratch_close(&scratch);
    return can;
}

bool mt_can_match_scale(const mt_graph *graph, const mt_node *node)
{
    const mt_node *source = mt_input_producer(graph, node, 0);
    if (!source || !is_partner(graph, source, node))
        return false;
    const mt_tensor *there = scales_of(graph, source), *back = scales_of(graph, node);
    if (there == back || !is_sound(there))
        return false;
    bool differs = false;
    for (uint64_t i = 0; i < there->count; i++) {
        double wanted = mt_tensor_at(there, i);
        if (!mt_scales_agree(wanted, mt_round(back->dtype, wanted, MT_OVERFLOW)))
            return false;
        differs |= !mt_scales_agree(wanted, mt_tensor_at(back, i));
    }
    return differs;
}

/* ---- The pass */

typedef struct {
    mt_rewrite *rw;
    mt_lowering low;
    int *shifts;    /* by node */
    bool *rescaled; /* by node */
} rescaler;

static void give_scales(rescaler *r, const mt_node *node, const float *scales)
{
    const mt_tensor *old = scales_of(r->rw->graph, node);
    mt_give_scale(
        &r->low, node, MT_SCALE_SLOT,
        mt_tensor_from(mt_edit_arena(r->rw->edit), old->dtype, old->rank, old->dims, MT_F32, scales));
    r->rescaled[node->id] = true;
}

static void refit_scales(rescaler *r, const mt_node *node)
{
    mt_rewrite *rw = r->rw;
    const float *scales = refitted_scales(rw->scratch, rw->graph, node);
    if (!scales)
        return;
    const mt_tensor *old = scales_of(rw->graph, node);
    const char *change = old->count > 1 ? "its scales are fitted to their channels"
                                        : mt_arena_printf(rw->scratch, "its scale goes from %s to %s",
                                                          mt_number_text(mt_tensor_at(old, 0)).chars,
                                                          mt_number_text(scales[0]).chars);
    if (!mt_site_at(rw, node, "'%s': %s", mt_node_input(rw->graph, node, 0)->name, change))
        return;
    give_scales(r, node, scales);
    const mt_value *output = mt_node_output(rw->graph, node, 0);
    for (size_t i = 0; i < output->use_count; i++)
        give_scales(r, mt_graph_node(rw->graph, output->uses[i].node), scales);
}

static void recast(mt_edit *edit, const mt_node *cast, const char *op, mt_value_id scale, mt_value_id zero)
{
    mt_build_become(edit, cast, op, MT_IDS(cast->inputs[0], scale, zero));
}

static void add_scale(rescaler *r, const mt_node *node)
{
    mt_rewrite *rw = r->rw;
    double number = missing_scale(rw->graph, node);
    const mt_value *weight = mt_node_input(rw->graph, node, 0), *output = mt_node_output(rw->graph, node, 0);
    if (number == 0 || !mt_site_at(rw, node, "'%s' is quantised with the scale %s instead of cast",
                                   weight->name, mt_number_text(number).chars))
        return;
    mt_arena *arena = mt_edit_arena(rw->edit);
    mt_place place = mt_edit_before(rw->edit, node->id);
    mt_value_id scale = mt_build_constant(rw->edit, place, mt_lowering_name(&r->low, weight->id, "scale"),
                                          mt_tensor_scalar(arena, weight->tensor->dtype, number));
    mt_value_id zero = mt_build_constant(rw->edit, place, mt_lowering_name(&r->low, weight->id, "zero_point"),
                                         mt_float8_zeros(arena, mt_value_dtype(output), 0, NULL));
    recast(rw->edit, node, "QuantizeLinear", scale, zero);
    for (size_t i = 0; i < output->use_count; i++)
        recast(rw->edit, mt_graph_node(rw->graph, output->uses[i].node), "DequantizeLinear", scale, zero);
}

static void match_scales(rescaler *r, const mt_node *node)
{
    mt_rewrite *rw = r->rw;
    if (r->rescaled[node->id] || !mt_can_match_scale(rw->graph, node))
        return;
    const mt_node *source = mt_input_producer(rw->graph, node, 0);
    if (!mt_site_at(rw, node, "it gets the scale of %s", mt_node_label(rw->scratch, rw->graph, source)))
        return;
    const mt_tensor *there = scales_of(rw->graph, source);
    float *scales = MT_NEW_ARRAY(rw->scratch, float, (size_t)there->count);
    mt_tensor_read(there, 0, (size_t)there->count, MT_F32, scales);
    give_scales(r, node, scales);
}

static void negate_exponent(rescaler *r, const mt_node *node)
{
    int exponent = mt_repeated_exponent(r->rw->graph, node);
    if (exponent && mt_log2_scale_fits(-exponent) &&
        mt_site_at(r->rw, node, "its log2 scale goes from %d to %d", exponent, -exponent))
        r->shifts[node->id] = -2 * exponent;
}

static void refit_exponent(rescaler *r, const mt_node *node)
{
    mt_rewrite *rw = r->rw;
    int shift = refitting_shift(rw->graph, r->shifts, node);
    if (!shift || !mt_site_at(rw, node, "'%s': its log2 scale changes by %+d, and its readers' by %+d",
                              mt_node_input(rw->graph, node, 0)->name, shift, -shift))
        return;
    r->shifts[node->id] += shift;
    const mt_value *output = mt_node_output(rw->graph, node, 0);
    for (size_t i = 0; i < output->use_count; i++)
        r->shifts[output->uses[i].node] -= shift;
}

static void store_exponent(rescaler *r, const mt_node *node)
{
    int exponent;
    if (r->shifts[node->id] && exponent_of(r->rw->graph, r->shifts, node, &exponent))
        mt_give_scale(&r->low, node, (size_t)mt_scaled_slot(node),
                      mt_tensor_scalar(mt_edit_arena(r->rw->edit), MT_I32, exponent));
}

static void complete_gemm(rescaler *r, const mt_node *node)
{
    size_t slot = mt_missing_gemm_scale(r->rw->graph, node);
    if (slot && mt_site_at(r->rw, node, "its missing scale becomes 1"))
        mt_give_scale(&r->low, node, slot, mt_tensor_scalar(mt_edit_arena(r->rw->edit), MT_F32, 1));
}

static mt_status run(mt_rewrite *rw, mt_error *err)
{
    (void)err;
    static void (*const steps[])(rescaler *, const mt_node *) = {
        refit_scales, add_scale, match_scales, negate_exponent, refit_exponent, store_exponent, complete_gemm,
    };
    uint32_t limit = mt_graph_node_limit(rw->graph);
    rescaler r = {rw, mt_lowering_begin(rw->scratch, rw->edit), MT_NEW_ARRAY(rw->scratch, int, limit),
                  MT_NEW_ARRAY(rw->scratch, bool, limit)};
    for (size_t i = 0; i < MT_COUNT(steps); i++)
        MT_EACH_NODE (node, rw->graph)
            if (mt_node_output(rw->graph, node, 0))
                steps[i](&r, node);
    return MT_OK;
}

const mt_pass mt_pass_fp8_rescale = {
    .name = "fp8-rescale",
    .summary = "Correct the quantisation scales whose right value the file shows",
    .help = "Where a node quantises a wide weight to float8, a scale that clips the weight, uses less than a "
            "sixteenth of the format or is not a positive number is fitted to the weight's peak, channel by "
            "channel. The nodes that undo the scale follow. PopART's log2 scales move by whole steps, and a "
            "Cast there and back becomes a QuantizeLinear and a DequantizeLinear.\n\n"
            "A DequantizeLinear gets the scale of the QuantizeLinear before it, a PopART round trip that "
            "repeats its exponent negates it, and a GemmFloat8 with one scale gets 1 for the other.\n\n"
            "A weight that is stored as float8 is left alone: no scale brings back what it lost, but "
            "fp8-requantize can.\n\n"
            "  mantissa preview popart-u8.onnx fp8-rescale",
    .run = run,
};
