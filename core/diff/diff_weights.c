/* The weights that two models do not share. */
#include "core/diff/differ.h"

#include "core/analysis/product.h"
#include "core/base/progress.h"
#include "core/base/text.h"
#include "core/graph/query.h"

#include <stdlib.h>
#include <string.h>

/* A weight as its readers see it. */
typedef struct {
    const mt_graph *graph;
    const mt_value *value;
    mt_quant quant;     /* all zero for a plain weight */
    mt_quant_data data; /* for a plain one, its own tensor as `numbers` */
    const char *problem;
} reading;

static reading read_weight(mt_arena *arena, const mt_graph *graph, const mt_value *weight)
{
    reading r = {graph, weight};
    if (!mt_quant_of_codes(graph, weight, &r.quant) || r.quant.scale_kind == MT_SCALE_ONE)
        return (reading){graph, weight, .data.numbers = weight->tensor};
    r.problem = mt_quant_read(arena, graph, &r.quant, &r.data);
    return r;
}

/* For a weight that is a matrix in a product, the axis of its output channels; otherwise -1. */
static int64_t channel_axis(mt_arena *arena, const reading *r)
{
    if (r->quant.role == MT_QUANT_OPERAND)
        return r->quant.transposed ? 0 : r->quant.block ? -1 : mt_quant_axis(&r->quant, 2);
    mt_id_list products = mt_products_of(arena, r->graph, r->quant.wide ? r->quant.wide : r->value);
    const mt_node *node = products.count ? mt_graph_node(r->graph, products.items[0]) : NULL;
    return node ? (int64_t)mt_channel_axis(r->graph, node, mt_weight_slot(r->graph, node), 2) : -1;
}

static bool is_transposed(mt_arena *arena, const reading *before, const reading *after)
{
    if (before->quant.role != MT_QUANT_OPERAND && after->quant.role != MT_QUANT_OPERAND)
        return false;
    bool are_matrices = before->data.numbers->rank == 2 && after->data.numbers->rank == 2;
    int64_t was = are_matrices ? channel_axis(arena, before) : -1,
            is = are_matrices ? channel_axis(arena, after) : -1;
    return was < 0 || is < 0 ? before->quant.transposed != after->quant.transposed : was != is;
}

/* A fused operator may store the transpose of what the wide one took. A stored tensor is the cheaper to turn.
 */
static void align(mt_arena *arena, reading *before, reading *after)
{
    const mt_tensor **turned = before->quant.node ? &after->data.numbers : &before->data.numbers;
    if ((*turned)->rank >= 2 && (*turned)->count && (*turned)->storage != MT_STORED_SPARSE &&
        mt_tensor_readable(*turned) && is_transposed(arena, before, after))
        *turned = mt_tensor_transpose(arena, *turned);
}

/* `same` is about what is stored, since a scale is a weight of its own. The figures are about the numbers. */
static mt_tensor_difference compare_readings(mt_arena *arena, reading *before, reading *after)
{
    const mt_tensor *old = before->value->tensor, *new = after->value->tensor;
    bool is_plain = !before->quant.node && !after->quant.node;
    if (is_plain || old->dtype == new->dtype) {
        mt_tensor_difference stored = mt_tensor_compare(old, new);
        if (is_plain || stored.same || (before->problem && after->problem))
            return stored;
    }
    if (before->problem || after->problem)
        return (mt_tensor_difference){.problem = before->problem ? before->problem : after->problem};
    align(arena, before, after);
    mt_tensor_difference numbers = mt_tensor_compare(before->data.numbers, after->data.numbers);
    return numbers.same ? (mt_tensor_difference){.measured = true} : numbers;
}

static const char *stored_text(mt_differ *d, const reading *r)
{
    return mt_arena_printf(d->arena, "%s%s", mt_tensor_brief(d->arena, r->value->tensor),
                           r->data.codes && !r->problem ? " scaled" : "");
}

static const char *change_group(mt_differ *d, const mt_tensor *old, const mt_tensor *new)
{
    if (old->dtype != new->dtype)
        return mt_differ_arrow(d, mt_dtype_name(old->dtype), mt_dtype_name(new->dtype));
    return mt_dtype_name(new->dtype);
}

static void diff_weight(mt_differ *d, const mt_value *old, const mt_value *new)
{
    reading before = read_weight(d->arena, d->before, old), after = read_weight(d->arena, d->after, new);
    mt_tensor_difference data = compare_readings(d->arena, &before, &after);
    mt_differ_add_rename(d, old, new);
    if (data.same)
        return;
    const char *was = stored_text(d, &before), *now = stored_text(d, &after);
    mt_text text = {.arena = d->arena};
    mt_text_add(&text, strcmp(was, now) == 0 ? now : mt_differ_arrow(d, was, now));
    if (data.problem)
        mt_text_printf(&text, "; not compared: %s", data.problem);
    mt_difference entry = {MT_DIFF_CHANGED,
                           "weight",
                           new->name,
                           .detail = text.chars,
                           .group = change_group(d, old->tensor, new->tensor),
                           .data = mt_arena_copy(d->arena, &data, 1, sizeof data),
                           .near = old->name};
    if (after.quant.node && !after.problem) {
        entry.format = mt_quant_format_name(&after.quant);
        entry.layout = mt_quant_text(d->arena, &after.quant);
        entry.levels = mt_count_levels(after.data.codes);
    }
    mt_differ_add(d, MT_DIFF_WEIGHT, new->scope, entry);
}

static void add_weight(mt_differ *d, mt_diff_change change, const mt_value *weight)
{
    mt_differ_add(d, MT_DIFF_WEIGHT, weight->scope,
                  (mt_difference){change, "weight", weight->name,
                                  .detail = mt_tensor_brief(d->arena, weight->tensor),
                                  .group = mt_dtype_name(weight->tensor->dtype)});
}

static double sort_error(const mt_difference *entry)
{
    return entry->data && entry->data->measured ? entry->data->error : -1;
}

static int by_falling_error(const void *left, const void *right)
{
    const mt_difference *a = left, *b = right;
    if (sort_error(a) != sort_error(b))
        return sort_error(a) > sort_error(b) ? -1 : 1;
    if (a->change != b->change)
        return a->change > b->change ? -1 : 1;
    int order = strcmp(a->scope, b->scope);
    return order ? order : strcmp(a->name, b->name);
}

/* A Constant that comes or goes is listed as a node. */
void mt_differ_weights(mt_differ *d)
{
    MT_EACH_VALUE (old, d->before) {
        const mt_value *new = mt_graph_value(d->after, d->match.values.forward[old->id]);
        if (old->is_initializer && !(new &&new->tensor) && d->match.scopes.forward[old->scope])
            add_weight(d, MT_DIFF_REMOVED, old);
    }
    MT_EACH_VALUE (new, d->after) {
        const mt_value *old = mt_graph_value(d->before, d->match.values.back[new->id]);
        if (new->tensor && old && old->tensor) {
            mt_progress("Comparing weights", new->id, mt_graph_value_limit(d->after));
            diff_weight(d, old, new);
        } else if (new->tensor &&new->is_initializer && d->match.scopes.back[new->scope]) {
            add_weight(d, MT_DIFF_ADDED, new);
        }
    }
    mt_differences *weights = &d->diff.of[MT_DIFF_WEIGHT];
    if (weights->count)
        qsort(weights->items, weights->count, sizeof *weights->items, by_falling_error);
}
