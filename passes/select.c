#include "passes/select.h"

#include "core/base/suggestion.h"
#include "core/base/text.h"
#include "core/graph/order.h"
#include "core/graph/query.h"

#include <fnmatch.h>
#include <stdlib.h>
#include <string.h>

mt_words mt_terms_split(mt_arena *arena, const char *list)
{
    mt_words terms = {0};
    for (const char *at = list;; at++) {
        if (*at == '\\' && at[1]) {
            at++;
        } else if (*at == ',' || !*at) {
            MT_PUSH(arena, terms, mt_arena_strndup(arena, list, (size_t)(at - list)));
            list = at + 1;
            if (!*at)
                return terms;
        }
    }
}

const char *mt_term_unescape(mt_arena *arena, const char *term)
{
    if (!strchr(term, '\\'))
        return term;
    char *plain = mt_arena_strdup(arena, term), *end = plain;
    for (; *term; term++) {
        term += *term == '\\' && term[1];
        *end++ = *term;
    }
    *end = '\0';
    return plain;
}

const char *mt_term_escape(mt_arena *arena, const char *name)
{
    static const char special[] = ",\\*?[";
    if (!strpbrk(name, special))
        return name;
    mt_text term = {.arena = arena};
    for (; *name; name++)
        mt_text_printf(&term, "%s%c", strchr(special, *name) ? "\\" : "", *name);
    return mt_text_string(&term);
}

/* ---- Values */

static bool parse_index(const char *text, size_t *index)
{
    char *end = NULL;
    *index = strtoul(text, &end, 10);
    return *text >= '0' && *text <= '9' && !*end;
}

/* All of that name, or the one that NAME@K means. */
static mt_id_list values_called(mt_arena *arena, const mt_graph *graph, const char *name)
{
    mt_id_list ids = mt_graph_values_named(arena, graph, name);
    const char *at = strrchr(name, '@');
    size_t k = 0;
    if (ids.count || !at || !parse_index(at + 1, &k))
        return ids;
    ids = mt_graph_values_named(arena, graph, mt_arena_strndup(arena, name, (size_t)(at - name)));
    return k >= 1 && k <= ids.count ? (mt_id_list){ids.items + k - 1, 1, 1} : (mt_id_list){0};
}

static mt_status no_such_value(const mt_graph *graph, const char *name, mt_error *err)
{
    mt_suggestion suggestion = {.typed = name};
    MT_EACH_VALUE (value, graph)
        mt_suggestion_offer(&suggestion, value->name);
    return mt_fail(err, MT_ERR_USAGE, "no value is named '%s'%s", name, mt_suggestion_text(&suggestion));
}

mt_status mt_select_value(mt_arena *arena, const mt_graph *graph, const char *name, const mt_value **out,
                          mt_error *err)
{
    *out = mt_graph_resolve(graph, MT_MAIN, name);
    if (*out)
        return MT_OK;
    mt_id_list ids = values_called(arena, graph, name);
    if (!ids.count)
        return no_such_value(graph, name, err);
    if (ids.count > 1)
        return mt_fail(err, MT_ERR_USAGE, "%zu subgraphs have a value '%s'; say which, as '%s@1' to '%s@%zu'",
                       ids.count, name, name, name, ids.count);
    *out = mt_graph_value(graph, ids.items[0]);
    return MT_OK;
}

const char *mt_value_operand(mt_arena *arena, const mt_graph *graph, const mt_value *value)
{
    if (mt_graph_value_namesakes(graph, value->name) < 2)
        return value->name;
    mt_scratch scratch;
    mt_id_list ids = mt_graph_values_named(mt_scratch_open(&scratch), graph, value->name);
    size_t k = 1;
    while (k < ids.count && ids.items[k - 1] != value->id)
        k++;
    mt_scratch_close(&scratch);
    return mt_arena_printf(arena, "%s@%zu", value->name, k);
}

const char *mt_value_term(mt_arena *arena, const mt_graph *graph, const mt_value *value)
{
    return mt_arena_printf(arena, "value:%s", mt_term_escape(arena, mt_value_operand(arena, graph, value)));
}

/* ---- Nodes */

const char *mt_node_term(mt_arena *arena, const mt_graph *graph, const mt_node *node)
{
    if (*node->name && mt_graph_node_namesakes(graph, node->name) == 1)
        return mt_term_escape(arena, node->name);
    const mt_value *output = mt_node_output(graph, node, 0);
    if (output && mt_graph_value_namesakes(graph, output->name) == 1)
        return mt_value_term(arena, graph, output);
    return mt_arena_printf(arena, "#%u", mt_node_number(graph, node->id));
}

const char *mt_nodes_word(mt_arena *arena, const mt_graph *graph, mt_id_list nodes)
{
    mt_text terms = {.arena = arena};
    for (size_t i = 0; i < nodes.count; i++)
        mt_text_printf(&terms, "%s%s", i ? "," : "",
                       mt_node_term(arena, graph, mt_graph_node(graph, nodes.items[i])));
    return mt_text_string(&terms);
}

