#include "tui/views/model/outline.h"

#include "core/graph/query.h"

#include <string.h>

const mt_node *mt_outline_node(const mt_outline *outline, mt_node_id id, const mt_graph **graph)
{
    const mt_index *index =
        outline->base && !mt_index_has(outline->index, id) ? outline->base : outline->index;
    if (graph)
        *graph = index->graph;
    return mt_graph_node(index->graph, id);
}

const mt_entry *mt_outline_entry(const mt_outline *outline, mt_node_id id)
{
    return &(outline->base && !mt_index_has(outline->index, id) ? outline->base : outline->index)
                ->entries[id];
}

uint32_t mt_outline_row_of(const mt_outline *outline, mt_node_id node)
{
    return node && node < outline->node_capacity ? outline->row_of[node] : MT_NO_ROW;
}

mt_node_id mt_outline_first_node(const mt_outline *outline, mt_row row)
{
    for (uint32_t i = row.first; i < row.first + row.count; i++)
        if (!mt_outline_entry(outline, outline->members[i])->quantiser)
            return outline->members[i];
    return row.count ? outline->members[row.first] : MT_NONE;
}

bool mt_outline_passes_over(const mt_outline *outline, mt_node_id node)
{
    return mt_index_has(outline->index, node) && outline->index->entries[node].quantiser &&
           outline->row_of[node] == MT_NO_ROW;
}

const mt_value *mt_outline_source(const mt_outline *outline, const mt_value *value)
{
    const mt_graph *graph = outline->index->graph;
    for (int steps = 0;
         value && steps < MT_MOST_PASSED_OVER && mt_outline_passes_over(outline, value->producer); steps++)
        value = mt_node_input(graph, mt_graph_node(graph, value->producer), 0);
    return value;
}

static bool row_has_port(const mt_outline *outline, mt_row row, mt_value_id port)
{
    const mt_graph *graph = outline->index->graph;
    return row.id == port ||
           (row.is_family && mt_same_family(mt_graph_value(graph, row.id), mt_graph_value(graph, port)));
}

mt_port_values mt_outline_ports(mt_arena *arena, const mt_outline *outline, mt_row row)
{
    const mt_graph *graph = outline->index->graph;
    mt_port_values all = {0}, own = {0};
    if (row.is_family)
        all = mt_ports_of(arena, graph, mt_graph_scope(graph, outline->scope), row.kind == MT_ROW_OUTPUT);
    else
        MT_PUSH(arena, own, mt_graph_value(graph, row.id));
    for (size_t i = 0; i < all.count; i++)
        if (row_has_port(outline, row, all.items[i]->id))
            MT_PUSH(arena, own, all.items[i]);
    return own;
}

uint32_t mt_outline_find(const mt_outline *outline, mt_spot spot)
{
    if (spot.kind == MT_ROW_NODE)
        return mt_outline_row_of(outline, spot.id);
    if (spot.scope != outline->scope)
        return MT_NO_ROW;
    for (uint32_t i = 0; i < outline->row_count; i++) {
        uint32_t row = spot.kind == MT_ROW_OUTPUT ? outline->row_count - 1 - i : i;
        if (outline->rows[row].kind == spot.kind && row_has_port(outline, outline->rows[row], spot.id))
            return row;
    }
    return MT_NO_ROW;
}

mt_row mt_outline_selected(const mt_outline *outline)
{
    return outline->cursor < outline->row_count ? outline->rows[outline->cursor] : (mt_row){0};
}

mt_row_sum mt_outline_sum(const mt_outline *outline, mt_row row)
{
    mt_row_sum sum = {0};
    float most_bytes = 0;
    for (uint32_t i = row.first; i < row.first + row.count; i++) {
        const mt_entry *entry = mt_outline_entry(outline, outline->members[i]);
        const mt_badge *badge = &outline->badges[outline->members[i]];
        sum.by_dtype[entry->dtype]++;
        sum.weight_bytes += (uint64_t)entry->weight_bytes;
        if (entry->weight_bytes > most_bytes) {
            most_bytes = entry->weight_bytes;
            sum.heaviest = outline->members[i];
        }
        sum.changes[badge->change]++;
        sum.marked += badge->marked;
        for (mt_severity severity = MT_ERROR; severity <= MT_NOTE; severity++)
            sum.findings[severity] += badge->findings[severity];
    }
    return sum;
}

