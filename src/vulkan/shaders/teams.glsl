// A workgroup's tile of sums: TEAMS_M x TEAMS_N teams of TEAM_M x TEAM_N fragments each, TEAMS_K deep. With SPLITS,
// several workgroups share a tile, and each writes a partial y for reduce.comp to add up.

const uint TILE_ROWS = TEAMS_M * TEAM_M * FRAGMENT_M, TILE_POSITIONS = TEAMS_N * TEAM_N * FRAGMENT_N;

uint team_m() { return team_index() % TEAMS_M; }
uint team_n() { return team_index() / TEAMS_M % TEAMS_N; }
uint team_k() { return TEAMS_K > 1 ? team_index() / (TEAMS_M * TEAMS_N) : 0; }

uint group, split, row_tile;
Sum sum[TEAM_M][TEAM_N];
shared vec2 row_terms[TILE_ROWS];

// Workgroups that read the same x are neighbours, so that it is still in the cache. Returns the tile of positions.
uint locate_workgroup(uint row_tiles) {
    uint index = workgroup_index();
    row_tile = take(index, row_tiles);
    split = take(index, SPLITS);
    group = take(index, GROUPS);
    return index;
}

// A tile may overhang the last of `count` fragments. It then computes that one again, and drops the result.
uint row_fragment(uint m, uint count) {
    uint fragment = (row_tile * TEAMS_M + team_m()) * TEAM_M + m;
    return ROW_FRAGMENTS % (TEAMS_M * TEAM_M) == 0 ? fragment : min(fragment, count - 1);
}

// From a team's first fragment: a constant, unless tiles overhang.
uint fragments_on(uint m, uint count) {
    return ROW_FRAGMENTS % (TEAMS_M * TEAM_M) == 0 ? m : row_fragment(m, count) - row_fragment(0, count);
}

void clear_sums() { UNROLLED(m, TEAM_M) UNROLLED(n, TEAM_N) sum[m][n] = Sum(0); }

// Loaded first and shared later, so that their latency hides behind that of x.
uvec2 own_row_terms[CEIL_DIV(TILE_ROWS, THREADS)];

void fetch_row_terms(uint fragments) {
    UNROLLED(i, CEIL_DIV(TILE_ROWS, THREADS)) {
        uint row = min(row_tile * TILE_ROWS + thread_index() + i * THREADS, fragments * FRAGMENT_M - 1);
        own_row_terms[i] = load64(args.w + (uint64_t(group * FRAGMENT_M) * fragments + row) * 8);
    }
}

void share_row_terms() {
    UNROLLED(i, CEIL_DIV(TILE_ROWS, THREADS)) {
        vec2 terms = uintBitsToFloat(own_row_terms[i]);
        uint row = thread_index() + i * THREADS;
        if (row < TILE_ROWS) row_terms[row] = vec2(terms.x, split == 0 ? terms.y : 0);
    }
}
