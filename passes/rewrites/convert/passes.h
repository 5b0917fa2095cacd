/* The passes that change precision. */
#ifndef MT_CONVERT_PASSES_H
#define MT_CONVERT_PASSES_H

#include "passes/pass.h"

extern const mt_pass mt_pass_convert, mt_pass_set_precision, mt_pass_clamp_constants, mt_pass_fold_casts,
    mt_pass_freeze_weights, mt_pass_work_around;

#endif
