/* fp8-quantize: weights are stored as float8 behind a DequantizeLinear; with calibration, the activations
 * that meet them pass through a QuantizeLinear and a DequantizeLinear. All is decided first, because the
 * opset rises only if a site is taken. */
#include "core/analysis/constant.h"
#include "core/analysis/flow.h"
#include "core/analysis/product.h"
#include "core/analysis/quant.h"
#include "core/backend/backend.h"
#include "core/base/progress.h"
#include "core/base/text.h"
#include "core/graph/build.h"
#include "core/graph/order.h"
#include "core/graph/query.h"
#include "core/numeric/format.h"
#include "passes/calibration.h"
#include "passes/rewrites/float8/codes.h"
#include "passes/rewrites/float8/eligible.h"
#include "passes/rewrites/float8/float8.h"
#include "passes/rewrites/float8/scaling.h"
#include "passes/select.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

typedef struct {
    mt_value_id value;
    float *scales;
    size_t scale_count;
    uint32_t axis;
    mt_slicing slicing;
} weight_site;

typedef struct {
    mt_node_id node;
    uint32_t slot;
    mt_dtype dtype;
    double scale;
} activation_site;

typedef enum { UNSEEN, STAYS, QUANTIZED } weight_state;

typedef struct {
    mt_rewrite *rw;
    mt_dtype format;
    bool per_channel, pow2, calibrated;
    weight_state *states; /* by value */
    const double *peaks;  /* by value; NULL until they are needed */
    mt_id_list products;  /* the nodes whose operands change */
    MT_LIST(weight_site) weights;
    MT_LIST(activation_site) activations;
    uint64_t bytes_before, bytes_after;
    bool dequantizes_both; /* some product has both operands from a DequantizeLinear */
} quantizer;

/* ---- Weights */

static const mt_tensor *quantized(const quantizer *q, mt_arena *arena, const mt_tensor *tensor,
                                  const weight_site *site)
{
    return mt_quantized(arena, tensor, q->format, &site->slicing, site->scales);
}

static const char *saving_text(mt_arena *arena, uint64_t before, uint64_t after)
{
    return mt_arena_printf(arena, "%s %s", after > before ? "adds" : "saves",
                           mt_bytes_text(after > before ? after - before : before - after).chars);
}

static weight_state decide_weight(quantizer *q, const mt_node *node, size_t slot)
{
    mt_rewrite *rw = q->rw;
    const mt_value *weight = mt_product_operand(rw->graph, node, slot);
    const mt_tensor *tensor = weight->tensor;
    weight_site site = {weight->id, .scale_count = 1};
    const char *refusal = mt_quantize_refusal(rw->scratch, rw->graph, weight);
    if (!refusal && q->per_channel && tensor->rank >= 2) {
        site.axis = mt_channel_axis(rw->graph, node, slot, tensor->rank);
        site.scale_count = (size_t)tensor->dims[site.axis];
        site.slicing = mt_slicing_along(tensor->rank, tensor->dims, site.axis, 0);
    }
    if (!refusal)
        refusal = mt_fit_scales(rw->scratch, tensor, q->format, tensor->dtype, q->pow2, &site.slicing,
                                &site.scales);
    if (refusal) {
        mt_skip_value(rw, weight, "%s", refusal);
        return STAYS;
    }

    uint64_t before = mt_tensor_bytes(tensor);
    uint64_t after = tensor->count + site.scale_count * (mt_dtype_row(tensor->dtype)->bits / 8);
    const char *scales =
        site.scale_count > 1
            ? mt_arena_printf(rw->scratch, "%zu scales on axis %u", site.scale_count, site.axis)
            : mt_arena_printf(rw->scratch, "scale %s", mt_number_text(site.scales[0]).chars);
    bool is_tied = mt_first_reader(rw->graph, weight, mt_looks_up);
    /* With calibration a product is a site of its own, and leaving that must not take its weight's along. */
    mt_id_list products = q->calibrated ? (mt_id_list){0} : mt_products_of(rw->scratch, rw->graph, weight);
    if (!mt_site_at_operand(rw, weight, products, "'%s' as %s %s, error %.1f%% (%s)%s", weight->name,
                            mt_dtype_name(q->format), saving_text(rw->scratch, before, after),
                            100 * mt_quantized_error(rw->scratch, quantized(q, rw->scratch, tensor, &site)),
                            scales, is_tied ? "; its lookups are rounded too" : ""))
        return STAYS;
    MT_PUSH(rw->scratch, q->weights, site);
    q->bytes_before += before;
    q->bytes_after += after;
    return QUANTIZED;
}

