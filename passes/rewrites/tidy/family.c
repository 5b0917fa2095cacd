#include "passes/rewrites/families.h"
#include "passes/rewrites/tidy/passes.h"

static const mt_pass *const passes[] = {
    &mt_pass_prune, &mt_pass_sort, &mt_pass_inline_functions, &mt_pass_raise_opset, NULL,
};

const mt_pass_family mt_family_tidy = {.title = "Exact clean-ups", .passes = passes};
