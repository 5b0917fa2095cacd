/* How large a snapshot's file would be. */
#ifndef MT_ONNX_SIZE_H
#define MT_ONNX_SIZE_H

#include "core/graph/graph.h"

/* With all its weights inside. Reads none of them. */
mt_status mt_onnx_size(const mt_graph *graph, uint64_t *bytes, mt_error *err);

#endif
