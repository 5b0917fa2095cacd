#include "passes/measure/metrics.h"

#include "core/base/progress.h"
#include "core/numeric/lanes.h"

#include <math.h>
#include <string.h>

enum { BLOCK = 1024, BLOCKS_BETWEEN_REPORTS = 1024 };

/* Beyond these, squares are taken in units of the peak. */
#define LEAST_PLAIN 1e-100
#define MOST_PLAIN 1e100

#define LEAST_FILL 1e8

static size_t block_at(uint64_t first, uint64_t count)
{
    return count - first < BLOCK ? (size_t)(count - first) : BLOCK;
}

static double larger(double a, double b)
{
    return a > b ? a : b;
}

/* ---- Relative L2 */

bool mt_is_huge_fill(double got, double want)
{
    return (want <= -LEAST_FILL && got <= -1e4) || (want >= 1e30 && got >= 1e4);
}

typedef struct {
    const double *got, *want;
    const double *differences; /* or NULL, where subtracting gives them */
    size_t count;
    bool skips_fills;
} pairs;

/* The norms are left as sums of squares, in units of 1 / `scale`. */
static mt_error_sums sum_squares(pairs p, double scale)
{
    if (scale == 1 && !p.differences) {
        mt_pair_sums plain = mt_lanes_compare(p.got, p.want, p.count);
        if (isfinite(plain.miss) && plain.peak < LEAST_FILL) /* so none is to be left out */
            return (mt_error_sums){plain.miss, plain.want, plain.got, plain.max_miss, plain.peak};
    }
    mt_error_sums sums = {0};
    for (size_t i = 0; i < p.count; i++) {
        double got = p.got[i], want = p.want[i];
        if (!isfinite(want))
            continue;
        if (!isfinite(got)) {
            sums.broken = true;
        } else if (p.skips_fills && mt_is_huge_fill(got, want)) {
            sums.fills++;
        } else {
            double difference = p.differences ? p.differences[i] : got - want;
            sums.max_miss = larger(sums.max_miss, fabs(difference));
            sums.peak = larger(sums.peak, fabs(want));
            sums.miss += (difference * scale) * (difference * scale);
            sums.norm += (want * scale) * (want * scale);
            sums.got_norm += (got * scale) * (got * scale);
        }
    }
    return sums;
}

static void merge_sums(mt_error_sums *into, mt_error_sums from)
{
    into->miss = hypot(into->miss, from.miss);
    into->norm = hypot(into->norm, from.norm);
    into->got_norm = hypot(into->got_norm, from.got_norm);
    into->max_miss = larger(into->max_miss, from.max_miss);
    into->peak = larger(into->peak, from.peak);
    into->count += from.count;
    into->fills += from.fills;
    into->broken |= from.broken;
}

static void add_pairs(mt_error_sums *sums, pairs p, double weight)
{
    mt_error_sums part = sum_squares(p, 1);
    double unit = 1, peak = larger(part.peak, part.max_miss);
    if (isnormal(peak) && (peak < LEAST_PLAIN || peak > MOST_PLAIN)) {
        unit = peak;
        part = sum_squares(p, 1 / unit);
    }
    part.miss = sqrt(part.miss * weight) * unit;
    part.norm = sqrt(part.norm * weight) * unit;
    part.got_norm = sqrt(part.got_norm * weight) * unit;
    part.count = (double)p.count * weight;
    part.fills *= weight;
    merge_sums(sums, part);
}

void mt_error_add(mt_error_sums *sums, const double *got, const double *want, size_t count, double weight)
{
    add_pairs(sums, (pairs){got, want, NULL, count, true}, weight);
}

double mt_error_of(mt_error_sums sums)
{
    return sums.broken || isinf(sums.miss) ? INFINITY : sums.norm > 0 ? sums.miss / sums.norm : sums.miss;
}

double mt_reference_rms(mt_error_sums sums)
{
    return sums.count > 0 ? sums.norm / sqrt(sums.count) : 0;
}

/* ---- Elements */

/* A double does not tell neighbouring 64-bit integers apart. */
static bool needs_exact_differences(const mt_tensor *got, const mt_tensor *want)
{
    return got->dtype == want->dtype && (got->dtype == MT_I64 || got->dtype == MT_U64);
}

