#include "passes/loadable.h"

#include "core/backend/backend.h"
#include "core/base/text.h"
#include "core/graph/changes.h"
#include "core/graph/query.h"
#include "passes/touched.h"

static const mt_backend *const backend = &mt_backend_ort_cpu; /* every result must load there */

typedef struct {
    mt_arena *arena;
    const mt_flow *flow;
    mt_direction direction;
    mt_id_table seen;
    mt_id_list nodes;
} spread;

static void reach_node(spread *s, mt_node_id id)
{
    bool *seen = mt_id_table_at(&s->seen, id);
    if (!*seen && mt_graph_node(s->flow->graph, id))
        MT_PUSH(s->arena, s->nodes, id);
    *seen = true;
}

static void reach_beyond(spread *s, const mt_value *value, int hops)
{
    if (!value)
        return;
    if (s->direction == MT_BACKWARD)
        reach_node(s, value->producer);
    for (size_t i = 0; s->direction == MT_FORWARD && i < value->use_count; i++)
        reach_node(s, value->uses[i].node);
    mt_id_list edges = mt_flow_edges(s->flow, value->id, s->direction);
    for (size_t i = 0; hops && i < edges.count; i++)
        reach_beyond(s, mt_graph_value(s->flow->graph, edges.items[i]), hops - 1);
}

/* The nodes, and those within a quirk's reach on one side of them. */
static mt_id_list within_reach(mt_arena *arena, const mt_flow *flow, mt_id_list nodes, mt_direction direction)
{
    enum { MOST_NESTED_CALLS = 3 };
    const mt_graph *graph = flow->graph;
    spread s = {arena, flow, direction, mt_id_table_new(arena, mt_graph_node_limit(graph), sizeof(bool))};
    for (size_t i = 0; i < nodes.count; i++)
        reach_node(&s, nodes.items[i]);
    bool forward = direction == MT_FORWARD;
    for (size_t steps = 0, done = 0; steps < MT_QUIRK_REACH; steps++) {
        for (size_t end = s.nodes.count; done < end; done++) {
            const mt_node *node = mt_graph_node(graph, s.nodes.items[done]);
            for (size_t slot = 0; slot < (forward ? node->output_count : node->input_count); slot++)
                reach_beyond(&s, (forward ? mt_node_output : mt_node_input)(graph, node, slot),
                             MOST_NESTED_CALLS);
        }
    }
    return s.nodes;
}

static mt_id_list nodes_to_search(mt_arena *arena, const mt_graph *base, const mt_graph *graph,
                                  const mt_flow **flow)
{
    mt_touched touched = mt_touched_between(arena, base, graph);
    mt_id_list nodes = {0};
    if (touched.everything) {
        MT_EACH_NODE (node, graph)
            MT_PUSH(arena, nodes, node->id);
        return nodes;
    }
    *flow = mt_flow_of(arena, graph);
    nodes = within_reach(arena, *flow, touched.nodes, MT_FORWARD);
    mt_id_list upstream = within_reach(arena, *flow, touched.nodes, MT_BACKWARD);
    for (size_t i = 0; i < upstream.count; i++)
        MT_PUSH(arena, nodes, upstream.items[i]);
    mt_ids_sort_unique(&nodes);
    return nodes;
}

static bool changes_a_type(const mt_graph *base, const mt_graph *graph, mt_id_list nodes)
{
    for (size_t i = 0; i < nodes.count; i++)
        if (mt_node_change(base, graph, nodes.items[i]) == MT_RETYPED)
            return true;
    return false;
}

typedef struct {
    const mt_quirk *quirk;
    mt_id_list nodes;
} occurrences;

/* One walk for all quirks, as a large graph does not fit the cache. */
static mt_id_list anchors_among(const mt_rewrite *rw, mt_id_list nodes)
{
    mt_id_list anchors = {0};
    for (size_t i = 0; i < nodes.count; i++) {
        const mt_node *node = mt_graph_node(rw->graph, nodes.items[i]);
        if (node && mt_anchors_a_quirk(backend, rw->graph, node))
            MT_PUSH(rw->scratch, anchors, node->id);
    }
    return anchors;
}

/* A quirk that the base had too may have been harmless there, but one workaround can expose another. So
 * either all are mended or none. */
static void mend_quirks(mt_rewrite *rw, const mt_graph *base, const mt_flow *flow, mt_id_list nodes)
{
    const mt_flow *base_flow = NULL;
    MT_LIST(occurrences) all = {0};
    mt_id_list anchors = anchors_among(rw, nodes);
    bool any_is_new = false;
    for (const mt_quirk *quirk = backend->quirks; quirk->find; quirk++) {
        mt_id_list now = mt_quirk_find(rw->scratch, quirk, rw->graph, &flow, anchors, false);
        if (!now.count)
            continue;
        MT_PUSH(rw->scratch, all, (occurrences){quirk, now});
        mt_id_list before = mt_quirk_find(rw->scratch, quirk, base, &base_flow, nodes, false);
        for (size_t i = 0; i < now.count; i++)
            any_is_new |= !mt_ids_contain(&before, now.items[i]);
    }
    if (!all.count || (!any_is_new && !changes_a_type(base, rw->graph, nodes)))
        return;
    for (const occurrences *found = all.items; found < all.items + all.count; found++) {
        for (size_t i = 0; i < found->nodes.count; i++)
            found->quirk->mend(rw->edit, found->nodes.items[i]);
        mt_rewrite_note(rw, "in %zu %s%s %s", found->nodes.count, found->quirk->place,
                        mt_plural(found->nodes.count), found->quirk->remedy);
    }
}

static void note_missing_kernels(mt_rewrite *rw, const mt_graph *base, mt_id_list nodes)
{
    mt_id_list told = {0}; /* rows */
    for (size_t i = 0; i < nodes.count; i++) {
        mt_missing_kernel missing =
            mt_backend_missing_kernel(backend, rw->graph, mt_graph_node(rw->graph, nodes.items[i]));
        if (!missing.gap || mt_missing_kernel_is_expected(backend, missing))
            continue;
        const mt_node *was = mt_graph_node(base, nodes.items[i]);
        uint32_t row = (uint32_t)(missing.gap - backend->gaps);
        if (mt_ids_contain(&told, row) || (was && mt_backend_missing_kernel(backend, base, was).gap))
            continue;
        MT_PUSH(rw->scratch, told, row);
        mt_ids_sort_unique(&told);
        mt_rewrite_note(rw, "%s will not load the result: it %s", backend->version,
                        mt_missing_kernel_text(rw->scratch, missing));
    }
}

static void note_newer_version(mt_rewrite *rw, const mt_graph *base)
{
    const char *problem = mt_backend_version_problem(rw->scratch, backend, rw->graph);
    if (problem && !mt_backend_version_problem(rw->scratch, backend, base))
        mt_rewrite_note(rw, "%s will not load the result: it %s", backend->version, problem);
}

void mt_keep_loadable(mt_rewrite *rw, const mt_graph *base)
{
    if (rw->graph == base)
        return;
    const mt_flow *flow = NULL;
    mt_id_list nodes = nodes_to_search(rw->scratch, base, rw->graph, &flow);
    mt_keep_port_names(rw->edit, base);
    mend_quirks(rw, base, flow, nodes);
    note_missing_kernels(rw, base, nodes);
    note_newer_version(rw, base);
    mt_rewrite_stage(rw);
}
