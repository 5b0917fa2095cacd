#include "tui/views/model/lanes.h"

#include "core/graph/query.h"

#include <stdlib.h>

enum {
    MARGIN_NODES = 2500, /* laid out beyond the window, so that lanes keep still as it scrolls */
    FOLD_ENDS = 128,     /* of a longer fold, only this many nodes at each end are asked for their edges */
    MOST_READERS = 64,   /* a value with more has a far one */
};

typedef struct {
    uint32_t from, to; /* counted from the first row laid out */
} edge;

typedef struct {
    mt_arena *arena;
    const mt_outline *outline;
    mt_edge_lanes *lanes;
    MT_LIST(edge) edges;
    uint32_t *last_reader; /* by row: the last that it has an edge to so far, or 0 */
} layout;

static uint32_t input_row(const mt_outline *outline, mt_value_id value, uint32_t reader)
{
    for (uint32_t row = reader > MT_LONGEST_EDGE ? reader - MT_LONGEST_EDGE : 0; row < reader; row++) {
        if (outline->rows[row].kind != MT_ROW_INPUT)
            break;
        if (outline->rows[row].id == value && !outline->rows[row].is_family)
            return row;
    }
    return MT_NO_ROW;
}

static void add_edge(layout *work, const mt_value *value, uint32_t reader)
{
    value = mt_outline_source(work->outline, value);
    if (!value || (!value->producer && (!value->is_input || value->is_initializer)))
        return;
    const mt_outline *outline = work->outline;
    mt_edge_lanes *lanes = work->lanes;
    uint32_t row =
        value->producer ? mt_outline_row_of(outline, value->producer) : input_row(outline, value->id, reader);
    bool hidden = row == MT_NO_ROW && value->producer && (value->scope == outline->scope || value->tensor);
    if (row == reader || hidden)
        return;
    uint32_t from = row - lanes->first, to = reader - lanes->first;
    if (row > reader || row < lanes->first || reader - row > MT_LONGEST_EDGE) {
        lanes->rows[to].far_input = true;
    } else if (work->last_reader[from] != to) {
        work->last_reader[from] = to;
        lanes->rows[from].dtype = (uint8_t)mt_type_leaf(value->type);
        MT_PUSH(work->arena, work->edges, (edge){from, to});
    }
}

/* Recurses through quantisers that have no row, `steps` deep at most. */
static bool has_far_reader(const mt_outline *outline, const mt_value *value, uint32_t row, int steps)
{
    if (!value)
        return false;
    if (value->use_count > MOST_READERS)
        return true;
    for (size_t i = 0; i < value->use_count; i++) {
        const mt_graph *graph = outline->index->graph;
        mt_node_id id = value->uses[i].node;
        if (steps && value->uses[i].slot == 0 && mt_outline_passes_over(outline, id) &&
            has_far_reader(outline, mt_node_output(graph, mt_graph_node(graph, id), 0), row, steps - 1))
            return true;
        uint32_t reader = mt_outline_row_of(outline, id);
        if (reader != MT_NO_ROW && (reader < row || reader - row > MT_LONGEST_EDGE))
            return true;
    }
    return value->output_count &&
           outline->row_count - row >
               MT_LONGEST_EDGE + mt_graph_scope(outline->index->graph, outline->scope)->output_count;
}

static void add_node_edges(layout *work, const mt_node *node, uint32_t row)
{
    const mt_graph *graph = work->outline->index->graph;
    mt_lane_row *lane_row = &work->lanes->rows[row - work->lanes->first];
    for (size_t slot = 0; slot < node->input_count; slot++)
        add_edge(work, mt_node_input(graph, node, slot), row);
    mt_id_list captures = {0};
    if (node->body_count)
        mt_node_captures(work->arena, graph, node, &captures);
    for (size_t i = 0; i < captures.count; i++)
        add_edge(work, mt_graph_value(graph, captures.items[i]), row);
    for (size_t slot = 0; slot < node->output_count; slot++)
        lane_row->far_reader |=
            has_far_reader(work->outline, mt_node_output(graph, node, slot), row, MT_MOST_PASSED_OVER);
}

