/* What a file may ask of us. Each is far above real models; docs/limits.md states them. */
#ifndef MT_ONNX_LIMITS_H
#define MT_ONNX_LIMITS_H

#include <stdint.h>

#define MT_LIMIT_NESTING 200        /* messages inside messages; a subgraph takes three */
#define MT_LIMIT_MESSAGES 100000000 /* nodes, attributes, tensors, dimensions and so on, together */
#define MT_LIMIT_NODES 16000000
#define MT_LIMIT_RANK 1024
#define MT_LIMIT_ATTRIBUTES 4096       /* of one node */
#define MT_LIMIT_OPSETS 4096           /* of the model, or of one function */
#define MT_LIMIT_STRUCTURE (INT32_MAX) /* bytes of the file that are not tensor data */

/* Decoding may take this much memory, and this many bytes more for each byte of structure. Real models need
 * about 8; a file of empty messages would need over 100. */
#define MT_LIMIT_DECODED_BASE (64 << 20)
#define MT_LIMIT_DECODED_RATIO 32

#endif
