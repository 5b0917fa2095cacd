#include "passes/measure/blame/keep.h"

#include "core/base/text.h"
#include "core/graph/query.h"
#include "core/ops/traits.h"
#include "passes/select.h"

#include <math.h>

mt_keep mt_keep_new(mt_arena *arena, const mt_graph *graph)
{
    return (mt_keep){
        .arena = arena,
        .graph = graph,
        .flow = mt_flow_of(arena, graph),
        .reasons = MT_NEW_ARRAY(arena, const char *, mt_graph_node_limit(graph)),
        .followed = MT_NEW_ARRAY(arena, bool, mt_graph_value_limit(graph)),
    };
}

static bool computes_floats(const mt_graph *graph, const mt_node *node)
{
    for (size_t slot = 0; slot < node->input_count; slot++)
        if (mt_compute_type_of(mt_node_input(graph, node, slot)) && !mt_node_ignores_elements(node, slot))
            return true;
    for (size_t slot = 0; slot < node->output_count; slot++)
        if (mt_compute_type_of(mt_node_output(graph, node, slot)))
            return !mt_node_is(node, "Constant");
    return false;
}

void mt_keep_node(mt_keep *keep, const mt_node *node, const char *reason)
{
    if (!node || keep->reasons[node->id] || mt_flow_is_conduit(keep->flow, node->id) ||
        !computes_floats(keep->graph, node))
        return;
    keep->reasons[node->id] = reason;
    MT_PUSH(keep->arena, keep->nodes, node->id);
}

void mt_keep_owners(mt_keep *keep)
{
    const mt_graph *graph = keep->graph;
    bool *has_kept = MT_NEW_ARRAY(keep->arena, bool, mt_graph_node_limit(graph));
    bool *has_other = MT_NEW_ARRAY(keep->arena, bool, mt_graph_node_limit(graph));
    MT_EACH_NODE (node, graph) {
        bool is_kept = keep->reasons[node->id];
        if (!is_kept &&
            (node->body_count || mt_node_has(node, MT_MOVES | MT_CASTS) || !computes_floats(graph, node)))
            continue;
        for (const mt_scope *scope = mt_graph_scope(graph, node->scope); scope->owner;
             scope = mt_graph_scope(graph, scope->parent))
            (is_kept ? has_kept : has_other)[scope->owner] = true;
    }
    MT_EACH_NODE (node, graph) {
        if (has_kept[node->id] && !has_other[node->id] && !keep->reasons[node->id]) {
            keep->reasons[node->id] = "all that it computes is kept";
            MT_PUSH(keep->arena, keep->nodes, node->id);
        }
    }
}

/* ---- Values that do not fit */

bool mt_measured_exceeds(const mt_measured *measured, mt_dtype dtype)
{
    return measured && isfinite(measured->reference_peak) &&
           !isfinite(mt_round(dtype, measured->reference_peak, MT_OVERFLOW));
}

bool mt_measured_vanishes(const mt_measured *measured, mt_dtype dtype)
{
    return measured && measured->reference_peak > 0 &&
           measured->reference_peak < 8 * mt_dtype_row(dtype)->min_positive;
}

static void follow(mt_keep *keep, mt_id_list *queue, mt_value_id value)
{
    if (!value || keep->followed[value])
        return;
    keep->followed[value] = true;
    MT_PUSH(keep->arena, *queue, value);
}

static void follow_all(mt_keep *keep, mt_id_list *queue, mt_id_list values)
{
    for (size_t i = 0; i < values.count; i++)
        follow(keep, queue, values.items[i]);
}

static const mt_measured *measured_in(const mt_measurement *measurement, mt_value_id value)
{
    return value < mt_graph_value_limit(measurement->graph) ? measurement->values[value] : NULL;
}

static bool misfits(const mt_measured *measured, mt_dtype dtype)
{
    return mt_measured_exceeds(measured, dtype) || mt_measured_vanishes(measured, dtype);
}

static const char *range_reason(mt_keep *keep, const mt_value *value, const mt_measured *measured,
                                mt_dtype dtype)
{
    const mt_dtype_info *type = mt_dtype_row(dtype);
    if (mt_measured_exceeds(measured, dtype))
        return mt_arena_printf(keep->arena, "'%s' reaches %s, beyond %s's %s", value->name,
                               mt_number_text(measured->reference_peak).chars, type->name,
                               mt_number_text(type->max).chars);
    return mt_arena_printf(keep->arena, "'%s' has values too small for %s, whose least is %s", value->name,
                           type->name, mt_number_text(type->min_positive).chars);
}

