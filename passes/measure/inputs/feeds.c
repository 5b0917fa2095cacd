#include "passes/measure/inputs/feeds.h"

#include "core/base/text.h"
#include "core/diff/compare.h"
#include "core/graph/query.h"
#include "passes/measure/inputs/derive.h"
#include "passes/measure/runnable.h"

#include <inttypes.h>
#include <string.h>

enum { MOST_NAMES_SHOWN = 8, BLOCK = 1024 };

mt_status mt_feed_type(mt_arena *arena, const mt_value *input, const mt_type **out, mt_error *err)
{
    *out = input->declared ? input->declared : input->type;
    if (*out && (*out)->kind == MT_OPTIONAL)
        *out = (*out)->inner;
    mt_dtype dtype = mt_type_dtype(*out);
    if (mt_dtype_is_float(dtype) || mt_dtype_is_integer(dtype) || dtype == MT_BOOL)
        return MT_OK;
    const char *name = mt_type_name(arena, input->type);
    return mt_fail(err, MT_ERR_LIMIT, "input '%s' is of type %s, and only tensors of real numbers can be fed",
                   input->name, name ? name : "unknown");
}

static mt_status fail_missing(mt_arena *arena, const mt_sample *sample, const mt_value *input,
                              const char *obstacle, mt_error *err)
{
    mt_text names = {.arena = arena};
    for (size_t i = 0; i < sample->arrays.count && i < MOST_NAMES_SHOWN; i++) {
        const char *name = sample->arrays.items[i].name;
        mt_text_printf(&names, name[0] ? "%s'%s'" : "%s%san unnamed array", i ? ", " : "", name);
    }
    const char *type = mt_type_name(arena, input->type);
    return mt_fail(err, MT_ERR_USAGE, "%s: no array for input '%s', which takes %s%s; it holds %s%s%s%s",
                   sample->source, input->name, type ? type : "?", mt_shape_text(arena, input->type),
                   mt_text_string(&names), sample->arrays.count > MOST_NAMES_SHOWN ? " and more" : "",
                   obstacle ? ". It cannot be derived: " : "", obstacle ? obstacle : "");
}

static bool shape_fits(const mt_type *type, const mt_tensor *tensor)
{
    int32_t rank = mt_type_rank(type);
    if (rank != MT_RANK_UNKNOWN && (uint32_t)rank != tensor->rank)
        return false;
    for (int32_t i = 0; i < rank; i++)
        if (type->dims[i].size >= 0 && type->dims[i].size != tensor->dims[i])
            return false;
    return true;
}

/* Whether the integer or bool type cannot hold some element, which goes to *found. */
static bool find_misfit(const mt_tensor *tensor, mt_dtype dtype, double *found)
{
    double block[BLOCK];
    for (uint64_t first = 0; first < tensor->count; first += BLOCK) {
        size_t count = tensor->count - first < BLOCK ? (size_t)(tensor->count - first) : BLOCK;
        mt_tensor_read(tensor, first, count, MT_F64, block);
        for (size_t i = 0; i < count; i++) {
            *found = block[i];
            if (mt_round(dtype, block[i], MT_OVERFLOW) != block[i])
                return true;
        }
    }
    return false;
}

static mt_status fit(mt_arena *arena, const mt_sample *sample, const mt_value *input, mt_array *array,
                     mt_error *err)
{
    const mt_type *type;
    MT_TRY(mt_feed_type(arena, input, &type, err));
    const mt_tensor *tensor = array->tensor;
    const char *mismatch =
        mt_arena_printf(arena, "%s: input '%s' takes %s%s, but its array is %s", sample->source, input->name,
                        mt_dtype_name(type->dtype), mt_shape_text(arena, type),
                        array->untyped ? "raw bytes" : mt_tensor_brief(arena, tensor));
    mt_array_relabel(arena, array, type->dtype);
    if (!shape_fits(type, tensor) || array->untyped)
        return mt_fail(err, MT_ERR_USAGE, "%s", mismatch);

    double misfit;
    if ((type->dtype == MT_U16 && tensor->dtype == MT_BF16) ||
        (type->dtype == MT_U8 && mt_dtype_is_float8(tensor->dtype)))
        array->tensor = mt_tensor_derive(arena, tensor, type->dtype, &(mt_recipe){.same_bits = true});
    else if (!mt_dtype_is_float(type->dtype) && array->tensor->dtype != type->dtype &&
             find_misfit(array->tensor, type->dtype, &misfit))
        return mt_fail(err, MT_ERR_USAGE, "%s and holds %s", mismatch, mt_number_text(misfit).chars);
    return MT_OK;
}

/* Before IR 4, an initializer is a constant though it is listed among the inputs. */
static bool can_be_fed(const mt_graph *graph, const mt_value *value)
{
    return value && value->is_input && (!value->is_initializer || mt_graph_ir_version(graph) >= 4);
}

