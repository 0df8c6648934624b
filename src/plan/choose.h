#ifndef LATHE_PLAN_CHOOSE_H
#define LATHE_PLAN_CHOOSE_H

#include "plan/lore.h"

/* lathe_plan_create, once the arguments have been validated. */
lathe_status lt_choose(const struct subject *subject, struct lathe_plan **plan);

#endif
