/* Export: which weights go beside the model, and how the two files replace an earlier pair. */
#include "core/base/path.h"
#include "core/onnx/onnx.h"
#include "core/onnx/stream.h"

#include <stdio.h>
#include <string.h>
#include <unistd.h>

/* Smaller tensors stay in the model, as with onnx's own writer: runtimes need shapes and axes while they
 * load. The others begin on a page, so that runtimes can map them. */
enum { SMALLEST_EXTERNAL = 1024, PAGE = 4096, SMALL_ALIGNMENT = 64 };

typedef struct {
    mt_tensor_slot *slot;
    uint64_t offset;
} placement;

typedef struct {
    const mt_graph *graph;
    const char *path, *data_path;
    mt_export_options options;
    mt_export_result result;
    mt_arena *arena;
    mt_messages messages;
    mt_packing packing;
    MT_LIST(placement) placements;
} exporter;

static mt_status check_replaceable(const exporter *ex, const char *path, mt_error *err)
{
    if (ex->options.force || !mt_files_include(mt_graph_source(ex->graph)->files, path))
        return MT_OK;
    return mt_fail(err, MT_ERR_USAGE,
                   "%s is the opened model or a file that it reads; add --force to replace it", path);
}

static mt_status place_weights(exporter *ex, mt_error *err)
{
    bool all = ex->options.external_data || ex->result.too_large;
    for (size_t i = 0; i < ex->messages.slots.count; i++) {
        mt_tensor_slot *slot = &ex->messages.slots.items[i];
        uint64_t size = mt_tensor_bytes(slot->tensor),
                 alignment = size < SMALLEST_EXTERNAL ? SMALL_ALIGNMENT : PAGE;
        if (slot->stays_inline || !size || !(slot->tensor->external || (all && size >= SMALLEST_EXTERNAL)))
            continue;
        const char *problem = mt_tensor_verify(slot->tensor);
        if (problem)
            return mt_fail(err, MT_ERR_MODEL, "tensor '%s' cannot be written: %s", slot->name, problem);
        uint64_t offset = (ex->result.data_bytes + alignment - 1) / alignment * alignment;
        MT_PUSH(ex->arena, ex->placements, (placement){slot, offset});
        ex->result.data_bytes = offset + size;
    }
    return MT_OK;
}

static void refer_to(exporter *ex, const char *data_path)
{
    for (size_t i = 0; i < ex->placements.count; i++)
        mt_messages_detach(&ex->messages, ex->placements.items[i].slot, mt_path_name(data_path),
                           ex->placements.items[i].offset);
    ex->packing = mt_packing_of(ex->arena, &ex->messages);
}

static mt_status plan_layout(exporter *ex, mt_error *err)
{
    MT_TRY(place_weights(ex, err));
    refer_to(ex, ex->data_path);
    ex->result.model_bytes = ex->packing.size;
    if (ex->result.model_bytes <= MT_LARGEST_MESSAGE)
        return MT_OK;
    if (ex->options.external_data || ex->result.too_large)
        return mt_fail(err, MT_ERR_LIMIT,
                       "even without its weights the model is beyond protobuf's limit of 2 GiB");
    ex->result = (mt_export_result){.too_large = true};
    ex->placements.count = 0;
    return plan_layout(ex, err);
}

/* A source file that was cut short shows as a failed write, or not at all, so it is asked about first. */
static mt_status finish(const exporter *ex, mt_stream *stream, mt_output *output, mt_error *err)
{
    mt_stream_flush(stream);
    MT_TRY(mt_files_intact(mt_graph_source(ex->graph)->files, err));
    return mt_output_finish(output, err);
}

static mt_status write_model(exporter *ex, mt_output **out, mt_error *err)
{
    MT_TRY(mt_output_open(ex->arena, ex->path, out, err));
    mt_stream *stream = mt_stream_new(ex->arena, *out);
    mt_packing_write(&ex->packing, mt_stream_sink(stream));
    return finish(ex, stream, *out, err);
}

