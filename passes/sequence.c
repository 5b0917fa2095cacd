#include "passes/sequence.h"

#include <assert.h>

mt_plan *mt_sequence_begin(const mt_graph *graph, const mt_pass *title)
{
    mt_scratch scratch;
    mt_graph_owned_by(mt_scratch_open(&scratch), mt_graph_retain(graph));
    mt_plan *sequence = mt_calloc(1, sizeof *sequence);
    *sequence = (mt_plan){.arena = mt_scratch_keep(&scratch), .pass = title, .base = graph, .result = graph};
    return sequence;
}

void mt_sequence_add(mt_plan *sequence, mt_plan *part)
{
    mt_arena *arena = &sequence->arena;
    assert(part->base == sequence->result);
    mt_plan_owned_by(arena, part);
    if (!part->parts.count)
        MT_PUSH(arena, sequence->parts, part);
    for (size_t i = 0; i < part->parts.count; i++)
        MT_PUSH(arena, sequence->parts, part->parts.items[i]);
    for (size_t i = 0; i < part->sites.count; i++)
        MT_PUSH(arena, sequence->sites, part->sites.items[i]);
    for (size_t i = 0; i < part->skipped.count; i++)
        MT_PUSH(arena, sequence->skipped, part->skipped.items[i]);
    for (size_t i = 0; i < part->notes.count; i++)
        MT_PUSH(arena, sequence->notes, part->notes.items[i]);
    sequence->result = part->result;
}

typedef struct {
    const mt_plan *earlier;
    const bool *left;
    mt_plan *sequence;
} revision;

/* What the sequence said itself, such as that a fix failed, holds whichever sites are left. */
static void keep_own_notes(const mt_plan *earlier, mt_plan *sequence)
{
    for (size_t i = 0; i < earlier->notes.count; i++) {
        bool is_own = true;
        for (size_t p = 0; p < earlier->parts.count; p++)
            for (size_t k = 0; k < earlier->parts.items[p]->notes.count; k++)
                is_own &= earlier->parts.items[p]->notes.items[k] != earlier->notes.items[i];
        if (is_own)
            MT_PUSH(&sequence->arena, sequence->notes,
                    mt_arena_strdup(&sequence->arena, earlier->notes.items[i]));
    }
}

static mt_status revise_parts(void *context, mt_error *err)
{
    revision *asked = context;
    const bool *left = asked->left;
    mt_plan *sequence = asked->sequence = mt_sequence_begin(asked->earlier->base, asked->earlier->pass);
    for (size_t i = 0; i < asked->earlier->parts.count; i++) {
        const mt_plan *earlier = asked->earlier->parts.items[i];
        mt_plan *part = NULL;
        mt_status status = mt_plan_again(earlier, sequence->result, left, &part, err);
        if (status != MT_OK && i)
            mt_error_prefix(err, "the later pass %s cannot do without that", earlier->pass->name);
        MT_TRY(status);
        mt_sequence_add(sequence, part);
        left += earlier->sites.count;
    }
    keep_own_notes(asked->earlier, sequence);
    return MT_OK;
}

mt_status mt_plan_revise(const mt_plan *plan, const bool *left, mt_plan **out, mt_error *err)
{
    if (!plan->parts.count)
        return mt_plan_again(plan, plan->base, left, out, err);
    revision asked = {plan, left};
    mt_status status = mt_guard(revise_parts, &asked, err);
    if (status == MT_OK)
        *out = asked.sequence;
    else
        mt_plan_free(asked.sequence);
    return status;
}
