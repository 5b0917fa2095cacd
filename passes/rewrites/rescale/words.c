#include "passes/rewrites/rescale/words.h"

#include "core/base/text.h"
#include "passes/select.h"

#include <math.h>

static const char *size_word(const mt_move *move)
{
    return move->is_faint                             ? "rms"
           : move->extent->source == MT_EXTENT_LIKELY ? "likely peak"
           : move->extent->source != MT_EXTENT_SEEN   ? "bound"
           : move->extent->is_of_sums                 ? "inner sum"
                                                      : "peak";
}

static mt_short_text size_at(const mt_move *move, int shift)
{
    return mt_number_text(ldexp(move->is_faint ? move->extent->bulk : move->extent->peak, shift));
}

static void add_count(mt_text *text, size_t count, const char *noun)
{
    if (count)
        mt_text_printf(text, ", %zu %s%s", count, noun, mt_plural(count));
}

const char *mt_move_text(mt_arena *arena, const mt_move *move)
{
    if (move->refusal)
        return mt_arena_printf(arena, "its %s stays %s: %s", size_word(move),
                               size_at(move, move->before).chars, move->refusal);
    mt_text text = {.arena = arena};
    mt_text_printf(&text, "%s %s becomes %s: times 2^%d", size_word(move), size_at(move, move->before).chars,
                   size_at(move, move->after).chars, move->after - move->before);
    add_count(&text, move->values, "value");
    add_count(&text, move->constants, "constant");
    add_count(&text, move->epsilons, "epsilon");
    add_count(&text, move->muls, "new Mul");
    if (move->exit)
        mt_text_printf(&text, "; the Mul that restores '%s' must stay wide", move->exit->name);
    if (move->falls_short)
        mt_text_add(&text, "; more would push values towards the subnormals");
    return mt_text_string(&text);
}

/* The largest that a run saw among the values that scale as this one does; 0 if there is none. */
static double peak_like(const mt_shift_request *request, const mt_value *value)
{
    const mt_membership *by_value = request->regions->by_value;
    mt_id_list members = request->regions->list.items[by_value[value->id].region].members;
    double peak = 0;
    for (size_t i = 0; i < members.count; i++) {
        const mt_extent *extent = &request->extents[members.items[i]];
        if (extent->source == MT_EXTENT_SEEN && extent->fate != MT_WILL_STAY_WIDE &&
            by_value[members.items[i]].degree == by_value[value->id].degree)
            peak = fmax(peak, extent->peak);
    }
    return peak;
}

/* Each region goes by its first member. */
const char *mt_shift_arguments(mt_arena *arena, const mt_shift_request *request, const int *numbers)
{
    const mt_regions *regions = request->regions;
    mt_text terms = {.arena = arena};
    bool *is_named = MT_NEW_ARRAY(arena, bool, regions->list.count);
    MT_EACH_VALUE (value, regions->flow->graph) {
        uint32_t region = regions->by_value[value->id].region;
        if (!numbers[region] || is_named[region])
            continue;
        is_named[region] = true;
        mt_text_printf(&terms, "%s%s=%d", terms.length ? "," : "",
                       mt_term_escape(arena, mt_value_operand(arena, regions->flow->graph, value)),
                       mt_shift_of(regions, numbers, value));
        double peak = request->sources->seen ? peak_like(request, value) : 0;
        if (peak > 0)
            mt_text_printf(&terms, "@%s", mt_number_text(peak).chars);
    }
    return terms.length
               ? mt_arena_printf(arena, "--to %s%s --shifts %s", mt_dtype_name(request->sources->target),
                                 request->all_squares ? " --all" : "", mt_quote(arena, terms.chars))
               : NULL;
}