/* Whether the operand is, or will be, dequantised from a float8 weight. */
static bool settle_weight(quantizer *q, const mt_node *node, size_t slot)
{
    const mt_graph *graph = q->rw->graph;
    const mt_value *operand = mt_product_operand(graph, node, slot);
    if (!operand->tensor) {
        const mt_tensor *stored = mt_data_behind(graph, operand);
        return stored && mt_dtype_is_float8(stored->dtype);
    }
    mt_dtype dtype = operand->tensor->dtype;
    if (q->states[operand->id] == UNSEEN && mt_dtype_is_float(dtype) && !mt_dtype_is_float8(dtype))
        q->states[operand->id] = decide_weight(q, node, slot);
    return q->states[operand->id] == QUANTIZED;
}

/* ---- Activations */

static mt_status read_peak(const mt_rewrite *rw, const char *term, double *peaks, mt_error *err)
{
    const char *sign = strrchr(term, '=');
    char *end = NULL;
    double peak = sign ? strtod(sign + 1, &end) : 0;
    if (!sign || *end || !(peak > 0) || !isfinite(peak))
        return mt_fail(err, MT_ERR_USAGE, "--peaks: '%s' is not VALUE=NUMBER with a number above 0", term);
    const mt_value *value;
    const char *name =
        mt_term_unescape(rw->scratch, mt_arena_strndup(rw->scratch, term, (size_t)(sign - term)));
    MT_TRY(mt_select_value(rw->scratch, rw->graph, name, &value, err));
    peaks[value->id] = peak;
    return MT_OK;
}

/* Given peaks win over measured ones. NaN stands for a value that has neither. */
static mt_status find_peaks(quantizer *q, mt_error *err)
{
    mt_rewrite *rw = q->rw;
    const mt_observed *measured = NULL;
    mt_calibration asked = {.inputs = mt_args_text(rw->args, "--inputs")};
    if (asked.inputs)
        MT_TRY(mt_calibrate(rw->scratch, rw->graph, &asked, &measured, err));

    uint32_t limit = mt_graph_value_limit(rw->graph);
    double *peaks = MT_NEW_ARRAY(rw->scratch, double, limit);
    for (uint32_t id = 0; id < limit; id++)
        peaks[id] = measured && measured[id].ran ? measured[id].peak : NAN;
    if (mt_args_has(rw->args, "--peaks")) {
        mt_words terms = mt_terms_split(rw->scratch, mt_args_text(rw->args, "--peaks"));
        for (size_t i = 0; i < terms.count; i++)
            MT_TRY(read_peak(rw, terms.items[i], peaks, err));
    }
    q->peaks = peaks;
    return MT_OK;
}

static bool decide_activation(quantizer *q, const mt_node *node, size_t slot)
{
    mt_rewrite *rw = q->rw;
    const mt_value *input = mt_node_input(rw->graph, node, slot);
    mt_dtype dtype = mt_value_dtype(mt_node_input(rw->graph, node, 1 - slot)); /* the two must agree */
    double peak = q->peaks[input->id];
    if (!mt_is_quantizable_type(dtype))
        return false;
    if (!(peak > 0)) {
        mt_skip(rw, node, "'%s' stays wide: %s", input->name,
                peak == 0                           ? "it was all zero in the calibration"
                : mt_args_has(rw->args, "--inputs") ? "the calibration did not reach it"
                                                    : "--peaks does not name it");
        return false;
    }
    double scale = mt_scale_for(peak, q->format, dtype, q->pow2);
    if (!isfinite(mt_round(dtype, peak, MT_OVERFLOW)) ||
        mt_comes_back_infinite(peak, scale, q->format, dtype)) {
        mt_skip(rw, node, "'%s' reaches %s, too much for %s", input->name, mt_number_text(peak).chars,
                mt_dtype_name(dtype));
        return false;
    }
    if (!mt_site_at(rw, node, "'%s' passes through %s: peak %.9g, scale %s", input->name,
                    mt_dtype_name(q->format), peak, mt_number_text(scale).chars))
        return false;
    MT_PUSH(rw->scratch, q->activations, (activation_site){node->id, (uint32_t)slot, dtype, scale});
    return true;
}

