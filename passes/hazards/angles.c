#include "passes/hazards/angles.h"

#include "core/base/text.h"
#include "core/graph/query.h"
#include "core/ops/traits.h"

enum { LOOK_BACK = 32 }; /* nodes, from each angle */

static bool hands_on(const mt_node *node)
{
    return mt_node_casts(node) || mt_node_moves_data(node);
}

/* The nodes that an angle is made by, nearest first, each with the index of the one that reads it. */
typedef struct {
    size_t count;
    struct {
        const mt_node *node;
        size_t reader;
    } steps[LOOK_BACK];
} ancestry;

static void add_producers(const mt_graph *graph, ancestry *seen, size_t reader)
{
    const mt_node *node = seen->steps[reader].node;
    for (size_t slot = 0; slot < node->input_count && slot < LOOK_BACK && seen->count < LOOK_BACK; slot++) {
        const mt_value *input = mt_node_input(graph, node, slot);
        const mt_node *producer = mt_compute_type_of(input) ? mt_value_producer(graph, input) : NULL;
        if (producer && (hands_on(producer) ||
                         mt_node_is_any(producer, "CumSum Add Sum Sub Mul Div Mod Neg Resize Upsample"))) {
            seen->steps[seen->count].node = producer;
            seen->steps[seen->count++].reader = reader;
        }
    }
}

/* An oscillator adds up its frequency. The sum grows with the signal's length, and only its remainder counts.
 */
static void keep_running_phase(mt_arena *arena, const mt_graph *graph, mt_dtype target, mt_chains *chains,
                               const mt_node *wave)
{
    ancestry seen = {1, {{wave}}};
    for (size_t i = 0; i < seen.count; i++) {
        if (!mt_node_is(seen.steps[i].node, "CumSum")) {
            add_producers(graph, &seen, i);
            continue;
        }
        const char *reason = mt_arena_printf(
            arena, "%s adds up a phase, which %s holds only to the nearest radian from %.0f on",
            mt_node_label(arena, graph, seen.steps[i].node), mt_dtype_name(target),
            mt_dtype_exact_integers(target) / 2);
        for (size_t at = i; at; at = seen.steps[at].reader)
            mt_chains_add_end(chains, seen.steps[at].node, reason);
        mt_chains_add_end(chains, wave, reason);
    }
}

static const mt_value *before_moves(const mt_graph *graph, const mt_value *value)
{
    for (int steps = 0; steps < LOOK_BACK; steps++) {
        const mt_node *producer = mt_value_producer(graph, value);
        if (!producer || !hands_on(producer) || !mt_compute_type_of(mt_node_input(graph, producer, 0)))
            break;
        value = mt_node_input(graph, producer, 0);
    }
    return value;
}

/* Exporters write atan2(y, x) as Atan(y / x). In a quiet part of a spectrum both are next to nothing. */
static void keep_quotient_of_parts(mt_arena *arena, const mt_graph *graph, mt_dtype target, mt_chains *chains,
                                   const mt_node *atan)
{
    const mt_node *div = mt_value_producer(graph, before_moves(graph, mt_node_input(graph, atan, 0)));
    if (!mt_node_is(div, "Div"))
        return;
    const mt_value *parts[] = {before_moves(graph, mt_node_input(graph, div, 0)),
                               before_moves(graph, mt_node_input(graph, div, 1))};
    if (!parts[0] || !parts[1] || parts[0]->tensor || parts[1]->tensor)
        return;
    const char *reason =
        mt_arena_printf(arena, "%s takes the angle of two parts that may both be below %s's %s: 0/0 is NaN",
                        mt_node_label(arena, graph, atan), mt_dtype_name(target),
                        mt_number_text(mt_dtype_row(target)->min_positive).chars);
    for (size_t i = 0; i < MT_COUNT(parts); i++)
        if (parts[i]->producer)
            mt_chains_add_node(chains, mt_value_producer(graph, parts[i]), MT_FLOW_UNSCALED, reason);
    mt_chains_add_node(chains, div, MT_FLOW_UNSCALED, reason);
}

void mt_chains_add_angles(mt_arena *arena, const mt_graph *graph, mt_dtype target, mt_chains *chains,
                          const mt_node *node)
{
    if (!mt_dtype_is_half(target))
        return;
    if (mt_node_is(node, "Sin") || mt_node_is(node, "Cos"))
        keep_running_phase(arena, graph, target, chains, node);
    else if (target == MT_F16 && mt_node_is(node, "Atan"))
        keep_quotient_of_parts(arena, graph, target, chains, node);
}
