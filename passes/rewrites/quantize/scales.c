/* Choosing scales: from the peaks, or among candidates by the error that each leaves. */
#include "core/base/parallel.h"
#include "passes/rewrites/float8/codes.h"
#include "passes/rewrites/quantize/lines.h"

#include <math.h>
#include <string.h>

/* Rows lie too far apart for the processor to foresee the next. */
static void read_row(const mt_tensor *weight, uint64_t first, size_t count, uint64_t step, float *out)
{
    enum { ROWS_AHEAD = 12, CACHE_LINE = 64 };
    size_t width = weight->dtype == MT_F32 ? sizeof(float) : sizeof(uint16_t);
    uint64_t ahead = first + ROWS_AHEAD * step;
    if (weight->storage == MT_STORED_PACKED && ahead + count < weight->count)
        for (size_t at = 0; at <= count * width; at += CACHE_LINE)
            __builtin_prefetch(weight->bytes + ahead * width + at);
    mt_tensor_read(weight, first, count, MT_F32, out);
}

void mt_lines_read(const mt_tensor *weight, const mt_slicing *lines, uint64_t line, uint64_t first,
                   size_t count, mt_lanes *rows)
{
    enum { RUN = 256 };
    size_t lanes = mt_lanes_used(lines, line);
    size_t held = lines->length - first < count ? (size_t)(lines->length - first) : count;
    if (lanes < MT_LANES || held < count)
        memset(rows, 0, count * sizeof *rows);
    for (size_t l = 0, together; l < lanes; l += together) {
        uint64_t start = mt_line_start(lines, line + l) + first * lines->inner;
        uint64_t adjacent = lines->inner - (line + l) % lines->inner;
        together = adjacent < lanes - l ? (size_t)adjacent : lanes - l;
        for (size_t i = 0; lines->inner > 1 && i < held; i++)
            read_row(weight, start + i * lines->inner, together, lines->inner, &rows[i].at[l]);
        for (size_t i = 0; lines->inner == 1 && i < held; i += RUN) {
            float run[RUN];
            size_t length = held - i < RUN ? held - i : RUN;
            mt_tensor_read(weight, start + i, length, MT_F32, run);
            for (size_t k = 0; k < length; k++)
                rows[i + k].at[l] = run[k];
        }
    }
}

/* To the nearest that the file can hold. None is zero, and none of a wide type is subnormal. */
static void make_storable(const mt_coder *coder, mt_lanes *factors)
{
    const mt_dtype_info *type = mt_dtype_row(coder->scale_type);
    float second = coder->second_scale;
    float least = (float)(coder->scheme.format->second_scale ? type->min_positive : type->min_normal);
    least = fmaxf(least, 0x1p-126F);
    for (size_t l = 0; l < MT_LANES; l++) {
        float scale = factors->at[l] / second;
        factors->at[l] = fabsf(scale) < least ? least : scale;
    }
    if (coder->scale_type != MT_F32)
        mt_round_floats(coder->scale_type, factors->at, factors->at, MT_LANES, MT_SATURATE);
    for (size_t l = 0; l < MT_LANES; l++)
        factors->at[l] *= second;
}

/* i4 has one more level below zero than above, and a scale's sign puts the peak there. */
static bool has_signed_scales(const mt_coder *coder)
{
    return coder->scheme.format->element == MT_I4 && coder->scheme.block;
}

mt_lanes mt_block_factors(const mt_coder *coder, const mt_lanes *rows, size_t count)
{
    mt_lanes factors = mt_lanes_peaks(rows, count);
    bool is_signed = has_signed_scales(coder);
    for (size_t l = 0; is_signed && l < MT_LANES; l++)
        factors.at[l] /= coder->grid.low;
    for (size_t l = 0; !is_signed && l < MT_LANES; l++) {
        int exponent;
        factors.at[l] = fabsf(factors.at[l]) / coder->grid.high;
        if (coder->scale_type == MT_E8M0 && frexpf(factors.at[l], &exponent) > 0.5F)
            factors.at[l] = ldexpf(1, exponent);
    }
    make_storable(coder, &factors);
    return factors;
}

/* Multiples of the peak's factor to try, after that itself: `count` of them, `step` apart. */
typedef struct {
    float first, step;
    int count;
} candidates;

static candidates candidates_for(const mt_coder *coder)
{
    mt_dtype element = coder->scheme.format->element;
    if (coder->scale_type == MT_E8M0)
        return element == MT_F4E2M1 ? (candidates){0.5F, 0, 1} : (candidates){0};
    if (element == MT_F4E2M1)
        return (candidates){0.75F, 0.0625F, 14};
    if (element == MT_I4)
        return (candidates){0.7F, 0.025F, 21};
    return element == MT_I8 ? (candidates){0.86F, 0.02F, 12} : (candidates){1.0625F, 0.0625F, 14};
}

