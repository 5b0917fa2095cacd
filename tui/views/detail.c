/* The detail pane: all about the selected row, with names in full. */
#include "tui/views/detail.h"
#include "core/analysis/bounds.h"
#include "core/graph/query.h"
#include "core/onnx/metadata.h"
#include "tui/views/actions.h"
#include "tui/views/graph.h"
#include "tui/views/model/quantisers.h"
#include "tui/views/preview.h"
#include "tui/views/widgets.h"

#include <inttypes.h>
#include <math.h>

enum {
    LABEL = 4,
    MOST_LISTED = 40,
    MOST_NUMBERS = 8,
    SMALL_WEIGHT = 256,
    LOW_PANE = 12,
    MOST_HISTOGRAMS = 6,
    LONGEST_TEXT = 400
};

static const char *numbers_text(mt_arena *arena, const mt_tensor *tensor)
{
    mt_text text = {.arena = arena};
    for (uint64_t i = 0; i < tensor->count; i++) {
        mt_text_add(&text, i ? ", " : "= ");
        if (mt_dtype_is_float(tensor->dtype) || tensor->dtype == MT_U64)
            mt_text_add(&text, mt_number_text(mt_tensor_at(tensor, i)).chars);
        else
            mt_text_printf(&text, "%" PRId64, mt_tensor_int_at(tensor, i));
    }
    return mt_text_string(&text);
}

/* A name or a phrase that is better moved to the next line than broken. */
static void put_word(mt_page *page, mt_style style, const char *text)
{
    if (!*text)
        return;
    if (page->pen.x > page->box.x + LABEL && mt_text_width(text) >= mt_pen_room(&page->pen))
        mt_page_line(page)->x += LABEL;
    page->pen.x += page->pen.x > page->box.x + LABEL;
    mt_page_wrap(page, style, LABEL, text);
}

static void put_value(mt_app *app, mt_page *page, const char *label, const mt_value *value)
{
    mt_arena *arena = &app->frame;
    mt_put_left(mt_page_line(page), LABEL - 1, MT_DIM, label);
    if (!value) {
        mt_put(&page->pen, MT_DIM, "(left out)");
        return;
    }
    mt_put_type(arena, &page->pen, value->type);
    put_word(page, MT_DIM, mt_shape_text(arena, value->type));
    const mt_type *as_run = mt_app_shape(app, value);
    if (as_run != value->type)
        put_word(page, MT_DIM,
                 mt_arena_printf(arena, "%s as %s",
                                 mt_app_measured(app, value)->shape_varies ? "first ran" : "ran",
                                 mt_shape_text(arena, as_run)));
    put_word(page, MT_PLAIN, value->name);
    const mt_graph *graph = app->display.outline.index->graph;
    const mt_node *producer = mt_graph_node(graph, value->producer);
    mt_quant quant;
    if (mt_is_dequantize(producer) && mt_quant_at(graph, producer, 0, &quant))
        put_word(page, mt_dtype_style(quant.element),
                 mt_arena_printf(arena, "from %s", mt_quant_text(arena, &quant)));
    const mt_tensor *tensor = value->tensor;
    if (tensor && tensor->problem)
        put_word(page, MT_BAD, tensor->problem);
    else if (tensor && tensor->count && tensor->count <= MOST_NUMBERS && mt_tensor_readable(tensor))
        put_word(page, MT_ACCENT, numbers_text(arena, tensor));
    else if (tensor && tensor->count > SMALL_WEIGHT)
        put_word(page, MT_DIM, mt_arena_printf(arena, "(%s)", mt_bytes_text(mt_tensor_bytes(tensor)).chars));
    else if (!mt_value_is_defined(value))
        put_word(page, MT_BAD, "(undefined)");
    else if (value->use_count > 1)
        put_word(page, MT_DIM, mt_arena_printf(arena, "(%u readers)", value->use_count));
}

