/* Floats of up to 32 bits are exact in f32, so they are scanned as blocks of that; f64 goes one by one. */
#include "core/numeric/scan.h"

#include "core/numeric/kernels.h"

#include <assert.h>
#include <float.h>
#include <math.h>

enum {
    LAST_BIN = 254,
    NO_BIN = 255,
    MOST_TALLIED_BINS = 40, /* for a block that spans more, counting element by element is quicker */
};

static const uint8_t *block_at(mt_dtype dtype, const void *elements, size_t first)
{
    return (const uint8_t *)elements + first / 8 * mt_dtype_row(dtype)->bits;
}

/* The block as f32: itself, or `buffer`. */
static const void *as_floats(mt_dtype dtype, const void *block, size_t count, float *buffer)
{
    if (dtype == MT_F32)
        return block;
    mt_convert(dtype, block, MT_F32, buffer, count, MT_OVERFLOW);
    return buffer;
}

static double double_at(const void *elements, size_t index)
{
    double value;
    memcpy(&value, (const uint8_t *)elements + index * sizeof value, sizeof value);
    return value;
}

/* ---- Ranges and histograms */

mt_range mt_range_empty(void)
{
    return (mt_range){.min = INFINITY, .max = -INFINITY, .min_magnitude = INFINITY};
}

static void stretch(mt_range *range, double min, double max, double min_magnitude)
{
    /* Adding zero turns -0 into 0, so that the result does not depend on which came first. */
    if (min < range->min)
        range->min = min + 0.0;
    if (max > range->max)
        range->max = max + 0.0;
    if (min_magnitude < range->min_magnitude)
        range->min_magnitude = min_magnitude;
}

/* Returns whether the value belongs in the histogram. */
static bool add_one(mt_range *range, double value)
{
    if (!isfinite(value)) {
        range->nan += isnan(value) != 0;
        range->inf += isinf(value) != 0;
        return false;
    }
    range->zero += value == 0;
    stretch(range, value, value, value == 0 ? INFINITY : fabs(value));
    return value != 0;
}

static unsigned bin_of(double magnitude)
{
    int exponent;
    bool power_of_two = frexp(magnitude, &exponent) == 0.5;
    int bin = exponent - 1 - power_of_two + MT_HISTOGRAM_BIAS;
    return bin < 0 ? 0 : bin > LAST_BIN ? LAST_BIN : (unsigned)bin;
}

static void add_doubles(mt_range *range, uint64_t *histogram, const void *elements, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        double value = double_at(elements, i);
        if (add_one(range, value) && histogram)
            histogram[bin_of(fabs(value))]++;
    }
}

static void add_bins(uint64_t *histogram, uint8_t *bins, size_t count, unsigned first, unsigned last,
                     const void *floats)
{
    if (count >= MT_BLOCK / 4 && last - first < MOST_TALLIED_BINS) {
        memset(bins + count, NO_BIN, MT_BLOCK - count);
        mt_kernels()->tally(bins, first, last, histogram, (uintptr_t)floats + count * sizeof(float));
        return;
    }
    for (size_t i = 0; i < count; i++)
        histogram[bins[i]]++;
    histogram[NO_BIN] = 0;
}

/* Counts the NaN and inf of a block, and packs the others into `finite`. Gives how many those are. */
static size_t sift(mt_range *range, const void *floats, size_t count, uint32_t *finite)
{
    size_t kept = 0, nan = 0;
    for (size_t i = 0; i < count; i++) {
        uint32_t bits = finite[kept] = (uint32_t)mt_load(floats, i, sizeof bits);
        kept += (bits & MT_F32_MAGNITUDE) < MT_F32_INF;
        nan += (bits & MT_F32_MAGNITUDE) > MT_F32_INF;
    }
    range->nan += nan;
    range->inf += count - kept - nan;
    return kept;
}

