#include "passes/rewrites/families.h"
#include "passes/rewrites/repair/repair.h"

static mt_status run(mt_rewrite *rw, mt_error *err)
{
    bool narrows;
    MT_TRY(mt_repair_types_inlining(rw, &narrows, err));
    if (narrows)
        mt_rewrite_note(rw,
                        "nothing was run, so a value that is now f16 may overflow: `measure --inputs F` on "
                        "the result shows that");
    mt_repair_shapes(rw);
    return MT_OK;
}

static const mt_pass repair = {
    .name = "repair",
    .summary = "Mend types and declarations that contradict each other",
    .help =
        "Settles each `type-mismatch` and `stale-shape`, in subgraphs and functions too, with the smallest "
        "change that what follows agrees with: a new declaration, another `to` for a Cast, a weight stored "
        "in another type, or a new Cast. A declaration wins only where weights, other operands or the "
        "model's outputs bear it out; where nothing decides, the wider type does. The model's inputs keep "
        "their types, and so do its outputs wherever a Cast keeps the numbers.\n\n"
        "It never turns floats into integers, never casts quantised codes, and never narrows a constant that "
        "would overflow or vanish. Each contradiction is a site, and each that stays is listed with its "
        "reason. A sound model is left as it is.\n\n"
        "  mantissa apply MODEL repair -o OUT",
    .run = run,
};

static const mt_pass *const passes[] = {&repair, NULL};

const mt_pass_family mt_family_repair = {.title = "Broken models", .passes = passes};
