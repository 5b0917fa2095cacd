/* `fp8-quantize`: float8 weights to the nearest level, with their error in the preview. Activations are sites
 * of their own, and their peaks can be given. */
#include "core/analysis/product.h"
#include "core/analysis/quant.h"
#include "core/backend/backend.h"
#include "core/base/progress.h"
#include "core/base/text.h"
#include "core/graph/order.h"
#include "core/graph/query.h"
#include "passes/calibration.h"
#include "passes/rewrites/float8/codes.h"
#include "passes/rewrites/quantize/eligible.h"
#include "passes/rewrites/quantize/job.h"
#include "passes/rewrites/restore/parts.h"
#include "passes/select.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

typedef enum { UNSEEN, STAYS, QUANTIZED } weight_state;

typedef struct {
    mt_quantize_job job;
    bool pow2, calibrated;
    weight_state *states;  /* by value */
    const double *peaks;   /* by value; NULL until they are needed */
    mt_text peaks_used;    /* as --peaks takes them, each after a comma */
    bool dequantizes_both; /* some product has both operands from a DequantizeLinear */
} quantizer;

/* ---- Weights */

static weight_state decide_weight(quantizer *q, const mt_node *node, size_t slot)
{
    mt_rewrite *rw = q->job.rw;
    const mt_value *weight = mt_product_operand(rw->graph, node, slot);
    const mt_tensor *tensor = weight->tensor;
    mt_dtype element = q->job.format->element;
    mt_scheme scheme = {tensor, q->job.format, .pow2 = q->pow2,
                        .per_channel = mt_args_has(rw->args, "--per-channel") && tensor->rank >= 2};
    mt_slicing slicing = {0};
    float *scales = NULL;
    const char *refusal = mt_quantize_refusal(rw->scratch, rw->graph, weight);
    if (!refusal && scheme.per_channel) {
        scheme.channel = mt_channel_axis(rw->graph, node, slot, tensor->rank);
        slicing = mt_slicing_along(tensor->rank, tensor->dims, scheme.channel, 0);
    }
    if (!refusal)
        refusal = mt_fit_scales(rw->scratch, tensor, element, tensor->dtype, q->pow2, &slicing, &scales);
    if (refusal) {
        mt_skip_value(rw, weight, "%s", refusal);
        return STAYS;
    }

    const char *scales_text =
        slicing.length > 1
            ? mt_arena_printf(rw->scratch, "%zu scales on axis %u", (size_t)slicing.length, scheme.channel)
            : mt_arena_printf(rw->scratch, "scale %s", mt_number_text(scales[0]).chars);
    double error =
        mt_quantized_error(rw->scratch, mt_quantized(rw->scratch, tensor, element, &slicing, scales));
    /* With calibration a product is a site of its own, and leaving that must not take its weight's along. */
    mt_id_list products = q->calibrated ? (mt_id_list){0} : mt_products_of(rw->scratch, rw->graph, weight);
    if (!mt_site_at_operand(
            rw, weight, products, "'%s' as %s %s, error %.1f%% (%s)%s", weight->name, q->job.format->name,
            mt_saving_text(rw->scratch, &scheme), 100 * error, scales_text,
            mt_first_reader(rw->graph, weight, mt_looks_up) ? "; its lookups are rounded too" : ""))
        return STAYS;
    mt_take_weight(&q->job, (mt_weight_site){weight->id, scheme});
    return QUANTIZED;
}

/* Whether the operand is, or will be, dequantised from a float8 weight. */
static bool settle_weight(quantizer *q, const mt_node *node, size_t slot)
{
    const mt_graph *graph = q->job.rw->graph;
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
    mt_rewrite *rw = q->job.rw;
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
    mt_rewrite *rw = q->job.rw;
    const mt_value *input = mt_node_input(rw->graph, node, slot);
    mt_dtype dtype = mt_value_dtype(mt_node_input(rw->graph, node, 1 - slot)); /* the two must agree */
    double peak = q->peaks[input->id];
    if (!mt_is_quantizable_type(dtype))
        return false;
    mt_activation_site site = {node->id, (uint32_t)slot, dtype};
    const char *refusal =
        isnan(peak) && !mt_args_has(rw->args, "--inputs")
            ? "stays wide: --peaks does not name it"
            : mt_scale_activation(rw->scratch, q->job.format->element, -peak, peak, q->pow2, &site);
    if (refusal) {
        mt_skip(rw, node, "'%s' %s", input->name, refusal);
        return false;
    }
    mt_text_printf(&q->peaks_used, ",%s=%.9g",
                   mt_term_escape(rw->scratch, mt_value_operand(rw->scratch, rw->graph, input)), peak);
    if (!mt_site_at(rw, node, "'%s' passes through %s: peak %.9g, scale %s", input->name, q->job.format->name,
                    peak, mt_number_text(site.scale).chars))
        return false;
    MT_PUSH(rw->scratch, q->job.activations, site);
    return true;
}

