file(GLOB drivers CONFIGURE_DEPENDS *.c solvers/*.c)
lathe_add_objects(lathe_cpu ${drivers})

# Builds the same sources for one more instruction set. `isa` ends the names of their symbols.
function(lathe_cpu_build isa)
  cmake_parse_arguments(PARSE_ARGV 1 build "" "" "SOURCES;FLAGS")
  list(TRANSFORM build_SOURCES PREPEND kernels/)
  lathe_add_objects(lathe_cpu_${isa} ${build_SOURCES})
  target_compile_definitions(lathe_cpu_${isa} PRIVATE ISA=${isa} $<$<BOOL:${LATHE_SANITIZE}>:LATHE_SANITIZED>)
  target_compile_options(lathe_cpu_${isa} PRIVATE -ffp-contract=fast ${build_FLAGS})
endfunction()

set(floats load.c store.c multiply.c peak.c table.c)
lathe_cpu_build(portable SOURCES ${floats})

if(CMAKE_SYSTEM_PROCESSOR MATCHES "^(x86_64|AMD64|amd64)$")
  set(avx2 -mavx2 -mfma -mf16c)
  set(avx512 ${avx2} -mavx512f -mavx512bw -mavx512dq -mavx512vl)
  lathe_cpu_build(avx2 SOURCES ${floats} FLAGS ${avx2})
  lathe_cpu_build(avx512 SOURCES ${floats} FLAGS ${avx512})
endif()
