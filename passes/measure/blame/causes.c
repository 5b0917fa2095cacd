#include "core/base/text.h"
#include "core/graph/query.h"
#include "passes/hazards/hazards.h"
#include "passes/measure/blame/keep.h"
#include "passes/select.h"

#include <inttypes.h>
#include <math.h>

enum { MOST_DRIFTS = 10, STEPS_BEFORE_DRIFT = 3, STEPS_AFTER_EPSILON = 3, MOST_READERS_FOLLOWED = 4 };

typedef struct {
    mt_arena *arena;
    const mt_measurement *measurement;
    mt_causes harmful, harmless;
    bool *explained; /* by node */
} finder;

static void add_cause(finder *f, mt_cause_kind kind, const mt_value *value, double reach, const char *message)
{
    bool harmful = reach > MT_BAD_ERROR;
    if (!harmful)
        message = mt_arena_printf(f->arena, "%s; what reaches an output is %.2g", message, reach);
    mt_causes *list = harmful ? &f->harmful : &f->harmless;
    MT_PUSH(f->arena, *list, (mt_cause){kind, value, harmful, message});
    f->explained[value->producer] = true;
    for (size_t i = 0; i < value->use_count; i++)
        f->explained[value->uses[i].node] = true;
}

static const char *share(mt_arena *arena, uint64_t lost, const mt_measured *measured)
{
    return measured->count == 1 ? "it becomes"
                                : mt_arena_printf(arena, "%" PRIu64 " of %" PRIu64 " elements become%s", lost,
                                                  measured->count, lost == 1 ? "s" : "");
}

/* A mask does as well with -inf unless that makes NaN, though other errors may seem to carry it to an output.
 */
static bool is_harmless_mask(const finder *f, const mt_value *value, double peak)
{
    const mt_measurement *measurement = f->measurement;
    return value->tensor && value->tensor->count == 1 && !measurement->first_nan &&
           isfinite(measurement->output_error) && mt_tensor_at(value->tensor, 0) < 0 &&
           mt_is_mask_fill(mt_flow_of(f->arena, measurement->graph), value, -peak);
}

/* A value that is inf because its node's input was is no cause, and neither is one that a Cast was told to
 * clamp. */
static void find_overflow(finder *f, const mt_value *value, const mt_measured *measured)
{
    bool inherited = value->producer && !value->tensor && measured->added_error == 0 &&
                     isinf(measured->error) && !mt_measured_exceeds(measured, measured->rounded_to);
    bool stored_as_inf =
        value->tensor && isinf(measured->error) && mt_measured_exceeds(measured, measured->rounded_to);
    uint64_t lost = stored_as_inf ? measured->inf + measured->nan : measured->loss.overflow;
    if (!lost || inherited || measured->inf + measured->nan == 0)
        return;
    const mt_dtype_info *type = mt_dtype_row(measured->rounded_to);
    double peak = fmax(measured->reference_peak, measured->stats ? mt_stats_peak(measured->stats) : 0);
    const char *size = peak > type->max
                           ? mt_arena_printf(f->arena, "reaches %s, beyond", mt_number_text(peak).chars)
                           : "exceeds";
    /* The reference rounds a declared input or a float8 value just the same, so there the error cannot tell.
     */
    double reach = measured->error == 0 && f->measurement->reference_nan ? INFINITY : measured->reach;
    if (is_harmless_mask(f, value, peak))
        reach = 0;
    add_cause(f, MT_CAUSE_OVERFLOW, value, reach,
              mt_arena_printf(f->arena, "%s %s's %s: %s %s", size, type->name,
                              mt_number_text(type->max).chars, share(f->arena, lost, measured),
                              type->has_inf ? "inf" : "NaN"));
}

/* An earlier NaN hides the overflows that follow it, but the reference's ranges still show where they begin.
 */
