/* Exporters put the Casts, Transposes and dequantisations of all weights at the top of a graph. Run there,
 * they would hold the whole model in f32 at once. */
#include "core/graph/order.h"
#include "core/graph/query.h"
#include "passes/measure/shadow/shadow.h"

#include <stdlib.h>

#define WAITS UINT32_MAX

typedef struct {
    uint32_t due, position;
    mt_node_id node;
} slot_in_time;

static int compare_slots(const void *left, const void *right)
{
    const slot_in_time *a = left, *b = right;
    if (a->due != b->due)
        return a->due < b->due ? -1 : 1;
    return a->position < b->position ? -1 : 1;
}

static bool reads_only_weights(const mt_graph *graph, const mt_node *node, const uint32_t *due)
{
    for (size_t slot = 0; slot < node->input_count; slot++) {
        const mt_value *input = mt_node_input(graph, node, slot);
        if (input && !input->tensor && (input->scope != node->scope || due[input->producer] != WAITS))
            return false;
    }
    return node->body_count == 0;
}

static uint32_t first_need(const mt_graph *graph, const mt_node *node, const uint32_t *due)
{
    uint32_t first = WAITS;
    for (size_t slot = 0; slot < node->output_count; slot++) {
        const mt_value *output = mt_node_output(graph, node, slot);
        for (size_t i = 0; output && i < output->use_count; i++) {
            const mt_node *reader =
                mt_node_ancestor_in(graph, mt_graph_node(graph, output->uses[i].node), node->scope);
            if (reader && due[reader->id] < first)
                first = due[reader->id];
        }
    }
    return first;
}

mt_id_list mt_shadow_schedule(mt_arena *arena, const mt_graph *graph, mt_scope_id scope,
                              uint32_t *due_by_node)
{
    mt_id_list order = mt_sort_scope(arena, graph, scope).nodes;
    for (uint32_t i = 0; i < order.count; i++) {
        const mt_node *node = mt_graph_node(graph, order.items[i]);
        due_by_node[node->id] = reads_only_weights(graph, node, due_by_node) ? WAITS : i;
    }
    slot_in_time *slots = MT_NEW_ARRAY(arena, slot_in_time, order.count);
    for (uint32_t i = (uint32_t)order.count; i-- > 0;) {
        mt_node_id id = order.items[i];
        if (due_by_node[id] == WAITS) {
            uint32_t need = first_need(graph, mt_graph_node(graph, id), due_by_node);
            due_by_node[id] = need == WAITS ? i : need;
        }
        slots[i] = (slot_in_time){due_by_node[id], i, id};
    }
    qsort(slots, order.count, sizeof *slots, compare_slots);
    for (size_t i = 0; i < order.count; i++)
        order.items[i] = slots[i].node;
    return order;
}
