/* Moving about an outline: the selection, folds, bodies, marks and edges. */
#include "tui/views/model/outline.h"

#include "core/graph/query.h"

#include <stdlib.h>
#include <string.h>

enum { LONG_SCOPE = 60, FIRST_LOOK_ROWS = 32, FEWEST_ROWS = 6, HOPELESS_ROWS = 2000 };

mt_spot mt_spot_of_node(const mt_outline *outline, mt_node_id id)
{
    const mt_node *node = mt_outline_node(outline, id, NULL);
    return node ? (mt_spot){MT_ROW_NODE, id, node->scope} : (mt_spot){0};
}

mt_spot mt_spot_of_value(const mt_outline *outline, mt_value_id id)
{
    const mt_value *value = mt_graph_value(outline->index->graph, id);
    if (!value && outline->base)
        value = mt_graph_value(outline->base->graph, id);
    if (!value)
        return (mt_spot){0};
    if (value->is_input && !value->is_initializer)
        return (mt_spot){MT_ROW_INPUT, id, value->scope};
    if (value->use_count && (value->tensor || !value->producer))
        return mt_spot_of_node(outline, value->uses[0].node);
    if (!value->producer && value->output_count)
        return (mt_spot){MT_ROW_OUTPUT, id, value->scope};
    return mt_spot_of_node(outline, value->producer);
}

static void choose(mt_outline *outline, mt_spot spot)
{
    const mt_node *node = spot.kind == MT_ROW_NODE ? mt_outline_node(outline, spot.id, NULL) : NULL;
    outline->spot = spot;
    outline->anchor = node && node->output_count ? node->outputs[0] : MT_NONE;
}

void mt_outline_select(mt_outline *outline, uint32_t index)
{
    if (index >= outline->row_count)
        return;
    mt_row row = outline->rows[index];
    outline->cursor = index;
    choose(outline, row.count ? mt_spot_of_node(outline, mt_outline_first_node(outline, row))
                              : (mt_spot){(mt_row_kind)row.kind, row.id, outline->scope});
}

static void open_groups_around(mt_outline *outline, mt_node_id node)
{
    const mt_module *groups = outline->indexes.groups.items;
    for (uint32_t id = mt_outline_entry(outline, node)->group; id; id = groups[id].parent)
        outline->folds[id] = MT_FOLD_OPEN;
    outline->runs_open[mt_outline_entry(outline, node)->group] = true;
}

static void open_family(mt_outline *outline, mt_row row)
{
    MT_PUSH(&outline->list_arena, outline->open_families[row.kind == MT_ROW_OUTPUT], row.id);
}

static bool close_family(mt_outline *outline, mt_row row)
{
    const mt_graph *graph = outline->index->graph;
    mt_id_list *open = &outline->open_families[row.kind == MT_ROW_OUTPUT];
    size_t count = open->count;
    for (size_t i = count; i-- > 0;)
        if (mt_same_family(mt_graph_value(graph, row.id), mt_graph_value(graph, open->items[i])))
            open->items[i] = open->items[--open->count];
    outline->peeking = false;
    mt_outline_build(outline);
    return open->count < count;
}

bool mt_outline_go(mt_outline *outline, mt_spot spot, bool peek)
{
    if (spot.kind == MT_ROW_NODE)
        spot = mt_spot_of_node(outline, spot.id);
    if (!spot.kind || !mt_graph_scope(outline->index->graph, spot.scope))
        return false;
    choose(outline, spot);
    uint32_t row = mt_outline_find(outline, spot);
    if (row != MT_NO_ROW && outline->rows[row].kind != MT_ROW_FOLD && !outline->rows[row].is_family &&
        !outline->peeking) {
        outline->cursor = row;
        return true;
    }
    outline->scope = spot.scope;
    outline->revealed = spot.kind == MT_ROW_NODE ? spot.id : MT_NONE;
    outline->peeking = peek;
    if (outline->revealed && !peek)
        open_groups_around(outline, outline->revealed);
    mt_outline_build(outline);
    if (mt_outline_selected(outline).is_family)
        mt_outline_open(outline);
    return true;
}

