/* The first half of the search widens until the tolerance is met: what is pinned, then the file's other
 * hazards, then round by round what the latest trial blames. */
#include "core/graph/query.h"
#include "passes/measure/tune/half/search.h"
#include "passes/rewrites/retype/retype.h"

#include <math.h>

enum { MOST_ROUNDS = 6, MOST_ROUNDS_FOR_MARGIN = 2 };

#define LARGEST_SUM_OF_ROUNDINGS 0.5 /* an error beyond this is no longer in proportion to its causes */
#define MARGIN 0.95                  /* of the tolerance, which a round aims at */
#define WORTHWHILE 0.8               /* of the error, which more nodes must reach to be kept for a margin */

static void keep_hazards(mt_tuner *s)
{
    mt_id_list nodes = mt_chains_nodes(s->hazard_chains);
    for (size_t i = 0; i < nodes.count; i++)
        mt_keep_node(&s->keep, mt_graph_node(s->graph, nodes.items[i]),
                     mt_chains_node_reason(s->hazard_chains, nodes.items[i]));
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
    s->stores_narrow = false;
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
    double error = s->seen->score;
    size_t before = s->keep.nodes.count;
    bool has_stalled =
        done->error_before > 0 && error > sqrt(done->error_before * s->tolerance) && error > 2 * s->tolerance;
    done->error_before = 0;
    if (error < LARGEST_SUM_OF_ROUNDINGS && !has_stalled) {
        done->error_before = error;
        double aim = s->tolerance * pow(MARGIN, 1U << done->budgets++) / error;
        mt_tuner_keep_within(s, aim * aim);
    }
    while (s->keep.nodes.count == before && done->hunts < MOST_ROUNDS)
        keep_culprits(s, done->hunts++);
}

static mt_status widen_by_steps(mt_tuner *s, mt_error *err)
{
    /* The other half of the runs is for narrowing back. */
    const mt_trials *trials = s->trials;
    size_t spare = mt_trials_left(trials) / 2;
    double error;
    if (mt_trials_left(trials) > spare + 2)
        MT_TRY(mt_tuner_try(s, s->tolerance, &error, err));
    if (trials->accepted.plan)
        return MT_OK;
    keep_hazards(s);
    MT_TRY(mt_tuner_try(s, s->tolerance, &error, err));

    rounds done = {0};
    for (unsigned round = 0;
         !trials->accepted.plan && round < MOST_ROUNDS && mt_trials_left(trials) > spare + 1; round++) {
        if (s->seen->score > s->tolerance) /* otherwise only a new pin stood in the way */
            keep_blamed(s, &done);
        MT_TRY(mt_tuner_try(s, s->tolerance, &error, err));
    }
    return MT_OK;
}

/* A trial that only just meets the tolerance may do so by the luck of these samples. */
static mt_status buy_margin(mt_tuner *s, mt_error *err)
{
    const mt_trials *trials = s->trials;
    size_t first = s->keep.nodes.count;
    for (unsigned round = 0; round < MOST_ROUNDS_FOR_MARGIN && mt_trials_left(trials); round++) {
        double error = s->seen->score;
        if (error <= trials->aim)
            break;
        size_t before = s->keep.nodes.count;
        double aim = trials->aim * MARGIN / error;
        mt_tuner_keep_within(s, aim * aim);
        size_t count = s->keep.nodes.count;
        if (count == before)
            break;
        if (mt_tuner_cost(s, s->keep.nodes.items + first, count - first) <= MT_PRICE_OF_MARGIN) {
            MT_TRY(mt_tuner_try(s, fmax(trials->aim, error * WORTHWHILE), &error, err));
            if (s->was_accepted)
                continue;
        }
        mt_tuner_set_narrowed(s, (mt_id_list){s->keep.nodes.items + before, count - before}, true);
        break;
    }
    return MT_OK;
}

/* Keeping a node does not widen it, so in a model that is mostly narrow already the blame leads nowhere. */
mt_status mt_tuner_widen(mt_tuner *s, mt_error *err)
{
    const mt_trials *trials = s->trials;
    mt_narrowness start = mt_narrowness_of(s->graph, s->options->to);
    bool is_mostly_wide = start.narrow_nodes * 4 <= start.nodes * 3;
    double error;
    if (!trials->accepted.plan && is_mostly_wide && !s->is_hopeless)
        MT_TRY(widen_by_steps(s, err));
    else if (!trials->accepted.plan && s->seen->score <= s->tolerance)
        MT_TRY(mt_tuner_try(s, s->tolerance, &error, err));
    if (trials->accepted.plan)
        return is_mostly_wide ? buy_margin(s, err) : MT_OK;
    keep_everything(s);
    return mt_tuner_try(s, s->tolerance, &trials->result->wide_error, err);
}