void mt_keep_range(mt_keep *keep, const mt_measurement *measurement, mt_value_id value, mt_dtype dtype)
{
    mt_id_list queue = {0};
    const char *reason = NULL;
    follow(keep, &queue, value);
    for (size_t at = 0; at < queue.count; at++) {
        const mt_value *misfit = mt_graph_value(keep->graph, queue.items[at]);
        const mt_measured *measured = measured_in(measurement, misfit->id);
        if (!reason || misfits(measured, dtype))
            reason = range_reason(keep, misfit, measured, dtype);
        keep->meets_interface |= misfit->scope == MT_MAIN && (misfit->is_input || misfit->output_count) &&
                                 !misfit->tensor && mt_value_dtype(misfit) == dtype;
        mt_keep_node(keep, mt_value_producer(keep->graph, misfit), reason);
        follow_all(keep, &queue, mt_flow_edges(keep->flow, misfit->id, MT_FORWARD));

        for (size_t i = 0; i < misfit->use_count; i++) {
            const mt_node *reader = mt_graph_node(keep->graph, misfit->uses[i].node);
            if (mt_flow_is_conduit(keep->flow, reader->id) ||
                mt_node_ignores_elements(reader, misfit->uses[i].slot))
                continue;
            mt_keep_node(keep, reader, reason);
            for (size_t slot = 0; slot < reader->output_count; slot++) {
                const mt_measured *next = measured_in(measurement, reader->outputs[slot]);
                bool unseen = !next || isnan(next->reference_peak);
                if (unseen ? mt_node_moves_data(reader) || mt_node_casts(reader) : misfits(next, dtype))
                    follow(keep, &queue, reader->outputs[slot]);
            }
        }
    }
}

/* ---- Neighbourhoods */

typedef struct {
    mt_keep *keep;
    bool upstream;
    const char *reason;
    bool *seen;           /* by value */
    mt_id_list now, next; /* the values at this many steps, and at one more */
} walk;

static void reach_value(walk *w, mt_arena *arena, mt_id_list *level, mt_value_id id)
{
    if (w->seen[id] || !mt_compute_type_of(mt_graph_value(w->keep->graph, id)))
        return;
    w->seen[id] = true;
    MT_PUSH(arena, *level, id);
}

static void pass_node(walk *w, mt_arena *arena, const mt_node *node, mt_id_list *level)
{
    size_t count = w->upstream ? node->input_count : node->output_count;
    for (size_t slot = 0; slot < count; slot++)
        if (!w->upstream || !mt_node_ignores_elements(node, slot))
            reach_value(w, arena, level, w->upstream ? node->inputs[slot] : node->outputs[slot]);
}

static void take_node(walk *w, mt_arena *arena, const mt_node *node)
{
    if (!node || mt_flow_is_conduit(w->keep->flow, node->id))
        return;
    mt_keep_node(w->keep, node, w->reason);
    pass_node(w, arena, node, mt_node_moves_data(node) || mt_node_casts(node) ? &w->now : &w->next);
}

static void keep_side(mt_keep *keep, const mt_node *node, bool upstream, unsigned steps)
{
    mt_scratch scratch;
    mt_arena *arena = mt_scratch_open(&scratch);
    walk w = {
        .keep = keep,
        .upstream = upstream,
        .reason = mt_arena_printf(keep->arena,
                                  upstream ? "it feeds %s, where the error grows"
                                           : "it follows %s, where the error grows",
                                  mt_node_label(arena, keep->graph, node)),
        .seen = MT_NEW_ARRAY(arena, bool, mt_graph_value_limit(keep->graph)),
    };
    pass_node(&w, arena, node, &w.now);
    for (; steps > 0 && w.now.count; steps--) {
        for (size_t at = 0; at < w.now.count; at++) {
            const mt_value *value = mt_graph_value(keep->graph, w.now.items[at]);
            mt_id_list linked = mt_flow_edges(keep->flow, value->id, upstream ? MT_BACKWARD : MT_FORWARD);
            for (size_t i = 0; i < linked.count; i++)
                reach_value(&w, arena, &w.now, linked.items[i]);
            if (upstream)
                take_node(&w, arena, mt_value_producer(keep->graph, value));
            for (size_t i = 0; !upstream && i < value->use_count; i++)
                take_node(&w, arena, mt_graph_node(keep->graph, value->uses[i].node));
        }
        w.now = w.next;
        w.next = (mt_id_list){0};
    }
    mt_scratch_close(&scratch);
}

void mt_keep_around(mt_keep *keep, const mt_node *node, unsigned before, unsigned after, const char *reason)
{
    mt_keep_node(keep, node, reason);
    keep_side(keep, node, true, before);
    keep_side(keep, node, false, after);
}

const char *mt_keep_fix(const mt_keep *keep, const mt_measurement *measurement)
{
    if (!keep->nodes.count || (measurement->as && !mt_dtype_is_half(measurement->as)))
        return NULL;
    const char *nodes = mt_quote(keep->arena, mt_nodes_word(keep->arena, keep->graph, keep->nodes));
    return measurement->as ? mt_arena_printf(keep->arena, "apply convert --to %s --keep %s",
                                             mt_dtype_name(measurement->as), nodes)
                           : mt_arena_printf(keep->arena, "apply set-precision %s --to f32", nodes);
}
