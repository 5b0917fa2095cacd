#include "tui/commands/complete.h"

#include "core/base/path.h"
#include "core/graph/census.h"
#include "core/graph/query.h"
#include "passes/rule.h"
#include "passes/select.h"
#include "tui/commands/present.h"

#include <dirent.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

enum { MOST_CANDIDATES = 200 };

/* What the finished words of a line have decided. */
typedef struct {
    const mt_command *command;
    const mt_pass *pass;
    mt_command_params params;
    const mt_param *next; /* what the next word is, unless it is an option */
    mt_words operands;    /* if that is an operand of a pass, those before it, from the pass on */
} context;

typedef struct {
    mt_arena *arena;
    const char *word;  /* being typed, without its quotes */
    const char *typed; /* the end of it that candidates must begin with: after an = or a list's last comma */
    mt_words found;
    size_t total;
    const char *first;
    size_t shared; /* how much of `first` all have in common */
} search;

static const mt_command *find_command(const mt_command_group *extra, const char *name)
{
    for (const mt_command *const *own = extra ? extra->commands : NULL; own && *own; own++)
        if (strcmp((*own)->name, name) == 0)
            return *own;
    const mt_command *command = NULL;
    mt_error ignored;
    return mt_command_find(name, &command, &ignored) == MT_OK ? command : NULL;
}

static context read_context(mt_arena *arena, const mt_command_group *extra, const char *const *words,
                            size_t count)
{
    context known = {.command = count ? find_command(extra, words[0]) : NULL};
    if (!known.command)
        return known;
    mt_error ignored;
    for (size_t i = 1; known.command->takes_pass && !known.pass && i < count; i++)
        mt_pass_find(words[i], &known.pass, &ignored);
    known.params = mt_params_of(known.command, known.pass);
    mt_words operands = {0};
    for (size_t i = 1; i < count; i++) {
        const mt_param *option = known.next ? NULL : mt_params_option(known.params.lists, words[i]);
        if (!known.next && !mt_word_is_option(words[i]))
            MT_PUSH(arena, operands, words[i]);
        known.next = option && option->kind != MT_ARG_FLAG ? option : NULL;
    }
    if (known.pass && !known.next)
        known.operands = operands;
    if (!known.next)
        known.next = mt_params_operand(known.params.lists, operands.count);
    return known;
}

/* The line's words, closing a quote that is still open. */
static mt_words split_unfinished(mt_arena *arena, const char *line, size_t *last_start)
{
    char quote = 0;
    *last_start = 0;
    for (size_t i = 0; line[i]; i++) {
        if (quote == '"' && line[i] == '\\' && line[i + 1])
            i++;
        else if (quote ? line[i] == quote : line[i] == '"' || line[i] == '\'')
            quote = (char)(quote ? 0 : line[i]);
        else if (!quote && (line[i] == ' ' || line[i] == '\t'))
            *last_start = i + 1;
    }
    const char *ending = quote == '"' ? "\"" : quote ? "'" : "''"; /* so that an empty last word is one too */
    mt_words words = {0};
    mt_error ignored;
    return mt_words_split(arena, mt_arena_printf(arena, "%s%s", line, ending), &words, &ignored) == MT_OK
               ? words
               : (mt_words){0};
}

static void offer(search *s, const char *candidate)
{
    if (!*candidate || strncmp(candidate, s->typed, strlen(s->typed)) != 0)
        return;
    if (s->total && s->total <= MOST_CANDIDATES)
        for (size_t i = 0; i < s->found.count; i++)
            if (strcmp(s->found.items[i], candidate) == 0)
                return;
    if (s->total++ == 0) {
        s->first = candidate;
        s->shared = strlen(candidate);
    }
    size_t shared = 0;
    while (shared < s->shared && candidate[shared] == s->first[shared])
        shared++;
    s->shared = shared;
    if (s->found.count < MOST_CANDIDATES)
        MT_PUSH(s->arena, s->found, candidate);
}

