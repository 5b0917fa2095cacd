#include "passes/measure/blame/diagnosis.h"

#include "core/base/text.h"
#include "core/graph/query.h"
#include "core/ops/traits.h"
#include "passes/measure/blame/shares.h"
#include "passes/measure/quantised/quantised.h"
#include "passes/pass.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

static const double least_gain = 0.9; /* a later fix, which keeps more, must beat the best by this factor */
static const double most_share = 0.9; /* of the squared error, for one set of nodes to take away */

typedef struct {
    mt_arena *arena;
    const mt_reference *baseline;
    mt_measurement *measurement;
    mt_diagnosis *diagnosis;
    mt_measurement *latest; /* of the last fix that ran, or NULL */
    uint32_t sample;        /* on which a fix is tried first */
    mt_fix best;
} clinic;

static void drop_latest(void *context)
{
    clinic *c = context;
    mt_measurement_free(c->latest);
    c->latest = NULL;
}

static double aim(const clinic *c)
{
    return fmin(c->diagnosis->goal.tolerance, c->diagnosis->score / 2);
}

static bool is_done(const clinic *c)
{
    return c->diagnosis->trials >= c->baseline->options.trials || (c->best.line && c->best.score <= aim(c));
}

static bool helps(const clinic *c, double score)
{
    const mt_diagnosis *d = c->diagnosis;
    return isfinite(score) && (score <= d->score / 2 || mt_goal_is_met(&d->goal, score)) &&
           (!c->best.line || score < least_gain * c->best.score);
}

/* NaN if it does not run. */
static double run(clinic *c, const mt_plan *plan, mt_id_list samples)
{
    mt_reference baseline = *c->baseline;
    baseline.in_search = true;
    baseline.options.dump = NULL;
    baseline.options.watch = MT_NONE;
    if (strcmp(plan->pass->name, "convert") == 0) /* which makes a what-if real */
        baseline.options.as = MT_UNKNOWN;
    const char *activity = mt_arena_printf(c->arena, "Trying fix %zu of at most %zu", c->diagnosis->trials,
                                           baseline.options.trials);
    mt_error ignored;
    drop_latest(c);
    if (mt_rethrow(mt_reference_measure(&baseline, plan->result, samples, activity, &c->latest, &ignored)) !=
        MT_OK)
        return NAN;
    return mt_worst_score(&c->diagnosis->goal, c->latest, &c->sample);
}

/* It goes by the very line that the user will get. */
static void try_fix(clinic *c, mt_fix fix)
{
    mt_words words;
    mt_plan *plan;
    mt_error ignored;
    if (!fix.line || mt_words_split(c->arena, fix.line, &words, &ignored) != MT_OK ||
        mt_rethrow(mt_plan_from_words(c->measurement->graph, words.items + 1, words.count - 1, &plan,
                                      &ignored)) != MT_OK)
        return;
    if (mt_plan_owned_by(c->arena, plan)->result == plan->base)
        return;
    c->diagnosis->trials++;
    uint32_t sample = c->sample;
    fix.score = run(c, plan, (mt_id_list){.items = &sample, .count = 1});
    if (helps(c, fix.score) && c->measurement->samples > 1)
        fix.score = run(c, plan, (mt_id_list){0});
    if (!helps(c, fix.score))
        return;
    const mt_quantised *quantised = c->latest->quantised;
    if (quantised->fused_is_worse)
        fix.fused_score =
            c->diagnosis->goal.metric == c->latest->goal.metric ? c->latest->score : quantised->fused_error;
    c->best = fix;
}

/* The kind that does most harm goes first. */
static void try_remedies(clinic *c)
{
    mt_causes all = c->diagnosis->causes;
    bool *taken = MT_NEW_ARRAY(c->arena, bool, all.count);
    for (size_t first = 0; first < all.count && all.items[first].harmful; first++) {
        if (taken[first])
            continue;
        const mt_cause_kind *kind = all.items[first].kind;
        mt_causes own = {0};
        for (size_t i = first; i < all.count && all.items[i].harmful; i++) {
            taken[i] |= all.items[i].kind == kind;
            if (all.items[i].kind == kind)
                MT_PUSH(c->arena, own, all.items[i]);
        }
        for (size_t i = 0; i < MT_MOST_REMEDIES && kind->remedies[i] && !is_done(c); i++)
            try_fix(c, (mt_fix){.line = kind->remedies[i](c->arena, c->measurement, own), .kind = kind});
    }
}

/* ---- Nodes to keep */

