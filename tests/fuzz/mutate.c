/* libFuzzer's mutator for the `models` target. Changed bytes seldom leave a model that a pass will touch, so
 * this edits nodes, attributes, types, shapes and subgraphs, and mostly keeps the model valid. */
#include "core/graph/build.h"
#include "core/graph/query.h"
#include "core/infer/infer.h"
#include "core/onnx/onnx.h"
#include "core/ops/schema.h"
#include "tests/fuzz/exercise.h"
#include "tests/fuzz/target.h"

#include <math.h>
#include <string.h>

enum { MOST_TRIES = 12, MOST_RANK = 8 };

/* One edit, at a node and one of its operands. */
typedef struct {
    uint64_t random;
    const mt_graph *graph;
    mt_edit *edit;
    mt_arena *arena; /* the edit's */
    const mt_node *node;
    uint32_t slot;
    const mt_value *operand;
    mt_place before;
} mutation;

static uint32_t below(mutation *m, size_t limit)
{
    m->random = m->random * 6364136223846793005U + 1442695040888963407U;
    return (uint32_t)((m->random >> 33) % limit);
}

#define PICK(m, type, ...) ((type const[]){__VA_ARGS__})[below(m, MT_COUNT(((type const[]){__VA_ARGS__})))]

static double any_number(mutation *m)
{
    return PICK(m, double, 0, 1, 2, -1, 0.5, 1e-5, 1e-12, 448, 65504, 1e6, -3.4e38, -INFINITY, NAN);
}

static mt_dtype any_float(mutation *m)
{
    return PICK(m, mt_dtype, MT_F32, MT_F16, MT_BF16, MT_F64);
}

static mt_value_id scalar(mutation *m, mt_dtype dtype, double number)
{
    return mt_build_constant(m->edit, m->before, "k", mt_tensor_scalar(m->arena, dtype, number));
}

static void feed(mutation *m, mt_value_id value)
{
    mt_edit_set_input(m->edit, m->node->id, m->slot, value);
}

/* ---- Nodes */

static const char *any_unary(mutation *m)
{
    return PICK(m, const char *, "Identity", "Neg", "Abs", "Relu", "Sqrt", "Exp", "Log", "Reciprocal", "Sin",
                "Softmax", "Dropout", "Transpose", "ReduceMean", "ReduceSum", "Flatten", "Floor", "Shape");
}

static const char *any_binary(mutation *m)
{
    return PICK(m, const char *, "Add", "Sub", "Mul", "Div", "Pow", "Min", "Max", "Mod", "MatMul", "CastLike",
                "Gather");
}

static void swap_operator(mutation *m)
{
    mt_edit_set_op(m->edit, m->node->id, "", m->node->input_count == 1 ? any_unary(m) : any_binary(m));
}

static void insert_unary(mutation *m)
{
    feed(m, mt_build_op(m->edit, m->before, any_unary(m), MT_IDS(m->operand->id), MT_NO_ATTRS, "u"));
}

static void insert_binary(mutation *m)
{
    mt_dtype dtype = mt_value_dtype(m->operand);
    bool is_number = mt_dtype_is_float(dtype) || mt_dtype_is_integer(dtype);
    mt_value_id other = is_number && below(m, 4) ? scalar(m, dtype, any_number(m)) : m->operand->id;
    feed(m, mt_build_op(m->edit, m->before, any_binary(m), MT_IDS(m->operand->id, other), MT_NO_ATTRS, "b"));
}

static void insert_quantizer(mutation *m)
{
    mt_value_id scale = scalar(m, MT_F32, any_number(m));
    mt_value_id zero = scalar(m, PICK(m, mt_dtype, MT_I8, MT_U8, MT_E4M3FN, MT_E5M2), 0);
    mt_value_id codes = mt_build_op(m->edit, m->before, "QuantizeLinear", MT_IDS(m->operand->id, scale, zero),
                                    MT_NO_ATTRS, "q");
    feed(m,
         mt_build_op(m->edit, m->before, "DequantizeLinear", MT_IDS(codes, scale, zero), MT_NO_ATTRS, "dq"));
}

static void rewire(mutation *m)
{
    const mt_value *other = mt_graph_value(m->graph, below(m, mt_graph_value_limit(m->graph)));
    if (other && mt_scope_contains(m->graph, other->scope, m->node->scope))
        feed(m, other->id);
}

static void give_out(mutation *m)
{
    if (m->operand->scope == MT_MAIN)
        mt_edit_set_scope_output(m->edit, MT_MAIN, mt_graph_scope(m->graph, MT_MAIN)->output_count,
                                 m->operand->id);
}