static void offer_commands(search *s, const mt_command_group *extra, bool to_run)
{
    for (size_t i = 0; mt_command_at(i); i++)
        if (!to_run || !mt_command_at(i)->needs_shell)
            offer(s, mt_command_at(i)->name);
    for (const mt_command *const *own = extra ? extra->commands : NULL; own && *own; own++)
        offer(s, (*own)->name);
}

static void offer_options(search *s, const mt_param *const *lists)
{
    for (; *lists; lists++)
        for (const mt_param *param = *lists; param->name; param++)
            if (param->name[0] == '-')
                offer(s, param->name);
}

static void offer_choices(search *s, const char *choices)
{
    for (size_t length = 0; *choices; choices += length + (choices[length] == '|')) {
        length = strcspn(choices, "|");
        offer(s, mt_arena_strndup(s->arena, choices, length));
    }
}

static void close_folder(void *folder)
{
    closedir(folder);
}

static void offer_paths(search *s)
{
    const char *slash = strrchr(s->typed, '/'), *name = slash ? slash + 1 : s->typed;
    const char *prefix = mt_arena_strndup(s->arena, s->typed, (size_t)(name - s->typed));
    DIR *folder = opendir(*prefix ? mt_path_expand(s->arena, prefix) : ".");
    if (!folder)
        return;
    mt_cleanup closer;
    mt_cleanup_push(&closer, close_folder, folder);
    for (const struct dirent *entry = readdir(folder); entry; entry = readdir(folder)) {
        if ((entry->d_name[0] == '.' && *name != '.') || strncmp(entry->d_name, name, strlen(name)) != 0)
            continue;
        const char *path = mt_arena_printf(s->arena, "%s%s", prefix, entry->d_name);
        struct stat status;
        bool is_folder = stat(mt_path_expand(s->arena, path), &status) == 0 && S_ISDIR(status.st_mode);
        offer(s, is_folder ? mt_arena_printf(s->arena, "%s/", path) : path);
    }
    mt_cleanup_pop(&closer, true);
}

static void offer_nodes(search *s, const mt_graph *graph)
{
    if (strncmp(s->typed, "op:", 3) == 0) {
        mt_op_counts counts = mt_census_operators(s->arena, graph);
        for (size_t i = 0; i < counts.count; i++)
            offer(s, mt_arena_printf(s->arena, "op:%s", counts.items[i].op));
        return;
    }
    MT_EACH_NODE (node, graph)
        offer(s, mt_term_escape(s->arena, node->name));
}

static void offer_values(search *s, const mt_graph *graph)
{
    MT_EACH_VALUE (value, graph)
        offer(s, value->name);
}

static void offer_for(search *s, const mt_param *param, const mt_graph *graph, const mt_command_group *extra)
{
    mt_arg_kind kind = param->kind;
    if (kind == MT_ARG_NODES || kind == MT_ARG_VALUE || kind == MT_ARG_RULE) {
        mt_words terms = mt_terms_split(s->arena, s->typed);
        s->typed += strlen(s->typed) - strlen(terms.items[terms.count - 1]);
    }
    if (param->choices)
        offer_choices(s, param->choices);
    for (mt_dtype dtype = MT_F32; kind == MT_ARG_DTYPE && !param->choices && dtype < MT_DTYPE_COUNT; dtype++)
        offer(s, mt_dtype_name(dtype));
    if (kind == MT_ARG_PATH)
        offer_paths(s);
    if (kind == MT_ARG_NODES && graph)
        offer_nodes(s, graph);
    if (kind == MT_ARG_VALUE && graph)
        offer_values(s, graph);
    if (kind == MT_ARG_COMMAND)
        offer_commands(s, extra, false);
    for (size_t i = 0; (kind == MT_ARG_PASS || kind == MT_ARG_COMMAND) && mt_pass_at(i); i++)
        offer(s, mt_pass_at(i)->name);
    for (size_t i = 0; (kind == MT_ARG_RULE || kind == MT_ARG_COMMAND) && mt_rule_at(i); i++)
        offer(s, mt_rule_at(i)->id);
}

