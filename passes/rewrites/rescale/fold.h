/* Gives each region its scale and closes every gap, so that the model's results stay as they are. */
#ifndef MT_RESCALE_FOLD_H
#define MT_RESCALE_FOLD_H

#include "passes/pass.h"
#include "passes/rewrites/rescale/regions.h"

/* A scaled value is a new one (shifted.h), so that nothing mistakes it for the old. Fails if a
 * constant or a factor would leave the range of its own type. */
mt_status mt_fold_shifts(mt_rewrite *rw, const mt_regions *regions, const int *numbers, mt_error *err);

#endif
