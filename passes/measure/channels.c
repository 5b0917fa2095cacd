#include "passes/measure/channels.h"

#include "passes/measure/metrics.h"

#include <math.h>

enum { BLOCK = 1024, MOST_CHANNELS = 1 << 16, FEWEST_ELEMENTS = 8 };

#define FAR_OFF 0.25    /* a channel's relative error */
#define SWAMPED 0.1     /* its root mean square, of the whole's */
#define NEGLIGIBLE 1e-4 /* its peak, of the whole's: the tail of a softmax is no channel that matters */

typedef struct mt_channel_sums {
    double miss, norm; /* sums of squares */
    double peak;
} mt_channel_sums;

static void add_along(mt_channel_sums *sums, size_t axis, const mt_tensor *got, const mt_tensor *want)
{
    uint64_t stride = 1, within = 0;
    for (size_t i = axis + 1; i < want->rank; i++)
        stride *= (uint64_t)want->dims[i];
    size_t channel = 0;
    for (uint64_t first = 0; first < want->count; first += BLOCK) {
        double a[BLOCK], b[BLOCK];
        size_t length = want->count - first < BLOCK ? (size_t)(want->count - first) : BLOCK;
        mt_tensor_read(got, first, length, MT_F64, a);
        mt_tensor_read(want, first, length, MT_F64, b);
        for (size_t i = 0; i < length; i++) {
            if (isfinite(a[i]) && isfinite(b[i]) && !mt_is_huge_fill(a[i], b[i])) {
                sums[channel].miss += (a[i] - b[i]) * (a[i] - b[i]);
                sums[channel].norm += b[i] * b[i];
                if (fabs(b[i]) > sums[channel].peak)
                    sums[channel].peak = fabs(b[i]);
            }
            if (++within == stride) {
                within = 0;
                channel = channel + 1 == (size_t)want->dims[axis] ? 0 : channel + 1;
            }
        }
    }
}

void mt_channels_add(mt_arena *arena, mt_channel_errors *errors, const mt_tensor *got, const mt_tensor *want)
{
    if (want->rank < 2 || !want->count || !mt_dtype_is_float(want->dtype))
        return;
    errors->count += want->count;
    for (size_t i = 0; i < (want->rank > 2 ? 2U : 1U); i++) {
        size_t axis = i ? 1 : want->rank - 1, size = (size_t)want->dims[axis];
        if (!errors->axes[i].size) {
            errors->axes[i].axis = (int32_t)axis;
            errors->axes[i].size = size;
            if (size > 1 && size <= MOST_CHANNELS)
                errors->axes[i].sums = MT_NEW_ARRAY(arena, mt_channel_sums, size);
        }
        if (size != errors->axes[i].size)
            errors->axes[i].sums = NULL;
        if (errors->axes[i].sums)
            add_along(errors->axes[i].sums, axis, got, want);
    }
}

static mt_off_channels off_along(mt_arena *arena, const mt_channel_sums *sums, int32_t axis, size_t size)
{
    double mean_norm = 0, peak = 0, miss = 0, norm = 0;
    for (size_t i = 0; i < size; i++) {
        mean_norm += sums[i].norm / (double)size;
        peak = fmax(peak, sums[i].peak);
    }
    mt_off_channels off = {.axis = axis, .size = size};
    for (uint32_t i = 0; i < size; i++) {
        if (sums[i].miss > FAR_OFF * FAR_OFF * sums[i].norm && sums[i].norm < SWAMPED * SWAMPED * mean_norm &&
            sums[i].peak > NEGLIGIBLE * peak) {
            MT_PUSH(arena, off.indices, i);
            miss += sums[i].miss;
            norm += sums[i].norm;
        }
    }
    off.error = norm > 0 ? sqrt(miss / norm) : 0;
    return off;
}

mt_off_channels mt_channels_off(mt_arena *arena, const mt_channel_errors *errors)
{
    mt_off_channels most = {0};
    for (size_t i = 0; i < MT_COUNT(errors->axes); i++) {
        size_t size = errors->axes[i].size;
        if (!errors->axes[i].sums || errors->count / size < FEWEST_ELEMENTS)
            continue;
        mt_off_channels off = off_along(arena, errors->axes[i].sums, errors->axes[i].axis, size);
        if (!most.indices.count || off.indices.count * most.size > most.indices.count * size)
            most = off;
    }
    return most;
}
