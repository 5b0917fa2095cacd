#include "passes/measure/inputs/sizes.h"

#include "core/base/suggestion.h"
#include "core/runtime/arrays.h"

#include <ctype.h>
#include <errno.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#define LARGEST_SIZE 0x1p53 /* sums are taken in doubles, which cannot overflow */

typedef struct {
    const char *name; /* NULL for a plain number */
    double factor;
} term;

typedef MT_LIST(term) term_list;

static bool is_symbol(const char *name)
{
    return name && name[0] && strcmp(name, "?") != 0;
}

/* Reads NUMBER, NAME or NUMBER*NAME. Returns what follows, or NULL. */
static const char *take_term(mt_arena *arena, const char *at, term *out)
{
    at += strspn(at, " ");
    if (isdigit((unsigned char)*at)) {
        char *end;
        out->factor *= (double)strtoll(at, &end, 10);
        at = end + strspn(end, " ");
        if (*at != '*')
            return at;
        at += 1 + strspn(at + 1, " ");
    }
    size_t length = 0;
    while (isalnum((unsigned char)at[length]) || at[length] == '_' || at[length] == '.' ||
           (length && at[length] == '-' && isalpha((unsigned char)at[length + 1]))) /* batch-size */
        length++;
    out->name = mt_arena_strndup(arena, at, length);
    return length && !isdigit((unsigned char)*at) ? at + length + strspn(at + length, " ") : NULL;
}

static term_list terms_of(mt_arena *arena, const char *name)
{
    term_list terms = {0};
    const char *at = name;
    for (int sign = 1; at; sign = *at++ == '-' ? -1 : 1) {
        term next = {.factor = sign};
        at = take_term(arena, at, &next);
        MT_PUSH(arena, terms, next);
        if (at && !*at)
            return terms;
        if (!at || (*at != '+' && *at != '-'))
            break;
    }
    terms.count = 0;
    MT_PUSH(arena, terms, (term){name, 1});
    return terms;
}

mt_words mt_dim_symbols(mt_arena *arena, mt_dim dim)
{
    mt_words names = {0};
    term_list terms = is_symbol(dim.name) ? terms_of(arena, dim.name) : (term_list){0};
    for (size_t i = 0; i < terms.count; i++)
        if (terms.items[i].name)
            MT_PUSH(arena, names, terms.items[i].name);
    return names;
}

static int64_t defined_size(const mt_sizes *sizes, const char *name)
{
    for (size_t i = 0; i < sizes->symbols.count; i++)
        if (strcmp(sizes->symbols.items[i].name, name) == 0)
            return sizes->symbols.items[i].size;
    return -1;
}

/* The sum of the known terms. The others go to *unknown. */
static double add_up(const mt_sizes *sizes, const char *name, term_list *unknown)
{
    term_list terms = terms_of(sizes->arena, name);
    double sum = 0;
    for (size_t i = 0; i < terms.count; i++) {
        int64_t size = terms.items[i].name ? defined_size(sizes, terms.items[i].name) : 1;
        if (size < 0)
            MT_PUSH(sizes->arena, *unknown, terms.items[i]);
        else
            sum += terms.items[i].factor * (double)size;
    }
    return sum;
}

static int64_t as_size(double number)
{
    return number >= 0 && number <= LARGEST_SIZE && number == floor(number) ? (int64_t)number : -1;
}

int64_t mt_sizes_find(const mt_sizes *sizes, mt_dim dim)
{
    if (dim.size >= 0 || !is_symbol(dim.name))
        return dim.size;
    int64_t size = defined_size(sizes, dim.name);
    term_list unknown = {0};
    double sum = size < 0 ? add_up(sizes, dim.name, &unknown) : 0;
    return size >= 0 || unknown.count ? size : as_size(sum);
}

void mt_sizes_define(mt_sizes *sizes, const char *name, int64_t size)
{
    if (!is_symbol(name) || size < 0 || defined_size(sizes, name) >= 0)
        return;
    MT_PUSH(sizes->arena, sizes->symbols, (mt_symbol_size){name, size});
    for (size_t solved = 1; solved;) {
        solved = 0;
        for (size_t i = 0; i < sizes->symbols.count; i++) {
            if (!strpbrk(sizes->symbols.items[i].name, "+-*"))
                continue;
            term_list unknown = {0};
            double rest =
                (double)sizes->symbols.items[i].size - add_up(sizes, sizes->symbols.items[i].name, &unknown);
            int64_t found = unknown.count == 1 && unknown.items[0].factor != 0
                                ? as_size(rest / unknown.items[0].factor)
                                : -1;
            if (found >= 0) {
                MT_PUSH(sizes->arena, sizes->symbols, (mt_symbol_size){unknown.items[0].name, found});
                solved++;
            }
        }
    }
}

