/* The table of spellings, and reading a view off a node. */
#include "core/analysis/quant.h"

#include "core/graph/order.h"
#include "core/graph/query.h"
#include "core/infer/popart.h"
#include "core/ops/domains.h"
#include "core/ops/schema.h"
#include "core/ops/traits.h"

#include <assert.h>
#include <pthread.h>

enum { NO = -1, OUT = 64 }; /* no operand; OUT + N is output N */
enum { MOST_PARTS = 6, MOST_MOVES = 4, TRIPLE = 3 };

/* One quantised tensor of an operator. `finish` reads what the slots do not say, and may refuse the node. */
typedef struct {
    mt_quant_role role;
    int codes, scale, zero_point, axis;
    bool (*finish)(const mt_graph *graph, mt_quant *quant);
} part;

typedef struct {
    const char *domain, *ops;
    size_t count;
    part parts[MOST_PARTS];
    bool repeats; /* the last part does, over all further inputs */
} spelling;

/* ---- What the slots do not say */

static bool linear(const mt_graph *graph, mt_quant *quant)
{
    quant->axis = mt_node_int(quant->node, "axis", quant->axis);
    quant->block = mt_node_int(quant->node, "block_size", quant->block);

    /* A scale cannot itself be float8, so NVFP4 dequantises its scales first. */
    const mt_node *source = mt_value_producer(graph, quant->scale);
    if (!mt_is_dequantize(source))
        return true;
    mt_quant scales = {.codes = mt_node_input(graph, source, 0),
                       .scale = mt_node_input(graph, source, MT_SCALE_SLOT)};
    if (mt_dtype_is_float8(mt_value_dtype(scales.codes)) && scales.scale && mt_quant_is_per_tensor(&scales)) {
        quant->scale = scales.codes;
        quant->second_scale = scales.scale;
    }
    return true;
}

static bool tensorrt_fp8(const mt_graph *graph, mt_quant *quant)
{
    quant->element = MT_E4M3FN; /* exporters declare it as u8 */
    return linear(graph, quant);
}

static bool from_format(const mt_graph *graph, mt_quant *quant, const char *name)
{
    const mt_format *format = mt_format_parse(name);
    quant->element = format->element;
    quant->block = format->block;
    return linear(graph, quant);
}

static bool tensorrt_mxfp8(const mt_graph *graph, mt_quant *quant)
{
    quant->scale_kind = MT_SCALE_E8M0_BITS;
    return from_format(graph, quant, "mxfp8");
}

static bool tensorrt_nvfp4(const mt_graph *graph, mt_quant *quant)
{
    quant->scale_kind = MT_SCALE_E4M3_BITS;
    quant->second_scale = mt_node_input(graph, quant->node, 1);
    return from_format(graph, quant, "nvfp4");
}

static bool popart_cast(const mt_graph *graph, mt_quant *quant)
{
    quant->scale_kind = MT_SCALE_LOG2;
    return mt_scaled_verdict_of(graph, quant->node) == MT_SCALED_OK;
}

/* The log2 scale belongs to the product, and nothing says how much of it to which operand. */
static bool popart_product(const mt_graph *graph, mt_quant *quant)
{
    quant->scale_kind = MT_SCALE_ONE;
    return mt_dtype_is_float8(quant->element) && mt_scaled_verdict_of(graph, quant->node) == MT_SCALED_OK;
}

static bool gemm(const mt_graph *graph, mt_quant *quant)
{
    bool is_first = quant->codes == mt_node_input(graph, quant->node, 0);
    quant->axis = is_first == (mt_node_int(quant->node, is_first ? "transA" : "transB", 0) != 0);
    return true;
}

static bool gemm_float8(const mt_graph *graph, mt_quant *quant)
{
    quant->scale_kind = quant->scale ? MT_SCALE_FACTOR : MT_SCALE_ONE;
    return mt_dtype_is_float8(quant->element) && gemm(graph, quant);
}

static bool if_scaled(const mt_graph *graph, mt_quant *quant)
{
    (void)graph;
    return quant->scale != NULL;
}

