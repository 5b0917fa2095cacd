/* Whether a value fits f16: proved by its bound, seen in a run, or neither. The screen and the verdicts ask
 * here, so they agree. The other types that models compute in have f32's range. */
#ifndef MT_MEASURE_PROOF_H
#define MT_MEASURE_PROOF_H

#include "passes/measure/measure.h"

/* From best to worst. */
typedef enum {
    MT_PROOF_NONE, /* it is a weight, or no float */
    MT_PROOF_PROVED,
    MT_PROOF_SEEN,
    MT_PROOF_UNKNOWN,
    MT_PROOF_FAILS, /* a run had it beyond the range, or not finite */
    MT_PROOF_COUNT,
} mt_proof;

/* The bound on each float of a snapshot, by value id: inf if none is known, NaN for any other value. */
typedef struct {
    uint32_t limit;
    float by_value[];
} mt_bound_table;

/* Streams over the weights, so it may unwind. Release it with free. */
mt_bound_table *mt_bound_table_make(const mt_graph *graph);

/* `measured` may be NULL. */
mt_proof mt_proof_of(const mt_bound_table *table, mt_value_id value, const mt_measured *measured);

/* "proved", "seen", "unknown", "fails" */
const char *mt_proof_name(mt_proof fit);

/* "proved to fit" */
const char *mt_proof_words(mt_proof fit);

#endif