void mt_outline_return(mt_outline *outline, mt_spot spot)
{
    choose(outline, spot);
    outline->scope = spot.scope;
    outline->revealed = spot.kind == MT_ROW_NODE ? spot.id : MT_NONE;
    outline->peeking = false;
    mt_outline_build(outline);
}

static bool enter(mt_outline *outline, mt_scope_id scope)
{
    if (!mt_graph_scope(outline->index->graph, scope))
        return false;
    outline->scope = scope;
    choose(outline, (mt_spot){0});
    mt_outline_build(outline);
    mt_outline_select(outline, 0);
    return true;
}

bool mt_outline_open(mt_outline *outline)
{
    mt_row row = mt_outline_selected(outline);
    if (row.kind == MT_ROW_BODY)
        return enter(outline, row.id);
    if (row.is_family) {
        open_family(outline, row);
        mt_outline_build(outline);
        return true;
    }
    if (row.kind == MT_ROW_FOLD) {
        const mt_module *groups = outline->indexes.groups.items;
        /* A scope with one scope in it would open to the same row. */
        for (mt_row now = row; now.kind == MT_ROW_FOLD && now.count == row.count;) {
            for (uint32_t id = now.id; id; id = groups[id].parent)
                outline->folds[id] = MT_FOLD_OPEN;
            outline->runs_open[now.id] = true;
            mt_outline_build(outline);
            now = mt_outline_selected(outline);
        }
        return true;
    }
    const mt_node *node = row.kind == MT_ROW_NODE ? mt_outline_node(outline, row.id, NULL) : NULL;
    if (node && node->callee) {
        MT_PUSH(&outline->list_arena, outline->callers, node->id);
        return enter(outline, node->callee);
    }
    return node && node->body_count && enter(outline, node->bodies[0]);
}

static mt_node_id caller_of(mt_outline *outline, mt_scope_id function)
{
    const mt_graph *graph = outline->index->graph;
    while (outline->callers.count) {
        const mt_node *call = mt_graph_node(graph, outline->callers.items[--outline->callers.count]);
        if (call && call->callee == function)
            return call->id;
    }
    MT_EACH_NODE (node, graph)
        if (node->callee == function && node->scope != function)
            return node->id;
    return MT_NONE;
}

bool mt_outline_leave(mt_outline *outline)
{
    const mt_scope *scope = mt_graph_scope(outline->index->graph, outline->scope);
    if (scope->kind == MT_SCOPE_MAIN)
        return false;
    if (scope->kind == MT_SCOPE_BODY)
        return mt_outline_go(outline, (mt_spot){MT_ROW_BODY, scope->id, scope->parent}, false);
    return mt_outline_go(outline, mt_spot_of_node(outline, caller_of(outline, scope->id)), false) ||
           enter(outline, MT_MAIN);
}

/* The innermost of `group` and those around it that has a node outside the row. A parent's number is lower.
 */
static uint32_t group_with_more(const mt_outline *outline, mt_row row, uint32_t group)
{
    const mt_module *groups = outline->indexes.groups.items;
    uint32_t best = 0;
    for (uint32_t i = row.count; i < outline->member_count && best != group; i++) {
        const mt_entry *entry =
            mt_outline_entry(outline, outline->members[(row.first + i) % outline->member_count]);
        uint32_t own = group, other = entry->quantiser ? 0 : entry->group;
        while (own != other && own > best && other > best) {
            uint32_t *inner = own > other ? &own : &other;
            *inner = groups[*inner].parent;
        }
        best = own == other && own > best ? own : best;
    }
    return best;
}

bool mt_outline_fold(mt_outline *outline)
{
    mt_row row = mt_outline_selected(outline);
    if (row.kind == MT_ROW_INPUT || row.kind == MT_ROW_OUTPUT)
        return close_family(outline, row);
    if (!row.count || outline->filter.count)
        return false;
    uint32_t id = group_with_more(
        outline, row, row.kind == MT_ROW_FOLD ? row.id : mt_outline_entry(outline, row.id)->group);
    if (!id)
        return false;
    outline->folds[id] = MT_FOLD_CLOSED;
    outline->peeking = false;
    mt_outline_build(outline);
    return true;
}

