/* Which files make a sample, and which value each array is for. */
#include "core/base/path.h"
#include "core/graph/query.h"
#include "core/runtime/array_files.h"

#include <assert.h>
#include <ctype.h>
#include <dirent.h>
#include <errno.h>
#include <stdlib.h>
#include <string.h>

enum { MOST_FILES_NAMED = 5 };

typedef MT_LIST(const char *) name_list;

typedef struct {
    mt_array_reader reader;
    mt_samples samples;
    name_list passed_over;
} gathering;

/* ---- Arrays */

const mt_array *mt_sample_array(const mt_sample *sample, const char *name)
{
    for (size_t i = sample->arrays.count; i-- > 0;) /* of two with one name, numpy loads the last */
        if (strcmp(sample->arrays.items[i].name, name) == 0)
            return &sample->arrays.items[i];
    return NULL;
}

bool mt_array_relabel(mt_arena *arena, mt_array *array, mt_dtype dtype)
{
    uint8_t bits = mt_dtype_row(dtype)->bits;
    bool numpy_lacks = dtype == MT_BF16 || (bits == 8 && (array->untyped || mt_dtype_is_float(dtype)));
    if (!array->tensor || !numpy_lacks || !mt_dtype_is_integer(array->tensor->dtype) ||
        mt_dtype_row(array->tensor->dtype)->bits != bits)
        return false;
    array->tensor = mt_tensor_derive(arena, array->tensor, dtype, &(mt_recipe){.same_bits = true});
    array->untyped = false;
    return true;
}

mt_id_list mt_required_inputs(mt_arena *arena, const mt_graph *graph)
{
    mt_id_list inputs = {0};
    const mt_scope *main = mt_graph_scope(graph, MT_MAIN);
    for (size_t i = 0; i < main->input_count; i++) {
        const mt_value *input = mt_graph_value(graph, main->inputs[i].value);
        if (input && !input->is_initializer)
            MT_PUSH(arena, inputs, input->id);
    }
    return inputs;
}

/* The name of the value at that position, or NULL. */
static const char *place_name(const mt_array_reader *reader, size_t position)
{
    const mt_value *value = position < reader->places.count
                                ? mt_graph_value(reader->graph, reader->places.items[position])
                                : NULL;
    return value ? value->name : NULL;
}

/* An array without a name of its own is for the value at its position, unless another has that one's name. */
static void name_by_position(const mt_array_reader *reader, mt_sample *sample)
{
    for (size_t i = 0; i < sample->arrays.count; i++) {
        mt_array *array = &sample->arrays.items[i];
        const char *name = place_name(reader, array->name[0] ? mt_array_position(array->name) : i);
        if (name && !mt_reader_knows(reader, array->name) && !mt_sample_array(sample, name))
            array->name = name;
    }
}

/* ---- Files */

static mt_status read_file(gathering *g, const char *path, mt_samples *out, mt_error *err)
{
    mt_file *file;
    mt_sample sample = {.source = path};
    bool is_json = mt_has_extension(path, ".json");
    if (mt_file_map(g->reader.arena, path, &file, err) != MT_OK ||
        (is_json ? mt_polygraphy_read(&g->reader, file, out, err)
                 : mt_array_file_read(&g->reader, file, &sample.arrays, err)) != MT_OK) {
        mt_error_prefix(err, "%s", path);
        return err->status;
    }
    if (sample.arrays.count && mt_has_extension(path, ".pb") &&
        !mt_reader_knows(&g->reader, sample.arrays.items[0].name))
        sample.arrays.items[0].name = "";
    if (!is_json)
        MT_PUSH(g->reader.arena, *out, sample);
    return MT_OK;
}

static bool is_of_numpy(const char *path)
{
    return mt_has_extension(path, ".npz") || mt_has_extension(path, ".npy");
}

