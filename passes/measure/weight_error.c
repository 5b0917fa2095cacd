#include "passes/measure/weight_error.h"

#include "core/graph/tensor_stats.h"
#include "core/ops/traits.h"
#include "passes/measure/trace.h"

#include <math.h>

/* A large weight is compared in short runs spread over it, which touches few of its pages. */
enum { RUN_LENGTH = 128, RUN_COUNT = 64 };

/* What a plain conversion was made from. */
static const mt_tensor *before_conversion(const mt_tensor *tensor)
{
    const mt_recipe *recipe = tensor->recipe;
    bool plain = !recipe || (!recipe->scales && !recipe->same_bits && recipe->ceiling == 0 &&
                             recipe->overflow == MT_OVERFLOW);
    bool narrowed = tensor->storage == MT_STORED_DERIVED && plain &&
                    mt_is_compute_type(tensor->source->dtype) &&
                    !mt_dtype_holds_all(tensor->dtype, tensor->source->dtype);
    return narrowed ? tensor->source : tensor;
}

static mt_error_sums compare(const mt_tensor *tensor, mt_dtype round_to, bool flushes,
                             const mt_tensor *reference)
{
    mt_error_sums sums = {0};
    uint64_t step = tensor->count <= MT_MOST_EXACT_ELEMENTS ? RUN_LENGTH : (tensor->count / RUN_COUNT) | 1;
    for (uint64_t first = 0; first < tensor->count; first += step) {
        double got[RUN_LENGTH], want[RUN_LENGTH];
        size_t length = tensor->count - first < RUN_LENGTH ? (size_t)(tensor->count - first) : RUN_LENGTH;
        if (round_to) {
            float rounded[RUN_LENGTH];
            mt_tensor_read(tensor, first, length, MT_F32, rounded);
            mt_round_floats(round_to, rounded, rounded, length, MT_OVERFLOW);
            if (flushes)
                mt_sum_kernels()->round(MT_IN_FLUSHED_F16, rounded, length);
            mt_convert(MT_F32, rounded, MT_F64, got, length, MT_OVERFLOW);
        } else {
            mt_tensor_read(tensor, first, length, MT_F64, got);
        }
        mt_tensor_read(reference, first, length, MT_F64, want);
        mt_error_add(&sums, got, want, length, 1);
    }
    return sums;
}

/* How many elements are not zero until they are rounded and flushed. */
static uint64_t count_flushed(const mt_tensor *tensor)
{
    uint64_t lost = 0;
    for (uint64_t first = 0; first < tensor->count; first += RUN_LENGTH) {
        float block[RUN_LENGTH];
        size_t length = tensor->count - first < RUN_LENGTH ? (size_t)(tensor->count - first) : RUN_LENGTH;
        mt_tensor_read(tensor, first, length, MT_F32, block);
        for (size_t i = 0; i < length; i++)
            lost += block[i] != 0 && mt_round_in(MT_IN_FLUSHED_F16, block[i]) == 0;
    }
    return lost;
}

/* The range and the counts that `before` has once it is rounded. */
static void describe_rounded(mt_measured *measured, const mt_tensor *before, const mt_stats *stats,
                             bool flushes)
{
    mt_dtype dtype = measured->rounded_to;
    if (dtype && (dtype != before->dtype || flushes)) {
        measured->loss = mt_tensor_loss(before, dtype);
        if (flushes)
            measured->loss.underflow = count_flushed(before);
        mt_error_sums sums = compare(before, dtype, flushes, before);
        measured->rounding_error = measured->loss.overflow ? INFINITY : mt_error_of(sums);
        measured->reference_rms = mt_reference_rms(sums);
    }
    bool keeps_inf = !dtype || mt_dtype_row(dtype)->has_inf;
    uint64_t infinite = stats->inf + measured->loss.overflow;
    measured->count = stats->count;
    measured->inf = keeps_inf ? infinite : 0;
    measured->nan = stats->nan + (keeps_inf ? 0 : infinite);
    measured->min = stats->min;
    measured->max = stats->max;
    if (measured->loss.overflow) {
        mt_scratch scratch;
        mt_stats rounded;
        mt_tensor_stats(mt_tensor_derive(mt_scratch_open(&scratch), before, dtype, NULL), &rounded);
        mt_scratch_close(&scratch);
        measured->min = rounded.min;
        measured->max = rounded.max;
    } else if (dtype && stats->min <= stats->max) {
        measured->min = mt_round(dtype, stats->min, MT_OVERFLOW);
        measured->max = mt_round(dtype, stats->max, MT_OVERFLOW);
    }
}

mt_measured mt_measure_weight(const mt_tensor *tensor, mt_dtype round_to, const mt_backend *backend,
                              const mt_tensor *reference, mt_stats *stats)
{
    const mt_tensor *before = before_conversion(tensor);
    mt_stats own, wanted;
    mt_tensor_stats(before, &own);
    if (stats)
        *stats = own;
    mt_measured measured = {.error = NAN, .reference_peak = NAN, .stats = stats};
    measured.rounded_to = round_to || before == tensor ? round_to : tensor->dtype;
    bool flushes =
        mt_backend_flushes(backend, round_to) && own.min_magnitude < mt_dtype_row(round_to)->min_normal;
    describe_rounded(&measured, before, &own, flushes);
    if (!reference || !mt_tensor_has_stats(reference) || reference->count != tensor->count)
        return measured;

    if (reference != before)
        mt_tensor_stats(reference, &wanted);
    else
        wanted = own;
    measured.reference_peak = mt_stats_peak(&wanted);
    bool untouched = reference == tensor && !flushes && (!round_to || round_to == tensor->dtype);
    bool broken = measured.nan + measured.inf > wanted.nan + wanted.inf;
    measured.exact = untouched || broken || tensor->count <= MT_MOST_EXACT_ELEMENTS;
    if (broken)
        measured.error = INFINITY;
    else if (reference == before)
        measured.error = measured.rounding_error;
    else
        measured.error = untouched ? 0 : mt_error_of(compare(tensor, round_to, flushes, reference));
    return measured;
}
