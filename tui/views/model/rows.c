/* Listing an outline's rows: all of them, or those around an edit. */
#include "tui/views/model/outline.h"

#include <string.h>

enum { SHORTEST_RUN = 4 };

static void find_outermost_folds(mt_outline *outline)
{
    const mt_module *groups = outline->indexes.groups.items;
    uint32_t *folded_in = outline->folded_in;
    size_t count = outline->indexes.groups.count;
    count = count < outline->group_capacity ? count : outline->group_capacity;
    memset(folded_in, 0, count * sizeof *folded_in);
    outline->has_folds = false;
    if (outline->filter.count)
        return;
    if (outline->peeking && mt_outline_node(outline, outline->revealed, NULL))
        for (uint32_t id = mt_outline_entry(outline, outline->revealed)->group; id; id = groups[id].parent)
            folded_in[id] = UINT32_MAX;
    for (uint32_t id = 1; id < count; id++) {
        bool deep = outline->fold_depth && groups[id].depth >= outline->fold_depth;
        bool closed = outline->folds[id] == MT_FOLD_BY_DEPTH ? deep : outline->folds[id] == MT_FOLD_CLOSED;
        uint32_t outer = folded_in[groups[id].parent];
        folded_in[id] = outer ? outer : closed && !folded_in[id] ? id : 0;
        outline->has_folds |= folded_in[id] != 0;
    }
}

static bool is_shown(mt_outline *outline, mt_node_id id, const mt_entry *entry)
{
    const mt_badge *badge = &outline->badges[id];
    if (id == outline->revealed)
        return true;
    if (outline->filter.count)
        return !badge->filtered_out;
    if (!entry->plumbing || outline->show_plumbing)
        return true;
    bool stands_out = badge->findings[MT_ERROR] || badge->findings[MT_WARNING] || badge->marked ||
                      badge->change == MT_REMOVED || (badge->change && entry->quantiser);
    outline->badges_add_rows |= stands_out;
    return stands_out;
}

/* A place between two rows. */
typedef struct {
    uint32_t row, member;
} place;

typedef struct {
    mt_outline *outline;
    place at;
    uint32_t removed, listed;
    bool only_counts;
} listing;

static void add_row(listing *list, mt_row_kind kind, uint32_t id)
{
    if (!list->only_counts)
        list->outline->rows[list->at.row] =
            (mt_row){.kind = (uint8_t)kind, .id = id, .first = list->at.member, .count = kind == MT_ROW_NODE};
    list->at.row++;
}

static void add_node_row(listing *list, mt_node_id id, const mt_entry *entry)
{
    mt_outline *outline = list->outline;
    if (!list->only_counts) {
        outline->row_of[id] = list->at.row;
        outline->members[list->at.member] = id;
    }
    add_row(list, MT_ROW_NODE, id);
    list->at.member++;
    const mt_node *node = entry->has_bodies ? mt_graph_node(outline->index->graph, id) : NULL;
    for (size_t i = 0; node && i < node->body_count; i++)
        add_row(list, MT_ROW_BODY, node->bodies[i]);
}

/* Where there are folds, rows wait until every node is counted (add_folded_rows). */
static void add_node(listing *list, mt_node_id id, const mt_entry *entry)
{
    mt_outline *outline = list->outline;
    uint32_t group = outline->folded_in[entry->group];
    if (!(group && entry->quantiser) && !is_shown(outline, id, entry))
        return;
    if (!outline->has_folds) {
        add_node_row(list, id, entry);
        return;
    }
    outline->listed[list->listed++] = id;
    outline->tallies[group].size++;
    outline->tallies[group].solid += !entry->quantiser;
}

/* ---- Folds */

static bool may_run(const mt_outline *outline, mt_node_id id, const mt_entry *entry)
{
    bool is_peeked_at = outline->peeking && mt_outline_node(outline, outline->revealed, NULL) &&
                        mt_outline_entry(outline, outline->revealed)->group == entry->group;
    return outline->fold_depth && outline->fold_depth <= outline->run_depth && !entry->has_bodies &&
           outline->indexes.groups.items[entry->group].depth < outline->fold_depth &&
           !outline->runs_open[entry->group] && !is_peeked_at && mt_index_has(outline->index, id);
}

/* Folds the last `length` rows, which are nodes of one group, if they are enough. */
static void end_run(listing *list, uint32_t length, uint32_t group)
{
    if (length < SHORTEST_RUN)
        return;
    mt_outline *outline = list->outline;
    list->at.row -= length;
    mt_row *row = &outline->rows[list->at.row];
    *row = (mt_row){.kind = MT_ROW_FOLD, .is_run = true, .id = group, .first = row->first, .count = length};
    for (uint32_t i = 0; i < length; i++)
        outline->row_of[outline->members[row->first + i]] = list->at.row;
    list->at.row++;
}

/* A closed group is one row, where its middle node is, whatever lies between its nodes. A fold of one stays a
 * node. */
