/* What a quantiser does to numbers that pass through it at run time: it rounds each to the nearest that a
 * code stands for. */
#ifndef MT_ANALYSIS_QUANT_ROUND_H
#define MT_ANALYSIS_QUANT_ROUND_H

#include "core/analysis/quant.h"

typedef struct {
    mt_dtype element;
    mt_overflow overflow;
    int64_t axis, block;
    /* Without scales it chooses them: by the format's rule for each block, or else from the tensor's range,
     * as DynamicQuantizeLinear does. */
    const mt_tensor *scales, *zero_points;
    const mt_format *format;
    double second_scale; /* of NVFP4; 0 chooses that too */
    bool comes_after;    /* what it is given is rounded already, so a tally takes either end for clipped */
} mt_rounder;

enum { MT_MOST_LEVEL_BITS = 16, MT_MOST_TALLIED_CHANNELS = 4096 };

/* Along axis 1, or along the last. */
typedef struct {
    uint32_t count;                         /* 0 for none yet; over the limit if they are not tallied */
    float signal[MT_MOST_TALLIED_CHANNELS]; /* the largest magnitude that came in */
    bool alive[MT_MOST_TALLIED_CHANNELS];   /* something other than 0 came out */
} mt_channel_tally;

/* All zero has seen nothing. Only finite numbers count. */
typedef struct {
    uint64_t count, below, above;  /* all, and those over half a step beyond either end of the range */
    double min, max;               /* of what came in, and 0 */
    double signal, miss;           /* sums of squares: of what came in, and of what rounding changed */
    double miss_below, miss_above; /* the parts of `miss` from clipped elements */
    uint8_t seen[(1 << MT_MOST_LEVEL_BITS) / 8];
    mt_channel_tally channels[2];
} mt_quant_tally;

/* False if the graph computes its scales in a way that the view does not show. */
bool mt_rounder_of(mt_arena *arena, const mt_graph *graph, const mt_quant *quant, mt_rounder *out);

/* Rounds the packed f32 tensor `in` into `out`, which may be its own bytes, and adds to `tally`. Either may
 * be NULL. False if the scales do not fit its shape, or memory ran out. It uses no arena, and does not
 * unwind. */
bool mt_rounder_apply(const mt_rounder *rounder, const mt_tensor *in, float *out, mt_quant_tally *tally);

uint32_t mt_tally_levels(const mt_quant_tally *tally);

#endif