static void skip_indirect_weight(mt_rewrite *rw, const mt_node *node)
{
    const mt_value *operand = mt_product_operand(rw->graph, node, 1);
    const mt_node *source = mt_value_producer(rw->graph, operand);
    const mt_value *stored =
        mt_constant_of(rw->graph, operand, MT_KEEPS_ORDER | MT_CASTS | MT_OR_DEFAULT).source;
    if (stored && stored != operand && mt_is_quantizable_type(mt_value_dtype(stored)))
        mt_skip(rw, node, "its weight '%s' reaches it only through %s", stored->name,
                mt_node_label(rw->scratch, rw->graph, source));
}

static mt_status decide_product(quantizer *q, const mt_node *node, mt_error *err)
{
    mt_rewrite *rw = q->rw;
    size_t slot = mt_weight_slot(rw->graph, node);
    skip_indirect_weight(rw, node);
    if (!settle_weight(q, node, slot))
        return MT_OK;
    MT_PUSH(rw->scratch, q->products, node->id);

    const mt_value *other = mt_node_input(rw->graph, node, 1 - slot);
    bool dequantized = mt_is_dequantize(mt_value_producer(rw->graph, other));
    if (q->calibrated && !dequantized && !mt_product_operand(rw->graph, node, 1 - slot)->tensor) {
        if (!q->peaks)
            MT_TRY(find_peaks(q, err));
        dequantized = decide_activation(q, node, 1 - slot);
    }
    q->dequantizes_both |= dequantized;
    return MT_OK;
}

/* ---- The rewrite */

/* The dequantised value takes over the weight's name, so that it compares with the original. */
static void rewrite_weight(const quantizer *q, mt_lowering *low, weight_site site)
{
    mt_edit *edit = low->edit;
    mt_arena *arena = mt_edit_arena(edit);
    const mt_value *weight = mt_graph_value(low->graph, site.value);
    const mt_node *first =
        mt_node_ancestor_in(low->graph, mt_first_reader(low->graph, weight, NULL), weight->scope);
    mt_place place = first ? mt_edit_before(edit, first->id) : mt_edit_top(edit, weight->scope);

    int64_t length = (int64_t)site.scale_count;
    mt_value_id stored =
        mt_build_constant(edit, place, mt_lowering_name(low, weight->id, mt_dtype_name(q->format)),
                          quantized(q, arena, weight->tensor, &site));
    mt_value_id scale = mt_build_constant(
        edit, place, mt_lowering_name(low, weight->id, "scale"),
        mt_tensor_from(arena, weight->tensor->dtype, length > 1, &length, MT_F32, site.scales));
    mt_value_id restored = mt_edit_add_value(edit, weight->scope, weight->name, weight->type);
    mt_value_id inputs[] = {stored, scale, MT_NONE};
    if (mt_shield_from_optimiser(low, weight))
        inputs[2] = mt_build_constant(edit, place, mt_lowering_name(low, weight->id, "zero_point"),
                                      mt_float8_zeros(arena, q->format, length > 1, &length));
    mt_attr axis = mt_attr_int("axis", site.axis);
    mt_edit_add_node(edit, place,
                     &(mt_node_spec){"DequantizeLinear",
                                     .name = mt_lowering_name(low, weight->id, "dequantize"),
                                     .inputs = {inputs, inputs[2] ? 3 : 2}, .outputs = MT_IDS(restored),
                                     .attrs = {&axis, length > 1}});
    mt_edit_replace_uses(edit, weight->id, restored);
    mt_build_drop_unused_weight(edit, weight->id);
    if (!mt_graph_value(mt_edit_draft(edit), weight->id))
        mt_edit_rename_value(edit, restored, weight->name);
}

static mt_value_id build_round_trip(const quantizer *q, mt_lowering *low, const activation_site *site,
                                    mt_value_id input)
{
    mt_edit *edit = low->edit;
    mt_arena *arena = mt_edit_arena(edit);
    mt_place place = mt_edit_before(edit, site->node);
    mt_value_id scale = mt_build_constant(edit, place, mt_lowering_name(low, input, "scale"),
                                          mt_tensor_scalar(arena, site->dtype, site->scale));
    mt_value_id zero = mt_build_constant(edit, place, mt_lowering_name(low, input, "zero_point"),
                                         mt_float8_zeros(arena, q->format, 0, NULL));
    mt_value_id coded = mt_build_op(edit, place, "QuantizeLinear", MT_IDS(input, scale, zero), MT_NO_ATTRS,
                                    mt_lowering_name(low, input, mt_dtype_name(q->format)));
    return mt_build_op(edit, place, "DequantizeLinear", MT_IDS(coded, scale, zero), MT_NO_ATTRS,
                       mt_lowering_name(low, input, "dequantized"));
}