static uint32_t deepest_group(const mt_outline *outline)
{
    uint32_t deepest = 0;
    for (size_t id = 0; id < outline->indexes.groups.count; id++)
        if (outline->indexes.groups.items[id].depth > deepest)
            deepest = outline->indexes.groups.items[id].depth;
    return deepest;
}

bool mt_outline_fold_all(mt_outline *outline, bool more)
{
    uint32_t rows = outline->row_count, open = deepest_group(outline) + 1;
    uint32_t depth = outline->fold_depth ? outline->fold_depth : open;
    memset(outline->folds, MT_FOLD_BY_DEPTH, outline->group_capacity);
    memset(outline->runs_open, false, outline->group_capacity);
    outline->peeking = false;
    do {
        depth = more ? depth - (depth > 1) : depth + (depth < open);
        outline->fold_depth = depth < open ? depth : 0;
        mt_outline_build(outline);
    } while (outline->row_count == rows && depth > 1 && depth < open);
    return outline->row_count != rows;
}

void mt_outline_fold_to_fit(mt_outline *outline)
{
    if (outline->row_count <= LONG_SCOPE)
        return;
    uint32_t ports = outline->row_count - outline->member_count;
    outline->run_depth = UINT32_MAX;
    while (outline->row_count - ports > FIRST_LOOK_ROWS && mt_outline_fold_all(outline, true)) {
        if (outline->row_count - ports < FEWEST_ROWS) {
            mt_outline_fold_all(outline, false);
            break;
        }
    }
    if (outline->fold_depth && outline->row_count - ports > HOPELESS_ROWS) {
        outline->fold_depth = 0;
        mt_outline_build(outline);
    }
    outline->run_depth = outline->fold_depth;
}

void mt_outline_mark(mt_outline *outline, mt_row row, bool marked)
{
    for (uint32_t i = row.first; i < row.first + row.count; i++) {
        mt_badge *badge = &outline->badges[outline->members[i]];
        outline->mark_count += (uint32_t)(marked - badge->marked);
        badge->marked = marked;
    }
}

void mt_outline_clear_marks(mt_outline *outline)
{
    for (size_t id = 0; outline->mark_count && id < outline->node_capacity; id++)
        outline->badges[id].marked = false;
    outline->mark_count = 0;
}

mt_id_list mt_outline_marks(mt_arena *arena, const mt_outline *outline)
{
    mt_id_list marks = {0};
    const mt_index *index = outline->base ? outline->base : outline->index;
    for (size_t i = 0; outline->mark_count && i < index->count; i++)
        if (outline->badges[index->nodes[i]].marked)
            MT_PUSH(arena, marks, index->nodes[i]);
    return marks;
}

/* ---- Edges */

typedef struct {
    mt_arena *arena;
    const mt_outline *outline;
    bool *row_seen, *node_seen;
    mt_spots shown, hidden;
} edge_walk;

static edge_walk begin_walk(mt_arena *arena, const mt_outline *outline)
{
    edge_walk walk = {arena, outline, MT_NEW_ARRAY(arena, bool, outline->row_count + 1),
                      MT_NEW_ARRAY(arena, bool, outline->node_capacity)};
    walk.row_seen[outline->cursor] = true;
    return walk;
}

static void reach(edge_walk *walk, mt_spot spot)
{
    if (!spot.kind)
        return;
    uint32_t row = mt_outline_find(walk->outline, spot);
    bool is_node = spot.kind == MT_ROW_NODE;
    bool *seen = row != MT_NO_ROW ? &walk->row_seen[row] : is_node ? &walk->node_seen[spot.id] : NULL;
    if (seen && *seen)
        return;
    if (seen)
        *seen = true;
    if (row == MT_NO_ROW && is_node && mt_outline_entry(walk->outline, spot.id)->plumbing)
        MT_PUSH(walk->arena, walk->hidden, spot);
    else
        MT_PUSH(walk->arena, walk->shown, spot);
}

