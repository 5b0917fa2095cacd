/* Writing a model's bytes to a file, with large tensors made block by block on all cores. */
#ifndef MT_ONNX_STREAM_H
#define MT_ONNX_STREAM_H

#include "core/base/output.h"
#include "core/onnx/messages.h"

typedef struct mt_stream mt_stream;

mt_stream *mt_stream_new(mt_arena *arena, mt_output *output);

/* Writes small things at once, and only leaves room for large ones. */
mt_sink mt_stream_sink(mt_stream *stream);

/* Fills that room. Reports progress, so it may unwind. */
void mt_stream_flush(mt_stream *stream);

#endif
