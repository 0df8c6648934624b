#include "vulkan/loader.h"

#include <dlfcn.h>
#include <string.h>

#ifdef __APPLE__
#define LOADER "libvulkan.1.dylib"
#else
#define LOADER "libvulkan.so.1"
#endif

/* Drivers that sit on another API, such as MoltenVK, are listed only for those who ask. */
static bool can_list_portable_drivers(PFN_vkGetInstanceProcAddr find) {
    VkExtensionProperties extensions[64];
    uint32_t count = sizeof extensions / sizeof *extensions;
    const PFN_vkEnumerateInstanceExtensionProperties enumerate =
        (PFN_vkEnumerateInstanceExtensionProperties)find(NULL, "vkEnumerateInstanceExtensionProperties");
    if (enumerate(NULL, &count, extensions) < 0) return false;
    for (uint32_t i = 0; i < count; i++)
        if (!strcmp(extensions[i].extensionName, VK_KHR_PORTABILITY_ENUMERATION_EXTENSION_NAME)) return true;
    return false;
}

lathe_status lt_vk_load(struct vulkan *vk) {
    /* Drivers leave threads and exit handlers behind, so their code must stay mapped. */
    *vk = (struct vulkan){.library = dlopen(LOADER, RTLD_NOW | RTLD_LOCAL | RTLD_NODELETE)};
    const PFN_vkGetInstanceProcAddr find =
        vk->library ? (PFN_vkGetInstanceProcAddr)dlsym(vk->library, "vkGetInstanceProcAddr") : NULL;
    if (!find) return FAIL(LATHE_UNSUPPORTED, "the Vulkan loader, " LOADER ", is not installed");

    const bool portable = can_list_portable_drivers(find);
    const VkApplicationInfo application = {VK_STRUCTURE_TYPE_APPLICATION_INFO, .pEngineName = "Lathe",
                                           .apiVersion = VK_API_VERSION_1_3};
    const VkInstanceCreateInfo info = {VK_STRUCTURE_TYPE_INSTANCE_CREATE_INFO,
                                       .flags = portable ? VK_INSTANCE_CREATE_ENUMERATE_PORTABILITY_BIT_KHR : 0,
                                       .pApplicationInfo = &application, .enabledExtensionCount = portable,
                                       .ppEnabledExtensionNames =
                                           (const char *[]){VK_KHR_PORTABILITY_ENUMERATION_EXTENSION_NAME}};
    VkInstance instance;
    const VkResult result = ((PFN_vkCreateInstance)find(NULL, "vkCreateInstance"))(&info, NULL, &instance);
    if (result == VK_ERROR_INCOMPATIBLE_DRIVER) return FAIL(LATHE_UNSUPPORTED, "no Vulkan driver is installed");
    TRY(vk_status(result, "CreateInstance"));
    lt_vk_load_instance(vk, find, instance);
    return lt_ok();
}

void lt_vk_load_instance(struct vulkan *vk, PFN_vkGetInstanceProcAddr find, VkInstance instance) {
    vk->instance = instance;
#define FIND(name) vk->name = (PFN_vk##name)find(instance, "vk" #name);
    INSTANCE_FUNCTIONS(FIND)
#undef FIND
}

void lt_vk_load_device(struct vulkan *vk, VkDevice device) {
#define FIND(name) vk->name = (PFN_vk##name)vk->GetDeviceProcAddr(device, "vk" #name);
    DEVICE_FUNCTIONS(FIND)
#undef FIND
}

void lt_vk_unload(struct vulkan *vk) {
    if (vk->instance) vk->DestroyInstance(vk->instance, NULL);
    if (vk->library) dlclose(vk->library);
}
