/* Both sides' tensors of the worst run, as files or in the measurement. */
#include "core/base/text.h"
#include "core/graph/query.h"
#include "core/runtime/save.h"
#include "passes/measure/attempt.h"

#include <math.h>

size_t mt_worst_step(const mt_measurement *measurement, size_t sample)
{
    size_t worst = 0;
    for (size_t step = 1; step < measurement->step_count; step++)
        if (mt_run_error(measurement, sample, step, !measurement->decodes) >
            mt_run_error(measurement, sample, worst, !measurement->decodes))
            worst = step;
    return worst;
}

static size_t worst_run(const mt_attempt *t)
{
    const mt_measurement *result = &t->result;
    size_t sample = result->worst_sample;
    return result->by_sample[sample].index * result->step_count +
           (t->baseline->options.part.last_step ? result->step_count - 1 : mt_worst_step(result, sample));
}

/* The parts of a sequence, and the trips of a loop, are NAME[0], NAME[1] and so on. */
static void add_kept(mt_arena *arena, mt_arrays *arrays, const char *name, const mt_kept *kept, size_t run)
{
    kept = mt_kept_from(kept, run);
    bool several = kept && kept->next && kept->next->run == run;
    for (size_t part = 0; kept && kept->run == run; kept = kept->next, part++)
        MT_PUSH(arena, *arrays,
                (mt_array){several ? mt_arena_printf(arena, "%s[%zu]", name, part) : name, &kept->tensor});
}

static void add_weight(mt_arena *arena, mt_arrays *arrays, const char *name, const mt_value *weight,
                       mt_dtype round_to)
{
    if (weight && weight->tensor && mt_tensor_readable(weight->tensor))
        MT_PUSH(arena, *arrays,
                (mt_array){name, round_to ? mt_tensor_derive(arena, weight->tensor, round_to, NULL)
                                          : weight->tensor});
}

static void add_watched(mt_attempt *t, mt_arrays *got, mt_arrays *want, size_t run)
{
    const mt_value *watched = mt_graph_value(t->result.graph, t->baseline->options.watch);
    if (!watched || (watched->scope == MT_MAIN && watched->output_count))
        return;
    const mt_value *copy = mt_runnable_copy(&t->runnable, watched->id);
    size_t before = got->count;
    if (copy && copy->tensor && !t->trace.values[copy->id].ran) {
        add_weight(t->scratch, got, watched->name, copy,
                   mt_rounding_of(&t->shadow, copy, copy->tensor->dtype));
        add_weight(t->scratch, want, watched->name,
                   mt_graph_value(t->baseline->model.graph, t->matches[copy->id]), MT_UNKNOWN);
    } else if (copy) {
        add_kept(t->scratch, got, watched->name, t->trace.values[copy->id].kept.first, run);
        add_kept(t->scratch, want, watched->name, t->baseline->trace.values[t->matches[copy->id]].kept.first,
                 run);
    }
    if (got->count == before)
        MT_PUSH(t->lasting, t->result.notes,
                mt_arena_printf(t->lasting, "'%s' is not in the dump: it holds no floats, or did not run.",
                                watched->name));
}

mt_status mt_dump(mt_attempt *t, const char *folder, mt_error *err)
{
    mt_measurement *result = &t->result;
    size_t run = worst_run(t);
    result->dumped_step = run % result->step_count;
    mt_arrays got = {0}, want = {0};
    for (size_t i = 0; i < result->outputs.count; i++) {
        const char *name = mt_graph_value(result->graph, result->outputs.items[i])->name;
        add_kept(t->scratch, &got, name, t->pairs[i].got, run);
        add_kept(t->scratch, &want, name, t->pairs[i].want, run);
    }
    add_watched(t, &got, &want, run);
    MT_TRY(mt_npz_save(mt_arena_printf(t->scratch, "%s/" MT_DUMP_MODEL, folder), got, err));
    return mt_npz_save(mt_arena_printf(t->scratch, "%s/" MT_DUMP_REFERENCE, folder), want, err);
}

static const mt_tensor *lasting_copy(mt_attempt *t, mt_arrays parts)
{
    if (!parts.count || !mt_tensor_readable(parts.items[0].tensor))
        return NULL;
    const mt_tensor *kept = parts.items[0].tensor;
    return mt_tensor_from(t->lasting, kept->dtype, kept->rank, kept->dims, kept->dtype, kept->bytes);
}

void mt_keep_watched(mt_attempt *t)
{
    mt_measurement *result = &t->result;
    const mt_value *copy = mt_runnable_copy(&t->runnable, t->baseline->options.watch);
    if (!copy)
        return;
    const mt_tap *tap = &t->trace.values[copy->id];
    mt_output_pair pair = {copy->id, tap->kept.first,
                           t->baseline->trace.values[t->matches[copy->id]].kept.first};
    for (size_t i = 0; i < result->outputs.count; i++)
        if (result->outputs.items[i] == t->baseline->options.watch)
            pair = t->pairs[i];
    mt_arrays got = {0}, want = {0};
    add_kept(t->scratch, &got, "", pair.got, worst_run(t));
    add_kept(t->scratch, &want, "", pair.want, worst_run(t));
    result->watched.parts = got.count;
    result->watched.model = lasting_copy(t, got);
    result->watched.reference = lasting_copy(t, want);
    if (result->watched.reference && tap->shift)
        result->watched.reference = mt_tensor_derive(
            t->lasting, result->watched.reference, MT_F32,
            &(mt_recipe){.scales = mt_tensor_scalar(t->lasting, MT_F32, ldexp(1, tap->shift)),
                         .dequantize = true});
}