/* A stack of matrices may have a row of scales for each, which is a block as long as a column. */
static bool by_column(const mt_graph *graph, mt_quant *quant)
{
    (void)graph;
    int32_t rank = mt_type_rank(quant->codes->type);
    if (rank >= 2 && quant->scale && mt_type_rank(quant->scale->type) >= 2 &&
        quant->codes->type->dims[rank - 2].size > 0) {
        quant->axis = -2;
        quant->block = quant->codes->type->dims[rank - 2].size;
    }
    return true;
}

static bool recurrent(const mt_graph *graph, mt_quant *quant)
{
    quant->transposed = true;
    return by_column(graph, quant);
}

static bool bias(const mt_graph *graph, mt_quant *quant)
{
    quant->second_scale = mt_node_input(graph, quant->node, 1);
    if (mt_node_float(quant->node, "alpha", 1) != 1)
        quant->scale = quant->second_scale = NULL;
    return true;
}

static const mt_node *only_reader(const mt_graph *graph, const mt_node *node, const char *op, size_t *slot)
{
    const mt_value *output = node ? mt_node_output(graph, node, 0) : NULL;
    if (!output || output->use_count != 1)
        return NULL;
    const mt_node *reader = mt_graph_node(graph, output->uses[0].node);
    if (!mt_node_is(reader, op) || output->uses[0].slot > 1)
        return NULL;
    *slot = output->uses[0].slot;
    return reader;
}

/* An integer product takes no scales. Its result is cast, and multiplied by the product of both: the weight's
 * is the constant one. */
static bool scaled_later(const mt_graph *graph, mt_quant *quant)
{
    size_t slot = 0;
    const mt_node *scaling = only_reader(graph, only_reader(graph, quant->node, "Cast", &slot), "Mul", &slot);
    const mt_node *both = scaling ? mt_value_producer(graph, mt_node_input(graph, scaling, 1 - slot)) : NULL;
    if (!mt_node_is(both, "Mul"))
        return true;
    const mt_value *first = mt_node_input(graph, both, 0), *second = mt_node_input(graph, both, 1);
    if (first && second && !first->tensor != !second->tensor)
        quant->scale = !first->tensor == !quant->codes->tensor ? first : second;
    return true;
}

static void read_packing(mt_quant *quant)
{
    int64_t bits = mt_node_int(quant->node, "bits", 4);
    quant->element = bits == 8 ? MT_U8 : bits == 4 ? MT_U4 : bits == 2 ? MT_U2 : MT_UNKNOWN;
    quant->default_zero_point = quant->element ? 1 << (bits - 1) : 0;
    quant->packed = true;
}

static bool n_bits(const mt_graph *graph, mt_quant *quant)
{
    read_packing(quant);
    quant->block = mt_node_int(quant->node, "block_size", 0);
    quant->rows = mt_node_int(quant->node, "N", 0);
    quant->columns = mt_node_int(quant->node, "K", 0);
    quant->order = mt_node_input(graph, quant->node, 4);
    quant->transposed = true;
    return quant->block > 0 && quant->rows > 0 && quant->columns > 0;
}

static bool gathered_blocks(const mt_graph *graph, mt_quant *quant)
{
    (void)graph;
    if (quant->element == MT_U8)
        read_packing(quant);
    quant->axis = mt_node_int(quant->node, "quantize_axis", 1);
    quant->block = mt_node_int(quant->node, "block_size", 128);
    return true;
}

/* ---- The table */

#define PARTS(...)                           \
    MT_COUNT(((const part[]){__VA_ARGS__})), \
    {                                        \
        __VA_ARGS__                          \
    }
#define ENCODES(...)                       \
    {                                      \
        MT_QUANT_ENCODES, OUT, __VA_ARGS__ \
    }
#define DECODES(...)                     \
    {                                    \
        MT_QUANT_DECODES, 0, __VA_ARGS__ \
    }
#define OPERAND(...)                  \
    {                                 \
        MT_QUANT_OPERAND, __VA_ARGS__ \
    }
#define RESULT(scale, zero_point)                             \
    {                                                         \
        MT_QUANT_RESULT, OUT, scale, zero_point, 0, if_scaled \
    }
#define BIAS(codes, axis)                       \
    {                                           \
        MT_QUANT_BIAS, codes, 4, NO, axis, bias \
    }
