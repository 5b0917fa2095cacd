#include "tui/views/keys.h"

#include "core/base/suggestion.h"
#include "core/base/text.h"

#include <ctype.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

const mt_action_info mt_actions[MT_ACTION_COUNT] = {
    [MT_DO_PROMPT] = {"prompt", ":", "command", "type a command"},
    [MT_DO_SEARCH] = {"search", "/", "search", "search nodes, values and operators, or this list"},
    [MT_DO_HELP] = {"help", "?", "help", "these keys"},
    [MT_DO_CLOSE] = {"close", "q", "close", "close this view, or quit"},
    [MT_DO_QUIT] = {"quit", "Ctrl-C", "quit", "quit; asks before dropping unexported work"},
    [MT_DO_CANCEL] = {"cancel", "Esc", "cancel", "cancel a preview, work, marks or filter; go out"},
    [MT_DO_DOWN] = {"down", "j Down", "down", "move down"},
    [MT_DO_UP] = {"up", "k Up", "up", "move up"},
    [MT_DO_NEXT_FINDING] = {"next-finding", "e", "next finding", "go to the next finding"},
    [MT_DO_PREVIOUS_FINDING] = {"previous-finding", "E", "previous", "go to the previous finding"},
    [MT_DO_FIX] = {"fix", "f", "fix", "preview the finding's fix"},
    [MT_DO_PASSES] = {"passes", "p 4", "passes", "the passes, with their sites in this model"},
    [MT_DO_UNDO] = {"undo", "u", "undo", "undo"},
    [MT_DO_REDO] = {"redo", "Ctrl-R", "redo", "redo"},

    [MT_DO_TAKE] = {"take", "y", "take", "take this site"},
    [MT_DO_LEAVE] = {"leave", "n", "leave", "leave this site"},
    [MT_DO_APPLY] = {"apply", "Enter", "apply", "apply all that is not left"},

    [MT_DO_NEXT_SITE] = {"next-site", "Tab", "next site", "go to the next site"},
    [MT_DO_PREVIOUS_SITE] = {"previous-site", "Shift-Tab", "previous", "go to the previous site"},
    [MT_DO_TAKE_ALL] = {"take-all", "Y", "take all", "take every site"},
    [MT_DO_LEAVE_ALL] = {"leave-all", "N", "leave all", "leave every site"},
    [MT_DO_LIST_SITES] = {"list-sites", "L", "list", "list every site, refusal and note"},

    [MT_DO_CHOOSE] = {"choose", "Enter", "open", "open, or go to, what is selected"},
    [MT_DO_OPEN] = {"open", "l Right", "unfold", "open a fold, a body, a pass's options, the next list"},
    [MT_DO_FOLD] = {"fold", "h Left", "fold", "fold the enclosing name scope, or leave a body"},
    [MT_DO_PAGE_DOWN] = {"page-down", "PageDown Ctrl-F Ctrl-D", "page", "a page down"},
    [MT_DO_PAGE_UP] = {"page-up", "PageUp Ctrl-B Ctrl-U", "page up", "a page up"},
    [MT_DO_TOP] = {"top", "g Home", "top", "the first row"},
    [MT_DO_BOTTOM] = {"bottom", "G End", "bottom", "the last row"},
    [MT_DO_NEXT_MATCH] = {"next-match", "n", "next match", "the next match of the search"},
    [MT_DO_PREVIOUS_MATCH] = {"previous-match", "N", "previous", "the previous match"},
    [MT_DO_SORT_RIGHT] = {"sort-right", ">", "sort", "sort this list by its next column"},
    [MT_DO_SORT_LEFT] = {"sort-left", "<", "sort", "sort it by the column before"},
    [MT_DO_REVERSE] = {"reverse", "I", "invert", "invert its order"},
    [MT_DO_DETAIL_DOWN] = {"detail-down", "J", "more", "scroll the detail pane down"},
    [MT_DO_DETAIL_UP] = {"detail-up", "K", "back", "scroll the detail pane up"},

    [MT_DO_GRAPH] = {"graph", "1", "graph", "the graph"},
    [MT_DO_FINDINGS] = {"findings", "F 2", "findings", "all findings, by rule"},
    [MT_DO_WEIGHTS] = {"weights", "w 3", "weights", "the weights, ranked by damage"},
    [MT_DO_HISTORY] = {"history", "H 5", "history", "the history of snapshots"},
    [MT_DO_MEASURED] = {"measured", "M 6", "ranking", "the measurement: nodes by the error that they add"},
    [MT_DO_OVERVIEW] = {"overview", "o 7", "overview", "an overview of the model"},
    [MT_DO_LAYERS] = {"layers", "L 8", "layers", "repeated layers as a table"},
    [MT_DO_NUMBERS] = {"numbers", "V", "numbers", "the numbers of the selected weight or measured value"},
    [MT_DO_REPORT] = {"report", "R", "report", "the last command's full report"},
    [MT_DO_NEXT_VIEW] = {"next-view", "Tab", "next view", "the next view"},
    [MT_DO_PREVIOUS_VIEW] = {"previous-view", "Shift-Tab", "previous", "the previous view"},

    [MT_DO_MENU] = {"menu", ",", "menu", "all that can be done to this row, and to the model"},
    [MT_DO_FIX_RULE] = {"fix-rule", "A", "fix rule", "preview the fixes of all findings of this rule"},
    [MT_DO_FIX_ALL] = {"fix-all", "!", "fix all", "preview the fixes of all errors and warnings"},
    [MT_DO_TARGET] = {"target", "t", "target", "change the target: f16, bf16, the float8s, none"},
    [MT_DO_BACKEND] = {"backend", "B", "back end", "change the back end: webgpu, cuda, strict, cpu, none"},
    [MT_DO_MEASURE] = {"measure", "m", "measure", "measure with true rounding; a preview too"},
    [MT_DO_FIRST_BAD] = {"first-bad", "b", "first bad", "go to the first bad value of the measurement"},
    [MT_DO_TUNE] = {"tune", "T", "tune", "search for the least that must stay wide"},
    [MT_DO_EXPORT] = {"export", "x", "export", "export this snapshot"},
    [MT_DO_NEXT_DIFFERENCE] = {"next-difference", "}", "next in the graph",
                               "go to the next difference of the last diff"},
    [MT_DO_PREVIOUS_DIFFERENCE] = {"previous-difference", "{", "previous", "go to the previous difference"},
    [MT_DO_REDRAW] = {"redraw", "Ctrl-L", "resume", "redraw, and resume a stopped scan"},
    [MT_DO_SUSPEND] = {"suspend", "Ctrl-Z", "suspend", "suspend to the shell"},

    [MT_DO_PRODUCER] = {"producer", "[", "producer", "go to the node that makes an input"},
    [MT_DO_CONSUMER] = {"consumer", "]", "consumer", "go to a node that reads an output"},
    [MT_DO_OTHER_EDGE] = {"other-edge", ";", "other", "go to the next of those producers or consumers"},
    [MT_DO_BACK] = {"back", "Backspace Ctrl-O", "back", "go back along the way taken"},
    [MT_DO_FOLD_ALL] = {"fold-all", "-", "fold all", "fold everything one level more"},
    [MT_DO_OPEN_ALL] = {"open-all", "+ =", "open all", "fold everything one level less"},
    [MT_DO_PLUMBING] = {"show-hidden", ".", "hidden", "show or hide constants, shapes and quantisers"},
    [MT_DO_FILTER] = {"filter", "&", "filter", "filter: dtype:f32 op:MatMul finding:error"},
    [MT_DO_DETAIL] = {"detail", "d", "detail", "the detail pane on the whole screen"},
    [MT_DO_MARK] = {"mark", "Space", "mark", "mark a node or fold; passes then run on the marks"},
    [MT_DO_MARK_ALL] = {"mark-all", "*", "mark all", "mark every row shown"},

    [MT_DO_SET_PRECISION] = {"set-precision", "s", "precision", "compute this node, or the marks, in a type"},
    [MT_DO_INSERT_CAST] = {"insert-cast", "c", "cast", "insert a Cast after it"},
    [MT_DO_RENAME] = {"rename", "r", "rename", "rename it"},
    [MT_DO_SET_ATTR] = {"set-attr", "a", "attribute", "set an attribute"},
    [MT_DO_SET_VALUE] = {"set-value", "v", "value", "set the numbers of a constant that it reads"},
    [MT_DO_SET_IO_TYPE] = {"set-io-type", "i", "type", "change the type of this input or output"},
    [MT_DO_BYPASS] = {"bypass", "D", "bypass", "remove it, joining its input to its readers"},
    [MT_DO_ADD_OUTPUT] = {"add-output", "O", "output", "make its result an output of the model"},
    [MT_DO_EXTRACT] = {"extract", "X", "extract", "cut out the marks, or all that leads to it"},

    [MT_DO_ASIDES] = {"all-notes", ".", "all notes", "show or hide the notes that sound models get"},

    [MT_DO_NEXT_FIGURE] = {"next-figure", "c", "colour by", "colour by error, peak, headroom or format"},

    [MT_DO_SORT] = {"sort", "s", "sort", "sort by damage, size, peak, name or file order"},
    [MT_DO_FORMATS] = {"formats", "c", "formats", "compare all formats for this weight"},

    [MT_DO_PIN] = {"pin", "Space", "pin", "pin this snapshot, to compare another with it"},
    [MT_DO_COMPARE] = {"compare", "c", "compare", "compare with the pinned one, or with its parent"},

    [MT_DO_NEXT_FORM] = {"next-form", "v", "form", "numbers, heat map, worst elements or channels"},
    [MT_DO_NEXT_SIDE] = {"next-side", "c", "side", "the model, the reference or their difference"},
    [MT_DO_NEXT_SLICE] = {"next-slice", "]", "slice", "the next slice along the other axes"},
    [MT_DO_PREVIOUS_SLICE] = {"previous-slice", "[", "previous", "the previous slice"},
    [MT_DO_AXIS_ACROSS] = {"column-axis", "a", "axis", "another axis for the columns, or the channels"},
    [MT_DO_AXIS_DOWN] = {"row-axis", "r", "rows", "another axis for the rows"},
    [MT_DO_FIRST_COLUMN] = {"first-column", "0", "first", "the first column"},
    [MT_DO_LAST_COLUMN] = {"last-column", "$", "last", "the last column"},
    [MT_DO_ELEMENT] = {"element", "i", "index", "go to an element by its index"},
    [MT_DO_NEXT_TENSOR] = {"next-tensor", ";", "other", "the node's next result, weight or input"},
    [MT_DO_SAVE] = {"save", "s", "save", "save what is shown as .npy"},
};

