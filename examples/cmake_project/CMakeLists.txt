# A project that fetches and builds Weft by itself:
#
#   cmake -B build -DWEFT_URL=<the git URL of Weft> && cmake --build build && build/fit
cmake_minimum_required(VERSION 3.18)
project(Fit LANGUAGES CXX)

set(WEFT_URL "" CACHE STRING "The git URL of Weft")
set(WEFT_TAG main CACHE STRING "A tag, branch or commit")
if(NOT WEFT_URL)
  message(FATAL_ERROR "Say where Weft is, with -DWEFT_URL=<git URL>.")
endif()

include(FetchContent)
FetchContent_Declare(Weft GIT_REPOSITORY "${WEFT_URL}" GIT_TAG "${WEFT_TAG}")
FetchContent_MakeAvailable(Weft)

add_executable(fit fit.cc)
target_link_libraries(fit PRIVATE Weft::weft)
