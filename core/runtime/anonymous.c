#include "core/runtime/anonymous.h"

#include "core/base/text.h"
#include "core/graph/query.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define OPENING "{#" /* and then the name's number, and a brace */

typedef struct {
    size_t stage; /* in which it has `alias` */
    char *alias;
} renaming;

struct mt_anonymiser {
    mt_arena *scratch, *passing;
    const mt_graph *graph;
    renaming *values;
    MT_LIST(char *) aliases; /* by number */
    size_t stage, count;     /* of the names in it so far */
    mt_text names;
};

mt_anonymiser *mt_anonymiser_new(mt_arena *scratch, const mt_graph *graph)
{
    mt_anonymiser *a = MT_NEW(scratch, mt_anonymiser);
    *a = (mt_anonymiser){scratch, NULL, graph, MT_NEW_ARRAY(scratch, renaming, mt_graph_value_limit(graph)),
                         .names.arena = scratch};
    return a;
}

static char *new_alias(mt_anonymiser *a, const char *name)
{
    if (a->count == a->aliases.count)
        MT_PUSH(a->scratch, a->aliases, mt_arena_printf(a->scratch, OPENING "%zu}", a->count));
    mt_text_add_bytes(&a->names, name, strlen(name) + 1);
    return a->aliases.items[a->count++];
}

static char *value_alias(mt_anonymiser *a, char *name)
{
    const mt_value *value = name && *name ? mt_graph_resolve(a->graph, MT_MAIN, name) : NULL;
    if (!value)
        return name;
    renaming *known = &a->values[value->id];
    if (known->stage != a->stage)
        *known = (renaming){a->stage, new_alias(a, name)};
    return known->alias;
}

static char **value_aliases(mt_anonymiser *a, char **names, size_t count)
{
    char **aliases = MT_NEW_ARRAY(a->passing, char *, count);
    for (size_t i = 0; i < count; i++)
        aliases[i] = value_alias(a, names[i]);
    return aliases;
}

static Onnx__Node *anonymous_node(mt_anonymiser *a, const Onnx__Node *node, mt_arena *arena, mt_stage *stage)
{
    Onnx__Node *copy = mt_message_like(a->passing, &onnx__node__descriptor, NULL);
    copy->name = node->name && *node->name ? new_alias(a, node->name) : NULL;
    copy->op_type = node->op_type, copy->domain = node->domain, copy->overload = node->overload;
    copy->input = value_aliases(a, node->input, copy->n_input = node->n_input);
    copy->output = value_aliases(a, node->output, copy->n_output = node->n_output);
    copy->attribute = node->attribute, copy->n_attribute = node->n_attribute;
    if (node->domain && strcmp(node->domain, MT_RUNTIME_DOMAIN) == 0 && node->n_attribute == 1) {
        Onnx__Attribute *id = mt_message_like(a->passing, &onnx__attribute__descriptor, node->attribute[0]);
        MT_PUSH(arena, stage->ids, (uint32_t)id->i);
        id->i = (int64_t)stage->ids.count - 1;
        copy->attribute = mt_arena_copy(a->passing, (void *)&id, 1, sizeof(Onnx__Attribute *));
    }
    return copy;
}

static void rename_infos(mt_anonymiser *a, Onnx__ValueInfo **infos, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        Onnx__ValueInfo *copy = mt_message_like(a->passing, &onnx__value_info__descriptor, NULL);
        copy->name = value_alias(a, infos[i]->name);
        copy->type = infos[i]->type;
        infos[i] = copy;
    }
}

void mt_anonymise(mt_anonymiser *a, Onnx__Graph *message, mt_arena *passing, mt_arena *arena, mt_stage *stage)
{
    a->passing = passing;
    a->stage++;
    a->count = a->names.length = 0;
    for (size_t i = 0; i < message->n_node; i++)
        message->node[i] = anonymous_node(a, message->node[i], arena, stage);
    for (size_t i = 0; i < message->n_initializer; i++) {
        Onnx__Tensor *copy = mt_message_like(a->passing, &onnx__tensor__descriptor, message->initializer[i]);
        copy->name = value_alias(a, copy->name);
        message->initializer[i] = copy;
    }
    rename_infos(a, message->input, message->n_input);
    rename_infos(a, message->output, message->n_output);
    rename_infos(a, message->value_info, message->n_value_info);
    stage->names = (mt_string){mt_arena_copy(arena, a->names.chars, a->names.length, 1), a->names.length};
}

/* The name that the alias at `at` stands for, or NULL. Sets *end to the brace that closes it. */
static const char *real_name(const mt_stage *stage, const char *at, char **end)
{
    if (strncmp(at, OPENING, strlen(OPENING)) != 0)
        return NULL;
    size_t number = strtoul(at + strlen(OPENING), end, 10), start = 0;
    for (; number && start < stage->names.length; number--)
        start += strlen(stage->names.chars + start) + 1;
    return **end == '}' && start < stage->names.length ? stage->names.chars + start : NULL;
}

void mt_restore_names(const mt_stage *stage, const char *said, char *out, size_t size)
{
    size_t length = 0;
    for (; *said && length + 1 < size; said++) {
        char *end;
        const char *name = real_name(stage, said, &end);
        if (name) {
            snprintf(out + length, size - length, "%s", name);
            length += strlen(out + length);
            said = end;
        } else {
            out[length++] = *said;
        }
    }
    out[length] = '\0';
}
