/* The passes that change precision. */
#ifndef MT_CONVERT_PASSES_H
#define MT_CONVERT_PASSES_H

#include "passes/pass.h"

extern const mt_pass mt_pass_convert, mt_pass_set_precision, mt_pass_clamp_constants, mt_pass_fold_casts,
    mt_pass_freeze_weights, mt_pass_work_around;

/* Stages the edit. Each weight that it has widened since `before` becomes a copy of the one in the model at
 * `path` that narrows to it. */
mt_status mt_take_original_weights(mt_rewrite *rw, const mt_graph *before, const char *path, mt_error *err);

#endif
