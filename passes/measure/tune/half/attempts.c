/* One trial: a conversion, its measurement, and what the search learns from a miss. */
#include "core/graph/query.h"
#include "core/ops/traits.h"
#include "passes/measure/tune/half/search.h"
#include "passes/node_sets.h"
#include "passes/sequence.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

bool mt_tuner_is_wide(const mt_tuner *s, mt_node_id node)
{
    return s->pins.reasons[node] || (s->keep.reasons[node] && !s->narrowed[node]);
}

double mt_tuner_cost(const mt_tuner *s, const uint32_t *nodes, size_t count)
{
    double cost = 0;
    for (size_t i = 0; i < count; i++)
        cost += s->costs[nodes[i]];
    return cost;
}

void mt_tuner_set_narrowed(mt_tuner *s, mt_id_list nodes, bool narrowed)
{
    for (size_t i = 0; i < nodes.count; i++)
        s->narrowed[nodes.items[i]] = narrowed;
}

uint64_t mt_float_elements(const mt_value *weight)
{
    return weight && weight->tensor && mt_compute_type_of(weight) ? weight->tensor->count : 0;
}

mt_narrowness mt_narrowness_of(const mt_graph *graph, mt_dtype narrow)
{
    mt_narrowness found = {0};
    MT_EACH_NODE (node, graph) {
        bool gives_floats = false, is_narrow = false;
        bool computes = !mt_node_has(node, MT_CASTS | MT_COPIES) && !mt_node_is(node, "Constant");
        for (size_t slot = 0; slot < node->output_count && computes; slot++) {
            mt_dtype dtype = mt_compute_type_of(mt_node_output(graph, node, slot));
            gives_floats |= dtype != MT_UNKNOWN;
            is_narrow |= dtype == narrow;
        }
        found.nodes += gives_floats;
        found.narrow_nodes += is_narrow;
    }
    MT_EACH_VALUE (value, graph) {
        uint64_t elements = mt_float_elements(value);
        found.weights += elements;
        found.narrow_weights += mt_compute_type_of(value) == narrow ? elements : 0;
    }
    return found;
}

/* ---- Blame */

static double harm_of(const mt_measurement *measurement, const mt_node *node)
{
    const mt_value *output = node ? mt_measured_output(measurement, node) : NULL;
    const mt_measured *measured = output ? measurement->values[output->id] : NULL;
    return measured ? fmin(fmin(measured->added_error, measured->reach), MT_MOST_BLAME) : 0;
}

/* A node also answers for the Casts that the conversion put before it. */
double mt_tuner_harm(const mt_tuner *s, mt_node_id node)
{
    const mt_measurement *measurement = s->seen;
    const mt_node *converted = mt_graph_node(measurement->graph, node);
    double harm = harm_of(measurement, converted);
    for (size_t slot = 0; converted && slot < converted->input_count; slot++) {
        const mt_node *producer =
            mt_value_producer(measurement->graph, mt_node_input(measurement->graph, converted, slot));
        if (producer && !mt_graph_node(s->graph, producer->id))
            harm = fmax(harm, harm_of(measurement, producer));
    }
    return harm;
}

/* A node that does harm may only magnify what it was given, so its sources get a share. */
static void assign_blame(mt_tuner *s, mt_arena *arena)
{
    double *passed_up = MT_NEW_ARRAY(arena, double, mt_graph_node_limit(s->graph));
    for (size_t i = s->order.count; i-- > 0;) {
        const mt_node *node = mt_graph_node(s->graph, s->order.items[i]);
        double blame = fmax(mt_tuner_harm(s, node->id), passed_up[node->id]);
        if (!mt_tuner_is_wide(s, node->id))
            s->blame[node->id] = blame;
        for (size_t slot = 0; slot < node->input_count; slot++) {
            const mt_value *input = mt_node_input(s->graph, node, slot);
            if (input)
                passed_up[input->producer] =
                    fmax(passed_up[input->producer], blame / (mt_node_moves_data(node) ? 1 : 3));
        }
    }
}

typedef struct {
    double score;
    uint32_t position;
    mt_node_id node;
} scored;

static int compare_scores(const void *left, const void *right)
{
    const scored *a = left, *b = right;
    if (a->score != b->score)
        return a->score > b->score ? -1 : 1;
    return a->position < b->position ? -1 : 1;
}

void mt_tuner_sort(mt_tuner *s, mt_id_list nodes, const double *scores_by_node)
{
    if (!nodes.count)
        return;
    scored *items = MT_NEW_ARRAY(s->arena, scored, nodes.count);
    for (uint32_t i = 0; i < nodes.count; i++)
        items[i] = (scored){scores_by_node[nodes.items[i]], i, nodes.items[i]};
    qsort(items, nodes.count, sizeof *items, compare_scores);
    for (size_t i = 0; i < nodes.count; i++)
        nodes.items[i] = items[i].node;
}

/* ---- Running one */

static uint64_t key_of_wide_nodes(const mt_tuner *s)
{
    uint64_t key = s->stores_narrow;
    for (size_t i = 0; i < s->order.count; i++)
        if (mt_tuner_is_wide(s, s->order.items[i]))
            key = (key ^ key >> 29 ^ s->order.items[i]) * 0x9e3779b97f4a7c15U;
    return key;
}

static const mt_miss *find_miss(const mt_tuner *s, double bar)
{
    uint64_t key = key_of_wide_nodes(s);
    for (size_t i = 0; i < s->misses.count; i++)
        if (s->misses.items[i].key == key && s->misses.items[i].error > bar)
            return &s->misses.items[i];
    return NULL;
}

bool mt_tuner_has_missed(const mt_tuner *s, double bar)
{
    return find_miss(s, bar) != NULL;
}

