/* `quantize`: which weights it takes, and how each is laid out. */
#include "core/analysis/match.h"
#include "core/analysis/product.h"
#include "core/analysis/quant.h"
#include "core/base/progress.h"
#include "core/graph/order.h"
#include "core/graph/query.h"
#include "core/ops/traits.h"
#include "passes/rewrites/families.h"
#include "passes/rewrites/quantize/eligible.h"
#include "passes/rewrites/quantize/job.h"

#include <inttypes.h>

enum { SHORTEST_BLOCK = 16, LONGEST_BLOCK = 256 }; /* that ONNX Runtime's own operators are right with */

typedef struct {
    mt_quantize_job job;
    uint32_t block;
    bool zero_points;
    bool *decided; /* by value */
} quantizer;

bool mt_fuses_as_integers(const mt_quantize_job *job, const mt_node *product, const mt_value *weight)
{
    return job->format->element == MT_I8 && !job->standard && mt_args_has(job->rw->args, "--activations") &&
           mt_node_is(product, "MatMul") && product->inputs[1] == weight->id && weight->tensor->rank == 2 &&
           weight->tensor->dtype == MT_F32;
}

static bool suits_contrib(const quantizer *q, const mt_scheme *scheme)
{
    return !q->job.standard && scheme->format->element == MT_I4 && scheme->block &&
           !(scheme->block & (scheme->block - 1)) && scheme->weight->rank == 2 &&
           scheme->weight->dtype != MT_BF16;
}

/* Whether only MatMuls read it, as their second operand and the same way round. */
static bool suits_n_bits(const mt_graph *graph, const mt_value *read, const mt_weight_site *site)
{
    for (size_t i = 0; i < read->use_count; i++) {
        const mt_node *reader = mt_graph_node(graph, read->uses[i].node);
        const mt_value *turned = mt_node_is(reader, "Transpose") ? mt_node_output(graph, reader, 0) : NULL;
        if (turned ? !suits_n_bits(graph, turned, site)
                   : !mt_node_is(reader, "MatMul") || read->uses[i].slot != 1 ||
                         !mt_ids_contain(&site->products, reader->id) ||
                         mt_summed_axis(graph, reader, 1, 2) != site->scheme.summed)
            return false;
    }
    return true;
}

static bool does_more_than_gather_rows(const mt_node *reader, size_t slot)
{
    return slot || !mt_node_is(reader, "Gather") || mt_node_int(reader, "axis", 0);
}

/* ONNX Runtime may then fuse the layer into an integer kernel, and QLinearConv refuses zero points that
 * differ. */
static bool meets_codes(const mt_graph *graph, const mt_weight_site *site)
{
    for (size_t i = 0; i < site->products.count; i++) {
        const mt_node *product = mt_graph_node(graph, site->products.items[i]);
        if (mt_is_dequantize(mt_input_producer(graph, product, 1 - mt_weight_slot(graph, product))))
            return true;
    }
    return false;
}

/* NULL, or why the format does not suit the weight's shape. */
static const char *lay_out(const quantizer *q, const mt_value *weight, mt_weight_site *site)
{
    const mt_rewrite *rw = q->job.rw;
    mt_scheme *scheme = &site->scheme;
    uint32_t rank = weight->tensor->rank;
    const mt_node *first = site->products.count ? mt_graph_node(rw->graph, site->products.items[0]) : NULL;
    size_t slot = first ? mt_weight_slot(rw->graph, first) : 0;
    if (rank >= 2) {
        scheme->summed = first ? mt_summed_axis(rw->graph, first, slot, rank) : rank - 1;
        scheme->channel = first ? mt_channel_axis(rw->graph, first, slot, rank) : 0;
    }
    int64_t length = rank ? weight->tensor->dims[scheme->summed] : 1;
    if (length < q->block && scheme->format->kind == MT_FORMAT_BLOCKED)
        return mt_arena_printf(rw->scratch,
                               "its summed axis has %" PRId64 " elements, fewer than a block of %u", length,
                               q->block);
    scheme->block = length < q->block ? 0 : q->block;
    scheme->per_channel = !scheme->block && rank >= 2 && !mt_args_has(rw->args, "--per-tensor");
    for (size_t i = 0; i < site->products.count && !scheme->block && scheme->channel == 1; i++)
        scheme->seven_bits |=
            mt_fuses_as_integers(&q->job, mt_graph_node(rw->graph, site->products.items[i]), weight);
    scheme->zero_points = q->zero_points && (scheme->block || !meets_codes(rw->graph, site));
    if (suits_contrib(q, scheme)) {
        scheme->in_rows = suits_n_bits(rw->graph, weight, site);
        site->gathers_codes = !mt_first_reader(rw->graph, weight, does_more_than_gather_rows);
    }
    return mt_scheme_bytes(scheme) < mt_tensor_bytes(weight->tensor) ? NULL
                                                                     : "its scales would outweigh the saving";
}

