#include "passes/measure/inputs/roles.h"

#include "core/graph/query.h"

#include <fnmatch.h>
#include <stdio.h>
#include <string.h>

enum { WHOLE = 1, REAL = 2, ANY = WHOLE | REAL };
enum { ANY_RANK = -1, LONGEST_NAME = 256 };
enum { GQA_KEY = 3, GQA_VALUE, GQA_LAST_INDEX, GQA_TOTAL_LENGTH, GQA_FIRST_PRESENT = 1 };

/* The first row that fits counts. */
static const struct {
    mt_input_role role;
    const char *name; /* a glob, in any letter case */
    unsigned elements;
    int32_t rank;
    uint32_t gqa_slot; /* whatever its name, this operand of GroupQueryAttention has the role */
    bool needs_output;
} roles[] = {
    {MT_ROLE_TOKENS, "*input_ids*", WHOLE, ANY_RANK},
    {MT_ROLE_TOKENS, "token_ids", WHOLE, ANY_RANK},
    {MT_ROLE_TOKENS, "tokens", WHOLE, ANY_RANK},
    {MT_ROLE_EMBEDDINGS, "*input*_embeds", REAL, 3},
    {MT_ROLE_CROSS_CACHE, "past_key*encoder*", ANY, ANY_RANK},
    {MT_ROLE_CROSS_CACHE, "past_*_cross*", ANY, ANY_RANK},
    {MT_ROLE_CACHE, "past_key*", ANY, ANY_RANK, GQA_KEY},
    {MT_ROLE_CACHE, "past_value", ANY, ANY_RANK, GQA_VALUE},
    {MT_ROLE_CACHE, "*past*", REAL, ANY_RANK, .needs_output = true}, /* not a time series' past_values */
    {MT_ROLE_OTHER_MASK, "encoder_attention_mask", ANY, 2},
    {MT_ROLE_OTHER_MASK, "pixel_mask", ANY, 3},
    {MT_ROLE_MASK, "attention_mask*", ANY, 2}, /* one of a higher rank may be causal, or be added */
    {MT_ROLE_MASK, "decoder_attention_mask", ANY, 2},
    {MT_ROLE_MASK, "input_mask*", WHOLE, 2},
    {MT_ROLE_MASK, "mask", WHOLE, 2},
    {MT_ROLE_POSITIONS, "*position_ids*", WHOLE, ANY_RANK},
    {MT_ROLE_POSITIONS, "cache_position", WHOLE, 1},
    {MT_ROLE_POSITIONS, "positions", WHOLE, ANY_RANK},
    {MT_ROLE_TOKEN_TYPES, "token_type_ids*", WHOLE, ANY_RANK},
    {MT_ROLE_TOKEN_TYPES, "segment_ids*", WHOLE, ANY_RANK},
    {MT_ROLE_USE_CACHE, "use_cache*", ANY, ANY_RANK},
    {MT_ROLE_LAST_INDEX, "seqlens_k", WHOLE, ANY_RANK, GQA_LAST_INDEX},
    {MT_ROLE_TOTAL_LENGTH, "total_seq*_len*", WHOLE, ANY_RANK, GQA_TOTAL_LENGTH},
    {MT_ROLE_PAST_LENGTH, "past_sequence_length", WHOLE, ANY_RANK},
};

/* How the name of a cache becomes that of its output. */
static const struct {
    const char *input, *output;
} renamings[] = {{"past_key_values", "present"}, {"past", "present"}, {"past", "new_past"}};

/* The GroupQueryAttention that has `input` as that operand, or NULL. */
static const mt_node *attention_reading(const mt_graph *graph, const mt_value *input, uint32_t slot)
{
    for (size_t i = 0; slot && i < input->use_count; i++) {
        const mt_node *reader = mt_graph_node(graph, input->uses[i].node);
        if (input->uses[i].slot == slot && mt_node_is_in(reader, "com.microsoft", "GroupQueryAttention"))
            return reader;
    }
    return NULL;
}

