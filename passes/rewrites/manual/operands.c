#include "core/graph/query.h"
#include "passes/rewrites/manual/manual.h"
#include "passes/select.h"

#include <errno.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

mt_words mt_operand_items(const mt_rewrite *rw, const char *name)
{
    static const char separators[] = ", \t[]";
    mt_words words = mt_args_all(rw->scratch, rw->args, name), items = {0};
    for (size_t i = 0; i < words.count; i++) {
        const char *next = words.items[i];
        while (*(next += strspn(next, separators))) {
            size_t length = strcspn(next, separators);
            MT_PUSH(rw->scratch, items, mt_arena_strndup(rw->scratch, next, length));
            next += length;
        }
    }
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

mt_status mt_operand_main_values(const mt_rewrite *rw, const char *name, mt_id_list *out, mt_error *err)
{
    *out = (mt_id_list){0};
    const char *text = mt_args_text(rw->args, name);
    if (!text)
        return MT_OK;
    bool is_one_name = mt_graph_value_namesakes(rw->graph, text) > 0; /* even if it holds a comma */
    mt_words terms = is_one_name ? (mt_words){.items = &text, .count = 1} : mt_terms_split(rw->scratch, text);
    if (!terms.count)
        return mt_fail(err, MT_ERR_USAGE, "%s names no value", name);
    for (size_t i = 0; i < terms.count; i++) {
        const mt_value *value;
        const char *term = is_one_name ? text : mt_term_unescape(rw->scratch, terms.items[i]);
        MT_TRY(mt_select_value(rw->scratch, rw->graph, term, &value, err));
        if (value->scope != MT_MAIN)
            return mt_fail(err, MT_ERR_USAGE,
                           "'%s' exists only inside %s; choose a value of the main graph%s", value->name,
                           mt_scope_path(rw->scratch, rw->graph, value->scope),
                           mt_graph_scope(rw->graph, value->scope)->root == MT_MAIN
                               ? ""
                               : ", or apply inline-functions first");
        if (!is_listed(out, value->id))
            MT_PUSH(rw->scratch, *out, value->id);
    }
    return MT_OK;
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