/* Grows all the arrays at once, so that a failure leaves the old ones in place. True if it did, which drops
 * the rows. */
static bool make_room(mt_outline *outline, const mt_index *index, const mt_index *base)
{
    size_t nodes = base && base->limit > index->limit ? base->limit : index->limit;
    size_t groups = outline->indexes.groups.count;
    size_t rows = nodes + mt_graph_scope_limit(index->graph), ports = 0;
    MT_EACH_SCOPE (scope, index->graph)
        if ((size_t)scope->input_count + scope->output_count > ports)
            ports = (size_t)scope->input_count + scope->output_count;
    rows += ports;
    if (nodes <= outline->node_capacity && rows <= outline->row_capacity && groups <= outline->group_capacity)
        return false;

    mt_outline grown = *outline;
    grown.node_capacity += (uint32_t)(nodes > outline->node_capacity ? nodes + 64 : 0);
    grown.row_capacity += (uint32_t)(rows > outline->row_capacity ? rows + 64 : 0);
    grown.group_capacity += (uint32_t)(groups > outline->group_capacity ? groups + 64 : 0);
    mt_scratch scratch;
    mt_arena *arena = mt_scratch_open(&scratch);
    grown.badges = MT_NEW_ARRAY(arena, mt_badge, grown.node_capacity);
    grown.row_of = MT_NEW_ARRAY(arena, uint32_t, grown.node_capacity);
    grown.members = MT_NEW_ARRAY(arena, mt_node_id, grown.node_capacity);
    grown.listed = MT_NEW_ARRAY(arena, mt_node_id, grown.node_capacity);
    grown.rows = MT_NEW_ARRAY(arena, mt_row, grown.row_capacity);
    grown.folds = MT_NEW_ARRAY(arena, uint8_t, grown.group_capacity);
    grown.folded_in = MT_NEW_ARRAY(arena, uint32_t, grown.group_capacity);
    grown.runs_open = MT_NEW_ARRAY(arena, bool, grown.group_capacity);
    grown.tallies = MT_NEW_ARRAY(arena, mt_group_tally, grown.group_capacity);
    if (outline->badges) {
        memcpy(grown.runs_open, outline->runs_open, outline->group_capacity);
        memcpy(grown.badges, outline->badges, outline->node_capacity * sizeof(mt_badge));
        memcpy(grown.folds, outline->folds, outline->group_capacity);
    }
    grown.row_count = grown.member_count = 0;
    grown.arena = mt_scratch_keep(&scratch);
    mt_arena_free(&outline->arena);
    *outline = grown;
    return true;
}

/* ---- Badges */

static void note_changes(mt_outline *outline)
{
    for (mt_id_list *old = &outline->with_changes; old->count;)
        outline->badges[old->items[--old->count]].change = MT_UNCHANGED;
    if (!outline->base)
        return;
    const mt_graph *before = outline->base->graph, *after = outline->index->graph;
    mt_scratch scratch;
    mt_arena *arena = mt_scratch_open(&scratch);
    mt_changes changes = mt_graph_changes(arena, before, after);
    for (size_t i = 0; i < changes.values.count; i++) { /* a node is retyped without a new record */
        const mt_value *value = mt_graph_value(after, changes.values.items[i]);
        for (size_t use = 0; value && use < value->use_count; use++)
            MT_PUSH(arena, changes.nodes, value->uses[use].node);
        if (value && value->producer)
            MT_PUSH(arena, changes.nodes, value->producer);
    }
    for (size_t i = 0; i < changes.nodes.count; i++) {
        mt_node_id id = changes.nodes.items[i];
        const mt_graph *graph;
        const mt_node *node = mt_outline_node(outline, id, &graph);
        mt_change change =
            node && !outline->badges[id].change ? mt_node_change(before, after, id) : MT_UNCHANGED;
        for (; change && node && !outline->badges[node->id].change; node = mt_node_owner(graph, node)) {
            MT_PUSH(&outline->list_arena, outline->with_changes, node->id);
            outline->badges[node->id].change = (uint8_t)change;
            change = MT_MODIFIED;
        }
    }
    mt_scratch_close(&scratch);
}

