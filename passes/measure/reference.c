/* Running the reference, and the two entry points that are built on it. */
#include "passes/measure/reference.h"

#include "core/base/text.h"
#include "core/graph/query.h"
#include "passes/measure/blame/diagnosis.h"
#include "passes/measure/inputs/feeds.h"
#include "passes/measure/match.h"
#include "passes/measure/quantised/quantised.h"
#include "passes/measure/quantised/ranking.h"
#include "passes/measure/saved.h"

#include <math.h>
#include <string.h>

enum { MOST_NAMED = 4 };

const char *mt_names_text(mt_arena *arena, mt_words names)
{
    mt_text text = {.arena = arena};
    for (size_t i = 0; i < names.count && i < MOST_NAMED; i++)
        mt_text_printf(&text, "%s'%s'", i ? ", " : "", names.items[i]);
    if (names.count > MOST_NAMED)
        mt_text_printf(&text, " and %zu more", names.count - MOST_NAMED);
    return mt_text_string(&text);
}

/* The name under which `graph` takes the reference's input at `position`, or NULL. */
static const char *name_in(const mt_graph *graph, mt_id_list inputs, const mt_graph *reference,
                           mt_id_list wanted, size_t position)
{
    const mt_value *input = mt_graph_value(reference, wanted.items[position]);
    const mt_value *same = mt_graph_resolve(graph, MT_MAIN, input->name);
    if (same && same->is_input)
        return same->name;
    if (mt_graphs_related(graph, reference))
        same = mt_graph_value(graph, input->id);
    else
        same = inputs.count == wanted.count ? mt_graph_value(graph, inputs.items[position]) : NULL;
    return same && same->is_input ? same->name : NULL;
}

static bool same_inputs(mt_arena *arena, const mt_graph *graph, const mt_graph *reference)
{
    mt_id_list inputs = mt_required_inputs(arena, graph), wanted = mt_required_inputs(arena, reference);
    for (size_t i = 0; i < wanted.count; i++)
        if (!name_in(graph, inputs, reference, wanted, i))
            return false;
    return inputs.count == wanted.count;
}

/* `feeds`, which are bound to `graph`, with the reference's names for inputs that were renamed. */
static mt_samples renamed_feeds(mt_arena *arena, mt_samples feeds, const mt_graph *graph,
                                const mt_graph *reference)
{
    mt_id_list inputs = mt_required_inputs(arena, graph), wanted = mt_required_inputs(arena, reference);
    mt_samples renamed = {0};
    for (size_t s = 0; s < feeds.count; s++) {
        mt_arrays arrays = feeds.items[s].arrays;
        arrays.items = mt_arena_copy(arena, arrays.items, arrays.count, sizeof *arrays.items);
        arrays.capacity = arrays.count;
        for (size_t i = 0; i < wanted.count; i++) {
            const char *name = name_in(graph, inputs, reference, wanted, i);
            for (size_t a = 0; name && a < arrays.count; a++)
                if (strcmp(feeds.items[s].arrays.items[a].name, name) == 0)
                    arrays.items[a].name = mt_graph_value(reference, wanted.items[i])->name;
        }
        MT_PUSH(arena, renamed, (mt_sample){feeds.items[s].source, arrays});
    }
    return renamed;
}

static void explain_failure(const mt_reference *baseline, mt_error *err)
{
    mt_error cause = *err;
    const mt_value *last = mt_graph_value(baseline->model.graph, baseline->outcome.last_probe);
    if (baseline->outcome.crashed && last)
        mt_error_set(err, cause.status, "%s after computing '%s'", cause.message, last->name);
    if (baseline->made_up_inputs && baseline->outcome.was_running)
        mt_error_prefix(err, "on made-up inputs (give real ones with --inputs, or sizes with --shape)");
}

/* The reference keeps whole what stands for the watched value, and for an output that is none of its own. */
static mt_status keep_counterparts(mt_arena *arena, const mt_graph *graph, mt_reference *baseline,
                                   mt_error *err)
{
    mt_id_list wanted = {0};
    if (baseline->options.watch)
        MT_PUSH(arena, wanted, baseline->options.watch);
    const mt_scope *main = mt_graph_scope(graph, MT_MAIN);
    for (size_t i = 0; i < main->output_count; i++) {
        const mt_value *output = mt_graph_value(graph, main->outputs[i].value);
        const mt_value *named =
            output ? mt_graph_resolve(baseline->model.graph, MT_MAIN, output->name) : NULL;
        if (output && !(named && named->output_count))
            MT_PUSH(arena, wanted, output->id);
    }
    if (!wanted.count)
        return MT_OK;
    mt_runnable runnable = baseline->model;
    if (graph != runnable.source)
        MT_TRY(mt_make_runnable(arena, graph, &runnable, err));
    const mt_value_id *matches = mt_match_values(arena, &runnable, &baseline->model);
    for (size_t i = 0; i < wanted.count; i++) {
        const mt_value *copy = mt_runnable_copy(&runnable, wanted.items[i]);
        if (copy)
            baseline->trace.values[matches[copy->id]].kept.wanted = true;
    }
    return MT_OK;
}

