/* What every pass is held to. */
#ifndef MT_PASSES_VERIFY_H
#define MT_PASSES_VERIFY_H

#include "core/graph/graph.h"

/* Fails, quoting one, if `after` has more errors than `before`. Runs the quick rules whose usual severity is
 * MT_ERROR, and costs the size of the difference. */
mt_status mt_check_no_new_error(const mt_graph *before, const mt_graph *after, mt_error *err);

#endif
