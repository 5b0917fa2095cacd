/* What a run showed of a model's quantisers. */
#ifndef MT_QUANTISED_QUANTISED_H
#define MT_QUANTISED_QUANTISED_H

#include "passes/measure/quantised/gauge.h"
#include "passes/measure/reference.h"

/* One that a computed value passes through. */
typedef struct {
    mt_node_id node;
    bool is_result; /* of an operator on codes: all at either end count as clipped, and `error` is NaN */
    const char *format;
    uint64_t count;
    double below, above; /* the shares of the elements that it clips at either end */
    mt_levels levels;
    double min, max;  /* of what came in, and 0 */
    double low, high; /* the range of integer codes under one constant scale; else NaN */
    bool rectifies;   /* that begins at 0, as after a folded Relu */
    /* Relative L2: from clipping, but for what a folded Relu or Clip(0, 6) explains; and from all it does. */
    double clip_error, error;
    mt_off_channels starved; /* channels that carry something, and do not reach its first level */
} mt_quantiser_seen;

/* An integer product whose results differ from those with its weight as u8. */
typedef struct {
    mt_node_id node;
    double miss, peak; /* the largest difference, and the largest right result */
    bool when_fused;   /* the node is the weight's site, and `miss` is its even share of the outputs' error */
} mt_saturation;

typedef struct mt_quantised {
    bool has_original;    /* the reference is another model, or another snapshot */
    const char *original; /* its file, or NULL */
    MT_LIST(mt_quantiser_seen) quantisers;
    MT_LIST(mt_saturation) saturations;
    double fused_error;  /* the outputs', with ONNX Runtime's default options (fused.h); or NaN */
    bool fused_is_worse; /* so the measurement's scores are of that run */
    const struct mt_ranking *ranking; /* or NULL */
} mt_quantised;

/* The model that `graph` is measured against, unless that is itself. */
const mt_graph *mt_original_of(const mt_reference *baseline, const mt_graph *graph);

/* Before a run: has the trace apply the quantisers that the runnable graph lacks, and with `tallies` count
 * what all of them do. */
void mt_gauge_quantisers(mt_arena *arena, const mt_runnable *runnable, mt_trace *trace, bool tallies);

/* After it. */
mt_quantised *mt_read_quantisers(mt_arena *lasting, const mt_reference *baseline, const mt_runnable *runnable,
                                 const mt_trace *trace);

#endif
