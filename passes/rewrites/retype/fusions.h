/* Spellings that ONNX Runtime's optimiser mistakes once types have changed. */
#ifndef MT_RETYPE_FUSIONS_H
#define MT_RETYPE_FUSIONS_H

#include "passes/rewrites/retype/typing.h"

/* After rewiring: spells the nodes that would set off a bad fusion in another way, which computes the same.
 */
void mt_avoid_bad_fusions(const mt_typing *typing);

/* The same for these nodes of `rw->graph`. */
void mt_avoid_bad_fusions_among(mt_rewrite *rw, mt_id_list nodes);

#endif
