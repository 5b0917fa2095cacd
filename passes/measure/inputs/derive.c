#include "passes/measure/inputs/derive.h"

#include "passes/measure/inputs/feeds.h"

#include <inttypes.h>
#include <string.h>

bool mt_role_is_derivable(mt_input_role role)
{
    return role != MT_ROLE_DATA && role != MT_ROLE_TOKENS && role != MT_ROLE_EMBEDDINGS;
}

static void note_tokens(mt_deriver *d, const mt_sample *sample)
{
    const mt_value *input = mt_token_input(d->graph);
    const mt_array *array = input ? mt_sample_array(sample, input->name) : NULL;
    if (!array || !array->tensor)
        return;
    const mt_tensor *tokens = array->tensor;
    int64_t rank = (int64_t)tokens->rank - (mt_role_of(d->graph, input) == MT_ROLE_EMBEDDINGS);
    d->batch = rank > 1 ? tokens->dims[0] : 1;
    d->count = rank > 0 ? tokens->dims[rank - 1] : 1;
}

mt_deriver mt_deriver_open(const mt_graph *graph, const mt_sample *sample, const mt_sizes *sizes)
{
    mt_deriver d = {.graph = graph, .sizes = {.arena = sizes->arena}, .batch = -1, .count = -1};
    for (size_t i = 0; i < sizes->symbols.count; i++)
        MT_PUSH(sizes->arena, d.sizes.symbols, sizes->symbols.items[i]);
    note_tokens(&d, sample);

    bool grows = false, switched_off = false;
    mt_id_list inputs = mt_required_inputs(sizes->arena, graph);
    for (size_t i = 0; i < inputs.count; i++) {
        const mt_value *input = mt_graph_value(graph, inputs.items[i]);
        const mt_array *array = mt_sample_array(sample, input->name);
        const mt_tensor *given = array ? array->tensor : NULL;
        mt_input_role role = mt_role_of(graph, input);
        if (given && role != MT_ROLE_MASK) /* exporters misname a mask's length */
            mt_sizes_learn(&d.sizes, input->type, given->rank, given->dims);
        if (role == MT_ROLE_MASK && given && given->rank == 2)
            d.mask = given;
        if (role == MT_ROLE_USE_CACHE) {
            d.has_switch = true;
            switched_off = given && given->count && mt_tensor_at(given, 0) == 0;
        }
        if (role != MT_ROLE_CACHE)
            continue;
        int32_t axis = mt_cache_axis(input);
        d.has_cache = true;
        d.fixed_cache = input;
        grows |= axis >= 0;
        if (given && axis >= 0 && (uint32_t)axis < given->rank && given->dims[axis] > d.past)
            d.past = given->dims[axis];
    }
    if (grows)
        d.fixed_cache = NULL;
    if (switched_off)
        d.past = 0;
    if (d.count < 0 && d.mask && d.mask->dims[1] >= d.past) {
        d.batch = d.mask->dims[0];
        d.count = d.mask->dims[1] - d.past;
    }
    return d;
}

static int64_t total_length(const mt_deriver *d)
{
    return d->count < 0 || d->count > INT64_MAX - d->past ? -1 : d->past + d->count;
}

/* Negative if nothing tells. */
static int64_t size_of(const mt_deriver *d, const mt_value *input, const mt_type *type, int32_t axis)
{
    mt_dim dim = type->dims[axis];
    if (dim.size >= 0)
        return dim.size;
    mt_input_role role = mt_role_of(d->graph, input);
    int64_t known = mt_sizes_find(&d->sizes, dim);
    bool is_last = axis == type->rank - 1;
    switch (role) {
    case MT_ROLE_CACHE:
    case MT_ROLE_CROSS_CACHE:
        if (axis == mt_cache_axis(input))
            return 0;
        break;
    case MT_ROLE_MASK: /* Optimum has called it "past_sequence_length + 1", however many tokens are new */
        if (is_last && (known < 0 || (d->has_cache && known < total_length(d))))
            return total_length(d);
        break;
    case MT_ROLE_POSITIONS:
    case MT_ROLE_TOKEN_TYPES:
        if (is_last && known < 0)
            return d->count;
        break;
    case MT_ROLE_USE_CACHE:
    case MT_ROLE_PAST_LENGTH:
    case MT_ROLE_TOTAL_LENGTH:
        return known < 0 ? 1 : known;
    default:
        break;
    }
    bool is_batch = axis == 0 || (dim.name && strcasestr(dim.name, "batch"));
    return known < 0 && is_batch && !(dim.name && strcasestr(dim.name, "head")) ? d->batch : known;
}

static bool counts_tokens(mt_input_role role)
{
    return role == MT_ROLE_PAST_LENGTH || role == MT_ROLE_TOTAL_LENGTH || role == MT_ROLE_LAST_INDEX;
}

