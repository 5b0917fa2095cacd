/* The weights that two models do not share. */
#include "core/diff/differ.h"

#include "core/base/progress.h"
#include "core/base/text.h"
#include "core/graph/query.h"

#include <stdlib.h>
#include <string.h>

/* The first reader of the value, if that takes it as its data. */
static const mt_node *data_reader(const mt_graph *graph, const mt_value *value)
{
    return value && value->use_count && value->uses[0].slot == 0 ? mt_graph_node(graph, value->uses[0].node)
                                                                 : NULL;
}

/* The weight as its readers see it: dequantised, if the first of them does that. An embedding's rows may be
 * looked up first. */
static mt_quantised as_read(const mt_graph *graph, const mt_value *weight)
{
    mt_quantised plain = {.codes = weight->tensor};
    const mt_node *reader = data_reader(graph, weight);
    bool looked_up = mt_node_is(reader, "Gather");
    if (looked_up)
        reader = data_reader(graph, mt_node_output(graph, reader, 0));
    if (!mt_node_is(reader, "DequantizeLinear"))
        return plain;
    const mt_value *scale = mt_node_input(graph, reader, 1), *zero = mt_node_input(graph, reader, 2);
    if (!scale || !scale->tensor || (zero && !zero->tensor) || (looked_up && scale->tensor->count != 1))
        return plain;
    mt_quantised scaled = {weight->tensor, scale->tensor, zero ? zero->tensor : NULL,
                           mt_node_int(reader, "axis", 1), mt_node_int(reader, "block_size", 0)};
    return mt_quantised_is_sound(&scaled) ? scaled : plain;
}

static const char *stored_text(mt_differ *d, const mt_quantised *weight)
{
    return mt_arena_printf(d->arena, "%s%s", mt_tensor_brief(d->arena, weight->codes),
                           weight->scales ? " scaled" : "");
}

static const char *change_group(mt_differ *d, const mt_tensor *old, const mt_tensor *new)
{
    if (old->dtype != new->dtype)
        return mt_differ_arrow(d, mt_dtype_name(old->dtype), mt_dtype_name(new->dtype));
    return mt_dtype_name(new->dtype);
}

static void diff_weight(mt_differ *d, const mt_value *old, const mt_value *new)
{
    mt_quantised before = as_read(d->before, old), after = as_read(d->after, new);
    mt_tensor_difference data = mt_quantised_compare(&before, &after);
    mt_differ_add_rename(d, old, new);
    if (data.same)
        return;
    const char *was = stored_text(d, &before), *now = stored_text(d, &after);
    mt_text text = {.arena = d->arena};
    mt_text_add(&text, strcmp(was, now) == 0 ? now : mt_differ_arrow(d, was, now));
    if (data.problem)
        mt_text_printf(&text, "; not compared: %s", data.problem);
    mt_differ_add(d, MT_DIFF_WEIGHT, new->scope,
                  (mt_difference){MT_DIFF_CHANGED, "weight", new->name, .detail = text.chars,
                                  .group = change_group(d, old->tensor, new->tensor),
                                  .data = mt_arena_copy(d->arena, &data, 1, sizeof data)});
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
