/* Moving values into a narrow type's range by powers of two (docs/rescaling.md). */
#ifndef MT_RESCALE_RESCALE_H
#define MT_RESCALE_RESCALE_H

#include "passes/pass.h"

extern const mt_pass mt_pass_rescale;

#endif