static void find_hidden_overflow(finder *f, const mt_value *value, const mt_measured *measured)
{
    const mt_node *node = mt_value_producer(f->measurement->graph, value);
    if (!node || value->tensor || node->body_count || measured->loss.overflow ||
        !(measured->error > MT_BAD_ERROR) || !mt_measured_exceeds(measured, measured->rounded_to))
        return;
    for (size_t slot = 0; slot < node->input_count; slot++)
        if (mt_measured_exceeds(f->measurement->values[node->inputs[slot]], measured->rounded_to))
            return;
    const mt_dtype_info *type = mt_dtype_row(measured->rounded_to);
    add_cause(f, MT_CAUSE_OVERFLOW, value, measured->reach,
              mt_arena_printf(f->arena, "would overflow next: in the reference it reaches %s, beyond %s's %s",
                              mt_number_text(measured->reference_peak).chars, type->name,
                              mt_number_text(type->max).chars));
}

/* A root has no pole, but magnifies what is lost near zero all the same. */
static bool is_steep_at_zero(const mt_node *node, size_t slot)
{
    mt_operand_role role = mt_node_role(node, slot);
    return role == MT_DIVISOR || role == MT_LOGARITHM || mt_node_has(node, MT_POWERS);
}

/* The worst error that reaches an output from a node that divides by the value or takes its root or
 * logarithm, up to `steps` on. Those nodes need no other explanation. */
static double harm_of_zeros(finder *f, const mt_value *value, unsigned steps, size_t most_readers)
{
    double harm = 0;
    for (size_t i = 0; i < value->use_count && i < most_readers; i++) {
        const mt_node *reader = mt_graph_node(f->measurement->graph, value->uses[i].node);
        const mt_value *output = mt_measured_output(f->measurement, reader);
        if (!output)
            continue;
        const mt_measured *measured = f->measurement->values[output->id];
        double own =
            is_steep_at_zero(reader, value->uses[i].slot) ? fmin(measured->added_error, measured->reach) : 0;
        if (own > MT_BAD_ERROR && !measured->loss.overflow) {
            f->explained[reader->id] = true;
            harm = fmax(harm, own);
        }
        if (steps > 1)
            harm = fmax(harm, harm_of_zeros(f, output, steps - 1, MOST_READERS_FOLLOWED));
    }
    return harm;
}

static double harm_in_readers(const finder *f, const mt_value *weight)
{
    double harm = 0;
    for (size_t i = 0; i < weight->use_count; i++) {
        const mt_value *output =
            mt_measured_output(f->measurement, mt_graph_node(f->measurement->graph, weight->uses[i].node));
        if (output)
            harm = fmax(harm, fmin(f->measurement->values[output->id]->added_error,
                                   f->measurement->values[output->id]->reach));
    }
    return harm;
}

static void find_underflow(finder *f, const mt_value *value, const mt_measured *measured)
{
    bool vanishes = measured->error > MT_BAD_ERROR && mt_measured_vanishes(measured, measured->rounded_to) &&
                    (value->tensor || measured->rounding_error > MT_BAD_ERROR);
    if ((!measured->loss.underflow && !vanishes) || measured->loss.overflow)
        return;
    double harm = harm_of_zeros(f, value, value->tensor ? STEPS_AFTER_EPSILON : 1, SIZE_MAX);
    bool mostly_lost =
        vanishes || (measured->rounding_error > MT_BAD_ERROR && measured->error > MT_BAD_ERROR);
    if (!mostly_lost && harm <= MT_BAD_ERROR)
        return;
    const mt_dtype_info *type = mt_dtype_row(measured->rounded_to);
    uint64_t lost = measured->loss.underflow ? measured->loss.underflow
                    : measured->stats        ? measured->stats->zero
                                             : 0;
    const char *least = mt_arena_strdup(f->arena, mt_number_text(type->min_positive).chars);
    add_cause(f, MT_CAUSE_UNDERFLOW, value,
              fmax(harm, value->tensor ? harm_in_readers(f, value) : measured->reach),
              lost ? mt_arena_printf(f->arena, "falls below %s's %s: %s 0", type->name, least,
                                     share(f->arena, lost, measured))
                   : mt_arena_printf(f->arena, "is so close to %s's %s that it is off by %.2g", type->name,
                                     least, measured->error));
}

