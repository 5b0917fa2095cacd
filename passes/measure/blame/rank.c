/* From each value's error to who is to blame. A node adds what its output's error exceeds its inputs' by; the
 * rounding of a weight is thus laid to the nodes that read it. */
#include "passes/measure/blame/rank.h"

#include "core/analysis/flow.h"
#include "core/graph/order.h"
#include "core/graph/query.h"
#include "core/ops/traits.h"

#include <math.h>
#include <stdlib.h>

/* Integers are not probed. So a decision is taken to have changed where a value that depends on it has
 * another shape, or an error that is both noticeable and many times what the floats around it explain. */
static const double least_jump = 1e-3, jump_factor = 8;

typedef struct {
    mt_value_id input, result; /* the float that it is made on, and the deciding node's first output */
} decision;

typedef struct {
    decision decision;
    mt_value_id changed;
} tipping;

typedef struct {
    mt_arena *arena;
    const mt_graph *graph;
    mt_measured **values;
    const mt_flow *flow;
    mt_id_list nodes, listed;
    bool *is_listed;
    bool *is_given; /* by value: an unmeasured form of a weight, such as its Cast */
    double *level;  /* by value: its error, or for one that has none the worst that flowed into it */
    double *reach;
    mt_value_id *source; /* by value: what it is an exact Cast of, or itself */
    decision *decisions; /* by value: the one that may have changed it */
    MT_LIST(tipping) tippings;
} ranker;

/* Recurses as deep as subgraphs nest. */
static void order_nodes(mt_arena *arena, const mt_graph *graph, mt_scope_id scope, mt_id_list *out)
{
    mt_id_list sorted = mt_sort_scope(arena, graph, scope).nodes;
    for (size_t i = 0; i < sorted.count; i++) {
        const mt_node *node = mt_graph_node(graph, sorted.items[i]);
        for (size_t b = 0; b < node->body_count; b++)
            order_nodes(arena, graph, node->bodies[b], out);
        if (!mt_node_is(node, "Constant"))
            MT_PUSH(arena, *out, node->id);
    }
}

mt_id_list mt_nodes_as_run(mt_arena *arena, const mt_graph *graph, mt_scope_id root)
{
    mt_id_list nodes = {0};
    order_nodes(arena, graph, root, &nodes);
    return nodes;
}

static void list_value(ranker *r, const mt_value *value)
{
    if (!value || !r->values[value->id] || r->is_listed[value->id] ||
        (value->is_input && value->scope != MT_MAIN))
        return;
    r->is_listed[value->id] = true;
    MT_PUSH(r->arena, r->listed, value->id);
}

static double worst_source(const ranker *r, mt_value_id value)
{
    double worst = 0;
    mt_id_list sources = mt_flow_edges(r->flow, value, MT_BACKWARD);
    for (size_t i = 0; i < sources.count; i++)
        worst = fmax(worst, r->level[sources.items[i]]);
    return worst;
}

/* ---- Casts */

static bool is_exact_cast(const ranker *r, const mt_node *node)
{
    if (!mt_node_casts(node) || !node->input_count || !node->output_count)
        return false;
    const mt_measured *result = r->values[node->outputs[0]];
    mt_dtype from = mt_value_dtype(mt_node_input(r->graph, node, 0));
    if (!result || !mt_dtype_is_float(mt_value_dtype(mt_node_output(r->graph, node, 0))))
        return !mt_dtype_is_float(from);
    return !result->rounded_to || mt_dtype_holds_all(result->rounded_to, from) ||
           (result->rounding_error == 0 && !result->loss.overflow && !result->loss.underflow);
}

/* What an exact Cast gives is what it was given. So its figures stand for an input that was only sampled, and
 * for an integer, which has none. */
static void look_through_cast(ranker *r, mt_arena *lasting, const mt_node *cast)
{
    const mt_value *input = mt_node_input(r->graph, cast, 0);
    const mt_measured *result = r->values[cast->outputs[0]];
    if (!input || !result || !(result->error > 0) || input->tensor || !input->producer)
        return;
    mt_measured **given = &r->values[input->id];
    if (!*given) {
        *given = MT_NEW(lasting, mt_measured);
        **given = *result;
        (*given)->rounded_to = MT_UNKNOWN;
        (*given)->passed_over = false;
    } else if (!input->output_count && !((*given)->error >= result->error)) {
        (*given)->error = result->error;
        (*given)->exact = result->exact;
        (*given)->reshaped = result->reshaped;
    }
}

/* ---- Forward */

static bool reads(const ranker *r, const mt_node *node, size_t slot)
{
    const mt_measured *input = r->values[node->inputs[slot]];
    return !mt_node_ignores_elements(node, slot) ||
           (input && input->reshaped && mt_node_has(node, MT_INSPECTS));
}

