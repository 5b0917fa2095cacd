/* From protobuf-c's messages to the first snapshot. Records point into the messages, which live as long. */
#ifndef MT_ONNX_IMPORT_H
#define MT_ONNX_IMPORT_H

#include "core/graph/edit.h"
#include "core/onnx/external.h"

/* What mt_graph_source points to. No snapshot has training_info, but its external data must go along. */
typedef struct {
    mt_source source;
    MT_LIST(const mt_tensor *) training_data; /* in the order of mt_wire_each_tensor */
} mt_onnx_source;

/* Fills an empty edit. Only a limit can make it fail. */
mt_status mt_import_model(mt_edit *edit, const Onnx__Model *model, mt_file *file, mt_error *err);

/* A tensor that cannot be read gets a `problem`. */
const mt_tensor *mt_import_tensor(mt_external_files *files, const Onnx__Tensor *message);
const mt_tensor *mt_import_sparse(mt_external_files *files, const Onnx__SparseTensor *message);

/* NULL for a message that is NULL or says nothing. */
const mt_type *mt_import_type(mt_arena *arena, const Onnx__Type *message);
mt_dim mt_import_dim(const Onnx__TensorShapeDimension *message);

const mt_string *mt_import_strings(mt_arena *arena, const ProtobufCBinaryData *strings, size_t count);
mt_attr_kind mt_import_attr_kind(const Onnx__Attribute *message);

/* "" for NULL; for a domain, also for the default one's other spelling. */
const char *mt_import_text(const char *text);
const char *mt_import_domain(const char *domain);

#endif