static void search(const mt_coder *coder, const mt_lanes *rows, const float *importance, size_t count,
                   mt_lanes *best)
{
    enum { MIRRORED = 8 }; /* the last candidates are tried with the other sign too */
    candidates tried = candidates_for(coder);
    bool refits = mt_dtype_is_integer(coder->scheme.format->element);
    mt_lanes start = *best, least = {0};
    for (int c = -1; c < tried.count + (has_signed_scales(coder) ? MIRRORED : 0); c++) {
        float multiple = c < 0 ? 1 : tried.first + tried.step * (float)(c < tried.count ? c : c - MIRRORED);
        mt_lanes factors;
        for (size_t l = 0; l < MT_LANES; l++)
            factors.at[l] = start.at[l] * (c < tried.count ? multiple : -multiple);
        make_storable(coder, &factors);
        mt_rounding_sums sums = mt_lanes_try(&coder->grid, rows, importance, count, &factors);
        for (size_t l = 0; l < MT_LANES; l++) {
            /* Least squares gives the best factor for these levels. */
            float stretch = refits && sums.ll.at[l] > 0 ? sums.rl.at[l] / sums.ll.at[l] : 0;
            float ratio = factors.at[l] / start.at[l];
            float error = (sums.rr.at[l] - stretch * sums.rl.at[l]) * ratio * ratio;
            if (c < 0 || error < least.at[l]) {
                least.at[l] = error;
                best->at[l] = factors.at[l] * (1 + stretch);
            }
        }
    }
    make_storable(coder, best);
}

typedef struct {
    const mt_coder *coder;
    mt_slicing lines;
    size_t block;
    const float *importance; /* for each element of a line, or NULL */
    mt_lanes *rows;          /* a block for each worker */
    float *factors;
} choice;

static void choose_strip(void *context, size_t strip, unsigned worker)
{
    const choice *c = context;
    const mt_coder *coder = c->coder;
    mt_lanes *rows = c->rows + worker * c->block;
    uint64_t line = (uint64_t)strip * MT_LANES;
    size_t lanes = mt_lanes_used(&c->lines, line);
    for (uint64_t first = 0; first < c->lines.length; first += c->block) {
        size_t count = c->lines.length - first < c->block ? (size_t)(c->lines.length - first) : c->block;
        uint64_t slices[MT_LANES];
        mt_lanes factors;
        mt_lines_read(coder->scheme.weight, &c->lines, line, first, count, rows);
        for (size_t l = 0; l < MT_LANES; l++) {
            uint64_t element = mt_line_start(&c->lines, line + (l < lanes ? l : 0)) + first * c->lines.inner;
            slices[l] = mt_slice_run_at(&coder->slices, element, 1).slice;
            factors.at[l] = c->factors[slices[l]];
        }
        if (coder->scheme.block)
            factors = mt_block_factors(coder, rows, count);
        if (c->importance)
            search(coder, rows, c->importance + first, count, &factors);
        for (size_t l = 0; l < lanes; l++)
            c->factors[slices[l]] = factors.at[l];
    }
}

static float *peak_factors(mt_arena *arena, const mt_coder *coder)
{
    const mt_scheme *scheme = &coder->scheme;
    float *factors;
    if (mt_dtype_is_float8(scheme->format->element)) {
        mt_fit_scales(arena, scheme->weight, scheme->format->element, coder->scale_type, scheme->pow2,
                      &coder->slices, &factors);
        return factors;
    }
    size_t count = (size_t)mt_slice_count(&coder->slices);
    const float *peaks = mt_slice_peaks(arena, scheme->weight, &coder->slices);
    double room = mt_dtype_row(scheme->format->element)->max / coder->grid.high;
    factors = MT_NEW_ARRAY(arena, float, count);
    for (size_t i = 0; i < count; i++)
        factors[i] = (float)mt_scale_for(peaks[i] * room, scheme->format->element, coder->scale_type, false);
    return factors;
}

/* Makes each channel one line, with a convolution's taps in it. False where no view does that. */
static bool view_channels(const mt_coder *coder, choice *c, size_t *taps)
{
    const mt_slicing *slices = &coder->slices;
    if (!slices->length || coder->scheme.pow2)
        return false;
    if (slices->outer == 1) {
        c->lines = (mt_slicing){slices->length, slices->inner, 1};
        *taps = (size_t)coder->lines.inner;
    }
    c->block = (size_t)c->lines.length;
    return c->lines.outer * c->lines.inner == slices->length && c->block == coder->lines.length * *taps;
}

float *mt_choose_factors(mt_arena *arena, const mt_coder *coder, const float *importance)
{
    size_t taps = 1, block = coder->scheme.block;
    choice c = {coder, coder->lines, block < coder->lines.length ? block : (size_t)coder->lines.length,
                .factors = block ? MT_NEW_ARRAY(arena, float, (size_t)mt_slice_count(&coder->slices))
                                 : peak_factors(arena, coder)};
    if (!block && (!importance || !view_channels(coder, &c, &taps)))
        return c.factors;
    if (importance ||
        coder->scheme.format->element == MT_F4E2M1) { /* its peak's scale is often not the best */
        float *each = MT_NEW_ARRAY(arena, float, (size_t)c.lines.length);
        for (size_t k = 0; k < c.lines.length; k++)
            each[k] = importance ? importance[k / taps] : 1;
        c.importance = each;
    }
    c.rows = mt_arena_alloc(arena, c.block, mt_worker_count() * sizeof *c.rows);
    mt_parallel(NULL, mt_strip_count(&c.lines), choose_strip, &c);
    return c.factors;
}
