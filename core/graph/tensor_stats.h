/* Statistics of float tensors. A large tensor is scanned once, on all cores, and the result stays with it in
 * every snapshot that shares it. Any thread may ask. Scans report progress, so they may unwind. */
#ifndef MT_GRAPH_TENSOR_STATS_H
#define MT_GRAPH_TENSOR_STATS_H

#include "core/graph/tensor.h"
#include "core/numeric/scan.h"

/* Whether the functions below apply: the tensor is of a float type and readable. */
bool mt_tensor_has_stats(const mt_tensor *tensor);

/* Whether mt_tensor_stats would return at once, without a long read. */
bool mt_tensor_stats_ready(const mt_tensor *tensor);

void mt_tensor_stats(const mt_tensor *tensor, mt_stats *out);

/* Exact. Reads the tensor again only when the statistics cannot settle it, and remembers the answer. */
mt_loss mt_tensor_loss(const mt_tensor *tensor, mt_dtype target);

/* Relative L2 error of tensor * 2^log2_scale, rounded to `target` with saturation and scaled back. */
double mt_tensor_rounding_error(const mt_tensor *tensor, mt_dtype target, int log2_scale);

#endif
