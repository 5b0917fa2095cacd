#include "passes/rewrites/float8/codes.h"

#include "core/base/parallel.h"
#include "core/base/text.h"
#include "core/graph/tensor_stats.h"

#include <math.h>

enum { BLOCK = 2048, SAMPLE_BLOCKS = 128, BLOCKS_PER_JOB = 256, CODES = 256 };
enum { LEAST_PILE = 3 };
static const double least_pile_share = 0.01;

static uint64_t block_count(const mt_tensor *tensor)
{
    return tensor->count / BLOCK + (tensor->count % BLOCK != 0);
}

static size_t block_length(const mt_tensor *tensor, uint64_t first)
{
    return tensor->count - first < BLOCK ? (size_t)(tensor->count - first) : BLOCK;
}

/* Where the sample's block `index` starts. False past the last. */
static bool sample_block(const mt_tensor *tensor, uint64_t index, uint64_t *first)
{
    uint64_t blocks = block_count(tensor), taken = blocks < SAMPLE_BLOCKS ? blocks : SAMPLE_BLOCKS;
    if (index >= taken)
        return false;
    *first = index * blocks / taken * BLOCK;
    return true;
}

static void classify(mt_code_census *census, const mt_dtype_info *format, double magnitude, uint64_t count)
{
    double below_max = format->max - ldexp(1, ilogb(format->max) - format->mantissa_bits);
    census->seen += count;
    if (!isfinite(magnitude)) {
        census->not_finite += count;
        return;
    }
    census->peak = fmax(census->peak, magnitude);
    if (magnitude == 0)
        census->zero += count;
    else if (magnitude < format->min_normal)
        census->subnormal += count;
    else if (magnitude == format->max)
        census->at_max += count;
    else if (magnitude == below_max)
        census->below_max += count;
}

mt_code_census mt_count_codes(const mt_tensor *tensor)
{
    uint32_t counts[CODES] = {0};
    uint8_t buffer[BLOCK];
    for (uint64_t index = 0, first; sample_block(tensor, index, &first); index++) {
        size_t length = block_length(tensor, first);
        const uint8_t *codes = mt_tensor_view(tensor, first, length, buffer);
        for (size_t i = 0; i < length; i++)
            counts[codes[i]]++;
    }

    mt_code_census census = {0};
    for (unsigned code = 0; code < CODES; code++) {
        if (!counts[code])
            continue;
        double number;
        mt_convert(tensor->dtype, &(uint8_t){(uint8_t)code}, MT_F64, &number, 1, MT_OVERFLOW);
        classify(&census, mt_dtype_row(tensor->dtype), fabs(number), counts[code]);
    }
    census.coverage = tensor->count ? (double)census.seen / (double)tensor->count : 1;
    return census;
}

bool mt_codes_pile_up(const mt_code_census *census, uint64_t slices)
{
    double excess = (double)census->at_max - (double)slices * census->coverage;
    double by_chance = (double)census->below_max + 3 * sqrt((double)census->below_max);
    return excess >= LEAST_PILE && excess >= least_pile_share * (double)census->seen && excess > by_chance;
}

double mt_scale_for(double peak, mt_dtype format, mt_dtype scale_type, bool pow2)
{
    if (peak == 0)
        return 1;
    double scale = peak / mt_dtype_row(format)->max;
    int exponent;
    if (pow2 && frexp(scale, &exponent) != 0.5)
        scale = ldexp(1, exponent);
    return fmax(mt_round(scale_type, scale, MT_SATURATE), mt_dtype_row(scale_type)->min_normal);
}

bool mt_scales_agree(double scale, double other)
{
    return fabs(other / scale - 1) <= 0.01;
}

/* The bits of a float's magnitude order as it does, with inf and NaN on top. */
typedef union {
    float number;
    uint32_t bits;
} magnitude;

typedef struct {
    const mt_tensor *tensor;
    const mt_slicing *slicing;
    uint32_t *peaks; /* a row for each worker, with each slice's of either sign */
} peak_scan;

static void scan_peaks(void *context, size_t job, unsigned worker)
{
    const peak_scan *scan = context;
    uint32_t *peaks = scan->peaks + 2 * (size_t)worker * mt_slice_count(scan->slicing);
    uint64_t first = (uint64_t)job * BLOCKS_PER_JOB * BLOCK;
    magnitude block[BLOCK];
    for (size_t n = 0; n < BLOCKS_PER_JOB && first < scan->tensor->count; n++, first += BLOCK) {
        size_t length = block_length(scan->tensor, first);
        mt_tensor_read(scan->tensor, first, length, MT_F32, block);
        for (size_t done = 0; done < length;) {
            mt_slice_run run = mt_slice_run_at(scan->slicing, first + done, length - done);
            for (size_t i = 0; i < run.length; i++, done++) {
                uint32_t bits = block[done].bits & INT32_MAX;
                uint32_t *peak = &peaks[2 * (run.slice + (run.shared ? 0 : i)) + (block[done].bits >> 31)];
                *peak = bits > *peak ? bits : *peak;
            }
        }
    }
}

