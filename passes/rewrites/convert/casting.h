/* Changes to Cast nodes that exist already. Nodes and values are read from the edit's draft. */
#ifndef MT_CONVERT_CASTING_H
#define MT_CONVERT_CASTING_H

#include "core/graph/edit.h"

/* Makes a Cast or a CastLike a Cast to `dtype`. */
void mt_cast_retarget(mt_edit *edit, mt_node_id cast, mt_dtype dtype);

/* The cast's output is an output of its scope, and `source` has all that it needs. If the node that makes
 * `source` can make it instead, `source` and the cast go. If not, the cast becomes an Identity. Returns the
 * value that now stands for `source`. */
mt_value_id mt_cast_dissolve_output(mt_edit *edit, mt_node_id cast, mt_value_id source);

/* Removes the cast if nothing uses its output, and so on up through the casts that fed it. */
void mt_cast_drop_unused(mt_edit *edit, mt_node_id cast);

#endif
