#include "tui/views/model/search.h"

#include "core/graph/query.h"

#include <stdlib.h>
#include <string.h>

const char *mt_search_in(const char *text, const char *pattern)
{
    for (const char *at = pattern; *at; at++)
        if (*at >= 'A' && *at <= 'Z')
            return strstr(text, pattern);
    return strcasestr(text, pattern);
}

/* The places are the main graph's inputs, then all nodes by number. */
static const mt_scope *main_scope(const mt_outline *outline)
{
    return mt_graph_scope(outline->index->graph, MT_MAIN);
}

static uint32_t place_count(const mt_outline *outline)
{
    return main_scope(outline)->input_count + outline->index->count;
}

static uint32_t place_of(const mt_outline *outline, mt_spot spot)
{
    const mt_scope *main = main_scope(outline), *scope = mt_graph_scope(outline->index->graph, spot.scope);
    for (uint32_t i = 0; spot.kind == MT_ROW_INPUT && i < main->input_count; i++)
        if (main->inputs[i].value == spot.id)
            return i;
    mt_node_id node = spot.id;
    if (spot.kind == MT_ROW_BODY)
        scope = mt_graph_scope(outline->index->graph, spot.id);
    if (spot.kind != MT_ROW_NODE)
        node = !scope ? MT_NONE : spot.kind == MT_ROW_OUTPUT ? scope->last : scope->first;
    return mt_index_has(outline->index, node) ? main->input_count + outline->index->numbers[node] : 0;
}

/* A weight, or an input of a body, matches at its readers. */
static bool node_matches(const mt_graph *graph, const mt_node *node, const char *pattern)
{
    const mt_value *result = mt_node_output(graph, node, 0);
    if (mt_search_in(node->op, pattern))
        return true;
    if (result && result->tensor && result->use_count)
        return false;
    if (mt_search_in(node->name, pattern))
        return true;
    for (size_t slot = 0; slot < node->output_count; slot++)
        if (node->outputs[slot] && mt_search_in(mt_node_output(graph, node, slot)->name, pattern))
            return true;
    for (size_t slot = 0; slot < node->input_count; slot++) {
        const mt_value *input = mt_node_input(graph, node, slot);
        bool has_no_row = input && (input->tensor || (!input->producer && input->scope != MT_MAIN));
        if (has_no_row && mt_search_in(input->name, pattern))
            return true;
    }
    return false;
}

static mt_spot try_place(const mt_outline *outline, const mt_scope *main, uint32_t place, const char *pattern)
{
    const mt_graph *graph = outline->index->graph;
    if (place < main->input_count) {
        const mt_value *input = mt_graph_value(graph, main->inputs[place].value);
        bool matches = input && !input->is_initializer && mt_search_in(input->name, pattern);
        return matches ? mt_spot_of_value(outline, input->id) : (mt_spot){0};
    }
    const mt_node *node = mt_graph_node(graph, outline->index->nodes[place - main->input_count]);
    return node_matches(graph, node, pattern) ? mt_spot_of_node(outline, node->id) : (mt_spot){0};
}

static mt_spot named_exactly(const mt_outline *outline, const char *pattern)
{
    if (pattern[0] == '#' && pattern[1]) {
        const mt_index *numbered = outline->base ? outline->base : outline->index;
        char *end;
        unsigned long number = strtoul(pattern + 1, &end, 10);
        if (!*end && number < numbered->count)
            return mt_spot_of_node(outline, numbered->nodes[number]);
    }
    mt_scratch scratch;
    mt_arena *arena = mt_scratch_open(&scratch);
    mt_id_list nodes = mt_graph_nodes_named(arena, outline->index->graph, pattern);
    mt_id_list values = mt_graph_values_named(arena, outline->index->graph, pattern);
    mt_spot spot = nodes.count    ? mt_spot_of_node(outline, nodes.items[0])
                   : values.count ? mt_spot_of_value(outline, values.items[0])
                                  : (mt_spot){0};
    mt_scratch_close(&scratch);
    return spot;
}

void mt_search_begin(mt_search *search, const mt_outline *outline, mt_spot from)
{
    search->found = *search->pattern ? named_exactly(outline, search->pattern) : (mt_spot){0};
    search->at = place_of(outline, from);
    search->remaining = *search->pattern && !search->found.kind ? place_count(outline) : 0;
    search->backward = search->wrapped = false;
}

static void advance(mt_search *search, uint32_t count)
{
    search->wrapped |= search->at == (search->backward ? 0 : count - 1);
    search->at = (search->at + (search->backward ? count - 1 : 1)) % count;
}

void mt_search_again(mt_search *search, const mt_outline *outline, bool backward)
{
    search->found = (mt_spot){0};
    search->at = place_of(outline, outline->spot);
    search->remaining = *search->pattern ? place_count(outline) : 0;
    search->backward = backward;
    search->wrapped = false;
    if (search->remaining)
        advance(search, search->remaining);
}

bool mt_search_continue(mt_search *search, const mt_outline *outline, uint32_t places)
{
    const mt_scope *main = main_scope(outline);
    uint32_t count = place_count(outline);
    for (; search->remaining && places; places--, search->remaining--) {
        search->found = try_place(outline, main, search->at, search->pattern);
        if (search->found.kind) {
            search->remaining = 0;
            break;
        }
        advance(search, count);
    }
    return !search->remaining;
}
