/* From messages to bytes. protobuf-c works out a message's size again at every level above it, so the items
 * of the main graph are measured here, once, and shown to it as bytes fields, which have the same encoding.
 */
#include "core/base/parallel.h"
#include "core/onnx/messages.h"
#include "core/onnx/wire.h"

enum { ITEMS_PER_JOB = 4096 };

static void measure_items(void *context, size_t job, unsigned worker)
{
    (void)worker;
    const mt_packing *packing = context;
    for (size_t i = job * ITEMS_PER_JOB; i < packing->item_count && i < (job + 1) * ITEMS_PER_JOB; i++) {
        packing->stand_ins[i] = (ProtobufCBinaryData){protobuf_c_message_get_packed_size(packing->items[i]),
                                                      (uint8_t *)&packing->items[i]};
    }
}

static size_t count_items(Onnx__Graph *graph)
{
    size_t total = 0;
    for (unsigned i = 0; i < onnx__graph__descriptor.n_fields; i++) {
        size_t count = 0;
        mt_wire_children(&graph->base, &onnx__graph__descriptor.fields[i], &count);
        total += count;
    }
    return total;
}

/* A copy of the graph, under a schema in which each list of messages is a list of bytes. */
static Onnx__Graph *with_stand_ins(mt_arena *arena, const Onnx__Graph *original, mt_packing *packing)
{
    ProtobufCMessageDescriptor *schema = mt_arena_copy(arena, &onnx__graph__descriptor, 1, sizeof *schema);
    ProtobufCFieldDescriptor *fields = mt_arena_copy(arena, schema->fields, schema->n_fields, sizeof *fields);
    Onnx__Graph *graph = mt_message_like(arena, schema, original);
    schema->fields = fields;
    graph->base.descriptor = schema;

    size_t room = count_items(graph);
    packing->items = MT_NEW_ARRAY(arena, const ProtobufCMessage *, room);
    packing->stand_ins = MT_NEW_ARRAY(arena, ProtobufCBinaryData, room);
    for (ProtobufCFieldDescriptor *field = fields; field < fields + schema->n_fields; field++) {
        size_t count = 0;
        ProtobufCMessage **children = mt_wire_children(&graph->base, field, &count);
        if (!count || field->label != PROTOBUF_C_LABEL_REPEATED)
            continue;
        field->type = PROTOBUF_C_TYPE_BYTES;
        *(ProtobufCBinaryData **)((char *)graph + field->offset) = packing->stand_ins + packing->item_count;
        for (size_t i = 0; i < count; i++)
            packing->items[packing->item_count++] = children[i];
    }
    return graph;
}

mt_packing mt_packing_of(mt_arena *arena, const mt_messages *messages)
{
    mt_packing packing = {.messages = messages, .model = *messages->model};
    packing.model.graph = with_stand_ins(arena, packing.model.graph, &packing);
    mt_parallel(NULL, (packing.item_count + ITEMS_PER_JOB - 1) / ITEMS_PER_JOB, measure_items, &packing);
    packing.size = onnx__model__get_packed_size(&packing.model);
    return packing;
}

typedef struct {
    ProtobufCBuffer base;
    const mt_packing *packing;
    mt_sink sink;
} packer;

/* protobuf-c hands over a bytes field's pointer untouched. One that points at a slot stands for its tensor,
 * and one that points at an item for that message. */
static void append(ProtobufCBuffer *buffer, size_t size, const uint8_t *bytes)
{
    const packer *to = (const packer *)buffer;
    const mt_messages *messages = to->packing->messages;
    uintptr_t slot = ((uintptr_t)bytes - (uintptr_t)messages->slots.items) / sizeof(mt_tensor_slot);
    uintptr_t item = ((uintptr_t)bytes - (uintptr_t)to->packing->items) / sizeof(ProtobufCMessage *);
    if (!size)
        return;
    if (slot < messages->slots.count)
        to->sink.tensor(to->sink.context, messages->slots.items[slot].tensor);
    else if (item < to->packing->item_count)
        protobuf_c_message_pack_to_buffer(to->packing->items[item], buffer);
    else
        to->sink.bytes(to->sink.context, bytes, size);
}

void mt_packing_write(const mt_packing *packing, mt_sink sink)
{
    packer to = {.base = {.append = append}, .packing = packing, .sink = sink};
    onnx__model__pack_to_buffer(&packing->model, &to.base);
}
