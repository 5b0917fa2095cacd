#include "core/runtime/save.h"

#include "core/base/output.h"
#include "core/base/progress.h"
#include "core/base/text.h"

#include <inttypes.h>
#include <string.h>
#include <zip.h>

enum { PREAMBLE = 12, HEADER_ALIGNMENT = 64, BLOCK = 1 << 16 };

static mt_dtype type_in_numpy(mt_dtype dtype)
{
    const mt_dtype_info *row = mt_dtype_row(dtype);
    if (row->class == MT_CLASS_FLOAT)
        return dtype == MT_F16 || dtype == MT_F64 ? dtype : MT_F32;
    return row->bits >= 8 ? dtype : row->class == MT_CLASS_SIGNED ? MT_I8 : MT_U8;
}

/* The bytes of a .npy file of version 2, as far as its first `count` elements. */
static mt_string encode(mt_arena *arena, const mt_tensor *tensor, size_t count)
{
    static const char kinds[] = {
        [MT_CLASS_FLOAT] = 'f', [MT_CLASS_SIGNED] = 'i', [MT_CLASS_UNSIGNED] = 'u', [MT_CLASS_BOOL] = 'b'};
    mt_dtype dtype = type_in_numpy(tensor->dtype);
    size_t width = mt_dtype_row(dtype)->bits / 8;
    mt_text header = {.arena = arena};
    mt_text_printf(&header, "{'descr': '<%c%zu', 'fortran_order': False, 'shape': (",
                   kinds[mt_dtype_row(dtype)->class], width);
    for (size_t i = 0; i < tensor->rank; i++)
        mt_text_printf(&header, "%" PRId64 ",", tensor->dims[i]);
    mt_text_add(&header, ")}");
    mt_text_printf(&header, "%*s", (int)(HEADER_ALIGNMENT - (PREAMBLE + header.length) % HEADER_ALIGNMENT),
                   "\n");

    size_t start = PREAMBLE + header.length;
    char *bytes = mt_arena_alloc(arena, start / width + count, width);
    memcpy(bytes, "\x93NUMPY\x02", sizeof "\x93NUMPY\x02");
    mt_convert(MT_U64, &(uint64_t){header.length}, MT_U32, bytes + PREAMBLE - 4, 1, MT_OVERFLOW);
    memcpy(bytes + PREAMBLE, header.chars, header.length);
    mt_tensor_read(tensor, 0, count, dtype, bytes + start);
    return (mt_string){bytes, start + count * width};
}

static mt_status write_blocks(mt_arena *arena, const char *path, const mt_tensor *tensor, mt_error *err)
{
    mt_output *output;
    MT_TRY(mt_output_open(arena, path, &output, err));
    mt_string header = encode(arena, tensor, 0);
    mt_output_write(output, header.chars, header.length);
    mt_dtype dtype = type_in_numpy(tensor->dtype);
    size_t width = mt_dtype_row(dtype)->bits / 8;
    void *block = mt_arena_alloc(arena, BLOCK, width);
    for (uint64_t first = 0; first < tensor->count && !mt_output_failed(output); first += BLOCK) {
        size_t count = tensor->count - first < BLOCK ? (size_t)(tensor->count - first) : BLOCK;
        mt_progress("Saving", first, tensor->count);
        mt_tensor_read(tensor, first, count, dtype, block);
        mt_output_write(output, block, count * width);
    }
    return mt_output_commit(output, err);
}

mt_status mt_npy_save(const char *path, const mt_tensor *tensor, mt_error *err)
{
    mt_scratch scratch;
    mt_status status = write_blocks(mt_scratch_open(&scratch), path, tensor, err);
    mt_scratch_close(&scratch);
    return status;
}

static bool add_member(zip_t *archive, const char *name, mt_string file)
{
    zip_source_t *source = zip_source_buffer(archive, file.chars, file.length, 0);
    zip_int64_t index = source ? zip_file_add(archive, name, source, ZIP_FL_OVERWRITE) : -1;
    if (index < 0)
        zip_source_free(source);
    return index >= 0 && zip_set_file_compression(archive, (zip_uint64_t)index, ZIP_CM_STORE, 0) == 0;
}

/* Nothing here unwinds. libzip writes aside and renames. */
static mt_status write_archive(const char *path, const char *const *names, const mt_string *files,
                               size_t count, mt_error *err)
{
    static const char empty[22] = "PK\5\6"; /* libzip writes no archive without members */
    if (!count)
        return mt_write_file(path, empty, sizeof empty, err);
    int code = 0;
    zip_t *archive = zip_open(path, ZIP_CREATE | ZIP_TRUNCATE, &code);
    if (!archive) {
        zip_error_t error;
        zip_error_init_with_code(&error, code);
        mt_error_set(err, MT_ERR_IO, "cannot write %s: %s", path, zip_error_strerror(&error));
        zip_error_fini(&error);
        return MT_ERR_IO;
    }
    size_t added = 0;
    while (added < count && add_member(archive, names[added], files[added]))
        added++;
    if (added == count && zip_close(archive) == 0)
        return MT_OK;
    mt_error_set(err, MT_ERR_IO, "cannot write %s: %s", path, zip_strerror(archive));
    zip_discard(archive);
    return MT_ERR_IO;
}

mt_status mt_npz_save(const char *path, mt_arrays arrays, mt_error *err)
{
    mt_scratch scratch;
    mt_arena *arena = mt_scratch_open(&scratch);
    const char **names = MT_NEW_ARRAY(arena, const char *, arrays.count);
    mt_string *files = MT_NEW_ARRAY(arena, mt_string, arrays.count);
    for (size_t i = 0; i < arrays.count; i++) {
        names[i] = mt_arena_printf(arena, "%s.npy", arrays.items[i].name);
        files[i] = encode(arena, arrays.items[i].tensor, arrays.items[i].tensor->count);
    }
    mt_status status = write_archive(path, names, files, arrays.count, err);
    mt_scratch_close(&scratch);
    return status;
}
