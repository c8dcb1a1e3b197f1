# Apart from the rest, so that it serves beside the real driver too.
add_library(redirect SHARED load.c redirect.c)
target_include_directories(redirect PRIVATE ${PROJECT_SOURCE_DIR}/tests)

add_library(failures SHARED failures.c holdings.c)
target_link_libraries(failures PUBLIC fake_cuda redirect PRIVATE Threads::Threads ${CMAKE_DL_LIBS})

add_library(sweep STATIC operands.c sweep.c)
target_link_libraries(sweep PUBLIC failures handrail)

if(HANDRAIL_PYTHON)
  find_package(Python 3.11 REQUIRED COMPONENTS Interpreter Development.Module)
  add_library(failures_python MODULE python.c)
  target_compile_definitions(failures_python PRIVATE Py_LIMITED_API=0x030B0000 PY_SSIZE_T_CLEAN)
  target_link_libraries(failures_python PRIVATE failures Python::Module)
endif()
