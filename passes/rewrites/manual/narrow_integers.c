/* Each narrowed node reads and makes i32 twins of its i64 values. At the end, a value that something still
 * needs is cast back from its twin, and any other gives the twin its name. */
#include "core/base/text.h"
#include "core/graph/build.h"
#include "core/graph/order.h"
#include "core/graph/query.h"
#include "core/ops/traits.h"
#include "passes/input_ranges.h"
#include "passes/rewrites/manual/integer_ranges.h"
#include "passes/rewrites/manual/manual.h"
#include "passes/select.h"

#include <math.h>

/* The two numbers above LARGEST are kept for clamped constants, which must stay beyond every real one. */
enum { USUAL_LIMIT = 1 << 24, LARGEST = INT32_MAX - 2 };

#define NARROWABLE                                                                                      \
    (MT_MOVES | MT_ADDS | MT_MULTIPLIES | MT_DIVIDES | MT_CLAMPS | MT_SIGNS | MT_COMPARES | MT_COUNTS | \
     MT_TOTALS)

typedef uint32_t var_set; /* of an operator's type variables */

typedef struct {
    mt_rewrite *rw;
    const mt_graph *graph;
    mt_integer_fact *facts;
    mt_value_id *twins; /* by value id */
} narrowing;

/* ---- What is assumed */

static bool is_whole(double number)
{
    return isfinite(number) && number == floor(number);
}

static mt_status read_range(narrowing *n, const char *word, mt_error *err)
{
    const char *name;
    mt_span range;
    if (!mt_range_parse(n->rw->scratch, word, &name, &range) || !is_whole(range.low) || !is_whole(range.high))
        return mt_fail(err, MT_ERR_USAGE, "--range takes NAME=LOW,HIGH with two integers, not '%s'", word);
    const mt_value *value;
    MT_TRY(mt_select_value(n->rw->scratch, n->graph, name, &value, err));
    if (!mt_dtype_is_integer(mt_value_dtype(value)) || !value->is_input || value->scope != MT_MAIN)
        return mt_fail(err, MT_ERR_USAGE, "'%s' is not an integer input of the model", value->name);
    n->facts[value->id] = (mt_integer_fact){range, true};
    return MT_OK;
}

/* Sets the inputs' facts, and says what they are. An input with a default is given no range unasked. */
static mt_status assume(narrowing *n, const char **said, mt_error *err)
{
    mt_words words = mt_args_all(n->rw->scratch, n->rw->args, "--range");
    mt_text text = {.arena = n->rw->scratch};
    for (size_t i = 0; i < words.count; i++)
        MT_TRY(read_range(n, words.items[i], err));
    const mt_scope *scope = mt_graph_scope(n->graph, MT_MAIN);
    for (uint32_t i = 0; i < scope->input_count; i++) {
        const mt_value *input = mt_graph_value(n->graph, scope->inputs[i].value);
        mt_dtype dtype = mt_value_dtype(input);
        if (!input)
            continue;
        mt_integer_fact *fact = &n->facts[input->id];
        if (!fact->known && !input->tensor && (dtype == MT_I64 || dtype == MT_I32))
            *fact = (mt_integer_fact){{-USUAL_LIMIT, USUAL_LIMIT}, true};
        if (fact->known)
            mt_text_printf(&text, ", and '%s' is from %.0f to %.0f", input->name, fact->range.low,
                           fact->range.high);
    }
    *said = mt_text_string(&text);
    return MT_OK;
}

/* ---- Deciding */

static bool fits(const narrowing *n, const mt_value *value)
{
    mt_span range = mt_integer_range(n->facts, value);
    return range.low >= -LARGEST && range.high <= LARGEST;
}

/* A bound, a side of a comparison, or where a slice begins or ends: only the side that it is on counts. */
static bool may_be_clamped(const narrowing *n, const mt_node *node, uint32_t slot)
{
    const mt_tensor *tensor = mt_value_constant(n->graph, mt_node_input(n->graph, node, slot));
    if (!tensor || tensor->storage == MT_STORED_SPARSE)
        return false;
    if (mt_node_has(node, MT_COMPARES))
        return fits(n, mt_node_input(n->graph, node, slot == 0));
    return mt_node_has(node, MT_CLAMPS) || (mt_node_is(node, "Slice") && (slot == 1 || slot == 2));
}

