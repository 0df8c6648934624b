/* What an open device remembers: records, which reach the disk if it has a folder, and memos, which never do. The
 * planner gives them their meaning. All of it is advice, so a shortage of memory or disk only makes it forget. Every
 * call is thread-safe. */
#ifndef LATHE_DEVICE_WISDOM_H
#define LATHE_DEVICE_WISDOM_H

#include "device/device.h"
#include "device/records.h"

/* False, and empty, if there is none. */
bool lt_wisdom_get(struct lathe_device *device, const char *key, char value[RECORD_VALUE_SIZE]);

/* Visits the records whose keys start with `prefix`, and gives the rest of each key. `visit` must not use wisdom. */
void lt_wisdom_scan(struct lathe_device *device, const char *prefix,
                    void (*visit)(void *context, const char *rest, const char *value), void *context);

/* An empty value erases. */
void lt_wisdom_put(struct lathe_device *device, const char *key, const char *value);

/* What later processes will find if this one dies before it puts the key again. */
void lt_wisdom_will(struct lathe_device *device, const char *key, const char *value);

/* A bounded cache of plain structs, all of one size. */
bool lt_memo_get(struct lathe_device *device, uint64_t key, void *memo, size_t size);
void lt_memo_put(struct lathe_device *device, uint64_t key, const void *memo, size_t size);
void lt_memos_clear(struct lathe_device *device);

/* Saves first. */
void lt_wisdom_close(struct lathe_device *device);

#endif