static void subtract_exactly(const mt_tensor *got, const mt_tensor *want, uint64_t first, size_t length,
                             double *out)
{
    uint64_t a[BLOCK], b[BLOCK], sign = got->dtype == MT_I64 ? (uint64_t)1 << 63 : 0;
    mt_tensor_read(got, first, length, got->dtype, a);
    mt_tensor_read(want, first, length, want->dtype, b);
    for (size_t i = 0; i < length; i++)
        out[i] = (double)((a[i] ^ sign) > (b[i] ^ sign) ? a[i] - b[i] : b[i] - a[i]);
}

static mt_comparison compare_elements(const mt_tensor *got, const mt_tensor *want, bool skips_fills)
{
    mt_comparison result = {.compared = !want->count};
    bool exact = needs_exact_differences(got, want), are_labels = !mt_dtype_is_float(want->dtype);
    for (uint64_t first = 0; first < want->count; first += BLOCK) {
        if (first / BLOCK % BLOCKS_BETWEEN_REPORTS == 0)
            mt_progress("Comparing the outputs", first, want->count);
        double a[BLOCK], b[BLOCK], differences[BLOCK];
        size_t length = block_at(first, want->count);
        mt_tensor_read(got, first, length, MT_F64, a);
        mt_tensor_read(want, first, length, MT_F64, b);
        if (exact)
            subtract_exactly(got, want, first, length, differences);
        add_pairs(&result.sums, (pairs){a, b, exact ? differences : NULL, length, skips_fills}, 1);
        bool is_plain = !are_labels && isfinite(mt_lanes_compare(a, b, length).miss);
        result.compared |= is_plain;
        for (size_t i = 0; !is_plain && i < length; i++) {
            result.compared |= isfinite(b[i]) || a[i] == b[i];
            result.sums.broken |= isinf(b[i]) && (isnan(a[i]) || a[i] == -b[i]);
            result.changed_rows += are_labels && (exact ? differences[i] != 0 : a[i] != b[i]);
        }
    }
    result.rows = are_labels ? want->count : 0;
    return result;
}

/* ---- Rows */

size_t mt_row_argmax(const mt_tensor *tensor, uint64_t first, size_t length)
{
    size_t best = 0;
    double most = -INFINITY;
    for (size_t start = 0; start < length; start += BLOCK) {
        double block[BLOCK];
        size_t count = block_at(start, length);
        mt_tensor_read(tensor, first + start, count, MT_F64, block);
        for (size_t i = 0; i < count; i++) {
            if (isnan(block[i]))
                return start + i;
            if (block[i] > most) {
                most = block[i];
                best = start + i;
            }
        }
    }
    return best;
}

/* With p = softmax(want): the sum of p * (want - got), less the logarithm of each one's sum of powers. */
static double divergence(const mt_tensor *got, const mt_tensor *want, uint64_t first, size_t length,
                         double got_most, double want_most)
{
    double got_sum = 0, want_sum = 0, weighted = 0;
    for (size_t start = 0; start < length; start += BLOCK) {
        double a[BLOCK], b[BLOCK];
        size_t count = block_at(start, length);
        mt_tensor_read(got, first + start, count, MT_F64, a);
        mt_tensor_read(want, first + start, count, MT_F64, b);
        for (size_t i = 0; i < count; i++) {
            double power = exp(b[i] - want_most);
            got_sum += exp(a[i] - got_most);
            want_sum += power;
            if (power > 0)
                weighted += power * ((b[i] - want_most) - (a[i] - got_most));
        }
    }
    return larger(weighted / want_sum + log(got_sum / want_sum), 0);
}

/* A row of the reference that has no softmax is left out. */
static void compare_rows(mt_comparison *result, const mt_tensor *got, const mt_tensor *want)
{
    size_t length = want->rank ? (size_t)want->dims[want->rank - 1] : 1;
    for (uint64_t first = 0; length > 1 && first < want->count; first += length) {
        if (first % ((uint64_t)BLOCK * BLOCKS_BETWEEN_REPORTS) < length)
            mt_progress("Comparing the outputs", first, want->count);
        size_t got_at = mt_row_argmax(got, first, length), want_at = mt_row_argmax(want, first, length);
        double got_most = mt_tensor_at(got, first + got_at), want_most = mt_tensor_at(want, first + want_at);
        if (!isfinite(want_most))
            continue;
        result->rows++;
        result->kl_rows++;
        result->changed_rows += got_at != want_at || !isfinite(got_most);
        result->kl +=
            isfinite(got_most) ? divergence(got, want, first, length, got_most, want_most) : INFINITY;
    }
}