/* In a folder, other JSON is the user's own. */
static bool is_sample_file(const gathering *g, const char *path)
{
    if (!mt_has_extension(path, ".json"))
        return is_of_numpy(path);
    mt_scratch scratch;
    mt_file *file;
    mt_error unreadable;
    bool ours = mt_file_map(mt_scratch_open(&scratch), path, &file, &unreadable) == MT_OK &&
                mt_polygraphy_wrote(&g->reader, file);
    mt_scratch_close(&scratch);
    return ours;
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

/* The N of a test_data_set's input_N.pb or output_N.pb; SIZE_MAX for any other name. */
static size_t test_position(const char *name, bool of_results)
{
    const char *prefix = of_results ? "output_" : "input_";
    size_t length = strlen(prefix);
    return strncasecmp(name, prefix, length) == 0 && isdigit((unsigned char)name[length]) &&
                   mt_has_extension(name, ".pb")
               ? strtoul(name + length, NULL, 10)
               : SIZE_MAX;
}

/* The value that a .npy file is named after, or NULL. */
static const char *namesake(const mt_array_reader *reader, const char *name)
{
    if (!mt_has_extension(name, ".npy"))
        return NULL;
    name = mt_arena_strndup(reader->arena, name, strlen(name) - strlen(".npy"));
    return mt_reader_knows(reader, name) ? name : NULL;
}

/* A model, and the other half of a test_data_set, are expected beside samples. */
static void pass_over(gathering *g, const char *folder, const char *name)
{
    if (!strcasestr(name, ".onnx") && test_position(name, !g->reader.of_results) == SIZE_MAX)
        MT_PUSH(g->reader.arena, g->passed_over, mt_arena_printf(g->reader.arena, "%s/%s", folder, name));
}

static bool is_part_of_sample(const gathering *g, const char *name)
{
    return namesake(&g->reader, name) || test_position(name, g->reader.of_results) != SIZE_MAX;
}

static bool is_one_sample(const gathering *g, name_list names)
{
    for (size_t i = 0; i < names.count; i++)
        if (is_part_of_sample(g, names.items[i]))
            return true;
    return false;
}

/* A test_data_set goes by position, as ONNX defines it, unless its tensors all name different values. */
static mt_status read_sample_folder(gathering *g, const char *path, name_list names, mt_error *err)
{
    mt_arena *arena = g->reader.arena;
    mt_sample sample = {.source = path};
    name_list by_position = {0};
    bool all_named = true;
    for (size_t i = 0; i < names.count; i++) {
        if (!is_part_of_sample(g, names.items[i])) {
            pass_over(g, path, names.items[i]);
            continue;
        }
        mt_samples file = {0};
        MT_TRY(read_file(g, mt_arena_printf(arena, "%s/%s", path, names.items[i]), &file, err));
        assert(file.count && file.items[0].arrays.count);
        mt_array array = file.items[0].arrays.items[0];
        const char *named = namesake(&g->reader, names.items[i]);
        array.name = named ? named : array.name;
        all_named &= array.name[0] && !mt_sample_array(&sample, array.name);
        MT_PUSH(arena, by_position,
                place_name(&g->reader, test_position(names.items[i], g->reader.of_results)));
        MT_PUSH(arena, sample.arrays, array);
    }
    for (size_t i = 0; !all_named && i < by_position.count; i++)
        if (by_position.items[i])
            sample.arrays.items[i].name = by_position.items[i];
    MT_PUSH(arena, g->samples, sample);
    return MT_OK;
}

static mt_status read_folder(gathering *g, const char *path, mt_error *err)
{
    mt_arena *arena = g->reader.arena;
    name_list names = {0};
    MT_TRY(list_folder(arena, path, &names, err));
    if (is_one_sample(g, names))
        return read_sample_folder(g, path, names, err);

    for (size_t i = 0; i < names.count; i++) {
        const char *entry = mt_arena_printf(arena, "%s/%s", path, names.items[i]);
        name_list inner = {0};
        bool nested = is_folder(entry);
        if (nested)
            MT_TRY(list_folder(arena, entry, &inner, err));
        if (is_one_sample(g, inner))
            MT_TRY(read_sample_folder(g, entry, inner, err));
        else if (!nested && is_sample_file(g, entry))
            MT_TRY(read_file(g, entry, &g->samples, err));
        else
            pass_over(g, path, names.items[i]);
    }
    if (g->samples.count)
        return MT_OK;
    const char *other = g->passed_over.count ? mt_path_name(g->passed_over.items[0]) : NULL;
    return mt_fail(err, MT_ERR_MODEL, "%s: the folder holds no .npz, .npy, %s_N.pb or Polygraphy file%s",
                   path, g->reader.of_results ? "output" : "input",
                   other ? mt_arena_printf(arena, "; it has '%s'", other) : "");
}

/* ---- The whole */

static mt_status gather(mt_array_reader reader, const char *path, mt_samples *out, const char **note,
                        mt_error *err)
{
    gathering g = {.reader = reader};
    mt_text *text = &g.reader.note;
    text->arena = reader.arena;
    MT_TRY(is_folder(path) ? read_folder(&g, path, err) : read_file(&g, path, &g.samples, err));
    for (size_t i = 0; i < g.samples.count; i++)
        name_by_position(&g.reader, &g.samples.items[i]);

    for (size_t i = 0; i < g.passed_over.count && i < MOST_FILES_NAMED; i++)
        mt_text_printf(text, "%s%s", i ? ", " : "Not read: ", g.passed_over.items[i]);
    if (g.passed_over.count > MOST_FILES_NAMED)
        mt_text_printf(text, " and %zu more", g.passed_over.count - MOST_FILES_NAMED);
    if (g.passed_over.count)
        mt_text_add(text, ". ");
    *out = g.samples;
    *note = text->length ? mt_arena_strndup(reader.arena, text->chars, text->length - 1) : NULL;
    return MT_OK;
}

mt_status mt_samples_read(mt_arena *arena, const char *path, const mt_graph *graph, mt_samples *out,
                          const char **note, mt_error *err)
{
    mt_array_reader reader = {.arena = arena, .graph = graph, .places = mt_required_inputs(arena, graph)};
    return gather(reader, path, out, note, err);
}

/* Whether any array is of one of the model's values. */
static bool match_results(const mt_array_reader *reader, mt_sample *sample)
{
    bool any = false;
    for (size_t i = 0; i < sample->arrays.count; i++) {
        mt_array *array = &sample->arrays.items[i];
        mt_id_list values = mt_graph_values_named(reader->arena, reader->graph, array->name);
        if (values.count && array->name[0])
            mt_array_relabel(reader->arena, array,
                             mt_value_dtype(mt_graph_value(reader->graph, values.items[0])));
        else
            array->tensor = NULL;
        any |= array->tensor != NULL;
    }
    return any;
}

mt_status mt_results_read(mt_arena *arena, const char *path, const mt_graph *graph, mt_samples *out,
                          const char **note, mt_error *err)
{
    mt_array_reader reader = {.arena = arena, .graph = graph, .of_results = true};
    const mt_scope *main = mt_graph_scope(graph, MT_MAIN);
    for (size_t i = 0; i < main->output_count; i++)
        MT_PUSH(arena, reader.places, main->outputs[i].value);
    MT_TRY(gather(reader, path, out, note, err));
    for (size_t i = 0; i < out->count; i++)
        if (!match_results(&reader, &out->items[i]))
            return mt_fail(err, MT_ERR_USAGE,
                           "%s: no array has the name of a value of the model, such as '%s'",
                           out->items[i].source, place_name(&reader, 0) ? place_name(&reader, 0) : "");
    return MT_OK;
}

bool mt_path_holds_arrays(const char *path)
{
    return is_folder(path) || is_of_numpy(path) || mt_has_extension(path, ".json") ||
           test_position(mt_path_name(path), true) != SIZE_MAX;
}