static void add_row_edges(layout *work, uint32_t index)
{
    const mt_outline *outline = work->outline;
    const mt_graph *graph = outline->index->graph;
    mt_row row = outline->rows[index];
    mt_lane_row *lane_row = &work->lanes->rows[index - work->lanes->first];
    if (row.kind == MT_ROW_INPUT || row.kind == MT_ROW_OUTPUT) {
        const mt_value *value = mt_graph_value(graph, row.id);
        lane_row->dtype = (uint8_t)mt_type_leaf(value->type);
        if (row.kind == MT_ROW_OUTPUT && row.is_family)
            lane_row->far_input = true;
        else if (row.kind == MT_ROW_OUTPUT)
            add_edge(work, value, index);
        else
            lane_row->far_reader =
                row.is_family || has_far_reader(outline, value, index, MT_MOST_PASSED_OVER);
    }
    for (uint32_t i = 0; i < row.count; i++) {
        if (i == FOLD_ENDS && row.count > 2 * FOLD_ENDS)
            i = row.count - FOLD_ENDS;
        mt_node_id id = outline->members[row.first + i];
        lane_row->dtype = mt_outline_entry(outline, id)->dtype;
        if (mt_index_has(outline->index, id))
            add_node_edges(work, mt_graph_node(graph, id), index);
    }
}

static int shortest_first(const void *a, const void *b)
{
    const edge *left = a, *right = b;
    int longer = (int)(left->to - left->from) - (int)(right->to - right->from);
    return longer ? longer : (int)left->to - (int)right->to;
}

/* Leaves in last_reader how far each row's lane runs. One lane stays free for the nodes themselves. */
static void grant_lanes(layout *work)
{
    mt_edge_lanes *lanes = work->lanes;
    uint8_t *passing = MT_NEW_ARRAY(work->arena, uint8_t, lanes->count);
    for (uint32_t row = 0; row < lanes->count; row++)
        work->last_reader[row] = row;
    if (work->edges.count)
        qsort(work->edges.items, work->edges.count, sizeof(edge), shortest_first);
    for (size_t i = 0; i < work->edges.count; i++) {
        edge wanted = work->edges.items[i];
        uint32_t end = work->last_reader[wanted.from];
        uint32_t start = end + (end == wanted.from), row = start;
        while (row < wanted.to && passing[row] + 1u < lanes->limit)
            row++;
        if (row < wanted.to) {
            lanes->rows[wanted.from].far_reader = lanes->rows[wanted.to].far_input = true;
            continue;
        }
        for (row = start; row < wanted.to; row++)
            passing[row]++;
        work->last_reader[wanted.from] = wanted.to;
    }
}

/* The node carries on the leftmost lane that ends in it. Otherwise it avoids the place of the node above,
 * where it would look joined to that. */
static unsigned choose_lane(const mt_lane_row *row, unsigned limit, unsigned above)
{
    if (row->ends)
        return (unsigned)__builtin_ctz(row->ends);
    for (unsigned lane = 0; lane < limit; lane++)
        if (row->source[lane] == MT_NO_ROW && lane != above)
            return lane;
    return above;
}

static void assign_lanes(layout *work)
{
    mt_edge_lanes *lanes = work->lanes;
    uint32_t source[MT_MOST_LANES];
    for (unsigned lane = 0; lane < MT_MOST_LANES; lane++)
        source[lane] = MT_NO_ROW;
    unsigned above = MT_MOST_LANES;
    for (uint32_t index = 0; index < lanes->count; index++) {
        mt_lane_row *row = &lanes->rows[index];
        for (unsigned lane = 0; lane < MT_MOST_LANES; lane++) {
            row->source[lane] = source[lane];
            if (source[lane] != MT_NO_ROW && work->last_reader[source[lane] - lanes->first] == index) {
                row->ends |= (uint16_t)(1u << lane);
                source[lane] = MT_NO_ROW;
            }
        }
        mt_row_kind kind = work->outline->rows[lanes->first + index].kind;
        above = choose_lane(row, lanes->limit, kind == MT_ROW_INPUT ? MT_MOST_LANES : above);
        row->lane = (uint8_t)above;
        if (work->last_reader[index] > index)
            source[above] = lanes->first + index;
        if (above >= lanes->width && kind != MT_ROW_BODY)
            lanes->width = above + 1;
    }
    for (size_t i = 0; i < work->edges.count; i++) {
        edge granted = work->edges.items[i];
        if (granted.to <= work->last_reader[granted.from])
            lanes->rows[granted.to].reads |= (uint16_t)(1u << lanes->rows[granted.from].lane);
    }
}

static uint32_t row_cost(mt_row row)
{
    return row.count > 2 * FOLD_ENDS ? 2 * FOLD_ENDS : row.count + !row.count;
}

