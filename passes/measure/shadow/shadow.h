/* The shadow of a model: the same graph in f32, with a Probe after each float value that rounds it and takes
 * its measure. ONNX Runtime's CPU kernels could not be used for narrow types: they hide f16 overflow and lack
 * bf16. */
#ifndef MT_SHADOW_SHADOW_H
#define MT_SHADOW_SHADOW_H

#include "core/graph/edit.h"
#include "core/runtime/runtime.h"

typedef struct {
    bool on;                   /* off for a reference: f16 and bf16 values stay f32 */
    mt_dtype as;               /* for f32 values, or MT_UNKNOWN */
    const mt_backend *backend; /* whose sums and subnormals to follow, or NULL */
    bool watches_sums;         /* all of them, and not only those in f16 */
    const bool *only;          /* by value: those to probe, or NULL for all */
    size_t stage_nodes;        /* for the job */
    bool with_digests;         /* likewise */
    bool may_go_abreast;       /* its runs, if there are several (mt_job.abreast) */
} mt_rounding;

typedef struct {
    mt_value_id value; /* also the probe's id */
    mt_dtype round_to; /* or MT_UNKNOWN */
    mt_overflow overflow;
} mt_probe;

/* The id of a probe that only flushes the subnormals of an f16 weight. */
#define MT_FLUSH_PROBE UINT32_MAX

/* Floats that decide a shape: the operands of a Range, the scales of a Resize, and what is cast to an integer
 * size. A conversion keeps them wide, so a what-if leaves them alone, with the arithmetic done only for them.
 */
typedef struct {
    bool *nodes, *values; /* by id: it serves nothing else */
} mt_sizing;

mt_sizing mt_sizing_find(mt_arena *arena, const mt_graph *graph);
bool mt_sizing_reads(const mt_sizing *sizing, const mt_node *node, size_t slot);

typedef struct {
    mt_rounding rounding;
    mt_sizing sizing;
    mt_job job; /* all but its hooks and its activity */
    MT_LIST(mt_probe) probes;
    size_t guessed;         /* values of unknown type, which were taken to have that of their node's input */
    mt_id_list failing;     /* nodes that the back end cannot run in their type */
    mt_id_list unpredicted; /* nodes that the back end sums narrow, in a way that is not known here */
    bool draws;             /* it has random operators, so that a run depends on the runs before it */
} mt_shadow;

/* `graph` is runnable (runnable.h), and `feeds` are bound to it (feeds.h). */
mt_status mt_shadow_build(mt_arena *arena, const mt_graph *graph, mt_rounding rounding, mt_samples feeds,
                          mt_shadow *out, mt_error *err);

/* The type that a value of type `dtype` is rounded to, or MT_UNKNOWN. */
mt_dtype mt_rounding_of(const mt_shadow *shadow, const mt_value *value, mt_dtype dtype);

/* ---- The steps of building one */

/* Makes every f16 and bf16 type and attribute f32, and gives random operators a seed. Weights are left. */
mt_status mt_shadow_widen(mt_arena *arena, mt_edit *edit, mt_error *err);

/* Gives `target`, which is the node or a copy of it, the node's f16 and bf16 attributes in f32. */
void mt_shadow_widen_attributes(mt_edit *edit, const mt_node *node, mt_node_id target);

/* Whether it is fed as an input, of the type that the second gives, and not written into the model. */
bool mt_weight_is_large(const mt_tensor *tensor);
const mt_type *mt_type_of_data(mt_arena *arena, const mt_tensor *tensor);

/* Runtimes refuse versions newer than their own, so this claims the oldest opset that means the same. */
void mt_shadow_lower_opsets(mt_edit *edit);

/* A scope's nodes in an order that can run, with work on weights alone put off until it is needed. */
mt_id_list mt_shadow_schedule(mt_arena *arena, const mt_graph *graph, mt_scope_id scope,
                              uint32_t *due_by_node);

#endif
