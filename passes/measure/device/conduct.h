/* How a node behaved on a provider: its result against an f32 run of that node alone, on the CPU, from the
 * inputs that the provider gave it. */
#ifndef MT_DEVICE_CONDUCT_H
#define MT_DEVICE_CONDUCT_H

#include <stdbool.h>

typedef enum {
    MT_NOT_COMPARED,
    MT_ROUNDS_ONLY,
    MT_SUMS_NARROW,   /* it adds up in its narrow type, and loses digits */
    MT_SUM_OVERFLOWS, /* the result fits that type, and the sum does not */
    MT_KERNEL_WRONG,
    MT_KERNEL_FAILS, /* to compile or to run; in f32 it does run */
} mt_conduct_kind;

typedef struct {
    mt_conduct_kind kind;
    double error;          /* relative L2, beyond the rounding of the result */
    bool right_wide;       /* the provider was seen to compute it rightly in f32 */
    const char *complaint; /* the runtime's, about a kernel that fails */
} mt_conduct;

static inline bool mt_is_wrong_in_f32(const mt_conduct *conduct)
{
    return conduct->kind == MT_KERNEL_WRONG && !conduct->right_wide;
}

/* Whether it is worse than a loss of digits. */
static inline bool mt_is_misconduct(const mt_conduct *conduct)
{
    return conduct->kind >= MT_SUM_OVERFLOWS;
}

/* "rounding", "narrow-sum", and so on; NULL for one that was not compared. */
const char *mt_conduct_name(mt_conduct_kind kind);

#endif