const mt_key_section mt_key_sections[] = {
    {"Keys that never change", MT_KEYS_ANYWHERE, MT_DO_PROMPT, MT_DO_REDO, true},
    {"In a preview", MT_KEYS_PREVIEW, MT_DO_TAKE, MT_DO_APPLY, true},
    {"More in a preview", MT_KEYS_PREVIEW, MT_DO_NEXT_SITE, MT_DO_LIST_SITES, false},
    {"Moving", MT_KEYS_ANYWHERE, MT_DO_CHOOSE, MT_DO_DETAIL_UP, false},
    {"Views", MT_KEYS_ANYWHERE, MT_DO_GRAPH, MT_DO_PREVIOUS_VIEW, false},
    {"Working", MT_KEYS_ANYWHERE, MT_DO_MENU, MT_DO_SUSPEND, false},
    {"In the graph", MT_KEYS_GRAPH, MT_DO_PRODUCER, MT_DO_MARK_ALL, false},
    {"Editing the selected node", MT_KEYS_GRAPH, MT_DO_SET_PRECISION, MT_DO_EXTRACT, false},
    {"In the findings", MT_KEYS_FINDINGS, MT_DO_ASIDES, MT_DO_ASIDES, false},
    {"In the layers", MT_KEYS_LAYERS, MT_DO_NEXT_FIGURE, MT_DO_NEXT_FIGURE, false},
    {"In the weights", MT_KEYS_WEIGHTS, MT_DO_SORT, MT_DO_FORMATS, false},
    {"In the history", MT_KEYS_HISTORY, MT_DO_PIN, MT_DO_COMPARE, false},
    {"In a tensor", MT_KEYS_TENSOR, MT_DO_NEXT_FORM, MT_DO_SAVE, false},
    {0},
};

