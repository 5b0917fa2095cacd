#include "passes/measure/inputs/feeds.h"

#include "core/base/text.h"
#include "core/diff/compare.h"
#include "core/graph/query.h"

#include <inttypes.h>
#include <string.h>

enum { MOST_NAMES_SHOWN = 8, BLOCK = 1024 };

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

static const mt_array *array_named(const mt_sample *sample, const char *name)
{
    for (size_t i = 0; i < sample->arrays.count; i++)
        if (strcmp(sample->arrays.items[i].name, name) == 0)
            return &sample->arrays.items[i];
    return NULL;
}

/* An array without a name of its own feeds the input at its position; numpy calls those arr_N. */
static const mt_array *array_for(mt_arena *arena, const mt_sample *sample, const mt_value *input,
                                 size_t position)
{
    const mt_array *array = array_named(sample, input->name);
    if (!array && position < sample->arrays.count && !sample->arrays.items[position].name[0])
        array = &sample->arrays.items[position];
    return array ? array : array_named(sample, mt_arena_printf(arena, "arr_%zu", position));
}

static mt_status fail_missing(mt_arena *arena, const mt_sample *sample, const mt_value *input, mt_error *err)
{
    mt_text names = {.arena = arena};
    for (size_t i = 0; i < sample->arrays.count && i < MOST_NAMES_SHOWN; i++) {
        const char *name = sample->arrays.items[i].name;
        mt_text_printf(&names, name[0] ? "%s'%s'" : "%s%san unnamed array", i ? ", " : "", name);
    }
    const char *type = mt_type_name(arena, input->type);
    return mt_fail(err, MT_ERR_USAGE, "%s: no array for input '%s', which takes %s%s; it holds %s%s",
                   sample->source, input->name, type ? type : "?", mt_shape_text(arena, input->type),
                   mt_text_string(&names), sample->arrays.count > MOST_NAMES_SHOWN ? " and more" : "");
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

static mt_status fit(mt_arena *arena, const mt_sample *sample, const mt_array *array, const mt_value *input,
                     mt_array *out, mt_error *err)
{
    const mt_type *type;
    MT_TRY(mt_feed_type(arena, input, &type, err));
    const mt_tensor *tensor = array->tensor;
    const char *mismatch =
        mt_arena_printf(arena, "%s: input '%s' takes %s%s, but its array is %s", sample->source, input->name,
                        mt_dtype_name(type->dtype), mt_shape_text(arena, type),
                        array->untyped ? "raw bytes" : mt_tensor_brief(arena, tensor));
    if (!shape_fits(type, tensor) || (array->untyped && mt_dtype_row(type->dtype)->bits != 8))
        return mt_fail(err, MT_ERR_USAGE, "%s", mismatch);

    double misfit;
    if (tensor->dtype == MT_U8 && (array->untyped || mt_dtype_is_float8(type->dtype)))
        tensor = mt_tensor_derive(arena, tensor, type->dtype, &(mt_recipe){.same_bits = true});
    else if (!mt_dtype_is_float(type->dtype) && tensor->dtype != type->dtype &&
             find_misfit(tensor, type->dtype, &misfit))
        return mt_fail(err, MT_ERR_USAGE, "%s and holds %s", mismatch, mt_number_text(misfit).chars);
    *out = (mt_array){.name = input->name, .tensor = tensor};
    return MT_OK;
}

/* The required inputs, then those with a default that the sample replaces. */
static mt_id_list fed_inputs(mt_arena *arena, const mt_graph *graph, const mt_sample *sample)
{
    mt_id_list inputs = mt_required_inputs(arena, graph);
    for (size_t i = 0; i < sample->arrays.count && mt_graph_ir_version(graph) >= 4; i++) {
        const mt_array *array = &sample->arrays.items[i];
        const mt_value *value = mt_graph_resolve(graph, MT_MAIN, array->name);
        if (value && value->is_input && value->is_initializer && array_named(sample, array->name) == array)
            MT_PUSH(arena, inputs, value->id);
    }
    return inputs;
}

mt_status mt_feeds_bind(mt_arena *arena, const mt_graph *graph, mt_samples samples, mt_samples *out,
                        mt_error *err)
{
    *out = (mt_samples){0};
    mt_id_list inputs = fed_inputs(arena, graph, &samples.items[0]);
    for (size_t s = 0; s < samples.count; s++) {
        const mt_sample *sample = &samples.items[s];
        mt_sample bound = {.source = sample->source};
        for (size_t i = 0; i < inputs.count; i++) {
            const mt_value *input = mt_graph_value(graph, inputs.items[i]);
            const mt_array *array = array_for(arena, sample, input, i);
            if (!array)
                return fail_missing(arena, sample, input, err);
            mt_array fitted;
            MT_TRY(fit(arena, sample, array, input, &fitted, err));
            MT_PUSH(arena, bound.arrays, fitted);
        }
        MT_PUSH(arena, *out, bound);
    }
    return MT_OK;
}
