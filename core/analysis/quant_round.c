#include "core/analysis/quant_round.h"

#include "core/analysis/constant.h"
#include "core/analysis/quant_data.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

enum { RUN = 1024 };

static bool chooses_scales(const mt_quant *quant)
{
    return quant->role == MT_QUANT_ROUNDS || (quant->scale && quant->scale->producer == quant->node->id);
}

bool mt_rounder_of(mt_arena *arena, const mt_graph *graph, const mt_quant *quant, mt_rounder *out)
{
    *out = (mt_rounder){quant->element, MT_SATURATE, quant->axis, quant->block};
    if (chooses_scales(quant)) {
        out->format = quant->block ? mt_quant_format(quant) : NULL;
        out->element = quant->block ? quant->element : MT_U8;
        return (!quant->block || out->format) &&
               (!quant->second_scale ||
                mt_constant_number(graph, quant->second_scale, MT_COPIES, &out->second_scale));
    }
    mt_recipe recipe;
    if (mt_quant_factors(arena, graph, quant, &recipe))
        return false;
    out->overflow = recipe.overflow;
    out->scales = recipe.scales;
    out->zero_points = recipe.zero_points;
    return true;
}

/* A scale and a zero point for each slice. */
typedef struct {
    mt_slicing slicing;
    float *scales, *zeros;
} grid;

static void choose_by_range(const float *numbers, uint64_t count, grid *g)
{
    float low = 0, high = 0;
    for (uint64_t i = 0; i < count; i++) {
        low = numbers[i] < low ? numbers[i] : low;
        high = numbers[i] > high ? numbers[i] : high;
    }
    g->scales[0] = high > low ? (high - low) / UINT8_MAX : 1;
    g->zeros[0] = nearbyintf(-low / g->scales[0]);
}

/* MX takes the least power of two that does not clip. NVFP4 rounds each scale, under a second one. */
static void choose_by_block(const mt_rounder *rounder, const float *numbers, uint64_t count, grid *g)
{
    float peak = 0;
    for (uint64_t first = 0; first < count;) {
        mt_slice_run run = mt_slice_run_at(&g->slicing, first, count - first);
        for (uint64_t i = 0; i < run.length; i++) {
            float *scale = &g->scales[run.slice + (run.shared ? 0 : i)];
            *scale = fmaxf(*scale, fabsf(numbers[first + i]));
            peak = fmaxf(peak, *scale);
        }
        first += run.length;
    }
    mt_dtype type = rounder->format->scale;
    double most = mt_dtype_row(rounder->element)->max;
    double second = rounder->second_scale ? rounder->second_scale : peak / most / mt_dtype_row(type)->max;
    for (uint64_t i = 0, slices = mt_slice_count(&g->slicing); i < slices; i++) {
        double exact = g->scales[i] / most;
        double scale =
            type == MT_E8M0 ? exp2(ceil(log2(exact))) : mt_round(type, exact / second, MT_SATURATE) * second;
        g->scales[i] = scale > 0 ? (float)scale : 1;
    }
}

static bool lay_grid(const mt_rounder *rounder, const mt_tensor *in, grid *g)
{
    int64_t axis = rounder->axis < 0 ? rounder->axis + in->rank : rounder->axis;
    bool is_sliced = rounder->scales ? rounder->scales->count > 1 : rounder->format != NULL;
    if (is_sliced && (axis < 0 || axis >= in->rank))
        return false;
    if (is_sliced)
        g->slicing = mt_slicing_along(in->rank, in->dims, (uint32_t)axis, (uint64_t)rounder->block);
    size_t slices = (size_t)mt_slice_count(&g->slicing);
    if ((rounder->scales && rounder->scales->count != slices) ||
        !(g->scales = calloc(slices, 2 * sizeof(float))))
        return false;
    g->zeros = g->scales + slices;
    if (rounder->scales)
        mt_tensor_read(rounder->scales, 0, slices, MT_F32, g->scales);
    else if (rounder->format)
        choose_by_block(rounder, (const void *)in->bytes, in->count, g);
    else
        choose_by_range((const void *)in->bytes, in->count, g);
    const mt_tensor *zeros = rounder->zero_points;
    for (size_t i = 0; zeros && i < slices; i++)
        g->zeros[i] = (float)mt_tensor_at(zeros, zeros->count > 1 ? i : 0);
    return true;
}

/* Some elements in a row, on their way through. */
typedef struct {
    uint64_t first;
    size_t count;
    const float *in;
    float scaled[RUN], codes[RUN], out[RUN]; /* the first two lack the zero point */
} stretch;

/* Adding this to a smaller number leaves no fraction. */
static const float no_fraction = 0x1.8p23F;

/* The usual case, in a loop that compilers turn into vector instructions. */
static void round_evenly(float scale, float low, float high, stretch *s)
{
    memcpy(s->scaled, s->in, sizeof s->scaled);
    for (size_t i = 0; i < RUN; i++) {
        s->scaled[i] /= scale;
        float code = (s->scaled[i] + no_fraction) - no_fraction;
        code = code > low ? code : low;
        s->codes[i] = code < high ? code : high;
    }
    for (size_t i = 0; i < RUN; i++)
        s->out[i] = s->codes[i] * scale;
}