/* What a value of a conversion stands for in the graph that it was made from, or NULL. */
static const mt_value *original_of(const mt_graph *graph, const mt_graph *converted, const mt_value *value)
{
    const mt_node *node = mt_value_producer(converted, value);
    if (mt_node_casts(node) && !mt_graph_node(graph, node->id) && !mt_graph_value(graph, value->id)) {
        value = mt_node_input(converted, node, 0);
        node = mt_value_producer(converted, value);
    }
    const mt_node *same = node ? mt_graph_node(graph, node->id) : NULL;
    return same ? mt_node_output(graph, same, value->slot) : mt_graph_value(graph, value->id);
}

static void keep_causes(mt_keep *keep, const mt_measurement *seen, mt_causes causes, unsigned effort)
{
    for (size_t i = 0; i < causes.count && causes.items[i].harmful; i++) {
        const mt_cause *cause = &causes.items[i];
        const mt_value *value = original_of(keep->graph, seen->graph, cause->value);
        if (value && cause->kind->keep)
            cause->kind->keep(keep, seen, value, seen->values[cause->value->id]->rounded_to, effort);
    }
}

static int larger_first(const void *left, const void *right)
{
    const mt_share *a = left, *b = right;
    if (a->part != b->part)
        return a->part > b->part ? -1 : 1;
    return a->value != b->value ? (a->value < b->value ? -1 : 1)
                                : (a->reader > b->reader) - (a->reader < b->reader);
}

/* A node that only hands the value on would round it all the same, so this goes on to one that computes. */
static void keep_side(mt_keep *keep, const mt_node *node, bool upstream)
{
    static const char reason[] = "much of the error is its rounding";
    if (node && (mt_node_moves_data(node) || mt_node_casts(node)))
        mt_keep_around(keep, node, upstream, !upstream, reason);
    else
        mt_keep_node(keep, node, reason);
}

/* The roundings that more nodes in f32 would spare, the largest first, with their values in the keep's graph.
 * One between nodes that are kept already is beyond reach, as a weight that was stored narrow is. */
static mt_shares open_shares(const mt_keep *keep, const mt_measurement *seen)
{
    mt_shares all = mt_error_shares(keep->arena, seen, mt_flow_of(keep->arena, seen->graph), 0), open = {0};
    for (size_t i = 0; i < all.count; i++) {
        mt_share share = all.items[i];
        const mt_value *value =
            original_of(keep->graph, seen->graph, mt_graph_value(seen->graph, share.value));
        share.value = value ? value->id : MT_NONE;
        share.reader = mt_graph_node(keep->graph, share.reader) ? share.reader : MT_NONE;
        bool has_open_producer =
            value && value->producer && !value->tensor && !keep->reasons[value->producer];
        if (has_open_producer || (share.reader && !keep->reasons[share.reader]))
            MT_PUSH(keep->arena, open, share);
    }
    if (open.count)
        qsort(open.items, open.count, sizeof *open.items, larger_first);
    return open;
}

/* A node that magnifies errors is seldom where they were made. This spares the roundings that make up
 * `wanted` of the outputs' squared error, each by keeping the nodes on both sides of it. */
static void keep_largest_shares(mt_keep *keep, mt_shares shares, double wanted)
{
    double total = 0;
    for (size_t i = 0; i < shares.count; i++)
        total += shares.items[i].part;
    wanted = fmin(wanted, most_share * total);
    for (size_t i = 0; i < shares.count && wanted > 0; i++) {
        keep_side(keep, mt_value_producer(keep->graph, mt_graph_value(keep->graph, shares.items[i].value)),
                  true);
        keep_side(keep, mt_graph_node(keep->graph, shares.items[i].reader), false);
        wanted -= shares.items[i].part;
    }
}

/* Against another file, the weights that this one stores narrow get their digits back from there. */
static const char *keeping_line(const clinic *c, const mt_keep *keep)
{
    const char *line = mt_keep_fix(keep, c->measurement), *original = c->measurement->quantised->original;
    if (!line || !original || c->measurement->as || mt_graphs_related(keep->graph, c->baseline->model.source))
        return line;
    return mt_arena_printf(c->arena, "%s --from %s", line, mt_quote(c->arena, original));
}

