/* A question gathers the values that its answer depends on, and the flow solver works them out. A node waits
 * for all its operands, and a value that others become waits for all of those, so that each weight is read
 * once. What then still waits is on a cycle: a loop, or a function that takes its own result. There an entry
 * goes ahead with what it has, and widens until it holds all that comes round. */
#include "core/analysis/bounds/transfer.h"

#include "core/base/progress.h"

enum { KEPT_CELLS = 1 << 24, ELEMENTS_PER_CELL = 32, GROWTHS_BEFORE_WIDENING = 2 };

/* Rounding to f16 at each of some twenty steps stays within this. */
static const double rounding_room = 1.01;

typedef struct {
    mt_fact fact;
    uint32_t time; /* at which the fact last changed; 0 while there is none */
    uint32_t sources_known;
    uint8_t growths;
    bool is_gathered, is_open; /* by any question; by this one, to take from its sources */
    bool goes_ahead;
} value_state;

typedef struct {
    const mt_transfer *row; /* NULL until it is gathered */
    double sums;
    uint32_t time, operands_known;
} node_state;

struct mt_bounds {
    mt_solver solver;
    const mt_graph *graph;
    mt_bounds_effort effort;
    mt_id_table values, nodes;
    mt_id_list gathered;
    uint32_t clock, steps;
    uint64_t elements_read, cells_kept;
    bool was_cut_short;
};

static value_state *state_of(const mt_bounds *bounds, mt_value_id value)
{
    return mt_id_table_at(&bounds->values, value);
}

/* ---- What transfers may ask */

mt_fact mt_input_fact(const mt_step *step, size_t slot)
{
    const value_state *state =
        state_of(step->bounds, slot < step->node->input_count ? step->node->inputs[slot] : 0);
    return state->time ? state->fact : mt_fact_of(MT_ANY_SPAN);
}

mt_fact mt_operand_or(const mt_step *step, size_t slot, double absent)
{
    return mt_node_input(step->graph, step->node, slot) ? mt_input_fact(step, slot)
                                                        : mt_fact_of(mt_point(absent));
}

const mt_type *mt_operand_type(const mt_step *step, size_t slot)
{
    const mt_value *value = mt_node_input(step->graph, step->node, slot);
    return value ? value->type : NULL;
}

bool mt_bounds_spend(mt_bounds *bounds, uint64_t elements)
{
    bool may = !bounds->effort.elements || elements <= bounds->effort.elements - bounds->elements_read;
    bounds->elements_read += may ? elements : 0;
    bounds->was_cut_short |= !may;
    return may;
}

/* ---- Facts */

/* Integers are whole and wrap around. Only tensors of floats have grids. */
static mt_fact as_typed(mt_fact fact, const mt_value *value)
{
    mt_dtype dtype = mt_type_leaf(value->type);
    if (!mt_dtype_is_integer(dtype) && dtype != MT_BOOL)
        return !value->type || value->type->kind == MT_TENSOR ? fact : mt_fact_whole(fact);
    const mt_dtype_info *row = mt_dtype_row(dtype);
    mt_span span = {floorf(fact.all.low), ceilf(fact.all.high)};
    mt_span all = dtype == MT_BOOL ? (mt_span){0, 1} : (mt_span){row->lowest, row->max};
    return mt_fact_of(span.low >= all.low && span.high <= all.high ? span : all);
}

/* A grid that no operand has is copied out of the step's arena. */
static void settle(mt_bounds *bounds, const mt_value *value, mt_fact fact, const mt_grid_cell *lasting)
{
    fact = as_typed(fact, value);
    if (fact.cells && fact.cells != lasting) {
        bounds->cells_kept += fact.count;
        if (bounds->cells_kept > KEPT_CELLS ||
            !mt_bounds_spend(bounds, (uint64_t)fact.count * ELEMENTS_PER_CELL))
            fact = mt_fact_whole(fact);
        else
            fact.cells = mt_arena_copy(bounds->solver.arena, fact.cells, fact.count, sizeof *fact.cells);
    }
    value_state *state = state_of(bounds, value->id);
    state->fact = fact;
    state->time = ++bounds->clock;
    state->is_gathered = true;
    mt_solver_push(&bounds->solver, value->id);
}

static void settle_span(mt_bounds *bounds, const mt_value *value, mt_span span)
{
    settle(bounds, value, mt_fact_of(span), NULL);
}

/* ---- Nodes */