/* The plumbing of a whole fold is of no interest; that of one node may be. */
static mt_spots end_walk(edge_walk *walk)
{
    for (size_t i = 0; i < walk->hidden.count && mt_outline_selected(walk->outline).kind != MT_ROW_FOLD; i++)
        MT_PUSH(walk->arena, walk->shown, walk->hidden.items[i]);
    return walk->shown;
}

static void reach_producer(edge_walk *walk, const mt_value *value)
{
    if (value && mt_outline_passes_over(walk->outline, value->producer)) {
        reach(walk, mt_spot_of_node(walk->outline, value->producer));
        value = mt_outline_source(walk->outline, value);
    }
    if (value && value->producer)
        reach(walk, mt_spot_of_node(walk->outline, value->producer));
    else if (value && value->is_input && !value->is_initializer)
        reach(walk, (mt_spot){MT_ROW_INPUT, value->id, value->scope});
}

static void reach_producers(edge_walk *walk, const mt_graph *graph, const mt_node *node)
{
    for (size_t slot = 0; slot < node->input_count; slot++)
        reach_producer(walk, mt_node_input(graph, node, slot));
    mt_id_list captures = {0};
    if (node->body_count)
        mt_node_captures(walk->arena, graph, node, &captures);
    for (size_t i = 0; i < captures.count; i++)
        reach_producer(walk, mt_graph_value(graph, captures.items[i]));
}

static int rising(const void *a, const void *b)
{
    uint64_t left = *(const uint64_t *)a, right = *(const uint64_t *)b;
    return (left > right) - (left < right);
}

/* Recurses through quantisers that have no row, `steps` deep at most. */
static void reach_readers(edge_walk *walk, const mt_value *value, int steps)
{
    if (!value)
        return;
    const mt_index *index = walk->outline->index;
    uint64_t *readers = MT_NEW_ARRAY(walk->arena, uint64_t, value->use_count + 1); /* number, then id */
    for (size_t i = 0; i < value->use_count; i++) {
        mt_node_id id = value->uses[i].node;
        readers[i] = (uint64_t)(mt_index_has(index, id) ? index->numbers[id] : 0) << 32 | id;
    }
    qsort(readers, value->use_count, sizeof *readers, rising);
    for (size_t i = 0; i < value->use_count; i++) {
        mt_node_id id = (mt_node_id)readers[i];
        bool goes_on = steps && mt_outline_passes_over(walk->outline, id) && !walk->node_seen[id];
        reach(walk, mt_spot_of_node(walk->outline, id));
        if (goes_on)
            reach_readers(walk, mt_node_output(index->graph, mt_graph_node(index->graph, id), 0), steps - 1);
    }
    if (value->output_count)
        reach(walk, (mt_spot){MT_ROW_OUTPUT, value->id, value->scope});
}

static mt_spots walk_edges(mt_arena *arena, const mt_outline *outline, bool upstream)
{
    edge_walk walk = begin_walk(arena, outline);
    mt_row row = mt_outline_selected(outline);
    mt_port_values ports = {0};
    if (row.kind == (upstream ? MT_ROW_OUTPUT : MT_ROW_INPUT))
        ports = mt_outline_ports(arena, outline, row);
    for (size_t i = 0; i < ports.count; i++) {
        if (upstream)
            reach_producer(&walk, ports.items[i]);
        else
            reach_readers(&walk, ports.items[i], MT_MOST_PASSED_OVER);
    }
    for (uint32_t i = row.first; i < row.first + row.count; i++) {
        const mt_graph *graph;
        const mt_node *node = mt_outline_node(outline, outline->members[i], &graph);
        if (upstream)
            reach_producers(&walk, graph, node);
        for (size_t slot = 0; !upstream && slot < node->output_count; slot++)
            reach_readers(&walk, mt_node_output(graph, node, slot), MT_MOST_PASSED_OVER);
    }
    return end_walk(&walk);
}

mt_spots mt_outline_producers(mt_arena *arena, const mt_outline *outline)
{
    return walk_edges(arena, outline, true);
}

mt_spots mt_outline_consumers(mt_arena *arena, const mt_outline *outline)
{
    return walk_edges(arena, outline, false);
}
