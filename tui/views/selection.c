#include "tui/views/selection.h"
#include "core/analysis/constant.h"
#include "core/analysis/quant.h"
#include "core/graph/query.h"
#include "core/ops/schema.h"
#include "passes/select.h"
#include "tui/views/run.h"
#include "tui/views/widgets.h"

#include <string.h>

enum { MOST_LOOKED_AT = 1000 };

mt_selected mt_selected_in(mt_app *app, mt_view_id view, mt_arena *arena)
{
    const mt_outline *outline = &app->display.outline;
    mt_selected at = {app, arena, app->display.graph, .in_findings = view == MT_VIEW_FINDINGS};
    if (view != MT_VIEW_GRAPH && view != MT_VIEW_DETAIL) {
        at.value = mt_views[view]->selected ? mt_graph_value(at.graph, mt_views[view]->selected(app)) : NULL;
        at.node = at.value && !at.value->tensor ? mt_value_producer(at.graph, at.value) : NULL;
        return at;
    }
    at.row = mt_outline_selected(outline);
    if ((at.row.kind == MT_ROW_INPUT || at.row.kind == MT_ROW_OUTPUT) && !at.row.is_family)
        at.value = mt_graph_value(at.graph, at.row.id);
    if (at.row.count) {
        const mt_node *last = mt_graph_node(at.graph, outline->members[at.row.first + at.row.count - 1]);
        at.node = at.row.kind == MT_ROW_NODE ? last : NULL;
        at.value = mt_node_output(at.graph, last, 0);
    }
    return at;
}

const char *mt_selected_title(const mt_selected *at)
{
    const mt_outline *outline = &at->app->display.outline;
    if (outline->mark_count)
        return mt_arena_printf(at->arena, "%u marked node%s", outline->mark_count,
                               mt_plural(outline->mark_count));
    if (at->row.kind == MT_ROW_FOLD)
        return mt_arena_printf(at->arena, "%s (%u nodes)", outline->indexes.groups.items[at->row.id].path,
                               at->row.count);
    return at->row.is_family ? mt_selected_ports(at)
           : at->node        ? mt_display_name(at->graph, at->node)
           : at->value       ? at->value->name
                             : NULL;
}

/* ---- Words */

/* A glob, where the names of its nodes make the fold; else each of them. */
static const char *fold_terms(const mt_selected *at)
{
    const mt_outline *outline = &at->app->display.outline;
    const mt_module *group = &outline->indexes.groups.items[at->row.id];
    mt_id_list nodes = {0};
    bool by_name = !at->row.is_run;
    for (uint32_t i = 0; i < at->row.count; i++) {
        const mt_node *node = mt_graph_node(at->graph, outline->members[at->row.first + i]);
        by_name &= strncmp(node->name, group->path, group->length) == 0;
        MT_PUSH(at->arena, nodes, node->id);
    }
    return by_name ? mt_arena_printf(at->arena, "%s*", mt_term_escape(at->arena, group->path))
                   : mt_nodes_word(at->arena, at->graph, nodes);
}

const char *mt_selected_nodes(const mt_selected *at)
{
    if (at->app->display.outline.mark_count)
        return mt_app_marked(at->app);
    if (!at->node && !at->row.count)
        return NULL;
    return mt_quote(at->arena, at->node ? mt_node_term(at->arena, at->graph, at->node) : fold_terms(at));
}

const char *mt_selected_sites(const mt_selected *at)
{
    const char *nodes = mt_selected_nodes(at);
    return nodes || !at->value ? nodes : mt_quote(at->arena, mt_value_term(at->arena, at->graph, at->value));
}

static const char *operand(const mt_selected *at, const mt_value *value)
{
    return value ? mt_quote(at->arena, mt_value_operand(at->arena, at->graph, value)) : NULL;
}

const char *mt_selected_value(const mt_selected *at)
{
    return operand(at, at->value);
}

const char *mt_selected_ports(const mt_selected *at)
{
    const mt_value *first = at->row.is_family ? mt_graph_value(at->graph, at->row.id) : NULL;
    if (first && first->scope == MT_MAIN) {
        const char *stem = mt_arena_strndup(at->arena, first->name, mt_family_stem(first));
        return mt_quote(at->arena, mt_arena_printf(at->arena, "%s*", mt_term_escape(at->arena, stem)));
    }
    bool is_port =
        at->value && at->value->scope == MT_MAIN && (at->value->is_input || at->value->output_count);
    return is_port ? mt_selected_value(at) : NULL;
}

/* Where a node and a value share the name, says which is meant. */
const char *mt_selected_name(const mt_selected *at)
{
    if (at->node && *at->node->name) {
        bool shared = mt_graph_value_namesakes(at->graph, at->node->name) > 0;
        const char *term = mt_quote(at->arena, mt_node_term(at->arena, at->graph, at->node));
        return mt_arena_printf(at->arena, "%s%s", shared ? "--node " : "", term);
    }
    if (!at->value || at->row.kind == MT_ROW_FOLD)
        return NULL;
    bool shared = mt_graph_node_namesakes(at->graph, at->value->name) > 0;
    return mt_arena_printf(at->arena, "%s%s", shared ? "--value " : "", mt_selected_value(at));
}

