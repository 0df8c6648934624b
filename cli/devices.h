/* The devices that the command line asks for, and `lathe devices`. */
#ifndef LATHE_CLI_DEVICES_H
#define LATHE_CLI_DEVICES_H

#include "options.h"

struct devices {
    struct lathe_device **device;
    size_t count;
};

/* Those of --device, or else every real one. */
struct devices devices_open(const struct options *options);
void devices_close(struct devices *devices);
void devices_print(const struct options *options);

struct features_text {
    char text[256];
};

/* The names, with spaces between, or "none". */
struct features_text features_text(uint32_t features);

#endif
