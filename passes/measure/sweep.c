#include "passes/measure/sweep.h"

#include "core/base/parallel.h"
#include "core/sums/sum.h"

#include <math.h>
#include <pthread.h>
#include <string.h>

enum { BLOCK = 1 << 14, PIECE = 1 << 18 }; /* elements: for the cache, and for a thread */

typedef struct {
    const mt_sweep *sweep;
    pthread_mutex_t lock; /* over the rest */
    mt_range after;
    mt_stats *stats;
    mt_loss *loss;
} totals;

static mt_range range_of(const float *elements, size_t count)
{
    mt_range range = mt_range_empty();
    mt_range_add(&range, MT_F32, elements, count);
    return range;
}

/* Gives the range after rounding, which mostly follows from the one before without another scan. */
static mt_range round_block(const mt_sweep *sweep, size_t first, size_t count, mt_range before, mt_loss *loss)
{
    const float *in = (const float *)(const void *)sweep->in->bytes + first;
    float *out = sweep->out + first;
    mt_dtype dtype = sweep->round_to;
    mt_round_floats(dtype, in, out, count, MT_OVERFLOW);
    bool flushes = sweep->flushes && before.min_magnitude < mt_dtype_row(dtype)->min_normal;
    if (flushes)
        mt_sum_kernels()->round(MT_IN_FLUSHED_F16, out, count);
    bool leaves_range = before.inf || !isfinite(mt_round(dtype, mt_range_peak(&before), MT_OVERFLOW));
    if (!leaves_range && !flushes && mt_round(dtype, before.min_magnitude, MT_SATURATE) != 0) {
        if (before.min <= before.max) {
            before.min = mt_round(dtype, before.min, MT_OVERFLOW);
            before.max = mt_round(dtype, before.max, MT_OVERFLOW);
        }
        return before;
    }
    mt_range after = range_of(out, count);
    uint64_t wild = before.nan + before.inf;
    loss->underflow += after.zero - before.zero;
    loss->overflow += after.nan + after.inf > wild ? after.nan + after.inf - wild : 0;
    if (!leaves_range || sweep->overflow != MT_SATURATE)
        return after;
    mt_round_floats(dtype, in, out, count, MT_SATURATE);
    return range_of(out, count);
}

static void sweep_block(totals *all, size_t first, size_t count)
{
    const mt_sweep *sweep = all->sweep;
    mt_dtype dtype = sweep->in->dtype;
    const uint8_t *in = sweep->in->bytes + first * (mt_dtype_row(dtype)->bits / 8);
    mt_range range = mt_range_empty();
    mt_stats stats;
    if (all->stats) {
        mt_stats_init(&stats);
        mt_stats_add(&stats, dtype, in, count);
        range = mt_stats_range(&stats);
    } else {
        mt_range_add(&range, dtype, in, count);
    }
    mt_loss loss = {0};
    if (sweep->out && sweep->round_to)
        range = round_block(sweep, first, count, range, &loss);
    else if (sweep->out && (const void *)sweep->out != sweep->in->bytes)
        memcpy(sweep->out + first, in, count * sizeof(float));

    pthread_mutex_lock(&all->lock);
    mt_range_merge(&all->after, &range);
    if (all->stats)
        mt_stats_merge(all->stats, &stats);
    all->loss->overflow += loss.overflow;
    all->loss->underflow += loss.underflow;
    pthread_mutex_unlock(&all->lock);
}

static void sweep_piece(void *context, size_t index, unsigned worker)
{
    (void)worker;
    totals *all = context;
    size_t count = all->sweep->in->count, end = count / PIECE > index + 1 ? (index + 1) * PIECE : count;
    for (size_t first = index * PIECE; first < end; first += BLOCK)
        sweep_block(all, first, end - first < BLOCK ? end - first : BLOCK);
}

mt_range mt_sweep_run(const mt_sweep *sweep, mt_stats *stats, mt_loss *loss)
{
    totals all = {sweep, PTHREAD_MUTEX_INITIALIZER, mt_range_empty(), stats, loss};
    size_t pieces = sweep->in->count / PIECE;
    if (pieces > 1)
        mt_parallel(NULL, pieces, sweep_piece, &all);
    else
        sweep_piece(&all, 0, 0);
    return all.after;
}
