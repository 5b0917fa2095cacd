/* The messages of types and tensors. */
#include "core/onnx/import.h"
#include "core/onnx/messages.h"
#include "core/onnx/wire.h"

#include <inttypes.h>
#include <string.h>

void *mt_message_like(mt_arena *arena, const ProtobufCMessageDescriptor *schema, const void *origin)
{
    if (origin)
        return mt_arena_copy(arena, origin, 1, schema->sizeof_message);
    void *message = mt_arena_alloc(arena, 1, schema->sizeof_message);
    protobuf_c_message_init(schema, message);
    return message;
}

/* ---- Types */

static Onnx__TensorShape *shape_message(mt_arena *arena, const mt_type *type, const Onnx__TensorShape *origin)
{
    if (type->rank == MT_RANK_UNKNOWN)
        return NULL;
    bool same_rank = origin && origin->n_dim == (size_t)type->rank;
    Onnx__TensorShape *shape = mt_message_like(arena, &onnx__tensor_shape__descriptor, origin);
    shape->n_dim = (size_t)type->rank;
    shape->dim = MT_NEW_ARRAY(arena, Onnx__TensorShapeDimension *, shape->n_dim);
    for (size_t i = 0; i < shape->n_dim; i++) {
        Onnx__TensorShapeDimension *dim = mt_message_like(arena, &onnx__tensor_shape_dimension__descriptor,
                                                          same_rank ? origin->dim[i] : NULL);
        if (!mt_dim_equal(mt_import_dim(dim), type->dims[i])) {
            dim->has_dim_value = type->dims[i].size != MT_DIM_UNKNOWN;
            dim->dim_value = type->dims[i].size;
            dim->dim_param = dim->has_dim_value ? NULL : (char *)type->dims[i].name;
        }
        shape->dim[i] = dim;
    }
    return shape;
}

/* An unknown element type leaves the field alone: it may hold a number that is newer than we are. */
static void set_element(protobuf_c_boolean *has, int32_t *number, mt_dtype dtype)
{
    if (dtype != MT_UNKNOWN) {
        *has = true;
        *number = (int32_t)dtype;
    }
}

Onnx__Type *mt_message_type(mt_arena *arena, const mt_type *type, const Onnx__Type *origin)
{
    if (!type || type->kind == MT_OPAQUE)
        return (Onnx__Type *)origin;
    Onnx__Type *out = mt_message_like(arena, &onnx__type__descriptor, origin);
    const Onnx__Type old = *out;
    *out = (Onnx__Type){.base = old.base, .has_denotation = old.has_denotation, .denotation = old.denotation};
    if (type->kind == MT_TENSOR) {
        Onnx__TypeTensor *tensor = out->tensor_type =
            mt_message_like(arena, &onnx__type_tensor__descriptor, old.tensor_type);
        set_element(&tensor->has_elem_type, &tensor->elem_type, type->dtype);
        tensor->shape = shape_message(arena, type, tensor->shape);
    } else if (type->kind == MT_SPARSE) {
        Onnx__TypeSparseTensor *sparse = out->sparse_tensor_type =
            mt_message_like(arena, &onnx__type_sparse_tensor__descriptor, old.sparse_tensor_type);
        set_element(&sparse->has_elem_type, &sparse->elem_type, type->dtype);
        sparse->shape = shape_message(arena, type, sparse->shape);
    } else if (type->kind == MT_SEQUENCE) {
        out->sequence_type = mt_message_like(arena, &onnx__type_sequence__descriptor, old.sequence_type);
        out->sequence_type->elem_type = mt_message_type(arena, type->inner, out->sequence_type->elem_type);
    } else if (type->kind == MT_OPTIONAL) {
        out->optional_type = mt_message_like(arena, &onnx__type_optional__descriptor, old.optional_type);
        out->optional_type->elem_type = mt_message_type(arena, type->inner, out->optional_type->elem_type);
    } else {
        Onnx__TypeMap *map = out->map_type =
            mt_message_like(arena, &onnx__type_map__descriptor, old.map_type);
        set_element(&map->has_key_type, &map->key_type, type->dtype);
        map->value_type = mt_message_type(arena, type->inner, map->value_type);
    }
    return out;
}

/* ---- Tensors */

/* Whether the tensor's data is still what its message holds, however that is encoded and even if it is wrong.
 */
static bool is_as_stored(const mt_tensor *tensor)
{
    const Onnx__Tensor *origin = tensor->origin;
    if (!origin || tensor->external || tensor->storage == MT_STORED_DERIVED ||
        mt_dtype_from_onnx(origin->data_type) != tensor->dtype)
        return false;
    for (mt_data_field field = 0; tensor->bytes && field < MT_FIELD_COUNT; field++) {
        const ProtobufCBinaryData *data = mt_wire_data(origin, field);
        if (data && data->data == tensor->bytes)
            return true;
    }
    return !tensor->bytes;
}

Onnx__Tensor *mt_message_tensor(mt_messages *messages, const mt_tensor *tensor, const char *name,
                                const mt_value *initializer)
{
    Onnx__Tensor *message = mt_message_like(messages->arena, &onnx__tensor__descriptor, tensor->origin);
    if (initializer && (*name || message->name))
        message->name = (char *)name;
    if (!tensor->problem) {
        message->n_dims = tensor->rank;
        message->dims = (int64_t *)tensor->dims;
        set_element(&message->has_data_type, &message->data_type, tensor->dtype);
    }
    bool as_stored = is_as_stored(tensor);
    if (!as_stored || (!tensor->problem && tensor->storage != MT_STORED_STRINGS))
        MT_PUSH(messages->arena, messages->slots,
                (mt_tensor_slot){message, tensor, name, .keeps_encoding = as_stored});
    return message;
}

