/* Exporters seldom hand a scale straight to its reader: equal ones are shared through Identity nodes, a
 * converter leaves a Cast, a function takes it as an argument. These follow a constant across such steps. */
#ifndef MT_FLOAT8_COPIES_H
#define MT_FLOAT8_COPIES_H

#include "core/graph/graph.h"

/* ---- From a reader back to the constant, over at most 8 nodes. `value` may be NULL. */

/* mt_value_constant of the value, or of what Identity nodes copy into it. */
const mt_tensor *mt_copied_constant(const mt_graph *graph, const mt_value *value);

/* Whether it is one constant number, perhaps cast, negated or reshaped on the way; the number goes to *out.
 */
bool mt_carried_scalar(const mt_graph *graph, const mt_value *value, double *out);

/* ---- From a weight on to its readers */

/* Whether an Identity, a Cast or a call reads the value. */
bool mt_is_handed_on(const mt_graph *graph, const mt_value *value);

/* The weight itself, then what Identity, Casts between floats and calls make of it: 1,024 values at most. */
mt_id_list mt_copies_of(mt_arena *arena, const mt_graph *graph, const mt_value *weight);

#endif
