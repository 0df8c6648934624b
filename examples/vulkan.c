/* An application that has a Vulkan device, buffer and command buffer of its own, and lets Lathe record into them. */
#include <lathe/vulkan.h>
#include <stdio.h>
#include <stdlib.h>

static void require(bool fine, const char *what) {
    if (fine) return;
    (void)fprintf(stderr, "%s\n", what);
    exit(EXIT_FAILURE);
}

static void check(lathe_status status) { require(status.code == LATHE_OK, status.message); }
#define CHECK_VULKAN(call) require((call) >= VK_SUCCESS, #call " failed")

/* ---- What the application has anyway ---- */

struct tensors {
    float signal[8], smooth[6];
};

static VkInstance create_instance(void) {
    const VkApplicationInfo application = {VK_STRUCTURE_TYPE_APPLICATION_INFO, .apiVersion = VK_API_VERSION_1_3};
    const VkInstanceCreateInfo info = {VK_STRUCTURE_TYPE_INSTANCE_CREATE_INFO, .pApplicationInfo = &application};
    VkInstance instance;
    CHECK_VULKAN(vkCreateInstance(&info, NULL, &instance));
    return instance;
}

static uint32_t compute_family(VkPhysicalDevice physical) {
    VkQueueFamilyProperties families[16];
    uint32_t count = 16, family = 0;
    vkGetPhysicalDeviceQueueFamilyProperties(physical, &count, families);
    while (family < count && !(families[family].queueFlags & VK_QUEUE_COMPUTE_BIT)) family++;
    require(family < count, "there is no compute queue");
    return family;
}

static VkDeviceMemory bind_host_memory(VkPhysicalDevice physical, VkDevice device, VkBuffer buffer) {
    const VkMemoryPropertyFlags wanted = VK_MEMORY_PROPERTY_HOST_VISIBLE_BIT | VK_MEMORY_PROPERTY_HOST_COHERENT_BIT;
    VkMemoryRequirements needs;
    VkPhysicalDeviceMemoryProperties offered;
    vkGetBufferMemoryRequirements(device, buffer, &needs);
    vkGetPhysicalDeviceMemoryProperties(physical, &offered);
    uint32_t type = 0; /* Vulkan promises that there is one */
    while (!(needs.memoryTypeBits >> type & 1) || (offered.memoryTypes[type].propertyFlags & wanted) != wanted) type++;
    const VkMemoryAllocateFlagsInfo flags = {VK_STRUCTURE_TYPE_MEMORY_ALLOCATE_FLAGS_INFO,
                                             .flags = VK_MEMORY_ALLOCATE_DEVICE_ADDRESS_BIT};
    const VkMemoryAllocateInfo info = {VK_STRUCTURE_TYPE_MEMORY_ALLOCATE_INFO, &flags, needs.size, type};
    VkDeviceMemory memory;
    CHECK_VULKAN(vkAllocateMemory(device, &info, NULL, &memory));
    CHECK_VULKAN(vkBindBufferMemory(device, buffer, memory, 0));
    return memory;
}

static VkCommandBuffer begin_commands(VkDevice device, VkCommandPool pool) {
    const VkCommandBufferAllocateInfo one = {VK_STRUCTURE_TYPE_COMMAND_BUFFER_ALLOCATE_INFO, .commandPool = pool,
                                             .commandBufferCount = 1};
    const VkCommandBufferBeginInfo begin = {VK_STRUCTURE_TYPE_COMMAND_BUFFER_BEGIN_INFO};
    VkCommandBuffer commands;
    CHECK_VULKAN(vkAllocateCommandBuffers(device, &one, &commands));
    CHECK_VULKAN(vkBeginCommandBuffer(commands, &begin));
    return commands;
}

static void submit_for_the_host(VkQueue queue, VkCommandBuffer commands) {
    const VkMemoryBarrier barrier = {VK_STRUCTURE_TYPE_MEMORY_BARRIER, .srcAccessMask = VK_ACCESS_SHADER_WRITE_BIT,
                                     .dstAccessMask = VK_ACCESS_HOST_READ_BIT};
    vkCmdPipelineBarrier(commands, VK_PIPELINE_STAGE_COMPUTE_SHADER_BIT, VK_PIPELINE_STAGE_HOST_BIT, 0, 1, &barrier, 0,
                         NULL, 0, NULL);
    CHECK_VULKAN(vkEndCommandBuffer(commands));
    const VkSubmitInfo submit = {VK_STRUCTURE_TYPE_SUBMIT_INFO, .commandBufferCount = 1, .pCommandBuffers = &commands};
    CHECK_VULKAN(vkQueueSubmit(queue, 1, &submit, VK_NULL_HANDLE));
    CHECK_VULKAN(vkQueueWaitIdle(queue));
}

/* ---- What Lathe adds ---- */

