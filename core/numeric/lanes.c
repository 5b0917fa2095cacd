#include "core/numeric/lanes.h"

#include "core/numeric/kernels.h"

#include <float.h>
#include <math.h>

#if defined(__x86_64__) && defined(__GLIBC__) && !defined(__clang__)
#define WIDEST __attribute__((target_clones("avx2", "default")))
#else
#define WIDEST
#endif

enum { VECTOR = 8 }; /* lanes whose running results stay in registers */

mt_grid mt_grid_of(mt_dtype element)
{
    const mt_dtype_info *row = mt_dtype_row(element);
    bool is_float = row->class == MT_CLASS_FLOAT;
    int digits = is_float ? row->mantissa_bits : row->bits;
    return (mt_grid){(float)row->lowest, (float)row->max,
                     is_float ? (float)row->min_normal : ldexpf(1, digits),
                     ldexpf(1.5F, MT_F32_MANTISSA - digits), !is_float};
}

/* Magnitudes are compared as integers, which the compiler may do without branching. */
static inline __attribute__((always_inline)) float nearest_float(mt_grid grid, float number)
{
    int32_t bits = (int32_t)mt_float_bits(number), magnitude = bits & MT_F32_MAGNITUDE;
    int32_t most = bits < 0 ? (int32_t)mt_float_bits(-grid.low) : (int32_t)mt_float_bits(grid.high);
    int32_t kept = magnitude < most ? magnitude : most, even = (int32_t)mt_float_bits(grid.even_below);
    float shift = mt_bits_float((uint32_t)(kept > even ? kept : even) & MT_F32_INF) * grid.shifter;
    return (mt_bits_float((uint32_t)(kept | (bits ^ magnitude))) + shift) - shift;
}

/* A small number plus this is rounded to an integer, and the sum's bits count up with it. */
#define INTEGER_SHIFT 0x1.8p23F

static inline __attribute__((always_inline)) int32_t shifted(float number)
{
    return (int32_t)mt_float_bits(number + INTEGER_SHIFT);
}

static inline __attribute__((always_inline)) int32_t clamped(int32_t number, int32_t low, int32_t high)
{
    int32_t raised = number > low ? number : low;
    return raised < high ? raised : high;
}

/* `low` and `high` are shifted. */
static inline __attribute__((always_inline)) float nearest_integer(float number, int32_t low, int32_t high)
{
    return mt_bits_float((uint32_t)clamped(shifted(number), low, high)) - INTEGER_SHIFT;
}

WIDEST mt_lanes mt_lanes_round(const mt_grid *grid, const mt_lanes *numbers, const mt_lane_scales *scales)
{
    mt_grid levels = *grid;
    mt_lanes result;
    if (levels.is_integer)
        for (size_t l = 0; l < MT_LANES; l++)
            result.at[l] = nearest_integer(numbers->at[l] / scales->factors.at[l],
                                           shifted(levels.low - scales->zeros.at[l]),
                                           shifted(levels.high - scales->zeros.at[l]));
    else
        for (size_t l = 0; l < MT_LANES; l++)
            result.at[l] = nearest_float(levels, numbers->at[l] / scales->factors.at[l]);
    return result;
}

WIDEST mt_lane_ranges mt_lanes_ranges(const mt_lanes *rows, size_t count)
{
    /* As signed integers, positive floats order above all others; as unsigned ones, negative floats do. */
    mt_lane_ranges ranges;
    for (size_t first = 0; first < MT_LANES; first += VECTOR) {
        int32_t high[VECTOR] = {0};
        uint32_t low[VECTOR];
        for (size_t v = 0; v < VECTOR; v++)
            low[v] = mt_float_bits(-0.0F);
        for (size_t i = 0; i < count; i++)
            for (size_t v = 0; v < VECTOR; v++) {
                uint32_t bits = mt_float_bits(rows[i].at[first + v]);
                low[v] = bits > low[v] ? bits : low[v];
                high[v] = (int32_t)bits > high[v] ? (int32_t)bits : high[v];
            }
        memcpy(ranges.low.at + first, low, sizeof low);
        memcpy(ranges.high.at + first, high, sizeof high);
    }
    return ranges;
}

WIDEST void mt_lanes_pack(const mt_lanes *rows, const mt_lane_scales *scales, uint32_t *words)
{
    uint32_t packed[MT_LANES] = {0};
    int32_t lowest[MT_LANES];
    for (size_t l = 0; l < MT_LANES; l++)
        lowest[l] = shifted(-8 - scales->zeros.at[l]);
    for (unsigned i = 0; i < 8; i++)
        for (size_t l = 0; l < MT_LANES; l++) {
            int32_t level = shifted(rows[i].at[l] / scales->factors.at[l]);
            packed[l] |= (uint32_t)(clamped(level, lowest[l], lowest[l] + 15) - lowest[l]) << 4 * i;
        }
    memcpy(words, packed, sizeof packed);
}

static inline __attribute__((always_inline)) float either(bool takes_first, float first, float second)
{
    uint32_t mask = -(uint32_t)takes_first;
    return mt_bits_float((mt_float_bits(first) & mask) | (mt_float_bits(second) & ~mask));
}

