/* The whole model on one page: a strip of its types and findings, its ports, and counts by type. */
#include "core/graph/query.h"
#include "tui/views/widgets.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

enum { LABEL = 9, PORTS_SHOWN = 8, MOST_OPERATORS = 512 };

/* The nodes of one column of the strip. */
typedef struct {
    uint32_t by_dtype[MT_DTYPE_COUNT], count, findings[MT_NOTE + 1];
    bool selected;
} slice;

/* Constants and shape arithmetic are left out, unless they have a finding. */
static mt_id_list strip_nodes(mt_app *app)
{
    const mt_outline *outline = &app->display.outline;
    const mt_index *index = outline->index;
    mt_id_list nodes = {MT_NEW_ARRAY(&app->frame, uint32_t, index->count + 1)};
    for (uint32_t number = 0; number < index->count; number++) {
        mt_node_id id = index->nodes[number];
        const uint16_t *findings = outline->badges[id].findings;
        if (!index->entries[id].plumbing || findings[MT_ERROR] || findings[MT_WARNING])
            nodes.items[nodes.count++] = id;
    }
    return nodes;
}

/* With fewer nodes than columns a node fills several, and its signs go in the last. */
static slice *cut_slices(mt_app *app, size_t columns)
{
    const mt_outline *outline = &app->display.outline;
    mt_id_list nodes = strip_nodes(app);
    slice *slices = MT_NEW_ARRAY(&app->frame, slice, columns);
    for (size_t column = 0; column < columns && nodes.count; column++) {
        size_t from = column * nodes.count / columns, to = (column + 1) * nodes.count / columns;
        slice *part = &slices[column];
        for (size_t at = from; at < to || at == from; at++) {
            mt_node_id id = nodes.items[at];
            const mt_entry *entry = &outline->index->entries[id];
            part->count++;
            part->by_dtype[entry->dtype]++;
            part->selected |= at < to && outline->spot.kind == MT_ROW_NODE && outline->spot.id == id;
            for (mt_severity severity = MT_ERROR; severity <= MT_NOTE && at < to && !entry->has_bodies;
                 severity++)
                part->findings[severity] += outline->badges[id].findings[severity];
        }
    }
    return slices;
}

/* A line for each type, so that it reads without colour; a bar's height is the type's share there. */
static void put_strip(mt_app *app, mt_page *page)
{
    static const char *const heights[] = {"▁", "▂", "▃", "▄", "▅", "▆", "▇"};
    int columns = mt_clamp(page->box.width - LABEL - 1, 1, 400);
    const slice *slices = cut_slices(app, (size_t)columns);
    mt_page_heading(page, "The nodes from first to last");
    for (mt_dtype dtype = MT_UNKNOWN; dtype < MT_DTYPE_COUNT; dtype++) {
        bool occurs = false;
        for (int i = 0; i < columns; i++)
            occurs |= slices[i].by_dtype[dtype] > 0;
        if (!occurs)
            continue;
        mt_put_left(mt_page_line(page), LABEL, mt_dtype_style(dtype), mt_dtype_name(dtype));
        for (int i = 0; i < columns; i++) {
            uint64_t part = slices[i].by_dtype[dtype];
            mt_put(&page->pen, part ? mt_dtype_style(dtype) : MT_LINE,
                   part ? heights[part * (MT_COUNT(heights) - 1) / slices[i].count] : "·");
        }
    }
    mt_put_left(mt_page_line(page), LABEL, MT_DIM, "findings");
    for (int i = 0; i < columns; i++) {
        mt_severity worst = mt_worst_severity(slices[i].findings);
        mt_put(&page->pen, worst == MT_NOTE ? MT_LINE : mt_severity_style(worst), mt_severity_glyph(worst));
    }
    for (int i = 0; i < columns; i++)
        if (slices[i].selected) {
            bool fits = i + 12 < columns;
            mt_page_line(page)->x += LABEL + 1 + i - (fits ? 0 : 9);
            mt_put(&page->pen, MT_ACCENT, fits ? "↑ selected" : "selected ↑");
        }
}

