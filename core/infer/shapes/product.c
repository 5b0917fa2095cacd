/* Matrix products, and the recurrent layers made of them. */
#include "core/infer/shapes/table.h"

#include <limits.h>
#include <string.h>

static mt_shape leading_axes(const mt_shape *shape, int32_t dropped)
{
    mt_shape leading = MT_SCALAR;
    mt_shape_append(&leading, shape, 0, shape->rank > dropped ? shape->rank - dropped : 0);
    return leading;
}

static mt_shape product_shape(const mt_shape *a, const mt_shape *b, bool turn_a, bool turn_b)
{
    if (a->rank < 1 || b->rank < 1)
        return MT_NO_SHAPE;
    mt_shape batch_a = leading_axes(a, 2), batch_b = leading_axes(b, 2);
    mt_shape shape = mt_shape_broadcast(&batch_a, &batch_b);
    if (a->rank > 1)
        mt_shape_push(&shape, mt_shape_dim(a, turn_a ? -1 : -2));
    if (b->rank > 1)
        mt_shape_push(&shape, mt_shape_dim(b, turn_b ? -2 : -1));
    return shape;
}

static bool is_set(const mt_inference *it, const char *attr)
{
    return mt_node_int(it->node, attr, 0) != 0;
}

static void multiply(mt_inference *it, size_t second)
{
    mt_shape a = mt_input_dims(it, 0), b = mt_input_dims(it, second);
    if (!is_set(it, "transBatchA") && !is_set(it, "transBatchB"))
        mt_give_shape(it, 0, product_shape(&a, &b, is_set(it, "transA"), is_set(it, "transB")));
}

static void mat_mul(mt_inference *it)
{
    multiply(it, 1);
}

/* A signed operand makes the result signed. */
static void mat_mul_16(mt_inference *it)
{
    multiply(it, 1);
    mt_dtype a = mt_type_dtype(mt_input_type(it, 0)), b = mt_type_dtype(mt_input_type(it, 1));
    if (a == MT_I16 || b == MT_I16)
        mt_give_dtype(it, 0, MT_I32);
}

static void quantized_mat_mul(mt_inference *it)
{
    multiply(it, 3);
}

static void multiply_matrices(mt_inference *it, size_t second)
{
    mt_give_shape(
        it, 0,
        MT_SHAPE(mt_input_dim(it, 0, is_set(it, "transA")), mt_input_dim(it, second, !is_set(it, "transB"))));
}

/* From opset 29 on, the first operand has any rank but 0. */
static void gemm(mt_inference *it)
{
    if (*it->op->domain || it->op->since < 29) {
        multiply_matrices(it, 1);
        return;
    }
    mt_shape a = mt_input_dims(it, 0), b = MT_SHAPE(mt_input_dim(it, 1, 0), mt_input_dim(it, 1, 1));
    mt_give_shape(it, 0, product_shape(&a, &b, is_set(it, "transA"), is_set(it, "transB")));
}

static void quantized_gemm(mt_inference *it)
{
    multiply_matrices(it, 3);
}

/* The weights are packed, so an attribute gives their width. */
static void packed_mat_mul(mt_inference *it)
{
    mt_shape shape = mt_input_dims(it, 0);
    mt_shape_set(&shape, -1, mt_node_int(it->node, "transB", 1) ? mt_attr_dim(it, "N") : MT_ANY_DIM);
    mt_give_shape(it, 0, shape);
}

static void determinant(mt_inference *it)
{
    mt_shape input = mt_input_dims(it, 0);
    mt_give_shape(it, 0, leading_axes(&input, 2));
}

/* What the operands of an Einsum say of each letter, and of the axes that "..." stands for. */
typedef struct {
    mt_dim sizes[CHAR_MAX + 1];
    unsigned uses[CHAR_MAX + 1];
    mt_shape ellipsis;
} subscripts;

static bool is_letter(char c)
{
    return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z');
}

static void note_letter(subscripts *known, char letter, mt_dim size)
{
    unsigned char at = (unsigned char)letter;
    mt_shape before = MT_SHAPE(known->uses[at]++ ? known->sizes[at] : mt_dim_of(1)), now = MT_SHAPE(size);
    known->sizes[at] = mt_shape_broadcast(&before, &now).dims[0];
}

