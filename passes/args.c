#include "passes/args.h"

#include "core/base/path.h"
#include "core/base/suggestion.h"
#include "core/base/text.h"

#include <ctype.h>
#include <errno.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

/* ---- Words */

static bool is_blank(char c)
{
    return c == ' ' || c == '\t' || c == '\r' || c == '\n';
}

/* `*at` is just past a backslash. An escape that we do not know keeps its backslash, for NODES terms and
 * paths. */
static char read_escape(const char **at)
{
    static const char letters[] = "ntr\"\\", meanings[] = "\n\t\r\"\\";
    const char *text = *at, *letter = *text ? strchr(letters, *text) : NULL;
    if (letter) {
        *at += 1;
        return meanings[letter - letters];
    }
    if (text[0] != 'x' || !isxdigit((unsigned char)text[1]) || !isxdigit((unsigned char)text[2]))
        return '\\';
    *at += 3;
    return (char)strtol((const char[]){text[1], text[2], '\0'}, NULL, 16);
}

static mt_status read_word(const char **line, char **end, mt_error *err)
{
    const char *at = *line;
    char quote = 0;
    while (*at && (quote || !is_blank(*at))) {
        char c = *at++;
        if (quote ? c == quote : c == '"' || c == '\'') {
            quote = (char)(quote ? 0 : c);
            continue;
        }
        if (quote == '"' && c == '\\')
            c = read_escape(&at);
        if (!c)
            return mt_fail(err, MT_ERR_USAGE, "a word cannot hold \\x00");
        *(*end)++ = c;
    }
    *(*end)++ = '\0';
    *line = at;
    return quote ? mt_fail(err, MT_ERR_USAGE, "the quote %c is not closed", quote) : MT_OK;
}

mt_status mt_words_split(mt_arena *arena, const char *line, mt_words *out, mt_error *err)
{
    char *end = mt_arena_alloc(arena, strlen(line) + 1, 1);
    *out = (mt_words){0};
    for (;;) {
        while (is_blank(*line))
            line++;
        if (!*line || (*line == '#' && (!out->count || !line[1] || is_blank(line[1]))))
            return MT_OK;
        const char *word = end;
        MT_TRY(read_word(&line, &end, err));
        MT_PUSH(arena, *out, word);
    }
}

bool mt_word_is_option(const char *word)
{
    if (word[0] != '-' || strncasecmp(word, "-inf", 4) == 0 || strncasecmp(word, "-nan", 4) == 0)
        return false;
    return word[1] == '-' || isalpha((unsigned char)word[1]);
}

/* ---- Parameters */

static bool is_option(const mt_param *param)
{
    return param->name[0] == '-';
}

/* The parameter after `param` (NULL for the first) over all the lists; *lists moves along. */
static const mt_param *next_param(const mt_param *const **lists, const mt_param *param)
{
    param = param ? param + 1 : **lists;
    while (param && !param->name)
        param = *++*lists;
    return param;
}

const mt_param *mt_params_option(const mt_param *const *lists, const char *name)
{
    const mt_param *param = next_param(&lists, NULL);
    while (param && !(is_option(param) && strcmp(param->name, name) == 0))
        param = next_param(&lists, param);
    return param;
}

const mt_param *mt_params_operand(const mt_param *const *lists, size_t index)
{
    const mt_param *param = next_param(&lists, NULL);
    while (param && (is_option(param) || (!param->repeats && index-- > 0)))
        param = next_param(&lists, param);
    return param;
}

const char *mt_param_usage(mt_arena *arena, const mt_param *param)
{
    if (!is_option(param))
        return param->repeats && !strstr(param->name, "...") ? mt_arena_printf(arena, "%s...", param->name)
                                                             : param->name;
    if (param->kind == MT_ARG_FLAG)
        return param->name;
    bool lists_choices = param->choices && (strlen(param->choices) <= 24 || !param->placeholder);
    const char *value = lists_choices ? param->choices : param->placeholder;
    return mt_arena_printf(arena, "%s %s", param->name, value ? value : "VALUE");
}

const char *mt_param_help(mt_arena *arena, const mt_param *param)
{
    const char *help = param->help ? param->help : "";
    if (!param->choices || strstr(mt_param_usage(arena, param), param->choices))
        return help;
    return mt_arena_printf(arena, "%s (`%s`)", help, param->choices);
}

