/* Between the files of ONNX Runtime's row. */
#ifndef MT_BACKEND_ORT_OPTIMISER_H
#define MT_BACKEND_ORT_OPTIMISER_H

#include "core/backend/backend.h"

extern const mt_quirk mt_ort_quirks[];
extern const mt_attr_limit mt_ort_attr_limits[];

/* It inlines functions, and an If whose condition is a constant, before it fuses. So a pattern may cross the
 * edges of the scope that defines this value, which may be NULL. */
bool mt_ort_inlines(const mt_graph *graph, const mt_value *value);

/* An AveragePool that loads and gives wrong means, and the same pool after a Pad (ort_pooling.c). */
bool mt_ort_miscounts_padding(const mt_graph *graph, const mt_node *node);
void mt_ort_pad_before_pool(mt_edit *edit, mt_node_id id);

#endif
