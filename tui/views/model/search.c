#include "tui/views/model/search.h"

#include "core/graph/query.h"
#include "core/onnx/metadata.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { BLOCK = 256, SIEVE_BITS = 13 };

typedef struct mt_sieve {
    uint8_t bits[1 << (SIEVE_BITS - 3)];
} sieve;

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

typedef bool text_test(void *context, const char *text);

static bool test_scoped_name(const mt_node *node, text_test *test, void *context)
{
    char name[2 * MT_MODULE_PATH_SIZE];
    if (!mt_node_module(node, name))
        return false;
    snprintf(name + strlen(name), MT_MODULE_PATH_SIZE, "%s", node->name);
    return test(context, name);
}

/* A weight, or an input of a body, matches at its readers. */
static bool any_node_text(const mt_graph *graph, const mt_node *node, text_test *test, void *context)
{
    const mt_value *result = mt_node_output(graph, node, 0);
    if (result && result->tensor && result->use_count)
        return test(context, node->op);
    if (test(context, node->name) || test(context, node->op) || test_scoped_name(node, test, context))
        return true;
    for (size_t slot = 0; slot < node->output_count; slot++)
        if (node->outputs[slot] && test(context, mt_node_output(graph, node, slot)->name))
            return true;
    for (size_t slot = 0; slot < node->input_count; slot++) {
        const mt_value *input = mt_node_input(graph, node, slot);
        bool has_no_row = input && (input->tensor || (!input->producer && input->scope != MT_MAIN));
        if (has_no_row && test(context, input->name))
            return true;
    }
    return false;
}

/* The place's spot, if one of its texts passes the test. */
static mt_spot try_place(const mt_outline *outline, uint32_t place, text_test *test, void *context)
{
    const mt_graph *graph = outline->index->graph;
    const mt_scope *main = main_scope(outline);
    if (place < main->input_count) {
        const mt_value *input = mt_graph_value(graph, main->inputs[place].value);
        bool matches = input && !input->is_initializer && test(context, input->name);
        return matches ? mt_spot_of_value(outline, input->id) : (mt_spot){0};
    }
    const mt_node *node = mt_graph_node(graph, outline->index->nodes[place - main->input_count]);
    return any_node_text(graph, node, test, context) ? mt_spot_of_node(outline, node->id) : (mt_spot){0};
}

static bool has_pattern(void *pattern, const char *text)
{
    return mt_search_in(text, pattern) != NULL;
}

/* ---- Sieves */

static uint32_t with_letter(uint32_t run, char letter)
{
    return run << 8 | (unsigned char)letter | 0x20; /* folds case, and does no harm to the rest */
}

static uint32_t bit_of(uint32_t run, unsigned length)
{
    return (run & (0xffffffu >> 8 * (3 - length))) * 0x9e3779b1u >> (32 - SIEVE_BITS);
}

static bool add_runs(void *context, const char *text)
{
    sieve *block = context;
    for (uint32_t run = 0; *text; text++) {
        run = with_letter(run, *text);
        for (unsigned length = 1; length <= 3; length++)
            block->bits[bit_of(run, length) / 8] |= (uint8_t)(1u << bit_of(run, length) % 8);
    }
    return false;
}

static bool may_hold(const sieve *block, const char *pattern)
{
    unsigned length = 0;
    for (uint32_t run = 0; *pattern; pattern++) {
        run = with_letter(run, *pattern);
        length += length < 3;
        if (!(block->bits[bit_of(run, length) / 8] >> bit_of(run, length) % 8 & 1))
            return false;
    }
    return true;
}

bool mt_search_prepare(mt_outline_search *search, const mt_outline *outline)
{
    uint32_t count = place_count(outline), first = search->sieved * BLOCK;
    if (first >= count)
        return false;
    if (!search->sieves)
        search->sieves = MT_NEW_ARRAY(&search->arena, sieve, count / BLOCK + 1);
    for (uint32_t place = first; place < count && place < first + BLOCK; place++)
        try_place(outline, place, add_runs, &search->sieves[search->sieved]);
    search->sieved++;
    return true;
}

void mt_search_forget(mt_outline_search *search)
{
    mt_arena_free(&search->arena);
    search->sieves = NULL;
    search->sieved = search->remaining = 0;
}

/* ---- Searching */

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

void mt_search_begin(mt_outline_search *search, const mt_outline *outline, mt_spot from)
{
    search->found = *search->pattern ? named_exactly(outline, search->pattern) : (mt_spot){0};
    search->at = place_of(outline, from);
    search->remaining = *search->pattern && !search->found.kind ? place_count(outline) : 0;
    search->backward = search->wrapped = false;
}

static void advance(mt_outline_search *search, uint32_t count)
{
    search->wrapped |= search->at == (search->backward ? 0 : count - 1);
    search->at = (search->at + (search->backward ? count - 1 : 1)) % count;
}

void mt_search_again(mt_outline_search *search, const mt_outline *outline, bool backward)
{
    search->found = (mt_spot){0};
    search->at = place_of(outline, outline->spot);
    search->remaining = *search->pattern ? place_count(outline) : 0;
    search->backward = backward;
    search->wrapped = false;
    if (search->remaining)
        advance(search, search->remaining);
}

/* Moves to the far end of a block that cannot hold the pattern. */
static void skip_block(mt_outline_search *search, uint32_t count)
{
    uint32_t block = search->at / BLOCK, first = block * BLOCK,
             last = first + BLOCK < count ? first + BLOCK - 1 : count - 1;
    if (block >= search->sieved || search->at != (search->backward ? last : first) ||
        search->remaining <= last - first || may_hold(&search->sieves[block], search->pattern))
        return;
    search->at = search->backward ? first : last;
    search->remaining -= last - first;
}

bool mt_search_continue(mt_outline_search *search, const mt_outline *outline, uint32_t places)
{
    uint32_t count = place_count(outline);
    for (; search->remaining && places; places--, search->remaining--) {
        skip_block(search, count);
        search->found = try_place(outline, search->at, has_pattern, search->pattern);
        if (search->found.kind) {
            search->remaining = 0;
            break;
        }
        advance(search, count);
    }
    return !search->remaining;
}
