// The right operand of a product: the fragments and scales that columns.comp wrote.
uint tile;
shared float unscales[TILE_POSITIONS];

uint position_fragments() { return CEIL_DIV(args.count, FRAGMENT_N); }
uint tile_position(uint n) { return (team_n() * TEAM_N + n) * FRAGMENT_N; }
Spot output_spot(uint position) { return nth_output(tile * TILE_POSITIONS + position); }
float unscale_of(uint position) { return unscales[position]; }

// Of this lane's part of step 0. Scratch has room for whole tiles, and what is past the last position is dropped.
uint64_t inputs_address(uint n, uint steps) {
    uint fragment = (tile * TEAMS_N + team_n()) * TEAM_N;
    return args.x + (uint64_t(group) * position_fragments() + fragment + n) * steps * INPUT_BYTES + OWN_OFFSET(INPUT_WORDS, LANES);
}

void share_unscales() {
    uint padded_count = position_fragments() * FRAGMENT_N;
    for (uint i = thread_index(); i < TILE_POSITIONS; i += THREADS)
        unscales[i] = load_f32(args.extra + (uint64_t(group) * padded_count + min(tile * TILE_POSITIONS + i, padded_count - 1)) * 4);
}
