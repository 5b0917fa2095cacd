/* Where ONNX Runtime ran each node, from the profile that a job leaves. The nodes are the runtime's: its
 * optimiser has fused some of the model's, and has added others. */
#ifndef MT_RUNTIME_PLACEMENT_H
#define MT_RUNTIME_PLACEMENT_H

#include "core/graph/graph.h"

typedef struct {
    const char *name, *op;
    mt_node_id node;   /* the model's of that name, or MT_NONE */
    bool gives_floats; /* the runtime keeps work on shapes on the CPU by choice */
} mt_placed;

typedef struct {
    const char *provider;         /* as the user named it */
    size_t on_provider;           /* how many nodes ran there */
    MT_LIST(mt_placed) fallbacks; /* those that ran on the CPU instead, in running order */
    MT_LIST(const char *) casts;  /* the values at which the runtime inserted a Cast */
    size_t copies;                /* between the CPU's memory and the device's */
} mt_placement;

/* Whether a node of this name can be told in a profile, which escapes nothing. */
bool mt_name_suits_profile(const char *name);

/* `graph` is the one that ran. The text in *out lives in `arena`. */
mt_status mt_placement_read(mt_arena *arena, const char *profile, const mt_graph *graph, const char *provider,
                            mt_placement *out, mt_error *err);

#endif
