#include "core/graph/draft.h"
#include "core/infer/infer.h"
#include "core/onnx/identify.h"
#include "core/onnx/import.h"
#include "core/onnx/onnx.h"
#include "core/onnx/wire.h"

#include <sys/mman.h>

typedef struct {
    const char *path; /* or NULL, and the bytes are given */
    const uint8_t *bytes;
    size_t size;
    const mt_graph **out;
} request;

/* In a large file the structure is a few pages among the weights: reading ahead would fetch those. */
static void advise(const mt_file *file, int advice)
{
    if (file && file->size > 64 << 20)
        posix_madvise((void *)file->bytes, file->size, advice);
}

static mt_status decode(mt_arena *arena, const char *path, const uint8_t *bytes, size_t size,
                        mt_decoded *decoded, mt_error *err)
{
    mt_status status = size ? mt_wire_decode(arena, bytes, size, decoded, err) : MT_OK;
    if (status == MT_OK && decoded->model && decoded->model->graph)
        return MT_OK;
    const char *verdict = mt_identify_bytes(bytes, size);
    if (!verdict && path)
        verdict = mt_identify_name(path);
    if (verdict)
        return mt_fail(err, MT_ERR_MODEL, "%s", verdict);
    MT_TRY(status);
    return mt_fail(err, MT_ERR_MODEL,
                   "holds no graph: it is truncated, or another kind of protobuf file, such as a tensor");
}

static mt_status load(mt_arena *owner, const request *asked, mt_error *err)
{
    struct stat status;
    if (asked->path && stat(asked->path, &status) == 0 && S_ISDIR(status.st_mode))
        return mt_fail(err, MT_ERR_IO, "%s", mt_identify_folder(owner, asked->path));

    mt_edit *edit = mt_edit_begin_empty(owner);
    mt_arena *arena = mt_edit_arena(edit);
    mt_file *file = NULL;
    if (asked->path)
        MT_TRY(mt_file_map(arena, asked->path, &file, err));
    const uint8_t *bytes = file ? file->bytes : mt_arena_copy(arena, asked->bytes, asked->size, 1);
    mt_decoded decoded = {0};
    advise(file, POSIX_MADV_RANDOM);
    MT_TRY(decode(arena, asked->path, bytes, file ? file->size : asked->size, &decoded, err));
    advise(file, POSIX_MADV_NORMAL);

    mt_draft_expect_names(edit, decoded.nodes * 2 + decoded.tensors);
    MT_TRY(mt_import_model(edit, decoded.model, file, err));
    mt_infer_all(edit);
    *asked->out = mt_edit_finish(edit);
    return MT_OK;
}

static mt_status load_in_scratch(void *asked, mt_error *err)
{
    mt_scratch scratch;
    mt_status status = load(mt_scratch_open(&scratch), asked, err);
    mt_scratch_close(&scratch);
    return status;
}

mt_status mt_onnx_open(const char *path, const mt_graph **out, mt_error *err)
{
    mt_status status = mt_guard(load_in_scratch, &(request){.path = path, .out = out}, err);
    if (status != MT_OK)
        mt_error_prefix(err, "%s", path);
    return status;
}

mt_status mt_onnx_parse(const void *bytes, size_t size, const mt_graph **out, mt_error *err)
{
    return mt_guard(load_in_scratch, &(request){.bytes = bytes, .size = size, .out = out}, err);
}