static void add_floats(mt_range *range, uint64_t *histogram, const void *floats, size_t count)
{
    uint8_t bins[MT_BLOCK];
    mt_extremes found = mt_kernels()->survey(floats, count, bins);
    bool any_positive = found.signed_max >= 0, any_negative = found.unsigned_max > MT_F32_MAGNITUDE;
    uint32_t above = any_positive ? (uint32_t)found.signed_max : 0;
    uint32_t below = any_negative ? found.unsigned_max & MT_F32_MAGNITUDE : 0;
    uint32_t peak = above > below ? above : below;

    if (peak >= MT_F32_INF) {
        uint32_t finite[MT_BLOCK];
        size_t kept = sift(range, floats, count, finite);
        if (kept)
            add_floats(range, histogram, finite, kept);
        return;
    }

    double least = peak ? mt_bits_float(found.below_least + 1) : INFINITY;
    double nearest_zero = found.zeros ? 0 : least;
    range->zero += found.zeros;
    stretch(range, any_negative ? -mt_bits_float(below) : nearest_zero,
            any_positive ? mt_bits_float(above) : -nearest_zero, least);
    if (histogram && peak)
        add_bins(histogram, bins, count, found.below_least >> MT_F32_MANTISSA, (peak - 1) >> MT_F32_MANTISSA,
                 floats);
}

static void add_elements(mt_range *range, uint64_t *histogram, mt_dtype dtype, const void *elements,
                         size_t count)
{
    range->count += count;
    if (dtype == MT_F64) {
        add_doubles(range, histogram, elements, count);
        return;
    }
    float buffer[MT_BLOCK];
    for (size_t done = 0; done < count; done += MT_BLOCK) {
        size_t length = mt_block_length(count, done);
        add_floats(range, histogram, as_floats(dtype, block_at(dtype, elements, done), length, buffer),
                   length);
    }
}

void mt_range_add(mt_range *range, mt_dtype dtype, const void *elements, size_t count)
{
    add_elements(range, NULL, dtype, elements, count);
}

void mt_range_merge(mt_range *into, const mt_range *from)
{
    into->count += from->count;
    into->nan += from->nan;
    into->inf += from->inf;
    into->zero += from->zero;
    stretch(into, from->min, from->max, from->min_magnitude);
}

double mt_range_peak(const mt_range *range)
{
    return range->min > range->max ? 0 : fmax(fabs(range->min), fabs(range->max));
}

double mt_damage(uint64_t count, uint64_t nonfinite, mt_loss loss)
{
    double whole = fmax((double)count, 1);
    if (nonfinite)
        return 4 + (double)nonfinite / whole;
    return loss.overflow ? 2 + (double)loss.overflow / whole : (double)loss.underflow / whole;
}

mt_range mt_stats_range(const mt_stats *stats)
{
    return (mt_range){stats->count, stats->nan, stats->inf,          stats->zero,
                      stats->min,   stats->max, stats->min_magnitude};
}

void mt_stats_set_range(mt_stats *stats, const mt_range *range)
{
    stats->count = range->count;
    stats->nan = range->nan;
    stats->inf = range->inf;
    stats->zero = range->zero;
    stats->min = range->min;
    stats->max = range->max;
    stats->min_magnitude = range->min_magnitude;
}

void mt_stats_init(mt_stats *stats)
{
    *stats = (mt_stats){.min = INFINITY, .max = -INFINITY, .min_magnitude = INFINITY};
}

void mt_stats_add(mt_stats *stats, mt_dtype dtype, const void *elements, size_t count)
{
    mt_range range = mt_stats_range(stats);
    add_elements(&range, stats->histogram, dtype, elements, count);
    mt_stats_set_range(stats, &range);
}

void mt_stats_merge(mt_stats *into, const mt_stats *from)
{
    mt_range range = mt_stats_range(into), other = mt_stats_range(from);
    mt_range_merge(&range, &other);
    mt_stats_set_range(into, &range);
    for (size_t bin = 0; bin < MT_HISTOGRAM_BINS; bin++)
        into->histogram[bin] += from->histogram[bin];
}

double mt_stats_peak(const mt_stats *stats)
{
    mt_range range = mt_stats_range(stats);
    return mt_range_peak(&range);
}

/* ---- Loss */

/* The bits of the least f32 that overflows `target`, which must be narrower. */
static uint32_t first_overflowing(mt_dtype target)
{
    const mt_dtype_info *row = mt_dtype_row(target);
    uint32_t tie = mt_float_bits((float)row->max) + (1U << (MT_F32_MANTISSA - 1 - row->mantissa_bits));
    return tie + !mt_overflows(target, mt_bits_float(tie));
}

