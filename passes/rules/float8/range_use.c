/* How a weight uses its float8 format: clipped at the top, or starved at the bottom. */
#include "core/analysis/quant.h"
#include "core/analysis/quant_data.h"
#include "core/base/text.h"
#include "core/graph/order.h"
#include "core/graph/query.h"
#include "core/graph/tensor_stats.h"
#include "core/infer/popart.h"
#include "core/ops/domains.h"
#include "passes/rewrites/float8/codes.h"
#include "passes/rewrites/float8/dialects.h"
#include "passes/rewrites/float8/rescale.h"
#include "passes/rules/float8/rules.h"

#include <math.h>

enum { NOTABLE_HEADROOM = 64, NOTABLE_COUNT = 16 };
static const double least_clipped_share = 0.001, least_subnormal_share = 0.1;

/* A weight in float8: stored so, or converted by a node with a constant scale or none. */
typedef struct {
    const mt_value *weight;
    const mt_node *converter; /* NULL if it is stored so */
    const mt_value *scale;    /* the converter's, or NULL */
    mt_dtype format;
    mt_code_census census; /* of a converter's result without saturation, so what is clipped is not finite */
    mt_stats stats;        /* of the weight as stored */
    double peak;           /* in the format's units */
} coded_weight;

static bool is_sound(const mt_tensor *tensor, mt_stats *stats)
{
    if (!tensor || !mt_tensor_has_stats(tensor) || tensor->storage == MT_STORED_SPARSE || !tensor->count)
        return false;
    mt_tensor_stats(tensor, stats);
    return !stats->nan && !stats->inf;
}

static bool find_stored(const mt_lint *lint, const mt_value *value, coded_weight *c)
{
    if (!value->tensor || !mt_dtype_is_float8(value->tensor->dtype) || !is_sound(value->tensor, &c->stats) ||
        mt_first_reader(lint->graph, value, mt_takes_zero_point))
        return false;
    c->weight = value;
    c->converter = NULL;
    c->scale = NULL;
    c->format = value->tensor->dtype;
    c->census = mt_count_codes(value->tensor);
    c->peak = mt_stats_peak(&c->stats);
    return true;
}

/* How the node scales its input. False unless that is constant, sound, and for the tensor or an axis. */
static bool read_divisors(const mt_lint *lint, mt_arena *arena, const mt_node *node, const mt_tensor *data,
                          mt_recipe *out, double *largest)
{
    mt_quant quant;
    *out = (mt_recipe){.scales = mt_tensor_scalar(arena, MT_F32, 1)};
    if (mt_quant_at(lint->graph, node, 0, &quant)) {
        const mt_tensor *scale = mt_lint_constant_scale(lint, node);
        if (!scale || quant.block ||
            mt_quant_recipe(arena, lint->graph, &quant, data->rank, data->dims, out) ||
            (quant.scale_kind == MT_SCALE_LOG2 && !mt_log2_scale_fits(mt_tensor_at(scale, 0))))
            return false;
    }
    out->overflow = MT_OVERFLOW;
    mt_stats stats;
    if (!is_sound(out->scales, &stats))
        return false;
    *largest = stats.max;
    return stats.min > 0;
}

static bool find_converted(const mt_lint *lint, const mt_node *node, coded_weight *c)
{
    c->format = mt_coded_format(lint->graph, node);
    if (!c->format)
        return false;
    c->converter = node;
    c->weight = mt_node_input(lint->graph, node, 0);
    c->scale = mt_node_input(lint->graph, node, MT_SCALE_SLOT);
    const mt_tensor *data = mt_value_constant(lint->graph, c->weight);
    if (!is_sound(data, &c->stats) || mt_dtype_holds_all(c->format, data->dtype))
        return false;

    mt_scratch scratch;
    mt_arena *arena = mt_scratch_open(&scratch);
    mt_recipe recipe;
    double largest;
    bool found = read_divisors(lint, arena, node, data, &recipe, &largest);
    if (found) {
        c->census = mt_count_codes(mt_tensor_derive(arena, data, c->format, &recipe));
        c->peak = fmax(c->census.peak, mt_stats_peak(&c->stats) / largest); /* the sample may miss the peak */
    }
    mt_scratch_close(&scratch);
    return found;
}

