/* Is this a constant, and which? Exporters seldom hand one straight to its reader: equal ones are shared
 * through Identity nodes, a converter leaves a Cast, a scalar is unsqueezed or expanded.
 *
 * `through` says which operators may stand between, as traits; 0 asks for the value's own data. Both
 * functions accept a NULL value, and have a bounded cost. */
#ifndef MT_ANALYSIS_CONSTANT_H
#define MT_ANALYSIS_CONSTANT_H

#include "core/ops/traits.h"

/* Among the traits: an initializer that a caller may override counts too. Right for a warning, and wrong for
 * a rewrite that must keep the model's meaning. */
#define MT_OR_DEFAULT MT_TRAIT(63)

/* All that mt_constant_number can work out. */
#define MT_ANY_WAY ((MT_MOVES & ~MT_PADS) | MT_CASTS | MT_SIGNS)

typedef struct {
    const mt_value *source;  /* the initializer, or the output of the Constant or ConstantOfShape */
    const mt_tensor *tensor; /* readable, and as it is stored there; NULL if the value is no constant */
} mt_constant;

/* The stored data behind the value. With MT_FILLS, the one element of a ConstantOfShape is such data. */
mt_constant mt_constant_of(const mt_graph *graph, const mt_value *value, mt_traits through);

/* Whether all its elements are one stored number, which goes to *out as it arrives: cast, and with its sign.
 * Unless `through` lets it be repeated, the value has exactly one element. */
bool mt_constant_number(const mt_graph *graph, const mt_value *value, mt_traits through, double *out);

#endif
