#include "passes/rewrites/float8/codes.h"

#include "core/base/parallel.h"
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

mt_recipe mt_scaling_recipe(const mt_tensor *tensor, const float *scales, uint64_t count, uint32_t axis)
{
    mt_recipe recipe = {MT_SATURATE, .scales = scales, .scale_count = count, .scale_stride = tensor->count};
    if (count > 1) {
        recipe.scale_stride = 1;
        for (uint32_t i = axis + 1; i < tensor->rank; i++)
            recipe.scale_stride *= (uint64_t)tensor->dims[i];
    }
    return recipe;
}

/* Follows a run of elements through the recipe's scales without dividing for each. */
typedef struct {
    const mt_recipe *recipe;
    uint64_t slice, left;
} slice_cursor;

static slice_cursor cursor_at(const mt_recipe *recipe, uint64_t element)
{
    return (slice_cursor){recipe, element / recipe->scale_stride % recipe->scale_count,
                          recipe->scale_stride - element % recipe->scale_stride};
}

static uint64_t next_slice(slice_cursor *cursor)
{
    uint64_t slice = cursor->slice;
    if (--cursor->left == 0) {
        cursor->left = cursor->recipe->scale_stride;
        cursor->slice = slice + 1 == cursor->recipe->scale_count ? 0 : slice + 1;
    }
    return slice;
}

/* The bits of a float's magnitude order as it does, with inf and NaN on top. */
typedef union {
    float number;
    uint32_t bits;
} magnitude;

typedef struct {
    const mt_tensor *tensor;
    const mt_recipe *recipe;
    uint32_t *peaks; /* a row for each worker */
} peak_scan;

static void scan_peaks(void *context, size_t job, unsigned worker)
{
    const peak_scan *scan = context;
    uint32_t *peaks = scan->peaks + worker * scan->recipe->scale_count;
    uint64_t first = (uint64_t)job * BLOCKS_PER_JOB * BLOCK;
    slice_cursor cursor = cursor_at(scan->recipe, first);
    magnitude block[BLOCK];
    for (size_t n = 0; n < BLOCKS_PER_JOB && first < scan->tensor->count; n++, first += BLOCK) {
        size_t length = block_length(scan->tensor, first);
        mt_tensor_read(scan->tensor, first, length, MT_F32, block);
        for (size_t i = 0; i < length; i++) {
            uint32_t bits = block[i].bits & INT32_MAX, *peak = &peaks[next_slice(&cursor)];
            if (bits > *peak)
                *peak = bits;
        }
    }
}

const float *mt_slice_peaks(mt_arena *arena, const mt_tensor *tensor, const mt_recipe *recipe)
{
    size_t slices = (size_t)recipe->scale_count;
    float *peaks = MT_NEW_ARRAY(arena, float, slices);
    if (slices == 1) { /* the statistics are kept, and often there already */
        mt_stats stats;
        mt_tensor_stats(tensor, &stats);
        peaks[0] = stats.nan || stats.inf ? INFINITY : (float)mt_stats_peak(&stats);
        return peaks;
    }

    mt_scratch scratch;
    size_t workers = mt_worker_count();
    peak_scan scan = {tensor, recipe,
                      mt_arena_alloc(mt_scratch_open(&scratch), slices, workers * sizeof(uint32_t))};
    mt_parallel("Finding channel peaks",
                (size_t)((block_count(tensor) + BLOCKS_PER_JOB - 1) / BLOCKS_PER_JOB), scan_peaks, &scan);
    for (size_t worker = 0; worker < workers; worker++)
        for (size_t slice = 0; slice < slices; slice++) {
            float peak = (magnitude){.bits = scan.peaks[worker * slices + slice]}.number;
            peaks[slice] = fmaxf(peaks[slice], isnan(peak) ? INFINITY : peak);
        }
    mt_scratch_close(&scratch);
    return peaks;
}

double mt_quantized_error(const mt_tensor *quantized)
{
    double lost = 0, total = 0;
    float exact[BLOCK], coded[BLOCK];
    for (uint64_t index = 0, first; sample_block(quantized, index, &first); index++) {
        size_t length = block_length(quantized, first);
        mt_tensor_read(quantized->source, first, length, MT_F32, exact);
        mt_tensor_read(quantized, first, length, MT_F32, coded);
        slice_cursor cursor = cursor_at(quantized->recipe, first);
        for (size_t i = 0; i < length; i++) {
            double difference = (double)coded[i] * quantized->recipe->scales[next_slice(&cursor)] - exact[i];
            lost += difference * difference;
            total += (double)exact[i] * exact[i];
        }
    }
    return total > 0 ? sqrt(lost / total) : 0;
}
