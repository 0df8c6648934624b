#ifndef LATHE_PLAN_TUNE_H
#define LATHE_PLAN_TUNE_H

#include "plan/lore.h"

/* Times the promising candidates at full size, and leaves the winner and the verdicts in wisdom. */
lathe_status lt_tune(const struct subject *subject);

#endif