typedef struct {
    mt_arena *arena;
    const mt_graph *graph;
    mt_selection *out;
    mt_numbering numbering; /* made for the first #N */
    mt_error *err;
} selector;

static bool take_named(selector *s, const char *name)
{
    mt_id_list ids = mt_graph_nodes_named(s->arena, s->graph, name);
    for (size_t i = 0; i < ids.count; i++)
        MT_PUSH(s->arena, s->out->nodes, ids.items[i]);
    return ids.count > 0;
}

static bool take_values(selector *s, const char *name)
{
    mt_id_list ids = values_called(s->arena, s->graph, name);
    for (size_t i = 0; i < ids.count; i++) {
        mt_node_id producer = mt_graph_value(s->graph, ids.items[i])->producer;
        MT_PUSH(s->arena, s->out->values, ids.items[i]);
        if (producer)
            MT_PUSH(s->arena, s->out->nodes, producer);
    }
    return ids.count > 0;
}

static mt_status take_number(selector *s, size_t number)
{
    if (!s->numbering.nodes)
        s->numbering = mt_number_nodes(s->arena, s->graph);
    if (number >= s->numbering.count)
        return mt_fail(s->err, MT_ERR_USAGE, "there is no node #%zu: the model has %u, numbered from 0",
                       number, s->numbering.count);
    MT_PUSH(s->arena, s->out->nodes, s->numbering.nodes[number]);
    return MT_OK;
}

static mt_status take_matching(selector *s, const char *pattern, bool by_op)
{
    size_t before = s->out->nodes.count;
    size_t literal = strcspn(pattern, "*?[\\"); /* fnmatch first widens both texts, which is slow */
    MT_EACH_NODE (node, s->graph) {
        const char *text = by_op ? node->op : node->name;
        if (strncmp(pattern, text, literal) == 0 && fnmatch(pattern, text, 0) == 0)
            MT_PUSH(s->arena, s->out->nodes, node->id);
    }
    if (s->out->nodes.count > before)
        return MT_OK;
    mt_suggestion suggestion = {.typed = pattern};
    MT_EACH_NODE (node, s->graph) {
        if (!by_op && strcmp(node->op, pattern) == 0)
            return mt_fail(s->err, MT_ERR_USAGE, "no node is named '%s'; did you mean 'op:%s'?", pattern,
                           pattern);
        mt_suggestion_offer(&suggestion, by_op ? node->op : node->name);
    }
    return mt_fail(s->err, MT_ERR_USAGE, "no node %s '%s'%s", by_op ? "has the operator" : "matches", pattern,
                   mt_suggestion_text(&suggestion));
}

static mt_status take_term(selector *s, const char *term)
{
    const char *name = mt_term_unescape(s->arena, term);
    size_t number = 0;
    if (!*term)
        return mt_fail(s->err, MT_ERR_USAGE, "the list of nodes has an empty term");
    if (take_named(s, name))
        return MT_OK;
    if (*term == '#' && parse_index(term + 1, &number))
        return take_number(s, number);
    if (strncmp(term, "op:", 3) == 0)
        return take_matching(s, term + 3, true);
    if (strncmp(term, "value:", 6) == 0)
        return take_values(s, name + 6) ? MT_OK : no_such_value(s->graph, name + 6, s->err);
    return take_values(s, name) ? MT_OK : take_matching(s, term, false);
}

mt_status mt_select(mt_arena *arena, const mt_graph *graph, const char *nodes, mt_selection *out,
                    mt_error *err)
{
    *out = (mt_selection){0};
    selector s = {.arena = arena, .graph = graph, .out = out, .err = err};
    mt_words terms = take_named(&s, nodes) ? (mt_words){0} : mt_terms_split(arena, nodes);
    for (size_t i = 0; i < terms.count; i++) {
        const char *term = terms.items[i];
        if (*term == ' ' && !mt_graph_node_namesakes(graph, mt_term_unescape(arena, term)))
            term += strspn(term, " "); /* "a, b" */
        MT_TRY(take_term(&s, term));
    }
    mt_ids_sort_unique(&out->nodes);
    mt_ids_sort_unique(&out->values);
    return MT_OK;
}

mt_status mt_select_node(mt_arena *arena, const mt_graph *graph, const char *nodes, const mt_node **out,
                         mt_error *err)
{
    mt_selection selection;
    MT_TRY(mt_select(arena, graph, nodes, &selection, err));
    if (selection.nodes.count != 1)
        return mt_fail(err, MT_ERR_USAGE, "'%s' matches %zu nodes, and exactly one is needed", nodes,
                       selection.nodes.count);
    *out = mt_graph_node(graph, selection.nodes.items[0]);
    return MT_OK;
}