static bool is_float(const mt_value *value)
{
    return mt_dtype_is_float(mt_type_leaf(value ? value->type : NULL));
}

static bool decides(const ranker *r, const mt_node *node)
{
    return mt_node_has(node, MT_DECIDES | MT_ROUNDS | MT_COMPARES) ||
           (mt_node_casts(node) && !is_float(mt_node_output(r->graph, node, 0)));
}

static decision likelier(const ranker *r, decision a, decision b)
{
    return r->level[b.input] > r->level[a.input] ? b : a;
}

/* What flows into a node. */
typedef struct {
    double inherited, from_weights; /* the worst errors */
    double in_floats;               /* the worst in any float */
    bool is_whole;                  /* every float that is off is so by a decision */
    decision by_integers, by_floats, own;
} inflow;

static inflow inflow_of(ranker *r, const mt_node *node)
{
    inflow in = {.is_whole = true};
    bool is_decider = node->output_count && decides(r, node);
    for (size_t slot = 0; slot < node->input_count; slot++) {
        const mt_value *input = mt_node_input(r->graph, node, slot);
        list_value(r, input);
        if (!input)
            continue;
        decision made = r->decisions[input->id];
        if (!is_float(input)) /* its shape alone may show it */
            in.by_integers = likelier(r, in.by_integers, made);
        if (!reads(r, node, slot))
            continue;
        double level = r->level[input->id];
        bool is_given =
            input->tensor || r->is_given[input->id] || (input->is_input && input->scope == MT_MAIN);
        double *worst = is_given ? &in.from_weights : &in.inherited;
        *worst = fmax(*worst, level);
        if (!is_float(input))
            continue;
        in.in_floats = fmax(in.in_floats, level);
        in.by_floats = likelier(r, in.by_floats, made);
        in.is_whole &= made.input || level == 0;
        if (is_decider && !made.input)
            in.own = likelier(r, in.own, (decision){r->source[input->id], node->outputs[0]});
    }
    return in;
}

/* A decision is handed on by integers, and by floats that only count on from it, as a sum of Ceils does. */
static void follow_decision(ranker *r, const mt_node *node, const inflow *in, mt_value_id id)
{
    mt_measured *measured = r->values[id];
    bool is_known = measured && !isnan(measured->error);
    decision made = in->own.input ? in->own : in->by_integers;
    if (!made.input && !is_float(mt_graph_value(r->graph, id)))
        made = in->by_floats;
    bool jumps = is_known && !measured->loss.overflow &&
                 (isinf(measured->error)
                      ? measured->reshaped && isfinite(in->in_floats)
                      : measured->error >
                            fmax(least_jump, jump_factor * fmax(in->in_floats, measured->rounding_error)));
    if (made.input && jumps) {
        MT_PUSH(r->arena, r->tippings, (tipping){made, id});
        if (!in->own.input)
            measured->added_error = 0;
    }
    if (is_known && measured->exact && measured->error == 0)
        return;
    if (!is_float(mt_graph_value(r->graph, id)) || mt_node_has(node, MT_ROUNDS))
        r->decisions[id] = made.input ? made : in->by_floats;
    else if (in->is_whole)
        r->decisions[id] = likelier(r, in->by_floats, in->by_integers);
}

static void follow_forward(ranker *r, const mt_node *node)
{
    inflow in = inflow_of(r, node);
    bool is_exact = is_exact_cast(r, node);
    for (size_t slot = 0; slot < node->output_count; slot++) {
        mt_value_id id = node->outputs[slot];
        mt_measured *measured = r->values[id];
        if (!id)
            continue;
        list_value(r, mt_graph_value(r->graph, id));
        if (is_exact)
            r->source[id] = r->source[node->inputs[0]];
        if (!measured || isnan(measured->error)) {
            r->level[id] = fmax(fmax(in.inherited, in.from_weights), worst_source(r, id));
            r->is_given[id] = in.inherited == 0 && !node->body_count && !in.own.input;
        } else if (is_exact) { /* a weight's error is still its readers' */
            const mt_value *source = mt_graph_value(r->graph, r->source[id]);
            r->is_given[id] = source && (source->tensor || !source->producer || r->is_given[source->id]);
        } else if (!mt_flow_is_conduit(r->flow, node->id)) {
            /* In a loop, an overflow comes back as its own input. */
            bool overflowed = measured->loss.overflow && isinf(measured->error) && node->scope != MT_MAIN;
            measured->added_error = overflowed                       ? INFINITY
                                    : measured->error > in.inherited ? measured->error - in.inherited
                                                                     : 0;
            if (isfinite(measured->error)) /* a run on a provider has seen the node alone */
                measured->added_error =
                    fmax(measured->added_error, fmin(measured->conduct.error, measured->error));
        }
        if (!mt_flow_is_conduit(r->flow, node->id))
            follow_decision(r, node, &in, id);
        mt_id_list sources = mt_flow_edges(r->flow, id, MT_BACKWARD);
        for (size_t i = 0; i < sources.count; i++)
            r->decisions[id] = likelier(r, r->decisions[id], r->decisions[sources.items[i]]);
    }
}