static mt_status write_data(exporter *ex, mt_output **out, mt_error *err)
{
    MT_TRY(mt_output_open(ex->arena, ex->data_path, out, err));
    mt_stream *stream = mt_stream_new(ex->arena, *out);
    mt_sink sink = mt_stream_sink(stream);
    uint64_t end = 0;
    for (size_t i = 0; i < ex->placements.count; i++) {
        const placement *next = &ex->placements.items[i];
        mt_output_pad(*out, (size_t)(next->offset - end));
        sink.tensor(sink.context, next->slot->tensor);
        end = next->offset + mt_tensor_bytes(next->slot->tensor);
    }
    return finish(ex, stream, *out, err);
}

/* Two renames cannot be one step, and between them the old model would read the new weights. So the first
 * rename puts in a model that reads the new weights under their temporary name; the old weights, which
 * nothing reads now, are replaced; and the last puts in the model proper. Wherever this stops, `path` is a
 * whole model. */
static mt_status replace_pair(exporter *ex, mt_output *model, mt_output *data, mt_error *err)
{
    mt_output *interim = NULL;
    refer_to(ex, mt_output_temporary_path(data));
    MT_TRY(write_model(ex, &interim, err));
    MT_TRY(mt_output_commit(interim, err));
    mt_output_keep_temporary(data, true);
    if ((mt_output_link(data) || mt_output_commit(data, err) == MT_OK) &&
        mt_output_commit(model, err) == MT_OK) {
        mt_output_keep_temporary(data, false);
        return MT_OK;
    }
    const char *kept = mt_output_temporary_path(data);
    if (kept)
        mt_error_set(err, err->status, "%s; %s is the new model, but its weights are in %s", err->message,
                     ex->path, kept);
    return err->status;
}

static mt_status write_pair(exporter *ex, mt_error *err)
{
    const char *name = mt_path_name(ex->data_path);
    if (strlen(name) >= sizeof ex->result.data_name)
        return mt_fail(err, MT_ERR_USAGE, "cannot write %s: the name is too long", ex->data_path);
    snprintf(ex->result.data_name, sizeof ex->result.data_name, "%s", name);
    MT_TRY(check_replaceable(ex, ex->data_path, err));
    mt_output *model = NULL, *data = NULL;
    MT_TRY(write_model(ex, &model, err));
    MT_TRY(write_data(ex, &data, err));
    MT_TRY(mt_output_stage(model, err));
    MT_TRY(mt_output_stage(data, err));
    MT_TRY(mt_output_lock_folder(model, err));
    if (access(ex->data_path, F_OK) == 0)
        return replace_pair(ex, model, data, err);
    MT_TRY(mt_output_commit(data, err));
    mt_status status = mt_output_commit(model, err);
    if (status != MT_OK)
        unlink(ex->data_path);
    return status;
}

static mt_status export_snapshot(exporter *ex, mt_error *err)
{
    ex->data_path = mt_arena_printf(ex->arena, "%s.data", ex->path);
    MT_TRY(check_replaceable(ex, ex->path, err));
    MT_TRY(mt_messages_build(ex->arena, ex->graph, &ex->messages, err));
    MT_TRY(plan_layout(ex, err));
    if (ex->placements.count)
        return write_pair(ex, err);
    mt_output *model = NULL;
    MT_TRY(write_model(ex, &model, err));
    return mt_output_commit(model, err);
}

static mt_status export_in_scratch(void *context, mt_error *err)
{
    exporter *ex = context;
    mt_scratch scratch;
    ex->arena = mt_scratch_open(&scratch);
    mt_status status = export_snapshot(ex, err);
    mt_scratch_close(&scratch);
    ex->arena = NULL;
    return status;
}

mt_status mt_onnx_check_path(const mt_graph *graph, const char *path, mt_export_options options,
                             mt_error *err)
{
    MT_TRY(check_replaceable(&(exporter){.graph = graph, .options = options}, path, err));
    mt_scratch scratch;
    mt_output *trial = NULL;
    mt_status status = mt_output_open(mt_scratch_open(&scratch), path, &trial, err);
    mt_scratch_close(&scratch);
    return status;
}

mt_status mt_onnx_export(const mt_graph *graph, const char *path, mt_export_options options,
                         mt_export_result *result, mt_error *err)
{
    exporter ex = {.graph = graph, .path = path, .options = options};
    MT_TRY(mt_guard(export_in_scratch, &ex, err));
    *result = ex.result;
    return MT_OK;
}