static void note_findings(mt_outline *outline)
{
    for (mt_id_list *old = &outline->with_findings; old->count;)
        memset(outline->badges[old->items[--old->count]].findings, 0, sizeof outline->badges->findings);
    const mt_graph *graph = outline->index->graph;
    outline->findings_add_rows = false;
    for (size_t i = 0; outline->findings && i < outline->findings->list.count; i++) {
        const mt_finding *finding = &outline->findings->list.items[i];
        if (finding->is_aside && !outline->show_asides)
            continue;
        for (const mt_node *node = mt_graph_node(graph, mt_finding_node(graph, finding)); node;
             node = mt_node_owner(graph, node)) {
            uint16_t *counts = outline->badges[node->id].findings;
            if (!counts[MT_ERROR] && !counts[MT_WARNING] && !counts[MT_NOTE])
                MT_PUSH(&outline->list_arena, outline->with_findings, node->id);
            counts[finding->severity] += counts[finding->severity] < UINT16_MAX;
            outline->findings_add_rows |=
                finding->severity != MT_NOTE && outline->index->entries[node->id].plumbing;
        }
    }
}

/* A node with a match in its bodies stays, as the way to it. */
static void note_filter(mt_outline *outline)
{
    if (!outline->filter.count)
        return;
    const mt_graph *graph = outline->index->graph;
    mt_scratch scratch;
    const bool *passes = mt_filter_run(mt_scratch_open(&scratch), &outline->filter, graph, outline->findings);
    for (size_t id = 0; id < outline->node_capacity; id++)
        outline->badges[id].filtered_out = outline->badges[id].change != MT_REMOVED;
    for (mt_node_id id = 1; id < outline->index->limit; id++)
        for (const mt_node *node = passes[id] ? mt_graph_node(graph, id) : NULL; node;
             node = mt_node_owner(graph, node))
            outline->badges[node->id].filtered_out = false;
    mt_scratch_close(&scratch);
}

static void replace_findings(mt_outline *outline, const mt_findings *findings)
{
    outline->findings = findings;
    note_findings(outline);
    note_filter(outline);
}

/* Findings follow every undo, and seldom change which rows there are. */
void mt_outline_set_findings(mt_outline *outline, const mt_findings *findings)
{
    bool added_rows = outline->findings_add_rows;
    replace_findings(outline, findings);
    if (added_rows || outline->findings_add_rows || outline->filter.count)
        mt_outline_build(outline);
}

void mt_outline_set_filter(mt_outline *outline, mt_filter filter)
{
    outline->filter = filter;
    outline->revealed = MT_NONE;
    note_filter(outline);
    mt_outline_build(outline);
}

void mt_outline_show(mt_outline *outline, const mt_graph *graph, const mt_graph *base)
{
    mt_outline was = *outline;
    outline->row_count = outline->member_count = 0;
    outline->index = outline->base = NULL; /* an unwind below must not leave one whose slot was reused */
    mt_number_span changed = {0};
    bool follows = was.index && was.row_count && !was.base && !base &&
                   mt_index_follow(&outline->indexes, was.index, graph, &changed);
    const mt_index *before = base ? mt_index_of(&outline->indexes, base) : NULL;
    const mt_index *index = mt_index_of(&outline->indexes, graph);
    bool has_grown = make_room(outline, index, before);
    outline->index = index;
    outline->base = before;
    note_changes(outline);
    replace_findings(outline, NULL);
    if (!follows || has_grown || outline->indexes.groups.count != was.indexes.groups.count) {
        mt_outline_build(outline);
        return;
    }
    outline->row_count = was.row_count;
    outline->member_count = was.member_count;
    mt_outline_rebuild(outline, changed);
}

void mt_outline_free(mt_outline *outline)
{
    mt_indexes_free(&outline->indexes);
    mt_arena_free(&outline->list_arena);
    mt_arena_free(&outline->arena);
    *outline = (mt_outline){0};
}
