// What the maps share. A thread takes a run of RUN neighbouring elements, 1 or 4, which are all of one channel.
// The arguments have the channels in `row_count`, the runs of one in `out_size`, and the scale or eps in `first_row`.
const uint PER_CHANNEL = 1, PER_ELEMENT = 2;

float parameter() { return uintBitsToFloat(args.first_row); }
uint bytes_of(uint type) { return type == F32 ? 4 : 2; }
bool suits_wide_access(uint type, uint64_t tensor) { return RUN == 4 && uint(tensor) % (4 * bytes_of(type)) == 0; }

vec4 load_run(uint type, uint64_t tensor, uint64_t run) {
    return load_numbers(type, tensor + run * (RUN * bytes_of(type)), RUN, suits_wide_access(type, tensor));
}

// From f(x) to y. `plane` counts the channels of all images.
void finish_run(uint64_t run, uint plane, vec4 values) {
    uint64_t channel = plane % args.row_count;
    if (GAIN == PER_CHANNEL) values *= load_number(W_TYPE, args.w + channel * bytes_of(W_TYPE));
    if (GAIN == PER_ELEMENT) values *= load_run(W_TYPE, args.w, run);
    if (BIAS) values += load_f32(args.extra + channel * 4);
    if (RESIDUAL) values += load_run(Y_TYPE, args.residual, run);
    uvec4 bits;
    UNROLLED(j, RUN) bits[j] = y_bits(activate(values[j]));
    store_y_run(args.y + run * (RUN * Y_BYTES), bits, RUN, suits_wide_access(Y_TYPE, args.y));
}
