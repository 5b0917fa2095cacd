#include "passes/measure/steps.h"

#include "core/graph/query.h"
#include "passes/measure/inputs/roles.h"
#include "passes/measure/metrics.h"
#include "passes/select.h"

#include <string.h>

#define NOWHERE SIZE_MAX

static size_t output_position(const mt_graph *graph, const mt_value *value)
{
    const mt_scope *main = mt_graph_scope(graph, MT_MAIN);
    for (size_t i = 0; value && i < main->output_count; i++)
        if (main->outputs[i].value == value->id)
            return i;
    return NOWHERE;
}

static size_t array_position(mt_arrays arrays, const char *name)
{
    for (size_t i = 0; i < arrays.count; i++)
        if (strcmp(arrays.items[i].name, name) == 0)
            return i;
    return NOWHERE;
}

static size_t last_size(const mt_tensor *tensor)
{
    return tensor->rank ? (size_t)tensor->dims[tensor->rank - 1] : 1;
}

/* ---- State */

static bool is_fed_back(mt_feedbacks feedback, size_t input)
{
    for (size_t i = 0; i < feedback.count; i++)
        if (feedback.items[i].input == input)
            return true;
    return false;
}

static mt_status add_named_state(mt_arena *arena, const mt_graph *graph, mt_arrays arrays, const char *term,
                                 mt_feedbacks *feedback, mt_error *err)
{
    const char *pair = mt_term_unescape(arena, term), *equals = strchr(pair, '=');
    if (!equals)
        return mt_fail(err, MT_ERR_USAGE, "--state takes OUT=IN, with commas between the pairs, not '%s'",
                       pair);
    const char *name = mt_arena_strndup(arena, pair, (size_t)(equals - pair));
    const mt_value *output = mt_graph_resolve(graph, MT_MAIN, name);
    mt_feedback found = {output_position(graph, output), array_position(arrays, equals + 1)};
    if (found.output == NOWHERE)
        return mt_fail(err, MT_ERR_USAGE, "--state takes OUT=IN, and '%s' is no output", name);
    if (found.input == NOWHERE)
        return mt_fail(err, MT_ERR_USAGE, "--state takes OUT=IN, and '%s' is no input that is fed",
                       equals + 1);
    if (is_fed_back(*feedback, found.input))
        return mt_fail(err, MT_ERR_USAGE, "--state feeds '%s' twice", equals + 1);
    if (output->type && (output->type->kind != MT_TENSOR || output->type->dtype == MT_STRING))
        return mt_fail(err, MT_ERR_LIMIT, "--state: '%s' is no tensor of numbers", name);
    MT_PUSH(arena, *feedback, found);
    return MT_OK;
}

static bool is_cache(mt_input_role role)
{
    return role == MT_ROLE_CACHE || role == MT_ROLE_CROSS_CACHE;
}

static mt_status find_state(mt_arena *arena, const mt_graph *graph, mt_arrays arrays, const char *state,
                            mt_feedbacks *out, mt_error *err)
{
    *out = (mt_feedbacks){0};
    mt_words terms = state ? mt_terms_split(arena, state) : (mt_words){0};
    for (size_t i = 0; i < terms.count; i++)
        MT_TRY(add_named_state(arena, graph, arrays, terms.items[i], out, err));
    for (size_t i = 0; i < arrays.count; i++) {
        const mt_value *input = mt_graph_resolve(graph, MT_MAIN, arrays.items[i].name);
        mt_input_role role = mt_role_of(graph, input);
        if (!is_cache(role) || is_fed_back(*out, i))
            continue;
        size_t output = output_position(graph, mt_cache_output(graph, input));
        if (output != NOWHERE)
            MT_PUSH(arena, *out, (mt_feedback){output, i, role == MT_ROLE_CROSS_CACHE});
        else if (role == MT_ROLE_CACHE)
            return mt_fail(err, MT_ERR_USAGE,
                           "no output is named after the cache '%s'; give it with --state OUT=IN",
                           input->name);
    }
    return MT_OK;
}

const bool *mt_state_outputs(mt_arena *arena, const mt_graph *graph, const mt_stepping *stepping)
{
    const mt_scope *main = mt_graph_scope(graph, MT_MAIN);
    bool *is_state = MT_NEW_ARRAY(arena, bool, main->output_count);
    for (size_t i = 0; i < stepping->feedback.count; i++)
        is_state[stepping->feedback.items[i].output] = true;
    for (size_t i = 0; i < main->input_count; i++) {
        const mt_value *input = mt_graph_value(graph, main->inputs[i].value);
        if (!input || input->tensor || !is_cache(mt_role_of(graph, input)))
            continue;
        size_t output = output_position(graph, mt_cache_output(graph, input));
        if (output != NOWHERE)
            is_state[output] = true;
    }
    return is_state;
}

/* ---- Tokens */

