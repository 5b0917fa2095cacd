/* A node is told by the outermost module that has no other kind of node, or else by its operator and its own
 * module. Entries that differ only in a number, each in its turn, and then only in the operator, become one.
 */
#include "core/base/text.h"
#include "core/graph/query.h"
#include "core/onnx/metadata.h"
#include "core/ops/traits.h"
#include "passes/node_sets.h"

#include <stdlib.h>
#include <string.h>

enum { MOST_LAYER_DIGITS = 6, MOST_OPS_NAMED = 6 };

#define DIGITS "0123456789"

typedef struct {
    const char *head, *tail; /* the module, before and after the number that is being merged */
    const char *op;          /* "" for all of the module */
    const char *layers;      /* "7" or "{2-29}"; "" if it has no number */
    long layer;              /* or -1 */
    size_t count, first;
} entry;

typedef MT_LIST(entry) entries;

static const char *module_of(mt_arena *arena, const mt_node *node)
{
    char path[MT_MODULE_PATH_SIZE];
    if (mt_node_module(node, path))
        return mt_arena_strdup(arena, path);
    const char *slash = strrchr(node->name, '/');
    return slash && slash != node->name
               ? mt_arena_strndup(arena, node->name, (size_t)(slash + 1 - node->name))
               : "";
}

const char *mt_node_place_in_layer(mt_arena *arena, const mt_node *node)
{
    const char *module = module_of(arena, node), *leaf = strrchr(node->name, '/');
    size_t start = strcspn(module, DIGITS);
    return module[start]
               ? mt_arena_printf(arena, "%.*s#%s %s", (int)start, module,
                                 module + start + strspn(module + start, DIGITS), leaf ? leaf : node->op)
               : NULL;
}

static int compare_texts(const void *left, const void *right)
{
    return strcmp(*(const char *const *)left, *(const char *const *)right);
}

/* Of the other nodes that compute floats, sorted. */
static mt_words other_modules(mt_arena *arena, const mt_graph *graph, mt_id_list nodes)
{
    bool *is_listed = MT_NEW_ARRAY(arena, bool, mt_graph_node_limit(graph));
    for (size_t i = 0; i < nodes.count; i++)
        is_listed[nodes.items[i]] = true;
    mt_words modules = {0};
    MT_EACH_NODE (node, graph) {
        const mt_value *output = mt_node_output(graph, node, 0);
        if (!is_listed[node->id] && mt_compute_type_of(output) && !output->tensor && !mt_node_casts(node) &&
            !mt_node_moves_data(node))
            MT_PUSH(arena, modules, module_of(arena, node));
    }
    if (modules.count)
        qsort(modules.items, modules.count, sizeof *modules.items, compare_texts);
    return modules;
}

static int compare_with_start(const void *start, const void *item)
{
    return strncmp(start, *(const char *const *)item, strlen(start));
}

static entry entry_of(mt_arena *arena, const mt_node *node, mt_words others)
{
    const char *module = module_of(arena, node), *op = node->op;
    for (const char *slash = *module ? strchr(module + 1, '/') : NULL; slash;
         slash = strchr(slash + 1, '/')) {
        const char *outer = mt_arena_strndup(arena, module, (size_t)(slash + 1 - module));
        if (!others.count ||
            !bsearch(outer, others.items, others.count, sizeof *others.items, compare_with_start)) {
            module = outer;
            op = "";
            break;
        }
    }
    return (entry){"", module, op, "", -1, 1};
}

/* Makes the first number of its tail the layer. Says whether there was one. */
static bool take_number(mt_arena *arena, entry *e)
{
    const char *rest = e->tail;
    size_t start = strcspn(rest, DIGITS), digits = strspn(rest + start, DIGITS);
    if (digits > MOST_LAYER_DIGITS || (digits > 1 && rest[start] == '0')) {
        start = strlen(rest);
        digits = 0;
    }
    e->head = mt_arena_printf(arena, "%s%s%.*s", e->head, e->layers, (int)start, rest);
    e->layers = "";
    e->layer = digits ? strtol(rest + start, NULL, 10) : -1;
    e->tail = rest + start + digits;
    return digits > 0;
}

