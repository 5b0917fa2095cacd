#include "core/graph/order.h"

#include "core/graph/draft.h"
#include "core/graph/query.h"

#include <stdatomic.h>
#include <stdlib.h>

mt_numbering mt_number_nodes(mt_arena *arena, const mt_graph *graph)
{
    mt_node_id *nodes = MT_NEW_ARRAY(arena, mt_node_id, mt_graph_node_count(graph));
    uint32_t *numbers = MT_NEW_ARRAY(arena, uint32_t, mt_graph_node_limit(graph)), count = 0;
    MT_EACH_NODE (node, graph) {
        nodes[count] = node->id;
        numbers[node->id] = count++;
    }
    return (mt_numbering){count, nodes, numbers};
}

uint32_t mt_node_number(const mt_graph *graph, mt_node_id node_id)
{
    uint32_t *known = graph->numbers, count = 0;
    if (known)
        return known[node_id];
    uint32_t *numbers = mt_calloc(graph->node_limit, sizeof *numbers);
    MT_EACH_NODE (node, graph)
        numbers[node->id] = count++;
    uint32_t number = numbers[node_id];
    if (!graph->finished || !atomic_compare_exchange_strong(&((mt_graph *)graph)->numbers, &known, numbers))
        free(numbers);
    return number;
}

static int depth_of(const mt_graph *graph, const mt_node *node)
{
    int depth = 0;
    for (mt_scope_id id = node->scope; (id = mt_graph_scope(graph, id)->parent);)
        depth++;
    return depth;
}

static int compare_numbers(uint64_t a, uint64_t b)
{
    return (a > b) - (a < b);
}

int mt_node_compare(const mt_graph *graph, const mt_node *a, const mt_node *b)
{
    int deeper = a->scope == b->scope ? 0 : depth_of(graph, a) - depth_of(graph, b);
    for (int i = deeper; i > 0; i--)
        a = mt_node_owner(graph, a);
    for (int i = deeper; i < 0; i++)
        b = mt_node_owner(graph, b);
    if (a->id == b->id)
        return deeper;
    while (a->scope != b->scope) {
        const mt_scope *x = mt_graph_scope(graph, a->scope), *y = mt_graph_scope(graph, b->scope);
        if (x->owner == y->owner)
            return x->owner ? compare_numbers(x->index, y->index) : compare_numbers(x->id, y->id);
        a = mt_node_owner(graph, a);
        b = mt_node_owner(graph, b);
    }
    return compare_numbers(a->position, b->position);
}

typedef struct {
    const mt_graph *graph; /* qsort passes nothing but the items */
    const mt_node *node;
} placed_node;

static int compare_places(const void *first, const void *second)
{
    const placed_node *a = first, *b = second;
    return mt_node_compare(a->graph, a->node, b->node);
}

mt_id_list mt_in_file_order(mt_arena *arena, const mt_graph *graph, mt_id_list nodes)
{
    mt_id_list ordered = {MT_NEW_ARRAY(arena, mt_node_id, nodes.count), nodes.count, nodes.count};
    mt_scratch scratch;
    placed_node *places = MT_NEW_ARRAY(mt_scratch_open(&scratch), placed_node, nodes.count);
    for (size_t i = 0; i < nodes.count; i++)
        places[i] = (placed_node){graph, mt_graph_node(graph, nodes.items[i])};
    qsort(places, nodes.count, sizeof *places, compare_places);
    for (size_t i = 0; i < nodes.count; i++)
        ordered.items[i] = places[i].node->id;
    mt_scratch_close(&scratch);
    return ordered;
}

/* A depth-first search with its own stack. A node's state is in a trie, so that sorting a small body costs
 * nothing for the size of the model. */
typedef struct {
    const mt_node *node;
    mt_id_list captures;
    size_t next; /* among its inputs, then its captures */
} visit;

typedef struct {
    const mt_graph *graph;
    mt_arena *scratch, *arena;
    mt_trie states;
    MT_LIST(visit) stack;
    uint64_t done_before; /* every node before this position has been placed */
    mt_sorted sorted;
} sorter;

