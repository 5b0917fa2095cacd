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
    bool is_integer;
} mt_grid;

mt_grid mt_grid_of(mt_dtype element);

/* A number is a level times its factor, and the level's code is `zeros` above it. Only integers have those.
 */
typedef struct {
    mt_lanes factors, zeros;
} mt_lane_scales;

/* The level nearest to each number, ties to even, among those whose codes are on the grid. */
mt_lanes mt_lanes_round(const mt_grid *grid, const mt_lanes *numbers, const mt_lane_scales *scales);

/* The least and the largest of each lane's rows and 0. */
typedef struct {
    mt_lanes low, high;
} mt_lane_ranges;

mt_lane_ranges mt_lanes_ranges(const mt_lanes *rows, size_t count);

/* Eight rows, as i4 codes plus 8; the first row is in the low bits. */
void mt_lanes_pack(const mt_lanes *rows, const mt_lane_scales *scales, uint32_t *words);

/* For each lane, the scales that have left the least error so far. */
typedef struct {
    mt_lane_scales scales;
    mt_lanes errors; /* in squared `units`; inf at first */
    mt_lanes units;
} mt_lane_search;

/* Rounds the rows under `tried`, and keeps those scales where the sum of the squared errors, each times its
 * row's weight, is the least yet. Integers get the factor that fits their levels best, by least squares.
 * `weights` may be NULL. */
void mt_lanes_try(const mt_grid *grid, const mt_lanes *rows, const float *weights, size_t count,
                  const mt_lane_scales *tried, mt_lane_search *search);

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
