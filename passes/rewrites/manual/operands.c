#include "core/graph/query.h"
#include "passes/rewrites/manual/manual.h"
#include "passes/select.h"

#include <errno.h>
#include <fnmatch.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

static void add_items(mt_arena *arena, const char *word, mt_words *items)
{
    static const char separators[] = ", \t[]";
    while (*(word += strspn(word, separators))) {
        size_t length = strcspn(word, separators);
        MT_PUSH(arena, *items, mt_arena_strndup(arena, word, length));
        word += length;
    }
}

mt_words mt_items_of(mt_arena *arena, const char *word)
{
    mt_words items = {0};
    add_items(arena, word, &items);
    return items;
}

mt_words mt_operand_items(const mt_rewrite *rw, const char *name)
{
    mt_words words = mt_args_all(rw->scratch, rw->args, name), items = {0};
    for (size_t i = 0; i < words.count; i++)
        add_items(rw->scratch, words.items[i], &items);
    return items;
}

bool mt_parse_int(const char *text, int64_t *out)
{
    char *end;
    errno = 0;
    *out = strtoll(text, &end, 10);
    return *text && !*end && errno == 0;
}

bool mt_parse_real(const char *text, double *out)
{
    char *end;
    errno = 0;
    *out = strtod(text, &end);
    return *text && !*end && (errno == 0 || (isfinite(*out) && *out != 0));
}

static bool is_listed(const mt_id_list *list, uint32_t id)
{
    for (size_t i = 0; i < list->count; i++)
        if (list->items[i] == id)
            return true;
    return false;
}

/* A value's name is one term, even if it holds a comma. */
static mt_words terms_of(const mt_rewrite *rw, const char *text)
{
    return mt_terms_split(
        rw->scratch, mt_graph_value_namesakes(rw->graph, text) ? mt_term_escape(rw->scratch, text) : text);
}

static mt_status main_value(const mt_rewrite *rw, const char *term, const mt_value **out, mt_error *err)
{
    MT_TRY(mt_select_value(rw->scratch, rw->graph, mt_term_unescape(rw->scratch, term), out, err));
    const mt_value *value = *out;
    if (value->scope == MT_MAIN)
        return MT_OK;
    return mt_fail(
        err, MT_ERR_USAGE, "'%s' exists only inside %s; choose a value of the main graph%s", value->name,
        mt_scope_path(rw->scratch, rw->graph, value->scope),
        mt_graph_scope(rw->graph, value->scope)->root == MT_MAIN ? "" : ", or apply inline-functions first");
}

mt_status mt_operand_main_values(const mt_rewrite *rw, const char *name, mt_id_list *out, mt_error *err)
{
    *out = (mt_id_list){0};
    const char *text = mt_args_text(rw->args, name);
    mt_words terms = text ? terms_of(rw, text) : (mt_words){0};
    for (size_t i = 0; i < terms.count; i++) {
        const mt_value *value;
        MT_TRY(main_value(rw, terms.items[i], &value, err));
        if (!is_listed(out, value->id))
            MT_PUSH(rw->scratch, *out, value->id);
    }
    return MT_OK;
}

static void add_port(mt_arena *arena, mt_port_list *ports, mt_named_port port)
{
    for (size_t i = 0; i < ports->count; i++) {
        if (ports->items[i].value == port.value) {
            ports->items[i].by_glob &= port.by_glob;
            return;
        }
    }
    MT_PUSH(arena, *ports, port);
}

/* Adds the ports that are `named`, or without it those that match. False if there is none. */
static bool add_ports(const mt_rewrite *rw, mt_port_sides sides, const mt_value *named, const char *glob,
                      mt_port_list *out)
{
    const mt_scope *scope = mt_graph_scope(rw->graph, MT_MAIN);
    bool found = false;
    for (uint32_t i = 0; i < scope->input_count + scope->output_count; i++) {
        bool is_input = i < scope->input_count;
        const mt_port *port = is_input ? &scope->inputs[i] : &scope->outputs[i - scope->input_count];
        const mt_value *value = mt_graph_value(rw->graph, port->value);
        if (!value || !(sides & (is_input ? MT_INPUTS : MT_OUTPUTS)) ||
            (named ? value != named : fnmatch(glob, value->name, 0) != 0))
            continue;
        add_port(rw->scratch, out, (mt_named_port){value->id, !named});
        found = true;
    }
    return found;
}

mt_status mt_operand_ports(const mt_rewrite *rw, const char *name, mt_port_sides sides, mt_port_list *out,
                           mt_error *err)
{
    *out = (mt_port_list){0};
    const char *what = sides == MT_INPUTS    ? "an input"
                       : sides == MT_OUTPUTS ? "an output"
                                             : "an input or an output";
    mt_words terms = terms_of(rw, mt_args_text(rw->args, name));
    for (size_t i = 0; i < terms.count; i++) {
        const char *term = terms.items[i];
        const mt_value *value = NULL;
        if (!strpbrk(term, "*?[") || mt_graph_value_namesakes(rw->graph, mt_term_unescape(rw->scratch, term)))
            MT_TRY(main_value(rw, term, &value, err));
        if (!add_ports(rw, sides, value, term, out))
            return mt_fail(err, MT_ERR_USAGE, "'%s' %s %s of the model%s", value ? value->name : term,
                           value ? "is not" : "does not match", what,
                           value && sides == (MT_INPUTS | MT_OUTPUTS) ? "; see insert-cast" : "");
    }
    return MT_OK;
}

mt_status mt_operand_visible(const mt_rewrite *rw, const char *word, mt_scope_id scope, const mt_value **out,
                             mt_error *err)
{
    *out = mt_graph_resolve(rw->graph, scope, word);
    if (!*out)
        MT_TRY(mt_select_value(rw->scratch, rw->graph, word, out, err));
    if (mt_scope_contains(rw->graph, (*out)->scope, scope))
        return MT_OK;
    const char *place = mt_scope_path(rw->scratch, rw->graph, (*out)->scope);
    return mt_fail(err, MT_ERR_MODEL, "'%s' exists only inside %s", (*out)->name,
                   *place ? place : "the main graph");
}

mt_status mt_operand_nodes(const mt_rewrite *rw, mt_id_list *out, mt_error *err)
{
    const char *text = mt_args_text(rw->args, "NODES");
    mt_selection selection;
    MT_TRY(mt_select(rw->scratch, rw->graph, text, &selection, err));
    if (!selection.nodes.count)
        return mt_fail(err, MT_ERR_USAGE, "'%s' names no node", text);
    *out = selection.nodes;
    return MT_OK;
}
