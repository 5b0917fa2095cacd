/* Edits by hand are passes: a key on the selected row writes the start of one at the prompt. */
#include "core/graph/query.h"
#include "passes/select.h"
#include "tui/views/graph.h"
#include "tui/views/preview.h"
#include "tui/views/run.h"

#include <string.h>

typedef struct {
    mt_app *app;
    mt_arena *arena;
    const mt_graph *graph;
    mt_row row;
    const mt_node *node;   /* NULL on a port or a fold */
    const mt_value *value; /* the port, or what the row gives; or NULL */
} selection;

/* A glob, where the names of its nodes make the fold; else each of them. */
static const char *fold_terms(const selection *at)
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

/* Each gives the words after the pass's name, or NULL if the row has nothing for it. */

static const char *nodes(const selection *at)
{
    const char *marked = mt_app_marked(at->app);
    if (marked || !at->row.count)
        return marked;
    return mt_quote(at->arena, at->node ? mt_node_term(at->arena, at->graph, at->node) : fold_terms(at));
}

static const char *operand(const selection *at, const mt_value *value)
{
    return value ? mt_quote(at->arena, mt_value_operand(at->arena, at->graph, value)) : NULL;
}

static const char *result(const selection *at)
{
    return operand(at, at->value);
}

static const char *port(const selection *at)
{
    const mt_value *first = at->row.is_family ? mt_graph_value(at->graph, at->row.id) : NULL;
    if (first && first->scope == MT_MAIN) {
        const char *stem = mt_arena_strndup(at->arena, first->name, mt_family_stem(first));
        return mt_quote(at->arena, mt_arena_printf(at->arena, "%s*", mt_term_escape(at->arena, stem)));
    }
    bool is_port =
        at->value && at->value->scope == MT_MAIN && (at->value->is_input || at->value->output_count);
    return is_port ? result(at) : NULL;
}

/* Where a node and a value share the name, says which is meant. */
static const char *name(const selection *at)
{
    if (at->node && *at->node->name) {
        bool shared = mt_graph_value_namesakes(at->graph, at->node->name) > 0;
        const char *term = mt_quote(at->arena, mt_node_term(at->arena, at->graph, at->node));
        return mt_arena_printf(at->arena, "%s%s", shared ? "--node " : "", term);
    }
    if (!at->value || at->row.kind == MT_ROW_FOLD)
        return NULL;
    bool shared = mt_graph_node_namesakes(at->graph, at->value->name) > 0;
    return mt_arena_printf(at->arena, "%s%s", shared ? "--value " : "", result(at));
}

/* The current finding's constant, else the first small one. */
static const char *constant(const selection *at)
{
    const mt_finding *finding = mt_finding_groups_current(&at->app->display.grouped);
    const mt_value *chosen = at->value && at->value->tensor ? at->value : NULL;
    for (size_t slot = 0; at->node && slot < at->node->input_count; slot++) {
        const mt_value *input = mt_node_input(at->graph, at->node, slot);
        if (input && input->tensor && finding && finding->value == input->id)
            return operand(at, input);
        if (input && input->tensor && (!chosen || input->tensor->count < chosen->tensor->count))
            chosen = input;
    }
    return operand(at, chosen);
}

static void add_operand(const selection *at, mt_text *list, const mt_value *value)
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
static const char *cut(const selection *at)
{
    const mt_outline *outline = &at->app->display.outline;
    mt_id_list marks = mt_outline_marks(at->arena, outline);
    if (!marks.count)
        return at->value ? mt_arena_printf(at->arena, "--to %s", result(at)) : NULL;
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

static const struct {
    mt_action action;
    const char *start;
    const char *(*words)(const selection *at);
    const char *end, *needs;
} edits[] = {
    {MT_DO_SET_PRECISION, "preview set-precision", nodes, " --to ", "a node, a fold or marks"},
    {MT_DO_INSERT_CAST, "preview insert-cast", result, " --to ", "a row with a result"},
    {MT_DO_RENAME, "apply rename", name, " ", "a node, an input or an output"},
    {MT_DO_SET_ATTR, "apply set-attr", nodes, " ", "a node or marks"},
    {MT_DO_SET_VALUE, "apply set-value", constant, " ", "a node that reads a constant"},
    {MT_DO_SET_IO_TYPE, "preview set-io-type", port, " --to ", "an input or an output of the model"},
    {MT_DO_BYPASS, "preview bypass", nodes, "", "a node or marks"},
    {MT_DO_ADD_OUTPUT, "apply add-output", result, "", "a row with a result"},
    {MT_DO_EXTRACT, "preview extract", cut, "", "marks, or a row with a result"},
};

static selection selected(mt_app *app)
{
    const mt_outline *outline = &app->display.outline;
    selection at = {app, &app->work, app->display.graph, mt_outline_selected(outline)};
    if ((at.row.kind == MT_ROW_INPUT || at.row.kind == MT_ROW_OUTPUT) && !at.row.is_family)
        at.value = mt_graph_value(at.graph, at.row.id);
    if (at.row.count) {
        const mt_node *last = mt_graph_node(at.graph, outline->members[at.row.first + at.row.count - 1]);
        at.node = at.row.kind == MT_ROW_NODE ? last : NULL;
        at.value = mt_node_output(at.graph, last, 0);
    }
    return at;
}

bool mt_graph_edit(mt_app *app, mt_action action)
{
    size_t i = 0;
    while (i < MT_COUNT(edits) && edits[i].action != action)
        i++;
    if (i == MT_COUNT(edits))
        return false;
    if (mt_preview_is_in_the_way(app))
        return true;
    selection at = selected(app);
    const char *words = edits[i].words(&at);
    if (words)
        mt_app_ask_command(app, mt_arena_printf(at.arena, "%s %s%s", edits[i].start, words, edits[i].end));
    else if (at.row.is_family)
        mt_app_say(app, MT_PLAIN, "This row stands for several; %s opens it.",
                   mt_app_key(app, MT_DO_OPEN).chars);
    else
        mt_app_say(app, MT_PLAIN, "%s needs %s.", mt_actions[action].name, edits[i].needs);
    return true;
}
