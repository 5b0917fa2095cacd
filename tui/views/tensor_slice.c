/* One slice of a tensor: as numbers, of which only those on the screen are read, and as a heat map. */
#include "core/base/progress.h"
#include "tui/views/tensor.h"
#include "tui/views/widgets.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

enum { CELL_WIDTH = 10, CELL_DIGITS = 4, WIDEST_STRETCH = 8 };

static int index_width(const mt_plane *plane)
{
    return (int)strlen(mt_whole_cell((double)(mt_plane_size(plane, MT_DOWN) - 1)).chars);
}

/* ---- Numbers */

/* Scrolls to the cursor, and gives how many rows or columns to draw. */
static int fit(mt_tensor_state *state, int way, int room)
{
    uint64_t size = mt_plane_size(&state->plane, way), index = mt_plane_index(&state->plane, way);
    uint64_t shown = room < 1                ? 1
                     : (uint64_t)room < size ? (uint64_t)room
                                             : size,
             *corner = &state->corner[way];
    if (index + 1 < *corner || index > *corner + shown) /* after a jump, show both sides */
        *corner = index > shown / 2 ? index - shown / 2 : 0;
    else if (index < *corner || index == *corner + shown)
        *corner = index < *corner ? index : *corner + 1;
    if (*corner + shown > size)
        *corner = size - shown;
    return (int)shown;
}

/* By the difference, beside the root mean square of the reference. */
static mt_style style_of(const mt_open_tensor *open, uint64_t element, double number)
{
    const mt_tensor *difference = open->numbers.sides.of[MT_SIDE_DIFFERENCE];
    double usual = sqrt(open->survey.all.squared_size / (double)open->survey.done);
    double gap = difference ? fabs(mt_tensor_at(difference, element)) : 0;
    if (!isfinite(number) || !isfinite(gap))
        return MT_BAD | MT_BOLD;
    mt_style style = gap > 0 ? mt_error_style(gap / usual) : MT_GOOD;
    return style != MT_GOOD ? style : number == 0 ? MT_DIM : MT_PLAIN;
}

void mt_tensor_draw_numbers(mt_app *app, mt_box box)
{
    mt_tensor_state *state = mt_tensor_state_of(app);
    const mt_plane *plane = &state->plane;
    const mt_tensor *tensor = state->open->numbers.sides.of[state->side];
    int margin = index_width(plane), digits = mt_dtype_is_float(tensor->dtype) ? CELL_DIGITS : CELL_WIDTH - 1;
    mt_pen heads = mt_pen_at(mt_box_take_top(&box, 1), 0);
    int rows = fit(state, MT_DOWN, box.height),
        columns = fit(state, MT_ACROSS, (box.width - margin - 1) / (CELL_WIDTH + 1));
    app->lists[MT_VIEW_TENSOR].box = box;
    heads.x += margin + 2;
    for (uint64_t column = state->corner[MT_ACROSS]; column < state->corner[MT_ACROSS] + (uint64_t)columns;
         column++)
        mt_put_right(&heads, CELL_WIDTH,
                     column == mt_plane_index(plane, MT_ACROSS) ? MT_ACCENT | MT_BOLD : MT_DIM,
                     mt_whole_cell((double)column).chars);
    for (int line = 0; line < rows; line++) {
        uint64_t row = state->corner[MT_DOWN] + (uint64_t)line;
        bool is_selected = row == mt_plane_index(plane, MT_DOWN);
        mt_pen pen = mt_pen_at(box, line);
        mt_put(&pen, MT_ACCENT | MT_BOLD, is_selected ? "›" : " ");
        mt_put_right(&pen, margin, is_selected ? MT_ACCENT | MT_BOLD : MT_DIM,
                     mt_whole_cell((double)row).chars);
        for (int i = 0; i < columns; i++) {
            uint64_t element = mt_plane_element(plane, row, state->corner[MT_ACROSS] + (uint64_t)i);
            double number = mt_tensor_at(tensor, element);
            pen.selected = element == plane->at;
            mt_put_right(&pen, CELL_WIDTH,
                         style_of(state->open, element, number) | (pen.selected ? MT_UNDERLINED : 0),
                         mt_digits_text(number, digits).chars);
        }
    }
}

/* ---- The map. A line has two dots, where the terminal can shade them; a cell may take several. */

static uint64_t cursor_cell(const mt_tensor_state *state, int way)
{
    return mt_heat_cell(&state->heat, way, mt_plane_index(&state->plane, way));
}

/* To the largest element of the cell, once that has been read. */
void mt_tensor_move_on_map(mt_tensor_state *state, int way, int64_t cells)
{
    const mt_heat *heat = &state->heat;
    if (!heat->largest)
        return;
    uint64_t cell[] = {cursor_cell(state, MT_DOWN), cursor_cell(state, MT_ACROSS)}, first[2];
    int64_t to = (int64_t)cell[way] + cells;
    cell[way] = to < 0 ? 0 : (uint64_t)to < heat->cells[way] ? (uint64_t)to : heat->cells[way] - 1;
    for (int i = MT_DOWN; i <= MT_ACROSS; i++)
        first[i] = (cell[i] * mt_plane_size(&state->plane, i) + heat->cells[i] - 1) / heat->cells[i];
    mt_extreme largest = heat->largest[cell[MT_DOWN] * heat->cells[MT_ACROSS] + cell[MT_ACROSS]];
    state->plane.at = largest.size > 0 ? largest.element
                                       : mt_plane_element(&state->plane, first[MT_DOWN], first[MT_ACROSS]);
}