static void reorder(mutation *m)
{
    mt_edit_move_node(m->edit, m->node->id, (mt_place){m->node->scope, MT_NONE});
}

/* ---- Attributes */

static void change_attribute(mutation *m)
{
    const mt_op *op = mt_op_of(m->graph, m->node);
    const mt_op_attr *attr = op && op->attr_count ? &op->attrs[below(m, op->attr_count)] : NULL;
    if (!attr || m->node->body_count)
        return;
    int64_t numbers[] = {(int64_t)below(m, 6) - 2, below(m, 18), below(m, 3)};
    if (attr->kind == MT_ATTR_INT && below(m, 4))
        mt_edit_set_attr(m->edit, m->node->id, mt_attr_int(attr->name, numbers[below(m, 2)]));
    else if (attr->kind == MT_ATTR_INTS && below(m, 4))
        mt_edit_set_attr(m->edit, m->node->id, mt_attr_ints(m->arena, attr->name, below(m, 4), numbers));
    else if (attr->kind == MT_ATTR_FLOAT && below(m, 4))
        mt_edit_set_attr(m->edit, m->node->id, mt_attr_float(attr->name, (float)any_number(m)));
    else
        mt_edit_remove_attr(m->edit, m->node->id, attr->name);
}

static void change_opset(mutation *m)
{
    mt_edit_set_opset(m->edit, MT_MAIN, "", 7 + below(m, (size_t)mt_op_newest_opset("") - 6));
}

/* ---- Types, shapes and weights */

static void insert_casts(mutation *m)
{
    mt_dtype through = below(m, 3) ? any_float(m) : PICK(m, mt_dtype, MT_I64, MT_I32, MT_BOOL, MT_E4M3FN);
    mt_value_id cast = mt_build_cast(m->edit, m->before, m->operand->id, through);
    feed(m, below(m, 4) ? mt_build_cast(m->edit, m->before, cast, mt_value_dtype(m->operand)) : cast);
}

static void retype_all(mutation *m)
{
    mt_dtype from = mt_value_dtype(m->operand), to = below(m, 4) ? any_float(m) : MT_I64;
    MT_EACH_VALUE (value, m->graph) {
        if (mt_value_dtype(value) != from)
            continue;
        if (value->tensor && mt_tensor_readable(value->tensor))
            mt_edit_set_tensor(m->edit, value->id, mt_tensor_derive(m->arena, value->tensor, to, NULL));
        else if (value->is_input)
            mt_edit_retype(m->edit, value->id, to);
    }
}

static void reshape_input(mutation *m)
{
    const mt_type *type = m->operand->type;
    int32_t rank = mt_type_rank(type);
    if (!m->operand->is_input || rank < 1 || rank > MOST_RANK)
        return;
    mt_dim dims[MOST_RANK];
    memcpy(dims, type->dims, (size_t)rank * sizeof *dims);
    mt_dim dim =
        PICK(m, mt_dim, {0, NULL}, {1, NULL}, {70000, NULL}, {MT_DIM_UNKNOWN, "N"}, {MT_DIM_UNKNOWN, NULL});
    dims[below(m, (size_t)rank)] = dim;
    type = mt_type_tensor(m->arena, type->dtype, rank - !below(m, 4), dims);
    mt_edit_declare(m->edit, m->operand->id, type);
    mt_edit_set_type(m->edit, m->operand->id, type);
}

/* The operand becomes a weight, as an initializer or as a Constant node. */
static void make_weight(mutation *m)
{
    enum { MOST_ELEMENTS = 256 };
    const mt_type *type = m->operand->type;
    int64_t dims[MOST_RANK], count = 1;
    int32_t rank = mt_type_rank(type);
    if (rank < 0 || rank > MOST_RANK || !(mt_dtype_is_float(type->dtype) || mt_dtype_is_integer(type->dtype)))
        return;
    for (int32_t i = 0; i < rank; i++) {
        dims[i] = type->dims[i].size < 0 ? 1 : type->dims[i].size;
        if (dims[i] > MOST_ELEMENTS || (count *= dims[i]) > MOST_ELEMENTS)
            return;
    }
    double numbers[MOST_ELEMENTS], usual = any_number(m);
    for (int64_t i = 0; i < count; i++)
        numbers[i] = below(m, 8) ? usual : any_number(m);
    const mt_tensor *tensor = mt_tensor_from(m->arena, type->dtype, (uint32_t)rank, dims, MT_F64, numbers);
    feed(m, below(m, 2) ? mt_build_constant(m->edit, m->before, "w", tensor)
                        : mt_build_op(m->edit, m->before, "Constant", (mt_ids){0},
                                      MT_ATTRS(mt_attr_tensor("value", tensor)), "c"));
}

