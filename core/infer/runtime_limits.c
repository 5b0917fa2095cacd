#include "core/infer/runtime_limits.h"

#include <string.h>

#define F16 MT_DTYPE_BIT(MT_F16)

/* Where it has no f16 kernel it casts around the f32 one, which fails when an attribute names the type. */
static const struct {
    const char *op;
    const char *operand; /* NULL for all */
    mt_dtype_set dtypes;
} limits[] = {
    {"RandomUniform", NULL, F16},
    {"Resize", "roi", F16},
};

bool mt_runtime_refuses(const mt_op *op, const mt_formal *formal, mt_dtype dtype)
{
    for (size_t i = 0; i < MT_COUNT(limits); i++) {
        if (!(limits[i].dtypes & MT_DTYPE_BIT(dtype)) || strcmp(limits[i].op, op->name) != 0)
            continue;
        if (!limits[i].operand || strcmp(limits[i].operand, formal->name) == 0)
            return true;
    }
    return false;
}
