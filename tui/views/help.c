/* `?`: the keys as they are bound now, what the signs mean, and the commands. */
#include "tui/views/screen.h"
#include "tui/views/widgets.h"

enum { KEYS_WIDTH = 17, TWO_COLUMNS_FROM = 140 };

static const mt_action_info signs[] = {
    {.keys = "● ○", .help = "a node; one that no lane leads to"},
    {.keys = "◇ ◆", .help = "an input, an output"},
    {.keys = "■ ▸", .help = "a fold, a body"},
    {.keys = "↑ ↓", .help = "an input, or a reader, too far away for a lane"},
    {.keys = "✗ ▲ ·", .help = "an error, a warning, a note"},
    {.keys = "+ - ~", .help = "in a preview: added, removed, changed"},
    {.keys = "*", .help = "marked; after the file's name, not exported"},
    {0},
};

static void put_entry(mt_page *page, const char *keys, const char *help)
{
    mt_pen *pen = mt_page_line(page);
    pen->x++;
    mt_putf(pen, MT_ACCENT | MT_BOLD, "%s ", keys);
    pen->x = pen->x > page->box.x + KEYS_WIDTH ? pen->x : page->box.x + KEYS_WIDTH;
    mt_page_wrap(page, MT_PLAIN, KEYS_WIDTH, help);
}

static void put_entries(mt_page *page, const char *title, const mt_action_info *entries)
{
    mt_page_heading(page, title);
    for (; entries->keys; entries++)
        put_entry(page, entries->keys, entries->help);
}

static void put_section(mt_app *app, mt_page *page, const mt_key_section *section)
{
    mt_page_heading(page, section->title);
    for (mt_action action = section->first; action <= section->last; action++) {
        const char *keys = mt_keymap_keys(&app->frame, &app->keymap, action);
        if (*keys)
            put_entry(page, keys, mt_actions[action].help);
    }
}

static void put_own_keys(mt_app *app, mt_page *page)
{
    bool first = true;
    for (size_t i = 0; i < app->keymap.bindings.count; i++) {
        const mt_binding *binding = &app->keymap.bindings.items[i];
        if (!binding->command)
            continue;
        if (first)
            mt_page_heading(page, "Your own keys");
        first = false;
        put_entry(page, mt_key_name(binding->key).chars,
                  mt_arena_printf(&app->frame, ":%s", binding->command));
    }
}

static void put_commands(mt_app *app, mt_page *page, const mt_command_group *group)
{
    mt_page_heading(page, mt_arena_printf(&app->frame, "Commands: %s", group->title));
    for (const mt_command *const *command = group->commands; *command; command++)
        put_entry(page, mt_arena_printf(&app->frame, ":%s", (*command)->name), (*command)->summary);
}

/* The shorter column; or with one column, that. */
static mt_page *next_column(mt_page *columns, bool two)
{
    return &columns[two && columns[1].line < columns[0].line];
}

static void draw(mt_app *app, mt_box box)
{
    mt_page page = mt_view_page(app, box, "Help"), columns[] = {page, page};
    bool two = box.width >= TWO_COLUMNS_FROM;
    if (two) {
        columns[0].box.width = columns[1].box.width = page.box.width / 2 - 1;
        columns[1].box.x += page.box.width / 2 + 1;
    }
    const mt_key_section *section = mt_key_sections;
    for (; section->fixed; section++)
        put_section(app, columns, section);
    put_entries(columns, "At the prompt", mt_prompt_keys);
    for (; section->title; section++)
        put_section(app, next_column(columns, two), section);
    put_own_keys(app, next_column(columns, two));

    put_entries(next_column(columns, two), "Signs", signs);
    for (const mt_command_group *const *group = mt_command_groups; *group; group++)
        put_commands(app, next_column(columns, two), *group);
    put_commands(app, next_column(columns, two), &mt_screen_commands);
    page.line = columns[0].line > columns[1].line ? columns[0].line : columns[1].line;
    mt_view_page_end(app, &page);
}

const mt_view mt_help_view = {
    .title = "Help",
    .hints = {MT_DO_CLOSE, MT_DO_DOWN, MT_DO_UP, MT_DO_PAGE_DOWN, MT_DO_PROMPT, MT_DO_HELP},
    .draw = draw,
};