static void put_values(mt_app *app, mt_page *page, const char *label, const mt_graph *graph,
                       const mt_value_id *ids, size_t count)
{
    for (size_t i = 0; i < count && i < MOST_LISTED; i++)
        put_value(app, page, i ? "" : label, mt_graph_value(graph, ids[i]));
    if (count > MOST_LISTED)
        mt_putf(mt_page_line(page), MT_DIM, "    and %zu more", count - MOST_LISTED);
}

static void add_list(mt_text *text, const mt_attr *attr)
{
    for (size_t i = 0; i < attr->count && i < MOST_LISTED; i++) {
        mt_text_add(text, i ? "," : "[");
        if (attr->kind == MT_ATTR_INTS)
            mt_text_printf(text, "%" PRId64, attr->ints[i]);
        else if (attr->kind == MT_ATTR_FLOATS)
            mt_text_add(text, mt_number_text(attr->floats[i]).chars);
        else
            mt_text_printf(text, "%.*s", LONGEST_TEXT, attr->strings[i].chars);
    }
    mt_text_add(text, !attr->count ? "[]" : attr->count > MOST_LISTED ? ",…]" : "]");
}

static const char *attr_text(mt_arena *arena, const mt_graph *graph, const mt_node *node, const mt_attr *attr)
{
    mt_text text = {.arena = arena};
    if (attr->ref)
        return mt_arena_printf(arena, "@%s", attr->ref);
    switch (attr->kind) {
    case MT_ATTR_FLOAT:
        return mt_arena_strdup(arena, mt_number_text(attr->f).chars);
    case MT_ATTR_INT:
        if (mt_node_is(node, "Cast") && attr == mt_node_attr(node, "to") && mt_dtype_from_onnx(attr->i))
            return mt_dtype_name(mt_dtype_from_onnx(attr->i));
        return mt_arena_printf(arena, "%" PRId64, attr->i);
    case MT_ATTR_STRING:
        return mt_arena_printf(arena, "\"%.*s\"", LONGEST_TEXT, attr->s.chars);
    case MT_ATTR_INTS:
    case MT_ATTR_FLOATS:
    case MT_ATTR_STRINGS:
        add_list(&text, attr);
        return mt_text_string(&text);
    case MT_ATTR_GRAPH:
        return mt_arena_printf(
            arena, "(%u nodes)",
            mt_graph_scope(graph, attr->body) ? mt_graph_scope(graph, attr->body)->node_count : 0);
    case MT_ATTR_TENSOR:
    case MT_ATTR_SPARSE:
        if (attr->tensor && attr->tensor->count == 1 && mt_tensor_readable(attr->tensor))
            return mt_arena_printf(arena, "%s:%s", mt_dtype_name(attr->tensor->dtype),
                                   numbers_text(arena, attr->tensor) + 2);
        return "(a tensor)";
    default:
        return "(…)";
    }
}

static void put_attrs(mt_app *app, mt_page *page, const mt_graph *graph, const mt_node *node)
{
    for (size_t i = 0; i < node->attr_count && i < MOST_LISTED; i++) {
        const char *name = mt_arena_printf(&app->frame, "%s=", node->attrs[i].name);
        const char *text = mt_printable(&app->frame, attr_text(&app->frame, graph, node, &node->attrs[i]));
        if (!i || mt_text_width(name) + mt_text_width(text) + 1 > mt_pen_room(&page->pen))
            mt_put_left(mt_page_line(page), LABEL - 1, MT_DIM, i ? "" : "set");
        put_word(page, MT_DIM, name);
        mt_page_wrap(page, MT_PLAIN, LABEL, text);
    }
}

static void put_range(mt_app *app, mt_page *page, double min, double max)
{
    mt_page_line(page);
    if (min <= max)
        mt_page_wrap(page, MT_PLAIN, 0,
                     mt_arena_printf(&app->frame, "min %s  max %s", mt_number_text(min).chars,
                                     mt_number_text(max).chars));
    else
        mt_put(&page->pen, MT_DIM, "no finite element");
}