static mt_status decide_product(quantizer *q, const mt_node *node, mt_error *err)
{
    mt_rewrite *rw = q->job.rw;
    size_t slot = mt_weight_slot(rw->graph, node);
    mt_skip_indirect_weight(rw, node);
    if (!settle_weight(q, node, slot))
        return MT_OK;
    MT_PUSH(rw->scratch, q->job.products, node->id);

    const mt_value *other = mt_node_input(rw->graph, node, 1 - slot);
    const mt_node *source = mt_value_producer(rw->graph, other);
    if (mt_is_fence(source) &&
        mt_is_dequantize(mt_value_producer(rw->graph, mt_node_input(rw->graph, source, 0))))
        return MT_OK;
    bool dequantized = mt_is_dequantize(source);
    if (q->calibrated && !dequantized && !mt_product_operand(rw->graph, node, 1 - slot)->tensor) {
        if (!q->peaks)
            MT_TRY(find_peaks(q, err));
        dequantized = decide_activation(q, node, 1 - slot) && q->job.standard;
    }
    q->dequantizes_both |= dequantized;
    return MT_OK;
}

/* So that a recipe needs no run. */
static void settle_peaks(const quantizer *q)
{
    mt_rewrite *rw = q->job.rw;
    mt_args args = {0};
    for (const mt_arg *arg = rw->args->items; arg < rw->args->items + rw->args->count; arg++)
        if (strcmp(arg->param->name, "--inputs") != 0 && strcmp(arg->param->name, "--peaks") != 0)
            MT_PUSH(rw->scratch, args, *arg);
    mt_rewrite_settle(rw, mt_arena_printf(rw->scratch, "--peaks %s%s",
                                          mt_quote(rw->scratch, q->peaks_used.chars + 1),
                                          mt_args_line(rw->scratch, &args)));
}

static mt_status run(mt_rewrite *rw, mt_error *err)
{
    quantizer q = {
        .job = {rw, mt_format_of(mt_args_dtype(rw->args, "--format", MT_E4M3FN), 0, MT_UNKNOWN),
                .standard = mt_args_has(rw->args, "--standard")},
        .pow2 = mt_args_has(rw->args, "--pow2"),
        .calibrated = mt_args_has(rw->args, "--inputs") || mt_args_has(rw->args, "--peaks"),
        .peaks_used = {.arena = rw->scratch},
        .states = MT_NEW_ARRAY(rw->scratch, weight_state, mt_graph_value_limit(rw->graph)),
    };
    uint64_t visited = 0;
    MT_EACH_NODE (node, rw->graph) {
        visited++;
        if (!mt_fp8_takes_product(node))
            continue;
        mt_progress("Choosing scales", visited, mt_graph_node_count(rw->graph));
        MT_TRY(decide_product(&q, node, err));
    }
    if (!q.job.weights.count && !q.job.activations.count)
        return MT_OK;
    mt_note_saving(&q.job);
    if (q.peaks_used.length && mt_args_has(rw->args, "--inputs"))
        settle_peaks(&q);
    if (q.dequantizes_both)
        mt_rewrite_note(rw, "%s", mt_backend_ort_cpu.float8.advice);
    MT_TRY(mt_admit_sites(&q.job, err));
    mt_write_sites(&q.job);
    return MT_OK;
}

static const mt_param params[] = {
    {"--format", MT_ARG_DTYPE, "T", "the float8 format (default e4m3fn)", MT_FLOAT8_CHOICES},
    {"--per-channel", MT_ARG_FLAG, .help = "a scale for each output channel, not one for each weight"},
    {"--pow2", MT_ARG_FLAG, .help = "round every scale up to a power of two"},
    {"--inputs", MT_ARG_PATH, "F", "sample inputs, from which activations are quantised too"},
    {"--peaks", MT_ARG_TEXT, "VALUE=MAX,...", "activations' largest magnitudes, given instead of measured"},
    {"--standard", MT_ARG_FLAG,
     .help = "write plain QuantizeLinear and DequantizeLinear, for other runtimes"},
    {0},
};

const mt_pass mt_pass_fp8_quantize = {
    .name = "fp8-quantize",
    .summary = "Store MatMul, Gemm and Conv weights as float8; with inputs, quantise activations too",
    .help =
        "`quantize` does more: other formats, and weights that are fitted to the inputs.\n\n"
        "Each f32, f16 or bf16 weight is divided by a scale that takes its peak to the top of the format, "
        "stored as float8, and restored by a DequantizeLinear. The preview gives the bytes saved and the "
        "relative L2 error of each weight (from a sample of 262,144 elements in a larger one). Nothing is "
        "copied before export. The opset rises to 19 if it is lower.\n\n"
        "With --inputs, ONNX Runtime runs the model once, and the other operand of each product gets a "
        "QuantizeLinear and a DequantizeLinear scaled to the peak that it reached; larger values will be "
        "clipped. --peaks takes those figures from an earlier preview, and needs no runtime. A Sum of one "
        "operand on each side of a pair keeps ONNX Runtime 1.24 from taking it for integers; --standard "
        "leaves those out.\n\n"
        "It skips a weight that is not finite, is an input or an output too, or is also read by another "
        "kind of operator than these and a tied embedding's Gather.\n\n"
        "  mantissa apply encoder.onnx fp8-quantize --per-channel -o small.onnx",
    .params = params,
    .run = run,
};