static bool read_term(subscripts *known, const char *term, size_t length, mt_shape operand)
{
    int32_t letters = 0, axis = 0;
    for (size_t i = 0; i < length && letters <= MT_RANK_MAX; i++)
        letters += is_letter(term[i]);
    bool has_ellipsis = memchr(term, '.', length) != NULL;
    if (operand.rank == MT_RANK_UNKNOWN && !has_ellipsis)
        operand = mt_shape_of_rank(letters);
    if (operand.rank < letters || (operand.rank > letters && !has_ellipsis))
        return false;

    for (size_t i = 0; i < length; i++) {
        if (is_letter(term[i])) {
            note_letter(known, term[i], mt_shape_dim(&operand, axis++));
        } else if (term[i] == '.' && has_ellipsis) {
            mt_shape hidden = MT_SCALAR;
            mt_shape_append(&hidden, &operand, axis, axis + operand.rank - letters);
            known->ellipsis = mt_shape_broadcast(&known->ellipsis, &hidden);
            axis += operand.rank - letters;
            has_ellipsis = false;
        }
    }
    return true;
}

static mt_shape explicit_result(const subscripts *known, const char *term)
{
    mt_shape shape = MT_SCALAR;
    for (const char *c = term, *dots = strchr(term, '.'); *c; c++) {
        if (c == dots)
            mt_shape_append(&shape, &known->ellipsis, 0, known->ellipsis.rank);
        else if (is_letter(*c))
            mt_shape_push(&shape,
                          known->uses[(unsigned char)*c] ? known->sizes[(unsigned char)*c] : MT_ANY_DIM);
    }
    return shape;
}

static mt_shape implicit_result(const subscripts *known)
{
    mt_shape shape = known->ellipsis;
    for (size_t letter = 0; letter < MT_COUNT(known->uses); letter++)
        if (known->uses[letter] == 1)
            mt_shape_push(&shape, known->sizes[letter]);
    return shape;
}

static void einsum(mt_inference *it)
{
    const char *text = mt_node_string(it->node, "equation", "");
    subscripts known = {.ellipsis = MT_SCALAR};
    for (size_t slot = 0; slot < it->node->input_count; slot++) {
        size_t length = strcspn(text, ",-");
        bool is_last = slot + 1 == it->node->input_count;
        if (!read_term(&known, text, length, mt_input_dims(it, slot)) || is_last == (text[length] == ','))
            return;
        text += length + !is_last;
    }
    mt_give_shape(it, 0, *text ? explicit_result(&known, text) : implicit_result(&known));
}

static void recurrent(mt_inference *it)
{
    bool batch_first = is_set(it, "layout");
    mt_dim steps = mt_input_dim(it, 0, batch_first), batch = mt_input_dim(it, 0, !batch_first);
    mt_dim directions = mt_dim_of(mt_attr_is(it, "direction", "bidirectional") ? 2 : 1);
    mt_dim hidden = mt_attr_dim(it, "hidden_size");
    if (!*it->op->domain)
        hidden = mt_dim_better(hidden, mt_input_dim(it, 2, 2));

    mt_shape state = batch_first ? MT_SHAPE(batch, directions, hidden) : MT_SHAPE(directions, batch, hidden);
    mt_give_shape(it, 1, state);
    mt_give_shape(it, 2, state);
    mt_shape_insert(&state, batch_first, steps);
    mt_give_shape(it, 0, state);
}

const mt_shape_row mt_shapes_product[] = {
    {"", "MatMul MatMulInteger", mat_mul},
    {MT_MICROSOFT,
     "DynamicQuantizeMatMul FusedMatMul FusedMatMulActivation GemmFastGelu "
     "MatMulIntegerToFloat TransposeMatMul",
     mat_mul},
    {MT_MICROSOFT, "MatMulInteger16", mat_mul_16},
    {"", "QLinearMatMul", quantized_mat_mul},
    {"", "Gemm", gemm},
    {MT_MICROSOFT, "FusedGemm GemmFloat8", gemm},
    {MT_MICROSOFT, "QGemm", quantized_gemm},
    {MT_MICROSOFT, "MatMulBnb4 MatMulNBits", packed_mat_mul},
    {"", "Det", determinant},
    {"", "Einsum", einsum},
    {"", "GRU LSTM RNN", recurrent},
    {MT_MICROSOFT, "DynamicQuantizeLSTM", recurrent},
    {0},
};