static const mt_transfer *row_of(const mt_graph *graph, const mt_node *node)
{
    static const mt_transfer *const families[] = {mt_norm_transfers, mt_move_transfers, mt_product_transfers,
                                                  mt_reduction_transfers, mt_elementwise_transfers};
    static const mt_transfer none = {.reads = MT_READS_NOTHING};
    mt_traits traits = node->fault || mt_node_has_references(node) ? 0 : mt_meaning_of(node)->traits;
    for (size_t i = 0; traits && i < MT_COUNT(families); i++)
        for (const mt_transfer *row = families[i]; row->traits; row++)
            if ((traits & row->traits) && (!row->ops || mt_node_is_any(node, row->ops)) &&
                (!row->applies || row->applies(graph, node)))
                return row;
    return &none;
}

static bool reads(const mt_transfer *row, const mt_node *node, size_t slot)
{
    if (!node->inputs[slot] || row->reads == MT_READS_NOTHING ||
        (row->reads == MT_READS_ALL_BUT_FIRST && !slot))
        return false;
    mt_operand_role role = mt_node_role(node, slot);
    return role != MT_UNREAD && role != MT_INDEX && role != MT_SIZE && role != MT_SETTING && role != MT_MASK;
}

static void try_node(mt_bounds *bounds, const mt_node *node, node_state *state)
{
    for (; state->operands_known < node->input_count; state->operands_known++)
        if (!state_of(bounds, node->inputs[state->operands_known])->time &&
            reads(state->row, node, state->operands_known))
            return;
    state->time = ++bounds->clock;
    mt_scratch scratch;
    mt_step step = {bounds, mt_scratch_open(&scratch), bounds->graph, node, .sums = INFINITY};
    for (size_t slot = 0; slot < node->output_count; slot++) {
        step.result = mt_node_output(bounds->graph, node, slot);
        bool is_served = state->row->transfer && (slot == 0 || state->row->every_result);
        if (step.result)
            settle(bounds, step.result, is_served ? state->row->transfer(&step) : mt_fact_of(MT_ANY_SPAN),
                   mt_input_fact(&step, 0).cells);
    }
    state->sums = step.sums;
    mt_scratch_close(&scratch);
}

static void visit_reader(mt_solver *solver, const mt_node *node, size_t slot)
{
    mt_bounds *bounds = solver->context;
    node_state *state = mt_id_table_find(&bounds->nodes, node->id);
    if (state && state->row && state_of(bounds, node->inputs[slot])->time > state->time &&
        reads(state->row, node, slot))
        try_node(bounds, node, state);
}

/* ---- Values that others become */

static double widened(double end)
{
    static const double steps[] = {0, 1, 64, 4096};
    for (size_t i = 0; i < MT_COUNT(steps); i++)
        if (end <= steps[i])
            return steps[i];
    return INFINITY;
}

static void grow(mt_bounds *bounds, const mt_value *value, mt_span more)
{
    value_state *state = state_of(bounds, value->id);
    mt_span old = state->time ? mt_fact_span(state->fact) : more, span = mt_span_hull(old, more);
    if (state->time && span.low == old.low && span.high == old.high)
        return;
    if (state->growths++ > GROWTHS_BEFORE_WIDENING)
        span = (mt_span){span.low < old.low ? -widened(-span.low) : old.low,
                         span.high > old.high ? widened(span.high) : old.high};
    mt_fact typed = as_typed(mt_fact_of(span), value);
    if (!state->time || typed.all.low < old.low || typed.all.high > old.high)
        settle(bounds, value, typed, NULL);
}

/* A Loop, a Scan and a SequenceMap slice and stack, so a grid would no longer fit. */
static bool keeps_shapes(const mt_graph *graph, const mt_value *value)
{
    const mt_node *conduit = mt_value_producer(graph, value);
    return conduit ? conduit->callee || mt_node_is(conduit, "If")
                   : mt_graph_scope(graph, value->scope)->kind == MT_SCOPE_FUNCTION;
}

static void try_join(mt_bounds *bounds, const mt_value *value)
{
    value_state *state = state_of(bounds, value->id);
    mt_id_list sources = mt_flow_edges(bounds->solver.flow, value->id, MT_BACKWARD);
    for (; state->sources_known < sources.count; state->sources_known++)
        if (!state_of(bounds, sources.items[state->sources_known])->time)
            return;
    mt_scratch scratch;
    mt_arena *arena = mt_scratch_open(&scratch);
    mt_fact first = state_of(bounds, sources.items[0])->fact, fact = first;
    for (size_t i = 1; i < sources.count; i++)
        fact = mt_fact_zip(arena, fact, mt_span_hull, state_of(bounds, sources.items[i])->fact);
    settle(bounds, value, keeps_shapes(bounds->graph, value) ? fact : mt_fact_whole(fact), first.cells);
    mt_scratch_close(&scratch);
}

