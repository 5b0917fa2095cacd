/* The bad scales that fp8-rescale mends, for the rules that report them. */
#ifndef MT_FLOAT8_RESCALE_H
#define MT_FLOAT8_RESCALE_H

#include "core/graph/graph.h"

enum { MT_MAX_AUDITED_SCALES = 1 << 20 };

/* The float8 format to which the node converts its input, scaled or not; MT_UNKNOWN if it is no such node. */
mt_dtype mt_coded_format(const mt_graph *graph, const mt_node *node);

/* Whether it would fit this node's scale to its weight, or give it that of the quantiser before it. */
bool mt_can_refit_scale(const mt_graph *graph, const mt_node *node);
bool mt_can_match_scale(const mt_graph *graph, const mt_node *node);

/* The exponent of a CastThenPow2Scale that repeats that of the cast before it instead of negating it, or 0.
 */
int mt_repeated_exponent(const mt_graph *graph, const mt_node *node);

#endif
