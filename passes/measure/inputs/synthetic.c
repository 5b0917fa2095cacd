/* Made-up inputs. They cannot be realistic, so they aim to be valid: token ids inside their table, masks that
 * hide nothing, and the value that a model compares an input with. */
#include "core/analysis/constant.h"
#include "core/analysis/flow.h"
#include "core/base/text.h"
#include "core/graph/query.h"
#include "passes/measure/inputs/derive.h"
#include "passes/measure/inputs/feeds.h"

#include <math.h>
#include <string.h>

enum { USUAL_SIZE = 16, IMAGE_SIZE = 224, SIGNAL_SIZE = 512, MOST_SETTINGS = 4 };

typedef struct {
    mt_arena *arena;
    const mt_graph *graph;
    const mt_flow *flow;
    mt_sizes sizes;
    int64_t sequence_length; /* the last size of the first integer input that has several */
} inventor;

static bool mentions(const char *name, const char *word)
{
    return name && strcasestr(name, word);
}

/* ---- Shapes */

static bool is_image(const mt_type *type)
{
    if (mt_type_rank(type) != 4)
        return false;
    int64_t first = type->dims[1].size, last = type->dims[3].size;
    return first == 1 || first == 3 || last == 1 || last == 3;
}

static int64_t usual_size(const mt_value *input, const mt_type *type, int32_t axis, const char *symbol)
{
    if (mentions(symbol, "past"))
        return 0; /* a decoder's first step, where the total length is that of the new tokens */
    if (mentions(symbol, "batch") || (axis == 0 && type->rank > 1))
        return 1;
    if (is_image(type) && !mentions(input->name, "mask"))
        return IMAGE_SIZE;
    bool is_signal = type->rank == 2 && mt_dtype_is_float(type->dtype) && !mentions(input->name, "mask");
    return is_signal ? SIGNAL_SIZE : USUAL_SIZE;
}

static int64_t size_for(inventor *inv, const mt_value *input, const mt_type *type, int32_t axis)
{
    mt_dim dim = type->dims[axis];
    mt_words symbols = mt_dim_symbols(inv->arena, dim);
    for (size_t i = 0; i < symbols.count && mt_sizes_find(&inv->sizes, dim) < 0; i++)
        mt_sizes_define(&inv->sizes, symbols.items[i], usual_size(input, type, axis, symbols.items[i]));
    int64_t size = mt_sizes_find(&inv->sizes, dim);
    return size >= 0 ? size : usual_size(input, type, axis, NULL);
}

static mt_input_shape shape_for(inventor *inv, const mt_value *input, const mt_type *type)
{
    const mt_input_shape *given = mt_sizes_shape(&inv->sizes, input->name);
    if (given)
        return *given;
    mt_input_shape shape = {.name = input->name};
    if (type->rank == MT_RANK_UNKNOWN)
        MT_PUSH(inv->arena, shape.sizes, USUAL_SIZE);
    for (int32_t axis = 0; axis < type->rank; axis++)
        MT_PUSH(inv->arena, shape.sizes, size_for(inv, input, type, axis));
    return shape;
}

/* ---- Elements */

typedef struct {
    enum { NORMAL, UNIFORM, FIXED, POSITIONS } kind;
    double low, high; /* UNIFORM stays below `high`; FIXED is `low` */
} filling;

static filling fixed(double value)
{
    return (filling){FIXED, value, value};
}

/* What the readers of an input, and those behind nodes that only move or cast it, need it to hold. */
typedef struct {
    bool whole, single, found;
    filling wanted;
    mt_id_table seen; /* a bool for each value */
} demand;