static void cross_edge(mt_solver *solver, const mt_value *from, const mt_value *to)
{
    mt_bounds *bounds = solver->context;
    const value_state *source = state_of(bounds, from->id), *state = state_of(bounds, to->id);
    if (state->is_open && state->goes_ahead)
        grow(bounds, to, mt_fact_span(source->fact));
    else if (state->is_open && source->time > state->time)
        try_join(bounds, to);
}

/* False if none of those that wait has anything to go ahead with. */
static bool break_cycles(mt_bounds *bounds, bool only_entries)
{
    bool any = false;
    for (size_t i = bounds->gathered.count; i-- > 0;) {
        value_state *state = state_of(bounds, bounds->gathered.items[i]);
        if (!state->is_open || state->time)
            continue;
        const mt_value *value = mt_graph_value(bounds->graph, bounds->gathered.items[i]);
        mt_id_list sources = mt_flow_edges(bounds->solver.flow, value->id, MT_BACKWARD);
        for (size_t k = 0; k < sources.count && (value->is_input || !only_entries); k++) {
            const value_state *source = state_of(bounds, sources.items[k]);
            if (!source->time)
                continue;
            any = state->goes_ahead = true;
            grow(bounds, value, mt_fact_span(source->fact));
        }
        mt_solver_run(&bounds->solver);
    }
    return any;
}

/* ---- A question */

static void gather(mt_bounds *bounds, mt_value_id value)
{
    value_state *state = state_of(bounds, value);
    if (!state->is_gathered)
        MT_PUSH(bounds->solver.arena, bounds->gathered, value);
    state->is_gathered = true;
}

/* Sizes that inference has worked out. */
static bool known_elements(const mt_type *type, mt_span *out)
{
    if (!type || !type->elements || !type->element_count || !mt_dtype_is_integer(type->dtype))
        return false;
    *out = mt_point((double)type->elements[0].size);
    for (size_t i = 0; i < type->element_count; i++) {
        if (type->elements[i].size == MT_DIM_UNKNOWN)
            return false;
        *out = mt_span_hull(*out, mt_point((double)type->elements[i].size));
    }
    return true;
}

/* A finite f16 has a limit that is worth knowing. */
static mt_span span_of_input(const mt_value *value)
{
    mt_dtype dtype = mt_type_leaf(value->type);
    bool is_narrow = mt_dtype_is_float(dtype) && mt_dtype_holds_all(MT_F16, dtype);
    return is_narrow && value->is_input && value->scope == MT_MAIN
               ? (mt_span){mt_dtype_row(dtype)->lowest, mt_dtype_row(dtype)->max}
               : MT_ANY_SPAN;
}

/* Settles the value, or gathers what it comes from. */
static void look_at(mt_bounds *bounds, const mt_value *value, bool is_in_reach)
{
    const mt_node *node = mt_value_producer(bounds->graph, value);
    const mt_tensor *tensor = mt_value_constant(bounds->graph, value);
    mt_id_list sources = mt_flow_edges(bounds->solver.flow, value->id, MT_BACKWARD);
    mt_span span;
    if (tensor && !sources.count) {
        mt_scratch scratch;
        settle(bounds, value, mt_fact_of_tensor(mt_scratch_open(&scratch), tensor), NULL);
        mt_scratch_close(&scratch);
    } else if (node && known_elements(value->type, &span)) {
        settle_span(bounds, value, span);
    } else if (!is_in_reach || (!node && !sources.count) || tensor) {
        settle_span(bounds, value, span_of_input(value));
    } else if (sources.count) {
        state_of(bounds, value->id)->is_open = true;
        for (size_t i = 0; i < sources.count; i++)
            gather(bounds, sources.items[i]);
    } else if (mt_flow_is_conduit(bounds->solver.flow, node->id)) {
        settle_span(bounds, value, MT_ANY_SPAN);
    } else {
        node_state *state = mt_id_table_at(&bounds->nodes, node->id);
        if (state->row)
            return;
        state->row = row_of(bounds->graph, node);
        for (size_t slot = 0; slot < node->input_count; slot++)
            if (reads(state->row, node, slot))
                gather(bounds, node->inputs[slot]);
    }
}

