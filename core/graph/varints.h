/* Tensors stored as protobuf varints (int32_data, int64_data, uint64_data), decoded when they are read. */
#ifndef MT_GRAPH_VARINTS_H
#define MT_GRAPH_VARINTS_H

#include "core/graph/tensor.h"

/* How many varints the tensor's shape needs, and how many it has. The second reads it through, once. */
uint64_t mt_varints_needed(const mt_tensor *tensor);
uint64_t mt_varints_stored(const mt_tensor *tensor);

/* Decodes varints first..first+count; any that are missing are 0. */
void mt_varints_decode(const mt_tensor *tensor, uint64_t first, size_t count, uint64_t *out);

/* How many elements share one varint: the 4- and 2-bit types store a byte of them in each. */
unsigned mt_varint_elements(mt_dtype dtype);

#endif