static int compare_words(const void *a, const void *b)
{
    return strcmp(*(const char *const *)a, *(const char *const *)b);
}

/* The whole word with `length` bytes of the candidate, quoted if it must be; an unfinished one stays open. */
static const char *spelt(const search *s, const char *candidate, size_t length, bool finished)
{
    const char *word =
        mt_arena_printf(s->arena, "%.*s%.*s", (int)(s->typed - s->word), s->word, (int)length, candidate);
    const char *quoted = *word ? mt_quote(s->arena, word) : word;
    return quoted == word || finished ? quoted : mt_arena_strndup(s->arena, quoted, strlen(quoted) - 1);
}

static mt_completion conclude(search *s, const char *line, size_t start)
{
    mt_completion result = {
        .start = start, .candidates = s->found, .total = s->total, .common = line + start};
    if (!s->total)
        return result;
    qsort(result.candidates.items, result.candidates.count, sizeof(const char *), compare_words);
    for (size_t i = 0; i < result.candidates.count; i++)
        result.candidates.items[i] = spelt(s, s->found.items[i], strlen(s->found.items[i]), true);
    while (s->shared && (s->first[s->shared] & 0xC0) == 0x80) /* not into the middle of a character */
        s->shared--;
    bool finished = s->total == 1 && s->first[s->shared - 1] != '/';
    result.common =
        mt_arena_printf(s->arena, "%s%s", spelt(s, s->first, s->shared, finished), finished ? " " : "");
    return result;
}

mt_completion mt_complete(mt_arena *arena, const mt_session *session, const mt_command_group *extra,
                          const char *line)
{
    size_t start = 0;
    mt_words words = split_unfinished(arena, line, &start);
    const char *word = words.count ? words.items[words.count - 1] : "";
    search s = {.arena = arena, .word = word, .typed = word};
    context known = read_context(arena, extra, words.items, words.count ? words.count - 1 : 0);
    const mt_graph *graph = mt_session_graph(session);
    const char *present = graph && !*word ? mt_present_value(arena, graph, known.operands) : NULL;
    if (present)
        return (mt_completion){.start = start, .total = 1, .common = present};
    mt_words choices = graph ? mt_present_choices(arena, graph, known.operands) : (mt_words){0};
    for (size_t i = 0; i < choices.count; i++)
        offer(&s, choices.items[i]);
    const char *equals = *word == '-' ? strchr(word, '=') : NULL;
    if (equals && known.command) {
        known.next =
            mt_params_option(known.params.lists, mt_arena_strndup(arena, word, (size_t)(equals - word)));
        s.typed = equals + 1;
    }
    if (words.count == 1)
        offer_commands(&s, extra, true);
    else if (known.command && !equals && (*word == '-' || !known.next))
        offer_options(&s, known.params.lists);
    else if (known.next)
        offer_for(&s, known.next, graph, extra);
    return conclude(&s, line, start);
}

const char *mt_line_usage(mt_arena *arena, const mt_command_group *extra, const char *line)
{
    size_t start = 0;
    mt_words words = split_unfinished(arena, line, &start);
    context known = read_context(arena, extra, words.items, words.count);
    if (!known.pass)
        return known.command ? mt_command_usage(arena, known.command, false) : NULL;
    return mt_arena_printf(arena, "%s %s%s [--only NODES]", known.command->name, known.pass->name,
                           mt_params_usage(arena, known.pass->params));
}

const char *mt_line_hint(mt_arena *arena, const mt_session *session, const char *line)
{
    size_t start = 0;
    mt_words words = split_unfinished(arena, line, &start);
    const mt_graph *graph = mt_session_graph(session);
    if (!graph || !words.count || *words.items[words.count - 1])
        return NULL;
    const char *hint =
        mt_present_hint(arena, graph, read_context(arena, NULL, words.items, words.count - 1).operands);
    return hint ? mt_printable(arena, hint) : NULL;
}
