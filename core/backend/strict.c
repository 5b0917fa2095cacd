/* The row for a device whose arithmetic is not known, such as an NPU: no real one, but the worst case. */
#include "core/backend/backend.h"

static unsigned one_by_one(size_t results, size_t terms)
{
    (void)results, (void)terms;
    return 1;
}

const mt_backend mt_backend_strict = {
    .name = "strict",
    .title = "a device with no wide arithmetic inside a node",
    .computes_in = MT_DTYPE_BIT(MT_F32) | MT_DTYPE_BIT(MT_F16) | MT_DTYPE_BIT(MT_BF16),
    .arithmetic_evidence = MT_AS_FEARED,
    .narrow_sums = (const mt_narrow_sum[]){{MT_AS_FEARED, NULL, NULL, one_by_one}, {0}},
    .flushes_subnormals = true,
    .arithmetic = "every sum in the narrow type, and f16's subnormals flushed to zero",
};