const mt_action_info mt_prompt_keys[] = {
    {.keys = "Tab", .help = "complete; again for the next candidate"},
    {.keys = "Up Down", .help = "recall lines, from earlier runs too"},
    {.keys = "Ctrl-R", .help = "search those lines"},
    {.keys = "Ctrl-W Ctrl-U", .help = "delete a word, or the line; Emacs keys work"},
    {.keys = "Esc Ctrl-C", .help = "cancel"},
    {0},
};

static const struct {
    const char *name;
    mt_key key;
} named_keys[] = {
    {"Space", ' '},
    {"Tab", MT_KEY_TAB},
    {"Shift-Tab", MT_KEY_BACK_TAB},
    {"Enter", MT_KEY_ENTER},
    {"Esc", MT_KEY_ESC},
    {"Backspace", MT_KEY_BACKSPACE},
    {"Delete", MT_KEY_DELETE},
    {"Up", MT_KEY_UP},
    {"Down", MT_KEY_DOWN},
    {"Left", MT_KEY_LEFT},
    {"Right", MT_KEY_RIGHT},
    {"Home", MT_KEY_HOME},
    {"End", MT_KEY_END},
    {"PageUp", MT_KEY_PAGE_UP},
    {"PageDown", MT_KEY_PAGE_DOWN},
};

