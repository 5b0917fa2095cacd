#include "passes/rewrites/families.h"
#include "passes/rewrites/manual/manual.h"

static const mt_pass *const passes[] = {
    &mt_pass_rename,      &mt_pass_set_attr,
    &mt_pass_set_value,   &mt_pass_set_shape,
    &mt_pass_set_io_type, &mt_pass_narrow_integers,
    &mt_pass_insert_cast, &mt_pass_insert_node,
    &mt_pass_rewire,      &mt_pass_bypass,
    &mt_pass_add_output,  &mt_pass_remove_output,
    &mt_pass_extract,     NULL,
};

const mt_pass_family mt_family_manual = {.title = "Edits by hand", .passes = passes};