/* The required inputs, then those with a default that some sample replaces. */
static mt_id_list fed_inputs(mt_arena *arena, const mt_graph *graph, mt_samples samples)
{
    mt_id_list inputs = mt_required_inputs(arena, graph), replaced = {0};
    for (size_t s = 0; s < samples.count; s++) {
        for (size_t i = 0; i < samples.items[s].arrays.count; i++) {
            const mt_value *value = mt_graph_resolve(graph, MT_MAIN, samples.items[s].arrays.items[i].name);
            if (can_be_fed(graph, value) && value->is_initializer)
                MT_PUSH(arena, replaced, value->id);
        }
    }
    mt_ids_sort_unique(&replaced);
    for (size_t i = 0; i < replaced.count; i++)
        MT_PUSH(arena, inputs, replaced.items[i]);
    return inputs;
}

static mt_status array_for(mt_deriver *deriver, const mt_sample *sample, const mt_value *input, mt_array *out,
                           mt_error *err)
{
    mt_arena *arena = deriver->sizes.arena;
    const mt_array *given = mt_sample_array(sample, input->name);
    /* Another model's default may have been rounded. */
    if (input->is_initializer && (!given || given->origin == MT_ARRAY_DEFAULT)) {
        *out = (mt_array){input->name, input->tensor, MT_ARRAY_DEFAULT};
        return input->tensor && mt_tensor_readable(input->tensor)
                   ? MT_OK
                   : fail_missing(arena, sample, input, "its default cannot be read", err);
    }
    if (given && given->tensor) {
        *out = *given;
        out->name = input->name;
        return fit(arena, sample, input, out, err);
    }
    mt_error obstacle;
    return mt_derive(deriver, input, out, &obstacle) == MT_OK
               ? MT_OK
               : fail_missing(arena, sample, input, obstacle.message, err);
}

/* Asked before anything is derived, which would fail for want of these. A sample must give something. */
static mt_status check_given(mt_arena *arena, const mt_graph *graph, const mt_sample *sample,
                             mt_id_list inputs, mt_error *err)
{
    bool any = false;
    for (size_t i = 0; i < inputs.count; i++) {
        const mt_value *input = mt_graph_value(graph, inputs.items[i]);
        const mt_array *given = mt_sample_array(sample, input->name);
        if ((given && given->tensor) || input->is_initializer)
            any = true;
        else if (!mt_role_is_derivable(mt_role_of(graph, input)))
            return fail_missing(arena, sample, input, NULL, err);
    }
    return any || !inputs.count
               ? MT_OK
               : fail_missing(arena, sample, mt_graph_value(graph, inputs.items[0]), NULL, err);
}

static mt_status bind_samples(const mt_graph *graph, mt_samples samples, const mt_sizes *sizes,
                              mt_samples *out, mt_error *err)
{
    mt_arena *arena = sizes->arena;
    *out = (mt_samples){0};
    mt_id_list inputs = fed_inputs(arena, graph, samples);
    for (size_t s = 0; s < samples.count; s++) {
        const mt_sample *sample = &samples.items[s];
        MT_TRY(check_given(arena, graph, sample, inputs, err));
        mt_deriver deriver = mt_deriver_open(graph, sample, sizes);
        mt_sample bound = {.source = sample->source};
        for (size_t i = 0; i < inputs.count; i++) {
            mt_array array;
            MT_TRY(array_for(&deriver, sample, mt_graph_value(graph, inputs.items[i]), &array, err));
            MT_PUSH(arena, bound.arrays, array);
        }
        MT_PUSH(arena, *out, bound);
    }
    return MT_OK;
}

mt_status mt_feeds_bind(mt_arena *arena, const mt_graph *graph, mt_samples samples, mt_samples *out,
                        mt_error *err)
{
    return bind_samples(graph, samples, &(mt_sizes){.arena = arena}, out, err);
}

/* ---- What the report says */

static void add_once(mt_arena *arena, mt_words *names, const char *name)
{
    for (size_t i = 0; i < names->count; i++)
        if (strcmp(names->items[i], name) == 0)
            return;
    MT_PUSH(arena, *names, name);
}

static void add_note(mt_arena *arena, mt_words *notes, const char *lead, mt_words names)
{
    if (!names.count)
        return;
    mt_text note = {.arena = arena};
    for (size_t i = 0; i < names.count && i < MOST_NAMES_SHOWN; i++)
        mt_text_printf(&note, "%s%s", i ? ", " : lead, names.items[i]);
    if (names.count > MOST_NAMES_SHOWN)
        mt_text_printf(&note, " and %zu more", names.count - MOST_NAMES_SHOWN);
    mt_text_add(&note, ".");
    MT_PUSH(arena, *notes, mt_text_string(&note));
}

