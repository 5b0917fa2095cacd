/* Visiting nodes: gather the operands' types, infer, and store the results. */
#include "core/infer/walk.h"

#include "core/base/progress.h"
#include "core/graph/order.h"

#include <string.h>

enum { FEW_OPERANDS = 16, VISITS_PER_REPORT = 4096 };

const mt_type *mt_walk_type(const mt_walk *walk, mt_value_id id)
{
    const mt_value *value = mt_graph_value(walk->graph, id);
    if (!value)
        return NULL;
    return walk->calls.frame ? mt_calls_type(walk, value) : value->type;
}

void mt_walk_set_type(mt_walk *walk, const mt_value *value, const mt_type *type)
{
    if (walk->calls.frame) {
        mt_calls_set_type(walk, value, type);
    } else if (!mt_type_equal(value->type, type)) {
        if (walk->pending)
            mt_pending_add_readers(walk, value);
        mt_edit_set_type(walk->edit, value->id, type);
    }
}

static bool is_mismatch(const mt_fault *fault)
{
    return fault && fault->kind == MT_FAULT_MISMATCH;
}

static void set_fault(mt_walk *walk, const mt_node *node, const mt_fault *fault)
{
    if (walk->calls.frame) {
        mt_calls_set_fault(walk, node->id, fault);
        return;
    }
    if (walk->pending && is_mismatch(fault) != is_mismatch(node->fault))
        for (size_t slot = 0; slot < node->output_count; slot++)
            if (node->outputs[slot] != MT_NONE)
                mt_pending_add_readers(walk, mt_graph_value(walk->graph, node->outputs[slot]));
    if (fault || node->fault)
        mt_edit_set_fault(walk->edit, node->id, fault);
}

/* One cause gives one finding: what comes out of a node with a mismatch cannot be held against its readers.
 */
static bool reads_a_mismatch(const mt_walk *walk, const mt_node *node)
{
    for (size_t slot = 0; slot < node->input_count; slot++) {
        const mt_node *producer = mt_value_producer(walk->graph, mt_node_input(walk->graph, node, slot));
        if (producer && is_mismatch(walk->calls.frame ? mt_calls_fault(walk, producer->id) : producer->fault))
            return true;
    }
    return false;
}

static void infer(mt_walk *walk, mt_inference *it)
{
    mt_inference_find_op(it);
    if (it->op) {
        mt_inference_element_types(it);
        mt_inference_apply_rule(it);
    }
    if (it->node->body_count)
        mt_walk_bodies(walk, it);
    if (it->node->callee)
        mt_walk_call(walk, it);
    if (it->op)
        mt_inference_check_results(it);
}

/* What it reads has no type yet, so its results and its bodies' inputs have only their declared ones. */
static void report_cycle(mt_walk *walk, mt_inference *it)
{
    mt_inference_fault(it, MT_FAULT_CYCLE, MT_NONE,
                       "is part of a cycle: what it reads depends on its own result");
    if (it->node->body_count)
        mt_walk_bodies(walk, it);
}

void mt_walk_node(mt_walk *walk, const mt_node *node, bool closes_cycle)
{
    if (++walk->visits % VISITS_PER_REPORT == 0)
        mt_progress("Inferring types", walk->visits, walk->pending ? 0 : mt_graph_node_count(walk->graph));

    size_t operands = (size_t)node->input_count + node->output_count;
    const mt_type *few[FEW_OPERANDS] = {0};
    const mt_type **types =
        operands <= FEW_OPERANDS ? few : MT_NEW_ARRAY(walk->scratch, const mt_type *, operands);
    for (size_t slot = 0; slot < node->input_count; slot++)
        types[slot] = mt_walk_type(walk, node->inputs[slot]);

    mt_inference it = {.graph = walk->graph,
                       .node = node,
                       .pool = &walk->pool,
                       .inputs = types,
                       .outputs = types + node->input_count};
    mt_calls_resolve(walk, &it);
    if (closes_cycle)
        report_cycle(walk, &it);
    else
        infer(walk, &it);
    for (size_t slot = 0; slot < node->output_count; slot++)
        mt_settle(walk, &it, node->outputs[slot], it.outputs[slot]);

    bool excused = it.fault.message && it.fault.kind <= MT_FAULT_UNSUPPORTED && reads_a_mismatch(walk, node);
    set_fault(walk, node, it.fault.message && !excused ? &it.fault : NULL);
}

static mt_sorted order_of(mt_walk *walk, mt_scope_id scope)
{
    mt_sorted own = {0};
    mt_sorted *order = walk->calls.frame ? mt_id_table_at(&walk->orders, scope) : &own;
    if (!order->nodes.count) {
        *order = mt_sort_scope(walk->scratch, walk->graph, scope);
        mt_ids_sort_unique(&order->cycles);
    }
    return *order;
}

/* In a cycle something is read before it is made, and must not have a type from before the edit. */
static void forget_results(mt_walk *walk, mt_scope_id scope)
{
    MT_EACH_NODE_IN (node, walk->graph, scope) {
        for (size_t slot = 0; slot < node->output_count; slot++)
            if (node->outputs[slot] != MT_NONE)
                mt_edit_set_type(walk->edit, node->outputs[slot], NULL);
        mt_edit_set_fault(walk->edit, node->id, NULL);
    }
}

static void visit_all(mt_walk *walk, mt_scope_id scope)
{
    mt_sorted order = order_of(walk, scope);
    bool unsorted = order.cycles.count != 0;
    if (unsorted && !walk->calls.frame)
        forget_results(walk, scope);
    for (size_t i = 0; i < order.nodes.count; i++) {
        const mt_node *node = mt_graph_node(walk->graph, order.nodes.items[i]);
        unsorted |= i && node->previous != order.nodes.items[i - 1];
        mt_walk_node(walk, node, mt_ids_contain(&order.cycles, node->id));
    }
    if (walk->edit)
        mt_edit_set_unsorted(walk->edit, scope, unsorted);
}

void mt_walk_scope(mt_walk *walk, mt_scope_id scope)
{
    walk->depth++;
    if (walk->pending && !walk->calls.frame)
        mt_pending_visit_scope(walk, scope);
    else
        visit_all(walk, scope);
    walk->depth--;
}

mt_walk mt_walk_begin(const mt_graph *graph, mt_arena *arena, mt_arena *scratch)
{
    return (mt_walk){
        .graph = graph,
        .scratch = scratch,
        .pool = {.arena = arena, .scratch = scratch},
        .calls = mt_calls_begin(scratch, graph),
        .orders = mt_id_table_new(scratch, mt_graph_scope_limit(graph), sizeof(mt_sorted)),
    };
}