#define CONVOLUTION PARTS(OPERAND(0, 1, 2), OPERAND(3, 4, 5, 0), BIAS(8, 0), RESULT(6, 7))

/* The numbers are the slots of the codes, the scale and the zero point, then the axis. */
static const spelling spellings[] = {
    {"", "QuantizeLinear", PARTS(ENCODES(1, 2, 1, linear))},
    {"", "DequantizeLinear", PARTS(DECODES(1, 2, 1, linear))},
    {"", "DynamicQuantizeLinear", PARTS(ENCODES(OUT + 1, OUT + 2))},
    {"", "QLinearMatMul", PARTS(OPERAND(0, 1, 2, -2), OPERAND(3, 4, 5, -1, by_column), RESULT(6, 7))},
    {"", "QLinearConv", CONVOLUTION},
    {"", "MatMulInteger", PARTS(OPERAND(0, NO, 2, -2, scaled_later), OPERAND(1, NO, 3, -1, scaled_later))},
    {"", "ConvInteger", PARTS(OPERAND(0, NO, 2, 0, scaled_later), OPERAND(1, NO, 3, 0, scaled_later))},
    {"", "MatMul Conv ConvTranspose",
     PARTS(OPERAND(0, NO, NO, 0, popart_product), OPERAND(1, NO, NO, 0, popart_product))},

    {MT_MICROSOFT, "QuantizeLinear", PARTS(ENCODES(1, 2, 1, linear))},
    {MT_MICROSOFT, "DequantizeLinear", PARTS(DECODES(1, 2, 1, linear))},
    {MT_MICROSOFT, "MatMulNBits", PARTS(OPERAND(1, 2, 3, 1, n_bits))},
    {MT_MICROSOFT, "GatherBlockQuantized", PARTS(OPERAND(0, 2, 3, 1, gathered_blocks))},
    {MT_MICROSOFT, "GemmFloat8",
     PARTS(OPERAND(0, 3, NO, 0, gemm_float8), OPERAND(1, 4, NO, 0, gemm_float8), RESULT(5, NO))},
    {MT_MICROSOFT, "QGemm",
     PARTS(OPERAND(0, 1, 2, 0, gemm), OPERAND(3, 4, 5, 1, gemm), BIAS(6, -1), RESULT(7, 8))},
    {MT_MICROSOFT, "QLinearConv", CONVOLUTION},
    {MT_MICROSOFT, "QLinearAdd QLinearMul", PARTS(OPERAND(0, 1, 2), OPERAND(3, 4, 5), RESULT(6, 7))},
    {MT_MICROSOFT,
     "QLinearAveragePool QLinearGlobalAveragePool QLinearLeakyRelu QLinearReduceMean QLinearSigmoid "
     "QLinearSoftmax",
     PARTS(OPERAND(0, 1, 2), RESULT(3, 4))},
    {MT_MICROSOFT, "QLinearWhere", PARTS(OPERAND(1, 2, 3), OPERAND(4, 5, 6), RESULT(7, 8))},
    {MT_MICROSOFT, "QLinearConcat", PARTS(RESULT(0, 1), OPERAND(2, 3, 4)), true},
    {MT_MICROSOFT, "DynamicQuantizeMatMul", PARTS(OPERAND(1, 2, 3, -1, by_column))},
    {MT_MICROSOFT, "MatMulIntegerToFloat", PARTS(OPERAND(0, 2, 4, -2), OPERAND(1, 3, 5, -1, by_column))},
    {MT_MICROSOFT, "QAttention", PARTS(OPERAND(0, 3, 6), OPERAND(1, 4, 7, -1))},
    {MT_MICROSOFT, "DynamicQuantizeLSTM",
     PARTS(OPERAND(1, 8, 9, 0, recurrent), OPERAND(2, 10, 11, 0, recurrent))},
    {MT_MICROSOFT, "QEmbedLayerNormalization",
     PARTS(OPERAND(2, 8, 13), OPERAND(3, 9, 14), OPERAND(4, 10, 15), OPERAND(5, 11, 16), OPERAND(6, 12, 17))},

    {MT_TENSORRT, "QuantizeLinear", PARTS(ENCODES(1, 2, 1, linear))},
    {MT_TENSORRT, "DequantizeLinear", PARTS(DECODES(1, 2, 1, linear))},
    {MT_TENSORRT, "TRT_FP8QuantizeLinear", PARTS(ENCODES(1, NO, 1, tensorrt_fp8))},
    {MT_TENSORRT, "TRT_FP8DequantizeLinear", PARTS(DECODES(1, NO, 1, tensorrt_fp8))},
    {MT_TENSORRT, "TRT_MXFP8DynamicQuantize", PARTS(ENCODES(OUT + 1, NO, -1, tensorrt_mxfp8))},
    {MT_TENSORRT, "TRT_MXFP8DequantizeLinear", PARTS(DECODES(1, NO, -1, tensorrt_mxfp8))},
    {MT_TENSORRT, "TRT_FP4DynamicQuantize", PARTS(ENCODES(OUT + 1, NO, -1, tensorrt_nvfp4))},
    {MT_TENSORRT, "TRT_FP4QDQ", PARTS({MT_QUANT_ROUNDS, NO, NO, NO, -1, tensorrt_nvfp4})},

    {MT_GRAPHCORE, "Pow2ScaleThenCast", PARTS(ENCODES(1, NO, 0, popart_cast))},
    {MT_GRAPHCORE, "CastThenPow2Scale", PARTS(DECODES(1, NO, 0, popart_cast))},
};

