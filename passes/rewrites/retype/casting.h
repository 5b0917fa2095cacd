/* Questions about the Cast nodes that a model has, and changes to them. */
#ifndef MT_RETYPE_CASTING_H
#define MT_RETYPE_CASTING_H

#include "core/graph/edit.h"

/* The types of a sound Cast or CastLike. Both are MT_UNKNOWN for any other node, and if either is not known.
 */
typedef struct {
    mt_dtype from, to;
} mt_cast_types;

mt_cast_types mt_cast_types_of(const mt_graph *graph, const mt_node *node);

/* Whether it is a cast that gives every value back as it is. `node` may be NULL. */
bool mt_cast_is_exact(const mt_graph *graph, const mt_node *node);

/* The input of the Cast between compute types that makes the value, or NULL. `value` may be NULL. */
const mt_value *mt_cast_source(const mt_graph *graph, const mt_value *value);

/* ---- Changes. Nodes and values are read from the edit's draft. */

/* Makes a Cast or a CastLike a Cast to `dtype`. */
void mt_cast_retarget(mt_edit *edit, mt_node_id cast, mt_dtype dtype);

/* The cast's output is an output of its scope, and `source` has all that it needs. If the node that makes
 * `source` can make it instead, `source` and the cast go. If not, the cast becomes an Identity. Returns the
 * value that now stands for `source`. */
mt_value_id mt_cast_dissolve_output(mt_edit *edit, mt_node_id cast, mt_value_id source);

/* Removes the cast if nothing uses its output, and so on up through the casts that fed it. */
void mt_cast_drop_unused(mt_edit *edit, mt_node_id cast);

#endif