static bool is_on(const mt_formal *formal, const mt_value *value, var_set vars)
{
    return formal && mt_value_dtype(value) == MT_I64 && (vars >> formal->var & 1);
}

/* Though the schema allows i32: ONNX's own inference and function bodies read a pad's sizes and axes as i64,
 * and ONNX Runtime has no such kernel for Trilu. */
static bool needs_i64(const mt_node *node, uint32_t slot)
{
    return mt_node_has(node, MT_PADS) && (mt_node_role(node, slot) != MT_DATA || mt_node_is(node, "Trilu"));
}

/* The variables that are i64 here, may be i32, and carry more than sizes. */
static var_set candidates(const narrowing *n, const mt_node *node, const mt_op *op)
{
    var_set data = 0, sizes = 0, weights = 0, refused = 0;
    for (uint32_t i = 0; i < node->input_count + node->output_count; i++) {
        bool is_input = i < node->input_count;
        uint32_t slot = is_input ? i : i - node->input_count;
        const mt_formal *formal = is_input ? mt_op_input(op, slot) : mt_op_output(op, slot);
        const mt_value *value =
            is_input ? mt_node_input(n->graph, node, slot) : mt_node_output(n->graph, node, slot);
        if (!value || !formal)
            continue;
        var_set var = 1U << formal->var;
        if (!is_input && n->facts[value->id].is_size)
            return 0;
        if (mt_value_dtype(value) != MT_I64 || !mt_op_accepts(op, formal, NULL, MT_I32) ||
            (is_input && needs_i64(node, slot)))
            refused |= var;
        *(value->tensor ? &weights : n->facts[value->id].is_size ? &sizes : &data) |= var;
    }
    return (data | (weights & ~sizes)) & ~refused;
}

/* A value on the variable that i32 may not hold, or NULL. */
static const mt_value *obstacle(const narrowing *n, const mt_node *node, const mt_op *op, var_set var)
{
    for (uint32_t slot = 0; slot < node->input_count; slot++) {
        const mt_value *value = mt_node_input(n->graph, node, slot);
        if (is_on(mt_op_input(op, slot), value, var) && !fits(n, value) && !may_be_clamped(n, node, slot))
            return value;
    }
    for (uint32_t slot = 0; slot < node->output_count; slot++) {
        const mt_value *value = mt_node_output(n->graph, node, slot);
        mt_span range = mt_integer_range(n->facts, value);
        bool too_long =
            mt_node_has(node, MT_COUNTS) && range.high - range.low > LARGEST; /* its kernel subtracts */
        if (is_on(mt_op_output(op, slot), value, var) && (!fits(n, value) || too_long))
            return value;
    }
    return NULL;
}

static var_set choose(narrowing *n, const mt_node *node, const mt_op *op)
{
    var_set vars = candidates(n, node, op);
    const mt_value *blocked = NULL;
    for (var_set var = 1; var && var <= vars; var <<= 1) {
        const mt_value *value = vars & var ? obstacle(n, node, op, var) : NULL;
        blocked = value ? value : blocked;
        vars &= value ? ~var : vars;
    }
    if (vars)
        return mt_site_at(n->rw, node, "i64 -> i32") ? vars : 0;
    mt_span range = mt_integer_range(n->facts, blocked);
    if (blocked && n->facts[blocked->id].known)
        mt_skip(n->rw, node, "'%s' may reach %s", blocked->name,
                mt_number_text(-range.low > range.high ? range.low : range.high).chars);
    else if (blocked)
        mt_skip(n->rw, node, "nothing bounds '%s'", blocked->name);
    return 0;
}

/* ---- Editing */

