/* Causes: where a measurement's errors begin. Each kind is a row of one table, with its finder and the fixes
 * to try. A new kind is a file that defines its row, a line in the table in causes.c, and, if its rule is
 * new, an mt_rule in passes/rules/measured.c. */
#ifndef MT_BLAME_CAUSES_H
#define MT_BLAME_CAUSES_H

#include "passes/measure/blame/keep.h"

typedef struct mt_cause_kind mt_cause_kind;

typedef struct {
    const mt_cause_kind *kind;
    const mt_value *value; /* codes, which a quantiser makes, have no figures in the measurement */
    double harm;           /* the error that it brings to an output */
    bool harmful;          /* that is too much */
    const char *message;   /* with the figures, without the value's name */
} mt_cause;

typedef MT_LIST(mt_cause) mt_causes;

/* What a finder works with. */
typedef struct {
    mt_arena *arena;
    const mt_measurement *measurement;
    double bound;       /* a cause that does more harm than this is harmful */
    bool fails;         /* the outputs are too far off, so something must be named */
    mt_id_list rounded; /* the values and weights that were rounded, in file order */
    bool *explained;    /* by node: a cause that was found accounts for its error */
    size_t harmful;     /* how many of `causes` are */
    mt_causes causes;
    const mt_cause_kind *kind; /* whose turn it is */
} mt_finder;

/* Also marks the value's producer and readers as explained. `message` is not copied. */
void mt_cause_add(mt_finder *finder, const mt_value *value, double harm, const char *message);

/* What to rank a cause by, of which `reach` can be followed to an output. Many faint terms add up, so their
 * size lowers the rank of a harmful cause, but does not make it harmless. */
double mt_cause_harm(const mt_finder *finder, double reach, double felt);

/* One script line, "apply PASS ...", that may mend these harmful causes of one kind; or NULL. */
typedef const char *mt_remedy(mt_arena *arena, const mt_measurement *measurement, mt_causes causes);

enum { MT_MOST_REMEDIES = 4 };

struct mt_cause_kind {
    const char *rule; /* the id of the Measured rule that reports it */
    void (*find)(mt_finder *finder);
    /* The fixes to try. Each remedy is tried alone, and first. Then come sets of nodes to keep in f32, to
     * which all harmful causes add; `effort` counts the sets that fell short. `value` is of the keep's graph,
     * and `measurement` may be of a conversion of that. Any of these may be NULL. */
    mt_remedy *remedies[MT_MOST_REMEDIES];
    void (*keep)(mt_keep *keep, const mt_measurement *measurement, const mt_value *value, mt_dtype rounded_to,
                 unsigned effort);
};

/* A `keep` for a fault inside one node, which is all that it keeps. */
void mt_cause_keep_node(mt_keep *keep, const mt_measurement *measurement, const mt_value *value,
                        mt_dtype rounded_to, unsigned effort);

extern const mt_cause_kind mt_cause_overflow, mt_cause_underflow, mt_cause_clipped, mt_cause_coarse,
    mt_cause_saturated, mt_cause_ranked, mt_cause_decision, mt_cause_drift;
extern const mt_cause_kind mt_cause_sum_overflow, mt_cause_kernel_error, mt_cause_device_overflow,
    mt_cause_device_sum;

/* The one that does most harm first. `goal` says what is too much. */
mt_causes mt_causes_find(mt_arena *arena, const mt_measurement *measurement, const mt_goal *goal);

/* The worst sample's score by any goal; inf after a failure, and NaN if nothing was compared. *sample, unless
 * it is NULL, gets that sample's index among the feeds. */
double mt_worst_score(const mt_goal *goal, const mt_measurement *measurement, uint32_t *sample);

#endif
