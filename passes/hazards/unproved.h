/* What a conversion leaves to chance: the values that it makes narrow, and that no bound shows to fit. */
#ifndef MT_HAZARDS_UNPROVED_H
#define MT_HAZARDS_UNPROVED_H

#include "core/graph/graph.h"

/* A sentence that names them, or says that there are none. `after` is `before` with some nodes in f16. The
 * cost is limited, so of a large model it looks at the beginning, and says so. May unwind. */
const char *mt_unproved_text(mt_arena *arena, const mt_graph *before, const mt_graph *after);

#endif
