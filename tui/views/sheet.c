#include "tui/views/sheet.h"

#include "tui/views/actions.h"
#include "tui/views/terminal.h"
#include "tui/views/widgets.h"

#include <math.h>
#include <stdio.h>

enum { NARROWEST_NAME = 8, WIDEST_NAME = 70, KEYS_A_TURN = 20000 };

mt_short_text mt_whole_cell(double number)
{
    mt_short_text text = {"-"};
    if (!isnan(number))
        snprintf(text.chars, sizeof text.chars, "%.0f", number);
    return text;
}

mt_short_text mt_bytes_cell(double bytes)
{
    return bytes >= 0 ? mt_bytes_text((uint64_t)bytes) : (mt_short_text){"-"};
}

mt_short_text mt_share_cell(double share)
{
    return share > 0 ? mt_percent_text(share) : (mt_short_text){"-"};
}

static size_t column_count(mt_sheet sheet)
{
    size_t count = 0;
    while (sheet.columns[count].head)
        count++;
    return count;
}

static bool is_sorted(mt_sheet sheet)
{
    return sheet.sorting->column && sheet.sorting->column <= column_count(sheet);
}

static void read_more_keys(mt_app *app, mt_sheet sheet)
{
    mt_sorting *sorting = sheet.sorting;
    const mt_column *column = &sheet.columns[sorting->column - 1];
    for (size_t end = sorting->filled + KEYS_A_TURN;
         sorting->filled < end && sorting->filled < sheet.count;) {
        mt_cell cell = sheet.cell(app, sorting->filled, sorting->column - 1);
        /* Copies lie together, which makes comparing them several times faster. */
        const char *text = !column->show && cell.text ? mt_arena_strdup(&sorting->arena, cell.text) : NULL;
        sorting->keys[sorting->filled++] = (mt_sort_key){column->rises ? -cell.number : cell.number, text};
    }
}

static bool has_all_keys(mt_app *app, mt_sheet sheet)
{
    mt_sorting *sorting = sheet.sorting;
    if (!sorting->keys || sorting->count != sheet.count || sorting->edition != sheet.edition) {
        mt_sorting_begin(sorting, sheet.count);
        sorting->edition = sheet.edition;
        if (sheet.count <= KEYS_A_TURN)
            read_more_keys(app, sheet);
    }
    return sorting->filled == sheet.count;
}

bool mt_sheet_read_on(mt_app *app, mt_sheet sheet)
{
    if (!is_sorted(sheet) || has_all_keys(app, sheet))
        return false;
    read_more_keys(app, sheet);
    mt_terminal_wake();
    return true;
}

size_t mt_sheet_item(mt_app *app, mt_sheet sheet, size_t row)
{
    if (!is_sorted(sheet))
        return sheet.sorting->reversed && row < sheet.count ? sheet.count - 1 - row : row;
    return has_all_keys(app, sheet) ? mt_sorting_item(sheet.sorting, row) : row;
}

size_t mt_sheet_selected(mt_app *app, mt_sheet sheet)
{
    return mt_sheet_item(app, sheet, app->lists[app->view].cursor);
}

const char *mt_sheet_name(mt_app *app, mt_sheet sheet, size_t row)
{
    size_t column = 0;
    while (sheet.columns[column].width)
        column++;
    return sheet.cell(app, mt_sheet_item(app, sheet, row), column).text;
}

static bool rises(mt_sheet sheet, const mt_column *column)
{
    return (column->rises || !column->show) != sheet.sorting->reversed;
}

static void put_cell(mt_pen *pen, const mt_column *column, int name_width, mt_style style, const char *text)
{
    (column->show ? mt_put_right : mt_put_left)(pen, column->width ? column->width : name_width, style, text);
}

static void put_heads(mt_app *app, mt_pen pen, mt_sheet sheet, int name_width)
{
    pen.x++;
    for (const mt_column *column = sheet.columns; column->head; column++) {
        bool sorts = (size_t)(column - sheet.columns) + 1 == sheet.sorting->column;
        const char *arrow = !sorts || !*column->head ? "" : rises(sheet, column) ? "↑" : "↓";
        put_cell(&pen, column, name_width, (sorts ? MT_ACCENT : MT_DIM) | MT_UNDERLINED,
                 mt_arena_printf(&app->frame, "%s%s", column->head, arrow));
    }
}

void mt_sheet_title(mt_box *box, mt_sheet sheet, const char *title)
{
    mt_pen pen = mt_box_rule(box);
    if (!is_sorted(sheet)) {
        mt_putf(&pen, MT_BOLD, " %s ", title);
        return;
    }
    const mt_column *column = &sheet.columns[sheet.sorting->column - 1];
    mt_pen start = pen;
    start.end -= mt_text_width(column->head) + mt_text_width(" by ↑ ");
    mt_putf(&start, MT_BOLD, " %s", title);
    pen.x = start.x;
    mt_putf(&pen, MT_ACCENT, " by %s%s ", column->head, rises(sheet, column) ? "↑" : "↓");
}

void mt_sheet_draw(mt_app *app, mt_box box, mt_sheet sheet)
{
    int name_width = box.width - 1;
    size_t named = SIZE_MAX, columns = column_count(sheet);
    for (size_t i = 0; i < columns; i++) {
        name_width -= sheet.columns[i].width + 1;
        named = sheet.columns[i].width ? named : i;
    }
    name_width = mt_clamp(name_width, NARROWEST_NAME, named + 1 == columns ? box.width : WIDEST_NAME);
    put_heads(app, mt_pen_at(mt_box_take_top(&box, 1), 0), sheet, name_width);

    mt_sheet_read_on(app, sheet);
    size_t rows = (size_t)mt_list_fit(app, box, sheet.count), top = app->lists[app->view].top;
    const char **names = MT_NEW_ARRAY(&app->frame, const char *, rows + 1);
    for (size_t line = 0; line < rows && named < columns; line++)
        names[line] = sheet.cell(app, mt_sheet_item(app, sheet, top + line), named).text;
    for (size_t line = 0; line < rows; line++) {
        mt_pen pen = mt_list_pen(app, (int)line);
        for (size_t i = 0; i < columns; i++) {
            mt_cell cell = sheet.cell(app, mt_sheet_item(app, sheet, top + line), i);
            put_cell(&pen, &sheet.columns[i], name_width, cell.style,
                     i == named  ? mt_shorten(&app->frame, cell.text, names, rows, name_width)
                     : cell.text ? cell.text
                                 : sheet.columns[i].show(cell.number).chars);
        }
    }
}

bool mt_sheet_act(mt_app *app, mt_sheet sheet, mt_action action)
{
    if (action != MT_DO_SORT_RIGHT && action != MT_DO_SORT_LEFT && action != MT_DO_REVERSE)
        return false;
    mt_sorting *sorting = sheet.sorting;
    size_t orders = column_count(sheet) + 1;
    mt_sorting_forget(sorting);
    sorting->reversed = action == MT_DO_REVERSE && !sorting->reversed;
    for (bool moves = action != MT_DO_REVERSE; moves;
         moves = sorting->column && !*sheet.columns[sorting->column - 1].head)
        sorting->column = (sorting->column + (action == MT_DO_SORT_RIGHT ? 1 : orders - 1)) % orders;
    mt_app_select(app, 0);
    if (!sorting->column)
        mt_app_say(app, MT_DIM, "In the usual order%s.", sorting->reversed ? ", reversed" : "");
    return true;
}

void mt_sheet_forget(void *sorting)
{
    mt_sorting_forget(sorting);
}