static const spelling *by_op[MT_OP_LIMIT];
static pthread_once_t indexed = PTHREAD_ONCE_INIT;

static void index_spellings(void)
{
    for (const spelling *row = spellings; row < spellings + MT_COUNT(spellings); row++)
        for (const char *names = row->ops; *names;) {
            size_t index = mt_op_index(mt_op_take_name(row->domain, &names));
            assert(!by_op[index]);
            by_op[index] = row;
        }
}

static const spelling *spelling_of(const mt_node *node)
{
    const mt_op *op = mt_op_first_version_of(node);
    pthread_once(&indexed, index_spellings);
    return op ? by_op[mt_op_index(op)] : NULL;
}

static bool part_at(const spelling *row, const mt_node *node, size_t index, part *out)
{
    if (!row || (index >= row->count && !row->repeats))
        return false;
    size_t last = index < row->count ? index : row->count - 1;
    int shift = (int)(index - last) * TRIPLE;
    *out = row->parts[last];
    out->codes += shift;
    out->scale += shift;
    out->zero_point += shift;
    return !shift || out->codes < (int)node->input_count;
}

/* ---- Views */

/* The inputs of a repeating part may number more than OUT. */
static const mt_value *operand(const mt_graph *graph, const mt_node *node, const part *p, int slot)
{
    if (slot == NO)
        return NULL;
    return slot >= OUT && p->role != MT_QUANT_OPERAND ? mt_node_output(graph, node, (size_t)(slot - OUT))
                                                      : mt_node_input(graph, node, (size_t)slot);
}

static bool view_of(const mt_graph *graph, const mt_node *node, const part *p, mt_quant *out)
{
    *out = (mt_quant){node,
                      p->role,
                      .codes = operand(graph, node, p, p->codes),
                      .scale = operand(graph, node, p, p->scale),
                      .zero_point = operand(graph, node, p, p->zero_point),
                      .axis = p->axis};
    out->element = mt_value_dtype(out->codes);
    if (p->role == MT_QUANT_DECODES)
        out->wide = mt_node_output(graph, node, 0);
    else if (p->role == MT_QUANT_ENCODES || p->role == MT_QUANT_ROUNDS)
        out->wide = mt_node_input(graph, node, 0);
    if ((!out->codes && p->codes != NO) || (p->finish && !p->finish(graph, out)))
        return false;
    if (!out->scale && out->scale_kind != MT_SCALE_ONE)
        out->scale_kind = MT_SCALE_UNKNOWN;
    return true;
}

bool mt_quant_at(const mt_graph *graph, const mt_node *node, size_t index, mt_quant *out)
{
    const spelling *row = spelling_of(node);
    part p;
    if (row && row->repeats)
        return part_at(row, node, index, &p) && view_of(graph, node, &p, out);
    for (size_t i = 0; part_at(row, node, i, &p); i++)
        if (view_of(graph, node, &p, out) && index-- == 0)
            return true;
    return false;
}

