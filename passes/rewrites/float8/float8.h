/* The float8 passes, the questions that the float8 rules share with them, and what a runner needs of them. */
#ifndef MT_FLOAT8_FLOAT8_H
#define MT_FLOAT8_FLOAT8_H

#include "passes/pass.h"

#define MT_TENSORRT "trt"
#define MT_MICROSOFT "com.microsoft"
#define MT_FLOAT8_CHOICES "e4m3fn|e4m3fnuz|e5m2|e5m2fnuz"
enum { MT_FLOAT8_OPSET = 19, MT_FLOAT8_IR = 9 };
enum {
    MT_SCALE_SLOT = 1,
    MT_ZERO_POINT_SLOT = 2,
    MT_GEMM_SCALE_A = 3,
    MT_GEMM_SCALE_B = 4,
    MT_MAX_AUDITED_SCALES = 1 << 20
};

extern const mt_pass mt_pass_fp8_quantize, mt_pass_fp8_reinterpret, mt_pass_fp8_guard, mt_pass_fp8_lower,
    mt_pass_fp8_repair, mt_pass_fp8_rescale;

/* ---- Without a plan. Each rewrites all that it can of the edit's base, and leaves inference to the caller.
 * A node's output keeps its id. Guard first, finish that edit, then lower: lowering hides the scales. */

void mt_fp8_guard_all(mt_edit *edit);

/* Leaves the nodes that stand below opset 19. */
void mt_fp8_lower_all(mt_edit *edit);

/* ---- For rules. A refusal is NULL where the pass would go ahead. Texts live in `arena`. */

/* The standard operators or TensorRT's. `node` may be NULL. */
bool mt_is_quantize(const mt_node *node);
bool mt_is_dequantize(const mt_node *node);

/* Whether that input is a multiplier or a divisor of quantised data. */
bool mt_takes_scale(const mt_node *reader, size_t slot);

/* The float8 format to which the node converts its input, scaled or not; MT_UNKNOWN if it is no such node. */
mt_dtype mt_coded_format(const mt_graph *graph, const mt_node *node);

/* The axis of a quantiser's scales in `rank` dimensions, or -1. */
int64_t mt_scale_axis(const mt_node *node, int64_t rank);

/* How a quantiser's scales divide `data` up, as a recipe without them. False for blocks, and for a misfit. */
bool mt_slices_of(const mt_node *node, const mt_tensor *data, const mt_tensor *scales, mt_recipe *out);

/* The slot of the scale that a GemmFloat8 lacks though it has the other, or 0. */
size_t mt_missing_gemm_scale(const mt_graph *graph, const mt_node *node);

/* The log2 scale of a sound power-of-two-scaled operator, or NULL. */
const mt_value *mt_log2_scale_of(const mt_graph *graph, const mt_node *node);

/* The same, if it is no constant and nothing checks its range. */
const mt_value *mt_unguarded_scale(const mt_graph *graph, const mt_node *node);

/* Whether a log2 scale is a known number: a constant, or one that inference followed, such as the -s that
 * undoes s. `type` is the scale's, in the snapshot or in one call of its function. */
bool mt_known_exponent(const mt_graph *graph, const mt_value *scale, const mt_type *type, double *out);
bool mt_log2_scale_fits(double exponent);

/* Whose form of float8 the node is ("PopART"), or NULL for a standard node and for one with a float8 error.
 */
const char *mt_fp8_dialect(const mt_graph *graph, const mt_node *node);
const char *mt_fp8_lower_refusal(mt_arena *arena, const mt_graph *graph, const mt_node *node);

/* For a node whose verdict (scaled.h) is a fault. */
const char *mt_fp8_repair_refusal(mt_arena *arena, const mt_graph *graph, const mt_node *node);

/* Whether it is a product's weight that fp8-quantize would take, if it is finite. */
bool mt_fp8_can_quantize(mt_arena *arena, const mt_graph *graph, const mt_value *weight);

/* Whether fp8-rescale would fit this node's scale to its weight, or give it that of the quantiser before it.
 */
bool mt_can_refit_scale(const mt_graph *graph, const mt_node *node);
bool mt_can_match_scale(const mt_graph *graph, const mt_node *node);

/* The exponent of a CastThenPow2Scale that repeats that of the cast before it instead of negating it, or 0.
 */
int mt_repeated_exponent(const mt_graph *graph, const mt_node *node);

/* A constant float8 zero point with a byte that is not zero. All zero: the value is no such thing. */
typedef struct {
    const mt_node *reader; /* the first that takes it as a zero point */
    uint8_t code;          /* the first that is neither 0 nor -0; failing that, -0 */
    bool only_negative_zero;
} mt_bad_zero_point;

mt_bad_zero_point mt_find_bad_zero_point(const mt_graph *graph, const mt_value *value);

/* Whether the value is float8 in an opset that has no such type, and the first such value or NULL. */
bool mt_float8_is_early(const mt_graph *graph, const mt_value *value);
const mt_value *mt_first_early_float8(const mt_graph *graph);

/* The first reader in file order of those that `accepts` (it may be NULL), or NULL. */
const mt_node *mt_first_reader(const mt_graph *graph, const mt_value *value,
                               bool (*accepts)(const mt_node *reader, size_t slot));

#endif