static void add_folded_rows(listing *list)
{
    mt_outline *outline = list->outline;
    uint32_t run = 0, run_group = 0;
    outline->tallies[0] = (mt_group_tally){0};
    for (uint32_t i = 0; i < list->listed; i++) {
        mt_node_id id = outline->listed[i];
        const mt_entry *entry = mt_outline_entry(outline, id);
        uint32_t group = outline->folded_in[entry->group];
        mt_group_tally *tally = &outline->tallies[group];
        bool folds = tally->solid > 1;
        if (folds ? entry->quantiser || tally->seen++ != tally->solid / 2 : !is_shown(outline, id, entry))
            continue;
        bool runs = !folds && may_run(outline, id, entry);
        if (!runs || entry->group != run_group) {
            end_run(list, run, run_group);
            run = 0;
        }
        run += runs;
        run_group = entry->group;
        if (folds) {
            tally->row = list->at.row;
            add_row(list, MT_ROW_FOLD, group);
            list->at.member += tally->size;
        } else {
            add_node_row(list, id, entry);
        }
    }
    end_run(list, run, run_group);
}

static void fill_folds(const listing *list)
{
    mt_outline *outline = list->outline;
    for (uint32_t i = 0; i < list->listed; i++) {
        mt_node_id id = outline->listed[i];
        const mt_group_tally *tally =
            &outline->tallies[outline->folded_in[mt_outline_entry(outline, id)->group]];
        if (tally->solid > 1) {
            mt_row *row = &outline->rows[tally->row];
            outline->members[row->first + row->count++] = id;
            outline->row_of[id] = tally->row;
        }
    }
}

/* ---- A whole scope */

static void add_removed(listing *list, mt_node_id id)
{
    const mt_outline *outline = list->outline;
    for (; id && !mt_index_has(outline->index, id); id = outline->base->entries[id].next, list->removed++)
        add_node(list, id, &outline->base->entries[id]);
}

/* From `first` up to, but without, `end`. */
static void add_nodes(listing *list, mt_node_id first, mt_node_id end)
{
    const mt_index *base = list->outline->base;
    const mt_entry *entries = list->outline->index->entries;
    for (mt_node_id id = first; id != end; id = entries[id].next) {
        add_node(list, id, &entries[id]);
        if (base && mt_index_has(base, id))
            add_removed(list, base->entries[id].next);
    }
}

static bool family_is_open(const mt_outline *outline, mt_row_kind kind, const mt_value *port)
{
    const mt_graph *graph = outline->index->graph;
    mt_id_list open = outline->open_families[kind == MT_ROW_OUTPUT];
    for (size_t i = 0; i < open.count; i++)
        if (mt_same_family(port, mt_graph_value(graph, open.items[i])))
            return true;
    return outline->peeking && outline->spot.kind == kind &&
           mt_same_family(port, mt_graph_value(graph, outline->spot.id));
}

static void add_ports(listing *list, const mt_scope *scope, mt_row_kind kind)
{
    mt_outline *outline = list->outline;
    if (outline->filter.count)
        return;
    mt_scratch scratch;
    mt_arena *arena = mt_scratch_open(&scratch);
    mt_port_values ports = mt_ports_of(arena, outline->index->graph, scope, kind == MT_ROW_OUTPUT);
    const uint32_t *sizes = mt_family_sizes(arena, ports);
    for (size_t i = 0; i < ports.count; i++) {
        bool alone = sizes[i] == 1 || family_is_open(outline, kind, ports.items[i]);
        if (!alone && !sizes[i])
            continue;
        add_row(list, kind, ports.items[i]->id);
        if (!list->only_counts)
            outline->rows[list->at.row - 1].is_family = !alone;
    }
    mt_scratch_close(&scratch);
}

static void place_cursor(mt_outline *outline)
{
    uint32_t row = mt_outline_find(outline, outline->spot);
    const mt_value *anchor = mt_graph_value(outline->index->graph, outline->anchor);
    if (row == MT_NO_ROW && anchor)
        row = mt_outline_row_of(outline, anchor->producer);
    const mt_node *hidden =
        outline->spot.kind == MT_ROW_NODE ? mt_outline_node(outline, outline->spot.id, NULL) : NULL;
    for (mt_node_id id = hidden ? hidden->id : MT_NONE; row == MT_NO_ROW && id;
         id = mt_outline_entry(outline, id)->next)
        row = outline->row_of[id];
    if (row != MT_NO_ROW)
        outline->cursor = row;
    else if (outline->cursor >= outline->row_count)
        outline->cursor = outline->row_count ? outline->row_count - 1 : 0;
}

static void finish(listing *list, const mt_scope *scope)
{
    mt_outline *outline = list->outline;
    add_ports(list, scope, MT_ROW_OUTPUT);
    outline->row_count = list->at.row;
    outline->member_count = list->at.member;
    outline->hidden_count = scope->node_count + list->removed - outline->member_count;
    outline->version++;
    place_cursor(outline);
}