/* Each set adds to the last what that one's run still shows. */
static void try_keeping(clinic *c)
{
    const mt_goal *goal = &c->diagnosis->goal;
    mt_keep keep = mt_keep_new(c->arena, c->measurement->graph);
    drop_latest(c);
    for (unsigned effort = 0; effort <= c->baseline->options.trials && !is_done(c); effort++) {
        const mt_measurement *seen = c->latest ? c->latest : c->measurement;
        size_t before = keep.nodes.count;
        double score = mt_worst_score(goal, seen, NULL);
        if (effort && isfinite(score))
            keep_largest_shares(&keep, open_shares(&keep, seen), 1 - pow(least_gain * aim(c) / score, 2));
        keep_causes(&keep, seen, c->latest ? mt_causes_find(c->arena, seen, goal) : c->diagnosis->causes,
                    effort);
        c->diagnosis->meets_interface |= keep.meets_interface;
        mt_keep_owners(&keep);
        if (keep.nodes.count > before)
            try_fix(c, (mt_fix){.line = keeping_line(c, &keep), .kept = keep.nodes});
    }
}

mt_diagnosis *mt_diagnose(mt_measurement *measurement, bool gated)
{
    mt_diagnosis *d = MT_NEW(&measurement->arena, mt_diagnosis);
    bool misses = gated && (!mt_goal_is_met(&measurement->goal, measurement->score) ||
                            mt_outputs_are_empty(measurement));
    d->goal = misses ? measurement->goal : (mt_goal){MT_METRIC_L2, measurement->goal.outputs, MT_BAD_ERROR};
    d->score = mt_worst_score(&d->goal, measurement, NULL);
    d->fails = misses || d->score > d->goal.tolerance;
    d->causes = mt_causes_find(&measurement->arena, measurement, &d->goal);
    measurement->diagnosis = d;
    return d;
}

static mt_status try_all(void *context, mt_error *err)
{
    (void)err;
    try_remedies(context);
    try_keeping(context);
    return MT_OK;
}

void mt_diagnose_and_try(const mt_reference *baseline, mt_measurement *measurement)
{
    mt_diagnosis *diagnosis = mt_diagnose(measurement, baseline->options.gated);
    diagnosis->may_try = baseline->options.trials > 0;
    uint32_t sample = 0;
    if (!(mt_worst_score(&diagnosis->goal, measurement, &sample) > diagnosis->goal.tolerance))
        return;
    if (diagnosis->causes.count && measurement->values[diagnosis->causes.items[0].value->id] &&
        mt_is_wrong_in_f32(&measurement->values[diagnosis->causes.items[0].value->id]->conduct))
        return;
    mt_scratch scratch;
    clinic c = {mt_scratch_open(&scratch), baseline, measurement, diagnosis, .sample = sample};
    mt_cleanup cleanup;
    mt_cleanup_push(&cleanup, drop_latest, &c);
    mt_error ignored;
    mt_status status = mt_guard(try_all, &c, &ignored);
    diagnosis->stopped = status == MT_ERR_CANCELLED;
    if (!diagnosis->stopped)
        (void)mt_rethrow(status);
    if (c.best.kind && !diagnosis->stopped) { /* for those who would rather widen */
        mt_keep keep = mt_keep_new(c.arena, measurement->graph);
        keep_causes(&keep, measurement, diagnosis->causes, 0);
        mt_keep_owners(&keep);
        c.best.kept = keep.nodes;
    }
    mt_cleanup_pop(&cleanup, true);
    if (c.best.line) {
        mt_arena *lasting = &measurement->arena;
        diagnosis->fix = (mt_fix){mt_arena_strdup(lasting, c.best.line), c.best.kind, .score = c.best.score,
                                  .fused_score = c.best.fused_score};
        for (size_t i = 0; i < c.best.kept.count; i++)
            MT_PUSH(lasting, diagnosis->fix.kept, c.best.kept.items[i]);
    }
    mt_scratch_close(&scratch);
}

bool mt_fix_serves(const mt_fix *fix, const mt_cause *cause)
{
    return fix->line && cause->harmful && (fix->kind ? fix->kind == cause->kind : cause->kind->keep != NULL);
}

const char *mt_fix_effect(mt_arena *arena, const mt_diagnosis *diagnosis)
{
    mt_metric metric = diagnosis->goal.metric;
    double fused = diagnosis->fix.fused_score;
    return mt_arena_printf(
        arena, "takes %s from %.2g to %.2g%s", metric == MT_METRIC_L2 ? "the error" : mt_metric_name(metric),
        diagnosis->score, diagnosis->fix.score,
        fused ? mt_arena_printf(arena, ", but to %.2g with ONNX Runtime's fusions", fused) : "");
}
