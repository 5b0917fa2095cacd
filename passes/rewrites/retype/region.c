#include "passes/rewrites/retype/region.h"

#include "core/graph/order.h"
#include "core/graph/query.h"
#include "core/ops/traits.h"
#include "passes/rewrites/retype/casting.h"

enum { LISTED = 1, NAMED = 2 };

typedef struct {
    mt_arena *arena;
    const mt_graph *graph;
    mt_region region;
    mt_id_list named, entered; /* nodes, and the scopes inside them */
} survey;

static bool has_mark(const mt_id_table *marks, uint32_t id, unsigned mark)
{
    return *(uint8_t *)mt_id_table_at(marks, id) & mark;
}

static void enlist(mt_id_list *list, const mt_id_table *marks, uint32_t id, unsigned mark)
{
    if (id == MT_NONE || has_mark(marks, id, mark))
        return;
    *(uint8_t *)mt_id_table_at(marks, id) |= (uint8_t)mark;
    MT_PUSH(marks->arena, *list, id);
}

static void add_value(survey *s, mt_value_id id)
{
    enlist(&s->region.values, &s->region.value_marks, id, LISTED);
}

static void add_scope(survey *s, mt_scope_id id)
{
    enlist(&s->region.scopes, &s->region.scope_marks, id, LISTED);
}

static void add_node(survey *s, const mt_node *node)
{
    if (!node)
        return;
    enlist(&s->region.nodes, &s->region.node_marks, node->id, LISTED);
    if (mt_node_is(node, "CastLike") && node->input_count > 1)
        add_value(s, node->inputs[1]);
}

static void name_with_contents(survey *s, mt_id_list nodes)
{
    for (size_t i = 0; i < nodes.count; i++)
        if (mt_graph_node(s->graph, nodes.items[i]))
            enlist(&s->named, &s->region.node_marks, nodes.items[i], NAMED);
    size_t scopes_done = 0;
    for (size_t i = 0; i < s->named.count; i++) {
        const mt_node *node = mt_graph_node(s->graph, s->named.items[i]);
        for (size_t k = 0; k < node->body_count; k++)
            enlist(&s->entered, &s->region.scope_marks, node->bodies[k], NAMED);
        enlist(&s->entered, &s->region.scope_marks, node->callee, NAMED);
        for (; scopes_done < s->entered.count; scopes_done++)
            MT_EACH_NODE_IN (inner, s->graph, s->entered.items[scopes_done])
                enlist(&s->named, &s->region.node_marks, inner->id, NAMED);
    }
}

static bool names_part_of_a_function(const survey *s)
{
    for (size_t i = 0; i < s->named.count; i++) {
        const mt_node *node = mt_graph_node(s->graph, s->named.items[i]);
        if (node->callee || mt_graph_scope(s->graph, node->scope)->root != MT_MAIN)
            return true;
    }
    return false;
}

static void add_named(survey *s)
{
    for (size_t i = 0; i < s->named.count; i++) {
        const mt_node *node = mt_graph_node(s->graph, s->named.items[i]);
        add_node(s, node);
        for (size_t k = 0; k < node->input_count; k++)
            add_value(s, node->inputs[k]);
        for (size_t k = 0; k < node->output_count; k++)
            add_value(s, node->outputs[k]);
    }
    for (size_t i = 0; i < s->entered.count; i++) {
        const mt_scope *scope = mt_graph_scope(s->graph, s->entered.items[i]);
        add_scope(s, scope->id);
        for (size_t k = 0; k < scope->input_count; k++)
            add_value(s, scope->inputs[k].value);
        for (size_t k = 0; k < scope->output_count; k++)
            add_value(s, scope->outputs[k].value);
    }
}

static void add_surroundings(survey *s, const mt_value *value)
{
    const mt_value *source = mt_cast_source(s->graph, value);
    if (source)
        add_value(s, source->id);
    if (value->output_count)
        add_scope(s, value->scope);
    add_node(s, mt_value_producer(s->graph, value));
    for (size_t i = 0; i < value->use_count; i++) {
        const mt_node *reader = mt_graph_node(s->graph, value->uses[i].node);
        const mt_value *output = mt_node_output(s->graph, reader, 0);
        add_node(s, reader);
        if (mt_cast_source(s->graph, output) == value)
            add_value(s, output->id);
    }
}

/* Not so if a subgraph gives an outer value as its own output: nothing leads from the value to it. */
static bool has_all_outputs(const survey *s)
{
    size_t expected = 0, found = 0;
    for (size_t i = 0; i < s->region.values.count; i++)
        expected += mt_graph_value(s->graph, s->region.values.items[i])->output_count;
    for (size_t i = 0; i < s->region.scopes.count; i++) {
        const mt_scope *scope = mt_graph_scope(s->graph, s->region.scopes.items[i]);
        for (size_t k = 0; k < scope->output_count; k++)
            found += mt_region_has_value(&s->region, scope->outputs[k].value);
    }
    return found == expected;
}

static bool survey_nearby(survey *s)
{
    add_named(s);
    for (size_t i = 0; i < s->region.values.count; i++)
        add_surroundings(s, mt_graph_value(s->graph, s->region.values.items[i]));
    s->region.nodes = mt_in_file_order(s->arena, s->graph, s->region.nodes);
    mt_ids_sort_unique(&s->region.values);
    mt_ids_sort_unique(&s->region.scopes);
    return has_all_outputs(s);
}

static void survey_whole(survey *s)
{
    mt_region *region = &s->region;
    region->is_whole = true;
    region->nodes.count = region->values.count = region->scopes.count = 0;
    MT_EACH_NODE (node, s->graph)
        MT_PUSH(s->arena, region->nodes, node->id);
    MT_EACH_VALUE (value, s->graph)
        MT_PUSH(s->arena, region->values, value->id);
    MT_EACH_SCOPE (scope, s->graph)
        MT_PUSH(s->arena, region->scopes, scope->id);
}

mt_region mt_region_of(mt_arena *arena, const mt_graph *graph, const mt_retype_request *request)
{
    survey s = {.arena = arena,
                .graph = graph,
                .region = {.node_marks = mt_id_table_new(arena, mt_graph_node_limit(graph), 1),
                           .value_marks = mt_id_table_new(arena, mt_graph_value_limit(graph), 1),
                           .scope_marks = mt_id_table_new(arena, mt_graph_scope_limit(graph), 1)}};
    name_with_contents(&s, request->nodes);
    if (request->whole_model || !survey_nearby(&s))
        survey_whole(&s);
    s.region.meets_functions = s.region.is_whole ? mt_has_functions(graph) : names_part_of_a_function(&s);
    return s.region;
}

bool mt_region_names(const mt_region *region, mt_node_id node)
{
    return has_mark(&region->node_marks, node, NAMED);
}

bool mt_region_has_value(const mt_region *region, mt_value_id value)
{
    return region->is_whole || has_mark(&region->value_marks, value, LISTED);
}
