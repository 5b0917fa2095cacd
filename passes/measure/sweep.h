/* A probe's pass over a value: it is scanned and rounded a block at a time, while the block is in the
 * processor's cache, and on all cores if it is large. It neither allocates nor unwinds. */
#ifndef MT_MEASURE_SWEEP_H
#define MT_MEASURE_SWEEP_H

#include "core/graph/graph.h"
#include "core/numeric/scan.h"

typedef struct {
    const mt_tensor *in; /* packed f32 or f64 */
    float *out;          /* NULL for f64; may be the bytes of `in` */
    mt_dtype round_to;   /* or MT_UNKNOWN, to copy */
    mt_overflow overflow;
    bool flushes; /* subnormals */
} mt_sweep;

/* Gives the range after rounding. Adds what was there before to `stats`, unless that is NULL, and what the
 * rounding lost to `loss`. */
mt_range mt_sweep_run(const mt_sweep *sweep, mt_stats *stats, mt_loss *loss);

#endif
