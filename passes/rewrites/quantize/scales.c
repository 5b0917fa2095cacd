/* Choosing scales and zero points: from the ranges, or among candidates by the error that each leaves. */
#include "core/base/parallel.h"
#include "passes/rewrites/float8/codes.h"
#include "passes/rewrites/quantize/lines.h"

#include <math.h>
#include <string.h>

/* `count` rows, `step` elements apart, into `lanes` lanes from `lane` on. They lie too far apart for the
 * processor to foresee the next. */
static void read_rows(const mt_tensor *weight, uint64_t first, uint64_t step, size_t count, size_t lane,
                      size_t lanes, mt_lanes *rows)
{
    enum { ROWS_AHEAD = 12, CACHE_LINE = 64 };
    size_t width = weight->dtype == MT_F32 ? sizeof(float) : sizeof(uint16_t);
    bool is_packed = weight->storage == MT_STORED_PACKED;
    bool is_copied = is_packed && weight->dtype == MT_F32 && lanes == MT_LANES;
    for (size_t i = 0; i < count; i++, first += step) {
        uint64_t ahead = first + ROWS_AHEAD * step;
        if (is_packed && ahead + lanes < weight->count)
            for (size_t at = 0; at <= lanes * width; at += CACHE_LINE)
                __builtin_prefetch(weight->bytes + ahead * width + at);
        if (is_copied)
            memcpy(&rows[i], weight->bytes + first * width, sizeof rows[i]);
        else
            mt_tensor_read(weight, first, lanes, MT_F32, &rows[i].at[lane]);
    }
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
        if (lines->inner > 1)
            read_rows(weight, start, lines->inner, held, l, together, rows);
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
    return coder->scheme.format->element == MT_I4 && coder->scheme.block && !coder->scheme.zero_points;
}

/* The zero points that put the middle of each range, moved by `lean` steps, nearest to the middle of the
 * grid. */
static void centre(const mt_coder *coder, const mt_lane_ranges *ranges, float lean, mt_lane_scales *scales)
{
    mt_lanes wanted;
    float middle = (coder->grid.low + coder->grid.high) / 2 + lean;
    for (size_t l = 0; l < MT_LANES; l++) {
        wanted.at[l] = middle * scales->factors.at[l] - (ranges->low.at[l] + ranges->high.at[l]) / 2;
        scales->zeros.at[l] = 0;
    }
    scales->zeros = mt_lanes_round(&coder->grid, &wanted, scales);
}

static mt_lane_scales spanning(const mt_coder *coder, const mt_lane_ranges *ranges)
{
    mt_lane_scales scales;
    for (size_t l = 0; l < MT_LANES; l++)
        scales.factors.at[l] =
            (ranges->high.at[l] - ranges->low.at[l]) / (coder->grid.high - coder->grid.low);
    make_storable(coder, &scales.factors);
    centre(coder, ranges, 0, &scales);
    return scales;
}

mt_lane_scales mt_block_scales(const mt_coder *coder, const mt_lanes *rows, size_t count)
{
    mt_lane_ranges ranges = mt_lanes_ranges(rows, count);
    if (coder->scheme.zero_points)
        return spanning(coder, &ranges);
    mt_lane_scales scales = {0};
    float *factors = scales.factors.at;
    for (size_t l = 0; l < MT_LANES; l++)
        factors[l] = ranges.high.at[l] > -ranges.low.at[l] ? ranges.high.at[l] : ranges.low.at[l];
    bool is_signed = has_signed_scales(coder);
    for (size_t l = 0; is_signed && l < MT_LANES; l++)
        factors[l] /= coder->grid.low;
    for (size_t l = 0; !is_signed && l < MT_LANES; l++) {
        int exponent;
        factors[l] = fabsf(factors[l]) / coder->grid.high;
        if (coder->scale_type == MT_E8M0 && frexpf(factors[l], &exponent) > 0.5F)
            factors[l] = ldexpf(1, exponent);
    }
    make_storable(coder, &scales.factors);
    return scales;
}

/* Multiples of the first factor to try, after that itself: `count` of them, `step` apart. */
typedef struct {
    float first, step;
    int count;
    int mirrored; /* so many of the last are tried with the other sign too */
} candidates;

static candidates candidates_for(const mt_coder *coder, bool has_importance)
{
    mt_dtype element = coder->scheme.format->element;
    if (element == MT_F4E2M1)
        return coder->scale_type == MT_E8M0 ? (candidates){0.5F, 0, 1} : (candidates){0.75F, 0.0625F, 14};
    if (element == MT_I4 && has_importance)
        return (candidates){0.7F, 0.025F, 21, has_signed_scales(coder) ? 8 : 0};
    /* Few, as MatMulNBits searches while the file is written; and none smaller, as the peaks that those would
     * clip count for more in the outputs than in the weight. */
    if (element == MT_I4)
        return (candidates){1.04F, 0.04F, 2};
    if (!has_importance || coder->scale_type == MT_E8M0)
        return (candidates){0};
    return element == MT_I8 ? (candidates){0.86F, 0.02F, 12} : (candidates){1.0625F, 0.0625F, 14};
}

