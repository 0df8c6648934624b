/* Right by default: no plan runs a configuration that has not passed on this device and driver. */
#ifndef LATHE_PLAN_PROOF_H
#define LATHE_PLAN_PROOF_H

#include "plan/lore.h"

/* Builds the candidate's plan and, unless wisdom has a verdict, verifies it and stores one. The trial says how it
 * went. Release the candidate in any case.
 *
 * A subject in company gets LATHE_OUT_OF_MEMORY, and should ask again alone, for a trial that takes much memory or
 * whose candidate is under suspicion of a crash. */
lathe_status lt_prove(const struct subject *subject, struct candidate *candidate);

#endif