void mt_loss_add(mt_loss *loss, mt_dtype target, mt_dtype dtype, const void *elements, size_t count)
{
    if (dtype == MT_F64) {
        for (size_t i = 0; i < count; i++) {
            loss->overflow += mt_overflows(target, double_at(elements, i));
            loss->underflow += mt_underflows(target, double_at(elements, i));
        }
        return;
    }
    if (mt_dtype_row(target)->bits >= 32)
        return;

    uint32_t too_large = first_overflowing(target);
    uint32_t too_small =
        target == MT_E8M0 ? 0 : mt_float_bits((float)(mt_dtype_row(target)->min_positive / 2));
    float buffer[MT_BLOCK];
    for (size_t done = 0; done < count; done += MT_BLOCK) {
        size_t length = mt_block_length(count, done);
        const void *floats = as_floats(dtype, block_at(dtype, elements, done), length, buffer);
        loss->overflow += mt_kernels()->count_between(floats, length, too_large, MT_F32_INF - 1);
        loss->underflow += mt_kernels()->count_between(floats, length, 1, too_small);
    }
}

bool mt_stats_loss(const mt_stats *stats, mt_dtype target, mt_loss *out)
{
    *out = (mt_loss){0};
    if (mt_overflows(target, stats->min_magnitude))
        out->overflow = stats->count - stats->nan - stats->inf - stats->zero;
    else if (mt_overflows(target, mt_stats_peak(stats)))
        return false;
    if (!mt_underflows(target, stats->min_magnitude))
        return true;

    /* Underflow ends at a power of two, as the bins do. */
    double edge = mt_dtype_row(target)->min_positive / 2;
    if (edge < FLT_MIN)
        return false;
    for (unsigned bin = 0, last = bin_of(edge); bin <= last; bin++)
        out->underflow += stats->histogram[bin];
    return true;
}

/* ---- Rounding error */

static void add_square(mt_squares *squares, double value, double rounded, double per_unit)
{
    if (!isfinite(value))
        return;
    double signal = value * per_unit, error = (rounded - value) * per_unit;
    squares->signal += signal * signal;
    squares->error += error * error;
}

static void add_float_squares(mt_squares *squares, mt_encoding encoding, double per_unit, const void *floats,
                              size_t count)
{
    double up = ldexp(1, encoding.log2_scale), down = ldexp(1, -encoding.log2_scale);
    float rounded[MT_BLOCK];
    for (size_t i = 0; i < count; i++)
        rounded[i] = (float)(mt_float_at(floats, i) * up);
    mt_round_floats(encoding.target, rounded, rounded, count, MT_SATURATE);

    mt_squares sums = {0};
    for (size_t i = 0; i < count; i++)
        add_square(&sums, mt_float_at(floats, i), rounded[i] * down, per_unit);
    squares->signal += sums.signal;
    squares->error += sums.error;
}

void mt_squares_add(mt_squares *squares, mt_encoding encoding, double unit, mt_dtype dtype,
                    const void *elements, size_t count)
{
    assert(unit >= DBL_MIN);
    if (dtype == MT_F64 || encoding.target == MT_F64) {
        double values[MT_BLOCK];
        for (size_t done = 0; done < count; done += MT_BLOCK) {
            size_t length = mt_block_length(count, done);
            mt_convert(dtype, block_at(dtype, elements, done), MT_F64, values, length, MT_OVERFLOW);
            for (size_t i = 0; i < length; i++) {
                double rounded =
                    mt_round(encoding.target, ldexp(values[i], encoding.log2_scale), MT_SATURATE);
                add_square(squares, values[i], ldexp(rounded, -encoding.log2_scale), 1 / unit);
            }
        }
        return;
    }
    float buffer[MT_BLOCK];
    for (size_t done = 0; done < count; done += MT_BLOCK) {
        size_t length = mt_block_length(count, done);
        add_float_squares(squares, encoding, 1 / unit,
                          as_floats(dtype, block_at(dtype, elements, done), length, buffer), length);
    }
}
