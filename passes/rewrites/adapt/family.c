#include "passes/rewrites/adapt/adapt.h"
#include "passes/rewrites/families.h"

static const mt_pass *const passes[] = {
    &mt_pass_bf16_io, &mt_pass_autocast, &mt_pass_float_constants, &mt_pass_decompose_scalar, NULL,
};

const mt_pass_family mt_family_adapt = {.title = "Adapting a model", .passes = passes};
