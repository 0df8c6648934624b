/* What outlives a graph: plans, packed weights, and digests of a GPU's memory. */
#ifndef LATHE_GGML_CACHE_H
#define LATHE_GGML_CACHE_H

#include <lathe/lathe.h>

/* A hash that is wide enough to stand for what it was taken of. */
struct digest {
    uint64_t low, high;
};

struct digest digest_of(const void *data, size_t size);

/* Of ggml's addresses. */
struct range {
    uintptr_t start;
    size_t size;
};

static inline bool overlap(struct range a, struct range b) {
    return a.start < b.start + b.size && b.start < a.start + a.size;
}

/* It starts empty, and is filled as one of three things. */
struct entry {
    struct entry *next;
    struct digest key;
    double used_at;
    uint64_t serial; /* which no other entry has had */
    uint64_t round;  /* in which somebody last undertook to fill it */
    struct range source;

    struct lathe_plan *plan;

    struct lathe_weights *weights;
    uint64_t packed_by; /* the serial of a plan */

    struct digest contents;
    bool has_contents;
};

enum { BUCKETS = 1024 };

struct cache {
    struct entry *buckets[BUCKETS];
    uint64_t serials;
    double now, sweep_at;
};

/* Both count as a use. The second adds an empty entry if there is none, and gives NULL if memory runs out. */
struct entry *cache_find(struct cache *cache, struct digest key);
struct entry *cache_obtain(struct cache *cache, struct digest key);

/* These enclose a graph. The second frees what has long been unused, so the device must be idle. */
void cache_begin(struct cache *cache);
void cache_end(struct cache *cache);

/* Other weights now lie there. Those packed from the old ones go with the graph's end, unless it uses them. */
void cache_supersede(struct cache *cache, struct range source);

/* The memory is being written. */
void cache_forget_contents(struct cache *cache, struct range written);

/* Frees what came from this memory. The device must be idle. */
void cache_drop(struct cache *cache, struct range freed);
void cache_clear(struct cache *cache);

#endif
