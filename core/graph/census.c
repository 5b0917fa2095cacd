#include "core/graph/census.h"

#include "core/base/text.h"
#include "core/graph/changes.h"
#include "core/graph/query.h"

#include <stdlib.h>
#include <string.h>

/* `times` is 1, or -1 wrapped round to take one out again. */
static void count_node(mt_census *census, const mt_node *node, uint64_t times)
{
    if (!node)
        return;
    census->nodes += times;
    census->casts += mt_node_is(node, "Cast") || mt_node_is(node, "CastLike") ? times : 0;
}

static void count_value(mt_census *census, const mt_value *value, uint64_t times)
{
    if (!value)
        return;
    census->values += times;
    census->by_dtype[mt_type_leaf(value->type)].values += times;
    if (value->tensor) {
        uint64_t bytes = mt_tensor_bytes(value->tensor) * times;
        census->weights += times;
        census->weight_bytes += bytes;
        census->by_dtype[value->tensor->dtype].weights += times;
        census->by_dtype[value->tensor->dtype].bytes += bytes;
    }
}

mt_census mt_census_take(const mt_graph *graph)
{
    mt_census census = {0};
    for (mt_node_id id = 1; id < mt_graph_node_limit(graph); id++)
        count_node(&census, mt_graph_node(graph, id), 1);
    MT_EACH_VALUE (value, graph)
        count_value(&census, value, 1);
    return census;
}

mt_census mt_census_update(mt_census census, const mt_graph *before, const mt_graph *after)
{
    mt_scratch scratch;
    mt_changes changes = mt_graph_changes(mt_scratch_open(&scratch), before, after);
    for (size_t i = 0; i < changes.nodes.count; i++) {
        count_node(&census, mt_graph_node(before, changes.nodes.items[i]), UINT64_MAX);
        count_node(&census, mt_graph_node(after, changes.nodes.items[i]), 1);
    }
    for (size_t i = 0; i < changes.values.count; i++) {
        count_value(&census, mt_graph_value(before, changes.values.items[i]), UINT64_MAX);
        count_value(&census, mt_graph_value(after, changes.values.items[i]), 1);
    }
    mt_scratch_close(&scratch);
    return census;
}

static int most_frequent_first(const void *a, const void *b)
{
    const mt_op_count *x = a, *y = b;
    if (x->count != y->count)
        return x->count < y->count ? 1 : -1;
    int by_domain = strcmp(x->domain, y->domain);
    return by_domain ? by_domain : strcmp(x->op, y->op);
}

mt_op_counts mt_census_operators(mt_arena *arena, const mt_graph *graph)
{
    mt_scratch scratch;
    size_t slots = (size_t)mt_graph_node_count(graph) * 2 + 1; /* few are touched, so few cost memory */
    uint32_t *table =
        MT_NEW_ARRAY(mt_scratch_open(&scratch), uint32_t, slots); /* an index into counts, plus 1 */
    mt_op_counts counts = {0};
    MT_EACH_NODE (node, graph) {
        size_t slot = (mt_hash_text(node->op) + 31 * mt_hash_text(node->domain)) % slots;
        while (table[slot] &&
               !mt_node_is_in(node, counts.items[table[slot] - 1].domain, counts.items[table[slot] - 1].op))
            slot = (slot + 1) % slots;
        if (!table[slot]) {
            MT_PUSH(arena, counts, (mt_op_count){node->domain, node->op, 0});
            table[slot] = (uint32_t)counts.count;
        }
        counts.items[table[slot] - 1].count++;
    }
    mt_scratch_close(&scratch);
    if (counts.count)
        qsort(counts.items, counts.count, sizeof *counts.items, most_frequent_first);
    return counts;
}
