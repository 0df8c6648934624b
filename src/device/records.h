/* A sorted table of text, and the lines in which it is stored: `key TAB value TAB checksum`. Each line stands alone, so
 * damage costs only the lines that it touches. */
#ifndef LATHE_DEVICE_RECORDS_H
#define LATHE_DEVICE_RECORDS_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum { RECORD_KEY_SIZE = 1280, RECORD_VALUE_SIZE = 1024, RECORD_LINE_SIZE = RECORD_KEY_SIZE + RECORD_VALUE_SIZE + 32 };

struct record {
    char *key;         /* may hold tabs */
    const char *value; /* in the key's allocation; empty if the record has been erased */
    bool own;          /* learnt here and not yet saved, so that what others have written does not replace it */
};

struct records {
    struct record *all;
    size_t count, capacity;
};

/* The index of the first record whose key is not less than `key`. */
size_t lt_records_seek(const struct records *records, const char *key);

/* False if memory is short. */
bool lt_records_set(struct records *records, const char *key, const char *value, bool own);
void lt_records_free(struct records *records);

/* Returns the length. The checksum starts from `seal`, so a line means nothing under another. */
size_t lt_record_line(uint64_t seal, const char *key, const char *value, char line[RECORD_LINE_SIZE]);

/* Calls `take` for each intact line of `text`, in order. */
void lt_records_parse(uint64_t seal, const char *text, size_t size,
                      void (*take)(void *context, const char *key, const char *value), void *context);

#endif
