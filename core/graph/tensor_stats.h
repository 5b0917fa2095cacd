/* Statistics of float tensors. A large tensor is scanned once, on all cores, and the result stays with it in
 * every snapshot that shares it. Any thread may ask. Scans report progress, so they may unwind. */
#ifndef MT_GRAPH_TENSOR_STATS_H
#define MT_GRAPH_TENSOR_STATS_H

#include "core/graph/graph.h"
#include "core/numeric/scan.h"

/* Whether the functions below apply: the tensor is of a float type and readable. */
bool mt_tensor_has_stats(const mt_tensor *tensor);

/* Whether mt_tensor_stats would return at once, without a long read. */
bool mt_tensor_stats_ready(const mt_tensor *tensor);

void mt_tensor_stats(const mt_tensor *tensor, mt_stats *out);

/* The same without the histogram, which is quicker for a small tensor. */
mt_range mt_tensor_range(const mt_tensor *tensor);

/* The range of any readable tensor, integers too. It reads all of it each time. */
mt_range mt_tensor_read_range(const mt_tensor *tensor);

/* Makes all of these ready in one sweep, which keeps the cores busier than asking for each, and reports
 * progress over the whole. Those that have no statistics are passed over. A cancel keeps what was finished.
 */
void mt_tensors_scan(const mt_tensor *const *tensors, size_t count);
void mt_scan_weights(const mt_graph *graph); /* all that it has */

/* Exact. Reads the tensor again only when the statistics cannot settle it, and remembers the last few
 * answers. */
mt_loss mt_tensor_loss(const mt_tensor *tensor, mt_dtype target);

/* Relative L2 error of tensor * 2^log2_scale, rounded to `target` with saturation and scaled back. */
double mt_tensor_rounding_error(const mt_tensor *tensor, mt_dtype target, int log2_scale);

/* The same for several encodings, in one read. */
void mt_tensor_rounding_errors(const mt_tensor *tensor, const mt_encoding *encodings, size_t count,
                               double *errors);

#endif