void mt_outline_build(mt_outline *outline)
{
    const mt_graph *graph = outline->index->graph;
    if (!mt_graph_scope(graph, outline->scope))
        outline->scope = MT_MAIN;
    const mt_scope *scope = mt_graph_scope(graph, outline->scope);
    const mt_scope *before = outline->base ? mt_graph_scope(outline->base->graph, scope->id) : NULL;
    find_outermost_folds(outline);
    memset(outline->row_of, 0xff, outline->node_capacity * sizeof *outline->row_of);
    memset(outline->tallies, 0, outline->group_capacity * sizeof *outline->tallies);
    outline->badges_add_rows = false;

    listing list = {outline};
    add_ports(&list, scope, MT_ROW_INPUT);
    if (before)
        add_removed(&list, before->first);
    add_nodes(&list, scope->first, MT_NONE);
    add_folded_rows(&list);
    fill_folds(&list);
    finish(&list, scope);
}

/* ---- Around an edit */

/* Rows to list again, and the nodes that take their place. */
typedef struct {
    place from, to;
    mt_node_id first, end;
} stretch;

static uint32_t rows_of_kind(const mt_outline *outline, uint32_t row, mt_row_kind kind)
{
    uint32_t end = row;
    while (end < outline->row_count && outline->rows[end].kind == kind)
        end++;
    return end - row;
}

static place end_of_nodes(const mt_outline *outline)
{
    uint32_t row = outline->row_count;
    while (row && outline->rows[row - 1].kind == MT_ROW_OUTPUT)
        row--;
    return (place){row, outline->member_count};
}

/* From the nearest row on one side to that on the other. */
static stretch stretch_around(const mt_outline *outline, const mt_scope *scope, mt_number_span changed)
{
    const mt_index *index = outline->index;
    stretch part = {
        {rows_of_kind(outline, 0, MT_ROW_INPUT), 0}, end_of_nodes(outline), scope->first, MT_NONE};
    uint32_t row = MT_NO_ROW;
    for (uint32_t number = changed.first; row == MT_NO_ROW && number-- > 0;)
        row = outline->row_of[index->nodes[number]];
    if (row != MT_NO_ROW) {
        part.from = (place){row, outline->rows[row].first};
        part.first = outline->members[part.from.member];
    }
    row = MT_NO_ROW;
    for (uint32_t number = changed.end; row == MT_NO_ROW && number < index->count; number++)
        row = outline->row_of[index->nodes[number]];
    if (row != MT_NO_ROW) {
        part.to.row = row + 1 + rows_of_kind(outline, row + 1, MT_ROW_BODY);
        part.to.member = outline->rows[row].first + outline->rows[row].count;
        part.end = index->entries[outline->members[part.to.member - 1]].next;
    }
    return part;
}

/* Moves the rows of nodes from `from` on so that they begin at `to`, and gives their new end. Differences are
 * unsigned, and wrap round. */
static place move_rows(mt_outline *outline, place from, place to)
{
    place end = end_of_nodes(outline);
    uint32_t rows = end.row - from.row, members = end.member - from.member;
    uint32_t row_shift = to.row - from.row, member_shift = to.member - from.member;
    if (row_shift || member_shift) {
        mt_row *moved_rows = memmove(outline->rows + to.row, outline->rows + from.row, rows * sizeof(mt_row));
        const mt_node_id *moved_members = memmove(
            outline->members + to.member, outline->members + from.member, members * sizeof(mt_node_id));
        for (uint32_t i = 0; i < rows; i++)
            moved_rows[i].first += member_shift;
        for (uint32_t i = 0; i < members; i++)
            outline->row_of[moved_members[i]] += row_shift;
    }
    return (place){to.row + rows, to.member + members};
}

static bool has_as_many_inputs(mt_outline *outline, const mt_scope *scope)
{
    listing trial = {outline, .only_counts = true};
    add_ports(&trial, scope, MT_ROW_INPUT);
    return trial.at.row == rows_of_kind(outline, 0, MT_ROW_INPUT);
}

void mt_outline_rebuild(mt_outline *outline, mt_number_span changed)
{
    const mt_scope *scope = mt_graph_scope(outline->index->graph, outline->scope);
    if (!scope || outline->filter.count || outline->peeking || outline->badges_add_rows ||
        outline->has_folds || !has_as_many_inputs(outline, scope)) {
        mt_outline_build(outline);
        return;
    }
    stretch part = stretch_around(outline, scope, changed);
    for (uint32_t member = part.from.member; member < part.to.member; member++)
        outline->row_of[outline->members[member]] = MT_NO_ROW;
    listing trial = {outline, part.from, .only_counts = true};
    add_nodes(&trial, part.first, part.end);
    place end = move_rows(outline, part.to, trial.at);

    listing list = {outline};
    add_ports(&list, scope, MT_ROW_INPUT);
    list.at = part.from;
    add_nodes(&list, part.first, part.end);
    list.at = end;
    finish(&list, scope);
}
