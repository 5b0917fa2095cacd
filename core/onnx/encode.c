/* A snapshot as bytes in memory. */
#include "core/onnx/messages.h"
#include "core/onnx/onnx.h"
#include "core/onnx/size.h"

#include <string.h>

static void put_bytes(void *context, const void *bytes, size_t size)
{
    char **end = context;
    memcpy(*end, bytes, size);
    *end += size;
}

static void put_tensor(void *context, const mt_tensor *tensor)
{
    char **end = context;
    mt_tensor_read(tensor, 0, (size_t)tensor->count, tensor->dtype, *end);
    *end += mt_tensor_bytes(tensor);
}

static mt_status encode(mt_arena *arena, const mt_packing *packing, mt_string *out, mt_error *err)
{
    uint64_t size = packing->size;
    if (size > MT_LARGEST_MESSAGE)
        return mt_fail(err, MT_ERR_LIMIT, "the model is beyond protobuf's limit of 2 GiB");
    char *bytes = mt_arena_alloc(arena, (size_t)size + 1, 1), *end = bytes;
    mt_packing_write(packing, (mt_sink){.bytes = put_bytes, .tensor = put_tensor, .context = &end});
    *out = (mt_string){bytes, (size_t)size};
    return mt_files_intact(mt_graph_source(packing->messages->graph)->files, err);
}

mt_status mt_messages_encode(mt_arena *arena, const mt_messages *messages, mt_string *out, mt_error *err)
{
    mt_scratch scratch;
    mt_packing packing = mt_packing_of(mt_scratch_open(&scratch), messages);
    mt_status status = encode(arena, &packing, out, err);
    mt_scratch_close(&scratch);
    return status;
}

mt_status mt_onnx_encode(mt_arena *arena, const mt_graph *graph, mt_string *out, mt_error *err)
{
    mt_scratch scratch;
    mt_messages messages;
    mt_status status = mt_messages_build(mt_scratch_open(&scratch), graph, &messages, err);
    if (status == MT_OK)
        status = mt_messages_encode(arena, &messages, out, err);
    mt_scratch_close(&scratch);
    return status;
}

mt_status mt_onnx_size(const mt_graph *graph, uint64_t *bytes, mt_error *err)
{
    mt_scratch scratch;
    mt_messages messages;
    mt_status status = mt_messages_build(mt_scratch_open(&scratch), graph, &messages, err);
    if (status == MT_OK)
        *bytes = mt_packing_of(&scratch.arena, &messages).size;
    mt_scratch_close(&scratch);
    return status;
}
