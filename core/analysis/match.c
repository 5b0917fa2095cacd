#include "core/analysis/match.h"

#include "core/analysis/constant.h"
#include "core/graph/query.h"

enum { MOST_STEPS_BACK = 32 };

bool mt_forwards(const mt_graph *graph, const mt_node *node, size_t slot)
{
    if (mt_node_role(node, slot) != MT_DATA)
        return false;
    if (!mt_node_casts(node))
        return true;
    mt_dtype from = mt_value_dtype(mt_node_input(graph, node, 0));
    mt_dtype to = mt_value_dtype(mt_node_output(graph, node, 0));
    return !from || !to || mt_dtype_is_float(from) == mt_dtype_is_float(to);
}

bool mt_node_trains(const mt_graph *graph, const mt_node *node)
{
    if (!mt_node_is(node, "Dropout"))
        return false;
    const mt_value *mode = mt_node_input(graph, node, 2);
    const mt_tensor *flag = mt_value_constant(graph, mode);
    return mode && !(flag && flag->count == 1 && mt_tensor_at(flag, 0) == 0);
}

const mt_node *mt_input_producer(const mt_graph *graph, const mt_node *node, size_t slot)
{
    return node ? mt_value_producer(graph, mt_node_input(graph, node, slot)) : NULL;
}

const mt_value *mt_skip_back(const mt_graph *graph, const mt_value *value, mt_traits through)
{
    for (int steps = 0; value && steps < MOST_STEPS_BACK; steps++) {
        const mt_node *node = mt_value_producer(graph, value);
        bool is_data = value->slot == 0 || mt_node_has(node, MT_PICKS);
        if (!is_data || !mt_node_has(node, through) || mt_node_trains(graph, node) ||
            !mt_node_input(graph, node, 0))
            break;
        value = mt_node_input(graph, node, 0);
    }
    return value;
}

/* ---- Routes */

enum { START = MT_ROUTE_LIMIT }; /* in place of a stop's index */

typedef struct {
    const mt_value *value;
    const mt_node *passed; /* NULL at the start, and across the edge of a scope */
    size_t previous;
} stop;

typedef struct {
    const mt_flow *flow;
    const mt_pattern *pattern;
    size_t count;
    stop stops[MT_ROUTE_LIMIT];
} route_search;

static void add_stop(route_search *search, mt_value_id id, const mt_node *passed, size_t previous)
{
    const mt_value *value = mt_graph_value(search->flow->graph, id);
    if (!value || search->count == MT_ROUTE_LIMIT)
        return;
    for (size_t i = 0; i < search->count; i++)
        if (search->stops[i].value == value)
            return;
    search->stops[search->count++] = (stop){value, passed, previous};
}

static mt_route_step step_at(const route_search *search, const mt_node *node, size_t slot)
{
    const mt_pattern *pattern = search->pattern;
    mt_route_step step = pattern->guide ? pattern->guide(search->flow, node, slot) : MT_STEP_USUAL;
    if (step != MT_STEP_USUAL)
        return step;
    mt_traits traits = mt_meaning_of(node)->traits;
    mt_operand_role role = mt_node_role(node, slot);
    bool is_number = role != MT_INDEX && role != MT_SIZE && role != MT_SETTING && role != MT_UNREAD;
    if ((traits & pattern->goal) && (is_number || pattern->direction == MT_BACKWARD))
        return MT_STEP_ARRIVED;
    bool passes = ((traits & pattern->through) && is_number) || mt_forwards(search->flow->graph, node, slot);
    return passes ? MT_STEP_ON : MT_STEP_STOP;
}

/* These two queue what lies beyond a stop, and give the goal if it is next to it. */
static const mt_node *look_ahead(route_search *search, size_t at)
{
    const mt_value *value = search->stops[at].value;
    for (size_t i = 0; i < value->use_count && (at == 0 || i < MT_ROUTE_LIMIT); i++) {
        if (mt_flow_is_conduit(search->flow, value->uses[i].node))
            continue;
        const mt_node *reader = mt_graph_node(search->flow->graph, value->uses[i].node);
        mt_route_step step = step_at(search, reader, value->uses[i].slot);
        if (step == MT_STEP_ARRIVED)
            return reader;
        size_t outputs = step != MT_STEP_ON ? 0 : mt_node_has(reader, MT_PICKS) ? MT_ROUTE_LIMIT : 1;
        for (size_t slot = 0; slot < outputs && slot < reader->output_count; slot++)
            add_stop(search, reader->outputs[slot], reader, at);
    }
    return NULL;
}

static const mt_node *look_back(route_search *search, size_t at)
{
    const mt_node *producer = mt_value_producer(search->flow->graph, search->stops[at].value);
    if (!producer || mt_flow_is_conduit(search->flow, producer->id))
        return NULL;
    for (size_t slot = 0; slot < producer->input_count && slot < MT_ROUTE_LIMIT; slot++) {
        mt_route_step step = step_at(search, producer, slot);
        if (step == MT_STEP_ARRIVED)
            return producer;
        if (step == MT_STEP_ON)
            add_stop(search, producer->inputs[slot], producer, at);
    }
    return NULL;
}