static inline __attribute__((always_inline)) void
try_vector(mt_grid grid, bool is_integer, const mt_lanes *rows, const float *weights, size_t count,
           size_t first, const mt_lane_scales *restrict tried, mt_lane_search *restrict search)
{
    /* With r = number / factor - level: the weighted sums of r * r, r * level and level * level. */
    float inverse[VECTOR], rr[VECTOR] = {0}, rl[VECTOR] = {0}, ll[VECTOR] = {0};
    int32_t low[VECTOR], high[VECTOR];
    for (size_t v = 0; v < VECTOR; v++) {
        inverse[v] = 1 / tried->factors.at[first + v];
        low[v] = shifted(grid.low - tried->zeros.at[first + v]);
        high[v] = shifted(grid.high - tried->zeros.at[first + v]);
    }
    for (size_t i = 0; i < count; i++) {
        float weight = weights ? weights[i] : 1;
        for (size_t v = 0; v < VECTOR; v++) {
            float exact = rows[i].at[first + v] * inverse[v];
            float level = is_integer ? nearest_integer(exact, low[v], high[v]) : nearest_float(grid, exact);
            float rest = exact - level;
            rr[v] += weight * rest * rest;
            rl[v] += weight * rest * level;
            ll[v] += weight * level * level;
        }
    }
    for (size_t v = 0; v < VECTOR; v++) {
        size_t l = first + v;
        float stretch = is_integer ? rl[v] / (ll[v] + FLT_MIN) : 0;
        float factor = tried->factors.at[l], ratio = factor / search->units.at[l];
        float error = (rr[v] - stretch * rl[v]) * ratio * ratio;
        bool is_best = error < search->errors.at[l];
        search->errors.at[l] = either(is_best, error, search->errors.at[l]);
        search->scales.factors.at[l] = either(is_best, factor * (1 + stretch), search->scales.factors.at[l]);
        search->scales.zeros.at[l] = either(is_best, tried->zeros.at[l], search->scales.zeros.at[l]);
    }
}

WIDEST void mt_lanes_try(const mt_grid *grid, const mt_lanes *rows, const float *weights, size_t count,
                         const mt_lane_scales *tried, mt_lane_search *search)
{
    for (size_t first = 0; first < MT_LANES; first += VECTOR)
        if (!grid->is_integer)
            try_vector(*grid, false, rows, weights, count, first, tried, search);
        else if (weights)
            try_vector(*grid, true, rows, weights, count, first, tried, search);
        else
            try_vector(*grid, true, rows, NULL, count, first, tried, search);
}

WIDEST mt_lanes mt_lanes_dot(const float *numbers, size_t number_step, const float *rows, size_t row_step,
                             size_t count)
{
    typedef float eight __attribute__((vector_size(8 * sizeof(float))));
    eight sums[MT_LANES / 8] = {0};
    for (size_t i = 0; i < count; i++) {
        float number = numbers[i * number_step];
#pragma GCC unroll 8
        for (size_t part = 0; part < MT_LANES / 8; part++) {
            eight row;
            memcpy(&row, rows + i * row_step + part * 8, sizeof row);
            sums[part] += row * number;
        }
    }
    mt_lanes result;
    memcpy(&result, sums, sizeof result);
    return result;
}

static inline __attribute__((always_inline)) void widen_one(const void *floats, void *doubles, size_t index)
{
    double wide = mt_float_at(floats, index);
    memcpy((char *)doubles + index * sizeof wide, &wide, sizeof wide);
}

WIDEST void mt_lanes_widen(const void *restrict floats, void *restrict doubles, size_t count)
{
    size_t whole = count / 8 * 8;
    for (size_t i = 0; i < whole; i++)
        widen_one(floats, doubles, i);
    for (size_t i = whole; i < count; i++)
        widen_one(floats, doubles, i);
}

static inline __attribute__((always_inline)) double larger(double a, double b)
{
    return a > b ? a : b;
}

WIDEST mt_pair_sums mt_lanes_compare(const double *got, const double *want, size_t count)
{
    enum { WIDTH = 4 };
    double miss[WIDTH] = {0}, wants[WIDTH] = {0}, gots[WIDTH] = {0}, max_miss[WIDTH] = {0}, peak[WIDTH] = {0};
    double rest[2][WIDTH] = {0};
    size_t whole = count / WIDTH * WIDTH;
    for (size_t i = whole; i < count; i++)
        rest[0][i - whole] = got[i], rest[1][i - whole] = want[i];
    for (size_t i = 0; i < count; i += WIDTH) {
        const double *a = i < whole ? got + i : rest[0], *b = i < whole ? want + i : rest[1];
        for (size_t l = 0; l < WIDTH; l++) {
            double difference = a[l] - b[l];
            miss[l] += difference * difference;
            wants[l] += b[l] * b[l];
            gots[l] += a[l] * a[l];
            max_miss[l] = larger(max_miss[l], fabs(difference));
            peak[l] = larger(peak[l], fabs(b[l]));
        }
    }
    mt_pair_sums sums = {0};
    for (size_t l = 0; l < WIDTH; l++)
        sums = (mt_pair_sums){sums.miss + miss[l], sums.want + wants[l], sums.got + gots[l],
                              larger(sums.max_miss, max_miss[l]), larger(sums.peak, peak[l])};
    return sums;
}