/* ---- Tensors */

static bool same_shape(const mt_tensor *a, const mt_tensor *b)
{
    for (size_t i = 0, j = 0;; i++, j++) {
        while (i < a->rank && a->dims[i] == 1)
            i++;
        while (j < b->rank && b->dims[j] == 1)
            j++;
        if (i == a->rank || j == b->rank)
            return i == a->rank && j == b->rank;
        if (a->dims[i] != b->dims[j])
            return false;
    }
}

mt_comparison mt_compare_tensors(const mt_tensor *got, const mt_tensor *want)
{
    if (!same_shape(got, want))
        return (mt_comparison){.compared = true, .reshaped = true};
    bool are_floats = mt_dtype_is_float(want->dtype);
    mt_comparison result = compare_elements(got, want, are_floats);
    if (result.sums.fills > 0 && result.sums.fills == result.sums.count) /* huge numbers alone are no mask */
        result = compare_elements(got, want, false);
    if (are_floats)
        compare_rows(&result, got, want);
    return result;
}

void mt_comparison_merge(mt_comparison *into, const mt_comparison *from)
{
    merge_sums(&into->sums, from->sums);
    into->kl += from->kl;
    into->kl_rows += from->kl_rows;
    into->rows += from->rows;
    into->changed_rows += from->changed_rows;
    into->compared |= from->compared;
    into->reshaped |= from->reshaped;
}

bool mt_comparison_is_empty(const mt_comparison *comparison)
{
    return comparison->compared && !comparison->reshaped && comparison->sums.count == 0;
}

double mt_comparison_score(const mt_comparison *comparison, mt_metric metric)
{
    if (comparison->reshaped)
        return INFINITY;
    if (!comparison->compared && !comparison->sums.broken)
        return NAN;
    switch (metric) {
    case MT_METRIC_MAX:
        return comparison->sums.broken ? INFINITY : comparison->sums.max_miss;
    case MT_METRIC_KL:
        return comparison->kl_rows ? comparison->kl / (double)comparison->kl_rows : NAN;
    case MT_METRIC_TOP1:
        return comparison->rows ? (double)comparison->changed_rows / (double)comparison->rows : NAN;
    case MT_METRIC_L2:
        break;
    }
    return mt_error_of(comparison->sums);
}

double mt_comparison_cosine(const mt_comparison *comparison)
{
    mt_error_sums sums = comparison->sums;
    if (!isfinite(mt_comparison_score(comparison, MT_METRIC_L2)))
        return NAN;
    if (sums.norm == 0 || sums.got_norm == 0)
        return sums.miss == 0;
    double ratio = sums.got_norm / sums.norm, miss = sums.miss / sums.norm; /* the law of cosines */
    return fmax(-1, fmin(1, (1 + ratio * ratio - miss * miss) / (2 * ratio)));
}

double mt_comparison_sqnr(const mt_comparison *comparison)
{
    if (!isfinite(mt_comparison_score(comparison, MT_METRIC_L2)))
        return NAN;
    return comparison->sums.miss > 0 ? 20 * log10(comparison->sums.norm / comparison->sums.miss) : INFINITY;
}

static const char *const metric_names[] = {
    [MT_METRIC_L2] = "l2", [MT_METRIC_MAX] = "max", [MT_METRIC_KL] = "kl", [MT_METRIC_TOP1] = "top1"};

const char *mt_metric_name(mt_metric metric)
{
    return metric_names[metric];
}

mt_metric mt_metric_named(const char *name)
{
    for (size_t i = 0; name && i < MT_COUNT(metric_names); i++)
        if (strcmp(name, metric_names[i]) == 0)
            return (mt_metric)i;
    return MT_METRIC_L2;
}
