/* Arithmetic on many lines of a matrix side by side. Each lane is computed on its own and in one order, with
 * no fused operation, so every processor and any number of threads give the same bits; a BLAS would not. */
#ifndef MT_NUMERIC_LANES_H
#define MT_NUMERIC_LANES_H

#include "core/numeric/dtype.h"

enum { MT_LANES = 64 };

typedef struct {
    float at[MT_LANES];
} mt_lanes;

/* The levels of an element type of at most 8 bits. Narrow `low` and `high` to use fewer. */
typedef struct {
    float low, high;
    float even_below; /* up to this magnitude all steps are equal */
    float shifter;    /* adding this many times a number's power of two pushes its surplus bits out */
} mt_grid;

mt_grid mt_grid_of(mt_dtype element);

/* The level nearest to each number / factor, ties to even. */
mt_lanes mt_lanes_round(const mt_grid *grid, const mt_lanes *numbers, const mt_lanes *factors);

/* Of each lane's rows, the first number of the largest magnitude, with its sign. */
mt_lanes mt_lanes_peaks(const mt_lanes *rows, size_t count);

/* Eight rows, as 4-bit codes that are 8 above their levels; the first row is in the low bits. */
void mt_lanes_pack(const mt_lanes *rows, const mt_lanes *factors, uint32_t *words);

/* With r = number / factor - level, sums over the rows of weight times r * r, r * level and level * level. */
typedef struct {
    mt_lanes rr, rl, ll;
} mt_rounding_sums;

mt_rounding_sums mt_lanes_try(const mt_grid *grid, const mt_lanes *rows, const float *weights, size_t count,
                              const mt_lanes *factors);

/* For each lane: the sum over i of numbers[i * number_step] * rows[i * row_step + lane]. */
mt_lanes mt_lanes_dot(const float *numbers, size_t number_step, const float *rows, size_t row_step,
                      size_t count);

/* Exact. Both may be unaligned. */
void mt_lanes_widen(const void *floats, void *doubles, size_t count);

/* Of two lists of numbers: the sums of the squares of got - want, of want and of got, and the largest
 * magnitudes of the first two. Where a number is not finite, so is a sum. */
typedef struct {
    double miss, want, got;
    double max_miss, peak;
} mt_pair_sums;

mt_pair_sums mt_lanes_compare(const double *got, const double *want, size_t count);

#endif
