/* Floats that stand for positions or sizes. f16 counts exactly only to 2048 and bf16 to 256, so nothing
 * overflows and the result is simply another position.
 *
 * From each node that uses a float that way, we walk back through the arithmetic that made it. Walks that
 * meet form one pattern, which is then judged by where its numbers come from. Each node is walked once. */
#include "passes/hazards/search.h"

#include "core/base/partition.h"
#include "core/graph/tensor_stats.h"

#include <assert.h>
#include <math.h>

/* What a pattern has in it. */
enum {
    ENDS_AS_INTEGER = 1 << 0,
    ENDS_AS_INDEX = 1 << 1, /* and that integer is then an index or a shape */
    ENDS_AS_SCALES = 1 << 2,
    ENDS_AS_ANGLE = 1 << 3,
    ENDS_AS_COUNT = 1 << 4, /* in a Range or a running sum, or in a comparison of one */
    FROM_INTEGERS = 1 << 5,
    FROM_FLAGS = 1 << 6,
    FROM_DATA = 1 << 7,
    FROM_INEXACT_CONSTANT = 1 << 8,
    FROM_TABLE = 1 << 9,  /* a constant of many large numbers, such as positions that were folded */
    FROM_INPUT = 1 << 10, /* a float that the caller feeds: a signal, or a position */
    FROM_FREQUENCIES = 1 << 11,
    FROM_TALLY = 1 << 12, /* a sum of rounded numbers, such as the durations of a speech model */
};

enum {
    TABLE_PEAK = 128,
    MOST_SOURCES = 8, /* of one value: its branches, or the calls of its function */
    MOST_CROSSINGS = 3,
    FEWEST_FREQUENCIES = 4,
    MOST_FREQUENCIES = 8192,
    FREQUENCY_SPAN = 16
};

typedef struct {
    mt_node_id node;
    uint16_t marks;  /* of the whole pattern, in the member that stands for it */
    uint16_t ending; /* its own */
    mt_dtype narrow;
    uint32_t hazard; /* one more than its index among those found */
} member;

typedef struct {
    mt_hazard_search *search;
    const mt_graph *graph;
    MT_LIST(member) members; /* in the order in which they were reached */
    mt_partition sets;       /* of their indices */
    mt_id_table indices;     /* by node: one more than its member's */
    mt_id_table constants;   /* by value: one more than its marks, once they are known */
} patterns;

static bool is_float(const mt_value *value)
{
    return mt_dtype_is_float(mt_value_dtype(value));
}

static bool is_index_type(const mt_value *value)
{
    return mt_dtype_is_integer(mt_value_dtype(value)) && mt_dtype_row(mt_value_dtype(value))->bits >= 32;
}

/* ---- Where patterns end */

#define ARITHMETIC (MT_ADDS | MT_MULTIPLIES | MT_DIVIDES | MT_CLAMPS)

static mt_route_step to_index_operand(const mt_flow *flow, const mt_node *reader, size_t slot)
{
    (void)flow;
    mt_operand_role role = mt_node_role(reader, slot);
    return role == MT_INDEX || role == MT_SIZE ? MT_STEP_ARRIVED : MT_STEP_USUAL;
}

/* Whether it is a Range, a running sum or a size, perhaps moved and cast. */
static bool is_a_count(const mt_flow *flow, const mt_value *value)
{
    static const mt_pattern count = {MT_BACKWARD, MT_COUNTS | MT_RUNNING | MT_INSPECTS, MT_CASTS};
    return mt_route_end(flow, value, &count) != NULL;
}

