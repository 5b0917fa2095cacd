#include "core/base/progress.h"
#include "core/base/text.h"
#include "core/graph/query.h"
#include "core/onnx/onnx.h"
#include "core/runtime/arrays.h"

#include <ctype.h>
#include <dirent.h>
#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <zip.h>

typedef MT_LIST(const char *) name_list;

static bool ends_with(const char *name, const char *suffix)
{
    size_t length = strlen(name), tail = strlen(suffix);
    return length >= tail && strcmp(name + length - tail, suffix) == 0;
}

static const char *without_npy(mt_arena *arena, const char *name)
{
    return mt_arena_strndup(arena, name, strlen(name) - (ends_with(name, ".npy") ? 4 : 0));
}

/* ---- Files */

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

static mt_status read_members(mt_arena *arena, zip_t *zip, mt_arrays *out, mt_error *err)
{
    zip_uint64_t count = (zip_uint64_t)zip_get_num_entries(zip, 0);
    for (zip_uint64_t i = 0; i < count; i++) {
        const char *name = zip_get_name(zip, i, ZIP_FL_ENC_RAW);
        if (!name || !ends_with(name, ".npy"))
            continue;
        mt_progress("Reading the inputs", i, count);
        mt_string bytes;
        mt_array array;
        if (inflate_member(arena, zip, i, &bytes, err) != MT_OK ||
            mt_npy_parse(arena, bytes.chars, bytes.length, &array, err) != MT_OK) {
            mt_error_prefix(err, "array '%s'", without_npy(arena, name));
            return err->status;
        }
        array.name = without_npy(arena, name);
        MT_PUSH(arena, *out, array);
    }
    return out->count ? MT_OK : mt_fail(err, MT_ERR_MODEL, "a zip archive with no .npy array in it");
}

static void discard_zip(void *zip)
{
    zip_discard(zip);
}

static mt_status read_npz(mt_arena *arena, const mt_file *file, mt_arrays *out, mt_error *err)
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
    mt_status status = read_members(arena, zip, out, err);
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

static mt_status read_contents(mt_arena *arena, const char *path, mt_arrays *out, mt_error *err)
{
    mt_file *file;
    MT_TRY(mt_file_map(arena, path, &file, err));
    if (ends_with(path, ".pb"))
        return read_pb(arena, file, out, err);
    if (file->size >= 2 && memcmp(file->bytes, "PK", 2) == 0)
        return read_npz(arena, file, out, err);
    if (file->size && file->bytes[0] != 0x93)
        return mt_fail(err, MT_ERR_MODEL, "neither a .npy nor a .npz file");
    mt_array array;
    MT_TRY(mt_npy_parse(arena, file->bytes, file->size, &array, err));
    MT_PUSH(arena, *out, array);
    return MT_OK;
}

static mt_status read_file(mt_arena *arena, const char *path, mt_arrays *out, mt_error *err)
{
    mt_status status = read_contents(arena, path, out, err);
    if (status != MT_OK)
        mt_error_prefix(err, "%s", path);
    return status;
}

/* ---- Folders */

static bool is_folder(const char *path)
{
    struct stat status;
    return stat(path, &status) == 0 && S_ISDIR(status.st_mode);
}

/* input_2 comes before input_10. */
static int compare_naturally(const void *left, const void *right)
{
    const char *a = *(const char *const *)left, *b = *(const char *const *)right;
    for (; *a && *b; a++, b++) {
        size_t a_digits = strspn(a, "0123456789"), b_digits = strspn(b, "0123456789");
        if (a_digits && b_digits && a_digits != b_digits)
            return a_digits < b_digits ? -1 : 1;
        if (*a != *b)
            break;
    }
    return (unsigned char)*a - (unsigned char)*b;
}

static void close_folder(void *folder)
{
    closedir(folder);
}

static mt_status list_folder(mt_arena *arena, const char *path, name_list *out, mt_error *err)
{
    DIR *folder = opendir(path);
    if (!folder)
        return mt_fail(err, MT_ERR_IO, "%s: %s", path, strerror(errno));
    mt_cleanup cleanup;
    mt_cleanup_push(&cleanup, close_folder, folder);
    for (const struct dirent *entry; (entry = readdir(folder));)
        if (entry->d_name[0] != '.')
            MT_PUSH(arena, *out, mt_arena_strdup(arena, entry->d_name));
    mt_cleanup_pop(&cleanup, true);
    if (out->count)
        qsort((void *)out->items, out->count, sizeof *out->items, compare_naturally);
    return MT_OK;
}

static bool is_test_input(const char *name)
{
    return strncmp(name, "input_", 6) == 0 && isdigit((unsigned char)name[6]) && ends_with(name, ".pb");
}

static bool is_named_after_input(mt_arena *arena, const mt_graph *graph, const char *name)
{
    const mt_value *value =
        ends_with(name, ".npy") ? mt_graph_resolve(graph, MT_MAIN, without_npy(arena, name)) : NULL;
    return value && value->is_input;
}

/* Adds the folder as one sample if it has a file for each input. */
static mt_status read_sample_folder(mt_arena *arena, const char *path, name_list names, const mt_graph *graph,
                                    mt_samples *out, mt_error *err)
{
    mt_sample sample = {.source = path};
    for (size_t i = 0; i < names.count; i++) {
        bool named = is_named_after_input(arena, graph, names.items[i]);
        if (!named && !is_test_input(names.items[i]))
            continue;
        MT_TRY(read_file(arena, mt_arena_printf(arena, "%s/%s", path, names.items[i]), &sample.arrays, err));
        if (named)
            sample.arrays.items[sample.arrays.count - 1].name = without_npy(arena, names.items[i]);
    }
    if (sample.arrays.count)
        MT_PUSH(arena, *out, sample);
    return MT_OK;
}

static mt_status read_sample_file(mt_arena *arena, const char *path, mt_samples *out, mt_error *err)
{
    mt_sample sample = {.source = path};
    MT_TRY(read_file(arena, path, &sample.arrays, err));
    MT_PUSH(arena, *out, sample);
    return MT_OK;
}

mt_status mt_samples_read(mt_arena *arena, const char *path, const mt_graph *graph, mt_samples *out,
                          mt_error *err)
{
    *out = (mt_samples){0};
    if (!is_folder(path))
        return read_sample_file(arena, path, out, err);

    name_list names = {0};
    MT_TRY(list_folder(arena, path, &names, err));
    MT_TRY(read_sample_folder(arena, path, names, graph, out, err));
    if (out->count)
        return MT_OK;

    for (size_t i = 0; i < names.count; i++) {
        const char *entry = mt_arena_printf(arena, "%s/%s", path, names.items[i]);
        if (is_folder(entry)) {
            name_list inner = {0};
            MT_TRY(list_folder(arena, entry, &inner, err));
            MT_TRY(read_sample_folder(arena, entry, inner, graph, out, err));
        } else if (ends_with(entry, ".npz") || ends_with(entry, ".npy")) {
            MT_TRY(read_sample_file(arena, entry, out, err));
        }
    }
    return out->count
               ? MT_OK
               : mt_fail(err, MT_ERR_MODEL, "%s: the folder holds no .npz, .npy or input_N.pb file", path);
}
