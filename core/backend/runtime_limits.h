/* Valid is not the same as loadable. This is what ONNX Runtime's CPU build refuses although the operator
 * table allows it, as found by loading models in versions 1.24 and later. It has almost no bf16 kernel, so
 * nothing is listed for bf16. */
#ifndef MT_BACKEND_RUNTIME_LIMITS_H
#define MT_BACKEND_RUNTIME_LIMITS_H

#include "core/ops/schema.h"

/* Whether it cannot load the node, or run it rightly, with this operand in `dtype`. */
bool mt_runtime_refuses(const mt_graph *graph, const mt_node *node, const mt_formal *formal, mt_dtype dtype);

/* The operators that version 1.24 runs up to opset 21, and in no type from opset 22 on. */
#define MT_RUNTIME_OPS_UP_TO_21                                                                    \
    "Bernoulli GlobalLpPool LpNormalization MaxRoiPool Multinomial RandomNormal RandomNormalLike " \
    "RandomUniform RandomUniformLike RoiAlign"

/* Whether the node is the Add that ends a spelt-out layer normalisation which begins in another type, or at a
 * function's edge, where it may. Its optimiser fuses that, Casts and all, into one ill-typed node, and then
 * refuses the model. */
bool mt_runtime_misfuses(const mt_graph *graph, const mt_node *node);

/* Whether the node is the f16 Pow by 2 of a spelt-out normalisation. It casts the exponent to f32, and if
 * anything else reads a 2, fuses the pattern with that Cast still attached and refuses the model. */
bool mt_runtime_misfuses_square(const mt_graph *graph, const mt_node *node);

#endif
