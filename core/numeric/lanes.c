#include "core/numeric/lanes.h"

#include "core/numeric/kernels.h"

#include <math.h>

#if defined(__x86_64__) && defined(__GLIBC__) && !defined(__clang__)
#define WIDEST __attribute__((target_clones("avx2", "default")))
#else
#define WIDEST
#endif

mt_grid mt_grid_of(mt_dtype element)
{
    const mt_dtype_info *row = mt_dtype_row(element);
    bool is_float = row->class == MT_CLASS_FLOAT;
    int digits = is_float ? row->mantissa_bits : row->bits;
    return (mt_grid){(float)row->lowest, (float)row->max,
                     is_float ? (float)row->min_normal : ldexpf(1, digits),
                     ldexpf(1.5F, MT_F32_MANTISSA - digits)};
}

/* Magnitudes are compared as integers, which the compiler may do without branching. */
static inline __attribute__((always_inline)) float nearest(mt_grid grid, float number)
{
    int32_t bits = (int32_t)mt_float_bits(number), magnitude = bits & MT_F32_MAGNITUDE;
    int32_t most = bits < 0 ? (int32_t)mt_float_bits(-grid.low) : (int32_t)mt_float_bits(grid.high);
    int32_t kept = magnitude < most ? magnitude : most, even = (int32_t)mt_float_bits(grid.even_below);
    float shift = mt_bits_float((uint32_t)(kept > even ? kept : even) & MT_F32_INF) * grid.shifter;
    return (mt_bits_float((uint32_t)(kept | (bits ^ magnitude))) + shift) - shift;
}

WIDEST mt_lanes mt_lanes_round(const mt_grid *grid, const mt_lanes *numbers, const mt_lanes *factors)
{
    mt_grid levels = *grid;
    mt_lanes result;
    for (size_t l = 0; l < MT_LANES; l++)
        result.at[l] = nearest(levels, numbers->at[l] / factors->at[l]);
    return result;
}

WIDEST mt_lanes mt_lanes_peaks(const mt_lanes *rows, size_t count)
{
    int32_t bits[MT_LANES] = {0};
    for (size_t i = 0; i < count; i++)
        for (size_t l = 0; l < MT_LANES; l++) {
            int32_t next = (int32_t)mt_float_bits(rows[i].at[l]);
            bits[l] = (next & MT_F32_MAGNITUDE) > (bits[l] & MT_F32_MAGNITUDE) ? next : bits[l];
        }
    mt_lanes peaks;
    memcpy(&peaks, bits, sizeof peaks);
    return peaks;
}

WIDEST void mt_lanes_pack(const mt_lanes *rows, const mt_lanes *factors, uint32_t *words)
{
    const mt_grid i4 = {-8, 7, 16, 0x1.8p19F};
    uint32_t packed[MT_LANES] = {0};
    for (unsigned i = 0; i < 8; i++)
        for (size_t l = 0; l < MT_LANES; l++)
            packed[l] |= (uint32_t)((int32_t)nearest(i4, rows[i].at[l] / factors->at[l]) + 8) << 4 * i;
    memcpy(words, packed, sizeof packed);
}

WIDEST mt_rounding_sums mt_lanes_try(const mt_grid *grid, const mt_lanes *rows, const float *weights,
                                     size_t count, const mt_lanes *factors)
{
    mt_grid levels = *grid;
    mt_lanes inverse, rr = {0}, rl = {0}, ll = {0};
    for (size_t l = 0; l < MT_LANES; l++)
        inverse.at[l] = 1 / factors->at[l];
    for (size_t i = 0; i < count; i++) {
        float weight = weights[i];
        for (size_t l = 0; l < MT_LANES; l++) {
            float exact = rows[i].at[l] * inverse.at[l], level = nearest(levels, exact), rest = exact - level;
            rr.at[l] += weight * rest * rest;
            rl.at[l] += weight * rest * level;
            ll.at[l] += weight * level * level;
        }
    }
    return (mt_rounding_sums){rr, rl, ll};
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