static void put_ports(mt_app *app, mt_page *page, const char *title, const mt_port *ports, size_t count)
{
    size_t shown = 0;
    mt_page_heading(page, title);
    for (size_t i = 0; i < count; i++) {
        const mt_value *value = mt_graph_value(app->display.outline.index->graph, ports[i].value);
        if (!value || (value->is_initializer && value->is_input) || shown++ >= PORTS_SHOWN)
            continue;
        mt_pen type = mt_pen_column(mt_page_line(page), LABEL);
        mt_put_type(&app->frame, &type, value->type);
        mt_putf(&page->pen, MT_PLAIN, "%s ", value->name);
        mt_put(&page->pen, MT_DIM, mt_shape_text(&app->frame, value->type));
    }
    if (shown > PORTS_SHOWN)
        mt_putf(mt_page_line(page), MT_DIM, "and %zu more", shown - PORTS_SHOWN);
}

static void put_shares(mt_page *page, const mt_census *census, bool bytes)
{
    mt_page_heading(page, bytes ? "Weight bytes by type" : "Values by type");
    double total = (double)(bytes ? census->weight_bytes : census->values);
    for (mt_dtype dtype = MT_UNKNOWN; dtype < MT_DTYPE_COUNT; dtype++) {
        uint64_t part = bytes ? census->by_dtype[dtype].bytes : census->by_dtype[dtype].values;
        if (!part)
            continue;
        mt_pen *pen = mt_page_line(page);
        mt_put_left(pen, LABEL, mt_dtype_style(dtype), mt_dtype_name(dtype));
        mt_put_bar(pen, mt_clamp(mt_pen_room(pen) - 17, 4, 30), mt_dtype_style(dtype), (double)part / total);
        mt_put_right(pen, 5, MT_DIM, mt_percent_text((double)part / total).chars);
        if (bytes)
            mt_put(pen, MT_PLAIN, mt_bytes_text(part).chars);
        else
            mt_putf(pen, MT_PLAIN, "%" PRIu64, part);
    }
}

static void put_fits(mt_app *app, mt_page *page, const mt_graph *graph)
{
    size_t counts[MT_PROOF_COUNT] = {0}, total = 0;
    mt_page_heading(page, "Values that fit f16");
    const mt_bound_table *table = mt_app_bounds(app);
    bool is_measured = mt_app_measurement(app) != NULL;
    if (!table) {
        mt_put(mt_page_line(page), MT_DIM, "not worked out yet");
        return;
    }
    for (mt_value_id id = 0; id < table->limit; id++) {
        mt_proof fit =
            mt_proof_of(table, id, is_measured ? mt_app_measured(app, mt_graph_value(graph, id)) : NULL);
        counts[fit]++;
        total += fit != MT_PROOF_NONE;
    }
    for (mt_proof fit = MT_PROOF_PROVED; fit < MT_PROOF_COUNT; fit++) {
        if (!counts[fit] && fit != MT_PROOF_PROVED)
            continue;
        double share = total ? (double)counts[fit] / (double)total : 0;
        mt_pen *pen = mt_page_line(page);
        mt_put_left(pen, LABEL, mt_proof_style(fit), mt_proof_name(fit));
        mt_put_bar(pen, mt_clamp(mt_pen_room(pen) - 17, 4, 30), mt_proof_style(fit), share);
        mt_put_right(pen, 5, MT_DIM, mt_percent_text(share).chars);
        mt_putf(pen, MT_PLAIN, "%zu", counts[fit]);
    }
}

typedef struct {
    const char *op;
    uint32_t count, by_dtype[MT_DTYPE_COUNT];
} operator_row;

typedef struct {
    mt_arena arena;
    const operator_row *rows;
    uint64_t version; /* of the outline */
} operator_counts;

static void release(void *state)
{
    mt_arena_free(&((operator_counts *)state)->arena);
}

static int commonest_first(const void *a, const void *b)
{
    const operator_row *left = a, *right = b;
    if (!left->count || !right->count || left->count != right->count)
        return (left->count < right->count) - (left->count > right->count);
    return strcmp(left->op, right->op);
}

