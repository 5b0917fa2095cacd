/* What an operator does with the floats that it is given. Which types it takes is the operator table's to
 * say; this is the part of its meaning that the table does not hold. */
#ifndef MT_OPS_TRAITS_H
#define MT_OPS_TRAITS_H

#include "core/graph/graph.h"

/* f64, f32, f16 and bf16: the types that models compute in. */
bool mt_is_compute_type(mt_dtype dtype);

/* That type, for a tensor or for the tensors in sequences and optionals. MT_UNKNOWN for any other value. */
mt_dtype mt_compute_type_of(const mt_value *value);

/* Cast or CastLike. */
bool mt_node_casts(const mt_node *node);

/* Its outputs hold only elements of its inputs, or copies of a constant, so no type gives a better result
 * than the one that they come in. */
bool mt_node_moves_data(const mt_node *node);

/* It looks at the input's shape or type, and not at its elements. */
bool mt_node_ignores_elements(const mt_node *node, size_t slot);

/* Whether it is worked out from a Shape or a Size, in a few steps. `value` may be NULL. */
bool mt_value_is_size(const mt_graph *graph, const mt_value *value);

/* One path by which data crosses between a node and its subgraphs, or the function that it calls. All the
 * places on it have one element type. Each is an index, or MT_NO_PORT. */
#define MT_NO_PORT UINT32_MAX
typedef struct {
    uint32_t input, inner_input, inner_output, output;
} mt_channel;

typedef struct {
    MT_LIST(mt_channel) list;
    const mt_scope_id *scopes; /* the subgraphs, or the function */
    size_t scope_count;
} mt_channels;

/* False unless the node is a call, or a well-formed If, Loop, Scan or SequenceMap. */
bool mt_node_channels(mt_arena *arena, const mt_graph *graph, const mt_node *node, mt_channels *out);

bool mt_has_functions(const mt_graph *graph);

/* Whether the call's floats have the types that are known in its function, which all its calls agree on. */
bool mt_call_agrees(const mt_graph *graph, const mt_node *call);

#endif
