/* How large and how faint each value is, and which shifts keep it inside a narrow type. */
#ifndef MT_RESCALE_EXTENTS_H
#define MT_RESCALE_EXTENTS_H

#include "core/analysis/bounds.h"
#include "core/backend/backend.h"
#include "passes/calibration.h"

typedef enum {
    MT_EXTENT_GUESSED,
    MT_EXTENT_BOUNDED,
    MT_EXTENT_LIKELY, /* a guess to act on, as it follows from a weight that is out of range */
    MT_EXTENT_SEEN,
} mt_extent_source;

typedef enum {
    MT_WILL_BE_NARROW,
    MT_AMONG_SQUARES, /* `convert` keeps it wide, but it need not if the value fits */
    MT_WILL_STAY_WIDE /* such as a mask: no scale helps it */
} mt_extent_fate;

typedef struct {
    mt_extent_source source; /* of the peak. Unless that was seen, the bulk is a guess */
    mt_extent_fate fate;
    bool is_stored;      /* it cannot grow, so it needs no headroom */
    bool is_single;      /* one number, which only has to stay normal */
    bool is_of_sums;     /* the peak is that of a sum inside its node */
    bool follows_weight; /* that is out of range: `convert` keeps it wide only while the weight is */
    double peak;
    double bulk;  /* the size of the elements that matter, as a root mean square; 0 if none does */
    double least; /* of a divisor or a radicand; else 0 */
} mt_extent;

typedef struct {
    mt_dtype target;
    const mt_backend *backend; /* or NULL */
    const mt_observed *seen;   /* by value; NULL to go by the bounds */
    double headroom;
    mt_bounds *bounds; /* or NULL for those that hold for any input */
} mt_extent_sources;

/* By value id. Scans the weights. */
const mt_extent *mt_extents_find(mt_arena *arena, const mt_flow *flow, const mt_extent_sources *sources);

typedef struct {
    bool squares;    /* they count */
    bool headroom;   /* it does */
    int above_floor; /* how many powers of two the bulk must stay above the least normal number */
} mt_standard;

typedef struct {
    int low, high;
} mt_window;

#define MT_ANY_SHIFT ((mt_window){-100, 100})

/* The shifts that meet the standard; `low` may be above `high`. What is only guessed never rules out 0. */
mt_window mt_extent_window(const mt_extent *extent, const mt_extent_sources *sources, mt_standard standard);

#endif
