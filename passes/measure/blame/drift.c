/* Errors that grow although every value fits its type: by degrees, or at a stroke where one tips a decision.
 */
#include "core/base/text.h"
#include "core/graph/query.h"
#include "passes/measure/blame/causes.h"

#include <inttypes.h>
#include <math.h>

enum { MOST_DRIFTS = 10, STEPS_BEFORE = 3, MOST_DOUBLINGS = 8 };

/* "has 115 elements where the reference has 116" */
static const char *other_shape(mt_arena *arena, const mt_measured *measured)
{
    if (measured->lengths.own == measured->lengths.reference)
        return "has another shape than in the reference";
    return mt_arena_printf(arena, "has %" PRIu64 " element%s where the reference has %" PRIu64,
                           measured->lengths.own, mt_plural(measured->lengths.own),
                           measured->lengths.reference);
}

static void find_decisions(mt_finder *f)
{
    const mt_measurement *measurement = f->measurement;
    const mt_graph *graph = measurement->graph;
    MT_EACH_VALUE (value, graph) {
        const mt_measured *measured = measurement->values[value->id];
        if (!measured || !measured->tipped.changed || measured->harm <= f->bound)
            continue;
        const mt_value *changed = mt_graph_value(graph, measured->tipped.changed);
        const mt_measured *after = measurement->values[changed->id];
        const mt_node *decider = mt_value_producer(graph, mt_graph_value(graph, measured->tipped.decision));
        const char *effect = after->reshaped ? other_shape(f->arena, after)
                                             : mt_arena_printf(f->arena, "is off by %.2g", after->error);
        mt_cause_add(f, value, measured->harm,
                     mt_arena_printf(f->arena, "is off by only %.2g, but that tips %s: '%s' %s",
                                     measured->error,
                                     decider ? mt_node_label(f->arena, graph, decider) : "a decision",
                                     changed->name, effect));
        f->explained[changed->producer] = true;
    }
}

static const char *drift_message(mt_arena *arena, const mt_measured *measured)
{
    if (measured->reshaped)
        return other_shape(arena, measured);
    if (isinf(measured->error))
        return mt_arena_printf(arena,
                               "holds %" PRIu64 " NaN and %" PRIu64 " inf where the reference is finite",
                               measured->nan, measured->inf);
    double inherited = measured->error - measured->added_error;
    if (inherited > MT_BAD_ERROR / 2)
        return mt_arena_printf(arena,
                               "is off by %.2g: its node magnifies the %.2g that has built up before it",
                               measured->error, inherited);
    return mt_arena_printf(arena, "is off by %.2g, of which its own node adds %.2g", measured->error,
                           measured->added_error);
}

/* With others it puts an output over the bound, though its own part may be less. */
static void add_drift(mt_finder *f, const mt_value *value)
{
    const mt_measured *measured = f->measurement->values[value->id];
    mt_cause_add(f, value, mt_cause_harm(f, INFINITY, measured->harm), drift_message(f->arena, measured));
}

/* Only errors that reach an output count, and of those not the ones that merely grow what is bad already. A
 * model may fail on one sample, or by another metric, with no value far off: its worst node is named then. */
static void find_drift(mt_finder *f)
{
    const mt_measurement *measurement = f->measurement;
    const mt_value *worst = NULL;
    size_t found = 0;
    for (size_t i = 0; i < measurement->culprits.count && found < MOST_DRIFTS; i++) {
        const mt_node *node = mt_graph_node(measurement->graph, measurement->culprits.items[i]);
        const mt_value *value = mt_measured_output(measurement, node);
        const mt_measured *measured = measurement->values[value->id];
        double inherited = isinf(measured->error) ? 0 : measured->error - measured->added_error;
        bool stands_out =
            measured->added_error > f->bound / 2 && inherited <= f->bound && measured->felt > f->bound;
        worst = worst ? worst : value;
        if (measured->reach <= f->bound || f->explained[node->id] || (!stands_out && f->harmful))
            continue;
        add_drift(f, value);
        found++;
    }
    if (f->fails && !f->harmful && worst)
        add_drift(f, worst);
}

static void keep_sources(mt_keep *keep, const mt_measurement *measurement, const mt_value *value,
                         mt_dtype rounded_to, unsigned effort)
{
    (void)measurement, (void)rounded_to, (void)effort;
    const mt_node *node = mt_value_producer(keep->graph, value);
    if (node)
        mt_keep_around(keep, node, STEPS_BEFORE, 0, "the error grows there");
}

/* A near tie is tipped by any rounding before it, so this reaches ever further back. */
static void keep_deciding(mt_keep *keep, const mt_measurement *measurement, const mt_value *value,
                          mt_dtype rounded_to, unsigned effort)
{
    (void)measurement, (void)rounded_to;
    unsigned steps = (STEPS_BEFORE + 1U) << (effort < MOST_DOUBLINGS ? effort : MOST_DOUBLINGS);
    for (size_t i = 0; i < value->use_count; i++)
        mt_keep_around(keep, mt_graph_node(keep->graph, value->uses[i].node), steps, 0,
                       "it leads to a decision");
}

const mt_cause_kind mt_cause_decision = {.rule = "drift", .find = find_decisions, .keep = keep_deciding};
const mt_cause_kind mt_cause_drift = {.rule = "drift", .find = find_drift, .keep = keep_sources};
