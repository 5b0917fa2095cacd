/* Quantised models that ONNX Runtime's CPU cannot run, or would run wrongly. Each of these is a step of
 * making a snapshot runnable, on an edit of it. */
#ifndef MT_QUANTISED_EMULATE_H
#define MT_QUANTISED_EMULATE_H

#include "passes/rewrites/restore/restore.h"

/* Such weights become the numbers that they stand for, and such quantisers switches for a probe to work. */
mt_switches mt_emulate_quantisers(mt_arena *arena, mt_edit *edit);

/* A probe sees only floats, so the result of each QLinear operator gets a DequantizeLinear beside it. */
mt_switches mt_decode_results(mt_arena *arena, mt_edit *edit);

/* Without VNNI, x86 adds pairs of u8 by i8 products in 16 bits, which saturate. It is exact with two u8. */
typedef struct {
    mt_node_id node;
    mt_value_id right, miss; /* f32: its result with the weight as u8, and how far its own is from that */
} mt_doubled;

typedef MT_LIST(mt_doubled) mt_doubles;

mt_doubles mt_double_signed_products(mt_arena *arena, mt_edit *edit);

#endif
