/* Comparing each value that a provider gives with its twins (staged.h), element by element, as they pass. */
#ifndef MT_DEVICE_TWINS_H
#define MT_DEVICE_TWINS_H

#include "passes/measure/device/conduct.h"
#include "passes/measure/trace.h"

typedef enum {
    MT_TWIN_OWN,   /* the value itself */
    MT_TWIN_EXACT, /* in f32, on the CPU */
    MT_TWIN_WIDE,  /* in f32, on the provider */
    MT_TWIN_KINDS,
} mt_twin_kind;

typedef struct {
    struct mt_twin_record *records; /* by value, in shared memory */
    uint32_t value_limit;
    mt_run_hooks trace;
} mt_twins;

mt_twins mt_twins_new(mt_arena *arena, const mt_graph *graph);

/* Announces a twin, and gives the id for its probe. The value's own probe has the value's id. */
uint32_t mt_twins_expect(mt_twins *twins, const mt_value *value, mt_twin_kind kind);

/* Hooks that also fill the trace, but for its outputs. */
mt_run_hooks mt_twins_hooks(mt_twins *twins, mt_trace *trace);

/* ---- After the run */

/* A probe sees a value only once it is rounded. This tells the taps what the rounding did, with that
 * inside the node. */
void mt_twins_tell_losses(const mt_twins *twins, mt_trace *trace);

/* Whether the value is so far from its twin that its node should run alone, and in f32 too. With
 * `trusts_sums`, not if a narrow sum is the likely reason. */
bool mt_twins_suspect(const mt_twins *twins, const mt_graph *graph, const mt_value *value, bool trusts_sums);

mt_conduct mt_twins_judge(const mt_twins *twins, const mt_trace *trace, const mt_graph *graph,
                          const mt_value *value);

#endif