static const char *derived_name(const mt_graph *graph, const mt_value *input)
{
    mt_input_role role = mt_role_of(graph, input);
    return role == MT_ROLE_CACHE || role == MT_ROLE_CROSS_CACHE ? "an empty cache" : input->name;
}

/* An unused array may be a misspelt input once something is derived, or a weight that the user meant to
 * replace. */
static void note_binding(mt_arena *arena, const mt_graph *graph, mt_samples read, mt_samples bound,
                         mt_words *notes)
{
    mt_words derived = {0}, unused = {0};
    for (size_t s = 0; s < bound.count; s++) {
        bool any = false;
        for (size_t i = 0; i < bound.items[s].arrays.count; i++) {
            const mt_array *array = &bound.items[s].arrays.items[i];
            if (array->origin == MT_ARRAY_DERIVED)
                add_once(arena, &derived, derived_name(graph, mt_graph_resolve(graph, MT_MAIN, array->name)));
            any |= array->origin == MT_ARRAY_DERIVED;
        }
        for (size_t i = 0; i < read.items[s].arrays.count; i++) {
            const char *name = read.items[s].arrays.items[i].name;
            const mt_value *value = mt_graph_resolve(graph, MT_MAIN, name);
            if (name[0] && !can_be_fed(graph, value) && (any || (value && value->is_initializer)))
                add_once(arena, &unused, name);
        }
    }
    add_note(arena, notes, "Not given, so derived from the other inputs: ", derived);
    add_note(arena, notes, "Not used, as the model takes no such input: ", unused);
}

/* A reference is fed from the model's arrays, by position if it has as many inputs. */
static void note_reference(mt_arena *arena, const mt_graph *graph, const mt_graph *reference, mt_words *notes)
{
    mt_id_list inputs = mt_required_inputs(arena, reference);
    if (mt_graphs_related(graph, reference) || inputs.count == mt_required_inputs(arena, graph).count)
        return;
    mt_words derived = {0};
    for (size_t i = 0; i < inputs.count; i++) {
        const mt_value *input = mt_graph_value(reference, inputs.items[i]);
        if (!can_be_fed(graph, mt_graph_resolve(graph, MT_MAIN, input->name)))
            add_once(arena, &derived, derived_name(reference, input));
    }
    add_note(arena, notes, "Derived for the reference alone: ", derived);
}

/* A file was saved for one of the models, and all of them must get the same numbers from it. */
static void read_bits(mt_arena *arena, const mt_graph *const graphs[3], mt_samples samples, mt_words *notes)
{
    mt_words relabelled = {0};
    for (size_t s = 0; s < samples.count; s++) {
        for (size_t i = 0; i < samples.items[s].arrays.count; i++) {
            mt_array *array = &samples.items[s].arrays.items[i];
            for (size_t g = 0; g < 3 && graphs[g]; g++) {
                mt_dtype dtype = mt_value_dtype(mt_graph_resolve(graphs[g], MT_MAIN, array->name));
                if (mt_dtype_is_float(dtype) && mt_array_relabel(arena, array, dtype))
                    add_once(arena, &relabelled,
                             mt_arena_printf(arena, "%s (%s)", array->name, mt_dtype_name(dtype)));
            }
        }
    }
    add_note(arena, notes, "Saved as integers, and read as bits: ", relabelled);
}

static bool any_derived(mt_samples samples)
{
    for (size_t s = 0; s < samples.count; s++)
        for (size_t i = 0; i < samples.items[s].arrays.count; i++)
            if (samples.items[s].arrays.items[i].origin == MT_ARRAY_DERIVED)
                return true;
    return false;
}

mt_status mt_feeds_open(mt_arena *arena, const mt_graph *graph, const mt_graph *reference,
                        const mt_input_options *options, mt_samples *out, mt_words *notes, mt_error *err)
{
    mt_samples samples;
    if (reference)
        note_reference(arena, graph, reference, notes);
    if (!options->path) {
        MT_TRY(mt_feeds_synthesise(arena, graph, options, &samples, err));
        return mt_feeds_bind(arena, graph, samples, out, err);
    }
    const char *note;
    mt_sizes sizes = {.arena = arena};
    MT_TRY(mt_sizes_parse(&sizes, graph, options->shapes, err));
    MT_TRY(mt_samples_read(arena, options->path, graph, &samples, &note, err));
    if (note)
        MT_PUSH(arena, *notes, note);
    read_bits(arena, (const mt_graph *[]){mt_graph_original(graph), graph, reference}, samples, notes);
    MT_TRY(bind_samples(graph, samples, &sizes, out, err));
    if (options->shapes.count && (sizes.shapes.count || !any_derived(*out)))
        return mt_fail(
            err, MT_ERR_USAGE,
            "--shape is for made-up inputs; with --inputs it only gives a dimension of a derived one");
    note_binding(arena, graph, samples, *out, notes);
    return MT_OK;
}
