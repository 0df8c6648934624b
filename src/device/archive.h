/* Wisdom on disk. A folder holds, for each device, driver and revision of the solvers:
 *
 *     STEM.txt         the records; only ever replaced whole, under a lock on the folder
 *     STEM.kernels     what the back end has compiled
 *     STEM.journal-N   what one process has learnt since it last saved; it holds a lock on this while it lives
 *
 * Whoever saves folds in the journals of the dead. Nobody waits for a lock for long, since a journal keeps. */
#ifndef LATHE_DEVICE_ARCHIVE_H
#define LATHE_DEVICE_ARCHIVE_H

#include "device/device.h"
#include "device/records.h"

struct archive {
    struct lathe_device *device;
    int folder;
    char identity[1024]; /* the head of the file */
    uint64_t seal;       /* the identity's hash */
    char stem[64], journal_name[128];
    _Atomic int journal; /* negative until there is something to write */
};

/* Reads what is stored into `records`, and hands the back end its kernels. There is nothing to close if it fails. */
lathe_status lt_archive_open(struct archive *archive, struct lathe_device *device, const char *folder,
                             struct records *records);
void lt_archive_close(struct archive *archive);

/* Adds to the journal. A will counts only if the process dies, uninterrupted, before the key is noted again. */
void lt_archive_note(struct archive *archive, const char *key, const char *value, bool is_will);

/* Voids the wills. Safe in a signal handler. */
void lt_archive_interrupt(const struct archive *archive);

/* Merges `records` with what others have stored, in both directions. */
lathe_status lt_archive_save(struct archive *archive, struct records *records);

#endif
