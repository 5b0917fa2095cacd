/* Spending an error budget. A value escapes rounding only if its producer and its reader are both wide, so a
 * node is worth little alone. The choice therefore starts from all that would help, and gives up the nodes
 * that save least for their cost for as long as the budget lasts. */
#include "core/analysis/match.h"
#include "core/graph/query.h"
#include "passes/measure/blame/shares.h"
#include "passes/measure/tune/half/search.h"
#include "passes/rewrites/retype/retype.h"

#include <math.h>

enum { MOST_VALUES_FOLLOWED = 32, MOST_FAR_READERS = 64 };
enum { FEW_ELEMENTS = 1024 }; /* so that a scalar is never much of the weights */

#define COST_OF_ALL_WEIGHTS 2.0
#define COST_OF_CASTING_THEM 0.2 /* where they are stored narrow all the same */
#define PRICE_STEP 1.25
#define LOWEST_PRICE 1e-6 /* in budgets for a cost of 1 */

typedef struct {
    mt_id_list shares; /* those that are saved only with this node wide */
    bool is_chosen;
} option;

typedef struct {
    mt_arena *arena;
    mt_tuner *search;
    const mt_graph *graph; /* the trial's */
    const mt_flow *flow;
    mt_shares shares; /* a part is 0 once it is spent */
    option *options;  /* by node */
    mt_id_list nodes;
    double spent;
} budget;

/* ---- What would help */

/* Keeping the Concat of a cache that comes in narrow would only put Casts on the whole cache. */
static bool passes_narrow_input(const budget *b, const mt_node *node)
{
    for (size_t slot = 0; mt_node_moves_data(node) && slot < node->input_count; slot++) {
        const mt_value *input = mt_node_input(b->graph, node, slot);
        if (input && input->is_input && input->scope == MT_MAIN &&
            mt_compute_type_of(input) == b->search->options->to)
            return true;
    }
    return false;
}

static void require(budget *b, const mt_node *node, uint32_t share)
{
    const mt_tuner *s = b->search;
    if (!node || !mt_graph_node(s->graph, node->id) || s->keep.reasons[node->id] ||
        mt_flow_is_conduit(s->keep.flow, node->id) || mt_node_is(node, "Constant") ||
        passes_narrow_input(b, node))
        return;
    option *o = &b->options[node->id];
    if (!o->is_chosen)
        MT_PUSH(b->arena, b->nodes, node->id);
    o->is_chosen = true;
    if (!o->shares.count || o->shares.items[o->shares.count - 1] != share)
        MT_PUSH(b->arena, o->shares, share);
}

typedef struct {
    mt_value_id items[MOST_VALUES_FOLLOWED];
    size_t count;
} trail;

static void follow(trail *t, const mt_value_id *values, size_t count)
{
    for (size_t i = 0; i < count && t->count < MOST_VALUES_FOLLOWED; i++)
        if (values[i])
            t->items[t->count++] = values[i];
}

static void follow_edges(const budget *b, trail *t, mt_value_id value)
{
    mt_id_list targets = mt_flow_edges(b->flow, value, MT_FORWARD);
    follow(t, targets.items, targets.count);
}

static void require_reader(budget *b, trail *t, const mt_node *reader, uint32_t share)
{
    require(b, reader, share);
    if (mt_node_moves_data(reader))
        follow(t, reader->outputs, reader->output_count);
}

/* The value's producer and its reader, and the readers behind one that only moves it or passes it on. */
static void require_neighbours(budget *b, uint32_t share)
{
    mt_value_id rounded = b->shares.items[share].value;
    const mt_node *reader = mt_graph_node(b->graph, b->shares.items[share].reader);
    require(b, mt_value_producer(b->graph, mt_graph_value(b->graph, rounded)), share);
    if (b->shares.items[share].is_inner)
        return;
    trail t = {0};
    if (!reader || mt_flow_is_conduit(b->flow, reader->id))
        follow_edges(b, &t, rounded);
    else
        require_reader(b, &t, reader, share);
    for (size_t at = 0; at < t.count; at++) {
        const mt_value *moved = mt_graph_value(b->graph, t.items[at]);
        follow_edges(b, &t, moved->id);
        for (size_t i = 0; i < moved->use_count && i < MOST_FAR_READERS; i++) {
            reader = mt_graph_node(b->graph, moved->uses[i].node);
            if (!mt_node_ignores_elements(reader, moved->uses[i].slot))
                require_reader(b, &t, reader, share);
        }
    }
}

/* ---- What it costs */

