/* fp8-requantize: stored float8 weights that lost numbers are made again from the wide model. */
#include "core/analysis/constant.h"
#include "core/analysis/quant.h"
#include "core/analysis/quant_data.h"
#include "core/base/text.h"
#include "core/diff/compare.h"
#include "core/diff/match.h"
#include "core/graph/query.h"
#include "core/graph/tensor_stats.h"
#include "core/onnx/onnx.h"
#include "passes/rewrites/float8/codes.h"
#include "passes/rewrites/float8/float8.h"
#include "passes/rewrites/float8/scaling.h"

#include <math.h>
#include <string.h>

enum { BLOCK = 1024, MOST_COMPARED = 1 << 18 };

/* Two roundings of one weight differ by a step here and there. Two weights differ by about 1.4. */
static const double most_disagreement = 0.2;

typedef struct {
    mt_rewrite *rw;
    const mt_graph *original;
    mt_match match;
    mt_lowering low;
} mender;

static const char *damage_of(const mt_tensor *codes, uint64_t slices)
{
    mt_range range = mt_tensor_range(codes);
    mt_code_census census = mt_count_codes(codes);
    double peak = mt_range_peak(&range);
    if (range.nan || range.inf)
        return "holds NaN or inf";
    if (mt_codes_pile_up(&census, slices))
        return "is clipped";
    return peak * MT_LEAST_HEADROOM <= mt_dtype_row(codes->dtype)->max ? "leaves its range unused" : NULL;
}

/* Whether the codes that survive are those that `wide` gives under the present scales. */
static bool came_from(mt_arena *arena, const mt_quant_data *data, const mt_tensor *wide)
{
    const mt_tensor *again = mt_tensor_derive(arena, wide, data->codes->dtype, &data->recipe);
    double miss = 0, norm = 0;
    for (uint64_t first = 0; first < wide->count && first < MOST_COMPARED; first += BLOCK) {
        size_t count = wide->count - first < BLOCK ? (size_t)(wide->count - first) : BLOCK;
        double have[BLOCK], want[BLOCK];
        mt_tensor_read(data->codes, first, count, MT_F64, have);
        mt_tensor_read(again, first, count, MT_F64, want);
        for (size_t i = 0; i < count; i++) {
            miss += isfinite(have[i]) ? (have[i] - want[i]) * (have[i] - want[i]) : 0;
            norm += isfinite(have[i]) ? want[i] * want[i] : 0;
        }
    }
    return miss <= most_disagreement * most_disagreement * norm;
}

static const char *readers_refusal(const mender *m, const mt_value *weight, const mt_quant *quant)
{
    const mt_graph *graph = m->rw->graph;
    if (!mt_value_constant(graph, weight) || weight->output_count)
        return "it is also an input or an output";
    if (quant->second_scale || !mt_is_compute_type(mt_value_dtype(quant->scale)))
        return "its scales are not plain floats";
    for (size_t i = 0; i < weight->use_count; i++) {
        const mt_node *reader = mt_graph_node(graph, weight->uses[i].node);
        mt_quant other;
        if (!mt_is_dequantize(reader) || !mt_quant_read_by(graph, reader, weight->uses[i].slot, &other) ||
            !other.wide || other.scale != quant->scale || other.axis != quant->axis)
            return mt_arena_printf(m->rw->scratch, "%s reads it too, and could not follow a new scale",
                                   mt_node_label(m->rw->scratch, graph, reader));
    }
    return NULL;
}

static const char *find_original(const mender *m, const mt_value *weight, const mt_quant_data *data,
                                 const mt_tensor **out)
{
    const mt_value *found = mt_graph_value(m->original, m->match.values.back[weight->id]);
    const mt_tensor *wide = *out = found ? found->tensor : NULL, *codes = data->codes;
    if (!wide || !mt_tensor_has_stats(wide) || !mt_is_compute_type(wide->dtype) || mt_tensor_verify(wide) ||
        wide->storage == MT_STORED_SPARSE)
        return "the original has no wide weight in its place";
    if (!mt_tensor_same_shape(wide, codes))
        return mt_arena_printf(m->rw->scratch, "the original's '%s' is %s", found->name,
                               mt_tensor_brief(m->rw->scratch, wide));
    if (!came_from(m->rw->scratch, data, wide))
        return mt_arena_printf(m->rw->scratch, "it was not made from the original's '%s'", found->name);
    return NULL;
}

