#include "passes/rewrites/families.h"
#include "passes/rewrites/restore/restore.h"

static const mt_pass *const passes[] = {&mt_pass_restore, &mt_pass_requantize, NULL};

const mt_pass_family mt_family_restore = {.title = "Repairing quantised models", .passes = passes};
