/* What a device makes of a node that adds many numbers up in a narrow type: it rounds every term and every
 * partial sum. All tensors here are packed f32, and hold numbers that are rounded already. The node's exact
 * result is known beforehand, so its shape is, and its operands are known to be sound. */
#ifndef MT_SUMS_SUM_H
#define MT_SUMS_SUM_H

#include "core/backend/backend.h"
#include "core/sums/kernels.h"

/* A peak below this need not be worked out: it is an eighth of f16's range. */
#define MT_SUM_FLOOR 8192.0

/* Of one node, over all its runs. */
typedef struct {
    double peak;    /* the largest finite partial sum in f32; may be 0 where it is below MT_SUM_FLOOR */
    uint64_t terms; /* the most that one sum has */
    bool narrow;    /* it was done in the narrow type, and then: */
    double squared_error, squared_size; /* of its results, against the exact ones that are finite */
} mt_sum_seen;

typedef struct {
    const mt_node *node; /* one for which mt_sum_is_known holds */
    int64_t opset;
    const mt_narrow_sum *narrow; /* NULL only watches the sums, and leaves the result as it is */
    mt_arithmetic arithmetic;
    bool has_fixed_weight; /* its second input is the same in every run */
    double weight_norm;    /* then the largest norm of its vectors, once that is known; otherwise 0 */
    mt_sum_seen seen;
} mt_sum;

/* What a sum reads: the exact result, the node's inputs that hold floats, and the one that names axes, in
 * i64. Absent ones are NULL. */
enum { MT_SUM_FLOATS = 3, MT_SUM_INPUTS = MT_SUM_FLOATS + 2 };

/* MatMul, Gemm, the convolutions, the reductions, the pools, Softmax, LogSoftmax and CumSum. */
bool mt_sum_is_known(const mt_node *node);
bool mt_sum_is_mean(const mt_node *node); /* so that the number of terms must fit too */

/* `out` gets the result before its last rounding, unless the sum only watches. Works on all cores, and may
 * unwind. */
void mt_sum_run(mt_sum *sum, const mt_tensor *const inputs[MT_SUM_INPUTS], float *out);

#endif
