#include "passes/measure/variants.h"

#include "core/graph/query.h"
#include "passes/measure/runnable.h"
#include "passes/measure/shadow/shadow.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

typedef struct {
    const mt_variant_setup *setup;
    const mt_variant *variants;
    const mt_job *job;
    double *scores; /* shared with the child, by variant */
    bool *misfit;   /* likewise: a rounder did not fit what it was given */

    /* In the child. */
    const mt_alteration **active; /* by value */
    const mt_variant *variant;    /* that is running, or NULL for the unchanged model */
    mt_tensor *wanted;            /* the tensors of that one's judged outputs, in turn */
    size_t wanted_count, next_wanted;
} scorer;

/* ---- In the child */

static void on_run(void *context, size_t run)
{
    (void)run;
    scorer *s = context;
    for (size_t i = 0; i < s->wanted_count; i++)
        free((void *)s->wanted[i].dims);
    s->wanted_count = 0;
}

static void set_active(scorer *s, bool on)
{
    for (size_t i = 0; s->variant && i < s->variant->count; i++)
        s->active[s->variant->items[i].value] = on ? &s->variant->items[i] : NULL;
}

static void on_branch(void *context, const mt_branch *branch)
{
    scorer *s = context;
    set_active(s, false);
    s->variant = branch && branch->id ? &s->variants[branch->id - 1] : NULL;
    s->next_wanted = 0;
    set_active(s, true);
}

static void on_probe(void *context, uint32_t id, const mt_tensor *in, float *out)
{
    const scorer *s = context;
    const mt_alteration *change = id < s->job->value_limit ? s->active[id] : NULL;
    if (!out || !in->count)
        return;
    if (change && change->rounder)
        *s->misfit |= !mt_rounder_apply(change->rounder, in, out, NULL);
    else if (change)
        mt_round_floats(change->round_to, (const void *)in->bytes, out, in->count, MT_OVERFLOW);
    else if ((const void *)out != in->bytes)
        memcpy(out, in->bytes, in->size);
}

static void keep_wanted(scorer *s, const mt_tensor *tensor)
{
    size_t dims_size = tensor->rank * sizeof *tensor->dims;
    char *copy = malloc(dims_size + tensor->size + 1);
    s->wanted =
        realloc(s->wanted, (s->wanted_count + 1) * sizeof *s->wanted); /* NOLINT: a failure ends the child */
    if (!copy || !s->wanted)
        abort();
    mt_tensor *kept = &s->wanted[s->wanted_count++];
    *kept = *tensor;
    kept->dims = memcpy(copy, tensor->dims, dims_size);
    kept->bytes = tensor->size ? memcpy(copy + dims_size, tensor->bytes, tensor->size) : NULL;
}

static void on_output(void *context, size_t index, const mt_tensor *tensor)
{
    scorer *s = context;
    if (!s->setup->judged[index])
        return;
    if (!s->variant) {
        keep_wanted(s, tensor);
        return;
    }
    double *score = &s->scores[s->variant - s->variants];
    mt_comparison comparison = {.compared = true, .reshaped = true};
    if (s->next_wanted < s->wanted_count)
        comparison = mt_compare_tensors(tensor, &s->wanted[s->next_wanted++]);
    *score = fmax(*score, mt_comparison_score(&comparison, s->setup->metric));
}

/* ---- In the parent */

/* A weight that is fed can be swapped without a copy. Gives each one's place among a sample's arrays, plus 1.
 */
static const uint32_t *feed_weights(mt_arena *arena, const scorer *s, size_t count, const mt_graph *graph,
                                    mt_samples *feeds, bool *probed)
{
    uint32_t *places = MT_NEW_ARRAY(arena, uint32_t, mt_graph_value_limit(graph));
    for (size_t i = 0; i < s->setup->feeds.count; i++) {
        mt_sample sample = s->setup->feeds.items[i];
        sample.arrays.capacity = sample.arrays.count; /* so that a push copies */
        MT_PUSH(arena, *feeds, sample);
    }
    for (const mt_variant *variant = s->variants; variant < s->variants + count; variant++) {
        for (size_t i = 0; i < variant->count; i++) {
            const mt_value *value = mt_graph_value(graph, variant->items[i].value);
            if (value && !variant->items[i].numbers)
                probed[value->id] = true;
            if (!value || !variant->items[i].numbers || places[value->id])
                continue;
            for (size_t k = 0; k < feeds->count; k++)
                MT_PUSH(arena, feeds->items[k].arrays, (mt_array){value->name, value->tensor});
            places[value->id] = (uint32_t)feeds->items[0].arrays.count;
        }
    }
    return places;
}