/* Whether this reader says what its input must hold. */
static bool filling_for_use(const mt_graph *graph, const mt_node *reader, size_t slot, const demand *d,
                            filling *out)
{
    const mt_value *other = mt_node_input(graph, reader, slot == 0);
    mt_operand_role role = mt_node_role(reader, slot);
    double constant;
    if (!d->whole) {
        *out = (filling){UNIFORM, 0.1, 1};
        return role == MT_DIVISOR || role == MT_LOGARITHM || role == MT_RADICAND || role == MT_UNIT;
    }
    bool has_table = mt_node_has(reader, MT_LOOKS_UP | MT_BLOCK_SCALED) && !mt_node_is(reader, "GatherND");
    if (role == MT_INDEX && slot == 1 && has_table && other) {
        int64_t rank = mt_type_rank(other->type), axis = mt_node_int(reader, "axis", 0);
        axis += axis < 0 ? rank : 0;
        int64_t size = axis >= 0 && axis < rank ? other->type->dims[axis].size : 1;
        *out = (filling){UNIFORM, 0, size > 0 ? (double)size : 1};
        return true;
    }
    if (d->single && mt_node_is(reader, "Equal") &&
        mt_constant_number(graph, other, MT_KEEPS_ORDER | MT_CASTS, &constant)) {
        *out = fixed(constant);
        return true;
    }
    return false;
}

static void follow(mt_solver *solver, const mt_value *from, const mt_value *to)
{
    (void)from;
    demand *d = solver->context;
    bool *seen = to ? mt_id_table_at(&d->seen, to->id) : NULL;
    if (!seen || *seen)
        return;
    *seen = true;
    mt_solver_push(solver, to->id);
}

/* The tightest bound wins. */
static void ask_reader(mt_solver *solver, const mt_node *reader, size_t slot)
{
    const mt_graph *graph = solver->flow->graph;
    demand *d = solver->context;
    filling wanted;
    if (filling_for_use(graph, reader, slot, d, &wanted)) {
        if (!d->found || wanted.high < d->wanted.high)
            d->wanted = wanted;
        d->found = true;
    } else if (mt_node_role(reader, slot) == MT_DATA) {
        for (size_t i = 0; i < reader->output_count; i++)
            follow(solver, NULL, mt_node_output(graph, reader, i));
    }
}

static bool filling_from_readers(const inventor *inv, const mt_value *input, bool whole, bool single,
                                 filling *out)
{
    mt_scratch scratch;
    mt_arena *arena = mt_scratch_open(&scratch);
    demand d = {.whole = whole,
                .single = single,
                .seen = mt_id_table_new(arena, mt_graph_value_limit(inv->graph), sizeof(bool))};
    mt_solver solver = {inv->flow, MT_FORWARD, ask_reader, follow, &d, arena};
    follow(&solver, NULL, input);
    mt_solver_run(&solver);
    mt_scratch_close(&scratch);
    *out = d.wanted;
    return d.found;
}

static filling filling_for(const inventor *inv, const mt_value *input, const mt_type *type, uint64_t count)
{
    const char *name = input->name;
    bool whole = !mt_dtype_is_float(type->dtype);
    if (mentions(name, "use_cache") || (whole && (mentions(name, "token_type") || mentions(name, "segment"))))
        return fixed(0);
    if (type->dtype == MT_BOOL || mentions(name, "mask"))
        return fixed(1);
    if (whole && mentions(name, "position"))
        return (filling){POSITIONS};
    if (!whole && count <= MOST_SETTINGS &&
        (mentions(name, "scale") || mentions(name, "speed") || mentions(name, "temperature")))
        return fixed(1);
    filling wanted;
    if (filling_from_readers(inv, input, whole, count == 1, &wanted))
        return wanted;
    if (!whole)
        return is_image(type) ? (filling){UNIFORM, 0, 1} : (filling){NORMAL};
    if (mentions(name, "len") && inv->sequence_length)
        return fixed((double)inv->sequence_length);
    if (count == 1)
        return fixed(1);
    return type->dtype == MT_U8 ? (filling){UNIFORM, 0, 256} : (filling){UNIFORM, 1, 8};
}

/* In [0, 1), from a 64-bit linear congruential generator's upper bits. */
static double draw(uint64_t *state)
{
    *state = *state * 6364136223846793005U + 1442695040888963407U;
    return (double)(*state >> 11) * 0x1p-53;
}

