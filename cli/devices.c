#include "devices.h"

#include "fatal.h"

#include <stdio.h>

static struct devices open_named(const struct options *options) {
    struct devices devices = {zeroed(options->devices.count, sizeof(struct lathe_device *)), options->devices.count};
    for (size_t i = 0; i < devices.count; i++)
        must(lathe_device_open(options->devices.word[i], &options->device, &devices.device[i]));
    return devices;
}

/* One broken driver does not keep the other devices from running. */
static struct devices open_present(const struct options *options) {
    enum { MAX_DEVICES = 64 };
    struct lathe_device_info infos[MAX_DEVICES];
    size_t count;
    must(lathe_device_list(infos, MAX_DEVICES, &count));
    struct devices devices = {zeroed(count, sizeof(struct lathe_device *))};
    for (size_t i = 0; i < count && i < MAX_DEVICES; i++) {
        if (infos[i].software && options->command != COMMAND_DEVICES) continue;
        const lathe_status status = lathe_device_open(infos[i].name, &options->device, &devices.device[devices.count]);
        if (status.code == LATHE_OK)
            devices.count++;
        else
            warnx("%s is left out: %s", infos[i].name, status.message);
    }
    return devices;
}

struct devices devices_open(const struct options *options) {
    return options->devices.count ? open_named(options) : open_present(options);
}

void devices_close(struct devices *devices) {
    for (size_t i = 0; i < devices->count; i++) lathe_device_close(devices->device[i]);
    free(devices->device);
}

struct features_text features_text(uint32_t features) {
    struct features_text out = {"none"};
    int length = 0;
    for (uint32_t feature = 1; lathe_feature_name(feature); feature <<= 1)
        if (features & feature)
            length += snprintf(out.text + length, sizeof out.text - length, "%s%s", length ? " " : "",
                               lathe_feature_name(feature));
    return out;
}

static void row_ceilings(json_t *row, struct lathe_device *device) {
    struct lathe_ceilings ceilings;
    must(lathe_device_probe(device, &ceilings));
    row_real(row, "gbps", ceilings.bytes_per_second / 1e9);
    row_real(row, "vector_gflops", ceilings.vector_flops / 1e9);
    if (ceilings.matrix_flops > 0) row_real(row, "matrix_gflops", ceilings.matrix_flops / 1e9);
    if (ceilings.dispatch_seconds > 0) row_real(row, "dispatch_us", ceilings.dispatch_seconds * 1e6);
}

void devices_print(const struct options *options) {
    static const struct column columns[] = {
        {"device", "device"},
        {"description", "description"},
        {"software", "software", STYLE_MARK},
        {"cores", "cores", STYLE_FIXED},
        {"subgroup_size", "lanes", STYLE_FIXED},
        {"memory_gib", "GiB", STYLE_FIXED, 1},
        {"gbps", "GB/s", STYLE_FIXED, 1},
        {"vector_gflops", "vector GFLOP/s", STYLE_FIXED},
        {"matrix_gflops", "matrix GFLOP/s", STYLE_FIXED},
        {"dispatch_us", "dispatch us", STYLE_FIXED, 2},
        {"features", "features"},
        {"driver", "driver"},
        {NULL},
    };
    struct devices devices = devices_open(options);
    struct sheet sheet = sheet_open(options->format, columns);
    for (size_t i = 0; i < devices.count; i++) {
        const struct lathe_device_info *info = lathe_device_describe(devices.device[i]);
        json_t *row = row_new();
        row_text(row, "device", "%s", info->name);
        row_text(row, "description", "%s", info->description);
        row_integer(row, "software", info->software);
        row_integer(row, "cores", info->cores);
        row_integer(row, "subgroup_size", info->subgroup_size);
        row_real(row, "memory_gib", (double)info->memory_bytes / (1 << 30));
        row_text(row, "features", "%s", features_text(info->features).text);
        row_text(row, "driver", "%s", info->driver);
        if (options->probe) row_ceilings(row, devices.device[i]);
        sheet_add(&sheet, row);
    }
    sheet_close(&sheet);
    devices_close(&devices);
}
