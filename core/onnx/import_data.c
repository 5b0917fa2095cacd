/* Tensors and types. */
#include "core/graph/varints.h"
#include "core/onnx/import.h"
#include "core/onnx/limits.h"
#include "core/onnx/wire.h"

#include <inttypes.h>

static mt_data_field typed_field(mt_dtype dtype)
{
    switch (dtype) {
    case MT_F32:
    case MT_C64:
        return MT_FIELD_FLOAT;
    case MT_F64:
    case MT_C128:
        return MT_FIELD_DOUBLE;
    case MT_I64:
        return MT_FIELD_INT64;
    case MT_U32:
    case MT_U64:
        return MT_FIELD_UINT64;
    default:
        return MT_FIELD_INT32;
    }
}

/* A large tensor's varints are counted only when it is read: opening reads no weight. */
static const char *check_varints(const mt_tensor *tensor)
{
    uint64_t needed = mt_varints_needed(tensor);
    if (tensor->size < needed)
        return "it holds fewer numbers than its shape needs";
    return tensor->memo ? NULL : mt_tensor_verify(tensor);
}

static void attach_inline_data(mt_arena *arena, const Onnx__Tensor *message, uint64_t needed,
                               mt_tensor *tensor)
{
    mt_data_field field = typed_field(tensor->dtype);
    if (message->has_raw_data && (message->raw_data.len || !mt_wire_data(message, field)))
        field = MT_FIELD_RAW;
    const ProtobufCBinaryData *data = mt_wire_data(message, field);
    tensor->bytes = data ? data->data : NULL;
    tensor->size = data ? data->len : 0;
    if (data && (field == MT_FIELD_INT32 || field == MT_FIELD_INT64 || field == MT_FIELD_UINT64)) {
        tensor->storage = MT_STORED_VARINTS;
        tensor->problem = check_varints(tensor);
    } else if (tensor->size != needed) {
        tensor->problem =
            mt_arena_printf(arena, "it holds %zu bytes, but its shape needs %" PRIu64, tensor->size, needed);
    }
}

const mt_string *mt_import_strings(mt_arena *arena, const ProtobufCBinaryData *strings, size_t count)
{
    mt_string *copies = MT_NEW_ARRAY(arena, mt_string, count);
    for (size_t i = 0; i < count; i++)
        copies[i] = (mt_string){mt_arena_strndup(arena, (const char *)strings[i].data, strings[i].len),
                                strings[i].len};
    return copies;
}

static mt_tensor *new_tensor(mt_arena *arena, mt_dtype dtype, size_t rank, const int64_t *dims)
{
    mt_tensor *tensor = mt_tensor_new(arena, dtype, rank > MT_LIMIT_RANK ? 0 : (uint32_t)rank, dims);
    if (rank > MT_LIMIT_RANK)
        tensor->problem = mt_arena_printf(arena, "its rank is beyond the limit of %d", MT_LIMIT_RANK);
    return tensor;
}

const mt_tensor *mt_import_tensor(mt_external_files *files, const Onnx__Tensor *message)
{
    mt_tensor *tensor =
        new_tensor(files->arena, mt_dtype_from_onnx(message->data_type), message->n_dims, message->dims);
    tensor->origin = message;
    tensor->external = message->data_location == MT_LOCATION_EXTERNAL;
    tensor->storage = tensor->dtype == MT_STRING ? MT_STORED_STRINGS : MT_STORED_PACKED;
    uint64_t needed = 0;
    if (tensor->problem)
        return tensor;
    if (tensor->dtype == MT_STRING) {
        tensor->strings = mt_import_strings(files->arena, message->string_data, message->n_string_data);
        if (message->n_string_data != tensor->count || tensor->external)
            tensor->problem = "it does not hold as many strings as its shape needs";
    } else if (!mt_dtype_bytes(tensor->dtype, tensor->count, &needed)) {
        tensor->problem =
            mt_arena_printf(files->arena, "its element type, number %d, is unknown", message->data_type);
    } else if (tensor->external) {
        mt_external_attach(files, message, needed, tensor);
    } else {
        attach_inline_data(files->arena, message, needed, tensor);
    }
    return tensor;
}

