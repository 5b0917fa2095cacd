/* What a quantised tensor means, whatever spells it:
 *
 *     number = (code - zero point) * scale * second scale
 *
 * A node spells any number of them: a QuantizeLinear one, a QLinearConv four. A view is read off the node and
 * its neighbours in constant time, points into the snapshot, and reads no data; quant_data.h does that. */
#ifndef MT_ANALYSIS_QUANT_H
#define MT_ANALYSIS_QUANT_H

#include "core/graph/graph.h"
#include "core/numeric/format.h"

/* What the node does with it. */
typedef enum {
    MT_QUANT_ENCODES, /* makes the codes from `wide` */
    MT_QUANT_DECODES, /* makes `wide` from the codes */
    MT_QUANT_ROUNDS,  /* both at once: it reads `wide`, and the graph has neither codes nor scales */
    MT_QUANT_OPERAND, /* computes on the codes, as MatMulNBits and QLinearConv do */
    MT_QUANT_BIAS,    /* adds the codes to an integer sum, whose scale they have */
    MT_QUANT_RESULT,  /* gives its result as codes */
} mt_quant_role;

/* What `scale` holds. */
typedef enum {
    MT_SCALE_FACTOR,
    MT_SCALE_E8M0_BITS, /* a factor of type e8m0, declared as u8 */
    MT_SCALE_E4M3_BITS, /* one of type e4m3fn, however it is declared */
    MT_SCALE_LOG2,      /* N, where the node multiplies by 2^N, whichever way it converts */
    MT_SCALE_ONE,       /* nothing: the codes are the numbers */
    MT_SCALE_UNKNOWN,   /* nothing: it is applied somewhere that we do not see */
} mt_scale_kind;

typedef struct {
    const mt_node *node;
    mt_quant_role role;
    mt_dtype element; /* of one code, whatever type the file packs them in; MT_UNKNOWN if that is not known */
    /* Each may be NULL. Scales and zero points may be computed at run time. */
    const mt_value *codes, *wide, *scale, *zero_point;
    const mt_value *second_scale; /* one number: NVFP4's global scale, or for a bias the input's scale */
    const mt_value *order;        /* names each row's block, in place of `block` (MatMulNBits's g_idx) */
    mt_scale_kind scale_kind;
    int default_zero_point;
    int64_t axis;          /* along which the scales run, if there are several; may count from the end */
    int64_t block;         /* elements of that axis to a scale; 0 for a scale at each index */
    bool packed;           /* several codes, and zero points, to a u8, in rows that each start a byte */
    int64_t rows, columns; /* of a matrix that is stored in another shape, else 0 */
    bool transposed;       /* the wide operator would take it with its last two axes swapped */
} mt_quant;

/* The node's quantised tensors, from index 0; false past the last. `node` may be NULL. */
bool mt_quant_at(const mt_graph *graph, const mt_node *node, size_t index, mt_quant *out);

/* The one whose codes the node reads in `slot`. */
bool mt_quant_read_by(const mt_graph *graph, const mt_node *node, size_t slot, mt_quant *out);

/* The one that an operator on codes gives as its result. */
bool mt_quant_result(const mt_graph *graph, const mt_node *node, mt_quant *out);

/* The one whose codes are this value: as its producer says, or else its first reader. Under one scale for the
 * tensor, nodes that only move data may stand between, as an embedding's Gather does. `value` may be NULL. */
bool mt_quant_of_codes(const mt_graph *graph, const mt_value *value, mt_quant *out);

/* The one that the first reader to encode or round this value makes of it. */
bool mt_quant_of_wide(const mt_graph *graph, const mt_value *value, mt_quant *out);

/* ---- Questions that need no view. `node` may be NULL. */

/* A QuantizeLinear or a DequantizeLinear of any domain, or a vendor's operator with the same operands. */
enum { MT_SCALE_SLOT = 1, MT_ZERO_POINT_SLOT = 2 };
bool mt_is_quantize(const mt_node *node);
bool mt_is_dequantize(const mt_node *node);

/* A Sum of one operand, which passes put beside a pair so that ONNX Runtime does not fuse it. */
bool mt_is_fence(const mt_node *node);

/* Whether that input is a factor or a divisor of quantised data, and whether it is a zero point. */
bool mt_takes_scale(const mt_node *reader, size_t slot);
bool mt_takes_zero_point(const mt_node *reader, size_t slot);

/* ---- Describing a view */

/* Its row of the table of formats, or NULL where its element type has none. */
const mt_format *mt_quant_format(const mt_quant *quant);

/* "nvfp4" or "u8"; "i4" also for packed codes about their default zero point */
const char *mt_quant_format_name(const mt_quant *quant);

/* Whether the types show one scale for the whole tensor, or none. */
bool mt_quant_is_per_tensor(const mt_quant *quant);

/* "i8", "i8 per channel", "u4 in blocks of 32", "nvfp4" */
const char *mt_quant_text(mt_arena *arena, const mt_quant *quant);

/* The axis among `rank` dimensions, or -1 if they have no such axis. */
int64_t mt_quant_axis(const mt_quant *quant, int64_t rank);

/* The type of the codes with one element for each, as far as it is known. */
const mt_type *mt_quant_type(mt_arena *arena, const mt_quant *quant);

/* Why the shapes of its codes, scales and zero points cannot go together ("its scale 's' has ..."). NULL if
 * they can, or too little is known. */
const char *mt_quant_misfit(mt_arena *arena, const mt_quant *quant);

#endif
