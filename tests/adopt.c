/* lathe/vulkan.h, with a second Lathe device in the part of the application. */
#include "support.h"

#include "vulkan/adopt.h"
#include "vulkan/stream.h"

#include <dlfcn.h>

#define TYPE(name) VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_##name##_FEATURES

/* Says what the tested device was made with, or less. */
struct application {
    struct lathe_vulkan_context context;
    VkDeviceCreateInfo info;
    VkDeviceQueueCreateInfo queue;
    VkPhysicalDeviceFeatures core;
    VkPhysicalDevice16BitStorageFeatures storage;
    VkPhysicalDeviceVulkan12Features v12;
    VkPhysicalDeviceVulkan13Features v13;
    VkPhysicalDeviceCooperativeMatrixFeaturesKHR coopmat;
};

static struct application *application(void) {
    const struct gpu *gpu = gpu_of(tested.device);
    const uint32_t family = gpu->hardware.queue_family;
    struct application *app = test_memory(sizeof *app);
    *app = (struct application){
        {(PFN_vkGetInstanceProcAddr)dlsym(gpu->vk.library, "vkGetInstanceProcAddr"), gpu->vk.instance,
         gpu->hardware.physical, gpu->device, &app->info, family},
        {VK_STRUCTURE_TYPE_DEVICE_CREATE_INFO, &app->storage, .queueCreateInfoCount = 1,
         .pQueueCreateInfos = &app->queue, .pEnabledFeatures = &app->core},
        {VK_STRUCTURE_TYPE_DEVICE_QUEUE_CREATE_INFO, .queueFamilyIndex = family, .queueCount = 1},
        {.shaderInt64 = true},
        {TYPE(16BIT_STORAGE), &app->v12, .storageBuffer16BitAccess = true},
        {TYPE(VULKAN_1_2), &app->v13, .shaderFloat16 = true, .bufferDeviceAddress = true, .vulkanMemoryModel = true},
        {TYPE(VULKAN_1_3), &app->coopmat, .subgroupSizeControl = true, .computeFullSubgroups = true,
         .shaderIntegerDotProduct = true},
        {VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_COOPERATIVE_MATRIX_FEATURES_KHR, .cooperativeMatrix = true},
    };
    return app;
}

static uint32_t features_when_adopted(const struct application *app, uint32_t without) {
    struct lathe_device *device;
    assert_ok(lathe_vulkan_adopt(&app->context, &(struct lathe_device_options){.without = without}, &device));
    const uint32_t features = lathe_device_describe(device)->features;
    lathe_device_close(device);
    return features;
}

TEST(only_enabled_features_are_used) {
    const uint32_t all = tested.device->info.features & ~LATHE_FEATURE_COOPMAT2;
    struct application *app = application();
    assert_int_equal(features_when_adopted(app, 0), all);
    assert_int_equal(features_when_adopted(app, LATHE_FEATURE_F16), all & ~LATHE_FEATURE_F16 & ~LATHE_FEATURE_COOPMAT);
    app->v12.vulkanMemoryModel = false;
    assert_int_equal(features_when_adopted(app, 0), all & ~LATHE_FEATURE_COOPMAT);
    app->v13.computeFullSubgroups = false;
    assert_int_equal(features_when_adopted(app, 0), all & (LATHE_FEATURE_F16 | LATHE_FEATURE_ADDRESS));
}

TEST(a_device_that_will_not_do_is_refused) {
    struct application *app = application();
    struct lathe_device *device;
    app->context.queue_index = 1;
    assert_refused(lathe_vulkan_adopt(&app->context, NULL, &device), "queue_index=1");
    app->v12.bufferDeviceAddress = false;
    assert_refused(lathe_vulkan_adopt(&app->context, NULL, &device), "bufferDeviceAddress");
    app->context.create_info = NULL;
    assert_refused(lathe_vulkan_adopt(&app->context, NULL, &device), "create_info");
    assert_null(device);
}

TEST(recorded_runs_follow_each_other_in_the_applications_buffer) {
    enum { K = 32, BYTES = K * sizeof(float) };
    const struct lathe_buffer *theirs = test_buffer(floats_of(3 * K, 1), 3 * BYTES);
    const struct allocation *memory = theirs->allocation;
    const struct lathe_problem problem = parsed("matmul m=32 n=1 k=32");
    struct lathe_device *device;
    struct lathe_plan *plan;
    struct lathe_weights *weights;
    struct lathe_buffer *parts[3], *scratch, *refused;
    assert_ok(lathe_vulkan_adopt(&application()->context, NULL, &device));
    assert_ok(lathe_plan_create(device, &problem, NULL, &plan));
    assert_ok(lathe_weights_pack(plan, (struct lathe_bytes){floats_of(K * K, 2), K * BYTES}, (struct lathe_bytes){0},
                                 &weights));
    assert_ok(lathe_buffer_create(device, lathe_plan_describe(plan)->scratch_bytes, &scratch));
    for (size_t i = 0; i < 3; i++)
        assert_ok(lathe_vulkan_buffer_wrap(device, memory->buffer, theirs->address - memory->address + i * BYTES, BYTES,
                                           &parts[i]));
    assert_refused(lathe_vulkan_buffer_wrap(device, memory->buffer, 1, SIZE_MAX, &refused), "at most");
    assert_refused(lathe_vulkan_buffer_wrap(tested.device, memory->buffer, 0, 1, &refused), "lathe_vulkan_adopt");

    VkCommandBuffer commands;
    assert_ok(lt_vk_transfer_begin(gpu_stream_of(tested.stream), &commands));
    for (int i = 0; i < 2; i++)
        assert_ok(lathe_vulkan_record(commands, plan, &(struct lathe_args){parts[i], parts[i + 1], weights, scratch}));
    assert_refused(lathe_vulkan_record(commands, plan, &(struct lathe_args){theirs, parts[2], weights, scratch}),
                   "x is on another device");
    const float *values = read_floats(theirs, 3 * BYTES);
    for (int i = 0; i < 3 * K; i++) assert_true(values[i] == (i < K ? 1 : i < 2 * K ? 64 : 4096));

    struct lathe_stream *stream;
    float last[K];
    assert_ok(lathe_stream_create(device, &stream));
    assert_ok(lathe_buffer_read(stream, parts[2], 0, last, BYTES));
    assert_memory_equal(last, values + 2 * K, BYTES);

    lathe_stream_destroy(stream);
    for (int i = 0; i < 3; i++) lathe_buffer_destroy(parts[i]);
    lathe_buffer_destroy(scratch);
    lathe_weights_destroy(weights);
    lathe_plan_destroy(plan);
    lathe_device_close(device);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(only_enabled_features_are_used),
        cmocka_unit_test(a_device_that_will_not_do_is_refused),
        cmocka_unit_test(recorded_runs_follow_each_other_in_the_applications_buffer),
    };
    return cmocka_run_group_tests(tests, set_up_device, tear_down_device);
}