const char *mt_params_usage(mt_arena *arena, const mt_param *params)
{
    mt_text text = {.arena = arena};
    for (const mt_param *param = params; param && param->name; param++)
        mt_text_printf(&text, param->required ? " %s" : " [%s]", mt_param_usage(arena, param));
    return mt_text_string(&text);
}

/* ---- Parsing */

typedef struct {
    mt_arena *arena;
    const char *owner;
    const mt_param *const *lists;
    mt_args *out;
    mt_error *err;
} parser;

static bool is_choice(const char *choices, const char *text)
{
    for (size_t length = 0; *choices; choices += length + (choices[length] == '|')) {
        length = strcspn(choices, "|");
        if (length == strlen(text) && strncmp(choices, text, length) == 0)
            return true;
    }
    return false;
}

static mt_status check_dtype(const parser *p, const mt_param *param, const char **text)
{
    mt_dtype dtype = mt_dtype_parse(*text);
    if (dtype != MT_UNKNOWN) {
        *text = mt_dtype_name(dtype);
        return MT_OK;
    }
    if (param->choices && is_choice(param->choices, *text))
        return MT_OK;
    mt_suggestion suggestion = {.typed = *text};
    for (dtype = MT_F32; dtype < MT_DTYPE_COUNT; dtype++)
        if (!param->choices || is_choice(param->choices, mt_dtype_name(dtype)))
            mt_suggestion_offer(&suggestion, mt_dtype_name(dtype));
    return mt_fail(p->err, MT_ERR_USAGE, "%s: %s takes a type (%s), and '%s' is none%s", p->owner,
                   param->name, param->choices ? param->choices : "such as f16 or e4m3fn", *text,
                   mt_suggestion_text(&suggestion));
}

static bool is_number(const char *text, bool whole)
{
    char *end = NULL;
    errno = 0;
    if (whole)
        (void)strtoll(text, &end, 10);
    else if (isnan(strtod(text, &end)))
        return false;
    return end != text && !*end && !(whole && errno);
}

static mt_status add_arg(const parser *p, const mt_param *param, const char *text)
{
    if (!param->repeats && mt_args_has(p->out, param->name))
        return mt_fail(p->err, MT_ERR_USAGE, "%s: %s is given twice", p->owner, param->name);
    if (param->kind == MT_ARG_PATH)
        text = mt_path_expand(p->arena, text);
    if (param->kind == MT_ARG_DTYPE && !(param->choices && is_choice(param->choices, text)))
        MT_TRY(check_dtype(p, param, &text));
    if (param->choices && !is_choice(param->choices, text))
        return mt_fail(p->err, MT_ERR_USAGE, "%s: %s takes %s, not '%s'", p->owner, param->name,
                       param->choices, text);
    if ((param->kind == MT_ARG_INT || param->kind == MT_ARG_NUMBER) &&
        !is_number(text, param->kind == MT_ARG_INT))
        return mt_fail(p->err, MT_ERR_USAGE, "%s: %s takes a %snumber, not '%s'", p->owner, param->name,
                       param->kind == MT_ARG_INT ? "whole " : "", text);
    MT_PUSH(p->arena, *p->out, (mt_arg){param, mt_arena_strdup(p->arena, text)});
    return MT_OK;
}

static mt_status unknown_option(const parser *p, const char *name)
{
    mt_suggestion suggestion = {.typed = name};
    const mt_param *const *lists = p->lists;
    for (const mt_param *param = next_param(&lists, NULL); param; param = next_param(&lists, param))
        if (is_option(param))
            mt_suggestion_offer(&suggestion, param->name);
    if (!suggestion.best)
        return mt_fail(p->err, MT_ERR_USAGE, "%s has no option %s; see `help %s`", p->owner, name, p->owner);
    return mt_fail(p->err, MT_ERR_USAGE, "%s has no option %s%s", p->owner, name,
                   mt_suggestion_text(&suggestion));
}