static void smooth(const struct lathe_vulkan_context *context, VkQueue queue, VkCommandPool pool, VkBuffer tensors) {
    const float filter[3] = {0.25F, 0.5F, 0.25F};
    struct lathe_device *device;
    struct lathe_problem layer;
    struct lathe_shape shape;
    struct lathe_plan *plan;
    struct lathe_weights *weights;
    struct lathe_buffer *x, *y, *scratch;
    check(lathe_vulkan_adopt(context, NULL, &device));
    check(lathe_problem_parse("conv c=1 k=1 in=8 kernel=3", &layer));
    check(lathe_problem_shape(&layer, &shape));
    check(lathe_plan_create(device, &layer, NULL, &plan));
    check(lathe_weights_pack(plan, (struct lathe_bytes){filter, sizeof filter}, (struct lathe_bytes){0}, &weights));
    check(lathe_vulkan_buffer_wrap(device, tensors, offsetof(struct tensors, signal), shape.x_bytes, &x));
    check(lathe_vulkan_buffer_wrap(device, tensors, offsetof(struct tensors, smooth), shape.y_bytes, &y));
    check(lathe_buffer_create(device, lathe_plan_describe(plan)->scratch_bytes, &scratch));

    /* For each frame, among the application's other commands. */
    VkCommandBuffer commands = begin_commands(context->device, pool);
    const struct lathe_args args = {.x = x, .y = y, .weights = weights, .scratch = scratch};
    check(lathe_vulkan_record(commands, plan, &args));
    submit_for_the_host(queue, commands);

    lathe_buffer_destroy(scratch);
    lathe_buffer_destroy(y);
    lathe_buffer_destroy(x);
    lathe_weights_destroy(weights);
    lathe_plan_destroy(plan);
    lathe_device_close(device);
}

int main(void) {
    VkInstance instance = create_instance();
    VkPhysicalDevice physical;
    uint32_t count = 1;
    CHECK_VULKAN(vkEnumeratePhysicalDevices(instance, &count, &physical));
    require(count, "there is no Vulkan device");
    const uint32_t family = compute_family(physical);

    /* The three features that Lathe needs. lathe/vulkan.h lists those that make it faster. */
    VkPhysicalDeviceVulkan12Features v12 = {VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_1_2_FEATURES,
                                            .bufferDeviceAddress = true};
    const VkPhysicalDeviceVulkan11Features v11 = {VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_1_1_FEATURES, &v12,
                                                  .storageBuffer16BitAccess = true};
    const VkDeviceQueueCreateInfo queues = {VK_STRUCTURE_TYPE_DEVICE_QUEUE_CREATE_INFO, .queueFamilyIndex = family,
                                            .queueCount = 1, .pQueuePriorities = (const float[]){1}};
    const VkDeviceCreateInfo device_info = {VK_STRUCTURE_TYPE_DEVICE_CREATE_INFO, &v11, .queueCreateInfoCount = 1,
                                            .pQueueCreateInfos = &queues,
                                            .pEnabledFeatures = &(VkPhysicalDeviceFeatures){.shaderInt64 = true}};
    VkDevice device;
    VkQueue queue;
    CHECK_VULKAN(vkCreateDevice(physical, &device_info, NULL, &device));
    vkGetDeviceQueue(device, family, 0, &queue);

    const VkCommandPoolCreateInfo pool_info = {VK_STRUCTURE_TYPE_COMMAND_POOL_CREATE_INFO, .queueFamilyIndex = family};
    const VkBufferCreateInfo buffer_info = {VK_STRUCTURE_TYPE_BUFFER_CREATE_INFO, .size = sizeof(struct tensors),
                                            .usage = VK_BUFFER_USAGE_SHADER_DEVICE_ADDRESS_BIT};
    VkCommandPool pool;
    VkBuffer buffer;
    struct tensors *tensors;
    CHECK_VULKAN(vkCreateCommandPool(device, &pool_info, NULL, &pool));
    CHECK_VULKAN(vkCreateBuffer(device, &buffer_info, NULL, &buffer));
    VkDeviceMemory memory = bind_host_memory(physical, device, buffer);
    CHECK_VULKAN(vkMapMemory(device, memory, 0, VK_WHOLE_SIZE, 0, (void **)&tensors));
    *tensors = (struct tensors){.signal = {1, 2, 3, 4, 5, 6, 7, 8}};

    const struct lathe_vulkan_context context = {vkGetInstanceProcAddr, instance, physical, device,
                                                 &device_info,          family};
    smooth(&context, queue, pool, buffer);
    for (int i = 0; i < 6; i++) printf("%.3g%c", tensors->smooth[i], i < 5 ? ' ' : '\n');

    vkDestroyCommandPool(device, pool, NULL);
    vkDestroyBuffer(device, buffer, NULL);
    vkFreeMemory(device, memory, NULL);
    vkDestroyDevice(device, NULL);
    vkDestroyInstance(instance, NULL);
    return EXIT_SUCCESS;
}
