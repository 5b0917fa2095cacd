/* Statistics of floats, gathered block by block. Nothing here allocates. */
#ifndef MT_NUMERIC_SCAN_H
#define MT_NUMERIC_SCAN_H

#include "core/numeric/dtype.h"

/* Bin B counts the finite, non-zero magnitudes in (2^(B-127), 2^(B-126)]. The first and last bins that can
 * occur in f32 also take whatever lies beyond them. */
enum { MT_HISTOGRAM_BINS = 256, MT_HISTOGRAM_BIAS = 127 };

typedef struct {
    uint64_t count, nan, inf, zero;
    double min, max;      /* over finite elements; +inf and -inf while there is none */
    double min_magnitude; /* the least that is not zero; +inf while there is none */
    uint64_t histogram[MT_HISTOGRAM_BINS];
} mt_stats;

void mt_stats_init(mt_stats *stats);
void mt_stats_add(mt_stats *stats, mt_dtype dtype, const void *elements,
                  size_t count); /* packed, unaligned */
void mt_stats_merge(mt_stats *into, const mt_stats *from);

/* The largest finite magnitude, or 0. */
double mt_stats_peak(const mt_stats *stats);

/* The same without the histogram, for a caller that looks at very many small tensors. */
typedef struct {
    uint64_t count, nan, inf, zero;
    double min, max, min_magnitude;
} mt_range;

mt_range mt_range_empty(void);
void mt_range_add(mt_range *range, mt_dtype dtype, const void *elements, size_t count);
void mt_range_merge(mt_range *into, const mt_range *from);
mt_range mt_stats_range(const mt_stats *stats);
void mt_stats_set_range(mt_stats *stats, const mt_range *range);
double mt_range_peak(const mt_range *range);

/* What a narrower type would do to some values. */
typedef struct {
    uint64_t overflow;  /* finite, and rounds past the target's largest */
    uint64_t underflow; /* not zero, and rounds to zero */
} mt_loss;

/* Ranks tensors, the worst highest: any NaN or inf, then any overflow, then elements that become zero; and
 * within each of those by their share. `nonfinite` and `loss` are of `count` elements. */
double mt_damage(uint64_t count, uint64_t nonfinite, mt_loss loss);

void mt_loss_add(mt_loss *loss, mt_dtype target, mt_dtype dtype, const void *elements, size_t count);

/* False where only the elements can tell: some overflow and some do not, or the histogram is too coarse. */
bool mt_stats_loss(const mt_stats *stats, mt_dtype target, mt_loss *out);

/* A way to store values: times 2^log2_scale, then rounded to `target` with saturation. */
typedef struct {
    mt_dtype target;
    int log2_scale;
} mt_encoding;

/* Sums over the finite elements, in units of `unit` squared. The square root of their ratio is the relative
 * L2 error. A `unit` near the peak keeps the squares of f64 values in range. */
typedef struct {
    double error, signal;
} mt_squares;

void mt_squares_add(mt_squares *squares, mt_encoding encoding, double unit, mt_dtype dtype,
                    const void *elements, size_t count);

#endif
