/* Floats that stand for positions or sizes. f16 counts exactly only to 2048 and bf16 to 256, so nothing
 * overflows and the result is simply another position.
 *
 * From each node that uses a float that way, we walk back through the arithmetic that made it. Walks that
 * meet form one pattern, which is then judged by where its numbers come from. Each node is walked once. */
#include "passes/hazards/search.h"

#include "core/graph/tensor_stats.h"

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
    LOOK_BACK = 8,
    FEWEST_FREQUENCIES = 4,
    MOST_FREQUENCIES = 8192,
    FREQUENCY_SPAN = 16
};

typedef struct {
    mt_node_id parent; /* towards the node that stands for the pattern; MT_NONE if it is in none */
    uint16_t traits;   /* of the whole pattern, in that node */
    uint16_t ending;   /* its own */
    mt_dtype narrow;
    uint32_t hazard; /* one more than its index among those found */
} member;

typedef struct {
    mt_hazard_search *search;
    const mt_graph *graph;
    member *members;           /* by node */
    uint16_t *constant_traits; /* by value; one more than the traits, once they are known */
    mt_id_list nodes;          /* in the order in which they were reached */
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

static mt_route_step to_index_operand(const mt_graph *graph, const mt_node *reader, size_t slot)
{
    (void)graph;
    if (mt_node_is_any(reader, "Range ConstantOfShape OneHot") ||
        (slot > 0 &&
         mt_node_is_any(reader, "Gather GatherElements GatherND ScatterElements ScatterND Slice Reshape "
                                "Resize Expand Tile Pad Split TopK")))
        return MT_STEP_ARRIVED;
    return mt_node_is_any(reader, "Add Sub Mul Div Mod Min Max Clip Where") ? MT_STEP_ON : MT_STEP_STOP;
}

/* Whether it is a Range, a running sum or a size, perhaps reshaped and cast. */
static bool is_a_count(const mt_graph *graph, const mt_value *value)
{
    for (int steps = 0; steps < LOOK_BACK; steps++) {
        const mt_node *producer = mt_value_producer(graph, value);
        if (mt_node_is_any(producer, "Range CumSum Shape Size"))
            return true;
        if (!producer || !(mt_node_is(producer, "Cast") || mt_hands_on(graph, producer, 0)))
            return false;
        value = mt_node_input(graph, producer, 0);
    }
    return false;
}

/* A Range of constants whose every element the type holds, such as 0, 0.25, ... 2. */
static bool is_exact_range(const mt_graph *graph, const mt_node *range, mt_dtype dtype)
{
    double start, limit, step;
    if (!mt_value_scalar(graph, mt_node_input(graph, range, 0), &start) ||
        !mt_value_scalar(graph, mt_node_input(graph, range, 1), &limit) ||
        !mt_value_scalar(graph, mt_node_input(graph, range, 2), &step))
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

bool mt_may_use_as_index(const mt_graph *graph, const mt_node *node)
{
    if (!mt_node_is_any(
            node, "Cast Sin Cos Resize Upsample Range CumSum Less LessOrEqual Greater GreaterOrEqual Equal"))
        return false;
    if (mt_node_is_any(node, "Resize Upsample"))
        return mt_value_producer(graph, mt_node_input(graph, node, scales_slot(node))) != NULL;
    return is_float(mt_node_input(graph, node, 0)) &&
           (!mt_node_is(node, "Cast") || is_index_type(mt_node_output(graph, node, 0)));
}

static unsigned ending_of(const mt_hazard_search *search, const mt_node *node)
{
    const mt_graph *graph = search->graph;
    if (!mt_may_use_as_index(graph, node))
        return 0;
    const mt_value *input = mt_node_input(graph, node, 0), *output = mt_node_output(graph, node, 0);
    if (mt_node_is_any(node, "Resize Upsample"))
        return ENDS_AS_SCALES;
    if (mt_node_is(node, "Cast"))
        return ENDS_AS_INTEGER | (mt_route_end(graph, output, to_index_operand) ? ENDS_AS_INDEX : 0);
    if (mt_node_is_any(node, "Sin Cos"))
        return ENDS_AS_ANGLE;
    mt_dtype narrow = mt_judged_dtype(search, output);
    if (mt_node_is(node, "Range") && narrow && is_exact_range(graph, node, narrow))
        return 0;
    if (mt_node_is_any(node, "Range CumSum") || is_a_count(graph, input) ||
        is_a_count(graph, mt_node_input(graph, node, 1)))
        return ENDS_AS_COUNT;
    return 0;
}

/* ---- Walking back */

static member *leader_of(const patterns *all, mt_node_id node)
{
    member *members = all->members;
    while (members[node].parent != node) {
        members[node].parent = members[members[node].parent].parent;
        node = members[node].parent;
    }
    return &members[node];
}

static void enlist(patterns *all, mt_node_id node)
{
    if (all->members[node].parent)
        return;
    all->members[node].parent = node;
    MT_PUSH(all->search->scratch, all->nodes, node);
}

static void join(patterns *all, mt_node_id node, mt_node_id other)
{
    enlist(all, other);
    member *kept = leader_of(all, node), *merged = leader_of(all, other);
    kept->traits |= merged->traits;
    merged->parent = kept->parent;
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

static unsigned traits_of_constant(patterns *all, const mt_value *value)
{
    uint16_t *known = &all->constant_traits[value->id];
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

static bool is_tally(const mt_graph *graph, const mt_node *node)
{
    if (!mt_node_is_any(node, "CumSum ReduceSum"))
        return false;
    const mt_node *producer = mt_value_producer(graph, mt_node_input(graph, node, 0));
    for (int steps = 0; steps < 2 && mt_node_is_any(producer, "Clip Max Min Relu Squeeze Unsqueeze Reshape");
         steps++)
        producer = mt_value_producer(graph, mt_node_input(graph, producer, 0));
    return mt_node_is_any(producer, "Ceil Floor Round");
}

/* The sums of a quantised layer, with or without a bias. They are integers, but data all the same. */
static bool is_integer_product(const mt_graph *graph, const mt_value *value)
{
    const mt_node *producer = mt_value_producer(graph, value);
    for (int steps = 0; steps < 2 && mt_node_is_any(producer, "Cast Add"); steps++)
        producer = mt_value_producer(graph, mt_node_input(graph, producer, 0));
    return mt_node_is_any(producer, "MatMulInteger ConvInteger");
}

/* A MatMul is followed only if it is an outer product, or might be: any other is part of the network. */
static bool is_arithmetic(const mt_graph *graph, const mt_node *node)
{
    if (is_tally(graph, node))
        return true;
    if (mt_node_is(node, "Mul"))
        return !is_integer_product(graph, mt_node_input(graph, node, 0));
    if (mt_node_is(node, "MatMul")) {
        const mt_value *right = mt_node_input(graph, node, 1);
        int32_t rank = right ? mt_type_rank(right->type) : MT_RANK_UNKNOWN;
        int64_t inner = rank >= 2 ? right->type->dims[rank - 2].size : MT_DIM_UNKNOWN;
        return inner == 1 || inner == MT_DIM_UNKNOWN;
    }
    return mt_node_is_any(
               node,
               "Add Sub Mul Div Mod Neg Abs Floor Ceil Round Clip Min Max Where Pow Sqrt Reciprocal Log "
               "Exp Einsum Range CumSum Cast CastLike ConstantOfShape ReduceMin ReduceMax") ||
           mt_hands_on(graph, node, 0);
}

/* Takes in the operand's producer, or says what kind of source it is. */
static unsigned follow_operand(patterns *all, const mt_node *node, const mt_value *operand)
{
    if (!is_float(operand)) {
        if (!operand || operand->tensor || !mt_node_is_any(node, "Cast CastLike"))
            return 0;
        return is_index_type(operand)               ? FROM_INTEGERS
               : mt_value_dtype(operand) == MT_BOOL ? FROM_FLAGS
                                                    : FROM_DATA;
    }
    if (operand->tensor)
        return traits_of_constant(all, operand);
    const mt_node *producer = mt_value_producer(all->graph, operand);
    if (operand->is_input && operand->scope == MT_MAIN)
        return FROM_INPUT;
    if (!producer || !is_arithmetic(all->graph, producer))
        return FROM_DATA;
    join(all, node->id, producer->id);
    return 0;
}

/* The same ladder computed in the graph: exp(k * steps) or base^(steps / n), from a Range or from constants.
 */
static bool makes_frequencies(const mt_graph *graph, const mt_node *node)
{
    if (!mt_node_is_any(node, "Exp Pow"))
        return false;
    const mt_value *steps = mt_node_input(graph, node, mt_node_is(node, "Pow"));
    for (int i = 0; steps && !steps->tensor && i < LOOK_BACK; i++) {
        const mt_node *producer = mt_value_producer(graph, steps);
        if (!producer || mt_node_is(producer, "Range") || !is_arithmetic(graph, producer))
            return mt_node_is(producer, "Range");
        const mt_value *first = mt_node_input(graph, producer, 0);
        bool is_factor = first && first->tensor && first->tensor->count == 1;
        steps = is_factor ? mt_node_input(graph, producer, 1) : first;
    }
    return steps && steps->tensor && steps->tensor->count >= FEWEST_FREQUENCIES;
}

static void walk_back(patterns *all, const mt_node *node)
{
    unsigned traits = all->members[node->id].ending;
    size_t first = traits & ENDS_AS_SCALES ? scales_slot(node) : 0;
    size_t end = (traits & ENDS_AS_SCALES) || mt_node_is(node, "CastLike") ? first + 1 : node->input_count;
    for (size_t slot = first; slot < end; slot++)
        traits |= follow_operand(all, node, mt_node_input(all->graph, node, slot));
    if (mt_node_is(node, "Range"))
        traits |= FROM_INTEGERS;
    if (is_tally(all->graph, node))
        traits |= FROM_TALLY;
    if (makes_frequencies(all->graph, node))
        traits |= FROM_FREQUENCIES;
    leader_of(all, node->id)->traits |= (uint16_t)traits;
}

/* ---- Judging */

/* The ending that makes a pattern unsafe, or 0. Angles and counts that depend on the data are ordinary
 * signals; a size is unsafe wherever it comes from. An input that is spread over many frequencies is a
 * position. */
static unsigned harmful_endings(unsigned traits)
{
    unsigned harmful = 0;
    if (traits & (FROM_INTEGERS | FROM_INEXACT_CONSTANT))
        harmful |= ENDS_AS_INTEGER | ENDS_AS_SCALES;
    if (traits & FROM_TALLY)
        harmful |= ENDS_AS_INTEGER | ENDS_AS_COUNT;
    if (!(traits & FROM_DATA) && (traits & FROM_INPUT) && (traits & FROM_FREQUENCIES))
        harmful |= ENDS_AS_ANGLE;
    if (traits & (FROM_DATA | FROM_INPUT))
        return traits & (harmful | ENDS_AS_INDEX | ENDS_AS_SCALES);
    if (traits & (FROM_INTEGERS | FROM_TABLE))
        harmful |= ENDS_AS_ANGLE;
    if (traits & (FROM_INTEGERS | FROM_FLAGS))
        harmful |= ENDS_AS_COUNT;
    if ((traits & FROM_FLAGS) && (traits & ENDS_AS_COUNT))
        harmful |= ENDS_AS_INTEGER | ENDS_AS_ANGLE;
    return traits & harmful;
}

/* In the model as it is, only a node that rounds counts: one that moves narrow values, or reads them, does no
 * harm that widening it could undo. */
static mt_dtype narrow_type_at(const patterns *all, const mt_node *node)
{
    const mt_value *output = mt_node_output(all->graph, node, 0), *input = mt_node_input(all->graph, node, 0);
    unsigned ending = all->members[node->id].ending;
    if (all->search->target)
        return ending & ENDS_AS_SCALES ? MT_UNKNOWN
                                       : mt_judged_dtype(all->search, is_float(output) ? output : input);
    bool only_moves = !mt_node_is_any(node, "Cast CastLike") && mt_hands_on(all->graph, node, 0);
    return only_moves || (ending & (ENDS_AS_SCALES | ENDS_AS_ANGLE)) ? MT_UNKNOWN
                                                                     : mt_judged_dtype(all->search, output);
}

static const char *describe(const patterns *all, const mt_node *end, mt_dtype narrow)
{
    unsigned ending = all->members[end->id].ending;
    const char *role = ending & ENDS_AS_SCALES  ? "sets an output size"
                       : ending & ENDS_AS_ANGLE ? "is an angle made from positions"
                       : ending & ENDS_AS_INDEX ? "becomes an index or a size"
                       : ending & ENDS_AS_COUNT ? "counts positions"
                                                : "becomes an integer";
    const mt_value *value =
        mt_node_is_any(end, "Range CumSum")
            ? mt_node_output(all->graph, end, 0)
            : mt_node_input(all->graph, end, ending & ENDS_AS_SCALES ? scales_slot(end) : 0);
    return mt_arena_printf(all->search->arena, "'%s' %s, and %s counts exactly only up to %.0f",
                           value ? value->name : "", role, mt_dtype_name(narrow),
                           mt_dtype_exact_integers(narrow));
}

/* One hazard for a pattern, shown at the first of its harmful endings. */
static void open_hazard(const patterns *all, const mt_node *end)
{
    member *leader = leader_of(all, end->id);
    if (leader->hazard || !leader->narrow ||
        !(all->members[end->id].ending & harmful_endings(leader->traits)))
        return;
    mt_hazard_search *search = all->search;
    MT_PUSH(search->arena, search->found,
            (mt_hazard){.kind = MT_HAZARD_INDEX,
                        .culprit = end->id,
                        .dtype = leader->narrow,
                        .reason = describe(all, end, leader->narrow)});
    leader->hazard = (uint32_t)search->found.count;
}

static void report_patterns(const patterns *all)
{
    const mt_id_list *nodes = &all->nodes;
    for (size_t i = 0; i < nodes->count; i++) {
        member *leader = leader_of(all, nodes->items[i]);
        if (!leader->narrow)
            leader->narrow = narrow_type_at(all, mt_graph_node(all->graph, nodes->items[i]));
    }
    for (size_t i = 0; i < nodes->count; i++)
        open_hazard(all, mt_graph_node(all->graph, nodes->items[i]));

    /* A Resize itself may be narrow: its scales never are. */
    for (size_t i = nodes->count; i-- > 0;) {
        uint32_t hazard = leader_of(all, nodes->items[i])->hazard;
        if (hazard && !(all->members[nodes->items[i]].ending & ENDS_AS_SCALES))
            MT_PUSH(all->search->arena, all->search->found.items[hazard - 1].nodes, nodes->items[i]);
    }
}

void mt_find_index_hazards(mt_hazard_search *search)
{
    const mt_graph *graph = search->graph;
    patterns all = {search, graph};
    for (size_t i = 0; i < search->suspects.nodes.count; i++) {
        const mt_node *node = mt_graph_node(graph, search->suspects.nodes.items[i]);
        unsigned ending = ending_of(search, node);
        if (!ending)
            continue;
        if (!all.members) {
            all.members = MT_NEW_ARRAY(search->scratch, member, mt_graph_node_limit(graph));
            all.constant_traits = MT_NEW_ARRAY(search->scratch, uint16_t, mt_graph_value_limit(graph));
        }
        all.members[node->id].ending = (uint16_t)ending;
        enlist(&all, node->id);
    }
    for (size_t i = 0; i < all.nodes.count; i++)
        walk_back(&all, mt_graph_node(graph, all.nodes.items[i]));
    report_patterns(&all);
}