/* Of the weights that stay wide with the node, also behind a Transpose or the like. */
static double weights_read(const mt_graph *graph, const mt_node *node)
{
    double elements = 0;
    for (size_t slot = 0; slot < node->input_count; slot++) {
        const mt_value *input =
            mt_skip_back(graph, mt_node_input(graph, node, slot), MT_KEEPS_ALL | MT_CASTS);
        elements += (double)mt_float_elements(input);
    }
    return elements;
}

const double *mt_costs_of_width(mt_arena *arena, const mt_graph *graph, bool stores_narrow)
{
    double of_weights = stores_narrow ? COST_OF_CASTING_THEM : COST_OF_ALL_WEIGHTS;
    double *costs = MT_NEW_ARRAY(arena, double, mt_graph_node_limit(graph));
    double all_weights = FEW_ELEMENTS;
    MT_EACH_VALUE (value, graph)
        all_weights += (double)mt_float_elements(value);
    MT_EACH_NODE (node, graph)
        costs[node->id] =
            1.0 / mt_graph_node_count(graph) + of_weights * weights_read(graph, node) / all_weights;
    return costs;
}

/* ---- The choice */

static double saving_of(const budget *b, const option *o)
{
    double saving = 0;
    for (size_t i = 0; i < o->shares.count; i++)
        saving += b->shares.items[o->shares.items[i]].part;
    return saving;
}

/* Gives up the nodes that save no more than `price` for their cost. Says whether a higher one may take more.
 */
static bool give_up_at(budget *b, double price, double allowed)
{
    bool any_affordable = false;
    for (size_t i = 0; i < b->nodes.count; i++) {
        option *o = &b->options[b->nodes.items[i]];
        double saving = o->is_chosen ? saving_of(b, o) : 0;
        if (!o->is_chosen || (saving > 0 && b->spent + saving > allowed))
            continue;
        any_affordable = true;
        if (saving > price * b->search->costs[b->nodes.items[i]])
            continue;
        o->is_chosen = false;
        b->spent += saving;
        for (size_t k = 0; k < o->shares.count; k++)
            b->shares.items[o->shares.items[k]].part = 0;
    }
    return any_affordable;
}

static bool sums_narrow(const budget *b, mt_node_id node)
{
    for (size_t i = 0; i < b->options[node].shares.count; i++)
        if (b->shares.items[b->options[node].shares.items[i]].is_inner)
            return true;
    return false;
}

/* While weights are stored narrow, no choice of nodes spares their rounding. If that would take over half of
 * the budget, the weights of wide nodes stay wide from here on. */
static void spend_on_weights(budget *b, double allowed)
{
    mt_tuner *s = b->search;
    double spent = 0;
    for (size_t i = 0; i < b->shares.count; i++)
        if (mt_float_elements(mt_graph_value(b->graph, b->shares.items[i].value)) > MT_SMALL_WEIGHT)
            spent += b->shares.items[i].part;
    if (spent > allowed / 2) {
        s->stores_narrow = false;
        s->costs = mt_costs_of_width(s->arena, s->graph, false);
        return;
    }
    b->spent = spent;
    for (size_t i = 0; i < b->shares.count; i++)
        if (mt_float_elements(mt_graph_value(b->graph, b->shares.items[i].value)) > MT_SMALL_WEIGHT)
            b->shares.items[i].part = 0;
}

void mt_tuner_keep_within(mt_tuner *s, double allowed)
{
    mt_scratch scratch;
    const mt_measurement *measurement = s->seen;
    budget b = {.arena = mt_scratch_open(&scratch), .search = s, .graph = measurement->graph};
    b.flow = mt_flow_of(b.arena, b.graph);
    b.shares = mt_error_shares(
        b.arena, measurement, b.flow,
        s->options->measure.goal.metric == MT_METRIC_L2 ? sqrt(allowed) * measurement->output_error : 0);
    b.options = MT_NEW_ARRAY(b.arena, option, mt_graph_node_limit(s->graph));
    if (s->stores_narrow)
        spend_on_weights(&b, allowed);
    for (uint32_t i = 0; i < b.shares.count; i++)
        require_neighbours(&b, i);
    double price = LOWEST_PRICE * fmax(allowed, LOWEST_PRICE);
    while (give_up_at(&b, price, allowed))
        price *= PRICE_STEP;

    for (size_t i = 0; i < b.nodes.count; i++) {
        const option *o = &b.options[b.nodes.items[i]];
        if (o->is_chosen)
            mt_keep_node(&s->keep, mt_graph_node(s->graph, b.nodes.items[i]),
                         mt_arena_printf(s->arena, "%s about %.2g%% of an error of %.2g",
                                         sums_narrow(&b, b.nodes.items[i]) ? "its narrow sums cause"
                                                                           : "rounding around it causes",
                                         100 * saving_of(&b, o), measurement->output_error));
    }
    mt_scratch_close(&scratch);
}