static const char *scales_text(mt_arena *arena, const mt_scheme *scheme)
{
    if (scheme->block)
        return mt_arena_printf(arena, "blocks of %u on axis %u", scheme->block, scheme->summed);
    return scheme->per_channel
               ? mt_arena_printf(arena, "a scale for each channel on axis %u", scheme->channel)
               : "one scale";
}

static void decide_weight(quantizer *q, const mt_value *weight)
{
    mt_rewrite *rw = q->job.rw;
    if (!weight->tensor || !mt_is_compute_type(weight->tensor->dtype) || q->decided[weight->id])
        return;
    q->decided[weight->id] = true;
    mt_weight_site site = {weight->id,
                           {weight->tensor, q->job.format, .pow2 = mt_args_has(rw->args, "--pow2")},
                           mt_products_of(rw->scratch, rw->graph, weight),
                           mt_first_reader(rw->graph, weight, mt_looks_up) != NULL};
    const char *refusal = mt_quantize_refusal(rw->scratch, rw->graph, weight);
    if (!refusal && site.is_looked_up && !mt_args_has(rw->args, "--embeddings"))
        refusal = "it is an embedding table; --embeddings takes it";
    if (!refusal)
        refusal = lay_out(q, weight, &site);
    if (!refusal)
        refusal = mt_scheme_refusal(rw->scratch, &site.scheme);
    if (refusal)
        mt_skip_value(rw, weight, "%s", refusal);
    else if (mt_site_at_operand(rw, weight, site.products, "as %s %s (%s%s)", q->job.format->name,
                                mt_saving_text(rw->scratch, &site.scheme),
                                scales_text(rw->scratch, &site.scheme),
                                site.scheme.seven_bits    ? ", 7 bits"
                                : site.scheme.zero_points ? ", zero points"
                                                          : ""))
        mt_take_weight(&q->job, site);
}

static bool is_matrix(const mt_value *value)
{
    const mt_tensor *tensor = value ? value->tensor : NULL;
    unsigned long_axes = 0;
    for (uint32_t i = 0; tensor && i < tensor->rank; i++)
        long_axes += tensor->dims[i] > 1;
    return long_axes >= 2 && mt_is_compute_type(tensor->dtype);
}

static void decide_node(quantizer *q, const mt_node *node)
{
    mt_rewrite *rw = q->job.rw;
    if (mt_is_product(node)) {
        mt_skip_indirect_weight(rw, node);
        decide_weight(q, mt_product_operand(rw->graph, node, mt_weight_slot(rw->graph, node)));
    } else if (mt_looks_up(node, 0) && is_matrix(mt_node_input(rw->graph, node, 0))) {
        decide_weight(q, mt_node_input(rw->graph, node, 0));
    }
}

static void skip_other_matrices(const quantizer *q)
{
    mt_rewrite *rw = q->job.rw;
    MT_EACH_VALUE (value, rw->graph) {
        const mt_node *reader =
            !q->decided[value->id] && is_matrix(value) ? mt_first_reader(rw->graph, value, NULL) : NULL;
        if (reader && !mt_node_has(reader, MT_ON_CODES | MT_DEQUANTISES | MT_KEEPS_ORDER | MT_CASTS))
            mt_skip_value(rw, value, "%s reads it, and not as a weight that can be quantised",
                          mt_node_label(rw->scratch, rw->graph, reader));
    }
}

