#include "passes/rewrites/retype/stored_types.h"

#include "core/base/text.h"
#include "core/graph/tensor_stats.h"

#include <inttypes.h>

static bool is_plain_conversion(const mt_tensor *tensor)
{
    const mt_recipe *recipe = tensor->recipe;
    return tensor->storage == MT_STORED_DERIVED && mt_dtype_is_float(tensor->source->dtype) &&
           (!recipe || (recipe->overflow == MT_OVERFLOW && !recipe->same_bits && !recipe->scales &&
                        recipe->ceiling == 0));
}

const mt_tensor *mt_tensor_unrounded(const mt_tensor *tensor)
{
    const mt_tensor *fullest = tensor;
    for (const mt_tensor *at = tensor; is_plain_conversion(at); at = at->source)
        if (!mt_dtype_holds_all(at->dtype, at->source->dtype))
            fullest = at->source;
    return fullest;
}

static void count(struct mt_loss_tally *tally, const char *name, uint64_t elements)
{
    tally->elements += elements;
    tally->weights += elements > 0;
    if (elements > tally->most) {
        tally->most = elements;
        tally->worst = name;
    }
}

void mt_losses_add(mt_losses *losses, const char *name, const mt_tensor *tensor, mt_dtype dtype)
{
    if (!mt_tensor_has_stats(tensor) || mt_dtype_holds_all(dtype, tensor->dtype))
        return;
    mt_loss loss = mt_tensor_loss(tensor, dtype);
    count(&losses->overflow, name, loss.overflow);
    count(&losses->underflow, name, loss.underflow);
    if (loss.overflow || loss.underflow)
        losses->dtype = dtype;
}

static void note(mt_rewrite *rw, const struct mt_loss_tally *tally, const char *fate)
{
    if (tally->weights == 1)
        mt_rewrite_note(rw, "%" PRIu64 " element%s of '%s' will %s", tally->elements,
                        mt_plural(tally->elements), tally->worst, fate);
    else if (tally->weights)
        mt_rewrite_note(rw,
                        "%" PRIu64 " elements of %" PRIu64 " weights will %s; '%s' has the most, %" PRIu64,
                        tally->elements, tally->weights, fate, tally->worst, tally->most);
}

void mt_losses_note(const mt_losses *losses, mt_rewrite *rw)
{
    const char *type = mt_dtype_name(losses->dtype);
    note(rw, &losses->overflow, mt_arena_printf(rw->scratch, "overflow %s and become infinite", type));
    note(rw, &losses->underflow, mt_arena_printf(rw->scratch, "underflow %s and flush to zero", type));
}