/* ---- Backward */

static void raise_sources(ranker *r, mt_value_id value)
{
    mt_id_list sources = mt_flow_edges(r->flow, value, MT_BACKWARD);
    for (size_t i = 0; i < sources.count; i++) {
        mt_value_id source = sources.items[i];
        r->reach[source] = fmax(r->reach[source], fmin(r->reach[value], r->level[value]));
    }
}

/* The most that an operand's error can add to the result's: a faint term brings little, however wrong it is.
 */
static double most_brought(const ranker *r, const mt_node *node, size_t slot)
{
    const mt_measured *term = r->values[node->inputs[slot]];
    const mt_measured *sum = node->output_count ? r->values[node->outputs[0]] : NULL;
    if (!term || !sum || !isfinite(term->error) || !isfinite(sum->error) || !(term->reference_rms > 0) ||
        !(sum->reference_rms > 0) || !(mt_node_role(node, slot) == MT_TERM && mt_node_has(node, MT_ADDS)))
        return INFINITY;
    return term->error * term->reference_rms / sum->reference_rms;
}

static void follow_back(ranker *r, const mt_node *node, bool weighs)
{
    double reach = 0;
    for (size_t slot = 0; slot < node->output_count; slot++) {
        mt_value_id output = node->outputs[slot];
        raise_sources(r, output);
        reach = fmax(reach, fmin(r->reach[output], r->level[output]));
    }
    for (size_t slot = 0; slot < node->input_count; slot++)
        if (reads(r, node, slot))
            r->reach[node->inputs[slot]] =
                fmax(r->reach[node->inputs[slot]], weighs ? fmin(reach, most_brought(r, node, slot)) : reach);
    for (size_t b = 0; b < node->body_count; b++) { /* what a loop carries to its next turn */
        const mt_scope *body = mt_graph_scope(r->graph, node->bodies[b]);
        for (size_t i = 0; i < body->input_count; i++) {
            r->reach[body->inputs[i].value] = reach;
            raise_sources(r, body->inputs[i].value);
        }
    }
}

static void follow_outputs_back(ranker *r, bool stopped, bool weighs)
{
    for (uint32_t id = 0; id < mt_graph_value_limit(r->graph); id++)
        r->reach[id] = stopped ? INFINITY : 0;
    const mt_scope *main = mt_graph_scope(r->graph, MT_MAIN);
    for (size_t i = 0; i < main->output_count; i++) {
        mt_value_id output = main->outputs[i].value;
        if (!r->values[output] || !r->values[output]->passed_over)
            r->reach[output] = INFINITY;
    }
    for (size_t i = r->nodes.count; i-- > 0;)
        follow_back(r, mt_graph_node(r->graph, r->nodes.items[i]), weighs);
}

/* Its own share of what reaches an output. An inf that leaves so little behind was absorbed, as a mask's is.
 */
static double harm_of(const mt_measured *measured)
{
    if (!(measured->added_error > 0))
        return 0;
    if (isinf(measured->error))
        return measured->reach > MT_BAD_ERROR ? measured->felt : 0;
    return measured->felt * measured->added_error / measured->error;
}

/* A value that is far off has a cause of its own, further up. */
static void blame_tipping(const ranker *r, const mt_value_id *originals, tipping tip)
{
    mt_measured *input = r->values[tip.decision.input];
    const mt_measured *changed = r->values[tip.changed];
    if (!input || input->error > MT_BAD_ERROR || !originals[tip.changed] || changed->felt < input->harm ||
        (changed->felt == input->harm && input->tipped.changed))
        return;
    input->tipped.decision = originals[tip.decision.result];
    input->tipped.changed = originals[tip.changed];
    input->reach = fmax(input->reach, changed->reach);
    input->harm = input->felt = changed->felt;
}

/* A sum that overflows or a wrong kernel, which only a provider shows, may be damped on its way and magnified
 * again. If a good part of the outputs' error can be followed to it, it answers for all. */
static void blame_misconduct(const ranker *r)
{
    static const double least_part = 0.1;
    const mt_scope *main = mt_graph_scope(r->graph, MT_MAIN);
    double worst = 0;
    for (size_t i = 0; i < main->output_count; i++) {
        const mt_measured *output = r->values[main->outputs[i].value];
        worst = output && !output->passed_over ? fmax(worst, output->error) : worst;
    }
    for (size_t i = 0; i < r->listed.count; i++) {
        mt_measured *measured = r->values[r->listed.items[i]];
        if (mt_is_misconduct(&measured->conduct) &&
            fmin(measured->conduct.error, measured->reach) >= least_part * worst)
            measured->harm = fmax(measured->harm, worst);
    }
}