void mt_tuner_give_reasons(const mt_tuner *s, mt_plan *plan)
{
    for (size_t i = 0; i < plan->skipped.count; i++) {
        mt_site *site = &plan->skipped.items[i];
        if (!mt_graph_node(s->graph, site->node) || !mt_tuner_is_wide(s, site->node))
            continue;
        const char *pin = s->pins.reasons[site->node], *proof = pin ? NULL : s->proofs[site->node];
        site->reason = mt_arena_printf(&plan->arena, "%s%s%s", pin ? pin : s->keep.reasons[site->node],
                                       proof ? "; " : "", proof ? proof : "");
    }
}

static void add_option(mt_arena *arena, mt_words *words, const char *name, const char *value)
{
    MT_PUSH(arena, *words, name);
    if (value)
        MT_PUSH(arena, *words, value);
}

static mt_status convert(const mt_tuner *s, mt_arena *arena, const mt_graph *graph, mt_plan **plan,
                         mt_error *err)
{
    const mt_tune_options *options = s->options;
    mt_id_list wide = {0}, computed_wide = {0};
    for (size_t i = 0; i < s->order.count; i++) {
        const char *pin = s->pins.reasons[s->order.items[i]];
        if (!mt_tuner_is_wide(s, s->order.items[i]) || (pin && strcmp(pin, MT_ASKED_FOR) == 0))
            continue;
        if ((s->stores_narrow || s->is_precaution[s->order.items[i]]) &&
            !mt_chains_node_reason(s->hazard_chains, s->order.items[i]))
            MT_PUSH(arena, computed_wide, s->order.items[i]);
        else
            MT_PUSH(arena, wide, s->order.items[i]);
    }
    mt_words words = {0};
    MT_PUSH(arena, words, "convert");
    add_option(arena, &words, "--to", mt_dtype_name(options->to));
    add_option(arena, &words, "--all", NULL);
    if (options->convert_io)
        add_option(arena, &words, "--convert-io", NULL);
    if (options->convert_io_of)
        add_option(arena, &words, "--convert-io-of", options->convert_io_of);
    for (size_t i = 0; i < options->keep.count; i++)
        add_option(arena, &words, "--keep", options->keep.items[i]);
    if (wide.count)
        add_option(arena, &words, "--keep", mt_float_nodes_word(arena, s->keep.flow, wide));
    if (computed_wide.count)
        add_option(arena, &words, "--compute-wide", mt_float_nodes_word(arena, s->keep.flow, computed_wide));
    if (options->measure.backend)
        add_option(arena, &words, "--for", options->measure.backend->name);
    return mt_plan_from_words(graph, words.items, words.count, plan, err);
}

/* *plan is the caller's to free, also after a failure. */
static mt_status make_plan(const mt_tuner *s, mt_arena *arena, mt_plan **plan, mt_error *err)
{
    static const mt_pass title = {.name = "tune"};
    if (!s->clamped)
        return convert(s, arena, s->graph, plan, err);
    const char *words[] = {"clamp-constants", "--to", mt_dtype_name(s->options->to), "--only", s->clamped};
    mt_plan *part;
    *plan = mt_sequence_begin(s->graph, &title);
    MT_TRY(mt_plan_from_words(s->graph, words, MT_COUNT(words), &part, err));
    mt_sequence_add(*plan, part);
    MT_TRY(convert(s, arena, (*plan)->result, &part, err));
    mt_sequence_add(*plan, part);
    MT_PUSH(&(*plan)->arena, (*plan)->notes,
            "Mask fills were moved into range. A fully masked row stays finite, but differs from the "
            "original's.");
    return MT_OK;
}

/* Keeping everything meets any tolerance, but is no conversion. Nor is narrowing just a few nodes that round
 * nothing, such as those that make a mask of ones. */
static bool is_conversion(const mt_trial *trial)
{
    enum { FEW = 8 }; /* one in so many */
    mt_narrowness found = trial->narrowness;
    bool is_slight = found.narrow_nodes * FEW <= found.nodes && found.narrow_weights * FEW <= found.weights;
    return found.narrow_nodes && !(is_slight && trial->measurement->output_error == 0);
}

static mt_status run_trial(mt_tuner *s, mt_arena *arena, double bar, mt_error *err)
{
    mt_trial *trial = &s->trials->latest;
    bool is_first = !s->seen;
    mt_trials_retire(s->trials);
    MT_TRY(make_plan(s, arena, &trial->plan, err));
    MT_TRY(mt_trials_measure(s->trials, err));
    s->seen = trial->measurement;
    trial->narrowness = mt_narrowness_of(trial->plan->result, s->options->to);
    trial->is_pointless =
        !is_first && s->trials->result->narrow_error > s->tolerance && !is_conversion(trial);
    mt_tuner_give_reasons(s, trial->plan);
    if (s->seen->score > fmin(bar, s->trials->aim)) {
        assign_blame(s, arena);
        MT_PUSH(s->arena, s->misses, (mt_miss){key_of_wide_nodes(s), s->seen->score});
    }
    mt_tuner_heed_provider(s, trial->measurement);
    trial->is_unsafe = mt_tuner_pin_unsafe(s);
    s->was_accepted = s->seen->score <= bar && !trial->is_unsafe;
    if (s->was_accepted)
        mt_trials_accept(s->trials);
    return MT_OK;
}

mt_status mt_tuner_try(mt_tuner *s, double bar, double *error, mt_error *err)
{
    const mt_miss *known = find_miss(s, bar);
    if (known) {
        *error = known->error;
        s->was_accepted = false;
        return MT_OK;
    }
    mt_scratch scratch;
    mt_status status = run_trial(s, mt_scratch_open(&scratch), bar, err);
    mt_scratch_close(&scratch);
    MT_TRY(status);
    *error = s->seen->score;
    return MT_OK;
}
