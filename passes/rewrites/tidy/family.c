#include "passes/rewrites/families.h"

static const mt_pass *const passes[] = {NULL};

const mt_pass_family mt_family_tidy = {.title = "Exact clean-ups", .passes = passes};