static float further(float reach, uint32_t bits)
{
    float peak = (magnitude){.bits = bits}.number;
    return fmaxf(reach, isnan(peak) ? INFINITY : peak);
}

const mt_reach *mt_slice_reaches(mt_arena *arena, const mt_tensor *tensor, const mt_slicing *slicing)
{
    size_t slices = (size_t)mt_slice_count(slicing), workers = mt_worker_count();
    mt_reach *reaches = MT_NEW_ARRAY(arena, mt_reach, slices);
    mt_scratch scratch;
    peak_scan scan = {tensor, slicing,
                      mt_arena_alloc(mt_scratch_open(&scratch), slices, 2 * workers * sizeof(uint32_t))};
    mt_parallel("Finding channel peaks",
                (size_t)((block_count(tensor) + BLOCKS_PER_JOB - 1) / BLOCKS_PER_JOB), scan_peaks, &scan);
    for (size_t i = 0; i < workers * slices; i++) {
        mt_reach *reach = &reaches[i % slices];
        *reach = (mt_reach){further(reach->above, scan.peaks[2 * i]),
                            further(reach->below, scan.peaks[2 * i + 1])};
    }
    mt_scratch_close(&scratch);
    return reaches;
}

const float *mt_slice_peaks(mt_arena *arena, const mt_tensor *tensor, const mt_slicing *slicing)
{
    size_t slices = (size_t)mt_slice_count(slicing);
    float *peaks = MT_NEW_ARRAY(arena, float, slices);
    if (slices == 1) { /* the statistics are kept, and often there already */
        mt_stats stats;
        mt_tensor_stats(tensor, &stats);
        peaks[0] = stats.nan || stats.inf ? INFINITY : (float)mt_stats_peak(&stats);
        return peaks;
    }
    mt_scratch scratch;
    const mt_reach *reaches = mt_slice_reaches(mt_scratch_open(&scratch), tensor, slicing);
    for (size_t slice = 0; slice < slices; slice++)
        peaks[slice] = fmaxf(reaches[slice].above, reaches[slice].below);
    mt_scratch_close(&scratch);
    return peaks;
}

bool mt_comes_back_infinite(double peak, double scale, mt_dtype format, mt_dtype dtype)
{
    return !isfinite(mt_round(dtype, mt_round(format, peak / scale, MT_SATURATE) * scale, MT_OVERFLOW));
}

const mt_tensor *mt_quantized(mt_arena *arena, const mt_tensor *weight, mt_dtype format,
                              const mt_slicing *slicing, const float *scales)
{
    int64_t count = (int64_t)mt_slice_count(slicing);
    mt_recipe recipe = {MT_SATURATE, .scales = mt_tensor_from(arena, MT_F32, 1, &count, MT_F32, scales),
                        .slicing = *slicing};
    return mt_tensor_derive(arena, weight, format, &recipe);
}

const char *mt_fit_scales(mt_arena *arena, const mt_tensor *weight, mt_dtype format, mt_dtype scale_type,
                          bool pow2, const mt_slicing *slicing, float **out)
{
    size_t count = (size_t)mt_slice_count(slicing);
    float *scales = *out = MT_NEW_ARRAY(arena, float, count);
    const float *peaks = mt_slice_peaks(arena, weight, slicing);
    for (size_t i = 0; i < count; i++) {
        if (!isfinite(peaks[i]))
            return "it holds NaN or inf";
        scales[i] = (float)mt_scale_for(peaks[i], format, scale_type, pow2);
        if (mt_comes_back_infinite(peaks[i], scales[i], format, scale_type))
            return mt_arena_printf(arena, "%s would round past the largest %s",
                                   mt_number_text(peaks[i]).chars, mt_dtype_name(scale_type));
    }

    /* A weight of few distinct values, all ones say, would look clipped to anyone who audits the file. Half
     * the range serves it as well. */
    mt_code_census census = mt_count_codes(mt_quantized(arena, weight, format, slicing, scales));
    if (mt_codes_pile_up(&census, count))
        for (size_t i = 0; i < count; i++)
            scales[i] *= 2;
    return NULL;
}

double mt_quantized_error(mt_arena *arena, const mt_tensor *quantized)
{
    mt_recipe back = *quantized->recipe;
    back.dequantize = true;
    const mt_tensor *numbers = mt_tensor_derive(arena, quantized, MT_F32, &back);
    double lost = 0, total = 0;
    float exact[BLOCK], coded[BLOCK];
    for (uint64_t index = 0, first; sample_block(quantized, index, &first); index++) {
        size_t length = block_length(quantized, first);
        mt_tensor_read(quantized->source, first, length, MT_F32, exact);
        mt_tensor_read(numbers, first, length, MT_F32, coded);
        for (size_t i = 0; i < length; i++) {
            double difference = (double)coded[i] - exact[i];
            lost += difference * difference;
            total += (double)exact[i] * exact[i];
        }
    }
    return total > 0 ? sqrt(lost / total) : 0;
}
