#include "core/onnx/stream.h"

#include "core/base/parallel.h"

/* A block fits a core's cache with its source, so converted bytes go to the kernel while they are still warm.
 */
enum { BLOCK_BYTES = 1 << 20, SMALL_BYTES = 1 << 16 };

/* Either a tensor, or bytes that stay where they are until the flush. */
typedef struct {
    const mt_tensor *tensor;
    const uint8_t *bytes;
    uint64_t offset, size;
    size_t first_block; /* counted over all pieces */
} piece;

struct mt_stream {
    mt_arena *arena;
    mt_output *output;
    MT_LIST(piece) pieces;
    size_t blocks;
    uint8_t *small;
    uint8_t *buffers; /* a block for each worker */
};

mt_stream *mt_stream_new(mt_arena *arena, mt_output *output)
{
    mt_stream *stream = MT_NEW(arena, mt_stream);
    *stream = (mt_stream){.arena = arena, .output = output, .small = mt_arena_alloc(arena, SMALL_BYTES, 1)};
    return stream;
}

/* Whole groups of 8 elements, so that a block of any type ends on a byte. */
static uint64_t block_size(const piece *part)
{
    unsigned group = part->tensor ? mt_dtype_row(part->tensor->dtype)->bits : 1;
    return (uint64_t)(BLOCK_BYTES / group) * group;
}

static void defer(mt_stream *stream, piece part)
{
    part.offset = mt_output_reserve(stream->output, part.size);
    part.first_block = stream->blocks;
    MT_PUSH(stream->arena, stream->pieces, part);
    stream->blocks += (size_t)((part.size + block_size(&part) - 1) / block_size(&part));
}

static void put_bytes(void *context, const void *bytes, size_t size)
{
    mt_stream *stream = context;
    if (size > SMALL_BYTES)
        defer(stream, (piece){.bytes = bytes, .size = size});
    else
        mt_output_write(stream->output, bytes, size);
}

static void put_tensor(void *context, const mt_tensor *tensor)
{
    mt_stream *stream = context;
    uint64_t size = mt_tensor_bytes(tensor);
    if (size > SMALL_BYTES)
        defer(stream, (piece){.tensor = tensor, .size = size});
    else
        mt_output_write(stream->output, mt_tensor_view(tensor, 0, (size_t)tensor->count, stream->small),
                        (size_t)size);
}

mt_sink mt_stream_sink(mt_stream *stream)
{
    return (mt_sink){.bytes = put_bytes, .tensor = put_tensor, .context = stream};
}

static const piece *piece_with(const mt_stream *stream, size_t block)
{
    size_t low = 0;
    for (size_t high = stream->pieces.count; high - low > 1;) {
        size_t middle = low + (high - low) / 2;
        *(stream->pieces.items[middle].first_block <= block ? &low : &high) = middle;
    }
    return &stream->pieces.items[low];
}

static void write_block(void *context, size_t block, unsigned worker)
{
    const mt_stream *stream = context;
    if (mt_output_failed(stream->output))
        return;
    const piece *part = piece_with(stream, block);
    uint64_t start = (block - part->first_block) * block_size(part);
    bool is_last = part->size - start <= block_size(part);
    size_t size = (size_t)(is_last ? part->size - start : block_size(part));
    const void *bytes = part->bytes ? part->bytes + start : NULL;
    if (part->tensor) {
        unsigned bits = mt_dtype_row(part->tensor->dtype)->bits;
        uint64_t first = start * 8 / bits;
        size_t count = is_last ? (size_t)(part->tensor->count - first) : size * 8 / bits;
        bytes = mt_tensor_view(part->tensor, first, count, stream->buffers + (size_t)worker * BLOCK_BYTES);
    }
    mt_output_write_at(stream->output, part->offset + start, bytes, size);
}

void mt_stream_flush(mt_stream *stream)
{
    if (!stream->blocks)
        return;
    stream->buffers = mt_arena_alloc(stream->arena, mt_worker_count(), BLOCK_BYTES);
    mt_parallel("Writing", stream->blocks, write_block, stream);
    stream->blocks = stream->pieces.count = 0;
}