/* Moves *at past the option's value, if that is the next word. */
static mt_status read_option(const parser *p, const char *const *words, size_t count, size_t *at)
{
    const char *word = words[*at], *equals = strchr(word, '=');
    const char *name = equals ? mt_arena_strndup(p->arena, word, (size_t)(equals - word)) : word;
    const mt_param *param = mt_params_option(p->lists, name);
    if (!param)
        return unknown_option(p, name);
    if (param->kind == MT_ARG_FLAG)
        return equals ? mt_fail(p->err, MT_ERR_USAGE, "%s: %s takes no value", p->owner, name)
                      : add_arg(p, param, "");
    if (!equals && (*at + 1 == count || mt_params_option(p->lists, words[*at + 1])))
        return mt_fail(p->err, MT_ERR_USAGE, "%s: %s needs a value: %s", p->owner, name,
                       mt_param_usage(p->arena, param));
    return add_arg(p, param, equals ? equals + 1 : words[++*at]);
}

mt_status mt_args_parse(mt_arena *arena, const char *owner, const mt_param *const *lists,
                        const char *const *words, size_t count, mt_args *out, mt_error *err)
{
    const parser p = {arena, owner, lists, out, err};
    *out = (mt_args){0};
    bool only_operands = false;
    for (size_t at = 0, operands = 0; at < count; at++) {
        if (!only_operands && strcmp(words[at], "--") == 0) {
            only_operands = true;
        } else if (!only_operands && mt_word_is_option(words[at])) {
            MT_TRY(read_option(&p, words, count, &at));
        } else {
            const mt_param *param = mt_params_operand(lists, operands++);
            if (!param)
                return mt_fail(err, MT_ERR_USAGE, "%s: '%s' is one word too many; see `help %s`", owner,
                               words[at], owner);
            MT_TRY(add_arg(&p, param, words[at]));
        }
    }
    for (const mt_param *param = next_param(&lists, NULL); param; param = next_param(&lists, param))
        if (param->required && !mt_args_has(out, param->name))
            return mt_fail(err, MT_ERR_USAGE, "%s needs %s; see `help %s`", owner,
                           mt_param_usage(arena, param), owner);
    return MT_OK;
}

/* ---- Reading the result */

const char *mt_args_text(const mt_args *args, const char *name)
{
    for (size_t i = 0; i < args->count; i++)
        if (strcmp(args->items[i].param->name, name) == 0)
            return args->items[i].text;
    return NULL;
}

bool mt_args_has(const mt_args *args, const char *name)
{
    return mt_args_text(args, name) != NULL;
}

int64_t mt_args_int(const mt_args *args, const char *name, int64_t fallback)
{
    const char *text = mt_args_text(args, name);
    return text ? strtoll(text, NULL, 10) : fallback;
}

double mt_args_number(const mt_args *args, const char *name, double fallback)
{
    const char *text = mt_args_text(args, name);
    return text ? strtod(text, NULL) : fallback;
}

mt_dtype mt_args_dtype(const mt_args *args, const char *name, mt_dtype fallback)
{
    const char *text = mt_args_text(args, name);
    return text ? mt_dtype_parse(text) : fallback;
}

mt_words mt_args_all(mt_arena *arena, const mt_args *args, const char *name)
{
    mt_words words = {0};
    for (size_t i = 0; i < args->count; i++)
        if (strcmp(args->items[i].param->name, name) == 0)
            MT_PUSH(arena, words, args->items[i].text);
    return words;
}

const char *mt_args_line(mt_arena *arena, const mt_args *args)
{
    mt_text options = {.arena = arena}, operands = {.arena = arena};
    bool ambiguous = false;
    for (const mt_arg *arg = args->items; arg && arg < args->items + args->count; arg++) {
        const char *text = mt_quote(arena, arg->text);
        if (!is_option(arg->param)) {
            mt_text_printf(&operands, " %s", text);
            ambiguous |= mt_word_is_option(arg->text);
        } else if (arg->param->kind == MT_ARG_FLAG) {
            mt_text_printf(&options, " %s", arg->param->name);
        } else {
            mt_text_printf(&options, " %s%c%s", arg->param->name, mt_word_is_option(arg->text) ? '=' : ' ',
                           text);
        }
    }
    if (ambiguous)
        return mt_arena_printf(arena, "%s --%s", mt_text_string(&options), mt_text_string(&operands));
    return mt_arena_printf(arena, "%s%s", mt_text_string(&operands), mt_text_string(&options));
}
