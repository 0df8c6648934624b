#include "cache.h"

#include <stdlib.h>
#include <time.h>

#define XXH_INLINE_ALL
#include <xxhash.h>

/* Nothing tells the CPU device that a model has been freed, or that a length will not come again. */
enum { IDLE_SECONDS = 300 };
static const double LONG_AGO = -IDLE_SECONDS - 1;

#define EACH_ENTRY(cache)                                                                                              \
    for (int bucket = 0; bucket < BUCKETS; bucket++)                                                                   \
        for (struct entry *entry = (cache)->buckets[bucket]; entry; entry = entry->next)

struct digest digest_of(const void *data, size_t size) {
    const XXH128_hash_t hash = XXH3_128bits(data, size);
    return (struct digest){hash.low64, hash.high64};
}

struct entry *cache_find(struct cache *cache, struct digest key) {
    struct entry *entry = cache->buckets[key.low % BUCKETS];
    while (entry && (entry->key.low != key.low || entry->key.high != key.high)) entry = entry->next;
    if (entry) entry->used_at = cache->now;
    return entry;
}

struct entry *cache_obtain(struct cache *cache, struct digest key) {
    struct entry *entry = cache_find(cache, key), **bucket = &cache->buckets[key.low % BUCKETS];
    if (entry || !(entry = malloc(sizeof *entry))) return entry;
    *entry = (struct entry){*bucket, key, cache->now, ++cache->serials};
    return *bucket = entry;
}

static void sweep(struct cache *cache) {
    for (int bucket = 0; bucket < BUCKETS; bucket++)
        for (struct entry **link = &cache->buckets[bucket], *entry; (entry = *link);) {
            if (cache->now - entry->used_at <= IDLE_SECONDS) {
                link = &entry->next;
                continue;
            }
            *link = entry->next;
            lathe_weights_destroy(entry->weights);
            lathe_plan_destroy(entry->plan);
            free(entry);
        }
    cache->sweep_at = cache->now + 1;
}

void cache_begin(struct cache *cache) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    cache->now = (double)now.tv_sec + 1e-9 * (double)now.tv_nsec;
}

void cache_end(struct cache *cache) {
    if (cache->now >= cache->sweep_at) sweep(cache);
}

void cache_supersede(struct cache *cache, struct range source) {
    EACH_ENTRY(cache) {
        if (!entry->weights || entry->used_at == cache->now || !overlap(entry->source, source)) continue;
        entry->used_at = LONG_AGO;
        cache->sweep_at = 0;
    }
}

void cache_forget_contents(struct cache *cache, struct range written) {
    EACH_ENTRY(cache) entry->has_contents &= !overlap(entry->source, written);
}

void cache_drop(struct cache *cache, struct range freed) {
    EACH_ENTRY(cache) entry->used_at = overlap(entry->source, freed) ? LONG_AGO : entry->used_at;
    sweep(cache);
}

void cache_clear(struct cache *cache) {
    EACH_ENTRY(cache) entry->used_at = LONG_AGO;
    sweep(cache);
}
