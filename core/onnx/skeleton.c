#include "core/onnx/skeleton.h"

#include "core/base/progress.h"
#include "core/onnx/limits.h"

#include <assert.h>
#include <stdlib.h>
#include <string.h>

enum { VARINT, FIXED64, DELIMITED, FIXED32 = 5 };
enum { BATCH_ITEMS = 2048, MAIN_GRAPH_DEPTH = 1 };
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
    span file;
    mt_skeleton *out;
    size_t items; /* of the main graph, so far */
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

/* ---- Limits */

static mt_status check_limits(const mt_tally *tally, mt_error *err)
{
    if (tally->nodes > MT_LIMIT_NODES)
        return mt_fail(err, MT_ERR_LIMIT, "is beyond the limit of %d nodes", MT_LIMIT_NODES);
    if (tally->messages > MT_LIMIT_MESSAGES)
        return mt_fail(err, MT_ERR_LIMIT, "is beyond the limit of %d records", MT_LIMIT_MESSAGES);
    if (tally->structure_size > MT_LIMIT_STRUCTURE)
        return mt_fail(err, MT_ERR_LIMIT, "is beyond the limit of 2 GiB for all that is not tensor data");
    if (tally->decoded_size >
        MT_LIMIT_DECODED_BASE + (uint64_t)MT_LIMIT_DECODED_RATIO * tally->structure_size)
        return mt_fail(err, MT_ERR_LIMIT, "is beyond the limit on decoded size: it is mostly empty records");
    return MT_OK;
}

mt_status mt_tally_add(mt_tally *total, mt_tally part, mt_error *err)
{
    total->messages += part.messages;
    total->nodes += part.nodes;
    total->tensors += part.tensors;
    total->decoded_size += part.decoded_size;
    total->structure_size += part.structure_size;
    return check_limits(total, err);
}

/* ---- Writing the skeleton */

static uint8_t *extend(walker *w, size_t more)
{
    mt_skeleton *to = w->out;
    if (more > to->capacity - to->length) {
        size_t capacity = (to->length + more) / 2 * 3 + 4096;
        uint8_t *larger = realloc(to->bytes, capacity);
        if (!larger)
            mt_unwind(MT_ERR_MEMORY);
        to->bytes = larger;
        to->capacity = capacity;
    }
    to->length += more;
    return to->bytes + to->length - more;
}

static mt_status copy_field(walker *w, const field *f)
{
    size_t size = (size_t)(f->value.end - f->start);
    w->out->tally.structure_size += size;
    if (w->out->tally.structure_size > MT_LIMIT_STRUCTURE)
        return check_limits(&w->out->tally, w->err);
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
    w->out->tally.structure_size += (size_t)(f->value.at - f->start);
    if (kind->element_wire == DELIMITED) /* of two raw_data fields the last counts */
        *data = (gathered){0};
    *data = (gathered){data->pieces + 1, data->size + size_of(f->value), f->value.at};
    return MT_OK;
}

/* Data in several pieces is rare. Joined, it is the packed form. */
static const uint8_t *join_pieces(const walker *w, span tensor, uint32_t number, size_t size)
{
    uint8_t *joined = mt_arena_alloc(w->out->arena, size, 1);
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

void mt_skeleton_follow_references(void *unused, Onnx__Tensor *tensor)
{
    (void)unused;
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
    mt_tally *tally = &w->out->tally;
    tally->tensors += schema == &onnx__tensor__descriptor;
    tally->nodes += schema == &onnx__node__descriptor;
    tally->decoded_size += schema->sizeof_message;
    if (++tally->messages % 65536 == 0)
        mt_progress("Reading", (uint64_t)(in->at - w->file.at), size_of(w->file));
    return check_limits(tally, w->err);
}

static mt_status walk_message(walker *w, const ProtobufCMessageDescriptor *schema, span in, unsigned depth);

static mt_status walk_nested(walker *w, const ProtobufCFieldDescriptor *schema, const field *f,
                             unsigned depth)
{
    w->out->tally.structure_size += (size_t)(f->value.at - f->start);
    write_tag(w, f->number);
    extend(w, PADDED_LENGTH);
    size_t start = w->out->length;
    MT_TRY(walk_message(w, schema->descriptor, f->value, depth + 1));
    size_t length = w->out->length - start;
    for (size_t i = 0; i < PADDED_LENGTH; i++, length >>= 7)
        w->out->bytes[start - PADDED_LENGTH + i] =
            (uint8_t)((length & 0x7F) | (i + 1 < PADDED_LENGTH ? 0x80 : 0));
    return MT_OK;
}

static bool is_item(const ProtobufCFieldDescriptor *schema)
{
    return schema && schema->type == PROTOBUF_C_TYPE_MESSAGE && schema->label == PROTOBUF_C_LABEL_REPEATED;
}

static mt_status deal_item(walker *w, const ProtobufCFieldDescriptor *schema, const field *f)
{
    mt_skeleton *out = w->out;
    if (w->items++ % BATCH_ITEMS == 0) {
        mt_batch batch = {.start = f->start};
        memcpy(batch.items_before, out->item_counts, sizeof batch.items_before);
        MT_PUSH(out->arena, out->batches, batch);
        mt_progress("Reading", 0, 0);
    }
    mt_batch *last = &out->batches.items[out->batches.count - 1];
    size_t list = (size_t)(schema - onnx__graph__descriptor.fields);
    last->end = f->value.end;
    last->counts[list]++;
    out->item_counts[list]++;
    out->tally.structure_size += (size_t)(f->value.at - f->start);
    return check_limits(&out->tally, w->err);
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
    if (depth == MAIN_GRAPH_DEPTH && message == &onnx__graph__descriptor && is_item(schema))
        return deal_item(w, schema, f);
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

static walker walker_for(mt_skeleton *skeleton, mt_error *err)
{
    const uint8_t *bytes = (const uint8_t *)skeleton->file.chars;
    return (walker){.file = {bytes, bytes + skeleton->file.length}, .out = skeleton, .err = err};
}

mt_status mt_skeleton_of_model(mt_skeleton *skeleton, mt_error *err)
{
    assert(onnx__graph__descriptor.n_fields <= MT_MOST_GRAPH_FIELDS);
    walker w = walker_for(skeleton, err);
    return walk_message(&w, &onnx__model__descriptor, w.file, 0);
}

mt_status mt_skeleton_of_batch(mt_skeleton *skeleton, const mt_batch *batch, mt_error *err)
{
    walker w = walker_for(skeleton, err);
    for (span rest = {batch->start, batch->end}; rest.at < rest.end;) {
        field f;
        MT_TRY(read_field(&w, &rest, &f));
        const ProtobufCFieldDescriptor *schema =
            protobuf_c_message_descriptor_get_field(&onnx__graph__descriptor, f.number);
        if (!is_item(schema))
            continue;
        extend(&w, sizeof(mt_item_header));
        size_t start = skeleton->length;
        MT_TRY(walk_message(&w, schema->descriptor, f.value, MAIN_GRAPH_DEPTH + 1));
        mt_item_header header = {.field = (uint32_t)(schema - onnx__graph__descriptor.fields)};
        header.index = batch->items_before[header.field] + skeleton->item_counts[header.field]++;
        header.length = (uint32_t)(skeleton->length - start);
        memcpy(skeleton->bytes + start - sizeof header, &header, sizeof header);
    }
    bool as_dealt = memcmp(skeleton->item_counts, batch->counts, sizeof batch->counts) == 0;
    return as_dealt ? MT_OK : mt_fail(err, MT_ERR_IO, "changed while it was read");
}