/* "x", "Ctrl-R", "Enter", "F5". MT_KEY_NONE for a name that is no key's. */
static mt_key parse_key(const char *name)
{
    uint32_t code = 0;
    size_t length = *name ? mt_utf8_decode(name, &code) : 0;
    if (length && !name[length])
        return code;
    for (size_t i = 0; i < MT_COUNT(named_keys); i++)
        if (strcasecmp(name, named_keys[i].name) == 0)
            return named_keys[i].key;
    if (strncasecmp(name, "Ctrl-", 5) == 0 && isalpha((unsigned char)name[5]) && !name[6])
        return MT_CTRL(name[5]);
    if (toupper((unsigned char)name[0]) == 'F') {
        char *end;
        long number = strtol(name + 1, &end, 10);
        if (!*end && number >= 1 && number <= 12)
            return MT_KEY_F1 + (mt_key)number - 1;
    }
    return MT_KEY_NONE;
}

mt_short_text mt_key_name(mt_key key)
{
    mt_short_text text = {{0}};
    for (size_t i = 0; i < MT_COUNT(named_keys); i++)
        if (named_keys[i].key == key) {
            snprintf(text.chars, sizeof text.chars, "%s", named_keys[i].name);
            return text;
        }
    if (key >= MT_KEY_F1)
        snprintf(text.chars, sizeof text.chars, "F%u", key - MT_KEY_F1 + 1);
    else if (key >= ' ' && key < MT_KEY_UP)
        mt_utf8_encode(key, text.chars);
    else if (key && key < ' ')
        snprintf(text.chars, sizeof text.chars, "Ctrl-%c", (char)(key + '@'));
    return text;
}

