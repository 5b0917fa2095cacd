/* Building blocks of the float8 passes: scaling by powers of two, in standard operators. */
#ifndef MT_FLOAT8_SCALING_H
#define MT_FLOAT8_SCALING_H

#include "passes/pass.h"

/* Rewrites the nodes of one snapshot, in file order, sharing what it adds between them. */
typedef struct {
    mt_arena *scratch;
    mt_edit *edit;
    const mt_graph *graph; /* the edit's base */
    bool saturate;         /* casts to float8 do; otherwise overflow gives NaN, as in PopART */
    mt_value_id *widened;  /* by value: the latest Cast of it to f32 */
} mt_lowering;

mt_lowering mt_lowering_begin(mt_arena *scratch, mt_edit *edit);

/* A name for something that belongs to a value of the draft: "NAME_SUFFIX". */
const char *mt_lowering_name(const mt_lowering *low, mt_value_id value, const char *suffix);

/* The node's input as f32. */
mt_value_id mt_input_as_f32(mt_lowering *low, const mt_node *node, size_t slot);

/* 2^exponent as an f32 scalar, named after `owner`. */
mt_value_id mt_build_pow2(mt_lowering *low, mt_place place, mt_value_id owner, int exponent);

/* The same for an integer scalar of the draft. MT_NONE where that is the constant 0, or MT_NONE itself. */
mt_value_id mt_build_pow2_of(mt_lowering *low, mt_place place, mt_value_id owner, mt_value_id log2_scale);

/* `value` times `factor`; `value` itself if that is MT_NONE. */
mt_value_id mt_build_scaled(mt_lowering *low, mt_place place, mt_value_id value, mt_value_id factor);

/* Says that the node now gives `made`, and casts that to `wanted` under the old name, if that is known. */
void mt_cast_output(mt_edit *edit, mt_node_id node, mt_dtype made, mt_dtype wanted);

/* An i32 scalar equal to `log2_scale`, from a node that fails when that is out of range. */
mt_value_id mt_build_guard(mt_lowering *low, mt_place place, mt_value_id log2_scale);

/* Rewrites a node that has a log2 scale (popart.h) to compute in f32 and give `result`. */
void mt_lower_scaled(mt_lowering *low, const mt_node *node, mt_dtype result);

/* The same for TensorRT's operators and GemmFloat8. A TensorRT pair is lowered whole, from its first node. */
const char *mt_vendor_refusal(mt_arena *arena, const mt_graph *graph, const mt_node *node);
void mt_lower_vendor(mt_lowering *low, const mt_node *node);

/* Gives a node of the base a new constant in `slot`. Other readers of the old one keep it. */
void mt_give_scale(const mt_lowering *low, const mt_node *node, size_t slot, const mt_tensor *tensor);

/* Raises the model to `opset` and to the IR version that has the type `newest`, with a note, and stages.
 * Fails if that inlines the function of one of `nodes`, which the caller means to rewrite next. */
mt_status mt_admit_format(mt_rewrite *rw, const char *name, int64_t opset, mt_dtype newest, mt_id_list nodes,
                          mt_error *err);
mt_status mt_admit_float8(mt_rewrite *rw, mt_id_list nodes, mt_error *err);

/* ONNX Runtime 1.24 moves Transposes and the like past a DequantizeLinear. It then fails on a permutation
 * that is left out, and without a zero point it silently quantises again as u8. This spells out the
 * permutations after a dequantised value, and says whether anything moves it, so that its node needs a zero
 * point. */
bool mt_shield_from_optimiser(const mt_lowering *low, const mt_value *dequantized);

/* Both for a DequantizeLinear of the base that has no zero point in the draft, if its scale's shape is known.
 */
void mt_shield_dequantize(const mt_lowering *low, const mt_node *node, mt_dtype format);

/* A tensor of zeros of a type of 8 bits, for a zero point. */
const mt_tensor *mt_float8_zeros(mt_arena *arena, mt_dtype format, uint32_t rank, const int64_t *dims);

#endif