static double element(filling fill, uint64_t *state, uint64_t position)
{
    if (fill.kind == NORMAL) {
        double radius = sqrt(-2 * log(1 - draw(state)));
        return radius * cos(2 * M_PI * draw(state));
    }
    return fill.kind == POSITIONS ? (double)position : fill.low + (fill.high - fill.low) * draw(state);
}

static mt_status invent_array(inventor *inv, const mt_value *input, uint64_t seed, mt_array *out,
                              mt_error *err)
{
    const mt_type *type;
    MT_TRY(mt_feed_type(inv->arena, input, &type, err));
    mt_input_shape shape = shape_for(inv, input, type);
    bool whole = !mt_dtype_is_float(type->dtype);
    mt_tensor *tensor =
        mt_tensor_new(inv->arena, whole ? MT_I64 : MT_F32, (uint32_t)shape.sizes.count, shape.sizes.items);
    if (tensor->problem || tensor->count > MT_MOST_MADE_ELEMENTS)
        return mt_fail(err, MT_ERR_LIMIT, "input '%s' would have over 2^31 elements, too many to make up",
                       input->name);

    uint64_t row = tensor->rank ? (uint64_t)tensor->dims[tensor->rank - 1] : 1;
    if (whole && tensor->rank > 1 && !inv->sequence_length)
        inv->sequence_length = (int64_t)row;
    filling fill = filling_for(inv, input, type, tensor->count);
    uint64_t state = mt_hash_text(input->name) ^ seed * 0x9e3779b97f4a7c15U;
    size_t width = whole ? sizeof(int64_t) : sizeof(float);
    uint8_t *bytes = mt_arena_alloc(inv->arena, tensor->count, width);
    for (uint64_t i = 0; i < tensor->count; i++) {
        double value = element(fill, &state, i % row);
        value = whole ? mt_round(type->dtype, value, MT_SATURATE) : value;
        mt_convert(MT_F64, &value, tensor->dtype, bytes + i * width, 1, MT_SATURATE);
    }
    tensor->storage = MT_STORED_PACKED;
    tensor->bytes = bytes;
    tensor->size = tensor->count * width;
    *out = (mt_array){.name = input->name, .tensor = tensor};
    return MT_OK;
}

/* A cache is made up like data, so that --shape can fill it. */
static bool follows_from_others(const inventor *inv, const mt_value *input)
{
    mt_input_role role = mt_role_of(inv->graph, input);
    return mt_role_is_derivable(role) && role != MT_ROLE_CACHE && role != MT_ROLE_CROSS_CACHE &&
           !mt_sizes_shape(&inv->sizes, input->name);
}

mt_status mt_feeds_synthesise(mt_arena *arena, const mt_graph *graph, const mt_input_options *options,
                              mt_samples *out, mt_error *err)
{
    inventor inv = {
        .arena = arena, .graph = graph, .flow = mt_flow_of(arena, graph), .sizes = {.arena = arena}};
    MT_TRY(mt_sizes_parse(&inv.sizes, graph, options->shapes, err));
    mt_id_list inputs = mt_required_inputs(arena, graph);
    mt_sample sample = {.source = "--shape"};
    for (size_t i = 0; i < inputs.count; i++) {
        const mt_value *input = mt_graph_value(graph, inputs.items[i]);
        mt_array array = {.name = input->name};
        if (!follows_from_others(&inv, input))
            MT_TRY(invent_array(&inv, input, options->seed, &array, err));
        MT_PUSH(arena, sample.arrays, array);
    }
    mt_deriver deriver = mt_deriver_open(graph, &sample, &inv.sizes);
    for (size_t i = 0; i < inputs.count; i++) {
        const mt_value *input = mt_graph_value(graph, inputs.items[i]);
        mt_array *array = &sample.arrays.items[i];
        if (!array->tensor && mt_derive(&deriver, input, array, err) != MT_OK)
            MT_TRY(invent_array(&inv, input, options->seed, array, err));
    }
    *out = (mt_samples){0};
    MT_PUSH(arena, *out, sample);
    return MT_OK;
}