/* A Range of constants whose every element the type holds, such as 0, 0.25, ... 2. */
static bool is_exact_range(const mt_graph *graph, const mt_node *range, mt_dtype dtype)
{
    double start, limit, step;
    if (!mt_constant_number(graph, mt_node_input(graph, range, 0), MT_ANY_WAY, &start) ||
        !mt_constant_number(graph, mt_node_input(graph, range, 1), MT_ANY_WAY, &limit) ||
        !mt_constant_number(graph, mt_node_input(graph, range, 2), MT_ANY_WAY, &step))
        return false;
    /* The finest power of two that the type can count in, up to the farther end. */
    double reach = fmax(fabs(start), fabs(limit));
    double grain = exp2(ceil(log2(reach / mt_dtype_exact_integers(dtype))));
    return !mt_overflows(dtype, reach) && fmod(start, grain) == 0 && fmod(step, grain) == 0;
}

static size_t scales_slot(const mt_node *resize)
{
    return resize->input_count == 2 ? 1 : 2;
}

static bool resizes(const mt_node *node)
{
    return mt_node_has(node, MT_INTERPOLATES) && mt_node_role(node, 1) == MT_SIZE;
}

static bool may_end_a_pattern(const mt_graph *graph, const mt_node *node)
{
    if (mt_node_has(node, MT_INTERPOLATES))
        return resizes(node) && mt_input_producer(graph, node, scales_slot(node));
    return is_float(mt_node_input(graph, node, 0)) &&
           (!mt_node_casts(node) || is_index_type(mt_node_output(graph, node, 0)));
}

static unsigned ending_of(const mt_hazard_search *search, const mt_node *node)
{
    static const mt_pattern index = {.through = ARITHMETIC, .guide = to_index_operand};
    const mt_graph *graph = search->graph;
    const mt_value *input = mt_node_input(graph, node, 0), *output = mt_node_output(graph, node, 0);
    mt_traits traits = mt_meaning_of(node)->traits;
    if (traits & MT_INTERPOLATES)
        return ENDS_AS_SCALES;
    if (traits & MT_CASTS)
        return ENDS_AS_INTEGER | (mt_route_end(search->flow, output, &index) ? ENDS_AS_INDEX : 0);
    if (traits & MT_PERIODIC)
        return ENDS_AS_ANGLE;
    if (traits & MT_COMPARES)
        return node->input_count == 2 && (is_a_count(search->flow, input) ||
                                          is_a_count(search->flow, mt_node_input(graph, node, 1)))
                   ? ENDS_AS_COUNT
                   : 0;
    mt_dtype narrow = mt_judged_dtype(search, output);
    if (traits & MT_COUNTS)
        return narrow && is_exact_range(graph, node, narrow) ? 0 : ENDS_AS_COUNT;
    return traits & MT_TOTALS ? ENDS_AS_COUNT : 0;
}

/* ---- Walking back */

static member *leader_of(const patterns *all, uint32_t index)
{
    return &all->members.items[mt_partition_find(&all->sets, index)];
}

static uint32_t enlist(patterns *all, mt_node_id node)
{
    uint32_t *known = mt_id_table_at(&all->indices, node);
    if (!*known) {
        MT_PUSH(all->search->scratch, all->members, (member){node});
        *known = (uint32_t)all->members.count;
    }
    return *known - 1;
}

static void join(patterns *all, uint32_t index, mt_node_id node)
{
    uint32_t other = enlist(all, node);
    leader_of(all, index)->marks |= leader_of(all, other)->marks;
    mt_partition_join(all->search->scratch, &all->sets, index, other);
}

/* A geometric ladder, perhaps repeated, as in rotary and time-step embeddings. Learnt factors have no order.
 */
static bool is_frequency_ladder(const mt_tensor *tensor, const mt_range *range)
{
    if (range->count < FEWEST_FREQUENCIES || range->count > MOST_FREQUENCIES || !(range->min > 0) ||
        range->max < range->min * FREQUENCY_SPAN)
        return false;
    uint64_t rises = 0, falls = 0;
    for (uint64_t i = 1; i < range->count; i++) {
        rises += mt_tensor_at(tensor, i) > mt_tensor_at(tensor, i - 1);
        falls += mt_tensor_at(tensor, i) < mt_tensor_at(tensor, i - 1);
    }
    return rises + falls >= FEWEST_FREQUENCIES - 1 && (rises <= 1 || falls <= 1);
}

