# Lets a CMake project take Weft by FetchContent or add_subdirectory. It builds with ./dev, installs
# into the build folder, and defines Weft::weft. examples/cmake_project shows the use.
cmake_minimum_required(VERSION 3.18)
project(Weft LANGUAGES NONE)

set(prefix "${CMAKE_CURRENT_BINARY_DIR}/prefix")
execute_process(COMMAND git rev-parse HEAD WORKING_DIRECTORY "${CMAKE_CURRENT_SOURCE_DIR}"
                OUTPUT_VARIABLE commit OUTPUT_STRIP_TRAILING_WHITESPACE ERROR_QUIET)

# Installing again would make the whole project compile again.
if(NOT EXISTS "${prefix}" OR NOT commit STREQUAL "${WEFT_INSTALLED_COMMIT}")
  message(STATUS "Building Weft. With empty caches this takes several minutes.")
  execute_process(COMMAND "${CMAKE_CURRENT_SOURCE_DIR}/dev" install "${prefix}" RESULT_VARIABLE status)
  execute_process(COMMAND "${CMAKE_CURRENT_SOURCE_DIR}/dev" bazel shutdown ERROR_QUIET)
  if(NOT status EQUAL 0)
    file(REMOVE_RECURSE "${prefix}")
    message(FATAL_ERROR "Weft's ./dev install failed; its output is above.")
  endif()
  set(WEFT_INSTALLED_COMMIT "${commit}" CACHE INTERNAL "")
endif()

include("${prefix}/lib/cmake/Weft/WeftConfig.cmake")
set(Weft_GPU_SIMULATOR_DIR "${Weft_GPU_SIMULATOR_DIR}" CACHE INTERNAL "")
