#include "device/records.h"

#include "base/hash.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { CHECKSUM_DIGITS = 16 };

size_t lt_records_seek(const struct records *records, const char *key) {
    size_t low = 0, high = records->count;
    while (low < high) {
        const size_t middle = (low + high) / 2;
        if (strcmp(records->all[middle].key, key) < 0)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

static bool insert_at(struct records *records, size_t index) {
    if (records->count == records->capacity) {
        const size_t capacity = 2 * records->capacity + 64;
        struct record *grown = realloc(records->all, capacity * sizeof *grown);
        if (!grown) return false;
        records->all = grown;
        records->capacity = capacity;
    }
    memmove(&records->all[index + 1], &records->all[index], (records->count++ - index) * sizeof *records->all);
    records->all[index] = (struct record){0};
    return true;
}

bool lt_records_set(struct records *records, const char *key, const char *value, bool own) {
    const size_t index = lt_records_seek(records, key), key_size = strlen(key) + 1, value_size = strlen(value) + 1;
    const bool exists = index < records->count && !strcmp(records->all[index].key, key);
    if (exists && records->all[index].own && !own) return true;
    char *text = malloc(key_size + value_size);
    if (!text || (!exists && !insert_at(records, index))) {
        free(text);
        return false;
    }
    free(records->all[index].key);
    records->all[index] = (struct record){memcpy(text, key, key_size), memcpy(text + key_size, value, value_size), own};
    return true;
}

void lt_records_free(struct records *records) {
    for (size_t i = 0; i < records->count; i++) free(records->all[i].key);
    free(records->all);
    *records = (struct records){0};
}

size_t lt_record_line(uint64_t seal, const char *key, const char *value, char line[RECORD_LINE_SIZE]) {
    const int length =
        snprintf(line, RECORD_LINE_SIZE, "%.*s\t%.*s", RECORD_KEY_SIZE - 1, key, RECORD_VALUE_SIZE - 1, value);
    return length + snprintf(line + length, RECORD_LINE_SIZE - length, "\t%0*" PRIx64 "\n", CHECKSUM_DIGITS,
                             lt_hash(seal, line, length));
}

/* Ends the text at its last tab, and returns what followed. */
static const char *cut_last_field(char *text) {
    char *tab = strrchr(text, '\t');
    if (!tab) return NULL;
    *tab = '\0';
    return tab + 1;
}

void lt_records_parse(uint64_t seal, const char *text, size_t size,
                      void (*take)(void *context, const char *key, const char *value), void *context) {
    for (size_t at = 0, length; at < size; at += length + 1) {
        const char *end = memchr(text + at, '\n', size - at);
        length = end ? (size_t)(end - text) - at : size - at;
        char line[RECORD_LINE_SIZE];
        if (length >= sizeof line) continue;
        memcpy(line, text + at, length);
        line[length] = '\0';
        const char *checksum = cut_last_field(line);
        if (!checksum || strtoull(checksum, NULL, 16) != lt_hash(seal, line, strlen(line))) continue;
        const char *value = cut_last_field(line);
        if (value && strlen(line) < RECORD_KEY_SIZE && strlen(value) < RECORD_VALUE_SIZE) take(context, line, value);
    }
}