static bool reads_codes(const part *p)
{
    return p->role == MT_QUANT_DECODES || p->role == MT_QUANT_OPERAND || p->role == MT_QUANT_BIAS;
}

bool mt_quant_read_by(const mt_graph *graph, const mt_node *node, size_t slot, mt_quant *out)
{
    const spelling *row = spelling_of(node);
    part p;
    for (size_t i = 0; part_at(row, node, i, &p); i++)
        if (reads_codes(&p) && p.codes == (int)slot)
            return view_of(graph, node, &p, out);
    return false;
}

bool mt_quant_result(const mt_graph *graph, const mt_node *node, mt_quant *out)
{
    for (size_t i = 0; mt_quant_at(graph, node, i, out); i++)
        if (out->role == MT_QUANT_RESULT)
            return true;
    return false;
}

static bool read_as_codes(const mt_graph *graph, const mt_value *value, int moves, mt_quant *out)
{
    const mt_node *first = NULL;
    for (size_t i = 0; value && i < value->use_count; i++) {
        const mt_node *reader = mt_graph_node(graph, value->uses[i].node);
        mt_quant quant;
        if ((!first || mt_node_compare(graph, reader, first) < 0) &&
            mt_quant_read_by(graph, reader, value->uses[i].slot, &quant)) {
            first = reader;
            *out = quant;
        }
    }
    for (size_t i = 0; !first && moves && value && i < value->use_count && i < MOST_MOVES; i++) {
        const mt_node *reader = mt_graph_node(graph, value->uses[i].node);
        const mt_value *moved = value->uses[i].slot == 0 ? mt_node_output(graph, reader, 0) : NULL;
        if (moved && mt_value_dtype(moved) == mt_value_dtype(value) && mt_node_moves_data(reader) &&
            read_as_codes(graph, moved, moves - 1, out) && mt_quant_is_per_tensor(out) && !out->packed) {
            first = reader;
            out->codes = value;
            out->wide = NULL;
        }
    }
    return first != NULL;
}

bool mt_quant_of_codes(const mt_graph *graph, const mt_value *value, mt_quant *out)
{
    const mt_node *producer = mt_value_producer(graph, value);
    for (size_t i = 0; mt_quant_at(graph, producer, i, out); i++)
        if (out->codes == value)
            return true;
    return read_as_codes(graph, value, MOST_MOVES, out);
}

static bool takes_wide(const mt_node *reader, size_t slot)
{
    const spelling *row = slot == 0 ? spelling_of(reader) : NULL;
    return row && (row->parts[0].role == MT_QUANT_ENCODES || row->parts[0].role == MT_QUANT_ROUNDS);
}

bool mt_quant_of_wide(const mt_graph *graph, const mt_value *value, mt_quant *out)
{
    return value && mt_quant_at(graph, mt_first_reader(graph, value, takes_wide), 0, out);
}

/* ---- Questions that need no view */

static bool scale_is_factor(const part *p)
{
    return p->finish != popart_cast && p->finish != tensorrt_mxfp8 &&
           (p->scale < OUT || p->role == MT_QUANT_OPERAND);
}

static bool is_linear(const mt_node *node, mt_quant_role role)
{
    const spelling *row = spelling_of(node);
    return row && row->parts[0].role == role && scale_is_factor(&row->parts[0]);
}

bool mt_is_quantize(const mt_node *node)
{
    return is_linear(node, MT_QUANT_ENCODES);
}

bool mt_is_dequantize(const mt_node *node)
{
    return is_linear(node, MT_QUANT_DECODES);
}

bool mt_is_fence(const mt_node *node)
{
    return node && node->input_count == 1 && mt_node_is(node, "Sum");
}

bool mt_takes_scale(const mt_node *reader, size_t slot)
{
    const spelling *row = spelling_of(reader);
    part p;
    for (size_t i = 0; part_at(row, reader, i, &p); i++)
        if (p.scale == (int)slot && scale_is_factor(&p))
            return true;
    return false;
}

bool mt_takes_zero_point(const mt_node *reader, size_t slot)
{
    const spelling *row = spelling_of(reader);
    part p;
    for (size_t i = 0; part_at(row, reader, i, &p); i++)
        if (p.zero_point == (int)slot)
            return true;
    return false;
}