static mt_status check_derivable(const mt_deriver *d, mt_input_role role, mt_error *err)
{
    bool is_cache = role == MT_ROLE_CACHE || role == MT_ROLE_CROSS_CACHE;
    if (is_cache && d->past)
        return mt_fail(err, MT_ERR_USAGE, "the rest of the cache is not empty");
    if (role == MT_ROLE_CACHE && !d->fixed_cache && d->mask && d->mask->dims[1] > d->count)
        return mt_fail(err, MT_ERR_USAGE, "the mask covers earlier tokens, so the cache is not empty");
    if (role == MT_ROLE_CROSS_CACHE && !d->has_switch)
        return mt_fail(err, MT_ERR_USAGE, "it comes from a run of the decoder that takes no cache");
    if (d->fixed_cache && !is_cache && role != MT_ROLE_OTHER_MASK && role != MT_ROLE_TOKEN_TYPES)
        return mt_fail(err, MT_ERR_USAGE,
                       "'%s' has a fixed size, which does not show how much of it is filled",
                       d->fixed_cache->name);
    if (counts_tokens(role) && total_length(d) < 0)
        return mt_fail(err, MT_ERR_USAGE, "no input is known to hold the tokens");
    return MT_OK;
}

/* Padding takes no position: as in Hugging Face's generate(), it gets 1 and the count goes on after it. */
static void fill_positions(const mt_deriver *d, const mt_tensor *shape, int64_t *out)
{
    uint64_t length = shape->rank ? (uint64_t)shape->dims[shape->rank - 1] : 1, past = (uint64_t)d->past;
    const mt_tensor *mask = d->mask;
    if (mask && (shape->rank < 2 || shape->dims[shape->rank - 2] != mask->dims[0] ||
                 (uint64_t)mask->dims[1] != past + length))
        mask = NULL;
    for (uint64_t row = 0; row * length < shape->count; row++) {
        int64_t next = mask ? 0 : d->past;
        for (uint64_t at = mask ? 0 : past; at < past + length; at++) {
            bool shown =
                !mask || mt_tensor_at(mask, row % (uint64_t)mask->dims[0] * (past + length) + at) != 0;
            if (at >= past)
                out[row * length + at - past] = shown ? next : 1;
            next += shown;
        }
    }
}

/* GroupQueryAttention counts each row's tokens without its padding. */
static int64_t tokens_in_row(const mt_deriver *d, uint64_t row)
{
    if (!d->mask || row >= (uint64_t)d->mask->dims[0])
        return total_length(d);
    int64_t shown = 0;
    for (uint64_t at = 0, length = (uint64_t)d->mask->dims[1]; at < length; at++)
        shown += mt_tensor_at(d->mask, row * length + at) != 0;
    return shown;
}

static int64_t element(const mt_deriver *d, mt_input_role role, uint64_t index)
{
    switch (role) {
    case MT_ROLE_MASK:
    case MT_ROLE_OTHER_MASK:
        return 1;
    case MT_ROLE_USE_CACHE:
        return d->past > 0;
    case MT_ROLE_PAST_LENGTH:
        return d->past;
    case MT_ROLE_TOTAL_LENGTH:
        return total_length(d);
    case MT_ROLE_LAST_INDEX:
        return tokens_in_row(d, index) - 1;
    default:
        return 0;
    }
}

mt_status mt_derive(mt_deriver *deriver, const mt_value *input, mt_array *out, mt_error *err)
{
    mt_arena *arena = deriver->sizes.arena;
    mt_input_role role = mt_role_of(deriver->graph, input);
    const mt_type *type;
    MT_TRY(mt_feed_type(arena, input, &type, err));
    MT_TRY(check_derivable(deriver, role, err));
    if (type->rank == MT_RANK_UNKNOWN)
        return mt_fail(err, MT_ERR_USAGE, "the model does not give its shape");

    int64_t *dims = MT_NEW_ARRAY(arena, int64_t, (size_t)type->rank);
    for (int32_t axis = 0; axis < type->rank; axis++) {
        dims[axis] = size_of(deriver, input, type, axis);
        if (dims[axis] < 0 && type->dims[axis].name)
            return mt_fail(err, MT_ERR_USAGE, "the size of '%s' is not known; --shape can give it",
                           type->dims[axis].name);
        if (dims[axis] < 0)
            return mt_fail(err, MT_ERR_USAGE, "the size of its axis %" PRId32 " is not known", axis);
    }
    if (role == MT_ROLE_MASK && deriver->has_cache && deriver->count >= 0 && type->dims[1].size >= 0 &&
        dims[1] != total_length(deriver))
        return mt_fail(err, MT_ERR_USAGE,
                       "it has a fixed length, which is not that of the tokens and the cache");
    mt_tensor *tensor = mt_tensor_new(arena, MT_I64, (uint32_t)type->rank, dims);
    if (tensor->problem || tensor->count > MT_MOST_MADE_ELEMENTS)
        return mt_fail(err, MT_ERR_LIMIT, "it would have over 2^31 elements");

    int64_t *elements = MT_NEW_ARRAY(arena, int64_t, tensor->count);
    if (role == MT_ROLE_POSITIONS)
        fill_positions(deriver, tensor, elements);
    else
        for (uint64_t i = 0; i < tensor->count; i++)
            elements[i] = element(deriver, role, i);
    tensor->storage = MT_STORED_PACKED;
    tensor->bytes = (const uint8_t *)elements;
    tensor->size = tensor->count * sizeof *elements;
    *out = (mt_array){input->name, mt_tensor_derive(arena, tensor, type->dtype, NULL), MT_ARRAY_DERIVED};
    return MT_OK;
}
