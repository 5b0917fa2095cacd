/* Each node offers the patterns that it matches. The commonest are tried by selecting with them. */
#include "core/base/text.h"
#include "core/graph/query.h"
#include "core/ops/traits.h"
#include "passes/node_sets.h"
#include "passes/select.h"

#include <stdlib.h>
#include <string.h>

enum { FEWEST_REPLACED = 3, MOST_TRIED = 400 }; /* each try reads every name */

#define DIGITS "0123456789"

/* The glob `head`, a class of `digits` if there are any, and `tail`. */
typedef struct {
    const char *head, *tail;
    unsigned digits;     /* a bit for each */
    size_t first, count; /* of its offers */
} pattern;

typedef struct {
    pattern pattern;
    mt_node_id node;
} offer;

typedef struct {
    mt_arena *arena;
    const mt_flow *flow;
    bool *wanted, *covered; /* by node */
    MT_LIST(offer) offers;
} globber;

/* ---- Offers */

/* The first `length` bytes of the name and then `ending`: as it is, for any layer, and for some layers. */
static void offer_stem(globber *g, const mt_node *node, size_t length, const char *ending)
{
    const char *stem = mt_term_escape(g->arena, mt_arena_strndup(g->arena, node->name, length));
    if (*ending)
        MT_PUSH(g->arena, g->offers, (offer){{stem, ending}, node->id});
    size_t start = strcspn(stem, DIGITS), end = start + strspn(stem + start, DIGITS);
    if (start == end)
        return;
    const char *tail = mt_arena_printf(g->arena, "%s%s", stem + end, ending);
    if (start || stem[end])
        MT_PUSH(g->arena, g->offers,
                (offer){{mt_arena_printf(g->arena, "%.*s*", (int)start, stem), tail}, node->id});
    MT_PUSH(
        g->arena, g->offers,
        (offer){{mt_arena_strndup(g->arena, stem, end - 1), tail, 1U << (stem[end - 1] - '0')}, node->id});
}

static void offer_patterns(globber *g, const mt_node *node)
{
    MT_PUSH(g->arena, g->offers, (offer){{"op:", mt_term_escape(g->arena, node->op)}, node->id});
    offer_stem(g, node, strlen(node->name), "");
    for (const char *slash = strchr(node->name, '/'); slash; slash = strchr(slash + 1, '/'))
        offer_stem(g, node, (size_t)(slash + 1 - node->name), "*");
}

static int compare_offers(const void *left, const void *right)
{
    const pattern *a = &((const offer *)left)->pattern, *b = &((const offer *)right)->pattern;
    int order = strcmp(a->head, b->head);
    order = order ? order : strcmp(a->tail, b->tail);
    return order ? order : !a->digits - !b->digits;
}

/* Of two that cover the same, the one without a class of digits reads better. */
static int compare_patterns(const void *left, const void *right)
{
    const pattern *a = left, *b = right;
    if (a->count != b->count)
        return a->count > b->count ? -1 : 1;
    if (!a->digits != !b->digits)
        return a->digits ? 1 : -1;
    return a->first < b->first ? -1 : 1;
}

typedef MT_LIST(pattern) patterns;

static patterns commonest_first(globber *g)
{
    patterns found = {0};
    if (g->offers.count)
        qsort(g->offers.items, g->offers.count, sizeof *g->offers.items, compare_offers);
    for (size_t at = 0; at < g->offers.count;) {
        const offer *first = &g->offers.items[at];
        pattern merged = first->pattern;
        for (merged.first = at; at < g->offers.count && compare_offers(first, &g->offers.items[at]) == 0;
             at++)
            merged.digits |= g->offers.items[at].pattern.digits;
        merged.count = at - merged.first;
        if (merged.count >= FEWEST_REPLACED)
            MT_PUSH(g->arena, found, merged);
    }
    if (found.count)
        qsort(found.items, found.count, sizeof *found.items, compare_patterns);
    return found;
}

