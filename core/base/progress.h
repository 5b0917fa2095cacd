/* Long work reports progress, and that is also where it can be cancelled. */
#ifndef MT_BASE_PROGRESS_H
#define MT_BASE_PROGRESS_H

#include "core/base/error.h"

#include <stddef.h>
#include <stdint.h>

/* `update` returns false to cancel. `total` is 0 when it is unknown. */
typedef struct {
    bool (*update)(void *context, const char *activity, uint64_t done, uint64_t total);
    void *context;
} mt_observer;

/* Sets the calling thread's observer (all zero for none) and returns the one before. */
mt_observer mt_observe(mt_observer observer);

/* Tells the thread's observer, at most 30 times a second, and unwinds with MT_ERR_CANCELLED if it says stop.
 * Costs a clock read, so tight loops call it every thousand turns or so. */
void mt_progress(const char *activity, uint64_t done, uint64_t total);

/* A guard that also hides the thread's observer: the body can neither unwind into its caller's frames nor
 * draw the caller's progress. Parallel jobs and a forked child run behind one. */
mt_status mt_barrier(mt_status (*body)(void *context, mt_error *err), void *context, mt_error *err);

double mt_seconds(void); /* on a clock that only goes forward */

#endif
