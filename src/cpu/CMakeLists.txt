# Scratch memory holds one type after another, hence -fno-strict-aliasing. The two math flags let
# square roots and selections vectorise, and change no value.
function(add_cpu_objects name sources)
  add_library(${name} OBJECT ${sources})
  target_include_directories(${name} PRIVATE ${PROJECT_SOURCE_DIR}/include ${PROJECT_SOURCE_DIR}/src)
  target_compile_options(${name} PRIVATE
    -fno-strict-aliasing -fno-math-errno -fno-trapping-math -ffp-contract=off ${ARGN})
  target_sources(handrail PRIVATE $<TARGET_OBJECTS:${name}>)
endfunction()

file(GLOB common_sources CONFIGURE_DEPENDS *.c machine/*.c ../ops/*/cpu/*.c)
add_cpu_objects(cpu_common "${common_sources}")
target_include_directories(cpu_common PRIVATE ${PROJECT_SOURCE_DIR}/python)

# Each vector/ is compiled once for each instruction set. variant.c tests for the same features.
file(GLOB vector_sources CONFIGURE_DEPENDS vector/*.c ../ops/*/cpu/vector/*.c)
# Only a file named *_fused.c may fuse a multiplication with an addition.
file(GLOB fused_sources CONFIGURE_DEPENDS ../ops/*/cpu/vector/*_fused.c)
set_source_files_properties(${fused_sources} PROPERTIES COMPILE_OPTIONS -ffp-contract=fast)
add_cpu_objects(cpu_baseline "${vector_sources}" -DHRI_VARIANT=baseline)
if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64|amd64")
  set(avx2 -mavx2 -mfma -mf16c)
  set(avx512 ${avx2} -mavx512f -mavx512bw -mavx512dq -mavx512vl)
  add_cpu_objects(cpu_avx2 "${vector_sources}" -DHRI_VARIANT=avx2 ${avx2})
  add_cpu_objects(cpu_avx512 "${vector_sources}" -DHRI_VARIANT=avx512 ${avx512})
endif()
