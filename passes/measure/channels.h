/* Channels that are far off while the error of the whole is small, because a few large ones swamp the norm:
 * a detector's scores beside its boxes. They are looked for along axis 1 and along the last axis. */
#ifndef MT_MEASURE_CHANNELS_H
#define MT_MEASURE_CHANNELS_H

#include "core/graph/graph.h"

typedef struct {
    int32_t axis;
    size_t size;        /* of that axis */
    mt_id_list indices; /* rising; empty if none is off */
    double error;       /* relative L2 over those */
} mt_off_channels;

/* All zero has seen nothing. */
typedef struct {
    struct {
        int32_t axis;
        size_t size;
        struct mt_channel_sums *sums;
    } axes[2];
    uint64_t count;
} mt_channel_errors;

/* The tensors have as many elements. An axis whose size changes from one to the next holds no channels. */
void mt_channels_add(mt_arena *arena, mt_channel_errors *errors, const mt_tensor *got, const mt_tensor *want);

mt_off_channels mt_channels_off(mt_arena *arena, const mt_channel_errors *errors);

#endif
