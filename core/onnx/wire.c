/* Unpacking a file's skeletons, and following their references. */
#include "core/onnx/wire.h"

#include "core/base/parallel.h"
#include "core/onnx/skeleton.h"

#include <pthread.h>
#include <stdlib.h>
#include <string.h>

ProtobufCMessage **mt_wire_children(ProtobufCMessage *message, const ProtobufCFieldDescriptor *field,
                                    size_t *count)
{
    *count = 0;
    if (field->type != PROTOBUF_C_TYPE_MESSAGE)
        return NULL;
    ProtobufCMessage **member = (ProtobufCMessage **)((char *)message + field->offset);
    if (field->label != PROTOBUF_C_LABEL_REPEATED) {
        *count = *member != NULL;
        return member;
    }
    *count = *(const size_t *)((char *)message + field->quantifier_offset);
    return *(ProtobufCMessage ***)member;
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
        size_t count = 0;
        ProtobufCMessage **children = mt_wire_children(message, f, &count);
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

/* NULL if protobuf-c refuses it. */
static ProtobufCMessage *unpack(mt_arena *arena, const ProtobufCMessageDescriptor *schema,
                                const uint8_t *bytes, size_t size)
{
    ProtobufCAllocator allocator = {.alloc = allocate, .free = free_nothing, .allocator_data = arena};
    ProtobufCMessage *message = protobuf_c_message_unpack(schema, &allocator, size, bytes);
    if (message)
        mt_wire_each_tensor(message, mt_skeleton_follow_references, NULL);
    return message;
}

static mt_status undecodable(mt_error *err)
{
    return mt_fail(err, MT_ERR_MODEL, "is damaged, or not an ONNX model: a field cannot be decoded");
}

static void free_skeleton(void *skeleton)
{
    free(((mt_skeleton *)skeleton)->bytes);
}

/* ---- The items of the main graph */

typedef struct {
    const mt_skeleton *model;
    ProtobufCMessage **lists[MT_MOST_GRAPH_FIELDS];
    mt_arena **arenas; /* by worker */

    pthread_mutex_t lock; /* of the rest */
    mt_tally tally;
    size_t first_failed; /* the batch, or SIZE_MAX */
    mt_error failure;
} unpacking;

typedef struct {
    unpacking *all;
    const mt_batch *batch;
    mt_skeleton skeleton;
} batch_job;

static mt_status unpack_batch(void *context, mt_error *err)
{
    batch_job *job = context;
    mt_skeleton *skeleton = &job->skeleton;
    MT_TRY(mt_skeleton_of_batch(skeleton, job->batch, err));
    pthread_mutex_lock(&job->all->lock);
    mt_status status = mt_tally_add(&job->all->tally, skeleton->tally, err);
    pthread_mutex_unlock(&job->all->lock);
    MT_TRY(status);

    mt_item_header header;
    for (size_t at = 0; at < skeleton->length; at += sizeof header + header.length) {
        memcpy(&header, skeleton->bytes + at, sizeof header);
        ProtobufCMessage *item =
            unpack(skeleton->arena, onnx__graph__descriptor.fields[header.field].descriptor,
                   skeleton->bytes + at + sizeof header, header.length);
        if (!item)
            return undecodable(err);
        job->all->lists[header.field][header.index] = item;
    }
    return MT_OK;
}

/* Of several faults, the one that comes first in the file is told. */
static void run_batch(void *context, size_t index, unsigned worker)
{
    unpacking *all = context;
    pthread_mutex_lock(&all->lock);
    bool is_needed = index < all->first_failed;
    pthread_mutex_unlock(&all->lock);
    if (!is_needed)
        return;

    batch_job job = {all, &all->model->batches.items[index], {all->arenas[worker], all->model->file}};
    mt_error err;
    mt_status status = mt_guard(unpack_batch, &job, &err);
    free_skeleton(&job.skeleton);
    pthread_mutex_lock(&all->lock);
    if (status != MT_OK && index < all->first_failed) {
        all->first_failed = index;
        all->failure = err;
    }
    pthread_mutex_unlock(&all->lock);
}

static void release_arena(void *arena)
{
    mt_arena_free(arena);
}

/* Padded, as two workers that write to one cache line would be slower than one alone. */
static mt_arena *worker_arena(mt_arena *owner)
{
    mt_arena *arena = mt_arena_alloc(owner, 1, sizeof *arena + 128);
    mt_arena_own(owner, release_arena, arena);
    return arena;
}

static mt_status unpack_items(mt_skeleton *model, Onnx__Graph *graph, mt_error *err)
{
    mt_arena *arena = model->arena;
    unpacking all = {.model = model,
                     .arenas = MT_NEW_ARRAY(arena, mt_arena *, mt_worker_count()),
                     .lock = PTHREAD_MUTEX_INITIALIZER,
                     .tally = model->tally,
                     .first_failed = SIZE_MAX};
    for (unsigned worker = 0; worker < mt_worker_count(); worker++)
        all.arenas[worker] = worker_arena(arena);
    for (unsigned i = 0; i < onnx__graph__descriptor.n_fields; i++) {
        const ProtobufCFieldDescriptor *field = &onnx__graph__descriptor.fields[i];
        if (!model->item_counts[i])
            continue;
        all.lists[i] = MT_NEW_ARRAY(arena, ProtobufCMessage *, model->item_counts[i]);
        *(ProtobufCMessage ***)((char *)graph + field->offset) = all.lists[i];
        *(size_t *)((char *)graph + field->quantifier_offset) = model->item_counts[i];
    }
    mt_parallel("Reading", model->batches.count, run_batch, &all);
    model->tally = all.tally;
    if (mt_rethrow(all.failure.status) != MT_OK)
        *err = all.failure;
    return all.failure.status;
}

/* ---- The whole */

static mt_status unpack_model(mt_skeleton *skeleton, mt_decoded *out, mt_error *err)
{
    MT_TRY(mt_skeleton_of_model(skeleton, err));
    Onnx__Model *model =
        (Onnx__Model *)unpack(skeleton->arena, &onnx__model__descriptor, skeleton->bytes, skeleton->length);
    if (!model)
        return undecodable(err);
    if (model->graph)
        MT_TRY(unpack_items(skeleton, model->graph, err));
    *out = (mt_decoded){model, skeleton->tally.nodes, skeleton->tally.tensors};
    return MT_OK;
}

mt_status mt_wire_decode(mt_arena *arena, const uint8_t *bytes, size_t size, mt_decoded *out, mt_error *err)
{
    mt_skeleton skeleton = {arena, {(const char *)bytes, size}};
    mt_cleanup cleanup;
    mt_cleanup_push(&cleanup, free_skeleton, &skeleton);
    mt_status status = unpack_model(&skeleton, out, err);
    mt_cleanup_pop(&cleanup, true);
    return status;
}