mt_id_list mt_rank_values(mt_arena *arena, mt_arena *lasting, const mt_runnable *runnable,
                          mt_measured **values, bool stopped)
{
    const mt_graph *graph = runnable->graph;
    uint32_t limit = mt_graph_value_limit(graph);
    ranker r = {
        .arena = arena,
        .graph = graph,
        .values = values,
        .flow = mt_flow_of(arena, graph),
        .is_listed = MT_NEW_ARRAY(arena, bool, limit),
        .is_given = MT_NEW_ARRAY(arena, bool, limit),
        .level = MT_NEW_ARRAY(arena, double, limit),
        .reach = MT_NEW_ARRAY(arena, double, limit),
        .source = MT_NEW_ARRAY(arena, mt_value_id, limit),
        .decisions = MT_NEW_ARRAY(arena, decision, limit),
        .nodes = mt_nodes_as_run(arena, graph, MT_MAIN),
    };
    for (size_t i = r.nodes.count; i-- > 0;) {
        const mt_node *node = mt_graph_node(graph, r.nodes.items[i]);
        if (is_exact_cast(&r, node) && runnable->originals[node->inputs[0]])
            look_through_cast(&r, lasting, node);
    }
    for (uint32_t id = 0; id < limit; id++) {
        r.source[id] = id;
        r.level[id] = values[id] && !isnan(values[id]->error) ? values[id]->error : 0;
    }
    for (size_t i = 0; i < r.nodes.count; i++)
        follow_forward(&r, mt_graph_node(graph, r.nodes.items[i]));

    const mt_scope *main = mt_graph_scope(graph, MT_MAIN);
    for (size_t i = 0; i < main->output_count; i++)
        list_value(&r, mt_graph_value(graph, main->outputs[i].value));

    follow_outputs_back(&r, stopped, false);
    for (uint32_t id = 0; id < limit; id++)
        if (values[id])
            values[id]->reach = fmin(r.reach[id], r.level[id]);
    follow_outputs_back(&r, stopped, true);
    for (uint32_t id = 0; id < limit; id++) {
        if (!values[id])
            continue;
        values[id]->felt = fmin(r.reach[id], r.level[id]);
        values[id]->harm = harm_of(values[id]);
    }
    for (size_t i = 0; i < r.tippings.count; i++)
        blame_tipping(&r, runnable->originals, r.tippings.items[i]);
    blame_misconduct(&r);
    return r.listed;
}

bool mt_does_more_harm(const mt_measured *a, const mt_measured *b)
{
    if (a->harm != b->harm)
        return a->harm > b->harm;
    if (!a->tipped.changed != !b->tipped.changed)
        return a->tipped.changed != MT_NONE;
    return a->added_error > b->added_error;
}

const mt_value *mt_measured_output(const mt_measurement *measurement, const mt_node *node)
{
    mt_value_id worst = MT_NONE;
    for (size_t slot = 0; slot < node->output_count; slot++) {
        const mt_measured *measured = measurement->values[node->outputs[slot]];
        if (measured && (!worst || mt_does_more_harm(measured, measurement->values[worst])))
            worst = node->outputs[slot];
    }
    return mt_graph_value(measurement->graph, worst);
}

typedef struct {
    const mt_measured *measured;
    size_t position;
    mt_node_id node;
} culprit;

static int compare_culprits(const void *left, const void *right)
{
    const culprit *a = left, *b = right;
    if (mt_does_more_harm(a->measured, b->measured))
        return -1;
    if (mt_does_more_harm(b->measured, a->measured))
        return 1;
    return a->position < b->position ? -1 : 1;
}

mt_id_list mt_rank_nodes(mt_arena *arena, const mt_measurement *measurement)
{
    mt_scratch scratch;
    mt_arena *temporary = mt_scratch_open(&scratch);
    MT_LIST(culprit) culprits = {0};
    MT_EACH_NODE (node, measurement->graph) {
        const mt_value *output = node->callee ? NULL : mt_measured_output(measurement, node);
        const mt_measured *measured = output ? measurement->values[output->id] : NULL;
        if (measured && (measured->added_error > 0 || measured->harm > 0))
            MT_PUSH(temporary, culprits, (culprit){measured, culprits.count, node->id});
    }
    if (culprits.count)
        qsort(culprits.items, culprits.count, sizeof *culprits.items, compare_culprits);
    mt_id_list nodes = {0};
    for (size_t i = 0; i < culprits.count; i++)
        MT_PUSH(arena, nodes, culprits.items[i].node);
    mt_scratch_close(&scratch);
    return nodes;
}