static void answer(mt_bounds *bounds, const mt_value *asked)
{
    mt_id_list *gathered = &bounds->gathered;
    gather(bounds, asked->id);
    for (size_t i = 0; i < gathered->count; i++)
        look_at(bounds, mt_graph_value(bounds->graph, gathered->items[i]),
                !bounds->effort.reach || i < bounds->effort.reach);
    for (size_t i = gathered->count; i-- > 0;) {
        if (state_of(bounds, gathered->items[i])->time)
            continue;
        if (++bounds->steps % 256 == 0)
            mt_progress("Bounding values", 0, 0);
        const mt_value *value = mt_graph_value(bounds->graph, gathered->items[i]);
        if (state_of(bounds, value->id)->is_open)
            try_join(bounds, value);
        else
            try_node(bounds, mt_value_producer(bounds->graph, value),
                     mt_id_table_at(&bounds->nodes, value->producer));
    }
    mt_solver_run(&bounds->solver);
    while (break_cycles(bounds, true) || break_cycles(bounds, false))
        continue;
    /* What still waits is on a cycle that nothing enters. */
    for (size_t i = 0; i < gathered->count; i++) {
        value_state *state = state_of(bounds, gathered->items[i]);
        if (state->time)
            continue;
        state->is_open = false;
        settle_span(bounds, mt_graph_value(bounds->graph, gathered->items[i]), MT_ANY_SPAN);
    }
    mt_solver_run(&bounds->solver);
    gathered->count = 0;
}

/* An operand that one call leaves out means something else there, as no bound does to a Clip. */
static void forget_omitted_operands(mt_bounds *bounds)
{
    MT_EACH_NODE (node, bounds->graph) {
        const mt_scope *function = mt_graph_scope(bounds->graph, node->callee);
        for (size_t slot = 0; function && slot < function->input_count; slot++) {
            const mt_value *formal = mt_graph_value(bounds->graph, function->inputs[slot].value);
            if (formal && (!mt_node_input(bounds->graph, node, slot) ||
                           !mt_flow_is_conduit(bounds->solver.flow, node->id)))
                settle_span(bounds, formal, MT_ANY_SPAN);
        }
    }
}

mt_bounds *mt_bounds_new(mt_arena *arena, const mt_flow *flow, mt_bounds_effort effort)
{
    mt_bounds *bounds = MT_NEW(arena, mt_bounds);
    *bounds = (mt_bounds){
        .solver = {flow, MT_FORWARD, visit_reader, cross_edge, bounds, arena},
        .graph = flow->graph,
        .effort = effort,
        .values = mt_id_table_new(arena, mt_graph_value_limit(flow->graph), sizeof(value_state)),
        .nodes = mt_id_table_new(arena, mt_graph_node_limit(flow->graph), sizeof(node_state)),
    };
    if (mt_has_functions(flow->graph))
        forget_omitted_operands(bounds);
    return bounds;
}

void mt_bounds_assume(mt_bounds *bounds, const mt_value *input, mt_span span)
{
    settle_span(bounds, input, span);
}

mt_span mt_span_of(mt_bounds *bounds, const mt_value *value)
{
    if (!value)
        return MT_ANY_SPAN;
    if (!state_of(bounds, value->id)->time)
        answer(bounds, value);
    return mt_fact_span(state_of(bounds, value->id)->fact);
}

double mt_bound_of(mt_bounds *bounds, const mt_value *value)
{
    return fabs(mt_span_peak(mt_span_of(bounds, value)));
}

double mt_bound_of_sums(mt_bounds *bounds, const mt_node *node)
{
    mt_traits traits = mt_meaning_of(node)->traits;
    if (!(traits & MT_SUMS))
        return 0;
    if (traits & (MT_PRODUCT | MT_ATTENDS)) {
        mt_span_of(bounds, mt_node_output(bounds->graph, node, 0));
        const node_state *state = mt_id_table_at(&bounds->nodes, node->id);
        return state->time ? state->sums : INFINITY;
    }
    double terms = node->fault ? NAN : mt_terms_of(bounds->graph, node);
    if (isnan(terms) || (traits & MT_SOFTMAX)) /* whose terms are 1 at most */
        return isnan(terms) ? INFINITY : terms;
    mt_span span = mt_span_of(bounds, mt_node_input(bounds->graph, node, 0));
    double term = mt_span_peak(span);
    if (traits & MT_NORMALISES) /* with or without the mean taken off */
        term = fmax(1, fmax(term, span.high - span.low));
    return terms == 0 ? 0 : terms * (traits & MT_SQUARES ? term * term : term);
}

bool mt_bounds_were_cut_short(const mt_bounds *bounds)
{
    return bounds->was_cut_short;
}

bool mt_bound_fits(double bound, mt_dtype dtype)
{
    return bound * rounding_room <= mt_dtype_row(dtype)->max;
}

const char *mt_bound_text(mt_arena *arena, double bound)
{
    double unit = bound > 0 ? pow(10, floor(log10(bound)) - 2) : 1;
    return mt_arena_printf(arena, bound < 1e5 ? "%g" : "%.3g", ceil(bound / unit - 1e-9) * unit);
}
