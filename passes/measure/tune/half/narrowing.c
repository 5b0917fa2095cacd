/* The second half of the search narrows back, a group of nodes at a time. A group that cannot go is split by
 * where that very run put the blame. */
#include "passes/measure/tune/half/search.h"

#include <math.h>

enum {
    FEW_NODES = 8,
    SMALL_PART = 8, /* one in so many */
};

#define HEAVY_COST 0.5
#define SMALL_GAIN 0.08  /* of the cost of all that is wide */
#define NOISE 1.02       /* an error that grows by no more than this factor has not changed */
#define NEARLY_SPENT 0.7 /* of the tolerance */

static void add_candidate(mt_tuner *s, uint32_t *nodes, size_t count, double promise)
{
    if (count)
        MT_PUSH(s->arena, s->candidates,
                (mt_wide_group){{nodes, count, count}, promise, mt_tuner_cost(s, nodes, count)});
}

/* In a large group, a node with much of the model's weights is worth a run of its own. */
void mt_tuner_close_group(mt_tuner *s, double promise)
{
    size_t count = s->keep.nodes.count - s->grouped;
    mt_id_list rest = {0};
    for (; s->grouped < s->keep.nodes.count; s->grouped++) {
        uint32_t *node = &s->keep.nodes.items[s->grouped];
        if (mt_tuner_is_pinned(s, *node) || s->narrowed[*node])
            continue;
        if (count > FEW_NODES && s->costs[*node] > HEAVY_COST)
            add_candidate(s, mt_arena_copy(s->arena, node, 1, sizeof *node), 1, promise);
        else
            MT_PUSH(s->arena, rest, *node);
    }
    add_candidate(s, rest.items, rest.count, promise);
}

static void note_proof(mt_tuner *s, mt_id_list nodes, double error)
{
    size_t others = nodes.count - 1;
    const char *proof =
        mt_arena_printf(s->arena, "narrowing it%s gives %.3g",
                        others ? mt_arena_printf(s->arena, " and %zu more", others) : "", error);
    for (size_t i = 0; i < nodes.count; i++)
        s->proofs[nodes.items[i]] = proof;
}

/* Only a large gain may use up the margin. */
static double bar_for(const mt_tuner *s, mt_id_list nodes)
{
    if (mt_tuner_cost(s, nodes.items, nodes.count) > MT_PRICE_OF_MARGIN)
        return s->tolerance;
    return fmin(s->tolerance, fmax(s->trials->aim, s->trials->accepted.measurement->score * NOISE));
}

/* They stay narrow if the trial is accepted. */
static mt_status try_narrowing(mt_tuner *s, mt_id_list nodes, bool *went, mt_error *err)
{
    double error;
    mt_tuner_set_narrowed(s, nodes, true);
    MT_TRY(mt_tuner_try(s, bar_for(s, nodes), &error, err));
    *went = s->was_accepted;
    if (!*went) {
        mt_tuner_set_narrowed(s, nodes, false);
        note_proof(s, nodes, error);
    }
    return MT_OK;
}

/* ---- From a model that is nearly all wide */

/* A step that magnifies any rounding, as a dynamic quantiser does, leaves only what comes after it to narrow.
 * So this looks for the longest end of the model that can go, and then leaves the rest as candidates. */
static mt_status narrow_the_end(mt_tuner *s, const double *earliness, mt_error *err)
{
    size_t count = 0;
    uint32_t *nodes = MT_NEW_ARRAY(s->arena, uint32_t, s->keep.nodes.count);
    for (size_t i = 0; i < s->keep.nodes.count; i++)
        if (!mt_tuner_is_pinned(s, s->keep.nodes.items[i]) && !s->narrowed[s->keep.nodes.items[i]])
            nodes[count++] = s->keep.nodes.items[i];
    mt_tuner_sort(s, (mt_id_list){nodes, count, count}, earliness);
    size_t can_go = 0, too_many = count;
    while (too_many - can_go > 1 + can_go / SMALL_PART && mt_trials_left(s->trials)) {
        size_t tried = (size_t)sqrt((double)(can_go + 1) * (double)too_many);
        bool went;
        MT_TRY(try_narrowing(s, (mt_id_list){nodes + count - tried, tried - can_go}, &went, err));
        *(went ? &can_go : &too_many) = tried;
    }

    size_t rest = count - can_go, least_blamed = rest > 1 && !s->trials->accepted.narrowness.narrow_nodes;
    mt_tuner_sort(s, (mt_id_list){nodes, rest, rest}, s->blame);
    s->candidates.count = 0;
    add_candidate(s, nodes, rest - least_blamed, MT_UNLIKELY);
    add_candidate(s, nodes + rest - least_blamed, least_blamed, INFINITY); /* so that it goes first */
    return MT_OK;
}