mt_keymap mt_keymap_default(mt_arena *arena)
{
    mt_keymap keymap = {.arena = arena};
    for (const mt_key_section *section = mt_key_sections; section->title; section++)
        for (mt_action action = section->first; action <= section->last; action++) {
            char *rest = NULL, *names = mt_arena_strdup(arena, mt_actions[action].keys);
            for (char *name = strtok_r(names, " ", &rest); name; name = strtok_r(NULL, " ", &rest))
                MT_PUSH(arena, keymap.bindings,
                        (mt_binding){parse_key(name), section->context, action, NULL, section->fixed});
        }
    return keymap;
}

static mt_status find_action(const char *name, mt_binding *binding, mt_error *err)
{
    mt_suggestion suggestion = {.typed = name};
    for (const mt_key_section *section = mt_key_sections; section->title; section++)
        for (mt_action action = section->first; action <= section->last; action++) {
            if (strcmp(name, mt_actions[action].name) == 0) {
                binding->action = action;
                binding->context = section->context;
                return MT_OK;
            }
            mt_suggestion_offer(&suggestion, mt_actions[action].name);
        }
    return mt_fail(err, MT_ERR_USAGE, "no action is called '%s'%s", name, mt_suggestion_text(&suggestion));
}

/* A key bound for everywhere gives up its other meanings, which would hide the new one. */
static bool replaces(const mt_binding *new, const mt_binding *old)
{
    return new->key == old->key && !old->fixed &&
           (new->context == old->context || new->context == MT_KEYS_ANYWHERE);
}

mt_status mt_keymap_bind(mt_keymap *keymap, const char *key_name, const char *meaning, mt_error *err)
{
    mt_binding binding = {.key = parse_key(key_name), .action = MT_ACTION_COUNT};
    if (!binding.key)
        return mt_fail(err, MT_ERR_USAGE, "'%s' is not a key; keys look like x, Ctrl-X, Space, PageUp or F5",
                       key_name);
    bool unbind = strcmp(meaning, "none") == 0;
    if (meaning[0] == ':')
        binding.command = mt_arena_strdup(keymap->arena, meaning + 1);
    else if (!unbind)
        MT_TRY(find_action(meaning, &binding, err));

    const mt_binding *now = mt_keymap_find(keymap, binding.key, 1u << binding.context);
    if (now && now->fixed)
        return mt_fail(err, MT_ERR_USAGE, "%s always means '%s'", key_name, mt_actions[now->action].name);

    MT_PUSH(keymap->arena, keymap->bindings, binding);
    mt_binding *items = keymap->bindings.items;
    size_t kept = 0;
    for (size_t i = 0; i + 1 < keymap->bindings.count; i++)
        if (!replaces(&binding, &items[i]))
            items[kept++] = items[i];
    if (!unbind) { /* first, so that hints name the user's choice */
        memmove(items + 1, items, kept++ * sizeof *items);
        items[0] = binding;
    }
    keymap->bindings.count = kept;
    return MT_OK;
}

const mt_binding *mt_keymap_find(const mt_keymap *keymap, mt_key key, unsigned contexts)
{
    const mt_binding *best = NULL;
    contexts |= 1u << MT_KEYS_ANYWHERE;
    for (size_t i = 0; i < keymap->bindings.count; i++) {
        const mt_binding *binding = &keymap->bindings.items[i];
        if (binding->key == key && (contexts >> binding->context & 1) &&
            (!best || binding->context > best->context))
            best = binding;
    }
    return best;
}

mt_key mt_keymap_key(const mt_keymap *keymap, mt_action action)
{
    for (size_t i = 0; i < keymap->bindings.count; i++)
        if (keymap->bindings.items[i].action == action)
            return keymap->bindings.items[i].key;
    return MT_KEY_NONE;
}

const char *mt_keymap_keys(mt_arena *arena, const mt_keymap *keymap, mt_action action)
{
    mt_text text = {.arena = arena};
    for (size_t i = 0; i < keymap->bindings.count; i++)
        if (keymap->bindings.items[i].action == action)
            mt_text_printf(&text, "%s%s", text.length ? " " : "",
                           mt_key_name(keymap->bindings.items[i].key).chars);
    return mt_text_string(&text);
}
