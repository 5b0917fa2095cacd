#include "tui/views/model/sorting.h"

#include <assert.h>
#include <math.h>

void mt_sorting_forget(mt_sorting *sorting)
{
    mt_arena_free(&sorting->arena);
    *sorting = (mt_sorting){.column = sorting->column, .reversed = sorting->reversed};
}

mt_sort_key *mt_sorting_begin(mt_sorting *sorting, size_t count)
{
    mt_sorting_forget(sorting);
    sorting->items = MT_NEW_ARRAY(&sorting->arena, uint32_t, count);
    sorting->settled = MT_NEW_ARRAY(&sorting->arena, bool, count);
    sorting->keys = MT_NEW_ARRAY(&sorting->arena, mt_sort_key, count);
    sorting->count = count;
    for (size_t i = 0; i < count; i++)
        sorting->items[i] = (uint32_t)i;
    return sorting->keys;
}

static size_t digits_at(const char *text)
{
    size_t count = 0;
    while (text[count] >= '0' && text[count] <= '9')
        count++;
    return count;
}

/* "layer.2" is before "layer.10". */
static int compare_texts(const char *a, const char *b)
{
    size_t at = 0;
    while (a[at] && a[at] == b[at])
        at++;
    size_t left = digits_at(a + at), right = digits_at(b + at);
    if (left != right && ((left && right) || (at && digits_at(a + at - 1))))
        return left < right ? -1 : 1;
    return (unsigned char)a[at] - (unsigned char)b[at];
}

static bool comes_before(const mt_sorting *sorting, uint32_t a, uint32_t b)
{
    mt_sort_key left = sorting->keys[a], right = sorting->keys[b];
    if (!isnan(left.number) != !isnan(right.number))
        return !isnan(left.number);
    int order = left.text && right.text ? compare_texts(left.text, right.text)
                                        : (left.number < right.number) - (left.number > right.number);
    return order ? (order < 0) != sorting->reversed : a < b;
}

static void swap(uint32_t *items, size_t a, size_t b)
{
    uint32_t item = items[a];
    items[a] = items[b];
    items[b] = item;
}

/* Settles one of the rows from `first` to before `end`: the nearest to `row` of a few, so that most of the
 * others fall on its far side. */
static size_t partition(mt_sorting *sorting, size_t first, size_t end, size_t row)
{
    enum { FEW = 15, MANY = 1000 };
    uint32_t *items = sorting->items;
    size_t length = end - first, tried = length > MANY ? FEW : 1;
    assert(length > 0);
    for (size_t i = 0; i < tried && i < length; i++) {
        swap(items, first + i,
             first + i + (size_t)((end + i) * UINT64_C(0x9e3779b97f4a7c15) >> 32) % (length - i));
        for (size_t k = first + i; k > first && comes_before(sorting, items[k], items[k - 1]); k--)
            swap(items, k, k - 1);
    }
    swap(items, first + (row - first) * tried / length, end - 1);
    size_t place = first;
    for (size_t i = first; i + 1 < end; i++)
        if (comes_before(sorting, items[i], items[end - 1]))
            swap(items, i, place++);
    swap(items, place, end - 1);
    sorting->settled[place] = true;
    return place;
}

size_t mt_sorting_item(mt_sorting *sorting, size_t row)
{
    if (row >= sorting->count)
        return row;
    size_t first = row, end = row;
    while (!sorting->settled[row] && first && !sorting->settled[first - 1])
        first--;
    while (end < sorting->count && !sorting->settled[end])
        end++;
    while (!sorting->settled[row]) {
        size_t place = partition(sorting, first, end, row);
        if (place < row)
            first = place + 1;
        else
            end = place;
    }
    return sorting->items[row];
}