static const mt_value *constant_of(const mt_selected *at)
{
    const mt_finding *finding = mt_finding_groups_current(&at->app->display.grouped);
    const mt_value *chosen = at->value && at->value->tensor ? at->value : NULL;
    for (size_t slot = 0; at->node && slot < at->node->input_count; slot++) {
        const mt_value *input = mt_node_input(at->graph, at->node, slot);
        if (input && input->tensor && finding && finding->value == input->id)
            return input;
        if (input && input->tensor && (!chosen || input->tensor->count < chosen->tensor->count))
            chosen = input;
    }
    return chosen;
}

const char *mt_selected_constant(const mt_selected *at)
{
    return operand(at, constant_of(at));
}

/* Where one type may be standing in for another. */
static const mt_value *bits_of(const mt_selected *at)
{
    const mt_value *value = at->value && at->value->is_input ? at->value : constant_of(at);
    mt_dtype dtype = mt_value_dtype(value);
    unsigned bits = dtype && dtype != MT_BOOL ? mt_dtype_row(dtype)->bits : 0;
    return bits == 8 || bits == 16 ? value : NULL;
}

const char *mt_selected_bits(const mt_selected *at)
{
    return operand(at, bits_of(at));
}

static void add_operand(const mt_selected *at, mt_text *list, const mt_value *value)
{
    mt_text_printf(list, "%s%s", list->length ? "," : "", mt_value_operand(at->arena, at->graph, value));
}

static bool is_read_outside_marks(const mt_outline *outline, const mt_value *value)
{
    for (size_t i = 0; i < value->use_count; i++)
        if (!outline->badges[value->uses[i].node].marked)
            return true;
    return value->output_count > 0;
}

/* The values that cross the border of the marked nodes. */
const char *mt_selected_cut(const mt_selected *at)
{
    const mt_outline *outline = &at->app->display.outline;
    mt_id_list marks = outline->mark_count ? mt_outline_marks(at->arena, outline) : (mt_id_list){0};
    if (!marks.count)
        return at->value ? mt_arena_printf(at->arena, "--to %s", mt_selected_value(at)) : NULL;
    mt_text from = {.arena = at->arena}, to = {.arena = at->arena};
    bool *listed = MT_NEW_ARRAY(at->arena, bool, mt_graph_value_limit(at->graph));
    for (size_t i = 0; i < marks.count; i++) {
        const mt_node *node = mt_graph_node(at->graph, marks.items[i]);
        for (size_t slot = 0; slot < node->input_count; slot++) {
            const mt_value *input = mt_node_input(at->graph, node, slot);
            if (input && input->producer && !input->tensor && !outline->badges[input->producer].marked &&
                !listed[input->id]) {
                add_operand(at, &from, input);
                listed[input->id] = true;
            }
        }
        for (size_t slot = 0; slot < node->output_count; slot++) {
            const mt_value *output = mt_node_output(at->graph, node, slot);
            if (output && is_read_outside_marks(outline, output))
                add_operand(at, &to, output);
        }
    }
    return mt_arena_printf(at->arena, "%s%s%s--to %s", from.length ? "--from " : "",
                           from.length ? mt_quote(at->arena, mt_text_string(&from)) : "",
                           from.length ? " " : "", mt_quote(at->arena, mt_text_string(&to)));
}

/* ---- Facts */

static unsigned fact_if(bool holds, unsigned facts)
{
    return holds ? facts : 0;
}

static bool is_matrix(const mt_tensor *tensor)
{
    return tensor && tensor->rank >= 2 && mt_is_compute_type(tensor->dtype);
}

static unsigned node_facts(const mt_graph *graph, const mt_node *node)
{
    const mt_op *op = mt_op_of(graph, node);
    const mt_value *result = mt_node_output(graph, node, 0);
    mt_quant quant;
    unsigned facts =
        fact_if(!op || op->attr_count, MT_ON_ATTRIBUTES) | fact_if(mt_compute_type_of(result), MT_ON_FLOAT) |
        fact_if(mt_quant_at(graph, node, 0, &quant) || (result && mt_quant_of_wide(graph, result, &quant)),
                MT_ON_QUANTISED);
    for (size_t slot = 0; slot < node->input_count; slot++) {
        const mt_value *input = mt_node_input(graph, node, slot);
        if (mt_node_has(node, MT_PRODUCT | MT_ATTENDS))
            facts |=
                fact_if(mt_is_dequantize(mt_value_producer(graph, input)), MT_ON_QUANTISED) |
                fact_if(
                    is_matrix(mt_constant_of(graph, input, MT_KEEPS_ALL | MT_CASTS | MT_OR_DEFAULT).tensor),
                    MT_ON_MATRIX);
    }
    return facts;
}

