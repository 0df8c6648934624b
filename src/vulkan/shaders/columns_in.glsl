// The right operand of a product: the fragments and scales that columns.comp wrote.
uint tile;
shared float unscales[TILE_POSITIONS];

uint position_fragments() { return CEIL_DIV(args.count, FRAGMENT_N); }
uint tile_position(uint n) { return (team_n() * TEAM_N + n) * FRAGMENT_N; }
Spot output_spot(uint position) { return nth_output(tile * TILE_POSITIONS + position); }
float unscale_of(uint position) { return unscales[position]; }

#ifdef MATRIX
bool is_unscaled() {
    bool ones = true;
    for (uint i = lane_index(); i < TEAM_N * FRAGMENT_N; i += LANES) ones = ones && unscales[tile_position(0) + i] == 1;
    return subgroupAll(ones);
}
#endif

// Of this lane's part of step 0. As with rows, an overhanging tile repeats the last fragment.
uint64_t inputs_address(uint n, uint steps) {
    uint fragment = min((tile * TEAMS_N + team_n()) * TEAM_N + n, position_fragments() - 1);
    return args.x + (uint64_t(group) * position_fragments() + fragment) * steps * INPUT_BYTES + OWN_OFFSET(INPUT_WORDS, LANES);
}

void share_unscales() {
    uint padded_count = position_fragments() * FRAGMENT_N;
    for (uint i = thread_index(); i < TILE_POSITIONS; i += THREADS)
        unscales[i] = load_f32(args.extra + (uint64_t(group) * padded_count + min(tile * TILE_POSITIONS + i, padded_count - 1)) * 4);
}