/* ---- Subgraphs */

static mt_scope_id branch(mutation *m)
{
    mt_scope_id body = mt_edit_add_body(m->edit, m->node->scope, NULL);
    mt_edit_set_scope_outputs(m->edit, body,
                              MT_IDS(mt_build_op(m->edit, (mt_place){body, MT_NONE}, any_unary(m),
                                                 MT_IDS(m->operand->id), MT_NO_ATTRS, "t")));
    return body;
}

static void insert_if(mutation *m)
{
    mt_scope_id then = branch(m), otherwise = branch(m);
    feed(m, mt_build_op(m->edit, m->before, "If", MT_IDS(scalar(m, MT_BOOL, 1)),
                        MT_ATTRS(mt_attr_body("then_branch", then), mt_attr_body("else_branch", otherwise)),
                        "if"));
}

static mt_value_id port(mutation *m, mt_scope_id body, const mt_type *type)
{
    mt_value_id value = mt_edit_add_value(m->edit, body, "p", type);
    mt_edit_declare(m->edit, value, type);
    return value;
}

static void insert_loop(mutation *m)
{
    mt_scope_id body = mt_edit_add_body(m->edit, m->node->scope, NULL);
    mt_place inside = {body, MT_NONE};
    mt_value_id turn = port(m, body, mt_type_tensor(m->arena, MT_I64, 0, NULL));
    mt_value_id go = port(m, body, mt_type_tensor(m->arena, MT_BOOL, 0, NULL));
    mt_value_id state = port(m, body, m->operand->type);
    mt_edit_set_scope_inputs(m->edit, body, MT_IDS(turn, go, state));
    mt_value_id more = mt_build_op(m->edit, inside, "Identity", MT_IDS(go), MT_NO_ATTRS, "more");
    mt_value_id next =
        mt_build_op(m->edit, inside, any_binary(m), MT_IDS(state, m->operand->id), MT_NO_ATTRS, "next");
    mt_edit_set_scope_outputs(m->edit, body, MT_IDS(more, next));
    feed(m, mt_build_op(m->edit, m->before, "Loop", MT_IDS(scalar(m, MT_I64, 2), MT_NONE, m->operand->id),
                        MT_ATTRS(mt_attr_body("body", body)), "loop"));
}

/* ---- The whole */

static void (*const edits[])(mutation *m) = {
    swap_operator, insert_unary,  insert_binary,    insert_quantizer, rewire,
    give_out,      reorder,       change_attribute, change_opset,     insert_casts,
    retype_all,    reshape_input, make_weight,      insert_if,        insert_loop,
};

/* The edited model's bytes; none where the edit found no place. */
static mt_string mutated(mt_arena *arena, mutation *m)
{
    mt_string bytes = {0};
    m->node = mt_graph_node(m->graph, below(m, mt_graph_node_limit(m->graph)));
    if (!m->node || !m->node->input_count)
        return bytes;
    m->slot = below(m, m->node->input_count);
    m->operand = mt_node_input(m->graph, m->node, m->slot);
    if (mt_value_dtype(m->operand) == MT_UNKNOWN)
        return bytes;
    m->edit = mt_edit_begin(arena, m->graph);
    m->arena = mt_edit_arena(m->edit);
    m->before = mt_edit_before(m->edit, m->node->id);
    edits[below(m, MT_COUNT(edits))](m);
    mt_infer_changes(m->edit, true);
    const mt_graph *result = mt_graph_owned_by(arena, mt_edit_finish(m->edit));
    mt_error err;
    bool wanted = result != m->graph && (!below(m, 16) || fuzz_is_valid(result));
    return wanted && mt_onnx_encode(arena, result, &bytes, &err) == MT_OK ? bytes : (mt_string){0};
}

size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t max_size, unsigned seed)
{
    mt_error err;
    mutation m = {.random = seed};
    if (mt_onnx_parse(data, size, &m.graph, &err) != MT_OK)
        return size;
    mt_arena arena = {0};
    mt_graph_owned_by(&arena, m.graph);
    for (int tries = 0; tries < MOST_TRIES; tries++) {
        mt_string bytes = mutated(&arena, &m);
        if (bytes.length && bytes.length <= max_size) {
            size = bytes.length;
            memcpy(data, bytes.chars, size);
            break;
        }
    }
    mt_arena_free(&arena);
    return size;
}