/* The new codes are held in memory, so that the result does not depend on the original's file. */
static void replace(mender *m, const mt_value *weight, const mt_tensor *codes, const mt_quant *quant,
                    const float *scales)
{
    mt_arena *arena = mt_edit_arena(m->rw->edit);
    mt_tensor *held = mt_tensor_new(arena, codes->dtype, codes->rank, codes->dims);
    uint8_t *bytes = mt_arena_alloc(arena, (size_t)codes->count, 1);
    mt_tensor_read(codes, 0, (size_t)codes->count, codes->dtype, bytes);
    held->bytes = bytes;
    held->size = (size_t)codes->count;
    held->external = weight->tensor->external;
    mt_edit_set_tensor(m->rw->edit, weight->id, held);

    const mt_tensor *old = mt_constant_of(m->rw->graph, quant->scale, MT_COPIES | MT_OR_DEFAULT).tensor;
    const mt_tensor *fitted = mt_tensor_from(arena, old->dtype, old->rank, old->dims, MT_F32, scales);
    for (size_t i = 0; i < weight->use_count; i++)
        mt_give_scale(&m->low, mt_graph_node(m->rw->graph, weight->uses[i].node), MT_SCALE_SLOT, fitted);
}

static void mend(mender *m, const mt_value *weight)
{
    mt_rewrite *rw = m->rw;
    mt_quant quant;
    mt_quant_data data;
    if (!mt_quant_of_codes(rw->graph, weight, &quant) || mt_quant_read(rw->scratch, rw->graph, &quant, &data))
        return;
    const mt_slicing *slicing = &data.recipe.slicing;
    const char *damage = damage_of(data.codes, mt_slice_count(slicing));
    if (!damage)
        return;

    const mt_tensor *wide = NULL;
    float *scales = NULL;
    const char *refusal = readers_refusal(m, weight, &quant);
    if (!refusal)
        refusal = find_original(m, weight, &data, &wide);
    if (!refusal)
        refusal = mt_fit_scales(rw->scratch, wide, quant.element, mt_value_dtype(quant.scale), false, slicing,
                                &scales);
    if (refusal) {
        mt_skip_value(rw, weight, "%s", refusal);
        return;
    }
    const mt_tensor *codes = mt_quantized(rw->scratch, wide, quant.element, slicing, scales);
    if (!mt_tensor_compare(weight->tensor, codes).same &&
        mt_site_at_value(rw, weight, "'%s' %s; from the original, its error is %.1f%%", weight->name, damage,
                         100 * mt_quantized_error(rw->scratch, codes)))
        replace(m, weight, codes, &quant, scales);
}

static mt_status run(mt_rewrite *rw, mt_error *err)
{
    mender m = {rw, .low = mt_lowering_begin(rw->scratch, rw->edit)};
    MT_TRY(mt_onnx_open(mt_args_text(rw->args, "--from"), &m.original, err));
    mt_graph_owned_by(rw->scratch, m.original);
    m.match = mt_match_graphs(rw->scratch, m.original, rw->graph);
    MT_EACH_VALUE (value, rw->graph)
        if (value->tensor && mt_dtype_is_float8(value->tensor->dtype))
            mend(&m, value);
    return mt_files_intact(mt_graph_source(m.original)->files, err);
}

static const mt_param params[] = {
    {"--from", MT_ARG_PATH, "ORIGINAL", "the model before it was quantised", .required = true},
    {0},
};

const mt_pass mt_pass_fp8_requantize = {
    .name = "fp8-requantize",
    .summary = "Make damaged float8 weights again from the original model",
    .help = "A stored float8 weight that holds NaN or inf, is clipped, or uses less than a sixteenth of its "
            "format is quantised again from the original's wide weight, with scales that fit. Its format, "
            "its axis and its names stay, and sound weights are not touched.\n\n"
            "Weights are matched as `diff` matches them. One is skipped if its surviving codes did not come "
            "from its counterpart, if anything but a DequantizeLinear reads it, or if its scales are MX's or "
            "NVFP4's. The new codes are held in memory.\n\n"
            "  mantissa apply classifier-fp8.onnx fp8-requantize --from classifier.onnx -o mended.onnx",
    .params = params,
    .run = run,
};