/* The output called so, or else the only one of floats besides the state. */
static size_t find_logits(const mt_graph *graph, const bool *is_state, bool has_cache)
{
    const mt_scope *main = mt_graph_scope(graph, MT_MAIN);
    size_t found = NOWHERE, count = 0;
    for (size_t i = 0; i < main->output_count; i++) {
        const mt_value *output = mt_graph_value(graph, main->outputs[i].value);
        if (!output || is_state[i] || !mt_dtype_is_float(mt_value_dtype(output)))
            continue;
        if (strstr(output->name, "logits"))
            return i;
        found = i;
        count++;
    }
    return has_cache && count == 1 ? found : NOWHERE;
}

/* Ids of rank 1 are one text. */
size_t mt_steps_rows(const mt_steps *steps, size_t run)
{
    return (size_t)(steps->ids[run]->count / last_size(steps->ids[run]));
}

int64_t mt_greedy_token(const mt_tensor *logits, size_t row, size_t rows)
{
    size_t length = last_size(logits);
    if (!logits->count || logits->count / length % rows)
        return -1;
    return (int64_t)mt_row_argmax(logits, logits->count / rows * (row + 1) - length, length);
}

void mt_steps_choose(const mt_steps *steps, size_t run, const mt_tensor *logits)
{
    if ((run + 1) % steps->count == 0)
        return;
    const mt_tensor *now = steps->ids[run], *next = steps->ids[run + 1];
    size_t rows = mt_steps_rows(steps, run), length = last_size(next);
    for (size_t row = 0; row < rows; row++) {
        int64_t *text = (int64_t *)next->bytes + row * length;
        mt_tensor_read(now, row * last_size(now), length - 1, MT_I64, text);
        text[length - 1] = mt_greedy_token(logits, row, rows);
    }
}

/* Of i64, shaped as `like` but for the last axis, and without elements yet. */
static mt_tensor *resized(mt_arena *arena, const mt_tensor *like, size_t length)
{
    int64_t *dims = mt_arena_copy(arena, like->dims, like->rank, sizeof *dims);
    if (like->rank)
        dims[like->rank - 1] = (int64_t)length;
    mt_tensor *tensor = mt_tensor_new(arena, MT_I64, like->rank, dims);
    tensor->size = (size_t)tensor->count * sizeof(int64_t);
    return tensor;
}

static mt_status plan_tokens(mt_arena *arena, mt_steps *steps, mt_samples feeds, size_t position,
                             mt_error *err)
{
    steps->ids = MT_NEW_ARRAY(arena, const mt_tensor *, feeds.count * steps->count);
    for (size_t s = 0; s < feeds.count; s++) {
        const mt_tensor *prompt = feeds.items[s].arrays.items[position].tensor;
        if (!prompt->count || (!prompt->rank && !steps->has_cache))
            return mt_fail(err, MT_ERR_USAGE, "%s: there is no text to continue", feeds.items[s].source);
        size_t most = (size_t)(prompt->count / last_size(prompt)) *
                      (steps->has_cache ? 1 : last_size(prompt) + steps->count);
        int64_t *room = mt_shared_alloc(arena, most * steps->count, sizeof *room);
        steps->ids[s * steps->count] = prompt;
        for (size_t step = 1; step < steps->count; step++) {
            mt_tensor *ids = resized(arena, prompt, steps->has_cache ? 1 : last_size(prompt) + step);
            ids->bytes = (const uint8_t *)(room + most * step);
            steps->ids[s * steps->count + step] = ids;
        }
    }
    return MT_OK;
}

mt_status mt_steps_plan(mt_arena *arena, const mt_graph *graph, mt_samples feeds, size_t count,
                        const char *state, mt_steps *out, mt_error *err)
{
    *out = (mt_steps){.count = count ? count : 1, .state = state};
    if (!count)
        return MT_OK;
    mt_stepping stepping = {0};
    MT_TRY(find_state(arena, graph, feeds.items[0].arrays, state, &stepping.feedback, err));
    out->has_cache = stepping.feedback.count > 0;
    const mt_value *tokens = mt_token_input(graph);
    if (tokens && mt_role_of(graph, tokens) == MT_ROLE_EMBEDDINGS)
        return mt_fail(err, MT_ERR_LIMIT, "--steps needs token ids, and the model takes embeddings ('%s')",
                       tokens->name);
    out->decodes =
        tokens && find_logits(graph, mt_state_outputs(arena, graph, &stepping), out->has_cache) != NOWHERE;
    if (out->decodes)
        return plan_tokens(arena, out, feeds, array_position(feeds.items[0].arrays, tokens->name), err);
    if (tokens && !state)
        return mt_fail(err, MT_ERR_USAGE, "--steps needs an output called logits to choose tokens from");
    if (!out->has_cache)
        return mt_fail(err, MT_ERR_USAGE,
                       "--steps found no cache and no token ids; name what to feed back with --state OUT=IN");
    return MT_OK;
}

/* ---- The other inputs of a later step */

/* Each row of `first` with `added` more elements, or only the last of those. They go on from the row's last
 * one by `stride`, and are at least `least`. */
