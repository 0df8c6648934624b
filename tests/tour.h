/* A program's whole life, for tests that make one step of it fail. */
#ifndef LATHE_TESTS_TOUR_H
#define LATHE_TESTS_TOUR_H

#include <lathe/measure.h>

/* Plans, packs, runs, replays and reads on an open device, destroys all that it made, and returns the first failure. A
 * wrong y is LATHE_WRONG_RESULT. It may run on many threads at once; `length` is that of the input, up to 64. */
lathe_status tour(struct lathe_device *device, const struct lathe_plan_options *options, int length);

/* The same between opening the device under test and closing it. `folder` is for wisdom, and may be NULL. */
lathe_status tour_from_scratch(const struct lathe_plan_options *options, const char *folder);

/* A new folder, and removing one with its files. */
struct folder {
    char path[32];
};
struct folder folder_create(void);
void folder_remove(const struct folder *folder);

#endif
