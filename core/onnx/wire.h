/* From a file's bytes to protobuf-c's messages, without reading or copying tensor data. */
#ifndef MT_ONNX_WIRE_H
#define MT_ONNX_WIRE_H

#include "core/base/arena.h"

#include <onnx.pb-c.h>

typedef struct {
    Onnx__Model *model; /* in the arena; its tensors' data points into the given bytes */
    size_t nodes, tensors;
} mt_decoded;

/* Checks the encoding and the limits first, so that a message can say what is wrong and where. */
mt_status mt_wire_decode(mt_arena *arena, const uint8_t *bytes, size_t size, mt_decoded *out, mt_error *err);

/* The messages in one field of a message: none, if it is of another type. */
ProtobufCMessage **mt_wire_children(ProtobufCMessage *message, const ProtobufCFieldDescriptor *field,
                                    size_t *count);

/* Calls visit for every tensor in the message, at any depth. */
void mt_wire_each_tensor(ProtobufCMessage *message, void (*visit)(void *context, Onnx__Tensor *tensor),
                         void *context);

/* The fields of a tensor that can hold its numbers, in the order of their field numbers. */
typedef enum {
    MT_FIELD_FLOAT,
    MT_FIELD_INT32,
    MT_FIELD_INT64,
    MT_FIELD_RAW,
    MT_FIELD_DOUBLE,
    MT_FIELD_UINT64,
    MT_FIELD_COUNT,
} mt_data_field;

/* NULL when the tensor does not have that field. */
const ProtobufCBinaryData *mt_wire_data(const Onnx__Tensor *tensor, mt_data_field field);
void mt_wire_clear_data(Onnx__Tensor *tensor);

#endif