static const char *check_sparse(const mt_tensor *tensor)
{
    const mt_tensor *values = tensor->source, *indices = tensor->indices;
    if (values->problem || indices->problem)
        return values->problem ? values->problem : indices->problem;
    bool fits = indices->rank == 1 || (indices->rank == 2 && indices->dims[1] == tensor->rank);
    if (!fits || !mt_dtype_is_integer(indices->dtype) || (uint64_t)indices->dims[0] != values->count)
        return "its indices do not fit its values";
    return values->count > tensor->count ? "it holds more values than its shape has places" : NULL;
}

const mt_tensor *mt_import_sparse(mt_external_files *files, const Onnx__SparseTensor *message)
{
    const mt_tensor *values = message->values ? mt_import_tensor(files, message->values) : NULL;
    mt_tensor *tensor =
        new_tensor(files->arena, values ? values->dtype : MT_UNKNOWN, message->n_dims, message->dims);
    const mt_tensor *none = mt_tensor_ints(files->arena, 0, NULL);
    tensor->origin = message;
    tensor->storage = MT_STORED_SPARSE;
    tensor->source = values ? values : none;
    tensor->indices = message->indices ? mt_import_tensor(files, message->indices) : none;
    if (!tensor->problem)
        tensor->problem = values ? check_sparse(tensor) : "it has no values";
    return tensor;
}

/* Some exporters write -1, or a question mark, for a size that they do not know. */
mt_dim mt_import_dim(const Onnx__TensorShapeDimension *message)
{
    if (message->has_dim_value && message->dim_value >= 0)
        return (mt_dim){.size = message->dim_value};
    const char *name = mt_import_text(message->dim_param);
    return (mt_dim){.size = MT_DIM_UNKNOWN, .name = !*name || (*name == '?' && !name[1]) ? NULL : name};
}

static const mt_type *import_leaf(mt_arena *arena, mt_type_kind kind, int32_t element,
                                  const Onnx__TensorShape *shape)
{
    int32_t rank = shape && shape->n_dim <= MT_LIMIT_RANK ? (int32_t)shape->n_dim : MT_RANK_UNKNOWN;
    mt_type *type = (mt_type *)mt_type_tensor(arena, mt_dtype_from_onnx(element), rank, NULL);
    type->kind = kind;
    for (int32_t i = 0; i < rank; i++)
        ((mt_dim *)type->dims)[i] = mt_import_dim(shape->dim[i]);
    return type;
}

const mt_type *mt_import_type(mt_arena *arena, const Onnx__Type *message)
{
    if (!message)
        return NULL;
    if (message->tensor_type)
        return import_leaf(arena, MT_TENSOR, message->tensor_type->elem_type, message->tensor_type->shape);
    if (message->sparse_tensor_type)
        return import_leaf(arena, MT_SPARSE, message->sparse_tensor_type->elem_type,
                           message->sparse_tensor_type->shape);
    if (message->sequence_type)
        return mt_type_wrap(arena, MT_SEQUENCE, mt_import_type(arena, message->sequence_type->elem_type));
    if (message->optional_type)
        return mt_type_wrap(arena, MT_OPTIONAL, mt_import_type(arena, message->optional_type->elem_type));
    if (message->map_type) {
        mt_type *map =
            (mt_type *)mt_type_wrap(arena, MT_MAP, mt_import_type(arena, message->map_type->value_type));
        map->dtype = mt_dtype_from_onnx(message->map_type->key_type);
        return map;
    }
    return message->opaque_type ? mt_type_wrap(arena, MT_OPAQUE, NULL) : NULL;
}
