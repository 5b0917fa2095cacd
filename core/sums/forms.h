/* Between the files of this folder: one run of a sum, and the two families of operators. */
#ifndef MT_SUMS_FORMS_H
#define MT_SUMS_FORMS_H

#include "core/sums/sum.h"

typedef enum { MT_TERM_ITSELF, MT_TERM_MAGNITUDE, MT_TERM_SQUARE, MT_TERM_POWER, MT_TERM_EXP } mt_sum_term;
typedef enum { MT_END_TOTAL, MT_END_MEAN, MT_END_ROOT, MT_END_LOG } mt_sum_end;

typedef struct mt_summing mt_summing;

typedef struct {
    const char *op;
    void (*run)(const mt_summing *run);
    mt_sum_term term;
    mt_sum_end end;
} mt_sum_form;

const mt_sum_form *mt_sum_form_of(const mt_node *node); /* or NULL */

enum { MT_FIRST_WITH_ONE_SOFTMAX_AXIS = 13 };

struct mt_summing {
    mt_arena *arena;
    mt_sum *sum;
    const mt_sum_form *form;
    const mt_sum_kernel_set *kernels;
    const mt_tensor *x, *w, *bias, *axes, *exact; /* `x` and `exact` have elements */
    float *out;
};

void mt_sum_matmul(const mt_summing *run);
void mt_sum_gemm(const mt_summing *run);
void mt_sum_conv(const mt_summing *run);
void mt_sum_conv_transpose(const mt_summing *run);

void mt_sum_reduction(const mt_summing *run);
void mt_sum_global_pool(const mt_summing *run);
void mt_sum_pool(const mt_summing *run);
void mt_sum_softmax(const mt_summing *run);
void mt_sum_running(const mt_summing *run);

/* Notes the length of the sums, and gives their lanes; 0 if they are only to be watched. */
unsigned mt_sum_begin(const mt_summing *run, size_t results, size_t terms);

/* Runs the jobs on all cores, each with `room` floats of its own. A job gives the peak that it saw, or 0. */
typedef double mt_sum_job(const void *context, size_t index, float *room);
void mt_sum_spread(const mt_summing *run, size_t count, size_t room, mt_sum_job *job, const void *context);

static inline const float *mt_floats_of(const mt_tensor *tensor)
{
    return (const void *)tensor->bytes;
}

static inline size_t mt_pieces(size_t count, size_t size)
{
    return (count + size - 1) / size;
}

/* How much of a piece of `size` that begins at `first` lies within `count`. */
static inline size_t mt_piece_length(size_t count, size_t first, size_t size)
{
    return count - first < size ? count - first : size;
}

#endif
