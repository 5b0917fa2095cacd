#include "passes/rewrites/convert/passes.h"
#include "passes/rewrites/families.h"
#include "passes/rewrites/rescale/rescale.h"

static const mt_pass *const passes[] = {
    &mt_pass_convert,    &mt_pass_rescale,        &mt_pass_set_precision, &mt_pass_clamp_constants,
    &mt_pass_fold_casts, &mt_pass_freeze_weights, &mt_pass_work_around,   NULL};

const mt_pass_family mt_family_convert = {.title = "Changing precision", .passes = passes};
