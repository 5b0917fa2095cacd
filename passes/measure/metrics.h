/* How far some numbers are from a reference's. Nothing is narrowed to be compared, and no square overflows.
 */
#ifndef MT_MEASURE_METRICS_H
#define MT_MEASURE_METRICS_H

#include "core/graph/graph.h"

/* ---- Relative L2. These neither allocate nor unwind. */

/* All zero is nothing compared. */
typedef struct {
    double miss, norm, got_norm; /* the L2 norms of the difference, the reference and the numbers */
    double max_miss, peak;       /* the largest magnitudes in the difference and in the reference */
    double count, fills;         /* of the elements that they stand for, and of the huge fills among those */
    bool broken;                 /* an element is not finite where the reference's is */
} mt_error_sums;

/* Whether both are a mask's huge fill, whose exact size does not matter. */
bool mt_is_huge_fill(double got, double want);

/* Each element stands for `weight`. Leaves out those where the reference is not finite, and huge fills. */
void mt_error_add(mt_error_sums *sums, const double *got, const double *want, size_t count, double weight);

/* Absolute where the reference is all zero. */
double mt_error_of(mt_error_sums sums);
double mt_reference_rms(mt_error_sums sums);

/* ---- Whole tensors */

typedef enum {
    MT_METRIC_L2,   /* relative L2 */
    MT_METRIC_MAX,  /* the largest absolute error */
    MT_METRIC_KL,   /* the mean KL divergence of the softmax over the last axis, the reference's first */
    MT_METRIC_TOP1, /* the share of rows whose argmax changes; of integers, the share that changes */
} mt_metric;

#define MT_METRIC_NAMES "l2|max|kl|top1"

const char *mt_metric_name(mt_metric metric);
mt_metric mt_metric_named(const char *name); /* MT_METRIC_L2 for NULL */

/* All zero is nothing compared. */
typedef struct {
    mt_error_sums sums;
    double kl;                            /* summed over `kl_rows` */
    uint64_t kl_rows, rows, changed_rows; /* a last axis of one float has no rows */
    bool compared;                        /* some element of the reference is no NaN, or both are empty */
    bool reshaped; /* the shapes differ by more than axes of 1, or one side has no tensor */
} mt_comparison;

/* Both are readable. */
mt_comparison mt_compare_tensors(const mt_tensor *got, const mt_tensor *want);
void mt_comparison_merge(mt_comparison *into, const mt_comparison *from);

/* Whether both sides agree on having no elements. Its l2 and max are 0. */
bool mt_comparison_is_empty(const mt_comparison *comparison);

/* Lower is better. NaN where nothing was compared, or the metric does not apply. */
double mt_comparison_score(const mt_comparison *comparison, mt_metric metric);

/* Higher is better. NaN where nothing was compared, or the numbers are not finite. */
double mt_comparison_cosine(const mt_comparison *comparison);
double mt_comparison_sqnr(const mt_comparison *comparison); /* in dB */

/* The position in the row of its first largest element, or of its first NaN. It neither allocates nor
 * unwinds. */
size_t mt_row_argmax(const mt_tensor *tensor, uint64_t first, size_t length);

#endif
