/* protobuf-c copies all that it unpacks. So it is given a skeleton: a copy of the encoding in which each
 * tensor's data is replaced by a reference to where it lies. Writing one checks the encoding and the limits.
 *
 * The items of the main graph's lists (nodes, initializers and so on) are nearly all of a file. They are left
 * out of the model's skeleton and dealt into batches, so that all cores can work on them. */
#ifndef MT_ONNX_SKELETON_H
#define MT_ONNX_SKELETON_H

#include "core/graph/tensor.h"
#include "core/onnx/wire.h"

enum { MT_MOST_GRAPH_FIELDS = 16 };

/* A stretch of the main graph's encoding. */
typedef struct {
    const uint8_t *start, *end;
    /* By the list's place in the graph's descriptor: */
    uint32_t items_before[MT_MOST_GRAPH_FIELDS], counts[MT_MOST_GRAPH_FIELDS];
} mt_batch;

/* What the limits are held against. */
typedef struct {
    size_t messages, nodes, tensors;
    size_t decoded_size, structure_size;
} mt_tally;

/* Set the first two, and leave the rest zero. */
typedef struct {
    mt_arena *arena;
    mt_string file;
    uint8_t *bytes; /* from malloc, for the caller to free whatever happens */
    size_t length, capacity;
    mt_tally tally;
    MT_LIST(mt_batch) batches;
    uint32_t item_counts[MT_MOST_GRAPH_FIELDS];
} mt_skeleton;

/* The model without the items, for which it lists batches and counts. */
mt_status mt_skeleton_of_model(mt_skeleton *skeleton, mt_error *err);

/* Each item of the batch: an mt_item_header, unaligned, and then its encoding. */
mt_status mt_skeleton_of_batch(mt_skeleton *skeleton, const mt_batch *batch, mt_error *err);

typedef struct {
    uint32_t field, index; /* its list's place in the graph's descriptor, and its own in that list */
    uint32_t length;
} mt_item_header;

/* Adds one skeleton's tally to the total, and fails if that is beyond a limit. */
mt_status mt_tally_add(mt_tally *total, mt_tally part, mt_error *err);

/* Makes the data fields of a tensor that was unpacked from a skeleton point into the file. */
void mt_skeleton_follow_references(void *unused, Onnx__Tensor *tensor);

#endif