void mt_detail_weight(mt_app *app, mt_page *page, const mt_graph *graph, const mt_value *weight)
{
    mt_priority_scan *priority_scan = &app->display.priority_scan;
    const mt_weight_facts *facts =
        mt_priority_scan_ask(priority_scan, graph, weight->tensor, app->session->target);
    if (!facts) {
        int percent = priority_scan->task.percent;
        mt_put(mt_page_line(page), MT_DIM, priority_scan->stopped ? "not scanned" : "scanning…");
        if (!priority_scan->stopped && percent > 0)
            mt_putf(&page->pen, MT_DIM, " %d%%", percent);
        return;
    }
    put_range(app, page, facts->stats.min, facts->stats.max);
    if (facts->stats.zero)
        mt_page_wrap(
            page, MT_DIM, 0,
            mt_arena_printf(&app->frame, "  %s zeros",
                            mt_percent_text((double)facts->stats.zero / (double)facts->stats.count).chars));
    mt_histogram_draw(page, &facts->stats, facts->loss, weight->tensor->dtype, facts->trial_dtype);
}

static void put_heading(mt_app *app, mt_page *page, const char *kind, const char *name)
{
    mt_page_heading(page, kind);
    mt_put(&page->pen, MT_PLAIN, mt_shorten(&app->frame, name, NULL, 0, mt_pen_room(&page->pen)));
}

static void put_weight(mt_app *app, mt_page *page, const mt_graph *graph, const mt_value *value)
{
    put_heading(app, page, "Weight ", value->name);
    mt_detail_weight(app, page, graph, value);
}

static bool has_histogram(const mt_value *value)
{
    return value && value->tensor && value->tensor->count && mt_tensor_has_stats(value->tensor);
}

static const mt_value *blamed_weight(const mt_app *app, const mt_graph *graph, const mt_node *node)
{
    const mt_finding *finding = app->display.result ? NULL : mt_finding_groups_current(&app->display.grouped);
    const mt_value *value = finding ? mt_graph_value(graph, finding->value) : NULL;
    for (size_t slot = 0; has_histogram(value) && slot < node->input_count; slot++)
        if (node->inputs[slot] == value->id)
            return value;
    return NULL;
}

/* A lone number needs no histogram. */
static void put_weights(mt_app *app, mt_page *page, const mt_graph *graph, const mt_node *node,
                        const mt_value *except)
{
    for (size_t slot = 0, shown = 0; slot <= node->input_count && shown < MOST_HISTOGRAMS; slot++) {
        const mt_value *value =
            slot < node->input_count ? mt_node_input(graph, node, slot) : mt_node_output(graph, node, 0);
        if (value != except && has_histogram(value) && value->tensor->count > 1) {
            put_weight(app, page, graph, value);
            shown++;
        }
    }
}

/* The panel of sites cuts a long reason short. */
static void put_site(mt_app *app, mt_page *page, mt_node_id node)
{
    const mt_site *site = mt_preview_site(app);
    if (!site || mt_preview_spot(app, site).id != node)
        return;
    const char *refusal = mt_graph_state_of(app)->was_searched ? "Kept " : "Skipped ";
    mt_page_heading(page, mt_preview_is_on_refusal(app) ? refusal : "Site ");
    mt_page_wrap(page, MT_PLAIN, 2, mt_printable(&app->frame, site->reason));
}

static void put_measured(mt_app *app, mt_page *page, const mt_value *value)
{
    const mt_measured *measured = mt_app_measured(app, value);
    if (!measured)
        return;
    put_heading(app, page, "Measured ", value->name);
    mt_putf(mt_page_line(page), mt_error_style(measured->error), "error %s",
            mt_error_cell(measured->error).chars);
    mt_page_wrap(page, MT_DIM, 0,
                 mt_arena_printf(&app->frame, " (%s), %s added here", measured->exact ? "exact" : "sampled",
                                 mt_error_cell(measured->added_error).chars));
    const mt_stats *stats = measured->stats;
    put_range(app, page, stats ? stats->min : measured->min, stats ? stats->max : measured->max);
    mt_dtype dtype = mt_type_leaf(value->type);
    if (stats && mt_dtype_is_float(dtype))
        mt_histogram_draw(page, stats, measured->loss, dtype,
                          measured->rounded_to ? measured->rounded_to : dtype);
}

