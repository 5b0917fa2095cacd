/* Which elements of a tensor share which scale. A slice is all that share one: the whole tensor, a channel,
 * or a block. Slices are numbered as ONNX lays their scales out. */
#ifndef MT_GRAPH_SLICING_H
#define MT_GRAPH_SLICING_H

#include <stdbool.h>
#include <stdint.h>

/* All zero: the whole tensor is one slice. */
typedef struct {
    uint64_t outer, length, inner; /* the tensor's shape, folded around the axis */
    uint64_t block;                /* elements of the axis in a slice; 0 for a slice at each of its indices */
} mt_slicing;

mt_slicing mt_slicing_along(uint32_t rank, const int64_t *dims, uint32_t axis, uint64_t block);
uint64_t mt_slice_count(const mt_slicing *slicing);

/* Elements in a row that are all in one slice, or one in each from `slice` on. */
typedef struct {
    uint64_t slice, length;
    bool shared;
} mt_slice_run;

/* The run that starts at `element`, of at most `most` elements. */
mt_slice_run mt_slice_run_at(const mt_slicing *slicing, uint64_t element, uint64_t most);

#endif
