/* Polygraphy's --save-inputs and --save-outputs. Inputs are a list of iterations, or in a folder one to a
 * file. Results are {"lst": [[RUNNER, [{"outputs": ITERATION}, ...]], ...]}. An iteration maps names to
 * {"array": a .npy file in base64}, which among results is wrapped in {"values": ...}. */
#include "core/base/progress.h"
#include "core/runtime/array_files.h"

#include <jansson.h>
#include <string.h>

static bool contains(const mt_file *file, const char *text)
{
    return file->size && memmem(file->bytes, file->size, text, strlen(text));
}

bool mt_polygraphy_wrote(const mt_array_reader *reader, const mt_file *file)
{
    return contains(file, "\"polygraphy_class\"") && contains(file, "\"RunResults\"") == reader->of_results;
}

static bool decode_base64(mt_arena *arena, const json_t *text, mt_string *out)
{
    static const char alphabet[] = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";
    uint8_t digits[256] = {0}; /* each one more than it is worth */
    for (uint8_t i = 0; alphabet[i]; i++)
        digits[(uint8_t)alphabet[i]] = i + 1;

    uint8_t *bytes = mt_arena_alloc(arena, json_string_length(text) / 4 + 1, 3);
    size_t length = 0;
    uint32_t bits = 0, held = 0;
    for (const char *at = json_string_value(text); *at && *at != '='; at++) {
        if (!digits[(uint8_t)*at])
            return false;
        bits = (bits & 0xff) << 6 | (digits[(uint8_t)*at] - 1U);
        held += 6;
        if (held >= 8) {
            held -= 8;
            bytes[length++] = (uint8_t)(bits >> held);
        }
    }
    *out = (mt_string){(const char *)bytes, length};
    return true;
}

static mt_status read_array(mt_arena *arena, const json_t *entry, mt_array *out, mt_error *err)
{
    const json_t *wrapped = json_object_get(entry, "values");
    entry = wrapped ? wrapped : entry;
    if (json_object_get(entry, "tensor"))
        return mt_fail(err, MT_ERR_LIMIT, "it is a pickled PyTorch tensor; give Polygraphy numpy arrays");
    const json_t *text = json_object_get(entry, "array");
    mt_string bytes;
    if (!json_is_string(text) || !decode_base64(arena, text, &bytes))
        return mt_fail(err, MT_ERR_MODEL, "it is not an array as Polygraphy saves one");
    return mt_npy_parse(arena, bytes.chars, bytes.length, out, err);
}

static mt_status read_iteration(mt_array_reader *reader, json_t *iteration, const char *source,
                                mt_samples *out, mt_error *err)
{
    if (json_object_get(iteration, "runner_name"))
        iteration = json_object_get(iteration, "outputs");
    if (!json_is_object(iteration))
        return mt_fail(err, MT_ERR_MODEL, "it holds neither Polygraphy's inputs nor its results");
    mt_sample sample = {.source = source};
    for (void *at = json_object_iter(iteration); at; at = json_object_iter_next(iteration, at)) {
        const char *name = mt_arena_strdup(reader->arena, json_object_iter_key(at));
        mt_array array = {0};
        if (mt_reader_wants(reader, name) &&
            read_array(reader->arena, json_object_iter_value(at), &array, err) != MT_OK) {
            mt_error_prefix(err, "array '%s'", name);
            return err->status;
        }
        array.name = name;
        MT_PUSH(reader->arena, sample.arrays, array);
    }
    MT_PUSH(reader->arena, *out, sample);
    return MT_OK;
}

static mt_status read_root(mt_array_reader *reader, const char *path, json_t *root, mt_samples *out,
                           mt_error *err)
{
    const json_t *runners = json_object_get(root, "lst");
    if (json_is_array(runners)) {
        if (!reader->of_results)
            return mt_fail(err, MT_ERR_USAGE,
                           "it holds results; Polygraphy's --save-inputs writes the inputs");
        const json_t *first = json_array_get(runners, 0);
        const char *name = json_string_value(json_array_get(first, 0));
        if (json_array_size(runners) > 1 && name && !out->count)
            mt_text_printf(&reader->note, "Of the %zu runners in %s the first counts, '%s'. ",
                           json_array_size(runners), path, name);
        root = json_array_get(first, 1);
    }
    if (!json_is_array(root))
        return read_iteration(reader, root, path, out, err);
    size_t count = json_array_size(root);
    for (size_t i = 0; i < count; i++) {
        mt_progress("Reading arrays", i, count);
        const char *source = count > 1 ? mt_arena_printf(reader->arena, "%s[%zu]", path, i) : path;
        MT_TRY(read_iteration(reader, json_array_get(root, i), source, out, err));
    }
    return count ? MT_OK : mt_fail(err, MT_ERR_MODEL, "it holds no iteration");
}

static void release_json(void *root)
{
    json_decref(root);
}

mt_status mt_polygraphy_read(mt_array_reader *reader, const mt_file *file, mt_samples *out, mt_error *err)
{
    if (file->size == 0)
        return mt_fail(err, MT_ERR_MODEL, "the file is empty");
    json_error_t problem;
    json_t *root = json_loadb((const char *)file->bytes, file->size, 0, &problem);
    if (!root)
        return mt_fail(err, MT_ERR_MODEL, "it is not JSON: line %d: %s", problem.line, problem.text);
    mt_cleanup cleanup;
    mt_cleanup_push(&cleanup, release_json, root);
    mt_status status = read_root(reader, file->path, root, out, err);
    mt_cleanup_pop(&cleanup, true);
    return status;
}
