/* The opset that bf16 needs, on the way there and on the way back. Each change comes with a note. */
#ifndef MT_RETYPE_OPSETS_H
#define MT_RETYPE_OPSETS_H

#include "passes/rewrites/retype/retype.h"

/* Raises it as far as the nodes that would change need. */
mt_status mt_raise_opset_for_bf16(mt_rewrite *rw, const mt_retype_request *request, mt_error *err);

/* Goes from 22 back to 21, if ONNX Runtime needs that and no node needs 22. `rw->graph` must be up to date.
 */
void mt_lower_opset_after_bf16(mt_rewrite *rw);

#endif