/* Runtimes take the largest number of a type as "to the end" even with a negative step, and no other. */
static const mt_tensor *narrow_tensor(const narrowing *n, const mt_tensor *tensor, bool as_it_is)
{
    mt_arena *arena = mt_edit_arena(n->rw->edit);
    if (as_it_is)
        return mt_tensor_derive(arena, tensor, MT_I32, NULL);
    int64_t *numbers = MT_NEW_ARRAY(n->rw->scratch, int64_t, tensor->count);
    mt_tensor_read(tensor, 0, (size_t)tensor->count, MT_I64, numbers);
    for (size_t i = 0; i < tensor->count; i++)
        if (numbers[i] > LARGEST || numbers[i] < INT32_MIN)
            numbers[i] = numbers[i] < 0 ? INT32_MIN : INT32_MAX - (numbers[i] != INT64_MAX);
    return mt_tensor_from(arena, MT_I32, tensor->rank, tensor->dims, MT_I64, numbers);
}

static mt_value_id twin_of(narrowing *n, const mt_value *value)
{
    mt_value_id *twin = &n->twins[value->id];
    if (*twin)
        return *twin;
    mt_edit *edit = n->rw->edit;
    mt_place place = mt_edit_after_value(edit, value->id);
    const mt_tensor *tensor = mt_value_constant(n->graph, value);
    if (tensor) {
        const char *hint = mt_arena_printf(n->rw->scratch, "%s_i32", value->name);
        return *twin = mt_build_constant(edit, place, hint, narrow_tensor(n, tensor, fits(n, value)));
    }
    const mt_node *producer = mt_value_producer(n->graph, value);
    const mt_value *source = mt_casts_to(producer, MT_I64) ? mt_node_input(n->graph, producer, 0) : NULL;
    if (mt_value_dtype(source) == MT_I64)
        return *twin = twin_of(n, source);
    return *twin = mt_value_dtype(source) == MT_I32
                       ? source->id
                       : mt_build_cast(edit, place, source ? source->id : value->id, MT_I32);
}

static void narrow_node(narrowing *n, const mt_node *node, const mt_op *op, var_set vars)
{
    mt_edit *edit = n->rw->edit;
    for (uint32_t slot = 0; slot < node->input_count; slot++) {
        const mt_value *value = mt_node_input(n->graph, node, slot);
        if (is_on(mt_op_input(op, slot), value, vars))
            mt_edit_set_input(edit, node->id, slot, twin_of(n, value));
    }
    for (uint32_t slot = 0; slot < node->output_count; slot++)
        if (is_on(mt_op_output(op, slot), mt_node_output(n->graph, node, slot), vars))
            n->twins[node->outputs[slot]] = mt_build_detach_output(edit, node->id, slot, MT_I32);
    if (mt_node_has(node, MT_FILLS))
        mt_edit_set_attr(
            edit, node->id,
            mt_attr_tensor("value", narrow_tensor(n, mt_node_attr(node, "value")->tensor, true)));
}

/* A Cast or a Shape reads either twin to the same effect. */
static void release_readers(narrowing *n, const mt_value *value)
{
    const mt_graph *draft = mt_edit_draft(n->rw->edit);
    for (uint32_t i = 0; i < value->use_count; i++) {
        const mt_node *reader = mt_graph_node(draft, value->uses[i].node);
        if (reader && value->uses[i].slot == 0 && reader->inputs[0] == value->id &&
            mt_node_has(reader, MT_CASTS | MT_INSPECTS))
            mt_edit_set_input(n->rw->edit, reader->id, 0, n->twins[value->id]);
    }
}

