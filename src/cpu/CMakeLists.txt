file(GLOB drivers CONFIGURE_DEPENDS *.c solvers/*.c)
lathe_add_objects(lathe_cpu ${drivers})

# Builds the same sources for one more instruction set. `isa` ends the names of their symbols.
function(lathe_cpu_build isa)
  cmake_parse_arguments(PARSE_ARGV 1 build "" "" "SOURCES;FLAGS")
  list(TRANSFORM build_SOURCES PREPEND kernels/)
  lathe_add_objects(lathe_cpu_${isa} ${build_SOURCES})
  target_compile_definitions(lathe_cpu_${isa} PRIVATE ISA=${isa})
  if(LATHE_SANITIZE) # its commas would break a generator expression
    target_compile_definitions(lathe_cpu_${isa} PRIVATE LATHE_SANITIZED)
  endif()
  target_compile_options(lathe_cpu_${isa} PRIVATE -ffp-contract=fast ${build_FLAGS})
endfunction()

set(all load.c store.c sink.c multiply_blocked.c multiply_planar.c multiply_depthwise.c multiply_indirect.c transform.c rows.c
        quantise.c repack.c quantised.c decoded.c map.c peak.c table.c)
lathe_cpu_build(portable SOURCES ${all})

if(CMAKE_SYSTEM_PROCESSOR MATCHES "^(x86_64|AMD64|amd64)$")
  set(avx2 -mavx2 -mfma -mf16c)
  set(avx512 ${avx2} -mavx512f -mavx512bw -mavx512dq -mavx512vl)
  lathe_cpu_build(avx2 SOURCES ${all} FLAGS ${avx2})
  lathe_cpu_build(avx2_vnni SOURCES quantised.c FLAGS ${avx2} -mavxvnni)
  lathe_cpu_build(avx512 SOURCES ${all} FLAGS ${avx512})
  lathe_cpu_build(avx512_vnni SOURCES quantised.c FLAGS ${avx512} -mavx512vnni)
  lathe_cpu_build(avx512_bf16 SOURCES load_pairs.c multiply_blocked.c FLAGS ${avx512} -mavx512bf16 -DBF16_PAIRS)
  lathe_cpu_build(amx SOURCES amx.c FLAGS ${avx512} -mamx-tile -mamx-bf16)
  target_compile_definitions(lathe_cpu PRIVATE HAS_X86_KERNELS)
elseif(CMAKE_SYSTEM_PROCESSOR STREQUAL aarch64)
  lathe_cpu_build(neon SOURCES ${all} FLAGS -DUSE_NEON)
  lathe_cpu_build(neon_dot SOURCES quantised.c FLAGS -DUSE_NEON -march=armv8.2-a+dotprod)
  target_compile_definitions(lathe_cpu PRIVATE HAS_ARM_KERNELS)
endif()