static void put_findings(mt_app *app, mt_page *page, mt_node_id node, mt_value_id value)
{
    const mt_finding_groups *grouped = &app->display.grouped;
    for (size_t i = 0, shown = 0; !app->display.result && i < grouped->count && shown < MOST_HISTOGRAMS;
         i++) {
        const mt_finding *finding = grouped->list[i];
        if (node ? grouped->nodes[i] != node : finding->value != value)
            continue;
        mt_page_line(page);
        mt_putf(mt_page_line(page), mt_severity_style(finding->severity) | MT_BOLD, "%s %s ",
                mt_severity_glyph(finding->severity), finding->rule->id);
        mt_page_wrap(page, MT_PLAIN, 2, mt_printable(&app->frame, finding->message));
        shown++;
    }
}

/* A title leaves room for the sign that the pane scrolls. */
static bool fits_title(const mt_node *node, int pane_width)
{
    return mt_text_width(node->name) <= pane_width - 18;
}

const char *mt_detail_title(const mt_node *node, int pane_width)
{
    return *node->name && fits_title(node, pane_width) ? node->name : "Node";
}

/* Of the result that fits worst. */
static void put_fit(mt_app *app, mt_page *page, const mt_graph *graph, const mt_node *node)
{
    const mt_value *value = NULL;
    for (size_t slot = 0; slot < node->output_count; slot++)
        if (mt_app_proof(app, mt_node_output(graph, node, slot)) > mt_app_proof(app, value))
            value = mt_node_output(graph, node, slot);
    if (!value)
        return;
    mt_proof fit = mt_app_proof(app, value);
    double bound = mt_app_bounds(app)->by_value[value->id];
    mt_put_left(mt_page_line(page), LABEL - 1, MT_DIM, "f16");
    mt_put(&page->pen, mt_proof_style(fit), mt_proof_words(fit));
    put_word(page, MT_DIM,
             isinf(bound) ? "(no bound)"
                          : mt_arena_printf(&app->frame, "(bound %s)", mt_bound_text(&app->frame, bound)));
}

static void put_identity(mt_app *app, mt_page *page, const mt_graph *graph, const mt_node *node)
{
    static const char *const verbs[] = {"", "added", "removed", "retyped", "changed"};
    const mt_outline *outline = &app->display.outline;
    if (!fits_title(node, page->box.width + 2)) {
        mt_page_line(page);
        mt_page_wrap(page, MT_BOLD, 0, node->name);
    }
    mt_put(mt_page_line(page), MT_ACCENT | MT_BOLD, node->op);
    mt_putf(&page->pen, MT_DIM, "  %s %" PRId64, *node->domain ? node->domain : "opset",
            mt_node_opset(graph, node));
    const mt_index *numbered = outline->base ? outline->base : outline->index;
    if (mt_index_has(numbered, node->id))
        mt_putf(&page->pen, MT_DIM, "  #%u", numbered->numbers[node->id]);
    mt_change change = outline->badges[node->id].change;
    if (change)
        mt_putf(&page->pen, mt_change_style(change), "  %s %s", mt_change_glyph(change), verbs[change]);
    if (node->callee)
        mt_putf(&page->pen, MT_DIM, "  %s enters it", mt_app_key(app, MT_DO_OPEN).chars);
    put_values(app, page, "in", graph, node->inputs, node->input_count);
    put_values(app, page, "out", graph, node->outputs, node->output_count);
    put_fit(app, page, graph, node);
    put_attrs(app, page, graph, node);
    char module[MT_MODULE_PATH_SIZE];
    if (mt_node_module(node, module) && *module) {
        mt_put_left(mt_page_line(page), LABEL - 1, MT_DIM, "of");
        put_word(page, MT_PLAIN, module);
    }
}