/* While the wide weight is in the file, a better scale repairs the damage. */
static mt_finding *report_use(mt_lint *lint, const coded_weight *c, const char *damage)
{
    if (!c->converter)
        return mt_report(lint, NULL, c->weight, "'%s': %s; '" MT_REQUANTIZE "' makes it again",
                         c->weight->name, damage);
    const char *scale = c->scale ? mt_arena_printf(lint->arena, "under the scale '%s' of", c->scale->name)
                                 : "with no scale in";
    mt_finding *finding = mt_report(lint, c->converter, c->weight, "'%s' %s %s: %s", c->weight->name, scale,
                                    mt_node_label(lint->arena, lint->graph, c->converter), damage);
    if (mt_can_refit_scale(lint->graph, c->converter))
        finding->fix = MT_RESCALE;
    return finding;
}

static double percent(uint64_t part, uint64_t whole)
{
    return 100 * (double)part / (double)whole;
}

/* NULL unless the node is a quantiser or its inverse, and they are in the file. */
static const mt_tensor *scales_of(const mt_lint *lint, const mt_node *node)
{
    if (!mt_is_dequantize(node) && !mt_is_quantize(node))
        return NULL;
    const mt_value *scale = mt_node_input(lint->graph, node, MT_SCALE_SLOT);
    return scale && scale->tensor ? scale->tensor : mt_lint_constant_scale(lint, node);
}

/* How many scales a stored weight has. Where no reader shows that, as many as it could have on one axis. */
static uint64_t slices_of(const mt_lint *lint, const mt_value *weight)
{
    const mt_node *reader = mt_first_reader(lint->graph, weight, NULL);
    if (reader && (mt_scaled_slot(reader) >= 0 || mt_node_is_in(reader, MT_MICROSOFT, "GemmFloat8")))
        return 1;
    const mt_tensor *scales = scales_of(lint, reader);
    if (scales)
        return scales->count;
    uint64_t longest = 1;
    for (uint32_t i = 0; weight->tensor->rank > 1 && i < weight->tensor->rank; i++)
        if ((uint64_t)weight->tensor->dims[i] > longest)
            longest = (uint64_t)weight->tensor->dims[i];
    return longest;
}

static void check_stored_saturation(mt_lint *lint, const mt_value *value)
{
    coded_weight c;
    if (find_stored(lint, value, &c) && mt_codes_pile_up(&c.census, slices_of(lint, value)))
        report_use(lint, &c,
                   mt_arena_printf(lint->arena,
                                   "%.3g%% of its elements sit at %s's limit of %s, so they were clipped",
                                   percent(c.census.at_max, c.census.seen), mt_dtype_name(c.format),
                                   mt_number_text(c.peak).chars));
}

static void check_converted_saturation(mt_lint *lint, const mt_node *node)
{
    coded_weight c;
    if (!find_converted(lint, node, &c))
        return;
    double max = mt_dtype_row(c.format)->max;
    if ((double)c.census.not_finite >= least_clipped_share * (double)c.census.seen || c.peak >= 2 * max)
        report_use(lint, &c,
                   mt_arena_printf(lint->arena, "%.3g%% of its elements, up to %s, overflow %s's limit of %s",
                                   percent(c.census.not_finite, c.census.seen),
                                   mt_number_text(fmax(c.peak, max)).chars, mt_dtype_name(c.format),
                                   mt_number_text(max).chars));
}

/* Whether the scale could go no lower without turning subnormal itself, as happens in f16. */
static bool scale_is_least(const mt_lint *lint, const coded_weight *c)
{
    const mt_node *reader = c->converter ? c->converter : mt_first_reader(lint->graph, c->weight, NULL);
    const mt_tensor *scales = scales_of(lint, reader);
    mt_stats stats;
    return is_sound(scales, &stats) && stats.min <= mt_dtype_row(scales->dtype)->min_normal;
}

