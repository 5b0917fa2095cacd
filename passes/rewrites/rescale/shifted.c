#include "passes/rewrites/rescale/shifted.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

static const char down[] = "_over", up[] = "_times";
enum { MOST_SHIFT = 1000 };

const char *mt_shifted_name(mt_arena *arena, const char *name, int shift)
{
    return mt_arena_printf(arena, "%s%s%.0f", name, shift < 0 ? down : up, ldexp(1, abs(shift)));
}

static int shifts_after(const char *name, const char *mark)
{
    int sum = 0;
    while (sum < MOST_SHIFT && (name = strstr(name, mark))) {
        name += strlen(mark);
        double factor = 0;
        const char *digit = name;
        for (; *digit >= '0' && *digit <= '9'; digit++)
            factor = factor * 10 + (*digit - '0');
        int shift = factor >= 2 && isfinite(factor) ? (int)lround(log2(factor)) : 0;
        if ((!*digit || *digit == '_') && fabs(ldexp(factor, -shift) - 1) < 1e-12)
            sum += shift;
    }
    return sum;
}

int mt_shift_in_name(const char *name)
{
    return shifts_after(name, up) - shifts_after(name, down);
}

const mt_tensor *mt_tensor_shifted(mt_arena *arena, const mt_tensor *tensor, mt_dtype dtype, int shift)
{
    mt_recipe recipe = {.scales = mt_tensor_scalar(arena, MT_F32, ldexp(1, shift)), .dequantize = true};
    if (tensor->count == 1) { /* such as an epsilon that is narrow already */
        recipe.floor = mt_dtype_row(dtype)->min_positive;
        recipe.ceiling = INFINITY;
    }
    return mt_tensor_derive(arena, tensor, dtype, &recipe);
}