/* A weight that the current finding blames comes early, and in a low pane first, unless it is one number. */
void mt_detail_node(mt_app *app, mt_page *page, const mt_graph *graph, const mt_node *node)
{
    const mt_value *blamed = blamed_weight(app, graph, node);
    bool leads = blamed && blamed->tensor->count > 1 && page->box.height < LOW_PANE;
    if (leads) {
        mt_detail_weight(app, page, graph, blamed);
        mt_page_line(page);
    }
    put_identity(app, page, graph, node);
    if (blamed && !leads)
        put_weight(app, page, graph, blamed);
    for (size_t slot = 0; slot < node->output_count && slot < MOST_HISTOGRAMS; slot++)
        put_measured(app, page, mt_node_output(graph, node, slot));
    put_site(app, page, node->id);
    put_weights(app, page, graph, node, blamed);
    put_findings(app, page, node->id, MT_NONE);
}

static void put_fold(mt_app *app, mt_page *page, mt_row row)
{
    const mt_outline *outline = &app->display.outline;
    mt_row_sum sum = mt_outline_sum(outline, row);
    mt_page_line(page);
    mt_page_wrap(page, MT_BOLD, 0, outline->indexes.groups.items[row.id].path);
    mt_putf(mt_page_line(page), MT_PLAIN, "%u nodes, %s of weights", row.count,
            mt_bytes_text(sum.weight_bytes).chars);
    for (mt_dtype dtype = MT_UNKNOWN; dtype < MT_DTYPE_COUNT; dtype++)
        if (sum.by_dtype[dtype]) {
            mt_put_left(mt_page_line(page), 8, mt_dtype_style(dtype), mt_dtype_name(dtype));
            mt_put_bar(&page->pen, 16, mt_dtype_style(dtype), (double)sum.by_dtype[dtype] / row.count);
            mt_putf(&page->pen, MT_PLAIN, "%u", sum.by_dtype[dtype]);
        }
    for (mt_severity severity = MT_ERROR; severity <= MT_NOTE; severity++)
        if (sum.findings[severity])
            mt_putf(mt_page_line(page), mt_severity_style(severity), "%s %u %s%s",
                    mt_severity_glyph(severity), sum.findings[severity], mt_severity_name(severity),
                    mt_plural(sum.findings[severity]));
    if (outline->base)
        mt_putf(mt_page_line(page), MT_ACCENT, "%u added, %u removed, %u changed", sum.changes[MT_ADDED],
                sum.changes[MT_REMOVED], sum.changes[MT_RETYPED] + sum.changes[MT_MODIFIED]);
    const mt_graph *graph;
    const mt_node *last = mt_outline_node(outline, outline->members[row.first + row.count - 1], &graph);
    mt_page_line(page);
    put_values(app, page, "out", graph, last->outputs, last->output_count);
}

static void put_body(mt_app *app, mt_page *page, const mt_graph *graph, const mt_scope *body)
{
    mt_putf(mt_page_line(page), MT_PLAIN, "A body of %u node%s; %s enters it.", body->node_count,
            mt_plural(body->node_count), mt_app_key(app, MT_DO_OPEN).chars);
    for (size_t i = 0; i < body->input_count && i < MOST_LISTED; i++)
        put_value(app, page, i ? "" : "in", mt_graph_value(graph, body->inputs[i].value));
    for (size_t i = 0; i < body->output_count && i < MOST_LISTED; i++)
        put_value(app, page, i ? "" : "out", mt_graph_value(graph, body->outputs[i].value));
}