static int shade_at(const mt_tensor_state *state, mt_heat_scale scale, uint64_t row, uint64_t column)
{
    const mt_heat *heat = &state->heat;
    if (row >= heat->cells[MT_DOWN])
        return MT_SHADE_NONE;
    double size = heat->largest[row * heat->cells[MT_ACROSS] + column].size;
    return isinf(size) ? MT_SHADE_WILD : mt_heat_shade(scale, size, MT_SHADES);
}

static void put_legend(mt_pen pen, const mt_heat *heat, mt_heat_scale scale)
{
    if (scale.high > 0) {
        mt_putf(&pen, MT_DIM, "%s ", mt_brief_text(scale.low).chars);
        for (int shade = 1; shade < MT_SHADES; shade++)
            mt_put_shades(&pen, shade, shade);
        mt_putf(&pen, MT_DIM, " %s  ", mt_brief_text(scale.high).chars);
    }
    mt_put_shades(&pen, MT_SHADE_WILD, MT_SHADE_WILD);
    mt_put(&pen, MT_DIM, " inf, NaN  ");
    uint64_t down = (mt_plane_size(&heat->plane, MT_DOWN) - 1) / heat->cells[MT_DOWN] + 1;
    uint64_t across = (mt_plane_size(&heat->plane, MT_ACROSS) - 1) / heat->cells[MT_ACROSS] + 1;
    if (heat->done < heat->total)
        mt_putf(&pen, MT_RISKY, "reading, %.0f%%", floor(100 * (double)heat->done / (double)heat->total));
    else if (down * across > 1)
        mt_putf(&pen, MT_DIM, "the largest magnitude of up to %" PRIu64 "x%" PRIu64, down, across);
    else
        mt_put(&pen, MT_DIM, "magnitudes");
}

void mt_tensor_draw_map(mt_app *app, mt_box box, double deadline)
{
    mt_tensor_state *state = mt_tensor_state_of(app);
    mt_heat *heat = &state->heat;
    int margin = index_width(&state->plane), dots = mt_canvas_has_shades() ? 2 : 1;
    mt_pen marks = mt_pen_at(mt_box_take_bottom(&box, 2), 0);
    uint64_t height = (uint64_t)mt_clamp(box.height * dots, 1, INT16_MAX),
             width = (uint64_t)mt_clamp(box.width - margin - 3, 1, INT16_MAX);
    app->lists[MT_VIEW_TENSOR].box = box;
    mt_heat_aim(heat, state->open->numbers.sides.of[state->side], state->plane, height, width);
    while (mt_heat_step(heat) && mt_seconds() < deadline) {
    }
    uint64_t tall = (uint64_t)mt_clamp((int)(height / heat->cells[MT_DOWN]), 1, WIDEST_STRETCH / 2 * dots);
    uint64_t wide = (uint64_t)mt_clamp((int)(width / heat->cells[MT_ACROSS]), 1, WIDEST_STRETCH);
    mt_heat_scale scale = mt_heat_scale_of(heat);
    /* The cursor is one dot, so that a stretched cell keeps its colour. */
    uint64_t cursor_y = cursor_cell(state, MT_DOWN) * tall + (tall - 1) / 2,
             cursor_x = cursor_cell(state, MT_ACROSS) * wide + wide / 2;
    int line = 0;
    for (uint64_t dot = 0; dot < heat->cells[MT_DOWN] * tall; dot += (uint64_t)dots, line++) {
        uint64_t last_dot = dot + (uint64_t)dots - 1, upper = dot / tall, lower = last_dot / tall;
        bool is_selected = cursor_y == dot || cursor_y == last_dot;
        uint64_t row =
            (upper * mt_plane_size(&state->plane, MT_DOWN) + heat->cells[MT_DOWN] - 1) / heat->cells[MT_DOWN];
        mt_pen pen = mt_pen_at(box, line);
        mt_put(&pen, MT_ACCENT | MT_BOLD, is_selected ? "›" : " ");
        mt_put_right(&pen, margin, MT_DIM,
                     dot % tall < (uint64_t)dots ? mt_whole_cell((double)row).chars : "");
        for (uint64_t x = 0; x < heat->cells[MT_ACROSS] * wide; x++)
            mt_put_shades(&pen,
                          x == cursor_x && dot == cursor_y ? MT_SHADE_CURSOR
                                                           : shade_at(state, scale, upper, x / wide),
                          x == cursor_x && last_dot == cursor_y ? MT_SHADE_CURSOR
                                                                : shade_at(state, scale, lower, x / wide));
    }
    marks.y -= marks.y > box.y + line ? marks.y - (box.y + line) : 0;
    marks.x += margin + 2;
    put_legend((mt_pen){marks.y + 1, marks.x, marks.end}, heat, scale);
    marks.x += (int)cursor_x;
    mt_put(&marks, MT_ACCENT | MT_BOLD, "↑");
    const char *column = mt_arena_printf(&app->frame, " %" PRIu64, mt_plane_index(&state->plane, MT_ACROSS));
    mt_put(&marks, MT_DIM, (int)strlen(column) <= mt_pen_room(&marks) ? column : "");
}
