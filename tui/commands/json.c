/* The JSON of a reply. */
#include "core/graph/query.h"
#include "passes/select.h"
#include "tui/commands/reply.h"

#include <math.h>
#include <string.h>

static json_t *attach(json_t *parent, const char *key, json_t *child)
{
    if (!child || (key ? json_object_set_new(parent, key, child) : json_array_append_new(parent, child)) != 0)
        mt_unwind(MT_ERR_MEMORY);
    return child;
}

json_t *mt_json_object(json_t *parent, const char *key)
{
    return parent ? attach(parent, key, json_object()) : NULL;
}

json_t *mt_json_array(json_t *parent, const char *key)
{
    return parent ? attach(parent, key, json_array()) : NULL;
}

void mt_json_null(json_t *parent, const char *key)
{
    if (parent)
        attach(parent, key, json_null());
}

void mt_json_text(json_t *parent, const char *key, const char *text)
{
    if (!parent)
        return;
    json_t *string = text ? json_string(text) : json_null();
    if (!string) { /* it is not UTF-8 */
        mt_scratch scratch;
        string = json_string(mt_printable(mt_scratch_open(&scratch), text));
        mt_scratch_close(&scratch);
    }
    attach(parent, key, string);
}

void mt_json_int(json_t *parent, const char *key, int64_t number)
{
    if (parent)
        attach(parent, key, json_integer(number));
}

void mt_json_count(json_t *parent, const char *key, uint64_t number)
{
    mt_json_int(parent, key, number > INT64_MAX ? INT64_MAX : (int64_t)number);
}

void mt_json_number(json_t *parent, const char *key, double number)
{
    if (!isfinite(number))
        mt_json_text(parent, key, isnan(number) ? "nan" : number > 0 ? "inf" : "-inf");
    else if (parent)
        attach(parent, key, json_real(number));
}

void mt_json_bool(json_t *parent, const char *key, bool truth)
{
    if (parent)
        attach(parent, key, json_boolean(truth));
}

static void release_json(void *json)
{
    json_decref(json);
}

json_t *mt_json_root(mt_reply *reply)
{
    json_t *root = json_object();
    if (!root)
        mt_unwind(MT_ERR_MEMORY);
    mt_arena_own(&reply->arena, release_json, root);
    return root;
}

/* ASCII only, so that no character of a model can steer the terminal that shows it. */
void mt_say_json(mt_reply *reply, const json_t *json)
{
    char *text = json_dumps(json, JSON_ENSURE_ASCII);
    if (!text)
        mt_unwind(MT_ERR_MEMORY);
    mt_arena_own(&reply->arena, free, text);
    reply->text.arena = &reply->arena;
    mt_text_add(&reply->text, text);
    mt_text_add(&reply->text, "\n");
}

void mt_json_type(mt_arena *arena, json_t *object, const mt_type *type)
{
    if (!object)
        return;
    mt_json_text(object, "dtype", mt_type_name(arena, type));
    if (mt_type_rank(type) == MT_RANK_UNKNOWN) {
        mt_json_null(object, "shape");
        return;
    }
    json_t *shape = mt_json_array(object, "shape");
    for (int32_t i = 0; i < type->rank; i++) {
        if (type->dims[i].size != MT_DIM_UNKNOWN)
            mt_json_int(shape, NULL, type->dims[i].size);
        else
            mt_json_text(shape, NULL, type->dims[i].name);
    }
}

void mt_json_place(mt_arena *arena, json_t *object, const mt_graph *graph, mt_node_id node_id,
                   mt_value_id value_id)
{
    if (!object)
        return;
    const mt_node *node = mt_graph_node(graph, node_id);
    const mt_value *value = mt_graph_value(graph, value_id);
    mt_json_text(object, "node", !node ? NULL : *node->name ? node->name : mt_node_term(arena, graph, node));
    mt_json_text(object, "value", value ? value->name : NULL);
    mt_json_text(object, "scope",
                 mt_scope_path(arena, graph,
                               node    ? node->scope
                               : value ? value->scope
                                       : MT_MAIN));
}