static mt_status check_options(mt_arena *arena, const mt_graph *graph, const mt_measure_options *options,
                               mt_error *err)
{
    if (options->provider && options->as)
        return mt_fail(err, MT_ERR_USAGE,
                       "--on runs the model as it is, and --as only predicts; give one of them, or convert "
                       "the model first");
    if (options->state && !options->steps)
        return mt_fail(err, MT_ERR_USAGE, "--state needs --steps");
    if (options->saved && options->steps)
        return mt_fail(err, MT_ERR_USAGE, "--steps needs a model as the reference, not saved results");
    if (options->saved && !options->inputs.path && mt_required_inputs(arena, graph).count)
        return mt_fail(err, MT_ERR_USAGE, "saved results need the --inputs that gave them");
    return mt_goal_check(arena, &options->goal, graph, err);
}

/* Makes the trace, ready to run. */
static mt_status prepare(mt_arena *arena, const mt_graph *graph, mt_reference *baseline, mt_error *err)
{
    const mt_graph *reference = baseline->model.source;
    mt_samples feeds = baseline->feeds;
    if (reference != graph && mt_feeds_bind(arena, reference, renamed_feeds(arena, feeds, graph, reference),
                                            &feeds, err) != MT_OK) {
        mt_error_prefix(err, "the reference cannot take the model's inputs");
        return err->status;
    }
    mt_steps *steps = MT_NEW(arena, mt_steps);
    baseline->steps = steps;
    MT_TRY(mt_steps_plan(arena, graph, baseline->feeds, baseline->options.steps, baseline->options.state,
                         steps, err));
    mt_stepping stepping;
    if (mt_steps_bind(arena, steps, reference, feeds, &stepping, err) != MT_OK) {
        if (reference != graph)
            mt_error_prefix(err, "in the reference");
        return err->status;
    }
    mt_shadow shadow;
    MT_TRY(mt_shadow_build(
        arena, baseline->model.graph,
        (mt_rounding){.watches_sums = baseline->options.watch_sums, .may_go_abreast = steps->count == 1},
        stepping.runs, &shadow, err));
    baseline->trace = mt_trace_new(arena, baseline->model.graph, &shadow, true);
    mt_gauge_quantisers(arena, &baseline->model, &baseline->trace, false);
    baseline->trace.job.seconds = baseline->options.seconds;
    mt_trace_set_steps(&baseline->trace, steps, &stepping);
    mt_part part = baseline->options.part;
    if (part.chosen && part.sample >= feeds.count)
        return mt_fail(err, MT_ERR_USAGE, "the inputs no longer have that sample");
    mt_trace_set_part(&baseline->trace, part, steps->count);
    if (part.chosen)
        MT_PUSH(arena, baseline->chosen, (uint32_t)part.sample);
    if (!shadow.draws)
        baseline->trace.job.only = baseline->chosen;
    return keep_counterparts(arena, graph, baseline, err);
}

mt_status mt_reference_open(mt_arena *arena, const mt_graph *graph, const mt_graph *reference,
                            const mt_measure_options *options, mt_reference *out, mt_error *err)
{
    *out = (mt_reference){.options = *options, .made_up_inputs = !options->inputs.path};
    MT_TRY(check_options(arena, graph, options, err));
    if (options->saved) {
        reference = graph;
    } else if (mt_graphs_related(graph, reference) && !same_inputs(arena, graph, reference)) {
        reference = graph;
        MT_PUSH(arena, out->notes,
                "The model's inputs have changed since it was opened, so it is its own reference.");
    }
    MT_TRY(mt_make_runnable(arena, reference, &out->model, err));
    MT_TRY(mt_feeds_open(arena, graph, reference, &options->inputs, &out->feeds, &out->notes, err));
    MT_TRY(prepare(arena, graph, out, err));
    if (options->saved)
        return mt_saved_replay(arena, out, err);

    mt_status status = mt_trace_run(&out->trace, "Running the reference", &out->outcome, err);
    MT_TRY(mt_files_intact(mt_graph_source(reference)->files, err));
    if (status == MT_ERR_RUNTIME)
        explain_failure(out, err);
    return status;
}

typedef struct {
    const mt_graph *graph, *reference;
    const mt_measure_options *options;
    mt_measurement **out;
} request;

static mt_status measure(void *context, mt_error *err)
{
    const request *asked = context;
    mt_scratch scratch;
    mt_reference baseline;
    mt_status status = mt_reference_open(mt_scratch_open(&scratch), asked->graph, asked->reference,
                                         asked->options, &baseline, err);
    if (status == MT_OK)
        status = mt_reference_measure(&baseline, asked->graph, baseline.chosen,
                                      asked->options->provider ? "Running on the provider"
                                                               : "Running with true rounding",
                                      asked->out, err);
    if (status == MT_OK && (*asked->out)->failure &&
        !(*asked->out)->first_bad) /* nothing measured explains it */
        status = mt_fail(err, MT_ERR_RUNTIME, "%s", (*asked->out)->failure);
    if (status == MT_OK && asked->options->ranked)
        status = mt_add_ranking(&baseline, *asked->out, err);
    if (status == MT_OK)
        mt_diagnose_and_try(&baseline, *asked->out);
    mt_scratch_close(&scratch);
    return status;
}

mt_status mt_measure(const mt_graph *graph, const mt_graph *reference, const mt_measure_options *options,
                     mt_measurement **out, mt_error *err)
{
    mt_measurement *measurement = NULL;
    mt_status status = mt_guard(measure, &(request){graph, reference, options, &measurement}, err);
    if (status != MT_OK) {
        mt_measurement_free(measurement);
        return status;
    }
    *out = measurement;
    return MT_OK;
}
