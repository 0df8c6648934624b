find_program(GLSLANG glslang)
find_path(VULKAN_HEADERS vulkan/vulkan_core.h)
if(GLSLANG AND VULKAN_HEADERS)
  file(STRINGS ${VULKAN_HEADERS}/vulkan/vulkan_core.h new_enough REGEX "define VK_NV_cooperative_matrix2 1")
  execute_process(COMMAND ${GLSLANG} --version OUTPUT_VARIABLE version)
  string(REGEX MATCH "Glslang Version: [0-9]+:([0-9.]+)" version "${version}")
endif()
if(NOT new_enough OR CMAKE_MATCH_1 VERSION_LESS 15.1)
  set(lack "the Vulkan back end needs glslang 15.1 and Vulkan headers 1.3.300, or later")
  if(NOT LATHE_VULKAN STREQUAL AUTO)
    message(FATAL_ERROR "${lack}")
  endif()
  message(STATUS "Building without Vulkan: ${lack}")
  unset(GLSLANG CACHE)
  unset(VULKAN_HEADERS CACHE)
  return()
endif()

set(generated ${CMAKE_CURRENT_BINARY_DIR}/vulkan)
file(MAKE_DIRECTORY ${generated})

# Compiles shaders/SOURCE.comp with the given defines, into the array NAME.
macro(compile_shader name source)
  add_custom_command(
    OUTPUT ${generated}/${name}.inc
    COMMAND ${GLSLANG} --quiet --target-env vulkan1.2 -g0 -x ${ARGN} --depfile ${generated}/${name}.d
            -o ${generated}/${name}.inc ${CMAKE_CURRENT_SOURCE_DIR}/shaders/${source}.comp
    DEPENDS shaders/${source}.comp
    DEPFILE ${generated}/${name}.d)
  list(APPEND spirv ${generated}/${name}.inc)
  string(APPEND definitions "static const uint32_t ${name}[] = {\n#include \"${name}.inc\"\n};\n")
endmacro()

# Embeds it as lt_shader_NAME. One with no defines needs no optional feature, and is built for a bare device as well.
macro(add_shader name source)
  compile_shader(${name} ${source} ${ARGN})
  set(bound NULL)
  if("${ARGN}" STREQUAL "")
    compile_shader(${name}_bound ${source} -DBOUND --target-env vulkan1.1)
    set(bound "&(const struct shader){${name}_bound, sizeof ${name}_bound}")
  endif()
  string(APPEND declarations "extern const struct shader lt_shader_${name};\n")
  string(APPEND definitions "const struct shader lt_shader_${name} = {${name}, sizeof ${name}, ${bound}};\n")
endmacro()

foreach(source any_shape bandwidth col2im direct map matvec normalise reduce)
  add_shader(${source} ${source})
endforeach()
foreach(source arithmetic columns product tile)
  add_shader(${source} ${source})
  add_shader(${source}_matrix ${source} -DMATRIX)
endforeach()
foreach(source lanes product_quantised)
  add_shader(${source} ${source} -DMATRIX)
endforeach()
add_shader(product_coopmat2 product_coopmat2 -DMATRIX --target-env vulkan1.3)
add_shader(matvec_subgroups matvec -DSUBGROUPS)
add_shader(matvec_dot matvec -DSUBGROUPS -DDOT)

file(CONFIGURE OUTPUT ${generated}/shaders.h CONTENT "${declarations}")
file(CONFIGURE OUTPUT ${generated}/shaders.c CONTENT "#include \"vulkan/pipeline.h\"\n${definitions}")
set_source_files_properties(${generated}/shaders.c PROPERTIES OBJECT_DEPENDS "${spirv}")

file(GLOB sources CONFIGURE_DEPENDS *.c solvers/*.c)
lathe_add_objects(lathe_vulkan ${sources} ${generated}/shaders.c)
target_include_directories(lathe_vulkan PRIVATE ${CMAKE_CURRENT_BINARY_DIR})
target_include_directories(lathe_vulkan SYSTEM PRIVATE ${VULKAN_HEADERS})
target_compile_definitions(lathe_core PRIVATE LATHE_HAS_VULKAN)
