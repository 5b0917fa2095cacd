/* The quantisers at a probe. */
#ifndef MT_QUANTISED_GAUGE_H
#define MT_QUANTISED_GAUGE_H

#include "core/analysis/quant_data.h"
#include "core/analysis/quant_round.h"

typedef struct mt_gauge {
    const struct mt_gauge *next;
    mt_node_id node;
    mt_rounder rounder;
    bool applies;          /* the probe stands in for the node */
    mt_quant_tally *tally; /* in shared memory, or NULL */
} mt_gauge;

/* In the child. Gives `in`, or if a quantiser applies the same tensor with the bytes of `out`. */
mt_tensor mt_gauge_pass(const mt_gauge *first, const mt_tensor *in, float *out);

#endif