static mt_status check_options(const mt_args *args, const mt_format *format, mt_error *err)
{
    int64_t block = mt_args_int(args, "--block", format->block);
    bool has_inputs = mt_args_has(args, "--inputs"), is_fitted = mt_args_has(args, "--fitted");
    if (block != format->block && format->kind != MT_FORMAT_INTEGER)
        return mt_fail(err, MT_ERR_USAGE, "--block is for i8 and i4; %s has %s", format->name,
                       format->block ? "a block size of its own" : "a scale for each channel");
    if (block && (block < SHORTEST_BLOCK || block > LONGEST_BLOCK))
        return mt_fail(err, MT_ERR_USAGE, "--block takes %d to %d, or 0 for a scale for each channel",
                       SHORTEST_BLOCK, LONGEST_BLOCK);
    if (block && mt_args_has(args, "--per-tensor"))
        return mt_fail(err, MT_ERR_USAGE, "--per-tensor cannot go with blocks of %" PRId64, block);
    if (mt_args_has(args, "--pow2") && format->kind != MT_FORMAT_FLOAT8)
        return mt_fail(err, MT_ERR_USAGE, "--pow2 is for the float8 formats");
    if (mt_args_has(args, "--zero-points") && format->kind != MT_FORMAT_INTEGER)
        return mt_fail(err, MT_ERR_USAGE, "--zero-points is for i8 and i4");
    if (mt_args_has(args, "--zero-points") && mt_args_has(args, "--symmetric"))
        return mt_fail(err, MT_ERR_USAGE, "give --zero-points or --symmetric, not both");
    if (mt_args_has(args, "--zero-points") && mt_args_has(args, "--activations"))
        return mt_fail(err, MT_ERR_USAGE,
                       "--zero-points cannot go with --activations: integer products want symmetric weights");
    if (has_inputs && is_fitted)
        return mt_fail(err, MT_ERR_USAGE, "give --inputs or --fitted, not both");
    if (mt_args_has(args, "--samples") && !has_inputs && !is_fitted)
        return mt_fail(err, MT_ERR_USAGE, "--samples chooses among --inputs");
    if (!(mt_args_number(args, "--gptq-memory", 0) >= 0))
        return mt_fail(err, MT_ERR_USAGE, "--gptq-memory takes 0 or more megabytes");
    if (mt_args_has(args, "--activations") && format->block)
        return mt_fail(err, MT_ERR_USAGE,
                       "--activations is for i8 and the float8 formats; %s is for weights only",
                       format->name);
    if (mt_args_has(args, "--activations") && !has_inputs && !is_fitted)
        return mt_fail(err, MT_ERR_USAGE, "--activations needs --inputs, which set their scales");
    return MT_OK;
}

static bool is_fitted_to_inputs(const mt_args *args)
{
    return mt_args_has(args, "--inputs") || mt_args_has(args, "--fitted");
}

/* Whether the options leave it open. TensorRT refuses zero points, and integer products want none. */
static bool may_choose_zero_points(const mt_args *args, const mt_format *format)
{
    return format->kind == MT_FORMAT_INTEGER && !mt_args_has(args, "--symmetric") &&
           !mt_args_has(args, "--standard") && !mt_args_has(args, "--activations");
}

/* Those of i8 take no further bytes. A fitted i4 keeps to the size of ONNX Runtime's symmetric one. */
static bool wants_zero_points(const mt_args *args, const mt_format *format)
{
    return mt_args_has(args, "--zero-points") ||
           (may_choose_zero_points(args, format) && (format->element == MT_I8 || !is_fitted_to_inputs(args)));
}

