/* What the passes that add standard operators to a model have in common. */
#ifndef MT_ADAPT_COMMON_H
#define MT_ADAPT_COMMON_H

#include "core/graph/edit.h"

enum { MT_CAST_LIKE_OPSET = 15 };

/* The default-domain opset for a new node in `scope`. Where none is imported, the one that would be. */
int64_t mt_standard_opset(const mt_graph *graph, mt_scope_id scope);

/* Imports that opset where it is missing. */
void mt_standard_import(mt_edit *edit, mt_scope_id scope);

/* Drops the imports of a domain that no node needs any more. Costs one walk of the graph. */
void mt_drop_unused_import(mt_edit *edit, const char *domain);

/* The first opset from `opset` on in which every input of `op` takes `dtype`, or 0 if there is none. */
int64_t mt_first_opset_taking(const char *op, int64_t opset, mt_dtype dtype);

/* Whether `made` (or MT_NONE), which was added before an earlier node in file order, can be read by `node`.
 */
bool mt_can_reuse(const mt_edit *edit, mt_value_id made, const mt_node *node);

/* A value in a function has no type where the calls disagree. This gives, by value id, the element types that
 * the calls give such values; the bit of MT_UNKNOWN stands for a call that gives none. */
const mt_dtype_set *mt_call_types(mt_arena *arena, const mt_graph *graph);

/* The element types that a value may have: its own, else those in `calls`. Both may be NULL. */
mt_dtype_set mt_possible_types(const mt_dtype_set *calls, const mt_value *value);

/* The only member of a set, or MT_UNKNOWN. */
mt_dtype mt_only_type(mt_dtype_set types);

#endif