/* Unused range costs a float format little until elements fall among the subnormals: till then it is a note.
 */
static void judge_headroom(mt_lint *lint, const coded_weight *c)
{
    const mt_dtype_info *format = mt_dtype_row(c->format);
    if (c->peak == 0 || c->census.not_finite)
        return;
    double true_zeros = (double)c->stats.zero * c->census.coverage;
    double nonzero = fmax(1, (double)c->census.seen - true_zeros);
    double starved = (double)c->census.subnormal + (c->converter ? (double)c->census.zero - true_zeros : 0);
    double unused = format->max / c->peak;
    bool harmful = unused >= MT_LEAST_HEADROOM && starved >= 2 && starved >= least_subnormal_share * nonzero;
    bool notable = unused >= NOTABLE_HEADROOM && nonzero >= NOTABLE_COUNT;
    if ((!harmful && !notable) || scale_is_least(lint, c))
        return;
    const char *damage = mt_arena_printf(
        lint->arena,
        "it peaks at %s of %s's %s, leaving a factor of 2^%d unused, and %.3g%% of its "
        "non-zero elements are below %s, where digits are lost",
        mt_number_text(c->peak).chars, format->name, mt_number_text(format->max).chars, ilogb(unused),
        fmin(100, fmax(0, 100 * starved / nonzero)), mt_number_text(format->min_normal).chars);
    report_use(lint, c, damage)->severity = harmful ? MT_WARNING : MT_NOTE;
}

static void check_stored_headroom(mt_lint *lint, const mt_value *value)
{
    coded_weight c;
    if (find_stored(lint, value, &c))
        judge_headroom(lint, &c);
}

static void check_converted_headroom(mt_lint *lint, const mt_node *node)
{
    coded_weight c;
    if (find_converted(lint, node, &c))
        judge_headroom(lint, &c);
}

const mt_rule mt_rule_fp8_saturated = {
    .id = "fp8-saturated",
    .severity = MT_WARNING,
    .summary = "A float8 weight is clipped at its format's limit",
    .help =
        "A scale that is too small pushes large elements past the format's limit, where they all become the "
        "same number. In a stored weight that shows as a pile at the largest code: 1% of the elements or "
        "more, beyond the one that each scale puts there. For a wide weight that a node quantises, the "
        "rule counts what overflows, and fires from 0.1%, or when the peak is twice the limit. Shares in "
        "a weight of over 262,144 elements come from a sample.\n\n"
        "Example: weights up to 3 under a scale of 0.001 reach 3000, and e4m3fn ends at 448.\n\n"
        "Where the wide weight is in the file, fp8-rescale sets a scale that fits. Otherwise the numbers are "
        "lost: '" MT_REQUANTIZE "' takes them from the wide model.",
    .scans_weights = true,
    .check_node = check_converted_saturation,
    .check_value = check_stored_saturation,
};

const mt_rule mt_rule_fp8_headroom = {
    .id = "fp8-headroom",
    .severity = MT_WARNING,
    .summary = "A float8 weight leaves the top of its range unused, and loses digits at the bottom",
    .help =
        "A scale that is too large, or none, leaves small elements among the subnormals, where they keep "
        "one or two bits or become 0. The rule fires when the peak is at most a sixteenth of the limit "
        "and a tenth of the non-zero elements are subnormal. With fewer of those it is a note, from a "
        "sixty-fourth of the limit down, for a weight of 16 elements or more.\n\n"
        "Example: weights near 0.02 cast to e4m3fn without a scale; its normal numbers start at 0.0156.\n\n"
        "Where the wide weight is in the file, fp8-rescale sets a scale that fits. Otherwise the digits are "
        "lost: '" MT_REQUANTIZE "' takes them from the wide model.",
    .scans_weights = true,
    .check_node = check_converted_headroom,
    .check_value = check_stored_headroom,
};
