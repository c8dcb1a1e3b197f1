set(folder ${PROJECT_BINARY_DIR}/fake_cuda)

# Builds lib<name>.so.<version> from the C files of a subfolder.
function(add_fake name version subfolder)
  file(GLOB sources CONFIGURE_DEPENDS ${subfolder}/*.c)
  add_library(fake_${name} SHARED ${sources})
  set_target_properties(fake_${name} PROPERTIES
    OUTPUT_NAME ${name} SUFFIX .so.${version} LIBRARY_OUTPUT_DIRECTORY ${folder})
  target_include_directories(fake_${name} PUBLIC ${PROJECT_SOURCE_DIR}/src ${PROJECT_SOURCE_DIR}/tests
    PRIVATE ${PROJECT_BINARY_DIR})
  target_link_libraries(fake_${name} PRIVATE Threads::Threads ${CMAKE_DL_LIBS} m)
  target_link_options(fake_${name} PRIVATE LINKER:-z,nodelete)
  target_compile_options(fake_${name} PRIVATE -fno-sanitize=thread) # see sanitizers/threads.txt
endfunction()

add_fake(cuda 1 driver)
add_fake(nvrtc 13 nvrtc)
add_fake(cublas 13 cublas)
target_link_libraries(fake_nvrtc PRIVATE fake_cuda)
target_link_libraries(fake_cublas PRIVATE fake_cuda)
set_source_files_properties(cublas/gemm.c PROPERTIES COMPILE_OPTIONS -O3)

# The driver has its own copy of the CPU device's machine, and exports none of it.
file(GLOB machine CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/src/cpu/machine/*.c)
list(FILTER machine EXCLUDE REGEX /program.c$)
target_sources(fake_cuda PRIVATE ${machine}
  ${PROJECT_SOURCE_DIR}/src/core/call.c ${PROJECT_SOURCE_DIR}/src/core/status.c)
target_include_directories(fake_cuda PRIVATE ${PROJECT_SOURCE_DIR}/include ${PROJECT_SOURCE_DIR}/python)
target_compile_options(fake_cuda PRIVATE -fno-strict-aliasing)
file(CONFIGURE OUTPUT exports.map CONTENT "{ global: cu*; fake_*; local: *; };")
target_link_options(fake_cuda PRIVATE
  LINKER:--version-script=${CMAKE_CURRENT_BINARY_DIR}/exports.map LINKER:-z,defs)

# A hash of all that shapes a translation names the cache, which the sanitizers' builds share. It is
# also NVRTC's minor version, far above any real one, so that handrail's cache holds nothing stale.
set(package ${PROJECT_SOURCE_DIR}/python/handrail/_compile)
file(GLOB_RECURSE inputs CONFIGURE_DEPENDS
  translate.py ${package}/cpu/*.py ${package}/ptx/*.py ${package}/support/cpu/*.h)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${inputs})
set(hash "")
foreach(input IN LISTS inputs)
  file(READ ${input} text)
  string(SHA256 hash "${hash}${text}")
endforeach()
string(SUBSTRING ${hash} 0 6 hash)
math(EXPR minor "1000 + 0x${hash}")
set(cache ${PROJECT_SOURCE_DIR}/build/translations/${hash})
file(MAKE_DIRECTORY ${cache})
if(NOT Python_EXECUTABLE)
  set(Python_EXECUTABLE python3)
endif()
set(environment "\"PYTHONPATH=${PROJECT_SOURCE_DIR}/python\"")
foreach(name PATH LD_LIBRARY_PATH CUDA_HOME CUDA_PATH CC)
  if(DEFINED ENV{${name}})
    string(APPEND environment ", \"${name}=$ENV{${name}}\"")
  endif()
endforeach()
file(CONFIGURE OUTPUT ${folder}/settings.h CONTENT [[
#define FAKE_NVRTC_MINOR ${minor}
#define FAKE_CACHE_FOLDER "${cache}"
#define FAKE_PYTHON "${Python_EXECUTABLE}"
#define FAKE_ENVIRONMENT ${environment}
#define FAKE_SCRIPT "${CMAKE_CURRENT_SOURCE_DIR}/translate.py"
]])

file(MAKE_DIRECTORY ${folder}/driver_only)
file(CREATE_LINK ../libcuda.so.1 ${folder}/driver_only/libcuda.so.1 SYMBOLIC)
