#include "tui/views/menu.h"
#include "tui/views/actions.h"
#include "tui/views/offers.h"
#include "tui/views/preview.h"
#include "tui/views/widgets.h"

#include <assert.h>

enum { WIDTH = 46, KIND_WIDTH = 7, LINE_HEIGHT = 3, MOST_OFFERS = 64 };

/* The offers stay as they were when it opened, so that a check that ends meanwhile moves no row. */
typedef struct {
    mt_view_id from;
    const mt_offer *offers[MOST_OFFERS];
    size_t count;
} menu_state;

static menu_state *state_of(const mt_app *app)
{
    return app->states[MT_VIEW_MENU];
}

void mt_menu_open(mt_app *app)
{
    if (mt_preview_is_in_the_way(app))
        return;
    menu_state *menu = state_of(app);
    *menu = (menu_state){.from = app->view};
    mt_selected at = mt_selected_in(app, menu->from, &app->work);
    unsigned facts = mt_selected_facts(&at);
    for (const mt_offer *offer = mt_offers; offer->label; offer++) {
        assert(menu->count < MOST_OFFERS);
        if ((offer->facts & facts) == offer->facts)
            menu->offers[menu->count++] = offer;
    }
    mt_app_show(app, MT_VIEW_MENU);
}

static size_t count(const mt_app *app)
{
    return state_of(app)->count;
}

static const char *label(mt_app *app, size_t row)
{
    return state_of(app)->offers[row]->label;
}

static const char *kind_word(const mt_offer *offer, const mt_selected *at)
{
    if (offer->kind != MT_OF_ROW)
        return offer->kind == MT_OF_MODEL ? "model" : "finding";
    return at->app->display.outline.mark_count ? "marks"
           : at->row.kind == MT_ROW_FOLD       ? "fold"
           : at->row.kind == MT_ROW_OUTPUT     ? "output"
           : at->node                          ? "node"
           : at->value && at->value->tensor    ? "weight"
                                               : "input";
}

static void put_offer(mt_app *app, mt_pen pen, const mt_offer *offer, const char *kind)
{
    mt_key key = offer->key ? mt_keymap_key(&app->keymap, offer->key) : MT_KEY_NONE;
    mt_put_left(&pen, KIND_WIDTH, MT_DIM, kind);
    mt_put(&pen, MT_PLAIN, offer->label);
    mt_put_right(&pen, mt_pen_room(&pen) - 1, MT_ACCENT | MT_BOLD, mt_key_name(key).chars);
}

/* The words for many nodes take too long to be made at each key. */
static void draw_line(mt_app *app, mt_box box, const mt_offer *offer, const mt_selected *at)
{
    bool is_many = offer->kind == MT_OF_ROW && (app->display.outline.mark_count || at->row.count > 1);
    const char *line = offer->start && !is_many ? mt_offer_line(offer, at) : NULL;
    mt_box_rule(&box);
    mt_page page = {.box = {box.y, box.x + 1, box.height, box.width - 2}};
    mt_page_line(&page);
    mt_page_wrap(&page, MT_DIM, 1,
                 offer->start ? mt_printable(&app->frame,
                                             mt_arena_printf(&app->frame, ":%s%s", line ? line : offer->start,
                                                             line ? "" : " …"))
                              : mt_actions[offer->key].help);
}

/* Clears the right of the box, and gives that. */
static mt_box open_box(mt_box box)
{
    int width = mt_clamp(box.width * 36 / 100, WIDTH, 72);
    width = mt_clamp(width, 0, box.width - 1);
    mt_box edge = {box.y, box.x + box.width - width - 1, box.height, width + 1};
    mt_canvas_clear(edge);
    for (int line = 0; line < box.height; line++) {
        mt_pen pen = mt_pen_at(edge, line);
        mt_put(&pen, MT_ACCENT, line ? "│" : "┬");
    }
    return (mt_box){box.y, edge.x + 1, box.height, width};
}

static void draw_view_below(mt_app *app, mt_box box)
{
    app->view = state_of(app)->from;
    mt_views[app->view]->draw(app, box);
    app->view = MT_VIEW_MENU;
}

static void draw(mt_app *app, mt_box box)
{
    const menu_state *menu = state_of(app);
    const mt_list *list = &app->lists[MT_VIEW_MENU];
    draw_view_below(app, box);
    box = open_box(box);
    mt_selected at = mt_selected_in(app, menu->from, &app->frame);
    const char *name = mt_selected_title(&at);
    mt_pen title = mt_box_rule(&box);
    mt_box below = mt_box_take_bottom(&box, LINE_HEIGHT);
    int rows = mt_list_fit(app, box, menu->count);
    size_t more = menu->count - list->top - (size_t)rows;
    mt_putf(&title, MT_BOLD, " %s ",
            name ? mt_shorten(&app->frame, name, NULL, 0, mt_pen_room(&title) - 3) : "Menu");
    for (int line = 0; line < rows; line++) {
        const mt_offer *const *offer = &menu->offers[list->top + (size_t)line];
        put_offer(app, mt_list_pen(app, line), *offer,
                  !line || offer[-1]->kind != offer[0]->kind ? kind_word(*offer, &at) : "");
    }
    draw_line(app, below, menu->offers[list->cursor], &at);
    mt_pen rule = mt_pen_at(below, 0);
    rule.x++;
    if (more)
        mt_putf(&rule, MT_DIM, " ↓ %zu more ", more);
}

static bool stays_open(mt_action action)
{
    return action == MT_DO_DOWN || action == MT_DO_UP || action == MT_DO_SEARCH ||
           (action >= MT_DO_PAGE_DOWN && action <= MT_DO_PREVIOUS_MATCH);
}

/* An offer's own key takes it. Any other closes the menu, and has its usual meaning. */
static bool act(mt_app *app, mt_action action)
{
    if (stays_open(action))
        return false;
    const menu_state *menu = state_of(app);
    const mt_offer *chosen = action == MT_DO_CHOOSE ? menu->offers[app->lists[MT_VIEW_MENU].cursor] : NULL;
    app->view = menu->from;
    for (size_t i = 0; action && i < menu->count; i++)
        if (menu->offers[i]->key == action)
            chosen = menu->offers[i];
    if (chosen)
        mt_offer_take(app, chosen);
    else if (action != MT_DO_MENU && action != MT_DO_CLOSE && action != MT_DO_CANCEL)
        mt_app_act(app, action);
    return true;
}

const mt_view mt_menu_view = {
    .title = "Menu",
    .context = MT_KEYS_GRAPH,
    .choose_hint = "choose",
    .hints = {MT_DO_CHOOSE, MT_DO_DOWN, MT_DO_UP, MT_DO_SEARCH, MT_DO_CANCEL, MT_DO_HELP},
    .state_size = sizeof(menu_state),
    .draw = draw,
    .act = act,
    .count = count,
    .label = label,
};
