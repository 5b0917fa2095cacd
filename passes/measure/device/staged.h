/* A model laid out to show what a provider does in each node. A few nodes run there in their own types, and
 * give up all their values. On the CPU, probes then take those values' measure, and each node's twin computes
 * the same in f32 from the same inputs. So only one stage's values are held at a time.
 *
 * A subgraph cannot be cut. There the twins and probes stand beside the nodes, and the provider runs both. */
#ifndef MT_DEVICE_STAGED_H
#define MT_DEVICE_STAGED_H

#include "passes/measure/device/twins.h"
#include "passes/measure/shadow/shadow.h"

/* How to run a node, as bits. */
enum {
    MT_RUN_ALONE = 1,     /* in a stage of its own, where the runtime cannot skip its inputs' rounding */
    MT_RUN_ALSO_WIDE = 2, /* with a second twin, on the provider */
    MT_RUN_ONLY_WIDE = 4, /* in f32, between Casts */
};

/* `graph` is runnable, `feeds` are bound to it, and `modes` are by node. out->job.parts tells the stages.
 * Each twin is announced in `twins`. */
mt_status mt_staged_build(mt_arena *arena, const mt_graph *graph, const char *provider, mt_samples feeds,
                          const uint8_t *modes, mt_twins *twins, mt_shadow *out, mt_error *err);

/* Whether it has a twin: it draws nothing, has no subgraph, and gives tensors of f32, f16 or bf16. */
bool mt_has_twin(const mt_graph *graph, const mt_node *node);

/* The f16 or bf16 that it reads or gives, or MT_UNKNOWN. */
mt_dtype mt_half_type_of(const mt_graph *graph, const mt_node *node);

/* The samples in the types that `graph` declares. */
mt_samples mt_feeds_as_declared(mt_arena *arena, const mt_graph *graph, mt_samples feeds);

#endif
