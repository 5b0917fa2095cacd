/* The opsets that a pass needs imported for the nodes it adds, and those that it leaves unused. */
#ifndef MT_GRAPH_IMPORTS_H
#define MT_GRAPH_IMPORTS_H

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

#endif