/* The first screen has an input selected, about which there is little to say. */
static void put_first_steps(mt_app *app, mt_page *page)
{
    static const struct {
        mt_action action;
        const char *help;
    } steps[] = {
        {MT_DO_TARGET, "ask what would break in f16 or float8"},
        {MT_DO_NEXT_FINDING, "go to a finding"},
        {MT_DO_FIX, "preview its fix; Enter applies it"},
        {MT_DO_MEASURE, "run the model with true rounding"},
        {MT_DO_OVERVIEW, "see the whole model at once"},
    };
    if (page->line + 2 + (int)MT_COUNT(steps) > page->box.height)
        return;
    mt_page_heading(page, "Where to start");
    for (size_t i = 0; i < MT_COUNT(steps); i++) {
        mt_putf(mt_page_line(page), MT_ACCENT | MT_BOLD, "%s ", mt_app_key(app, steps[i].action).chars);
        mt_put(&page->pen, MT_DIM, steps[i].help);
    }
}

static void put_port(mt_app *app, mt_page *page, const mt_graph *graph, mt_row row)
{
    const mt_value *value = mt_graph_value(graph, row.id);
    put_value(app, page, row.kind == MT_ROW_INPUT ? "in" : "out", value);
    for (size_t i = 0; row.kind == MT_ROW_INPUT && i < value->use_count && i < MOST_LISTED; i++) {
        mt_put_left(mt_page_line(page), LABEL - 1, MT_DIM, i ? "" : "to");
        put_word(page, MT_PLAIN, mt_display_name(graph, mt_graph_node(graph, value->uses[i].node)));
    }
    put_measured(app, page, value);
    put_findings(app, page, MT_NONE, value->id);
    if (value->scope == MT_MAIN && !app->session->history.current && !app->display.result)
        put_first_steps(app, page);
}

static void put_family(mt_app *app, mt_page *page, mt_row row)
{
    mt_port_values ports = mt_outline_ports(&app->frame, &app->display.outline, row);
    mt_putf(mt_page_line(page), MT_PLAIN, "A family of %zu; %s lists them.", ports.count,
            mt_app_key(app, MT_DO_OPEN).chars);
    put_value(app, page, "", ports.items[0]);
    put_value(app, page, "to", ports.items[ports.count - 1]);
}

static const char *title_of(mt_app *app, int width)
{
    static const char *const titles[] = {"Detail", "Input", "Node", "Fold", "Body", "Output"};
    const mt_outline *outline = &app->display.outline;
    mt_row row = mt_outline_selected(outline);
    const mt_node *node = row.kind == MT_ROW_NODE ? mt_outline_node(outline, row.id, NULL) : NULL;
    return node ? mt_detail_title(node, width) : titles[row.kind];
}

static void put_selected(mt_app *app, mt_page *page)
{
    const mt_outline *outline = &app->display.outline;
    const mt_graph *graph = outline->index->graph;
    mt_row row = mt_outline_selected(outline);
    if (row.kind == MT_ROW_NODE) {
        const mt_node *node = mt_outline_node(outline, row.id, &graph);
        mt_detail_node(app, page, graph, node);
    } else if (row.kind == MT_ROW_FOLD) {
        put_fold(app, page, row);
    } else if (row.kind == MT_ROW_BODY) {
        put_body(app, page, graph, mt_graph_scope(graph, row.id));
    } else if (row.is_family) {
        put_family(app, page, row);
    } else if (row.kind != MT_ROW_NONE) {
        put_port(app, page, graph, row);
    }
}

void mt_detail_draw(mt_app *app, mt_box box)
{
    mt_page page = mt_pane_begin(box, title_of(app, box.width), app->detail_scroll);
    put_selected(app, &page);
    mt_pane_end(app, &page);
}

static void draw(mt_app *app, mt_box box)
{
    mt_page page = mt_view_page(app, box, title_of(app, box.width));
    put_selected(app, &page);
    mt_view_page_end(app, &page);
}

static bool act(mt_app *app, mt_action action)
{
    if (action == MT_DO_CHOOSE)
        mt_app_act(app, MT_DO_CLOSE);
    return action == MT_DO_CHOOSE;
}

const mt_view mt_detail_view = {
    .title = "Detail",
    .hints = {MT_DO_CLOSE, MT_DO_DOWN, MT_DO_UP, MT_DO_TARGET, MT_DO_HELP},
    .draw = draw,
    .act = act,
};
