#include "passes/measure/blame/causes.h"

#include "core/graph/query.h"

#include <math.h>
#include <stdlib.h>

/* In the order in which they look. Drift takes what no other explains, so it stays last. */
static const mt_cause_kind *const kinds[] = {
    &mt_cause_kernel_error, &mt_cause_device_overflow, &mt_cause_sum_overflow, &mt_cause_overflow,
    &mt_cause_underflow,    &mt_cause_device_sum,      &mt_cause_clipped,      &mt_cause_coarse,
    &mt_cause_saturated,    &mt_cause_decision,        &mt_cause_ranked,       &mt_cause_drift,
};

void mt_cause_add(mt_finder *f, const mt_value *value, double harm, const char *message)
{
    bool harmful = harm > f->bound;
    if (!harmful)
        message = mt_arena_printf(f->arena, "%s; what reaches an output is %.2g", message, harm);
    MT_PUSH(f->arena, f->causes, (mt_cause){f->kind, value, harm, harmful, message});
    f->harmful += harmful;
    f->explained[value->producer] = true;
    for (size_t i = 0; i < value->use_count; i++)
        f->explained[value->uses[i].node] = true;
}

double mt_cause_harm(const mt_finder *f, double reach, double felt)
{
    return reach > f->bound ? fmax(felt, nextafter(f->bound, INFINITY)) : felt;
}

void mt_cause_keep_node(mt_keep *keep, const mt_measurement *measurement, const mt_value *value,
                        mt_dtype rounded_to, unsigned effort)
{
    (void)measurement, (void)rounded_to, (void)effort;
    mt_keep_node(keep, mt_value_producer(keep->graph, value), "the fault is inside it");
}

double mt_worst_score(const mt_goal *goal, const mt_measurement *measurement, uint32_t *sample)
{
    double worst = NAN;
    for (size_t i = 0; i < measurement->samples; i++) {
        double score = mt_goal_score(goal, measurement, i);
        if (sample && (score > worst || isnan(worst)))
            *sample = (uint32_t)measurement->by_sample[i].index;
        worst = fmax(worst, score);
    }
    return measurement->failure ? INFINITY : worst;
}

static void list_if_rounded(mt_finder *f, const mt_value *value, bool *listed)
{
    const mt_measured *measured = value ? f->measurement->values[value->id] : NULL;
    if (!measured || !measured->rounded_to || listed[value->id] ||
        (value->is_input && value->scope != MT_MAIN))
        return;
    listed[value->id] = true;
    MT_PUSH(f->arena, f->rounded, value->id);
}

static void list_rounded(mt_finder *f)
{
    const mt_graph *graph = f->measurement->graph;
    bool *listed = MT_NEW_ARRAY(f->arena, bool, mt_graph_value_limit(graph));
    MT_EACH_NODE (node, graph) {
        for (size_t slot = 0; slot < node->input_count; slot++) {
            const mt_value *input = mt_node_input(graph, node, slot);
            if (input && (input->tensor || !input->producer))
                list_if_rounded(f, input, listed);
        }
        for (size_t slot = 0; slot < node->output_count && !node->callee && !mt_node_is(node, "Constant");
             slot++)
            list_if_rounded(f, mt_node_output(graph, node, slot), listed);
    }
}

/* Of pointers into one list, so that equals stay in the order in which they were found. */
static int most_harm_first(const void *left, const void *right)
{
    const mt_cause *a = *(const mt_cause *const *)left, *b = *(const mt_cause *const *)right;
    if (a->harm != b->harm)
        return a->harm > b->harm ? -1 : 1;
    return (a > b) - (a < b);
}

mt_causes mt_causes_find(mt_arena *arena, const mt_measurement *measurement, const mt_goal *goal)
{
    mt_finder f = {
        .arena = arena,
        .measurement = measurement,
        .bound = goal->metric == MT_METRIC_L2 ? fmin(goal->tolerance, MT_BAD_ERROR) : MT_BAD_ERROR,
        .fails = mt_worst_score(goal, measurement, NULL) > goal->tolerance,
        .explained = MT_NEW_ARRAY(arena, bool, mt_graph_node_limit(measurement->graph)),
    };
    list_rounded(&f);
    for (size_t i = 0; i < MT_COUNT(kinds); i++) {
        f.kind = kinds[i];
        f.kind->find(&f);
    }
    const mt_cause **order = MT_NEW_ARRAY(arena, const mt_cause *, f.causes.count);
    for (size_t i = 0; i < f.causes.count; i++)
        order[i] = &f.causes.items[i];
    if (f.causes.count)
        qsort(order, f.causes.count, sizeof *order, most_harm_first);
    mt_causes sorted = {0};
    for (size_t i = 0; i < f.causes.count; i++)
        MT_PUSH(arena, sorted, *order[i]);
    return sorted;
}