static unsigned marks_of_constant(patterns *all, const mt_value *value)
{
    uint16_t *known = mt_id_table_at(&all->constants, value->id);
    if (!*known && mt_tensor_has_stats(value->tensor)) {
        mt_range range = mt_tensor_range(value->tensor);
        mt_dtype target = all->search->target;
        bool inexact = target && mt_tensor_rounding_error(value->tensor, target, 0) > 0;
        bool table = range.count > 1 && mt_range_peak(&range) >= TABLE_PEAK;
        *known = 1 + (inexact ? FROM_INEXACT_CONSTANT : 0) + (table ? FROM_TABLE : 0) +
                 (is_frequency_ladder(value->tensor, &range) ? FROM_FREQUENCIES : 0);
    }
    return *known ? *known - 1U : 0;
}

static bool is_tally(const mt_flow *flow, const mt_node *node)
{
    static const mt_pattern rounding = {MT_BACKWARD, MT_ROUNDS, MT_CLAMPS | MT_RECTIFIES};
    return (mt_node_is(node, "CumSum") || mt_node_is(node, "ReduceSum")) &&
           mt_route_end(flow, mt_node_input(flow->graph, node, 0), &rounding);
}

/* A MatMul is followed only if it is an outer product, or might be: any other is part of the network. */
static bool is_arithmetic(const mt_flow *flow, const mt_node *node)
{
    const mt_graph *graph = flow->graph;
    mt_traits traits = mt_meaning_of(node)->traits;
    if (traits & MT_MULTIPLIES) /* the sums of a quantised layer are integers, but data all the same */
        return !mt_integer_product_of(flow, mt_node_input(graph, node, 0));
    if (mt_node_is(node, "MatMul")) {
        const mt_value *right = mt_node_input(graph, node, 1);
        int32_t rank = right ? mt_type_rank(right->type) : MT_RANK_UNKNOWN;
        int64_t inner = rank >= 2 ? right->type->dims[rank - 2].size : MT_DIM_UNKNOWN;
        return inner == 1 || inner == MT_DIM_UNKNOWN;
    }
    return (traits & (ARITHMETIC | MT_MOVES | MT_CASTS | MT_SIGNS | MT_ROUNDS | MT_POWERS | MT_EXPONENTIAL |
                      MT_COUNTS | MT_RUNNING)) ||
           ((traits & MT_EXTREMES) && (traits & MT_REDUCES)) || mt_node_is(node, "Einsum") ||
           is_tally(flow, node);
}

/* Takes in the producer of a float, or says what kind of source it is. */
static unsigned follow_float(patterns *all, uint32_t index, const mt_value *value, int crossings)
{
    const mt_flow *flow = all->search->flow;
    if (value->tensor)
        return marks_of_constant(all, value);
    if (value->is_input && value->scope == MT_MAIN)
        return FROM_INPUT;
    mt_id_list sources = mt_flow_edges(flow, value->id, MT_BACKWARD);
    if (sources.count && sources.count <= MOST_SOURCES && crossings) {
        unsigned marks = 0;
        for (size_t i = 0; i < sources.count; i++)
            marks |= follow_float(all, index, mt_graph_value(all->graph, sources.items[i]), crossings - 1);
        return marks;
    }
    const mt_node *producer = mt_value_producer(all->graph, value);
    if (!producer || !is_arithmetic(flow, producer))
        return FROM_DATA;
    join(all, index, producer->id);
    return 0;
}

static unsigned follow_operand(patterns *all, uint32_t index, const mt_node *node, const mt_value *operand)
{
    if (is_float(operand))
        return follow_float(all, index, operand, MOST_CROSSINGS);
    if (!operand || operand->tensor || !mt_node_casts(node))
        return 0;
    return is_index_type(operand)               ? FROM_INTEGERS
           : mt_value_dtype(operand) == MT_BOOL ? FROM_FLAGS
                                                : FROM_DATA;
}