void mt_sizes_learn(mt_sizes *sizes, const mt_type *type, size_t rank, const int64_t *dims)
{
    for (int32_t axis = 0; axis < mt_type_rank(type) && (size_t)axis < rank; axis++)
        mt_sizes_define(sizes, type->dims[axis].name, dims[axis]);
}

/* ---- --shape */

const mt_input_shape *mt_sizes_shape(const mt_sizes *sizes, const char *input)
{
    for (size_t i = 0; i < sizes->shapes.count; i++)
        if (strcmp(sizes->shapes.items[i].name, input) == 0)
            return &sizes->shapes.items[i];
    return NULL;
}

static mt_status parse_shape(mt_arena *arena, const char *text, mt_input_shape *out, mt_error *err)
{
    const char *equals = strrchr(text, '='), *at = equals ? equals + 1 : "?";
    while (isdigit((unsigned char)*at)) {
        char *end;
        errno = 0;
        int64_t size = strtoll(at, &end, 10);
        if (errno)
            break;
        MT_PUSH(arena, out->sizes, size);
        at = end + ((*end == ',' || *end == 'x') && end[1]);
    }
    if (*at || !equals)
        return mt_fail(err, MT_ERR_USAGE, "--shape takes INPUT=1,3,224,224 or SYMBOL=8, not '%s'", text);
    out->name = mt_arena_strndup(arena, text, (size_t)(equals - text));
    return MT_OK;
}

static bool has_symbol(mt_arena *arena, const mt_type *type, mt_suggestion *wanted)
{
    for (int32_t axis = 0; axis < mt_type_rank(type); axis++) {
        mt_words names = mt_dim_symbols(arena, type->dims[axis]);
        if (names.count)
            MT_PUSH(arena, names, type->dims[axis].name);
        for (size_t i = 0; i < names.count; i++) {
            if (strcmp(names.items[i], wanted->typed) == 0)
                return true;
            mt_suggestion_offer(wanted, names.items[i]);
        }
    }
    return false;
}

static mt_status take_shape(mt_sizes *sizes, const mt_graph *graph, mt_input_shape shape, mt_error *err)
{
    mt_suggestion suggestion = {.typed = shape.name};
    mt_id_list inputs = mt_required_inputs(sizes->arena, graph);
    for (size_t i = 0; i < inputs.count; i++) {
        const mt_value *input = mt_graph_value(graph, inputs.items[i]);
        if (strcmp(input->name, shape.name) == 0) {
            mt_sizes_learn(sizes, input->type, shape.sizes.count, shape.sizes.items);
            MT_PUSH(sizes->arena, sizes->shapes, shape);
            return MT_OK;
        }
        mt_suggestion_offer(&suggestion, input->name);
        if (!has_symbol(sizes->arena, input->type, &suggestion))
            continue;
        if (shape.sizes.count != 1)
            return mt_fail(err, MT_ERR_USAGE, "--shape: '%s' is a dimension and takes one size", shape.name);
        mt_sizes_define(sizes, shape.name, shape.sizes.items[0]);
        return MT_OK;
    }
    return mt_fail(err, MT_ERR_USAGE, "--shape: the model has no input or dimension '%s'%s", shape.name,
                   mt_suggestion_text(&suggestion));
}

/* A sum that was given without its terms is shared out among them; a decoder's past gets nothing. */
static void share_out(mt_sizes *sizes, mt_symbol_size sum)
{
    for (size_t left = SIZE_MAX;;) {
        term_list unknown = {0};
        double rest = (double)sum.size - add_up(sizes, sum.name, &unknown);
        if (unknown.count < 2 || unknown.count >= left)
            return;
        left = unknown.count;
        mt_symbol_size next = {unknown.items[0].name, as_size(floor(rest / (double)left))};
        for (size_t i = 0; i < unknown.count; i++)
            if (strcasestr(unknown.items[i].name, "past"))
                next = (mt_symbol_size){unknown.items[i].name, 0};
        mt_sizes_define(sizes, next.name, next.size);
    }
}

mt_status mt_sizes_parse(mt_sizes *sizes, const mt_graph *graph, mt_words words, mt_error *err)
{
    for (size_t i = 0; i < words.count; i++) {
        mt_input_shape shape = {0};
        MT_TRY(parse_shape(sizes->arena, words.items[i], &shape, err));
        MT_TRY(take_shape(sizes, graph, shape, err));
    }
    for (size_t i = 0; i < sizes->symbols.count; i++)
        share_out(sizes, sizes->symbols.items[i]);
    return MT_OK;
}
