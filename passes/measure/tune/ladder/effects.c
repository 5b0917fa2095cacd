/* The harm of each quantiser, from a ranking. */
#include "passes/measure/tune/ladder/ladder.h"

#include <math.h>

enum { MOST_SAMPLES = 2, TRIED_ALONE = 24 };

#define MOST_EFFECT 1e3 /* stands for inf */

static mt_samples worst_samples(mt_arena *arena, const mt_measurement *measurement, mt_samples feeds)
{
    mt_samples worst = {0};
    bool *taken = MT_NEW_ARRAY(arena, bool, measurement->samples);
    while (worst.count < MOST_SAMPLES && worst.count < measurement->samples) {
        size_t next = SIZE_MAX;
        for (size_t i = 0; i < measurement->samples; i++)
            if (!taken[i] && (next == SIZE_MAX || mt_score_is_worse(measurement->by_sample[i].score,
                                                                    measurement->by_sample[next].score)))
                next = i;
        taken[next] = true;
        MT_PUSH(arena, worst, feeds.items[measurement->by_sample[next].index]);
    }
    return worst;
}

static void release_measurement(void *measurement)
{
    mt_measurement_free(measurement);
}

mt_status mt_ladder_rank(mt_ladder *ladder, const mt_graph *original, mt_ranking *out, mt_error *err)
{
    mt_arena *arena = ladder->trials->arena;
    mt_reference baseline = ladder->trials->baseline;
    if (baseline.options.provider) {
        mt_measurement *spelt;
        baseline.options.provider = NULL;
        MT_TRY(mt_reference_measure(&baseline, ladder->lowest->graph, ladder->trials->samples,
                                    "Running with true rounding", &spelt, err));
        mt_arena_own(arena, release_measurement, spelt);
        ladder->lowest = spelt;
    }
    baseline.feeds = worst_samples(arena, ladder->lowest, baseline.feeds);
    baseline.options.saved = NULL;
    if (baseline.model.source != original)
        MT_TRY(mt_make_runnable(arena, original, &baseline.model, err));
    mt_measurement ranked = *ladder->lowest;
    if (ranked.goal.metric == MT_METRIC_TOP1) /* one quantiser alone seldom changes an argmax */
        ranked.goal.metric = MT_METRIC_KL;
    ladder->metric = ranked.goal.metric;
    return mt_rank(arena, &baseline, &ranked, TRIED_ALONE, out, err);
}

double mt_ladder_harm(const mt_ladder *ladder, mt_ranked entry)
{
    double effect = isnan(entry.error) ? 0 : isinf(entry.error) ? MOST_EFFECT : fmax(entry.error, 0);
    return (ladder->metric == MT_METRIC_KL ? effect : effect * effect) / entry.group;
}
