/* What the planner writes into a device's wisdom. Problems that differ only in length and batch are of one kind.
 *
 *     right      KIND  CANDIDATE  KERNELS   the problem that it was verified on
 *     rejected   KIND  CANDIDATE            why
 *     crashes    KIND  CANDIDATE            how many processes have died in its trial
 *     tuned      KIND  LIMITS  SIZE         nanoseconds, whether tuning finished, and the candidate
 *     estimated  KIND  LIMITS  SIZE         the same, of the cost model's choice, with its best estimate
 *     shape      KIND  MxK                  an unpacked w that is a kind of its own; 0 is an axis that keeps changing
 */
#ifndef LATHE_PLAN_LORE_H
#define LATHE_PLAN_LORE_H

#include "device/wisdom.h"
#include "plan/candidate.h"

/* A task, as wisdom names it. */
struct subject {
    const struct task *task;
    const struct lathe_plan_options *options;
    char kind[LATHE_PROBLEM_TEXT_SIZE];
    char size[64];    /* the batch and the input's axes, or a matmul's n */
    char limits[320]; /* the options that leave out candidates; "any" if none does */
    bool limited;
    bool any_shape;  /* m and k are part of the size, and not of the kind */
    bool in_company; /* other plans are being made beside it: see lt_prove */
};

lathe_status lt_subject(const struct task *task, const struct lathe_plan_options *options, struct subject *subject);

/* For a matmul with packed=0, whose w may be an input that changes in length, as in attention. */
struct subject lt_subject_of_any_shape(const struct subject *subject);

/* Whether such a subject's m and k get kernels and verdicts of their own. Only the first few of about one size do,
 * and none once they have shown which of the two keeps changing. */
bool lt_lore_admit_shape(const struct subject *subject);

/* ---- Verdicts ---- */

/* On any problem of this kind, whatever it compiled to then. */
bool lt_lore_has_passed(const struct subject *subject, const struct candidate *candidate);

/* With the kernels of the plan that it has now. */
bool lt_lore_is_right(const struct subject *subject, const struct candidate *candidate);
void lt_lore_accept(const struct subject *subject, const struct candidate *candidate, const struct task *tried_on);

/* Stores the verdict and the note of a candidate that is not ok. */
void lt_lore_reject(const struct subject *subject, const struct candidate *candidate);

/* Marks a candidate that has been rejected, or has crashed too often. Returns whether it is still ok. */
bool lt_lore_screen(const struct subject *subject, struct candidate *candidate);

/* Names a candidate that has been rejected for this kind of problem, with the reason; empty if there is none. */
void lt_lore_passed_over(const struct subject *subject, char *text, size_t size);

/* A death or a lost device between these two counts against the candidate. */
void lt_lore_begin_trial(const struct subject *subject, const struct candidate *candidate);
void lt_lore_end_trial(const struct subject *subject, const struct candidate *candidate, lathe_status outcome);
int lt_lore_crashes(const struct subject *subject, const struct candidate *candidate);

/* ---- Choices ---- */

struct advice {
    const struct solver *solver; /* NULL if there is no advice */
    char config[LATHE_CONFIG_TEXT_SIZE];
    double seconds;
    bool finished; /* every candidate was tried */
    double ratio;  /* by which its size and the subject's differ, over all axes; 1 if they are the same */
    double growth; /* the subject's size over its own */
};

/* The choice that was made for the nearest size, under the subject's limits or, if `unlimited`, under none. */
struct advice lt_lore_advice(const struct subject *subject, bool tuned, bool unlimited);
void lt_lore_advise(const struct subject *subject, bool tuned, const struct candidate *choice, double seconds,
                    bool finished);

#endif