/* An Identity that no variant changes would only cost a copy. */
static const mt_graph *without_copies(mt_arena *arena, const mt_graph *graph, const bool *probed)
{
    mt_edit *edit = mt_edit_begin(arena, graph);
    MT_EACH_NODE (node, graph) {
        const mt_value *copy = mt_node_is(node, "Identity") ? mt_node_output(graph, node, 0) : NULL;
        if (!copy || probed[copy->id] || copy->output_count || !mt_node_input(graph, node, 0))
            continue;
        mt_edit_replace_uses(edit, copy->id, mt_graph_node(mt_edit_draft(edit), node->id)->inputs[0]);
        mt_edit_remove_node(edit, node->id);
    }
    return mt_graph_owned_by(arena, mt_edit_finish(edit));
}

static mt_branch branch_of(mt_arena *arena, const mt_job *job, const uint32_t *places,
                           const mt_variant *variant)
{
    mt_branch branch = {.stage = job->stages.count - 1};
    for (size_t i = 0; i < variant->count; i++) {
        mt_alteration change = variant->items[i];
        if (change.numbers && !places[change.value])
            continue;
        if (change.numbers) {
            change.value = job->inputs.items[job->weights.count + places[change.value] - 1];
            MT_PUSH(arena, branch.swaps, (mt_swap){change.value, change.numbers});
        }
        size_t stage = job->first_stages[change.value]; /* unknown for a value in a body */
        branch.stage = !stage ? 0 : stage - 1 < branch.stage ? stage - 1 : branch.stage;
    }
    return branch;
}

static int earlier_first(const void *left, const void *right)
{
    const mt_branch *a = left, *b = right;
    return a->stage != b->stage ? (a->stage < b->stage ? -1 : 1) : (a->id > b->id) - (a->id < b->id);
}

static mt_status score(mt_arena *arena, scorer *s, size_t count, double *runs, mt_error *err)
{
    mt_runnable runnable;
    MT_TRY(mt_make_runnable(arena, s->setup->graph, &runnable, err));
    const mt_graph *graph = runnable.graph;
    bool *probed = MT_NEW_ARRAY(arena, bool, mt_graph_value_limit(graph));
    mt_samples feeds = {0};
    const uint32_t *places = feed_weights(arena, s, count, graph, &feeds, probed);
    graph = without_copies(arena, graph, probed);
    size_t nodes = 0;
    MT_EACH_NODE (node, graph)
        nodes += node->input_count > 0;
    mt_rounding rounding = {.only = probed, .stage_nodes = mt_fine_stage_nodes(nodes)};
    mt_shadow shadow;
    MT_TRY(mt_shadow_build(arena, graph, rounding, feeds, &shadow, err));
    mt_job *job = &shadow.job;
    MT_PUSH(arena, job->branches, (mt_branch){0});
    size_t stages_run = job->stages.count;
    for (size_t i = 0; i < count; i++) {
        mt_branch branch = branch_of(arena, job, places, &s->variants[i]);
        branch.id = i + 1;
        stages_run += job->stages.count - branch.stage;
        MT_PUSH(arena, job->branches, branch);
    }
    qsort(job->branches.items, job->branches.count, sizeof *job->branches.items, earlier_first);
    *runs += (double)(stages_run + job->branches.items[count].stage) / (double)job->stages.count;

    s->job = job;
    s->active = MT_NEW_ARRAY(arena, const mt_alteration *, job->value_limit);
    job->hooks = (mt_run_hooks){
        .begin_run = on_run, .probe = on_probe, .output = on_output, .context = s, .begin_branch = on_branch};
    job->activity = s->setup->activity;
    job->seconds = s->setup->seconds;
    job->probe_count = job->branches.count + job->probe_count * stages_run / job->stages.count;
    mt_job_outcome outcome;
    MT_TRY(mt_job_run(job, &outcome, err));
    return *s->misfit
               ? mt_fail(err, MT_ERR_MODEL, "a quantiser's scales do not fit the value that it is given")
               : MT_OK;
}

mt_status mt_variants_score(const mt_variant_setup *setup, const mt_variant *variants, size_t count,
                            double *scores, double *runs, mt_error *err)
{
    mt_scratch scratch;
    mt_arena *arena = mt_scratch_open(&scratch);
    scorer s = {setup, variants, .scores = mt_shared_alloc(arena, count, sizeof(double)),
                .misfit = mt_shared_alloc(arena, 1, sizeof(bool))};
    for (size_t i = 0; i < count; i++)
        s.scores[i] = NAN;
    mt_status status = score(arena, &s, count, runs, err);
    for (size_t i = 0; i < count; i++)
        scores[i] = s.scores[i];
    mt_scratch_close(&scratch);
    return status;
}