static void retire(narrowing *n, const mt_value *old)
{
    mt_edit *edit = n->rw->edit;
    const mt_graph *draft = mt_edit_draft(edit);
    mt_value_id twin = n->twins[old->id];
    const mt_value *value = mt_graph_value(draft, old->id);
    if (value && !mt_value_is_defined(value)) {
        release_readers(n, old);
        if (mt_value_is_used(mt_graph_value(draft, old->id)))
            mt_build_cast_into(edit, mt_edit_after_value(edit, twin), twin, old->id, MT_I64);
        else
            mt_edit_remove_value(edit, old->id);
    } else if (value && !mt_value_is_used(value) && mt_casts_to(mt_value_producer(draft, value), MT_I64)) {
        mt_edit_remove_node(edit, value->producer);
        return;
    } else {
        mt_build_drop_unused_weight(edit, old->id);
    }
    if (!mt_graph_value(draft, old->id) && !mt_graph_value_namesakes(draft, old->name))
        mt_edit_rename_value(edit, twin, old->name);
}

static mt_status run(mt_rewrite *rw, mt_error *err)
{
    size_t limit = mt_graph_value_limit(rw->graph);
    narrowing n = {rw, rw->graph, MT_NEW_ARRAY(rw->scratch, mt_integer_fact, limit),
                   MT_NEW_ARRAY(rw->scratch, mt_value_id, limit)};
    int64_t longest = mt_args_int(rw->args, "--max-size", USUAL_LIMIT);
    if (longest < 1 || longest > LARGEST)
        return mt_fail(err, MT_ERR_USAGE, "--max-size must be from 1 to %d", LARGEST);
    const char *inputs;
    MT_TRY(assume(&n, &inputs, err));
    MT_EACH_NODE (node, n.graph)
        if (node->fault && node->fault->kind == MT_FAULT_CYCLE)
            return mt_fail(err, MT_ERR_MODEL, "%s is on a cycle", mt_node_label(rw->scratch, n.graph, node));
    mt_id_list order = mt_sort_graph(rw->scratch, n.graph);
    mt_integer_ranges(rw->scratch, n.graph, order, (double)longest, n.facts);

    bool changed = false;
    for (size_t i = 0; i < order.count; i++) {
        const mt_node *node = mt_graph_node(n.graph, order.items[i]);
        const mt_op *op = mt_op_of(n.graph, node);
        bool eligible = op && !*node->domain && !node->fault && mt_node_has(node, NARROWABLE) &&
                        !mt_node_has(node, MT_SEQUENCES);
        var_set vars = eligible ? choose(&n, node, op) : 0;
        if (vars)
            narrow_node(&n, node, op, vars);
        changed |= vars != 0;
    }
    for (mt_value_id id = (mt_value_id)limit; --id;) /* mostly readers first, so that chains of Casts go */
        if (n.twins[id])
            retire(&n, mt_graph_value(n.graph, id));
    if (changed)
        mt_rewrite_note(rw, "the results stay the same as long as no axis of open length is longer than %d%s",
                        (int)longest, inputs);
    return MT_OK;
}

static const mt_param params[] = {
    {"--range", MT_ARG_TEXT, "NAME=LOW,HIGH",
     "the numbers that an integer input holds (-16777216 to 16777216)", .repeats = true},
    {"--max-size", MT_ARG_INT, "N",
     "how long an axis can get where the inputs' shapes leave that open (16777216)"},
    {0},
};

const mt_pass mt_pass_narrow_integers = {
    .name = "narrow-integers",
    .summary = "Compute in i32 in place of i64, where the numbers are sure to fit",
    .help = "Browsers and NPUs often lack i64. The pass works out the range of each integer value from the "
            "weights and "
            "from two assumptions, which a note repeats: what the inputs hold, and how long an axis can get. "
            "Within them "
            "the results are exactly the same. A node is narrowed if its operator takes i32 and all its "
            "numbers fit; any "
            "other is listed with the value in its way. Tighter assumptions narrow more: the running sum of "
            "a mask needs "
            "--range MASK=0,1.\n\n"
            "A constant that means \"to the end\" or \"no limit\", in a Slice, a bound or a comparison, is "
            "clamped. "
            "Arithmetic on shapes stays i64, as ONNX wants them so. So do the model's inputs and outputs, "
            "behind Casts "
            "that set-io-type removes.\n\n"
            "  mantissa apply encoder.onnx narrow-integers --range attention_mask=0,1 -o out.onnx",
    .params = params,
    .run = run,
};
