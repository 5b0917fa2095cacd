/* One trial: a conversion, its measurement, and what the search learns from a miss. */
#include "core/graph/query.h"
#include "core/ops/traits.h"
#include "passes/measure/tune/search.h"
#include "passes/select.h"

#include <math.h>
#include <stdlib.h>

static void drop(mt_trial *trial)
{
    mt_plan_free(trial->plan);
    mt_measurement_free(trial->measurement);
    *trial = (mt_trial){0};
}

static void move_trial(mt_trial *to, mt_trial *from)
{
    drop(to);
    *to = *from;
    *from = (mt_trial){0};
}

void mt_tuner_drop_trials(void *search)
{
    mt_tuner *s = search;
    drop(&s->latest);
    drop(&s->passed);
    drop(&s->closest);
}

size_t mt_tuner_runs_left(const mt_tuner *s)
{
    return s->options->most_runs - s->result->runs;
}

bool mt_tuner_is_wide(const mt_tuner *s, mt_node_id node)
{
    return s->keep.reasons[node] && !s->narrowed[node];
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

bool mt_tuner_narrows(const mt_tuner *s, const mt_trial *trial)
{
    return mt_narrowness_of(trial->plan->result, s->options->to).narrow_nodes > 0;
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
    const mt_measurement *measurement = s->latest.measurement;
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
    uint64_t key = 0;
    for (size_t i = 0; i < s->order.count; i++)
        if (mt_tuner_is_wide(s, s->order.items[i]))
            key = (key ^ key >> 29 ^ s->order.items[i]) * 0x9e3779b97f4a7c15U;
    return key;
}

static const mt_miss *find_miss(const mt_tuner *s)
{
    uint64_t key = key_of_wide_nodes(s);
    for (size_t i = 0; i < s->misses.count; i++)
        if (s->misses.items[i].key == key)
            return &s->misses.items[i];
    return NULL;
}

bool mt_tuner_has_missed(const mt_tuner *s)
{
    return find_miss(s) != NULL;
}

void mt_tuner_retire_latest(mt_tuner *s)
{
    const mt_measurement *latest = s->latest.measurement, *closest = s->closest.measurement;
    if (latest && (!closest || (latest->score < closest->score && mt_tuner_narrows(s, &s->latest))))
        move_trial(&s->closest, &s->latest);
    drop(&s->latest);
}

static mt_status convert(const mt_tuner *s, mt_arena *arena, mt_plan **plan, mt_error *err)
{
    mt_id_list wide = {0};
    for (size_t i = 0; i < s->order.count; i++)
        if (mt_tuner_is_wide(s, s->order.items[i]))
            MT_PUSH(arena, wide, s->order.items[i]);
    const char *words[] = {"convert", "--to",   mt_dtype_name(s->options->to),
                           "--all",   "--keep", mt_nodes_word(arena, s->graph, wide)};
    return mt_plan_from_words(s->graph, words, MT_COUNT(words) - (wide.count ? 0 : 2), plan, err);
}

static mt_status run_trial(mt_tuner *s, mt_arena *arena, double *error, mt_error *err)
{
    const char *activity =
        mt_arena_printf(arena, "Tuning, run %zu of at most %zu", ++s->result->runs, s->options->most_runs);
    MT_TRY(convert(s, arena, &s->latest.plan, err));
    MT_TRY(mt_reference_measure(&s->baseline, s->latest.plan->result, (mt_id_list){0}, activity,
                                &s->latest.measurement, err));
    *error = s->latest.measurement->score;
    if (isnan(*error))
        return mt_fail(err, MT_ERR_MODEL, "%s: no output holds numbers that could be compared by %s",
                       s->latest.measurement->by_sample[s->latest.measurement->worst_sample].name,
                       mt_metric_name(s->options->measure.goal.metric));
    if (*error <= s->options->measure.goal.tolerance) {
        move_trial(&s->passed, &s->latest);
    } else {
        assign_blame(s, arena);
        MT_PUSH(s->arena, s->misses, (mt_miss){key_of_wide_nodes(s), *error});
    }
    return MT_OK;
}

mt_status mt_tuner_try(mt_tuner *s, double *error, mt_error *err)
{
    const mt_miss *known = find_miss(s);
    if (known) {
        *error = known->error;
        return MT_OK;
    }
    mt_tuner_retire_latest(s);
    mt_scratch scratch;
    mt_status status = run_trial(s, mt_scratch_open(&scratch), error, err);
    mt_scratch_close(&scratch);
    return status;
}