static const mt_tensor *extended(mt_arena *arena, const mt_tensor *first, size_t added, bool only_last,
                                 int64_t stride, int64_t least)
{
    size_t old = last_size(first), length = only_last ? 1 : old + added;
    mt_tensor *tensor = resized(arena, first, length);
    int64_t *elements = MT_NEW_ARRAY(arena, int64_t, tensor->count);
    tensor->bytes = (const uint8_t *)elements;
    for (size_t row = 0; old && row < tensor->count / length; row++) {
        int64_t *out = elements + row * length, last = mt_tensor_int_at(first, row * old + old - 1);
        size_t kept = only_last ? 0 : old;
        mt_tensor_read(first, row * old, kept, MT_I64, out);
        for (size_t i = kept; i < length; i++) {
            uint64_t ahead = added - (length - 1 - i);
            int64_t next = (int64_t)((uint64_t)last + (uint64_t)stride * ahead);
            out[i] = next < least ? least : next;
        }
    }
    return tensor;
}

/* `first` times `factor`, plus `added`. */
static const mt_tensor *shifted(mt_arena *arena, const mt_tensor *first, double factor, size_t added)
{
    double *elements = MT_NEW_ARRAY(arena, double, first->count);
    for (size_t i = 0; i < first->count; i++)
        elements[i] = mt_tensor_at(first, i) * factor + (double)added;
    return mt_tensor_from(arena, MT_I64, first->rank, first->dims, MT_F64, elements);
}

static const mt_tensor *later_input(mt_arena *arena, const mt_steps *steps, size_t run, mt_input_role role,
                                    const mt_tensor *first)
{
    size_t step = run % steps->count, prompt = last_size(steps->ids[run - step]);
    switch (role) {
    case MT_ROLE_MASK:
        return extended(arena, first, step, false, 0, 1);
    case MT_ROLE_POSITIONS:
        return extended(arena, first, step, steps->has_cache, 1, 0);
    case MT_ROLE_TOKEN_TYPES:
        return extended(arena, first, step, steps->has_cache, 0, 0);
    case MT_ROLE_USE_CACHE:
        return shifted(arena, first, 0, steps->has_cache);
    case MT_ROLE_PAST_LENGTH:
        return shifted(arena, first, 1, prompt + step - 1);
    case MT_ROLE_TOTAL_LENGTH:
    case MT_ROLE_LAST_INDEX:
        return shifted(arena, first, 1, step);
    default:
        return first;
    }
}

static mt_status check_room(const mt_value *input, const mt_tensor *tensor, mt_error *err)
{
    int32_t rank = mt_type_rank(input->type);
    int64_t fixed = rank > 0 ? input->type->dims[rank - 1].size : -1;
    if (fixed < 0 || (size_t)fixed == last_size(tensor))
        return MT_OK;
    return mt_fail(err, MT_ERR_LIMIT, "--steps needs a length of %zu for '%s', whose length is fixed at %zu",
                   last_size(tensor), input->name, (size_t)fixed);
}

static mt_status add_runs(mt_arena *arena, const mt_steps *steps, const mt_graph *graph,
                          const mt_sample *sample, mt_stepping *out, mt_error *err)
{
    size_t first_run = out->runs.count;
    for (size_t step = 0; step < steps->count; step++) {
        mt_sample run = *sample;
        run.arrays.items = mt_arena_copy(arena, run.arrays.items, run.arrays.count, sizeof *run.arrays.items);
        run.arrays.capacity = run.arrays.count;
        MT_PUSH(arena, out->runs, run);
    }
    for (size_t i = 0; i < sample->arrays.count && steps->decodes; i++) {
        const mt_value *input = mt_graph_resolve(graph, MT_MAIN, sample->arrays.items[i].name);
        mt_input_role role = is_fed_back(out->feedback, i) ? MT_ROLE_CACHE : mt_role_of(graph, input);
        bool takes_tokens = input == mt_token_input(graph);
        for (size_t run = first_run + 1; run < out->runs.count; run++) {
            const mt_tensor **tensor = &out->runs.items[run].arrays.items[i].tensor;
            *tensor = takes_tokens ? steps->ids[run] : later_input(arena, steps, run, role, *tensor);
            MT_TRY(check_room(input, *tensor, err));
        }
    }
    return MT_OK;
}

mt_status mt_steps_bind(mt_arena *arena, const mt_steps *steps, const mt_graph *graph, mt_samples feeds,
                        mt_stepping *out, mt_error *err)
{
    *out = (mt_stepping){0};
    if (steps->decodes || steps->has_cache)
        MT_TRY(find_state(arena, graph, feeds.items[0].arrays, steps->state, &out->feedback, err));
    if (steps->decodes)
        out->logits = find_logits(graph, mt_state_outputs(arena, graph, out), steps->has_cache);
    if (steps->has_cache != (out->feedback.count > 0) ||
        (steps->decodes && (out->logits == NOWHERE || !mt_token_input(graph))))
        return mt_fail(err, MT_ERR_MODEL, "--steps needs the same tokens, state and logits in both models");
    for (size_t s = 0; s < feeds.count; s++)
        MT_TRY(add_runs(arena, steps, graph, &feeds.items[s], out, err));
    return MT_OK;
}