static const char *drift_message(mt_arena *arena, const mt_measured *measured)
{
    if (measured->reshaped)
        return "has another shape than in the reference";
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

/* Only errors that reach an output count, and of those not the ones that merely grow what is bad already. */
static void find_drift(finder *f)
{
    const mt_measurement *measurement = f->measurement;
    size_t found = 0;
    for (size_t i = 0; i < measurement->culprits.count && found < MOST_DRIFTS; i++) {
        const mt_node *node = mt_graph_node(measurement->graph, measurement->culprits.items[i]);
        const mt_value *value = mt_measured_output(measurement, node);
        const mt_measured *measured = measurement->values[value->id];
        double inherited = isinf(measured->error) ? 0 : measured->error - measured->added_error;
        bool stands_out = measured->added_error > MT_BAD_ERROR / 2 && inherited <= MT_BAD_ERROR;
        if (measured->reach <= MT_BAD_ERROR || f->explained[node->id] || (!stands_out && f->harmful.count))
            continue;
        add_cause(f, MT_CAUSE_DRIFT, value, measured->reach, drift_message(f->arena, measured));
        found++;
    }
}

static void examine(finder *f, const mt_value *value, bool *examined)
{
    const mt_measured *measured = value ? f->measurement->values[value->id] : NULL;
    if (!measured || !measured->rounded_to || examined[value->id] ||
        (value->is_input && value->scope != MT_MAIN))
        return;
    examined[value->id] = true;
    find_overflow(f, value, measured);
    find_hidden_overflow(f, value, measured);
    find_underflow(f, value, measured);
}

mt_causes mt_causes_find(mt_arena *arena, const mt_measurement *measurement)
{
    const mt_graph *graph = measurement->graph;
    finder f = {.arena = arena,
                .measurement = measurement,
                .explained = MT_NEW_ARRAY(arena, bool, mt_graph_node_limit(graph))};
    bool *examined = MT_NEW_ARRAY(arena, bool, mt_graph_value_limit(graph));
    MT_EACH_NODE (node, graph) {
        for (size_t slot = 0; slot < node->input_count; slot++) {
            const mt_value *input = mt_node_input(graph, node, slot);
            if (input && (input->tensor || !input->producer))
                examine(&f, input, examined);
        }
        for (size_t slot = 0; slot < node->output_count && !node->callee && !mt_node_is(node, "Constant");
             slot++)
            examine(&f, mt_node_output(graph, node, slot), examined);
    }
    find_drift(&f);
    for (size_t i = 0; i < f.harmless.count; i++)
        MT_PUSH(arena, f.harmful, f.harmless.items[i]);
    return f.harmful;
}

/* An epsilon guards what is divided by, a few steps on. */
static void keep_guarded(mt_keep *keep, const mt_value *epsilon, const char *reason)
{
    for (size_t i = 0; i < epsilon->use_count; i++) {
        const mt_node *node = mt_graph_node(keep->graph, epsilon->uses[i].node);
        mt_keep_around(keep, node, 0, mt_node_is(node, "Add") ? 2 : 1, reason);
    }
}

void mt_keep_cause(mt_keep *keep, const mt_measurement *measurement, const mt_cause *cause)
{
    const mt_node *node = mt_value_producer(keep->graph, cause->value);
    if (cause->kind == MT_CAUSE_DRIFT) {
        mt_keep_around(keep, node, STEPS_BEFORE_DRIFT, 0, cause->message);
        return;
    }
    mt_keep_range(keep, measurement, cause->value->id, measurement->values[cause->value->id]->rounded_to);
    if (cause->kind == MT_CAUSE_UNDERFLOW && cause->value->tensor && cause->value->tensor->count == 1)
        keep_guarded(keep, cause->value, cause->message);
}

const char *mt_keep_fix(const mt_keep *keep, const mt_measurement *measurement)
{
    if (!keep->nodes.count || keep->meets_interface ||
        (measurement->as && !mt_dtype_is_half(measurement->as)))
        return NULL;
    const char *nodes = mt_quote(keep->arena, mt_nodes_word(keep->arena, keep->graph, keep->nodes));
    return measurement->as ? mt_arena_printf(keep->arena, "apply convert --to %s --keep %s",
                                             mt_dtype_name(measurement->as), nodes)
                           : mt_arena_printf(keep->arena, "apply set-precision %s --to f32", nodes);
}