/* All but the layer's number. */
static int compare_kinds(const entry *a, const entry *b, bool with_op)
{
    int order = strcmp(a->head, b->head);
    order = order ? order : strcmp(a->tail, b->tail);
    order = order ? order : strcmp(a->layers, b->layers);
    order = order ? order : !*a->op - !*b->op;
    return order || !with_op ? order : strcmp(a->op, b->op);
}

static int compare_entries(const void *left, const void *right)
{
    const entry *a = left, *b = right;
    int order = compare_kinds(a, b, true);
    return order ? order : (a->layer > b->layer) - (a->layer < b->layer);
}

/* "2-29,31", from rising layers. */
static const char *layers_text(mt_arena *arena, const entry *items, size_t count)
{
    if (items[0].layer == items[count - 1].layer)
        return items[0].layer < 0 ? "" : mt_arena_printf(arena, "%ld", items[0].layer);
    mt_text text = {.arena = arena};
    for (size_t i = 0; i < count; i++) {
        long first = items[i].layer;
        while (i + 1 < count && items[i + 1].layer <= items[i].layer + 1)
            i++;
        mt_text_printf(&text, "%c%ld", text.length ? ',' : '{', first);
        if (items[i].layer > first)
            mt_text_printf(&text, "-%ld", items[i].layer);
    }
    mt_text_add(&text, "}");
    return mt_text_string(&text);
}

static const char *ops_text(mt_arena *arena, const entry *items, size_t count)
{
    mt_text text = {.arena = arena};
    size_t named = count > MOST_OPS_NAMED ? MOST_OPS_NAMED / 2 : count;
    for (size_t i = 0; i < named; i++)
        mt_text_printf(&text, "%s%s", !i ? "" : i + 1 < count ? ", " : " and ", items[i].op);
    if (named < count)
        mt_text_printf(&text, " and %zu other operators", count - named);
    return mt_text_string(&text);
}

/* Joins the entries that differ only in their layer, or else those that differ only in their operator. */
static entries merged(mt_arena *arena, entries all, bool over_layers)
{
    entries joined = {0};
    if (all.count)
        qsort(all.items, all.count, sizeof *all.items, compare_entries);
    for (size_t at = 0; at < all.count;) {
        const entry *first = &all.items[at];
        entry sum = *first;
        size_t count = 1;
        for (; at + count < all.count && compare_kinds(first, first + count, over_layers) == 0; count++) {
            sum.count += first[count].count;
            sum.first = first[count].first < sum.first ? first[count].first : sum.first;
        }
        if (over_layers)
            sum.layers = layers_text(arena, first, count);
        else
            sum.op = ops_text(arena, first, count);
        MT_PUSH(arena, joined, sum);
        at += count;
    }
    return joined;
}

static int compare_phrases(const void *left, const void *right)
{
    const mt_node_phrase *a = left, *b = right;
    if (a->count != b->count)
        return a->count > b->count ? -1 : 1;
    return a->first < b->first ? -1 : 1;
}

mt_node_phrases mt_node_phrases_of(mt_arena *arena, const mt_graph *graph, mt_id_list nodes)
{
    mt_scratch scratch;
    mt_arena *work = mt_scratch_open(&scratch);
    mt_words others = other_modules(work, graph, nodes);
    entries all = {0};
    for (size_t i = 0; i < nodes.count; i++) {
        MT_PUSH(work, all, entry_of(work, mt_graph_node(graph, nodes.items[i]), others));
        all.items[i].first = i;
    }
    for (bool has_numbers = true; has_numbers; all = merged(work, all, true)) {
        has_numbers = false;
        for (size_t i = 0; i < all.count; i++)
            has_numbers |= take_number(work, &all.items[i]);
    }
    all = merged(work, all, false);

    mt_node_phrases phrases = {0};
    for (size_t i = 0; i < all.count; i++) {
        const entry *e = &all.items[i];
        const char *module = e->head;
        const char *words = *e->op ? mt_arena_printf(arena, "%s%s%s", e->op, *module ? " in " : "", module)
                                   : mt_arena_printf(arena, "all of %s", module);
        MT_PUSH(arena, phrases, (mt_node_phrase){words, e->count, e->first});
    }
    if (phrases.count)
        qsort(phrases.items, phrases.count, sizeof *phrases.items, compare_phrases);
    mt_scratch_close(&scratch);
    return phrases;
}
