# A C program with functions that Weft exports as a step of its build:
#
#   cmake -B build -DCMAKE_PREFIX_PATH=<where Weft is installed> && cmake --build build
#   build/controller
cmake_minimum_required(VERSION 3.18)
project(Controller LANGUAGES C CXX)

# A project around this one may have fetched Weft already.
if(NOT TARGET Weft::weft)
  find_package(Weft REQUIRED HINTS "${CMAKE_CURRENT_SOURCE_DIR}/../../../..")
endif()

weft_add_library(pendulum export.cc FUNCTIONS replan simulate)

add_executable(controller main.c)
target_link_libraries(controller PRIVATE pendulum)