static mt_status run(mt_rewrite *rw, mt_error *err)
{
    const mt_format *format = mt_format_parse(mt_args_text(rw->args, "--to"));
    MT_TRY(check_options(rw->args, format, err));
    quantizer q = {{rw, format, mt_args_has(rw->args, "--standard")},
                   (uint32_t)mt_args_int(rw->args, "--block", format->block),
                   wants_zero_points(rw->args, format),
                   MT_NEW_ARRAY(rw->scratch, bool, mt_graph_value_limit(rw->graph))};
    uint64_t visited = 0;
    MT_EACH_NODE (node, rw->graph) {
        mt_progress("Reading weights", visited++, mt_graph_node_count(rw->graph));
        decide_node(&q, node);
    }
    skip_other_matrices(&q);
    if (!q.job.weights.count)
        return MT_OK;
    mt_note_saving(&q.job);
    MT_TRY(mt_admit_sites(&q.job, err));
    if (is_fitted_to_inputs(rw->args))
        MT_TRY(mt_fit_sites(&q.job, err));
    if (!q.zero_points && may_choose_zero_points(rw->args, format))
        mt_rewrite_note(
            rw,
            "the weights are symmetric; --zero-points lowers the error, for half a byte beside each scale");
    mt_write_sites(&q.job);
    return MT_OK;
}

static const mt_param params[] = {
    {"--to", MT_ARG_CHOICE, "FORMAT", "the format", MT_SCALED_CHOICES, .required = true},
    {"--block", MT_ARG_INT, "N",
     "elements to a scale: 16 to 256, or 0 for a channel (default: 32 for i4, 0 for i8)"},
    {"--inputs", MT_ARG_PATH, "F", "sample inputs, to which scales and rounding are fitted"},
    {"--samples", MT_ARG_TEXT, "NAMES", "fit only to these files of the folder, with commas"},
    {"--activations", MT_ARG_FLAG, .help = "quantise what each weight is multiplied by too (i8 and float8)"},
    {"--embeddings", MT_ARG_FLAG, .help = "take the tables that Gather reads too"},
    {"--per-tensor", MT_ARG_FLAG, .help = "one scale for each weight, not one for each channel"},
    {"--symmetric", MT_ARG_FLAG, .help = "integer weights get no zero points"},
    {"--zero-points", MT_ARG_FLAG,
     .help = "give them zero points also with --standard, or in i4 with --inputs"},
    {"--pow2", MT_ARG_FLAG, .help = "float8 scales are powers of two"},
    {"--standard", MT_ARG_FLAG,
     .help = "write plain QuantizeLinear and DequantizeLinear, for other runtimes"},
    {"--gptq-memory", MT_ARG_NUMBER, "MB",
     "the most for GPTQ's sums; 0 turns it off (default: a quarter of all)"},
    {"--fitted", MT_ARG_PATH, "F", "what --inputs chose, as `recipe` saved it; needs no run"},
    {0},
};

const mt_pass mt_pass_quantize = {
    .name = "quantize",
    .summary = "Store weights as float8, i8, i4, MX or NVFP4, fitted to sample inputs if given",
    .help =
        "It takes the weights of MatMul, Gemm, Conv, ConvTranspose and ONNX Runtime's fused Attention, and "
        "gives "
        "the reason for each matrix that it skips. i8 and float8 have a scale for each output channel; the "
        "others "
        "have one for each block of the summed axis. An i4 MatMul becomes MatMulNBits; any other weight "
        "stands "
        "behind a DequantizeLinear, and the opset rises as far as that needs. A site is one weight, with the "
        "activations that meet it, so --only and --leave mix formats by layer.\n\n"
        "Integer weights get a zero point beside each scale. They are symmetric with --symmetric, --standard "
        "or "
        "--activations, and in i4 with --inputs. TensorRT takes only symmetric ones.\n\n"
        "Without inputs each number goes to its nearest level. With --inputs, ONNX Runtime runs the model; "
        "scales "
        "are then chosen by the importance of each input channel, and each rounding error is passed on to "
        "the "
        "numbers that are not yet rounded (GPTQ). That raises the error in the weights and lowers it in the "
        "outputs, so judge the result with `measure`, on other inputs.\n\n"
        "Float8, i8 and i4 results load in ONNX Runtime with default options. Its CPU has no kernels for "
        "mxfp8, "
        "mxfp4 and nvfp4.\n\n"
        "  mantissa apply encoder.onnx quantize --to i4 --inputs encoder-inputs.npz -o small.onnx",
    .params = params,
    .run = run,
};

static const mt_pass *const passes[] = {&mt_pass_quantize, &mt_pass_fp8_quantize, NULL};

const mt_pass_family mt_family_quantize = {.title = "Quantising", .passes = passes};