/* The same ladder computed in the graph: exp(k * steps) or base^(steps / n), from a Range or from constants.
 */
static mt_route_step to_steps(const mt_flow *flow, const mt_node *node, size_t slot)
{
    const mt_value *operand = mt_node_input(flow->graph, node, slot);
    if (mt_node_has(node, MT_COUNTS))
        return MT_STEP_ARRIVED;
    if (!operand || !is_arithmetic(flow, node))
        return MT_STEP_STOP;
    const mt_value *first = mt_node_input(flow->graph, node, 0);
    bool begins_with_factor = first && first->tensor && first->tensor->count == 1;
    if (slot != begins_with_factor)
        return MT_STEP_STOP;
    return operand->tensor && operand->tensor->count >= FEWEST_FREQUENCIES ? MT_STEP_ARRIVED : MT_STEP_ON;
}

static bool makes_frequencies(const mt_flow *flow, const mt_node *node)
{
    if (!mt_node_is(node, "Exp") && !mt_node_is(node, "Pow"))
        return false;
    const mt_value *steps = mt_node_input(flow->graph, node, mt_node_is(node, "Pow"));
    if (steps && steps->tensor)
        return steps->tensor->count >= FEWEST_FREQUENCIES;
    return mt_route_end(flow, steps, &(mt_pattern){MT_BACKWARD, .guide = to_steps}) != NULL;
}

static void walk_back(patterns *all, uint32_t index)
{
    const mt_node *node = mt_graph_node(all->graph, all->members.items[index].node);
    unsigned marks = all->members.items[index].ending;
    size_t first = marks & ENDS_AS_SCALES ? scales_slot(node) : 0;
    size_t end = marks & ENDS_AS_SCALES ? first + 1 : node->input_count;
    for (size_t slot = first; slot < end; slot++)
        if (!mt_node_ignores_elements(node, slot))
            marks |= follow_operand(all, index, node, mt_node_input(all->graph, node, slot));
    if (mt_node_has(node, MT_COUNTS))
        marks |= FROM_INTEGERS;
    if (is_tally(all->search->flow, node))
        marks |= FROM_TALLY;
    if (makes_frequencies(all->search->flow, node))
        marks |= FROM_FREQUENCIES;
    leader_of(all, index)->marks |= (uint16_t)marks;
}

/* ---- Judging */

/* The ending that makes a pattern unsafe, or 0. Angles and counts that depend on the data are ordinary
 * signals; a size is unsafe wherever it comes from. An input that is spread over many frequencies is a
 * position. */
static unsigned harmful_endings(unsigned marks)
{
    unsigned harmful = 0;
    if (marks & (FROM_INTEGERS | FROM_INEXACT_CONSTANT))
        harmful |= ENDS_AS_INTEGER | ENDS_AS_SCALES;
    if (marks & FROM_TALLY)
        harmful |= ENDS_AS_INTEGER | ENDS_AS_COUNT;
    if (!(marks & FROM_DATA) && (marks & FROM_INPUT) && (marks & FROM_FREQUENCIES))
        harmful |= ENDS_AS_ANGLE;
    if (marks & (FROM_DATA | FROM_INPUT))
        return marks & (harmful | ENDS_AS_INDEX | ENDS_AS_SCALES);
    if (marks & (FROM_INTEGERS | FROM_TABLE))
        harmful |= ENDS_AS_ANGLE;
    if (marks & (FROM_INTEGERS | FROM_FLAGS))
        harmful |= ENDS_AS_COUNT;
    if ((marks & FROM_FLAGS) && (marks & ENDS_AS_COUNT))
        harmful |= ENDS_AS_INTEGER | ENDS_AS_ANGLE;
    return marks & harmful;
}

/* In the model as it is, only a node that rounds counts: one that moves narrow values, or reads them, does no
 * harm that widening it could undo. */