void mt_lanes_cover(mt_edge_lanes *lanes, const mt_outline *outline, uint32_t first, uint32_t count,
                    unsigned limit)
{
    limit = limit < 1 ? 1 : limit > MT_MOST_LANES ? MT_MOST_LANES : limit;
    uint32_t end = first + count + MT_LONGEST_EDGE;
    end = end < outline->row_count ? end : outline->row_count;
    first = first > MT_LONGEST_EDGE ? first - MT_LONGEST_EDGE : 0;
    if (lanes->version == outline->version && lanes->limit == limit && lanes->first <= first &&
        end <= lanes->first + lanes->count)
        return;
    for (uint32_t cost = 0; first > 0 && cost < MARGIN_NODES;)
        cost += row_cost(outline->rows[--first]);
    for (uint32_t cost = 0; end < outline->row_count && cost < MARGIN_NODES;)
        cost += row_cost(outline->rows[end++]);

    mt_arena_free(&lanes->arena);
    *lanes = (mt_edge_lanes){.first = first, .count = end - first, .limit = limit, .width = 1};
    lanes->rows = MT_NEW_ARRAY(&lanes->arena, mt_lane_row, lanes->count + 1);
    mt_scratch scratch;
    layout work = {.arena = mt_scratch_open(&scratch), .outline = outline, .lanes = lanes};
    work.last_reader = MT_NEW_ARRAY(work.arena, uint32_t, lanes->count + 1);
    for (uint32_t row = first; row < end; row++)
        add_row_edges(&work, row);
    grant_lanes(&work);
    assign_lanes(&work);
    mt_scratch_close(&scratch);
    lanes->version = outline->version;
}

const mt_lane_row *mt_lanes_row(const mt_edge_lanes *lanes, uint32_t row)
{
    return &lanes->rows[row - lanes->first];
}

/* ---- Glyphs */

enum { LEFT = 1, RIGHT = 2, DOWN = 4 };

static const char *const from_above[2][8] = {
    {"╵", "╯", "╰", "┴", "│", "┤", "├", "┼"},
    {"╹", "┛", "┗", "┻", "┃", "┫", "┣", "╋"},
};

/* Whether the lane, on reaching `row`, is part of an edge to or from the selected row. */
static bool lane_is_lit(const mt_edge_lanes *lanes, uint32_t row, unsigned lane, uint32_t selected)
{
    uint32_t source = mt_lanes_row(lanes, row)->source[lane];
    if (source == MT_NO_ROW || selected - lanes->first >= lanes->count)
        return false;
    const mt_lane_row *chosen = mt_lanes_row(lanes, selected);
    return source == selected ||
           (row <= selected && chosen->source[lane] == source && (chosen->reads >> lane & 1));
}

static void draw_joins(const mt_edge_lanes *lanes, uint32_t index, uint32_t selected, mt_lane_cell *cells)
{
    const mt_lane_row *row = mt_lanes_row(lanes, index);
    for (unsigned lane = 0; lane < lanes->width; lane++) {
        if (!(row->reads >> lane & 1))
            continue;
        bool lit = index == selected || row->source[lane] == selected;
        unsigned low = lane < row->lane ? lane : row->lane, high = lane + row->lane - low;
        for (unsigned cell = 2 * low + 1; cell < 2 * high; cell++)
            if (!cells[cell].lit)
                cells[cell] =
                    (mt_lane_cell){lit ? "━" : "─", mt_lanes_row(lanes, row->source[lane])->dtype, lit};
    }
}

void mt_lanes_draw(const mt_edge_lanes *lanes, uint32_t index, uint32_t selected, const char *node,
                   mt_lane_cell *cells)
{
    const mt_lane_row *row = mt_lanes_row(lanes, index);
    for (unsigned cell = 0; cell < 2 * lanes->width; cell++)
        cells[cell] = (mt_lane_cell){.glyph = " "};
    draw_joins(lanes, index, selected, cells);
    for (size_t lane = 0; lane < lanes->width; lane++) {
        if (row->source[lane] == MT_NO_ROW)
            continue;
        unsigned arms = row->ends >> lane & 1 ? 0 : DOWN;
        if (row->reads >> lane & 1) { /* a lane that is only crossed stays a plain line */
            arms |= lane > 0 && *cells[2 * lane - 1].glyph != ' ' ? LEFT : 0;
            arms |= *cells[2 * lane + 1].glyph != ' ' ? RIGHT : 0;
        }
        bool lit = lane_is_lit(lanes, index, (unsigned)lane, selected);
        cells[2 * lane] =
            (mt_lane_cell){from_above[lit][arms], mt_lanes_row(lanes, row->source[lane])->dtype, lit};
    }
    if (node)
        cells[(size_t)2 * row->lane] = (mt_lane_cell){node, row->dtype, index == selected};
}
