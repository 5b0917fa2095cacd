#include "passes/measure/quantised/ranking.h"

#include "passes/measure/quantised/quantised.h"

#include <math.h>
#include <stdlib.h>

enum {
    FIRST_GROUPS = 32,
    PARTS = 3,             /* of a group that is split */
    MOST_SPLIT_WHOLLY = 4, /* up to this size, into its members */
};

/* How many times its group's figure a member is feared to reach, at most. */
static const double most_slack = 3;

/* Of the measured error. Below it, rounding is not the cause. */
static const double least_explained = 0.25;

typedef struct {
    size_t first, count; /* of the candidates */
    double score;
    double whole; /* the score of the group that it was split from, or 0 */
} group;

typedef MT_LIST(group) groups;

static int worst_first(const void *left, const void *right)
{
    const group *a = left, *b = right;
    if (mt_score_is_worse(a->score, b->score) != mt_score_is_worse(b->score, a->score))
        return mt_score_is_worse(a->score, b->score) ? -1 : 1;
    return a->first < b->first ? -1 : 1;
}

static void split(mt_arena *arena, group whole, size_t parts, groups *out)
{
    parts = parts < whole.count ? parts : whole.count;
    for (size_t i = 0; i < parts; i++) {
        size_t first = whole.count * i / parts, end = whole.count * (i + 1) / parts;
        MT_PUSH(arena, *out, (group){whole.first + first, end - first, .whole = whole.score});
    }
}

/* Takes out of `known`, which is sorted, the groups to look into: those among the first `wanted`; and when
 * none is, those that come within `slack` of them. */
static groups split_suspects(mt_arena *arena, groups *known, size_t wanted, double slack)
{
    size_t last = (wanted < known->count ? wanted : known->count) - 1, kept = 0;
    bool settled = true;
    for (size_t i = 0; i <= last; i++)
        settled &= known->items[i].count == 1;
    double bar = known->items[last].score;
    groups parts = {0};
    for (size_t i = 0; i < known->count; i++) {
        group g = known->items[i];
        double least =
            bar / (g.count <= MOST_SPLIT_WHOLLY ? pow(slack, 1.5) : slack); /* it costs less to settle */
        if (g.count > 1 && g.score > 0 && (i <= last || (settled && g.score > least)))
            split(arena, g, g.count <= MOST_SPLIT_WHOLLY ? g.count : PARTS, &parts);
        else
            known->items[kept++] = g;
    }
    known->count = kept;
    return parts;
}

static mt_status try_groups(mt_arena *arena, const mt_variant_setup *setup, const mt_candidates *candidates,
                            groups tried, mt_ranking *ranking, mt_error *err)
{
    mt_variant *variants = MT_NEW_ARRAY(arena, mt_variant, tried.count);
    for (size_t i = 0; i < tried.count; i++) {
        for (size_t k = 0; k < tried.items[i].count; k++) {
            const mt_variant *own = &candidates->changes[candidates->nodes.items[tried.items[i].first + k]];
            for (size_t c = 0; c < own->count; c++)
                MT_PUSH(arena, variants[i], own->items[c]);
        }
    }
    double *scores = MT_NEW_ARRAY(arena, double, tried.count);
    MT_TRY(mt_variants_score(setup, variants, tried.count, scores, &ranking->runs, err));
    for (size_t i = 0; i < tried.count; i++)
        tried.items[i].score = scores[i];
    ranking->trials += tried.count;
    return MT_OK;
}

static const bool *judged_outputs(mt_arena *arena, const mt_measurement *measurement)
{
    const mt_scope *main = mt_graph_scope(measurement->graph, MT_MAIN);
    bool *judged = MT_NEW_ARRAY(arena, bool, main->output_count);
    for (size_t i = 0; i < main->output_count; i++)
        for (size_t k = 0; k < measurement->outputs.count; k++)
            judged[i] |= measurement->outputs.items[k] == main->outputs[i].value &&
                         measurement->output_results[k].judged;
    return judged;
}

