/* The first half of the search widens until the tolerance is met: what the measured ranges call for, then the
 * file's hazards, then round by round what the latest trial blames. */
#include "core/graph/query.h"
#include "passes/measure/tune/search.h"
#include "passes/rewrites/retype/retype.h"

#include <math.h>

enum { MOST_ROUNDS = 6 };

#define LARGEST_SUM_OF_ROUNDINGS 0.5 /* an error beyond this is no longer in proportion to its causes */
#define MARGIN 0.95                  /* of the tolerance, which a round aims at */

static void keep_hazard(mt_tuner *s, mt_node_id node, const char *preface)
{
    mt_keep_node(&s->keep, mt_graph_node(s->graph, node),
                 mt_arena_printf(s->arena, "%s%s", preface, mt_chains_node_reason(s->hazard_chains, node)));
}

/* A branch that these inputs do not take cannot be measured. There, what the file shows must decide. */
void mt_tuner_keep_unmeasured(mt_tuner *s)
{
    s->hazards = mt_hazards_find(s->arena, s->graph, s->options->to);
    s->hazard_chains = mt_chains_of(s->arena, s->keep.flow, s->hazards);

    const mt_runnable *runnable = &s->baseline.model;
    bool *ran = MT_NEW_ARRAY(s->arena, bool, mt_graph_scope_limit(s->graph));
    for (size_t i = 0; i < runnable->copies.count; i++) {
        const mt_value *value = mt_graph_value(s->graph, runnable->copies.items[i].original);
        if (value && value->producer)
            ran[value->scope] |= s->baseline.trace.values[runnable->copies.items[i].copy].ran;
    }
    mt_id_list nodes = mt_chains_nodes(s->hazard_chains);
    for (size_t i = 0; i < nodes.count; i++) {
        mt_scope_id scope = mt_graph_node(s->graph, nodes.items[i])->scope;
        if (scope != MT_MAIN && !ran[scope])
            keep_hazard(s, nodes.items[i], "not run on these inputs; ");
    }
    s->grouped = s->unmeasured = s->keep.nodes.count;
}

/* ---- Ranges and hazards */

static void keep_if_too_large(mt_tuner *s, mt_value_id value)
{
    const mt_measurement *measurement = s->latest.measurement;
    if (mt_graph_value(measurement->graph, value) &&
        mt_measured_exceeds(measurement->values[value], s->options->to))
        mt_keep_range(&s->keep, measurement, value, s->options->to);
}

/* Most of a mask's chain does as well with -inf. Any other overflow is seldom harmless. */
static void keep_out_of_range(mt_tuner *s)
{
    for (size_t i = 0; i < s->hazards.count; i++)
        if (s->hazards.items[i].kind == MT_HAZARD_MASK)
            keep_if_too_large(s, s->hazards.items[i].value);
    mt_tuner_close_group(s, MT_LIKELY);
    MT_EACH_VALUE (value, s->graph)
        keep_if_too_large(s, value->id);
    mt_tuner_close_group(s, MT_UNLIKELY);
}

static void keep_hazards(mt_tuner *s)
{
    mt_id_list nodes = mt_chains_nodes(s->hazard_chains);
    for (size_t i = 0; i < nodes.count; i++)
        keep_hazard(s, nodes.items[i], "");
    mt_tuner_close_group(s, MT_LIKELY);
}

/* ---- Rounds */

/* Each round takes three times the culprits of the one before, and twice as much around each. */
static void keep_culprits(mt_tuner *s, unsigned round)
{
    double *harm = MT_NEW_ARRAY(s->arena, double, mt_graph_node_limit(s->graph));
    mt_id_list nodes = {0};
    for (size_t i = 0; i < s->order.count; i++) {
        mt_node_id id = s->order.items[i];
        harm[id] = mt_flow_is_conduit(s->keep.flow, id) ? 0 : mt_tuner_harm(s, id);
        if (harm[id] > 0)
            MT_PUSH(s->arena, nodes, id);
    }
    mt_tuner_sort(s, nodes, harm);
    for (size_t i = 0; i < nodes.count && (double)i < 3 * pow(3, round); i++) {
        double added = harm[nodes.items[i]];
        const char *type = mt_dtype_name(s->options->to);
        const char *reason = added >= MT_MOST_BLAME
                                 ? mt_arena_printf(s->arena, "it makes NaN or inf in %s", type)
                                 : mt_arena_printf(s->arena, "it adds an error of %.2g in %s", added, type);
        mt_keep_around(&s->keep, mt_graph_node(s->graph, nodes.items[i]), 2U << round, 1U << round, reason);
    }
}

static void keep_everything(mt_tuner *s)
{
    MT_EACH_NODE (node, s->graph)
        mt_keep_node(&s->keep, node, "keeping only the worst nodes did not meet the tolerance");
}

/* A small error is a sum of roundings, and a budget says which to spare. A large one has culprits, and so has
 * one that a budget did little for. Each round that falls short makes the next of its kind bolder. */
typedef struct {
    unsigned budgets, hunts;
    double error_before; /* the last round's, if that was a budget; otherwise 0 */
} rounds;

static void keep_blamed(mt_tuner *s, rounds *done)
{
    double error = s->latest.measurement->score;
    size_t before = s->keep.nodes.count;
    bool has_stalled = done->error_before > 0 &&
                       error > sqrt(done->error_before * s->options->measure.goal.tolerance) &&
                       error > 2 * s->options->measure.goal.tolerance;
    done->error_before = 0;
    if (error < LARGEST_SUM_OF_ROUNDINGS && !has_stalled) {
        done->error_before = error;
        double aim = s->options->measure.goal.tolerance * pow(MARGIN, 1U << done->budgets++) / error;
        mt_tuner_keep_within(s, aim * aim);
    }
    while (s->keep.nodes.count == before && done->hunts < MOST_ROUNDS)
        keep_culprits(s, done->hunts++);
}

static mt_status widen_by_steps(mt_tuner *s, mt_error *err)
{
    /* The other half of the runs is for narrowing back. */
    size_t last_run = s->result->runs + (mt_tuner_runs_left(s) + 1) / 2;
    double error;
    keep_out_of_range(s);
    if (s->result->runs + 2 < last_run)
        MT_TRY(mt_tuner_try(s, &error, err));
    if (s->passed.plan)
        return MT_OK;
    keep_hazards(s);
    MT_TRY(mt_tuner_try(s, &error, err));

    rounds done = {0};
    for (unsigned round = 0; !s->passed.plan && round < MOST_ROUNDS && s->result->runs + 1 < last_run;
         round++) {
        keep_blamed(s, &done);
        MT_TRY(mt_tuner_try(s, &error, err));
    }
    return MT_OK;
}

/* Keeping a node does not widen it, so in a model that is mostly narrow already the blame leads nowhere. */
mt_status mt_tuner_widen(mt_tuner *s, mt_error *err)
{
    mt_narrowness start = mt_narrowness_of(s->graph, s->options->to);
    if (start.narrow_nodes * 4 <= start.nodes * 3)
        MT_TRY(widen_by_steps(s, err));
    if (s->passed.plan)
        return MT_OK;
    keep_everything(s);
    return mt_tuner_try(s, &s->result->wide_error, err);
}