/* A walk of the graph, so it is kept until the outline changes. Operators beyond the table are not listed. */
static const operator_row *count_operators(operator_counts *counts, const mt_outline *outline)
{
    const mt_index *index = outline->index;
    if (counts->rows && counts->version == outline->version)
        return counts->rows;
    counts->rows = NULL;
    mt_arena_free(&counts->arena);
    operator_row *rows = MT_NEW_ARRAY(&counts->arena, operator_row, MOST_OPERATORS);
    size_t kinds = 0;
    MT_EACH_NODE (node, index->graph) {
        size_t at = mt_hash_text(node->op) % MOST_OPERATORS;
        while (rows[at].op && strcmp(rows[at].op, node->op) != 0)
            at = (at + 1) % MOST_OPERATORS;
        if (!rows[at].op && ++kinds >= MOST_OPERATORS)
            continue;
        rows[at].op = node->op;
        rows[at].count++;
        rows[at].by_dtype[index->entries[node->id].dtype]++;
    }
    qsort(rows, MOST_OPERATORS, sizeof *rows, commonest_first);
    counts->version = outline->version;
    return counts->rows = rows;
}

static void put_operators(mt_app *app, mt_page *page)
{
    const operator_row *rows = count_operators(app->states[MT_VIEW_OVERVIEW], &app->display.outline);
    mt_page_heading(page, "Operators by type");
    for (size_t i = 0; i < MOST_OPERATORS && rows[i].count; i++) {
        mt_pen *pen = mt_page_line(page);
        mt_put_left(pen, 22, MT_PLAIN, rows[i].op);
        mt_put_right(pen, 6, MT_PLAIN, mt_arena_printf(&app->frame, "%u", rows[i].count));
        for (mt_dtype dtype = MT_UNKNOWN; dtype < MT_DTYPE_COUNT; dtype++) {
            if (rows[i].by_dtype[dtype])
                mt_putf(pen, mt_dtype_style(dtype), " %s", mt_dtype_name(dtype));
            if (rows[i].by_dtype[dtype] && rows[i].by_dtype[dtype] < rows[i].count)
                mt_putf(pen, MT_DIM, ":%u", rows[i].by_dtype[dtype]);
        }
    }
}

static void put_origin(mt_app *app, mt_page *page, const mt_graph *graph)
{
    const mt_scope *main = mt_graph_scope(graph, MT_MAIN);
    const mt_source *source = mt_graph_source(graph);
    mt_text text = {.arena = &app->frame};
    mt_text_printf(&text, "  IR %" PRId64, mt_graph_ir_version(graph));
    for (size_t i = 0; i < main->opset_count && i < PORTS_SHOWN; i++)
        mt_text_printf(&text, ", %s %" PRId64, *main->opsets[i].domain ? main->opsets[i].domain : "opset",
                       main->opsets[i].version);
    if (source->producer && *source->producer)
        mt_text_printf(&text, ", made by %s %s", source->producer,
                       source->producer_version ? source->producer_version : "");
    mt_page_line(page);
    mt_page_wrap(page, MT_PLAIN, 0, app->session->path);
    mt_page_wrap(page, MT_DIM, 0, mt_text_string(&text));
}

static void draw(mt_app *app, mt_box box)
{
    const mt_index *index = app->display.outline.index;
    const mt_scope *main = mt_graph_scope(index->graph, MT_MAIN);
    mt_page page = mt_view_page(app, box, app->display.result ? "Overview of the preview" : "Overview");
    put_origin(app, &page, index->graph);
    put_strip(app, &page);

    mt_page left = page, right = page;
    bool two_columns = box.width >= 110;
    if (two_columns) {
        left.box.width = page.box.width / 2 - 2;
        right.box.x += page.box.width / 2;
        right.box.width -= page.box.width / 2;
    }
    put_shares(&left, &index->census, false);
    if (index->census.weight_bytes)
        put_shares(&left, &index->census, true);
    put_ports(app, &left, "Inputs", main->inputs, main->input_count);
    put_ports(app, &left, "Outputs", main->outputs, main->output_count);
    put_fits(app, two_columns ? &right : &left, index->graph);
    put_operators(app, two_columns ? &right : &left);
    page.line = left.line > right.line ? left.line : right.line;
    mt_view_page_end(app, &page);
}

const mt_view mt_overview_view = {
    .title = "Overview",
    .opener = MT_DO_OVERVIEW,
    .hints = {MT_DO_DOWN, MT_DO_UP, MT_DO_NEXT_FINDING, MT_DO_TARGET, MT_DO_NEXT_VIEW, MT_DO_CLOSE,
              MT_DO_HELP},
    .state_size = sizeof(operator_counts),
    .release = release,
    .draw = draw,
};
