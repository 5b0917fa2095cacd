/* From a snapshot back to protobuf-c's messages. Each is the one that its record came from, or a shallow
 * copy, so doc strings, metadata and unknown fields go along, and what no edit touched is written as it was.
 */
#ifndef MT_ONNX_MESSAGES_H
#define MT_ONNX_MESSAGES_H

#include "core/graph/graph.h"

#include <onnx.pb-c.h>

/* A tensor of numbers in the model, and its message. */
typedef struct {
    Onnx__Tensor *message;
    const mt_tensor *tensor;
    const char *name;    /* for messages */
    bool stays_inline;   /* a part of a sparse tensor */
    bool keeps_encoding; /* the message still holds the file's own data field */
} mt_tensor_slot;

typedef struct {
    mt_arena *arena;
    const mt_graph *graph;
    Onnx__Model *model;
    MT_LIST(mt_tensor_slot) slots;
} mt_messages;

/* Tensors that must be made get a raw_data of the right length, which only mt_packing_write can follow. Fails
 * if data that the file does not hold itself is missing. */
mt_status mt_messages_build(mt_arena *arena, const mt_graph *graph, mt_messages *out, mt_error *err);

/* Makes a slot's message point to a range of another file instead of holding data. */
void mt_messages_detach(mt_messages *messages, mt_tensor_slot *slot, const char *location, uint64_t offset);

/* The messages as they are now, measured. A change to them outdates it. */
typedef struct {
    uint64_t size; /* of the encoding. Only below 2 GiB can it be written */
    const mt_messages *messages;
    Onnx__Model model;
    const ProtobufCMessage **items; /* those of the main graph, */
    ProtobufCBinaryData *stand_ins; /* and what `model` has in their place */
    size_t item_count;
} mt_packing;

mt_packing mt_packing_of(mt_arena *arena, const mt_messages *messages);
#define MT_LARGEST_MESSAGE ((uint64_t)INT32_MAX)

/* Where encoded bytes go. `tensor` stands for all of a tensor's packed elements. */
typedef struct {
    void (*bytes)(void *context, const void *bytes, size_t size);
    void (*tensor)(void *context, const mt_tensor *tensor);
    void *context;
} mt_sink;

void mt_packing_write(const mt_packing *packing, mt_sink sink);

/* Packs into memory, with all tensors inline. */
mt_status mt_messages_encode(mt_arena *arena, const mt_messages *messages, mt_string *out, mt_error *err);

/* ---- Between the files that build them */

/* A copy of `origin`, or an empty message if that is NULL. */
void *mt_message_like(mt_arena *arena, const ProtobufCMessageDescriptor *schema, const void *origin);

Onnx__Type *mt_message_type(mt_arena *arena, const mt_type *type, const Onnx__Type *origin);

/* `name` is for messages; an initializer's tensor also takes it. */
Onnx__Tensor *mt_message_tensor(mt_messages *messages, const mt_tensor *tensor, const char *name,
                                const mt_value *initializer);
Onnx__SparseTensor *mt_message_sparse(mt_messages *messages, const mt_tensor *tensor, const char *name,
                                      const mt_value *initializer);

/* The last step of building: sees that all data is there, and gives raw_data to the tensors that need it. */
mt_status mt_messages_settle_data(mt_messages *messages, mt_error *err);

#endif
