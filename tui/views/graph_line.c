#include "tui/views/graph_line.h"
#include "core/graph/query.h"
#include "tui/views/model/peaks.h"
#include "tui/views/model/quantisers.h"

#include <math.h>

/* A row shows the worst of its nodes' results. */
static void add_measured(const mt_app *app, mt_graph_line *text, const mt_value *value)
{
    mt_proof fit = mt_app_proof(app, value);
    text->fit = fit > text->fit ? fit : text->fit;
    const mt_measured *measured = mt_app_measured(app, value);
    if (!measured)
        return;
    text->has_nan |= measured->nan > 0;
    text->error = fmax(text->error, measured->error);
    mt_peak peak = mt_peak_of(mt_app_measurement(app), value);
    text->peak = fmax(text->peak, peak.size);
    text->has_mask |= peak.masked;
}

/* Which weight a row shows: the largest, or of lone floats the greatest. 0 for axes and the like. */
static double importance(const mt_tensor *tensor)
{
    bool is_float = mt_dtype_is_float(tensor->dtype);
    if (is_float && tensor->count == 1 && mt_tensor_readable(tensor))
        return 1.5 - 0.5 / (1 + log1p(fmin(fabs(mt_tensor_at(tensor, 0)), 1e300)));
    return is_float || tensor->count > 16 ? (double)tensor->count : 0;
}

static void choose_weight(mt_graph_line *text, const mt_graph *graph, const mt_node *node)
{
    double best = 0;
    for (size_t slot = 0; slot < node->input_count; slot++) {
        mt_quant quant;
        const mt_value *weight = mt_weight_behind(graph, node, slot, &quant);
        double rank = !weight      ? 0
                      : quant.node ? 2 + (double)weight->tensor->count
                                   : importance(weight->tensor);
        if (rank > best) {
            best = rank;
            text->weight = weight;
            text->stored = quant;
        }
    }
}

static void describe_fold(mt_app *app, mt_graph_line *text)
{
    const mt_outline *outline = &app->display.outline;
    const mt_graph *graph;
    text->name = outline->indexes.groups.items[text->row.id].path;
    if (text->row.is_run) {
        const mt_node *first = mt_outline_node(outline, outline->members[text->row.first], &graph);
        text->name = mt_arena_printf(&app->frame, "%s …", mt_scoped_name(&app->frame, graph, first));
    }
    text->op = mt_arena_printf(&app->frame, "%u nodes", text->row.count);
    const mt_node *heaviest = mt_outline_node(outline, text->sum.heaviest, &graph);
    if (heaviest)
        choose_weight(text, graph, heaviest);
    text->weight = NULL;
}

static void describe_nodes(mt_app *app, mt_graph_line *text)
{
    const mt_outline *outline = &app->display.outline;
    const mt_graph *graph;
    const mt_node *node =
        mt_outline_node(outline, outline->members[text->row.first + text->row.count - 1], &graph);
    text->value = mt_node_output(graph, node, 0);
    for (uint32_t i = 0; (mt_app_measurement(app) || mt_app_bounds(app)) && i < text->row.count; i++) {
        const mt_node *member = mt_graph_node(outline->index->graph, outline->members[text->row.first + i]);
        for (size_t slot = 0; member && slot < member->output_count; slot++)
            add_measured(app, text, mt_node_output(outline->index->graph, member, slot));
    }
    if (text->row.kind == MT_ROW_FOLD) {
        describe_fold(app, text);
        return;
    }
    text->name = mt_scoped_name(&app->frame, graph, node);
    text->op = node->op;
    choose_weight(text, graph, node);
}

static void describe_ports(mt_app *app, mt_graph_line *text)
{
    mt_port_values ports = mt_outline_ports(&app->frame, &app->display.outline, text->row);
    text->value = ports.items[0];
    text->name = text->value->name;
    text->op = text->row.kind == MT_ROW_INPUT ? "input" : "output";
    for (size_t i = 0; i < ports.count; i++) {
        add_measured(app, text, ports.items[i]);
        text->shapes_differ |=
            !mt_type_equal(mt_app_shape(app, ports.items[i]), mt_app_shape(app, text->value));
    }
    if (text->row.is_family) {
        text->name = mt_arena_printf(&app->frame, "%.*s*", (int)mt_family_stem(text->value), text->name);
        text->op = mt_arena_printf(&app->frame, "%zu %ss", ports.count, text->op);
    }
}

/* Only a pair that has no rows of its own is a mark, and the row's figures then take in what it does. */
static void describe_pair(mt_app *app, mt_graph_line *text)
{
    const mt_outline *outline = &app->display.outline;
    bool may = text->row.kind == MT_ROW_NODE ? mt_index_has(outline->index, text->row.id) &&
                                                   !outline->index->entries[text->row.id].quantiser
                                             : text->row.kind == MT_ROW_INPUT && !text->row.is_family;
    const mt_value *rounded = may ? mt_after_pair(outline->index->graph, text->value, &text->pair) : NULL;
    if (rounded && mt_outline_passes_over(outline, rounded->producer))
        add_measured(app, text, rounded);
    else
        text->pair.node = NULL;
}

/* The type that the row had before a preview: that of the node's old result, where it has a new one. */
static mt_dtype former_dtype(const mt_outline *outline, const mt_graph_line *text)
{
    const mt_index *base = outline->base;
    if (!base || !text->value || text->row.kind == MT_ROW_FOLD)
        return MT_UNKNOWN;
    const mt_value *port = mt_graph_value(base->graph, text->value->id);
    mt_dtype was = text->row.kind != MT_ROW_NODE      ? mt_type_leaf(port ? port->type : NULL)
                   : mt_index_has(base, text->row.id) ? base->entries[text->row.id].dtype
                                                      : MT_UNKNOWN;
    return was == mt_type_leaf(text->value->type) ? MT_UNKNOWN : was;
}

mt_graph_line mt_graph_line_at(mt_app *app, uint32_t index)
{
    const mt_outline *outline = &app->display.outline;
    const mt_graph *graph = outline->index->graph;
    mt_graph_line text = {.row = outline->rows[index], .error = NAN, .peak = NAN};
    text.sum = mt_outline_sum(outline, text.row);
    if (text.row.count) {
        describe_nodes(app, &text);
    } else if (text.row.kind == MT_ROW_BODY) {
        const mt_scope *body = mt_graph_scope(graph, text.row.id);
        text.name = body->name;
        text.op = mt_arena_printf(&app->frame, "%u node%s", body->node_count, mt_plural(body->node_count));
    } else {
        describe_ports(app, &text);
    }
    describe_pair(app, &text);
    text.shape = text.shapes_differ ? "various"
                 : text.value       ? mt_shape_text(&app->frame, mt_app_shape(app, text.value))
                                    : "";
    text.was = former_dtype(outline, &text);
    return text;
}
