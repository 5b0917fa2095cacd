#include "passes/rewrites/rescale/names.h"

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