static void round_stretch(const mt_rounder *rounder, const grid *g, mt_slice_run run, stretch *s)
{
    const mt_dtype_info *type = mt_dtype_row(rounder->element);
    const float *scales = g->scales + run.slice, *zeros = g->zeros + run.slice;
    const float lowest = (float)type->lowest, most = (float)type->max;
    if (run.shared && s->count == RUN && type->class != MT_CLASS_FLOAT) {
        round_evenly(*scales, lowest - *zeros, most - *zeros, s);
        return;
    }
    size_t step = !run.shared;
    for (size_t i = 0; i < s->count; i++)
        s->scaled[i] = s->in[i] / scales[i * step];
    if (type->class == MT_CLASS_FLOAT) {
        mt_round_floats(rounder->element, s->scaled, s->codes, s->count, rounder->overflow);
    } else {
        for (size_t i = 0; i < s->count; i++) {
            float low = lowest - zeros[i * step], high = most - zeros[i * step];
            float held = s->scaled[i] > low ? s->scaled[i] : low;
            s->codes[i] = ((held < high ? held : high) + no_fraction) - no_fraction;
        }
    }
    for (size_t i = 0; i < s->count; i++)
        s->out[i] = s->codes[i] * scales[i * step];
}

static void tally_stretch(const mt_rounder *rounder, float zero, const stretch *s, mt_quant_tally *tally)
{
    const mt_dtype_info *type = mt_dtype_row(rounder->element);
    bool is_float = type->class == MT_CLASS_FLOAT;
    float half_step = is_float ? ldexpf(0.5F, ilogb(type->max) - type->mantissa_bits) : 0.5F;
    for (size_t i = 0; i < s->count; i++) {
        if (!isfinite(s->in[i]))
            continue;
        double in = s->in[i], miss = (in - s->out[i]) * (in - s->out[i]);
        tally->count++;
        tally->min = in < tally->min ? in : tally->min;
        tally->max = in > tally->max ? in : tally->max;
        tally->signal += in * in;
        tally->miss += miss;
        if (rounder->comes_after) {
            tally->below += s->codes[i] + zero == type->lowest;
            tally->above += s->codes[i] + zero == type->max;
        } else if (!(fabsf(s->scaled[i] - s->codes[i]) <= half_step)) {
            *(in < 0 ? &tally->below : &tally->above) += 1;
            *(in < 0 ? &tally->miss_below : &tally->miss_above) += miss;
        }
        uint32_t bits;
        memcpy(&bits, &s->codes[i], sizeof bits);
        uint16_t level = (uint16_t)(is_float ? bits >> MT_MOST_LEVEL_BITS : (uint32_t)(int32_t)s->codes[i]);
        tally->seen[level / 8] |= (uint8_t)(1 << level % 8);
    }
}

static void tally_channels(const mt_tensor *in, uint32_t axis, const stretch *s, bool rectifies,
                           mt_channel_tally *channels)
{
    uint64_t inner = 1, count = (uint64_t)in->dims[axis];
    if (count > MT_MOST_TALLIED_CHANNELS || (channels->count && channels->count != count)) {
        channels->count = MT_MOST_TALLIED_CHANNELS + 1;
        return;
    }
    channels->count = (uint32_t)count;
    for (uint32_t i = axis + 1; i < in->rank; i++)
        inner *= (uint64_t)in->dims[i];
    uint64_t channel = s->first / inner % count, left = inner - s->first % inner;
    for (size_t i = 0; i < s->count; i++) {
        float size = s->out[i] == 0 && s->scaled[i] < 0 && rectifies ? 0 : fabsf(s->in[i]);
        channels->signal[channel] = size > channels->signal[channel] ? size : channels->signal[channel];
        channels->alive[channel] |= s->out[i] != 0;
        if (!--left) {
            left = inner;
            channel = channel + 1 == count ? 0 : channel + 1;
        }
    }
}

bool mt_rounder_apply(const mt_rounder *rounder, const mt_tensor *in, float *out, mt_quant_tally *tally)
{
    grid g = {0};
    if (!in->count || !lay_grid(rounder, in, &g))
        return !in->count;
    bool rectifies = g.zeros[0] == (float)mt_dtype_row(rounder->element)->lowest; /* as a Relu does */
    stretch s = {0};
    for (s.first = 0; s.first < in->count; s.first += s.count) {
        uint64_t left = in->count - s.first;
        mt_slice_run run = mt_slice_run_at(&g.slicing, s.first, left < RUN ? left : RUN);
        s.count = (size_t)run.length;
        s.in = (const float *)(const void *)in->bytes + s.first;
        round_stretch(rounder, &g, run, &s);
        if (tally)
            tally_stretch(rounder, g.zeros[0], &s, tally);
        if (tally && in->rank > 2)
            tally_channels(in, 1, &s, rectifies, &tally->channels[0]);
        if (tally && in->rank > 1)
            tally_channels(in, in->rank - 1, &s, rectifies, &tally->channels[1]);
        if (out)
            memcpy(out + s.first, s.out, s.count * sizeof *out);
    }
    free(g.scales);
    return true;
}

uint32_t mt_tally_levels(const mt_quant_tally *tally)
{
    uint32_t levels = 0;
    for (size_t i = 0; i < sizeof tally->seen; i++)
        levels += (uint32_t)__builtin_popcount(tally->seen[i]);
    return levels;
}