static void rewrite_all(const quantizer *q)
{
    mt_lowering low = mt_lowering_begin(q->rw->scratch, q->rw->edit);
    for (size_t i = 0; i < q->weights.count; i++)
        rewrite_weight(q, &low, q->weights.items[i]);

    mt_value_id *rounded = MT_NEW_ARRAY(low.scratch, mt_value_id, mt_graph_value_limit(low.graph));
    for (size_t i = 0; i < q->activations.count; i++) {
        const activation_site *site = &q->activations.items[i];
        const mt_node *node = mt_graph_node(low.graph, site->node);
        mt_value_id input = node->inputs[site->slot];
        if (!mt_can_reuse(low.edit, rounded[input], node))
            rounded[input] = build_round_trip(q, &low, site, input);
        mt_edit_set_input(low.edit, node->id, site->slot, rounded[input]);
    }
}

static mt_status run(mt_rewrite *rw, mt_error *err)
{
    quantizer q = {
        .rw = rw,
        .format = mt_args_dtype(rw->args, "--format", MT_E4M3FN),
        .per_channel = mt_args_has(rw->args, "--per-channel"),
        .pow2 = mt_args_has(rw->args, "--pow2"),
        .calibrated = mt_args_has(rw->args, "--inputs") || mt_args_has(rw->args, "--peaks"),
        .states = MT_NEW_ARRAY(rw->scratch, weight_state, mt_graph_value_limit(rw->graph)),
    };
    uint64_t visited = 0;
    MT_EACH_NODE (node, rw->graph) {
        visited++;
        if (!mt_is_product(node))
            continue;
        mt_progress("Choosing scales", visited, mt_graph_node_count(rw->graph));
        MT_TRY(decide_product(&q, node, err));
    }
    if (!q.weights.count && !q.activations.count)
        return MT_OK;

    if (q.weights.count)
        mt_rewrite_note(rw, "%zu weight%s from %s to %s", q.weights.count,
                        q.weights.count == 1 ? " goes" : "s go", mt_bytes_text(q.bytes_before).chars,
                        mt_bytes_text(q.bytes_after).chars);
    if (q.dequantizes_both)
        mt_rewrite_note(rw, "%s", mt_backend_ort_cpu.float8.advice);
    MT_TRY(mt_admit_float8(rw, q.products, err));
    rewrite_all(&q);
    return MT_OK;
}

static const mt_param params[] = {
    {"--format", MT_ARG_DTYPE, "T", "the float8 format (default e4m3fn)", MT_FLOAT8_CHOICES},
    {"--per-channel", MT_ARG_FLAG, .help = "a scale for each output channel, not one for each weight"},
    {"--pow2", MT_ARG_FLAG, .help = "round every scale up to a power of two"},
    {"--inputs", MT_ARG_PATH, "F", "sample inputs, from which activations are quantised too"},
    {"--peaks", MT_ARG_TEXT, "VALUE=MAX,...", "activations' largest magnitudes, given instead of measured"},
    {0},
};

const mt_pass mt_pass_fp8_quantize = {
    .name = "fp8-quantize",
    .summary = "Store MatMul, Gemm and Conv weights as float8; with inputs, quantise activations too",
    .help =
        "Each f32, f16 or bf16 weight is divided by a scale that takes its peak to the top of the format, "
        "stored as float8, and restored by a DequantizeLinear. The preview gives the bytes saved and the "
        "relative L2 error of each weight (from a sample of 262,144 elements in a larger one). Nothing is "
        "copied before export. The opset rises to 19 if it is lower.\n\n"
        "With --inputs, ONNX Runtime runs the model once, and the other operand of each product gets a "
        "QuantizeLinear and a DequantizeLinear scaled to the peak that it reached; larger values will be "
        "clipped. --peaks takes those figures from an earlier preview, and needs no runtime.\n\n"
        "It skips a weight that is not finite, is an input or an output too, or is also read by another "
        "kind of operator than these and a tied embedding's Gather.\n\n"
        "  mantissa apply encoder.onnx fp8-quantize --per-channel -o small.onnx",
    .params = params,
    .run = run,
};
