/* The keys of the problem text as one table, which parsing, printing and validation all walk. */
#ifndef LATHE_PROBLEM_KEYS_H
#define LATHE_PROBLEM_KEYS_H

#include <lathe/lathe.h>

enum key_kind {
    KEY_SIZE, /* int64_t */
    KEY_AXES, /* int64_t for each axis */
    KEY_FLAG, /* bool */
    KEY_WORD, /* an enum */
    KEY_REAL, /* float */
};

struct key {
    const char *name;
    unsigned ops; /* a bit for each enum lathe_op that has the key */
    enum key_kind kind;
    size_t offset; /* in struct lathe_problem */
    int least;     /* of a size */
    bool required;
    const char *const *words; /* the enum's names, ending with NULL */
};

/* In the order of the canonical text. Ends with a NULL name. */
extern const struct key lt_keys[];
extern const char *const lt_op_names[];
extern const char *const lt_type_names[];
extern const char *const lt_pad_mode_names[];

static inline bool key_applies(const struct key *key, enum lathe_op op) { return key->ops >> op & 1; }
static inline void *key_field(const struct key *key, struct lathe_problem *problem) {
    return (char *)problem + key->offset;
}
static inline const void *key_value(const struct key *key, const struct lathe_problem *problem) {
    return (const char *)problem + key->offset;
}

struct value_text {
    char text[64];
};

/* "3x5", or "3" where `may_shorten` and every axis has that value. */
struct value_text lt_axes_text(const int64_t *values, int rank, bool may_shorten);

#endif