const mt_value *mt_cache_output(const mt_graph *graph, const mt_value *cache)
{
    for (size_t i = 0; i < MT_COUNT(renamings); i++) {
        const char *at = strstr(cache->name, renamings[i].input);
        char name[LONGEST_NAME];
        if (!at || snprintf(name, sizeof name, "%.*s%s%s", (int)(at - cache->name), cache->name,
                            renamings[i].output, at + strlen(renamings[i].input)) >= LONGEST_NAME)
            continue;
        const mt_value *output = mt_graph_resolve(graph, MT_MAIN, name);
        if (output && output->output_count)
            return output;
    }
    for (uint32_t slot = GQA_KEY; slot <= GQA_VALUE; slot++) {
        const mt_node *reader = attention_reading(graph, cache, slot);
        const mt_value *output =
            reader ? mt_node_output(graph, reader, GQA_FIRST_PRESENT + slot - GQA_KEY) : NULL;
        if (output && output->output_count && output->scope == MT_MAIN)
            return output;
    }
    return NULL;
}

static mt_input_role role_in_table(const mt_graph *graph, const mt_value *input)
{
    for (size_t i = 0; i < MT_COUNT(roles); i++)
        if (attention_reading(graph, input, roles[i].gqa_slot))
            return roles[i].role;
    unsigned elements = mt_dtype_is_float(mt_type_leaf(input->type)) ? REAL : WHOLE;
    for (size_t i = 0; i < MT_COUNT(roles); i++)
        if (fnmatch(roles[i].name, input->name, FNM_CASEFOLD) == 0 && (roles[i].elements & elements) &&
            (roles[i].rank == ANY_RANK || roles[i].rank == mt_type_rank(input->type)) &&
            (!roles[i].needs_output || mt_cache_output(graph, input)))
            return roles[i].role;
    return MT_ROLE_DATA;
}

static bool is_of_decoder(const mt_value *input)
{
    return strncmp(input->name, "decoder_", strlen("decoder_")) == 0;
}

mt_input_role mt_role_of(const mt_graph *graph, const mt_value *input)
{
    mt_input_role role = role_in_table(graph, input);
    if (role != MT_ROLE_MASK || is_of_decoder(input))
        return role;
    const mt_value *tokens = mt_token_input(graph);
    return tokens && is_of_decoder(tokens) ? MT_ROLE_OTHER_MASK : role;
}

const mt_value *mt_token_input(const mt_graph *graph)
{
    const mt_scope *main = mt_graph_scope(graph, MT_MAIN);
    const mt_value *best = NULL;
    int best_score = 0;
    for (size_t i = 0; i < main->input_count; i++) {
        const mt_value *input = mt_graph_value(graph, main->inputs[i].value);
        mt_input_role role = input && !input->is_initializer ? role_in_table(graph, input) : MT_ROLE_DATA;
        if (role != MT_ROLE_TOKENS && role != MT_ROLE_EMBEDDINGS)
            continue;
        int score = 1 + (role == MT_ROLE_TOKENS) + 2 * is_of_decoder(input);
        if (score > best_score) {
            best = input;
            best_score = score;
        }
    }
    return best;
}

int32_t mt_cache_axis(const mt_value *cache)
{
    int32_t last_free = -1, named_length = -1;
    for (int32_t axis = 0; axis < mt_type_rank(cache->type); axis++) {
        mt_dim dim = cache->type->dims[axis];
        const char *name = dim.name ? dim.name : "";
        if (dim.size >= 0 || strcasestr(name, "batch"))
            continue;
        if (strcasestr(name, "past"))
            return axis;
        if (strcasestr(name, "seq") || strcasestr(name, "len"))
            named_length = axis;
        if (axis > 0)
            last_free = axis;
    }
    return named_length >= 0 ? named_length : last_free;
}