static mt_route search_from(route_search *search, const mt_flow *flow, const mt_value *start,
                            const mt_pattern *pattern)
{
    mt_route route = {0};
    search->flow = flow, search->pattern = pattern, search->count = 0;
    add_stop(search, start ? start->id : MT_NONE, NULL, START);
    for (size_t at = 0; at < search->count; at++) {
        const mt_node *goal =
            pattern->direction == MT_FORWARD ? look_ahead(search, at) : look_back(search, at);
        if (goal) {
            route.nodes[route.count++] = goal;
            for (size_t back = at; back != START; back = search->stops[back].previous)
                if (search->stops[back].passed)
                    route.nodes[route.count++] = search->stops[back].passed;
            break;
        }
        mt_id_list next = mt_flow_edges(flow, search->stops[at].value->id, pattern->direction);
        for (size_t i = 0; i < next.count && i < MT_ROUTE_LIMIT; i++)
            add_stop(search, next.items[i], NULL, at);
    }
    return route;
}

mt_route mt_route_from(const mt_flow *flow, const mt_value *start, const mt_pattern *pattern)
{
    route_search search;
    return search_from(&search, flow, start, pattern);
}

const mt_node *mt_route_end(const mt_flow *flow, const mt_value *start, const mt_pattern *pattern)
{
    return mt_route_from(flow, start, pattern).nodes[0];
}

mt_sources mt_sources_of(const mt_flow *flow, const mt_value *value)
{
    route_search search;
    search_from(&search, flow, value, &(mt_pattern){MT_BACKWARD, .through = MT_CASTS});
    mt_sources sources = {0};
    for (size_t at = 0; at < search.count; at++) {
        const mt_value *reached = search.stops[at].value;
        const mt_node *producer = mt_value_producer(flow->graph, reached);
        if (!mt_node_has(producer, (MT_MOVES & ~MT_FILLS) | MT_CASTS) &&
            !mt_flow_edges(flow, reached->id, MT_BACKWARD).count)
            sources.items[sources.count++] = reached;
    }
    return sources;
}

/* ---- Questions that several passes ask */

static mt_route_step to_real_reader(const mt_flow *flow, const mt_node *reader, size_t slot)
{
    bool passes = mt_forwards(flow->graph, reader, slot) && !mt_node_has(reader, MT_CHOOSES);
    return passes || mt_node_ignores_elements(reader, slot) ? MT_STEP_USUAL : MT_STEP_ARRIVED;
}

const mt_node *mt_first_real_reader(const mt_flow *flow, const mt_value *value)
{
    return mt_route_end(flow, value, &(mt_pattern){.guide = to_real_reader});
}

bool mt_value_is_size(const mt_graph *graph, const mt_value *value)
{
    const mt_traits arithmetic = MT_CASTS | MT_ADDS | MT_MULTIPLIES | MT_CLAMPS | MT_REDUCES;
    value = mt_skip_back(graph, value, MT_KEEPS_ALL | MT_PICKS | MT_LOOKS_UP | arithmetic);
    return mt_node_has(mt_value_producer(graph, value), MT_INSPECTS);
}

bool mt_has_pole_at_zero(const mt_graph *graph, const mt_node *node, size_t slot)
{
    mt_operand_role role = mt_node_role(node, slot);
    double exponent;
    if (slot == 0 && mt_node_is(node, "Pow"))
        return mt_constant_number(graph, mt_node_input(graph, node, 1), MT_ANY_WAY, &exponent) &&
               exponent < 0;
    return role == MT_DIVISOR || role == MT_LOGARITHM ||
           (role == MT_SCALE && mt_node_has(node, MT_QUANTISES));
}

/* Whether it is 2 in any of the branches or calls that give it. */
static bool may_be_two(const mt_flow *flow, const mt_value *value)
{
    mt_sources sources = mt_sources_of(flow, value);
    double number = 0;
    for (size_t i = 0; i < sources.count && number != 2; i++)
        mt_constant_number(flow->graph, sources.items[i], MT_ANY_WAY | MT_OR_DEFAULT, &number);
    return number == 2;
}

/* A tracing exporter writes (x - mean) * (x - mean) with a Sub for each factor. */
static bool are_same(const mt_graph *graph, const mt_value *a, const mt_value *b)
{
    a = mt_skip_back(graph, a, MT_KEEPS_ALL | MT_CASTS);
    b = mt_skip_back(graph, b, MT_KEEPS_ALL | MT_CASTS);
    const mt_node *x = mt_value_producer(graph, a), *y = mt_value_producer(graph, b);
    if (a == b || !x || !y || x->input_count != 2 || y->input_count != 2)
        return a && a == b;
    return x->inputs[0] == y->inputs[0] && x->inputs[1] == y->inputs[1] && mt_node_is(y, x->op) &&
           mt_node_has(x, MT_ADDS | MT_MULTIPLIES | MT_DIVIDES);
}

const mt_value *mt_squared_operand(const mt_flow *flow, const mt_node *node)
{
    bool is_power = mt_node_is(node, "Pow");
    if (!is_power && !mt_node_is(node, "Mul"))
        return NULL;
    const mt_value *first = mt_node_input(flow->graph, node, 0),
                   *second = mt_node_input(flow->graph, node, 1);
    bool squares = is_power ? may_be_two(flow, second) : are_same(flow->graph, first, second);
    return squares ? first : NULL;
}