static mt_status rank(mt_arena *arena, mt_arena *lasting, const mt_reference *baseline,
                      const mt_measurement *measurement, size_t wanted, mt_ranking *out, mt_error *err)
{
    mt_candidates candidates;
    MT_TRY(mt_find_candidates(arena, lasting, baseline, measurement->graph, out, &candidates, err));
    mt_variant_setup setup = {candidates.wide, baseline->feeds, measurement->goal.metric,
                              judged_outputs(arena, measurement), baseline->options.seconds};
    size_t count = candidates.nodes.count;
    groups known = {0}, next = {0};
    split(arena, (group){0, count},
          wanted >= count || count <= FIRST_GROUPS + 2 * wanted ? count : FIRST_GROUPS, &next);
    double slack = 1;
    for (unsigned round = 1; next.count; round++) {
        setup.activity = mt_arena_printf(arena, "Ranking, round %u", round);
        MT_TRY(try_groups(arena, &setup, &candidates, next, out, err));
        for (const group *g = next.items; g < next.items + next.count; g++) {
            MT_PUSH(arena, known, *g);
            if (g->whole > 0) /* squared, since the worst case is seldom among those seen */
                slack = fmin(most_slack, fmax(slack, pow(g->score / g->whole, 2)));
        }
        qsort(known.items, known.count, sizeof *known.items, worst_first);
        next = split_suspects(arena, &known, wanted ? wanted : 1, slack);
    }
    for (const group *g = known.items; g && g < known.items + known.count; g++)
        for (size_t i = 0; i < g->count; i++)
            MT_PUSH(lasting, out->list,
                    (mt_ranked){candidates.nodes.items[g->first + i], g->score, (uint32_t)g->count});
    for (size_t i = 0; i < candidates.exact.count; i++)
        MT_PUSH(lasting, out->list, (mt_ranked){candidates.exact.items[i], 0, 1});
    if (baseline->options.steps > 1)
        MT_PUSH(lasting, out->notes, "The ranking is of the first step alone.");
    if (baseline->options.backend || baseline->options.provider)
        MT_PUSH(lasting, out->notes, "The ranking rounds between nodes, and sums in f32 on the CPU.");
    return mt_files_intact(mt_graph_source(baseline->model.source)->files, err);
}

mt_status mt_rank(mt_arena *arena, const mt_reference *baseline, const mt_measurement *measurement,
                  size_t wanted, mt_ranking *out, mt_error *err)
{
    *out = (mt_ranking){0};
    mt_scratch scratch;
    mt_status status = rank(mt_scratch_open(&scratch), arena, baseline, measurement, wanted, out, err);
    mt_scratch_close(&scratch);
    return status;
}

static double part_of(mt_ranked entry, mt_metric metric)
{
    return isnan(entry.error) ? 0 : pow(entry.error, metric == MT_METRIC_KL ? 1 : 2) / entry.group;
}

static double sum_of_parts(const mt_ranking *ranking, mt_metric metric)
{
    double total = 0;
    for (size_t i = 0; i < ranking->list.count; i++)
        total += part_of(ranking->list.items[i], metric);
    return total;
}

mt_status mt_add_ranking(const mt_reference *baseline, mt_measurement *measurement, mt_error *err)
{
    mt_ranking *ranking = MT_NEW(&measurement->arena, mt_ranking);
    MT_TRY(mt_rank(&measurement->arena, baseline, measurement, baseline->options.ranked, ranking, err));
    double together = sqrt(sum_of_parts(ranking, MT_METRIC_L2));
    ranking->falls_short = !ranking->of_layers && ranking->list.count &&
                           measurement->goal.metric == MT_METRIC_L2 &&
                           together < least_explained * measurement->output_error;
    if (ranking->falls_short)
        MT_PUSH(
            &measurement->arena, ranking->notes,
            mt_arena_printf(&measurement->arena,
                            "The ranked effects add up to only %.2g. The rest may be saturation, or a node "
                            "that differs from the original's, which `diff` would show.",
                            together));
    for (size_t i = 0; i < ranking->notes.count; i++)
        MT_PUSH(&measurement->arena, measurement->notes, ranking->notes.items[i]);
    measurement->quantised->ranking = ranking;
    return MT_OK;
}

mt_id_list mt_ranking_head(mt_arena *arena, const mt_ranking *ranking, mt_metric metric, double share)
{
    double total = sum_of_parts(ranking, metric), taken = 0;
    mt_id_list head = {0};
    for (size_t i = 0; i < ranking->list.count; i++) {
        if (taken >= share * total && !isinf(ranking->list.items[i].error))
            break;
        taken += part_of(ranking->list.items[i], metric);
        MT_PUSH(arena, head, ranking->list.items[i].node);
    }
    return head;
}
