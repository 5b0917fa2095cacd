#include "tui/views/model/weight_ranking.h"

#include "core/analysis/quant_data.h"
#include "core/base/progress.h"
#include "passes/hazards/mask_weights.h"
#include "tui/views/model/quantisers.h"

#include <stdlib.h>

mt_dtype mt_weight_trial_dtype(mt_dtype dtype, mt_dtype target)
{
    return target ? target : mt_dtype_row(dtype)->bits > 16 ? MT_F16 : dtype;
}

/* Turns the progress of each scan into that of all. */
typedef struct {
    mt_observer outer;
    mt_cleanup cleanup;
    uint64_t before, current, total; /* bytes */
} whole_progress;

static bool report_whole(void *context, const char *activity, uint64_t done, uint64_t total)
{
    whole_progress *whole = context;
    uint64_t part = total ? (uint64_t)((double)whole->current * (double)done / (double)total) : 0;
    return !whole->outer.update ||
           whole->outer.update(whole->outer.context, activity, whole->before + part, whole->total);
}

static void restore_observer(void *context)
{
    mt_observe(((whole_progress *)context)->outer);
}

/* The numbers that a value's stored codes stand for; NULL if it holds none, or they cannot be read. */
static const mt_tensor *decoded(mt_arena *arena, const mt_graph *graph, const mt_value *value,
                                mt_quant *quant)
{
    mt_quant_data data;
    bool is_coded = mt_quant_of_codes(graph, value, quant) && !mt_quant_read(arena, graph, quant, &data);
    return is_coded && mt_tensor_has_stats(data.numbers) && data.numbers->count ? data.numbers : NULL;
}

static void scan_row(mt_arena *arena, const mt_graph *graph, const mt_flow *flow, mt_weight_row *row,
                     mt_dtype target)
{
    const mt_tensor *tensor = row->value->tensor;
    mt_quant quant;
    bool is_coded = !mt_tensor_has_stats(tensor);
    tensor = is_coded ? decoded(arena, graph, row->value, &quant) : tensor;
    mt_stats stats;
    mt_tensor_stats(tensor, &stats);
    if (is_coded) {
        row->format = mt_quant_label(arena, &quant, MT_WEIGHT_FORMAT_WIDTH);
        row->decoded = mt_arena_copy(arena, &stats, 1, sizeof stats);
    }
    row->elements = tensor->count;
    mt_range range = mt_stats_range(&stats);
    row->is_mask = !is_coded && mt_is_mask_weight(flow, row->value, &range);
    row->nonfinite = stats.nan + stats.inf;
    row->min = stats.min;
    row->max = stats.max;
    row->peak = mt_stats_peak(&stats);
    row->loss = mt_tensor_loss(tensor, mt_weight_trial_dtype(tensor->dtype, target));
}

static int falling(double left, double right, int tie)
{
    return left < right ? 1 : left > right ? -1 : tie;
}

static double damage(const mt_weight_row *row)
{
    return row->is_mask ? -1 : mt_damage(row->elements, row->nonfinite, row->loss);
}

static int by_damage(const void *a, const void *b)
{
    const mt_weight_row *left = a, *right = b;
    return falling(damage(left), damage(right),
                   falling(left->peak, right->peak, left->value->id > right->value->id ? 1 : -1));
}

mt_weight_table *mt_weight_table_make(const mt_graph *graph, mt_dtype target)
{
    mt_scratch scratch;
    mt_arena *arena = mt_scratch_open(&scratch);
    mt_weight_table *table = MT_NEW(arena, mt_weight_table);
    whole_progress whole = {0};
    mt_quant quant;
    MT_EACH_VALUE (value, graph)
        if (value->tensor && value->tensor->count &&
            (mt_tensor_has_stats(value->tensor) || decoded(arena, graph, value, &quant))) {
            MT_PUSH(arena, table->rows, (mt_weight_row){value, mt_tensor_bytes(value->tensor)});
            whole.total += mt_tensor_bytes(value->tensor);
        }
    const mt_flow *flow = mt_flow_of(arena, graph);
    whole.outer = mt_observe((mt_observer){report_whole, &whole});
    mt_cleanup_push(&whole.cleanup, restore_observer, &whole);
    for (size_t i = 0; i < table->rows.count; i++) {
        whole.before += whole.current;
        whole.current = table->rows.items[i].bytes;
        mt_progress("Scanning weights", 0, 1);
        scan_row(arena, graph, flow, &table->rows.items[i], target);
    }
    mt_cleanup_pop(&whole.cleanup, true);
    if (table->rows.count)
        qsort(table->rows.items, table->rows.count, sizeof(mt_weight_row), by_damage);
    table->arena = mt_scratch_keep(&scratch);
    return table;
}

void mt_weight_table_free(mt_weight_table *table)
{
    mt_arena arena = table ? table->arena : (mt_arena){0};
    mt_arena_free(&arena);
}