static const char *term_of(mt_arena *arena, const pattern *p)
{
    mt_text class = {.arena = arena};
    for (int digit = 0; digit < 10; digit++) {
        int last = digit;
        if (!(p->digits >> digit & 1))
            continue;
        while (p->digits >> (last + 1) & 1)
            last++;
        mt_text_printf(&class, "%d", digit);
        if (last > digit)
            mt_text_printf(&class, "-%d", last);
        digit = last;
    }
    return p->digits ? mt_arena_printf(arena, "%s[%s]%s", p->head, mt_text_string(&class), p->tail)
                     : mt_arena_printf(arena, "%s%s", p->head, p->tail);
}

/* ---- Whether a term is exact */

static bool is_read_only_by_wanted(const globber *g, const mt_value *value)
{
    for (size_t i = 0; i < value->use_count; i++)
        if (!g->wanted[value->uses[i].node])
            return false;
    return !value->output_count;
}

/* It computes no floats, or it is a constant or a Shape that goes with wanted nodes. */
static bool is_bystander(const globber *g, const mt_node *node)
{
    const mt_graph *graph = g->flow->graph;
    for (size_t slot = 0; slot < node->input_count; slot++) {
        const mt_value *input = mt_node_input(graph, node, slot);
        if (mt_compute_type_of(input) &&
            !(mt_node_ignores_elements(node, slot) && g->wanted[input->producer]))
            return false;
    }
    for (size_t slot = 0; slot < node->output_count; slot++) {
        const mt_value *output = mt_node_output(graph, node, slot);
        if (mt_compute_type_of(output) && !(output->tensor && is_read_only_by_wanted(g, output)))
            return false;
    }
    return !mt_flow_is_conduit(g->flow, node->id);
}

static bool cover_if_exact(globber *g, const char *term)
{
    mt_scratch scratch;
    mt_selection selected;
    mt_error ignored;
    bool is_exact = mt_select(mt_scratch_open(&scratch), g->flow->graph, term, &selected, &ignored) == MT_OK;
    for (size_t i = 0; is_exact && i < selected.nodes.count; i++)
        is_exact = g->wanted[selected.nodes.items[i]] ||
                   is_bystander(g, mt_graph_node(g->flow->graph, selected.nodes.items[i]));
    for (size_t i = 0; is_exact && i < selected.nodes.count; i++)
        g->covered[selected.nodes.items[i]] = true;
    mt_scratch_close(&scratch);
    return is_exact;
}

const char *mt_float_nodes_word(mt_arena *arena, const mt_flow *flow, mt_id_list nodes)
{
    mt_scratch scratch;
    globber g = {.arena = mt_scratch_open(&scratch), .flow = flow};
    g.wanted = MT_NEW_ARRAY(g.arena, bool, mt_graph_node_limit(flow->graph));
    g.covered = MT_NEW_ARRAY(g.arena, bool, mt_graph_node_limit(flow->graph));
    for (size_t i = 0; i < nodes.count; i++) {
        g.wanted[nodes.items[i]] = true;
        offer_patterns(&g, mt_graph_node(flow->graph, nodes.items[i]));
    }

    mt_text word = {.arena = arena};
    patterns found = commonest_first(&g);
    for (size_t i = 0, tried = 0; i < found.count && tried < MOST_TRIED; i++) {
        size_t uncovered = 0;
        for (size_t k = 0; k < found.items[i].count; k++)
            uncovered += !g.covered[g.offers.items[found.items[i].first + k].node];
        if (uncovered < FEWEST_REPLACED)
            continue;
        tried++;
        const char *term = term_of(g.arena, &found.items[i]);
        if (cover_if_exact(&g, term))
            mt_text_printf(&word, "%s%s", word.length ? "," : "", term);
    }
    for (size_t i = 0; i < nodes.count; i++)
        if (!g.covered[nodes.items[i]])
            mt_text_printf(&word, "%s%s", word.length ? "," : "",
                           mt_node_term(g.arena, flow->graph, mt_graph_node(flow->graph, nodes.items[i])));
    mt_scratch_close(&scratch);
    return mt_text_string(&word);
}
