#include "core/runtime/array_files.h"

#include "core/base/progress.h"
#include "core/graph/query.h"
#include "core/onnx/onnx.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <zip.h>

bool mt_has_extension(const char *name, const char *extension)
{
    size_t length = strlen(name), tail = strlen(extension);
    return length >= tail && strcasecmp(name + length - tail, extension) == 0;
}

size_t mt_array_position(const char *name)
{
    if (strncmp(name, "arr_", 4) != 0 || !isdigit((unsigned char)name[4]))
        return SIZE_MAX;
    char *end;
    size_t position = strtoul(name + 4, &end, 10);
    return *end ? SIZE_MAX : position;
}

bool mt_reader_knows(const mt_array_reader *reader, const char *name)
{
    if (reader->of_results)
        return name[0] && mt_graph_value_namesakes(reader->graph, name);
    const mt_value *value = mt_graph_resolve(reader->graph, MT_MAIN, name);
    return value && value->is_input;
}

bool mt_reader_wants(const mt_array_reader *reader, const char *name)
{
    return mt_reader_knows(reader, name) || mt_array_position(name) < reader->places.count;
}

static mt_status inflate_member(mt_arena *arena, zip_t *zip, zip_uint64_t index, mt_string *out,
                                mt_error *err)
{
    zip_stat_t member;
    if (zip_stat_index(zip, index, 0, &member) != 0)
        return mt_fail(err, MT_ERR_MODEL, "%s", zip_strerror(zip));
    char *bytes = mt_arena_alloc(arena, member.size + 1, 1);
    zip_file_t *file = zip_fopen_index(zip, index, 0);
    if (!file)
        return mt_fail(err, MT_ERR_MODEL, "%s", zip_strerror(zip));

    /* The checksum is tested by the read that finds the end. */
    bool whole = zip_fread(file, bytes, member.size) == (zip_int64_t)member.size &&
                 zip_fread(file, bytes + member.size, 1) == 0;
    if (!whole)
        mt_error_set(err, MT_ERR_MODEL, "it is damaged (%s)", zip_file_strerror(file));
    zip_fclose(file);
    *out = (mt_string){bytes, member.size};
    return whole ? MT_OK : MT_ERR_MODEL;
}

static mt_status read_members(mt_array_reader *reader, zip_t *zip, mt_arrays *out, mt_error *err)
{
    mt_arena *arena = reader->arena;
    zip_uint64_t count = (zip_uint64_t)zip_get_num_entries(zip, 0);
    for (zip_uint64_t i = 0; i < count; i++) {
        const char *member = zip_get_name(zip, i, ZIP_FL_ENC_RAW);
        if (!member || !mt_has_extension(member, ".npy"))
            continue;
        mt_progress("Reading arrays", i, count);
        const char *name = mt_arena_strndup(arena, member, strlen(member) - strlen(".npy"));
        mt_string bytes;
        mt_array array = {0};
        if (mt_reader_wants(reader, name) &&
            (inflate_member(arena, zip, i, &bytes, err) != MT_OK ||
             mt_npy_parse(arena, bytes.chars, bytes.length, &array, err) != MT_OK)) {
            mt_error_prefix(err, "array '%s'", name);
            return err->status;
        }
        array.name = name;
        MT_PUSH(arena, *out, array);
    }
    return out->count ? MT_OK : mt_fail(err, MT_ERR_MODEL, "a zip archive with no .npy array in it");
}

static void discard_zip(void *zip)
{
    zip_discard(zip);
}

static mt_status read_npz(mt_array_reader *reader, const mt_file *file, mt_arrays *out, mt_error *err)
{
    zip_error_t problem;
    zip_error_init(&problem);
    zip_source_t *source = zip_source_buffer_create(file->bytes, file->size, 0, &problem);
    zip_t *zip = source ? zip_open_from_source(source, ZIP_RDONLY, &problem) : NULL;
    if (!zip) {
        zip_source_free(source);
        mt_error_set(err, MT_ERR_MODEL, "a truncated or damaged .npz (%s)", zip_error_strerror(&problem));
    }
    zip_error_fini(&problem);
    if (!zip)
        return MT_ERR_MODEL;

    mt_cleanup cleanup;
    mt_cleanup_push(&cleanup, discard_zip, zip);
    mt_status status = read_members(reader, zip, out, err);
    mt_cleanup_pop(&cleanup, true);
    return status;
}

/* A protobuf field's tag, and its length as a varint of five bytes. */
static void add_field_head(mt_text *message, char tag, uint64_t length)
{
    char head[6] = {tag};
    for (int i = 0; i < 5; i++)
        head[i + 1] = (char)((length >> 7 * i & 0x7f) | (i < 4 ? 0x80 : 0));
    mt_text_add_bytes(message, head, sizeof head);
}

/* A TensorProto is read as the only initializer of a model that is made up around it. */
static mt_status read_pb(mt_arena *arena, const mt_file *file, mt_arrays *out, mt_error *err)
{
    static const char ir_version[] = "\x08\x08", default_name[] = "\x42\x01?";
    enum { MODEL_GRAPH = 0x3a, GRAPH_INITIALIZER = 0x2a, HEAD_SIZE = 6 };
    if (file->size == 0)
        return mt_fail(err, MT_ERR_MODEL, "the file is empty");

    mt_text model = {.arena = arena};
    mt_text_add(&model, ir_version);
    add_field_head(&model, MODEL_GRAPH, HEAD_SIZE + strlen(default_name) + file->size);
    add_field_head(&model, GRAPH_INITIALIZER, strlen(default_name) + file->size);
    mt_text_add(&model, default_name);
    mt_text_add_bytes(&model, (const char *)file->bytes, file->size);

    const mt_graph *graph = NULL;
    mt_status status = mt_rethrow(mt_onnx_parse(model.chars, model.length, &graph, err));
    const mt_value *value = status == MT_OK ? mt_graph_next_value(mt_graph_owned_by(arena, graph), 0) : NULL;
    if (!value || !value->tensor || mt_tensor_verify(value->tensor) || !mt_tensor_readable(value->tensor))
        return mt_fail(err, MT_ERR_MODEL, "not an ONNX tensor of real numbers");
    MT_PUSH(arena, *out,
            (mt_array){.name = strcmp(value->name, "?") ? value->name : "", .tensor = value->tensor});
    return MT_OK;
}

mt_status mt_array_file_read(mt_array_reader *reader, const mt_file *file, mt_arrays *out, mt_error *err)
{
    if (mt_has_extension(file->path, ".pb"))
        return read_pb(reader->arena, file, out, err);
    if (file->size >= 2 && memcmp(file->bytes, "PK", 2) == 0)
        return read_npz(reader, file, out, err);
    if (file->size && file->bytes[0] != 0x93)
        return mt_fail(err, MT_ERR_MODEL, "neither a .npy nor a .npz file");
    mt_array array;
    MT_TRY(mt_npy_parse(reader->arena, file->bytes, file->size, &array, err));
    MT_PUSH(reader->arena, *out, array);
    return MT_OK;
}
