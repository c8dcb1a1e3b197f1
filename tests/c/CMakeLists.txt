# Each test_*.c is a program. Those that need a GPU run on the fake CUDA.
file(GLOB_RECURSE tests CONFIGURE_DEPENDS test_*.c)
foreach(source IN LISTS tests)
  get_filename_component(name ${source} NAME_WE)
  add_executable(${name} ${source})
  target_include_directories(${name} PRIVATE ${PROJECT_SOURCE_DIR}/src ${PROJECT_SOURCE_DIR}/tests)
  target_link_libraries(${name} PRIVATE handrail Threads::Threads ${CMAKE_DL_LIBS} m)
  add_test(NAME ${name} COMMAND ${name})
  set_tests_properties(${name} PROPERTIES SKIP_RETURN_CODE 77 ENVIRONMENT
    "HANDRAIL_LIBRARY_PATH=${PROJECT_BINARY_DIR}/fake_cuda;HANDRAIL_CACHE_DIR=${PROJECT_BINARY_DIR}/cache")
  # GCC 12's sanitizers now and then misjudge a loaded library's thread-local storage, and crash.
  set_property(TEST ${name} APPEND PROPERTY ENVIRONMENT ASAN_OPTIONS=intercept_tls_get_addr=0)
endforeach()

# `ctest -C gpu` runs these on the real driver too, where leaving out the GPU part is a failure.
foreach(name test_api test_conjugate)
  add_test(NAME ${name}_on_gpu COMMAND ${name} CONFIGURATIONS gpu)
  set_tests_properties(${name}_on_gpu PROPERTIES FAIL_REGULAR_EXPRESSION skipped
    ENVIRONMENT HANDRAIL_CACHE_DIR=${PROJECT_BINARY_DIR}/cache)
endforeach()

# The longest start first.
set_tests_properties(test_api test_failures_products test_kernels_compile PROPERTIES COST 100)

add_subdirectory(failures)
target_link_libraries(test_failures_products PRIVATE sweep)
target_link_libraries(test_failures_gradients PRIVATE sweep)
target_link_libraries(test_host_batches PRIVATE sweep)
target_link_libraries(test_failures_memory PRIVATE sweep)
target_link_libraries(test_failures_drop_ins PRIVATE sweep handrail_blas handrail_xt)
target_link_libraries(test_cpus PRIVATE redirect)
target_link_libraries(test_threads PRIVATE fake_cuda redirect)
set_property(TEST test_threads APPEND PROPERTY ENVIRONMENT
  "TSAN_OPTIONS=halt_on_error=1:suppressions='${PROJECT_SOURCE_DIR}/tests/sanitizers/threads.txt'")