void mt_search_scales(const mt_coder *coder, const mt_lanes *rows, const float *importance, size_t count,
                      mt_lane_scales *scales)
{
    candidates all = candidates_for(coder, importance);
    if (!all.count)
        return;
    bool moves_zeros = importance && coder->scheme.zero_points;
    mt_lane_ranges ranges;
    if (moves_zeros)
        ranges = mt_lanes_ranges(rows, count);
    mt_lane_scales tried = *scales;
    mt_lane_search search = {tried, .units = tried.factors};
    for (size_t l = 0; l < MT_LANES; l++)
        search.errors.at[l] = INFINITY;
    mt_lanes_try(&coder->grid, rows, importance, count, &tried, &search);
    for (int c = 0; c < all.count + all.mirrored; c++) {
        float multiple = c < all.count ? all.first + all.step * (float)c
                                       : -(all.first + all.step * (float)(c - all.mirrored));
        for (size_t l = 0; l < MT_LANES; l++)
            tried.factors.at[l] = search.units.at[l] * multiple;
        if (!coder->grid.is_integer) /* an integer's factor is yet to be fitted */
            make_storable(coder, &tried.factors);
        for (int side = 0; side <= moves_zeros; side++) {
            if (moves_zeros)
                centre(coder, &ranges, side ? 0.5F : -0.5F, &tried);
            mt_lanes_try(&coder->grid, rows, importance, count, &tried, &search);
        }
    }
    *scales = search.scales;
    make_storable(coder, &scales->factors);
}

typedef struct {
    const mt_coder *coder;
    mt_slicing lines;
    size_t block;
    const float *importance; /* for each element of a line, or NULL */
    mt_lanes *rows;          /* a block for each worker */
    mt_slice_scales chosen;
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
        mt_lane_scales scales;
        mt_lines_read(coder->scheme.weight, &c->lines, line, first, count, rows);
        for (size_t l = 0; l < MT_LANES; l++) {
            uint64_t element = mt_line_start(&c->lines, line + (l < lanes ? l : 0)) + first * c->lines.inner;
            slices[l] = mt_slice_run_at(&coder->slices, element, 1).slice;
            scales.factors.at[l] = c->chosen.factors[slices[l]];
            scales.zeros.at[l] = c->chosen.zeros[slices[l]];
        }
        if (coder->scheme.block)
            scales = mt_block_scales(coder, rows, count);
        mt_search_scales(coder, rows, c->importance ? c->importance + first : NULL, count, &scales);
        for (size_t l = 0; l < lanes; l++) {
            c->chosen.factors[slices[l]] = scales.factors.at[l];
            c->chosen.zeros[slices[l]] = (int8_t)scales.zeros.at[l];
        }
    }
}

static void span_slices(mt_arena *arena, const mt_coder *coder, mt_slice_scales out)
{
    size_t count = (size_t)mt_slice_count(&coder->slices);
    const mt_reach *reaches = mt_slice_reaches(arena, coder->scheme.weight, &coder->slices);
    for (size_t first = 0; first < count; first += MT_LANES) {
        mt_lane_ranges ranges = {0};
        for (size_t l = 0; l < MT_LANES && first + l < count; l++) {
            ranges.low.at[l] = -reaches[first + l].below;
            ranges.high.at[l] = reaches[first + l].above;
        }
        mt_lane_scales scales = spanning(coder, &ranges);
        for (size_t l = 0; l < MT_LANES && first + l < count; l++) {
            out.factors[first + l] = scales.factors.at[l];
            out.zeros[first + l] = (int8_t)scales.zeros.at[l];
        }
    }
}

/* For channels, or the whole tensor. */
static void scale_slices(mt_arena *arena, const mt_coder *coder, mt_slice_scales *out)
{
    const mt_scheme *scheme = &coder->scheme;
    mt_dtype element = scheme->format->element;
    if (scheme->zero_points) {
        span_slices(arena, coder, *out);
    } else if (mt_dtype_is_float8(element)) {
        mt_fit_scales(arena, scheme->weight, element, coder->scale_type, scheme->pow2, &coder->slices,
                      &out->factors);
    } else {
        const float *peaks = mt_slice_peaks(arena, scheme->weight, &coder->slices);
        double room = mt_dtype_row(element)->max / coder->grid.high;
        for (size_t i = 0; i < mt_slice_count(&coder->slices); i++)
            out->factors[i] = (float)mt_scale_for(peaks[i] * room, element, coder->scale_type, false);
    }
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

mt_slice_scales mt_choose_scales(mt_arena *arena, const mt_coder *coder, const float *importance)
{
    size_t taps = 1, block = coder->scheme.block, count = (size_t)mt_slice_count(&coder->slices);
    choice c = {coder, coder->lines, block < coder->lines.length ? block : (size_t)coder->lines.length,
                .chosen = {MT_NEW_ARRAY(arena, float, count), MT_NEW_ARRAY(arena, int8_t, count)}};
    if (!block) {
        scale_slices(arena, coder, &c.chosen);
        if (!candidates_for(coder, importance).count || !view_channels(coder, &c, &taps))
            return c.chosen;
    }
    if (importance) {
        float *each = MT_NEW_ARRAY(arena, float, (size_t)c.lines.length);
        for (size_t k = 0; k < c.lines.length; k++)
            each[k] = importance[k / taps];
        c.importance = each;
    }
    c.rows = mt_arena_alloc(arena, c.block, mt_worker_count() * sizeof *c.rows);
    mt_parallel(NULL, mt_strip_count(&c.lines), choose_strip, &c);
    return c.chosen;
}