static unsigned facts_of_nodes(const mt_selected *at)
{
    const mt_outline *outline = &at->app->display.outline;
    if (at->node && !outline->mark_count)
        return MT_ON_NODE | MT_ON_NODES | node_facts(at->graph, at->node);
    uint32_t first = outline->mark_count ? 0 : at->row.first,
             count = outline->mark_count ? outline->member_count : at->row.count;
    unsigned facts = fact_if(count, MT_ON_NODES);
    for (uint32_t i = 0, seen = 0; i < count && seen < MOST_LOOKED_AT; i++) {
        mt_node_id id = outline->members[first + i];
        if (outline->mark_count && !outline->badges[id].marked)
            continue;
        facts |= node_facts(at->graph, mt_graph_node(at->graph, id));
        seen++;
    }
    return facts;
}

static unsigned value_facts(const mt_selected *at)
{
    const mt_value *value = at->value;
    if (at->row.is_family && mt_selected_ports(at))
        return MT_ON_PORT | fact_if(at->row.kind == MT_ROW_OUTPUT, MT_ON_OUTPUT);
    if (!value)
        return 0;
    bool in_main = value->scope == MT_MAIN, is_input = in_main && value->is_input && !value->tensor;
    return fact_if(at->row.kind != MT_ROW_FOLD, MT_ON_NAME) | fact_if(value->use_count, MT_ON_READ) |
           fact_if(in_main && value->producer && !value->output_count, MT_ON_INNER) |
           fact_if(is_input, MT_ON_INPUT | MT_ON_PORT) |
           fact_if(in_main && value->output_count, MT_ON_OUTPUT | MT_ON_PORT) |
           fact_if(is_matrix(value->tensor), MT_ON_MATRIX) | fact_if(constant_of(at), MT_ON_CONSTANT) |
           fact_if(bits_of(at), MT_ON_BITS);
}

static unsigned finding_facts(const mt_selected *at)
{
    const mt_finding_groups *grouped = &at->app->display.grouped;
    const mt_outline *outline = &at->app->display.outline;
    const mt_finding *current = mt_finding_groups_current(grouped);
    bool is_here =
        current && current->fix &&
        (at->in_findings || (at->value && at->value->id == current->value) ||
         (at->row.count && mt_outline_row_of(outline, grouped->nodes[grouped->current]) == outline->cursor));
    unsigned facts = fact_if(is_here, MT_ON_FIX);
    for (size_t i = 0; i < grouped->count; i++) {
        const mt_finding *finding = grouped->list[i];
        facts |= fact_if(finding->fix && finding->severity != MT_NOTE, MT_HAS_FIXES) |
                 fact_if(finding->fix && strcmp(finding->fix, "apply repair") == 0, MT_HAS_CLASHES) |
                 fact_if(is_here && finding != current && finding->rule == current->rule && finding->fix,
                         MT_ON_FIXES);
    }
    return facts;
}

static unsigned model_facts(const mt_selected *at)
{
    const mt_census *census = &at->app->display.outline.index->census;
    const mt_scope *main = mt_graph_scope(at->graph, MT_MAIN);
    unsigned facts = fact_if(census->by_dtype[MT_F32].values, MT_HAS_F32) |
                     fact_if(census->by_dtype[MT_I64].values, MT_HAS_I64) |
                     fact_if(at->app->session->target, MT_HAS_NARROW) |
                     fact_if(at->app->session->history.current, MT_HAS_STEPS) |
                     fact_if(main->input_count > 1 && main->output_count > 1, MT_HAS_STATE);
    for (mt_dtype dtype = MT_F32; dtype < MT_DTYPE_COUNT; dtype++) {
        bool is_code = census->by_dtype[dtype].weights && dtype != MT_BOOL && dtype != MT_STRING &&
                       mt_dtype_row(dtype)->bits <= 8;
        facts |=
            fact_if(is_code, MT_HAS_NARROW | MT_IS_NARROW) |
            fact_if(census->by_dtype[dtype].weights && mt_is_compute_type(dtype), MT_HAS_WEIGHTS) |
            fact_if(census->by_dtype[dtype].values && mt_dtype_is_half(dtype), MT_HAS_NARROW | MT_IS_NARROW);
    }
    return facts;
}

unsigned mt_selected_facts(const mt_selected *at)
{
    unsigned facts = facts_of_nodes(at) | value_facts(at) | finding_facts(at) | model_facts(at);
    bool has_numbers =
        (facts & (MT_ON_CONSTANT | MT_ON_MATRIX | MT_ON_QUANTISED)) || mt_app_measured(at->app, at->value);
    return facts | fact_if(has_numbers && (facts & MT_ON_NAME), MT_ON_NUMBERS);
}
