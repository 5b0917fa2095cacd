/* What the shapes alone say about a node's sums. */
#ifndef MT_SUMS_LENGTH_H
#define MT_SUMS_LENGTH_H

#include "core/backend/backend.h"

/* Whether the back end would add up in `dtype` so many terms that the sum may overflow or lose its later
 * ones: more than 2 to the number of the type's fraction bits, or a number that the file does not fix. Looks
 * no further than the node's operands. `backend` may be NULL. */
bool mt_sum_is_long(const mt_backend *backend, const mt_graph *graph, const mt_node *node, mt_dtype dtype);

/* For such a node: "webgpu adds up its 1500 terms in f16". */
const char *mt_long_sum_text(mt_arena *arena, const mt_backend *backend, const mt_graph *graph,
                             const mt_node *node, mt_dtype dtype);

#endif