static mt_dtype narrow_type_at(const patterns *all, const member *at)
{
    const mt_node *node = mt_graph_node(all->graph, at->node);
    const mt_value *output = mt_node_output(all->graph, node, 0), *input = mt_node_input(all->graph, node, 0);
    if (at->ending & ENDS_AS_SCALES)
        return MT_UNKNOWN;
    if (all->search->target)
        return mt_judged_dtype(all->search, is_float(output) ? output : input);
    bool only_moves = mt_node_has(node, MT_MOVES & ~MT_FILLS);
    return only_moves || (at->ending & ENDS_AS_ANGLE) ? MT_UNKNOWN : mt_judged_dtype(all->search, output);
}

/* One hazard for a pattern, shown at the first of its harmful endings. */
static void open_hazard(const patterns *all, uint32_t index)
{
    member *leader = leader_of(all, index);
    unsigned ending = all->members.items[index].ending;
    if (leader->hazard || !leader->narrow || !(ending & harmful_endings(leader->marks)))
        return;
    const mt_node *end = mt_graph_node(all->graph, all->members.items[index].node);
    const char *role = ending & ENDS_AS_SCALES  ? "sets an output size"
                       : ending & ENDS_AS_ANGLE ? "is an angle made from positions"
                       : ending & ENDS_AS_INDEX ? "becomes an index or a size"
                       : ending & ENDS_AS_COUNT ? "counts positions"
                                                : "becomes an integer";
    const mt_value *value =
        mt_node_has(end, MT_COUNTS | MT_RUNNING)
            ? mt_node_output(all->graph, end, 0)
            : mt_node_input(all->graph, end, ending & ENDS_AS_SCALES ? scales_slot(end) : 0);
    mt_hazard_add(all->search, MT_HAZARD_INDEX, end, leader->narrow,
                  "'%s' %s, and %s counts exactly only up to %.0f", value ? value->name : "", role,
                  mt_dtype_name(leader->narrow), mt_dtype_exact_integers(leader->narrow));
    leader->hazard = (uint32_t)all->search->found.count;
}

static void report_patterns(const patterns *all)
{
    const member *members = all->members.items;
    uint32_t count = (uint32_t)all->members.count;
    for (uint32_t i = 0; i < count; i++)
        if (!leader_of(all, i)->narrow)
            leader_of(all, i)->narrow = narrow_type_at(all, &members[i]);
    for (uint32_t i = 0; i < count; i++)
        open_hazard(all, i);

    /* A Resize itself may be narrow: its scales never are. */
    for (uint32_t i = count; i-- > 0;) {
        uint32_t hazard = leader_of(all, i)->hazard;
        if (hazard && !(members[i].ending & ENDS_AS_SCALES))
            mt_hazard_keep(all->search, &all->search->found.items[hazard - 1],
                           mt_graph_node(all->graph, members[i].node));
    }
}

static void find_patterns(mt_hazard_search *search, mt_id_list suspects)
{
    if (search->target == MT_F32 || search->target == MT_F64)
        return;
    const mt_graph *graph = search->graph;
    patterns all = {
        .search = search,
        .graph = graph,
        .indices = mt_id_table_new(search->scratch, mt_graph_node_limit(graph), sizeof(uint32_t)),
        .constants = mt_id_table_new(search->scratch, mt_graph_value_limit(graph), sizeof(uint16_t)),
    };
    for (size_t i = 0; i < suspects.count; i++) {
        unsigned ending = ending_of(search, mt_graph_node(graph, suspects.items[i]));
        if (ending) {
            uint32_t index = enlist(&all, suspects.items[i]);
            assert(index < all.members.count);
            all.members.items[index].ending = (uint16_t)ending;
        }
    }
    for (uint32_t i = 0; i < all.members.count; i++)
        walk_back(&all, i);
    report_patterns(&all);
}

const mt_hazard_finder mt_find_indices = {
    .begins_at = MT_CASTS | MT_PERIODIC | MT_INTERPOLATES | MT_COUNTS | MT_RUNNING | MT_COMPARES,
    .is_suspect = may_end_a_pattern,
    .check_all = find_patterns,
};