Onnx__SparseTensor *mt_message_sparse(mt_messages *messages, const mt_tensor *tensor, const char *name,
                                      const mt_value *initializer)
{
    Onnx__SparseTensor *message =
        mt_message_like(messages->arena, &onnx__sparse_tensor__descriptor, tensor->origin);
    size_t first_slot = messages->slots.count;
    if (!tensor->origin) {
        message->n_dims = tensor->rank;
        message->dims = (int64_t *)tensor->dims;
    }
    if (message->values || !tensor->origin)
        message->values = mt_message_tensor(messages, tensor->source, name, initializer);
    if (message->indices || !tensor->origin)
        message->indices = mt_message_tensor(messages, tensor->indices, name, NULL);
    for (size_t i = first_slot; i < messages->slots.count; i++)
        messages->slots.items[i].stays_inline = true;
    return message;
}

/* A deep copy in which each external tensor has a slot. `data` moves past those that were met. */
static void *with_slots(mt_messages *messages, const ProtobufCMessage *message, const mt_tensor *const **data)
{
    const ProtobufCMessageDescriptor *schema = message->descriptor;
    if (schema == &onnx__tensor__descriptor &&
        ((const Onnx__Tensor *)message)->data_location == MT_LOCATION_EXTERNAL)
        return mt_message_tensor(messages, *(*data)++, mt_import_text(((const Onnx__Tensor *)message)->name),
                                 NULL);
    ProtobufCMessage *copy = mt_message_like(messages->arena, schema, message);
    for (const ProtobufCFieldDescriptor *f = schema->fields; f < schema->fields + schema->n_fields; f++) {
        size_t count = 0;
        ProtobufCMessage **children = mt_wire_children(copy, f, &count);
        if (count && f->label == PROTOBUF_C_LABEL_REPEATED)
            children = *(ProtobufCMessage ***)((char *)copy + f->offset) =
                mt_arena_copy(messages->arena, children, count, sizeof(ProtobufCMessage *));
        for (size_t i = 0; i < count; i++)
            children[i] = with_slots(messages, children[i], data);
    }
    return copy;
}

static void carry_training_data(mt_messages *messages)
{
    const mt_onnx_source *source = (const mt_onnx_source *)mt_graph_source(messages->graph);
    const mt_tensor *const *data = source->training_data.items;
    if (!data)
        return;
    Onnx__Model *model = messages->model;
    Onnx__TrainingInfo **copies = MT_NEW_ARRAY(messages->arena, Onnx__TrainingInfo *, model->n_training_info);
    for (size_t i = 0; i < model->n_training_info; i++)
        copies[i] = with_slots(messages, &model->training_info[i]->base, &data);
    model->training_info = copies;
}

mt_status mt_messages_settle_data(mt_messages *messages, mt_error *err)
{
    carry_training_data(messages);
    for (size_t i = 0; i < messages->slots.count; i++) {
        mt_tensor_slot *slot = &messages->slots.items[i];
        if (slot->keeps_encoding)
            continue;
        const char *problem = mt_tensor_verify(slot->tensor);
        if (problem || slot->tensor->storage == MT_STORED_STRINGS)
            return mt_fail(err, MT_ERR_MODEL, "tensor '%s' cannot be written: %s", slot->name,
                           problem ? problem : "it holds strings");
        Onnx__Tensor *message = slot->message;
        mt_wire_clear_data(message);
        message->n_string_data = message->n_external_data = 0;
        message->has_data_location = false;
        message->has_raw_data = true;
        message->raw_data =
            (ProtobufCBinaryData){.len = (size_t)mt_tensor_bytes(slot->tensor), .data = (uint8_t *)slot};
    }
    return MT_OK;
}

static void add_entry(mt_arena *arena, Onnx__Tensor *message, const char *key, const char *value)
{
    Onnx__StringStringEntry *entry = mt_message_like(arena, &onnx__string_string_entry__descriptor, NULL);
    entry->has_key = entry->has_value = true;
    entry->key = (ProtobufCBinaryData){.len = strlen(key), .data = (uint8_t *)key};
    entry->value = (ProtobufCBinaryData){.len = strlen(value), .data = (uint8_t *)value};
    message->external_data[message->n_external_data++] = entry;
}

/* Entries other than these three describe the old file (its checksum, its folder), and are dropped. */
void mt_messages_detach(mt_messages *messages, mt_tensor_slot *slot, const char *location, uint64_t offset)
{
    mt_arena *arena = messages->arena;
    Onnx__Tensor *message = slot->message;
    mt_wire_clear_data(message);
    slot->keeps_encoding = false;
    message->has_data_location = true;
    message->data_location = MT_LOCATION_EXTERNAL;
    message->n_external_data = 0;
    message->external_data = MT_NEW_ARRAY(arena, Onnx__StringStringEntry *, 3);
    add_entry(arena, message, "location", location);
    add_entry(arena, message, "offset", mt_arena_printf(arena, "%" PRIu64, offset));
    add_entry(arena, message, "length", mt_arena_printf(arena, "%" PRIu64, mt_tensor_bytes(slot->tensor)));
}
