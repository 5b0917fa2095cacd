#include "passes/rewrites/families.h"
#include "passes/rewrites/float8/float8.h"

static const mt_pass *const passes[] = {
    &mt_pass_fp8_reinterpret, &mt_pass_reinterpret, &mt_pass_fp8_repair, &mt_pass_fp8_rescale,
    &mt_pass_fp8_requantize,  &mt_pass_fp8_guard,   &mt_pass_fp8_lower,  NULL,
};

const mt_pass_family mt_family_float8 = {.title = "Float8", .passes = passes};
