/* Between the two files of ONNX Runtime's row. */
#ifndef MT_BACKEND_ORT_OPTIMISER_H
#define MT_BACKEND_ORT_OPTIMISER_H

#include "core/backend/backend.h"

extern const mt_quirk mt_ort_quirks[];

/* It inlines functions, and an If whose condition is a constant, before it fuses. So a pattern may cross the
 * edges of the scope that defines this value, which may be NULL. */
bool mt_ort_inlines(const mt_graph *graph, const mt_value *value);

#endif
