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

/* What a narrower type would do to some values. */
typedef struct {
    uint64_t overflow;  /* finite, and rounds past the target's largest */
    uint64_t underflow; /* not zero, and rounds to zero */
} mt_loss;

#endif
