#include "passes/measure/saved.h"

#include "core/base/text.h"
#include "core/graph/query.h"

/* As a probe would see it: packed and aligned, in f64 or else in f32. */
static void replay_inner(mt_arena *arena, const mt_run_hooks *hooks, mt_value_id value,
                         const mt_tensor *saved)
{
    mt_dtype dtype = mt_dtype_holds_all(MT_F32, saved->dtype) ? MT_F32 : MT_F64;
    size_t width = mt_dtype_row(dtype)->bits / 8;
    void *elements = mt_arena_alloc(arena, saved->count, width);
    mt_tensor_read(saved, 0, saved->count, dtype, elements);
    mt_tensor *tensor = mt_tensor_new(arena, dtype, saved->rank, saved->dims);
    tensor->bytes = elements;
    tensor->size = saved->count * width;
    hooks->probe(hooks->context, value, tensor, NULL);
}

static const mt_value *value_named(mt_arena *arena, const mt_graph *graph, const char *name)
{
    const mt_value *value = mt_graph_resolve(graph, MT_MAIN, name);
    if (value || mt_graph_value_namesakes(graph, name) != 1)
        return value;
    return mt_graph_value(graph, mt_graph_values_named(arena, graph, name).items[0]);
}

/* False if no value takes it. */
static bool replay_array(mt_arena *arena, mt_reference *baseline, mt_array array)
{
    const mt_value *named = value_named(arena, baseline->model.source, array.name);
    const mt_value *value = named ? mt_runnable_copy(&baseline->model, named->id) : NULL;
    if (!value || !array.tensor || !mt_tensor_readable(array.tensor))
        return false;
    mt_array_relabel(arena, &array, mt_value_dtype(value));
    mt_run_hooks hooks = mt_trace_hooks(&baseline->trace);
    const mt_scope *main = mt_graph_scope(baseline->model.graph, MT_MAIN);
    for (size_t i = 0; i < main->output_count && value->output_count; i++)
        if (main->outputs[i].value == value->id)
            hooks.output(hooks.context, i, array.tensor);
    replay_inner(arena, &hooks, value->id, array.tensor);
    return true;
}

mt_status mt_saved_replay(mt_arena *arena, mt_reference *baseline, mt_error *err)
{
    const char *path = baseline->options.saved, *note;
    mt_samples saved;
    MT_TRY(mt_results_read(arena, path, baseline->model.source, &saved, &note, err));
    if (note)
        MT_PUSH(arena, baseline->notes, note);
    if (saved.count != baseline->feeds.count)
        return mt_fail(err, MT_ERR_USAGE, "%s holds the results of %zu sample%s, but the inputs are %zu",
                       path, saved.count, mt_plural(saved.count), baseline->feeds.count);
    mt_run_hooks hooks = mt_trace_hooks(&baseline->trace);
    mt_words unused = {0};
    for (size_t s = 0; s < saved.count; s++) {
        hooks.begin_run(hooks.context, s);
        for (size_t i = 0; i < saved.items[s].arrays.count; i++) {
            mt_scratch scratch;
            mt_array array = saved.items[s].arrays.items[i];
            bool used = replay_array(mt_scratch_open(&scratch), baseline, array);
            mt_scratch_close(&scratch);
            if (!used && s == 0)
                MT_PUSH(arena, unused, array.name);
        }
    }
    if (unused.count)
        MT_PUSH(arena, baseline->notes,
                mt_arena_printf(arena, "No single value of the model has the saved name%s %s.",
                                mt_plural(unused.count), mt_names_text(arena, unused)));
    return mt_trace_check(&baseline->trace, err);
}