/* ---- Group by group */

static mt_wide_group take_most_promising(mt_tuner *s)
{
    mt_wide_group *best = &s->candidates.items[0];
    for (mt_wide_group *c = best; c < s->candidates.items + s->candidates.count; c++)
        if (c->promise * c->gain > best->promise * best->gain)
            best = c;
    mt_wide_group taken = *best;
    *best = s->candidates.items[--s->candidates.count];
    return taken;
}

static double total_blame(const mt_tuner *s, const uint32_t *nodes, size_t count)
{
    double total = 0;
    for (size_t i = 0; i < count; i++)
        total += s->blame[nodes[i]];
    return total;
}

/* Where a few nodes have most of the blame, they go one way. Where it is spread, the group is cut in running
 * order, since a value escapes rounding only between two wide nodes. */
static void split(mt_tuner *s, mt_wide_group failed, const double *earliness)
{
    mt_id_list nodes = failed.nodes;
    if (nodes.count < 2)
        return;
    mt_tuner_sort(s, nodes, s->blame);
    size_t cut = 1;
    while (cut < nodes.count && s->blame[nodes.items[cut]] >= s->blame[nodes.items[0]] / 10)
        cut++;
    bool suspects_first = cut <= (nodes.count + 1) / 2 && (cut <= 4 || cut <= nodes.count / 8);
    if (!suspects_first) {
        mt_tuner_sort(s, nodes, earliness);
        cut = nodes.count / 2;
        suspects_first =
            total_blame(s, nodes.items, cut) >= total_blame(s, nodes.items + cut, nodes.count - cut);
    }
    add_candidate(s, nodes.items, cut, failed.promise * (suspects_first ? 0.4 : 0.8));
    add_candidate(s, nodes.items + cut, nodes.count - cut, failed.promise * (suspects_first ? 0.8 : 0.4));
}

static bool is_nearly_spent(const mt_tuner *s)
{
    return s->trials->accepted.measurement->score > NEARLY_SPENT * s->tolerance;
}

/* Many nodes that were unlikely to go, or for which little of the tolerance is left. */
static bool is_long_shot(const mt_tuner *s, mt_wide_group candidate)
{
    return candidate.nodes.count > FEW_NODES && (candidate.promise <= MT_UNLIKELY || is_nearly_spent(s));
}

/* A trial that only just passes may do so by the luck of these inputs, which a small gain is not worth. */
static bool is_petty(const mt_tuner *s, mt_wide_group candidate)
{
    double all = 0;
    for (size_t i = 0; i < s->keep.nodes.count; i++)
        all += mt_tuner_is_wide(s, s->keep.nodes.items[i]) ? s->costs[s->keep.nodes.items[i]] : 0;
    return is_nearly_spent(s) && candidate.gain < SMALL_GAIN * all;
}

static bool needs_a_run(mt_tuner *s, mt_id_list nodes)
{
    mt_tuner_set_narrowed(s, nodes, true);
    bool is_known = mt_tuner_has_missed(s, bar_for(s, nodes));
    mt_tuner_set_narrowed(s, nodes, false);
    return !is_known;
}

/* A tenth of the runs may go to petty gains and to long shots that miss, and a third in a row to groups of
 * several nodes. */
static mt_status narrow_groups(mt_tuner *s, const double *earliness, mt_error *err)
{
    size_t most_runs = s->options->most_runs, wasted = 0, fruitless = 0;
    while (s->candidates.count) {
        mt_wide_group next = take_most_promising(s);
        bool runs = needs_a_run(s, next.nodes), petty = is_petty(s, next);
        bool doubtful = petty || is_long_shot(s, next), went;
        if (runs && (!mt_trials_left(s->trials) || fruitless > most_runs / 3 ||
                     (doubtful && wasted >= most_runs / 10))) {
            s->trials->result->ran_out = true;
            continue;
        }
        MT_TRY(try_narrowing(s, next.nodes, &went, err));
        wasted += runs && (petty || (doubtful && !went));
        fruitless = went ? 0 : fruitless + (runs && next.nodes.count > 2);
        if (!went)
            split(s, next, earliness);
    }
    return MT_OK;
}

mt_status mt_tuner_narrow(mt_tuner *s, mt_error *err)
{
    double *earliness = MT_NEW_ARRAY(s->arena, double, mt_graph_node_limit(s->graph));
    for (size_t i = 0; i < s->order.count; i++)
        earliness[s->order.items[i]] = -(double)i;
    mt_tuner_close_group(s, MT_LIKELY);
    mt_narrowness passed = s->trials->accepted.narrowness;
    if (passed.narrow_nodes <= passed.nodes / SMALL_PART && s->candidates.count)
        MT_TRY(narrow_the_end(s, earliness, err));
    return narrow_groups(s, earliness, err);
}