static char on_stack, in_cycle, placed;

static void enter(sorter *s, const mt_node *node)
{
    visit new = {.node = node};
    mt_node_captures(s->scratch, s->graph, node, &new.captures);
    MT_PUSH(s->scratch, s->stack, new);
}

/* The next node of the scope that the top of the stack needs and that has not been placed, or NULL. */
static const mt_node *next_need(sorter *s, visit *top)
{
    const mt_node *node = top->node;
    while (top->next < node->input_count + top->captures.count) {
        size_t at = top->next++;
        mt_value_id id =
            at < node->input_count ? node->inputs[at] : top->captures.items[at - node->input_count];
        const mt_node *need = mt_value_producer(s->graph, mt_graph_value(s->graph, id));
        if (need && need->scope == node->scope && need->position >= s->done_before &&
            mt_trie_get(&s->states, need->id) != &placed)
            return need;
    }
    return NULL;
}

static void place_with_needs(sorter *s, const mt_node *root)
{
    for (enter(s, root); s->stack.count;) {
        visit *top = &s->stack.items[s->stack.count - 1];
        const mt_node *node = top->node, *need = next_need(s, top);
        if (!need) {
            if (node != root)
                mt_trie_set(&s->states, s->scratch, node->id, &placed);
            MT_PUSH(s->arena, s->sorted.nodes, node->id);
            s->stack.count--;
        } else if (need != root && !mt_trie_get(&s->states, need->id)) {
            mt_trie_set(&s->states, s->scratch, need->id, &on_stack);
            enter(s, need);
        } else if (mt_trie_set(&s->states, s->scratch, node->id, &in_cycle) != &in_cycle) {
            MT_PUSH(s->arena, s->sorted.cycles, node->id);
        }
    }
}

mt_sorted mt_sort_scope(mt_arena *arena, const mt_graph *graph, mt_scope_id scope)
{
    mt_scratch scratch;
    sorter s = {.graph = graph, .scratch = mt_scratch_open(&scratch), .arena = arena};
    s.sorted.nodes.capacity = mt_graph_scope(graph, scope)->node_count;
    s.sorted.nodes.items = MT_NEW_ARRAY(arena, mt_node_id, s.sorted.nodes.capacity);
    MT_EACH_NODE_IN (node, graph, scope) {
        s.done_before = node->position;
        if (!mt_trie_get(&s.states, node->id))
            place_with_needs(&s, node);
    }
    mt_scratch_close(&scratch);
    return s.sorted;
}

static void add_sorted(mt_arena *scratch, const mt_graph *graph, mt_scope_id scope, mt_id_list *out)
{
    mt_id_list nodes = mt_sort_scope(scratch, graph, scope).nodes;
    for (size_t i = 0; i < nodes.count; i++) {
        const mt_node *node = mt_graph_node(graph, nodes.items[i]);
        out->items[out->count++] = node->id;
        for (uint32_t k = 0; k < node->body_count; k++)
            add_sorted(scratch, graph, node->bodies[k], out);
    }
}

mt_id_list mt_sort_graph(mt_arena *arena, const mt_graph *graph)
{
    mt_id_list nodes = {.capacity = mt_graph_node_count(graph)};
    nodes.items = MT_NEW_ARRAY(arena, mt_node_id, nodes.capacity);
    mt_scratch scratch;
    mt_scratch_open(&scratch);
    MT_EACH_SCOPE (scope, graph)
        if (scope->kind != MT_SCOPE_BODY)
            add_sorted(&scratch.arena, graph, scope->id, &nodes);
    mt_scratch_close(&scratch);
    return nodes;
}

const mt_node *mt_first_reader(const mt_graph *graph, const mt_value *value,
                               bool (*accepts)(const mt_node *reader, size_t slot))
{
    const mt_node *first = NULL;
    for (size_t i = 0; i < value->use_count; i++) {
        const mt_node *reader = mt_graph_node(graph, value->uses[i].node);
        if ((!accepts || accepts(reader, value->uses[i].slot)) &&
            (!first || mt_node_compare(graph, reader, first) < 0))
            first = reader;
    }
    return first;
}
