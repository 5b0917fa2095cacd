/* protobuf-c copies all that it unpacks. So the file is first copied to a skeleton in which each tensor's
 * data is replaced by a reference to where it lies; the skeleton is unpacked; and the references are then
 * followed. */
#include "core/onnx/wire.h"

#include "core/base/progress.h"
#include "core/onnx/limits.h"

#include <stdlib.h>
#include <string.h>

enum { VARINT, FIXED64, DELIMITED, FIXED32 = 5 };
enum { PADDED_LENGTH = 5 }; /* a nested message's length is known last, so its varint has a fixed size */

typedef struct {
    uint32_t number;
    unsigned element_wire; /* of one element, where a writer did not pack them */
    size_t has_offset, offset;
} data_field;

#define DATA_FIELD(name, number, wire)                                                 \
    {                                                                                  \
        number, wire, offsetof(Onnx__Tensor, has_##name), offsetof(Onnx__Tensor, name) \
    }

static const data_field data_fields[MT_FIELD_COUNT] = {
    DATA_FIELD(float_data, 4, FIXED32),   DATA_FIELD(int32_data, 5, VARINT),
    DATA_FIELD(int64_data, 7, VARINT),    DATA_FIELD(raw_data, 9, DELIMITED),
    DATA_FIELD(double_data, 10, FIXED64), DATA_FIELD(uint64_data, 11, VARINT),
};

const ProtobufCBinaryData *mt_wire_data(const Onnx__Tensor *tensor, mt_data_field field)
{
    const char *base = (const char *)tensor;
    bool present = *(const protobuf_c_boolean *)(base + data_fields[field].has_offset);
    return present ? (const ProtobufCBinaryData *)(base + data_fields[field].offset) : NULL;
}

void mt_wire_clear_data(Onnx__Tensor *tensor)
{
    for (size_t i = 0; i < MT_FIELD_COUNT; i++)
        *(protobuf_c_boolean *)((char *)tensor + data_fields[i].has_offset) = false;
}

typedef struct {
    const uint8_t *at, *end;
} span;

typedef struct {
    uint32_t number;
    unsigned wire;
    const uint8_t *start; /* of its tag */
    span value;           /* without the length, for a delimited one */
} field;

typedef struct {
    mt_arena *arena;
    span file;
    uint8_t *skeleton; /* from malloc */
    size_t length, capacity;
    size_t messages, decoded_size;
    size_t data_size; /* of the tensor data passed so far */
    mt_decoded *out;
    mt_error *err;
} walker;

/* ---- Reading fields */

static bool read_varint(span *in, uint64_t *value)
{
    *value = 0;
    for (unsigned shift = 0; shift < 70 && in->at < in->end; shift += 7) {
        uint8_t byte = *in->at++;
        *value |= (uint64_t)(byte & 0x7F) << shift;
        if (byte < 0x80)
            return true;
    }
    return false;
}

static mt_status malformed(const walker *w, const uint8_t *at, const char *what, const char *name)
{
    return mt_fail(w->err, MT_ERR_MODEL, "is damaged, or not an ONNX model: %s%s at byte %zu", what, name,
                   (size_t)(at - w->file.at));
}

static mt_status cut_short(const walker *w, const span *in, const field *f, uint64_t missing)
{
    if (in->end != w->file.end)
        return malformed(w, f->start, "a field runs past the end of its message", "");
    return mt_fail(
        w->err, MT_ERR_MODEL,
        "is truncated: it ends after %zu bytes, and at least %llu more should follow; copy or download "
        "it again",
        (size_t)(w->file.end - w->file.at), (unsigned long long)missing);
}

/* A downloader may give a file its full size first. Tensor data can be zeros, but no field begins with one.
 */
static bool is_unwritten(const walker *w, const uint8_t *at)
{
    static const uint8_t zeros[16];
    return (size_t)(w->file.end - at) >= sizeof zeros && memcmp(at, zeros, sizeof zeros) == 0;
}

static mt_status read_field(const walker *w, span *in, field *f)
{
    uint64_t tag = 0, size = 0;
    f->start = in->at;
    bool whole = read_varint(in, &tag);
    f->number = (uint32_t)(tag >> 3);
    f->wire = tag & 7;
    if (!tag && is_unwritten(w, f->start))
        return mt_fail(w->err, MT_ERR_MODEL,
                       "is truncated or damaged: it has zeros where a field should begin, at byte %zu, as an "
                       "unfinished download does; copy or download it again",
                       (size_t)(f->start - w->file.at));
    if (whole && (!f->number || tag > UINT32_MAX || in->at - f->start > 5))
        return malformed(w, f->start, "an impossible field number", "");
    const uint8_t *value = in->at;
    if (f->wire == VARINT || f->wire == DELIMITED)
        whole = whole && read_varint(in, &size);
    else if (f->wire == FIXED32 || f->wire == FIXED64)
        size = f->wire == FIXED32 ? 4 : 8;
    else
        return malformed(w, f->start, "an unknown kind of field", "");
    if (!whole)
        return in->at == in->end ? cut_short(w, in, f, 1) : malformed(w, f->start, "an endless number", "");
    if (f->wire == VARINT) {
        f->value = (span){value, in->at};
        return MT_OK;
    }
    if (size > (uint64_t)(in->end - in->at))
        return cut_short(w, in, f, size - (uint64_t)(in->end - in->at));
    f->value = (span){in->at, in->at + size};
    in->at += size;
    return MT_OK;
}

static size_t size_of(span bytes)
{
    return (size_t)(bytes.end - bytes.at);
}

/* ---- Writing the skeleton */

static uint8_t *extend(walker *w, size_t more)
{
    if (more > w->capacity - w->length) {
        size_t capacity = (w->length + more) / 2 * 3 + 4096;
        uint8_t *larger = realloc(w->skeleton, capacity);
        if (!larger)
            mt_unwind(MT_ERR_MEMORY);
        w->skeleton = larger;
        w->capacity = capacity;
    }
    w->length += more;
    return w->skeleton + w->length - more;
}

static mt_status copy_field(walker *w, const field *f)
{
    size_t size = (size_t)(f->value.end - f->start);
    if (w->length + size > MT_LIMIT_STRUCTURE)
        return mt_fail(w->err, MT_ERR_LIMIT, "is beyond the limit of 2 GiB for all that is not tensor data");
    memcpy(extend(w, size), f->start, size);
    return MT_OK;
}

static void write_tag(walker *w, uint32_t number)
{
    uint32_t tag = number << 3 | DELIMITED;
    for (; tag >= 0x80; tag >>= 7)
        *extend(w, 1) = (uint8_t)(tag | 0x80);
    *extend(w, 1) = (uint8_t)tag;
}

/* ---- Tensor data */

typedef struct {
    size_t pieces, size;
    const uint8_t *last;
} gathered;

static const data_field *data_field_of(uint32_t number)
{
    for (size_t i = 0; i < MT_FIELD_COUNT; i++)
        if (data_fields[i].number == number)
            return &data_fields[i];
    return NULL;
}

static mt_status gather(walker *w, const field *f, const data_field *kind, gathered *data)
{
    if (f->wire != DELIMITED && f->wire != kind->element_wire)
        return malformed(w, f->start, "the wrong encoding for a tensor's data", "");
    w->data_size += size_of(f->value);
    if (kind->element_wire == DELIMITED) /* of two raw_data fields the last counts */
        *data = (gathered){0};
    *data = (gathered){data->pieces + 1, data->size + size_of(f->value), f->value.at};
    return MT_OK;
}

/* Data in several pieces is rare. Joined, it is the packed form. */
static const uint8_t *join_pieces(const walker *w, span tensor, uint32_t number, size_t size)
{
    uint8_t *joined = mt_arena_alloc(w->arena, size, 1);
    field f;
    for (size_t done = 0; tensor.at < tensor.end && read_field(w, &tensor, &f) == MT_OK;) {
        if (f.number == number && size_of(f.value) <= size - done) {
            memcpy(joined + done, f.value.at, size_of(f.value));
            done += size_of(f.value);
        }
    }
    return joined;
}

static void write_references(walker *w, span tensor, const gathered *data)
{
    for (size_t i = 0; i < MT_FIELD_COUNT; i++) {
        if (!data[i].pieces)
            continue;
        uint32_t number = data_fields[i].number;
        const uint8_t *bytes =
            data[i].pieces == 1 ? data[i].last : join_pieces(w, tensor, number, data[i].size);
        ProtobufCBinaryData reference = {.len = data[i].size, .data = (uint8_t *)bytes};
        write_tag(w, number);
        *extend(w, 1) = sizeof reference;
        memcpy(extend(w, sizeof reference), &reference, sizeof reference);
    }
}

static void follow_references(void *context, Onnx__Tensor *tensor)
{
    (void)context;
    for (mt_data_field i = 0; i < MT_FIELD_COUNT; i++) {
        ProtobufCBinaryData *data = (ProtobufCBinaryData *)mt_wire_data(tensor, i);
        if (data)
            memcpy(data, data->data, sizeof *data);
    }
}

/* ---- Messages */

static bool encoding_fits(const ProtobufCFieldDescriptor *schema, unsigned wire)
{
    switch (schema->type) {
    case PROTOBUF_C_TYPE_STRING:
    case PROTOBUF_C_TYPE_BYTES:
    case PROTOBUF_C_TYPE_MESSAGE:
        return wire == DELIMITED;
    default:
        return wire == (schema->type == PROTOBUF_C_TYPE_FLOAT ? FIXED32 : VARINT) ||
               (wire == DELIMITED && schema->label == PROTOBUF_C_LABEL_REPEATED);
    }
}

static mt_status count_message(walker *w, const ProtobufCMessageDescriptor *schema, const span *in,
                               unsigned depth)
{
    if (depth > MT_LIMIT_NESTING)
        return mt_fail(w->err, MT_ERR_LIMIT,
                       "is beyond the limit of %d levels of nesting (about %d of subgraphs)",
                       MT_LIMIT_NESTING, MT_LIMIT_NESTING / 3 - 2);
    w->out->tensors += schema == &onnx__tensor__descriptor;
    w->out->nodes += schema == &onnx__node__descriptor;
    if (w->out->nodes > MT_LIMIT_NODES)
        return mt_fail(w->err, MT_ERR_LIMIT, "is beyond the limit of %d nodes", MT_LIMIT_NODES);
    if (++w->messages > MT_LIMIT_MESSAGES)
        return mt_fail(w->err, MT_ERR_LIMIT, "is beyond the limit of %d records", MT_LIMIT_MESSAGES);
    w->decoded_size += schema->sizeof_message;
    uint64_t structure = (uint64_t)(in->at - w->file.at) - w->data_size;
    if (w->decoded_size > MT_LIMIT_DECODED_BASE + MT_LIMIT_DECODED_RATIO * structure)
        return mt_fail(w->err, MT_ERR_LIMIT,
                       "is beyond the limit on decoded size: it is mostly empty records");
    if (w->messages % 4096 == 0)
        mt_progress("Reading", (uint64_t)(in->at - w->file.at), size_of(w->file));
    return MT_OK;
}

static mt_status walk_message(walker *w, const ProtobufCMessageDescriptor *schema, span in, unsigned depth);

static mt_status walk_nested(walker *w, const ProtobufCFieldDescriptor *schema, const field *f,
                             unsigned depth)
{
    write_tag(w, f->number);
    extend(w, PADDED_LENGTH);
    size_t start = w->length;
    MT_TRY(walk_message(w, schema->descriptor, f->value, depth + 1));
    size_t length = w->length - start;
    for (size_t i = 0; i < PADDED_LENGTH; i++, length >>= 7)
        w->skeleton[start - PADDED_LENGTH + i] =
            (uint8_t)((length & 0x7F) | (i + 1 < PADDED_LENGTH ? 0x80 : 0));
    return MT_OK;
}

/* `seen` has a bit for each single nested message met so far. protobuf-c would merge a second one into it and
 * drop unknown fields on the way. */
static mt_status walk_field(walker *w, const ProtobufCMessageDescriptor *message, const field *f,
                            unsigned depth, uint64_t *seen)
{
    const ProtobufCFieldDescriptor *schema = protobuf_c_message_descriptor_get_field(message, f->number);
    if (!schema)
        return copy_field(w, f);
    if (!encoding_fits(schema, f->wire))
        return malformed(w, f->start, "the wrong encoding for ", schema->name);
    if (schema->type == PROTOBUF_C_TYPE_STRING && memchr(f->value.at, 0, size_of(f->value)))
        return malformed(w, f->start, "a NUL character in ", schema->name);
    if (schema->type != PROTOBUF_C_TYPE_MESSAGE)
        return copy_field(w, f);
    uint64_t bit = schema->label == PROTOBUF_C_LABEL_REPEATED ? 0 : UINT64_C(1) << (schema - message->fields);
    if (*seen & bit)
        return malformed(w, f->start, "a second ", schema->name);
    *seen |= bit;
    return walk_nested(w, schema, f, depth);
}

static mt_status walk_message(walker *w, const ProtobufCMessageDescriptor *schema, span in, unsigned depth)
{
    MT_TRY(count_message(w, schema, &in, depth));
    bool is_tensor = schema == &onnx__tensor__descriptor;
    gathered data[MT_FIELD_COUNT];
    if (is_tensor)
        memset(data, 0, sizeof data);
    uint64_t seen = 0;
    for (span rest = in; rest.at < rest.end;) {
        field f;
        MT_TRY(read_field(w, &rest, &f));
        const data_field *kind = is_tensor ? data_field_of(f.number) : NULL;
        MT_TRY(kind ? gather(w, &f, kind, &data[kind - data_fields])
                    : walk_field(w, schema, &f, depth, &seen));
    }
    if (is_tensor)
        write_references(w, in, data);
    return MT_OK;
}

void mt_wire_each_tensor(ProtobufCMessage *message, void (*visit)(void *context, Onnx__Tensor *tensor),
                         void *context)
{
    const ProtobufCMessageDescriptor *schema = message->descriptor;
    if (schema == &onnx__tensor__descriptor)
        visit(context, (Onnx__Tensor *)message);
    if (schema == &onnx__tensor__descriptor || schema == &onnx__value_info__descriptor)
        return;
    for (const ProtobufCFieldDescriptor *f = schema->fields; f < schema->fields + schema->n_fields; f++) {
        if (f->type != PROTOBUF_C_TYPE_MESSAGE)
            continue;
        ProtobufCMessage **children = (ProtobufCMessage **)((char *)message + f->offset);
        size_t count = *children != NULL;
        if (f->label == PROTOBUF_C_LABEL_REPEATED) {
            count = *(const size_t *)((char *)message + f->quantifier_offset);
            children = *(ProtobufCMessage ***)children;
        }
        for (size_t i = 0; i < count; i++)
            mt_wire_each_tensor(children[i], visit, context);
    }
}

static void *allocate(void *arena, size_t size)
{
    return mt_arena_alloc(arena, size, 1);
}

static void free_nothing(void *arena, void *memory)
{
    (void)arena;
    (void)memory;
}

static void free_skeleton(void *resource)
{
    free(((walker *)resource)->skeleton);
}

mt_status mt_wire_decode(mt_arena *arena, const uint8_t *bytes, size_t size, mt_decoded *out, mt_error *err)
{
    *out = (mt_decoded){0};
    walker w = {.arena = arena, .file = {bytes, bytes + size}, .out = out, .err = err};
    mt_cleanup cleanup;
    mt_cleanup_push(&cleanup, free_skeleton, &w);
    mt_status status = walk_message(&w, &onnx__model__descriptor, w.file, 0);
    ProtobufCAllocator allocator = {.alloc = allocate, .free = free_nothing, .allocator_data = arena};
    if (status == MT_OK)
        out->model = onnx__model__unpack(&allocator, w.length, w.skeleton);
    mt_cleanup_pop(&cleanup, true);
    MT_TRY(status);
    if (!out->model)
        return mt_fail(err, MT_ERR_MODEL, "is damaged, or not an ONNX model: a field cannot be decoded");
    mt_wire_each_tensor(&out->model->base, follow_references, NULL);
    return MT_OK;
}
