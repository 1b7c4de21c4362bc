# Builds the examples against an installed Weft, from its share/weft/examples:
#
#   cmake -S PREFIX/share/weft/examples -B build && cmake --build build --target mnist
cmake_minimum_required(VERSION 3.18)
project(WeftExamples LANGUAGES CXX)
find_package(Weft REQUIRED HINTS "${CMAKE_CURRENT_SOURCE_DIR}/../../..")

file(GLOB helpers common/*.cc)
add_library(common STATIC ${helpers})
target_include_directories(common PUBLIC .. third_party)
target_compile_definitions(common PUBLIC FMT_HEADER_ONLY
                           PRIVATE MNIST_SAMPLE="${CMAKE_CURRENT_SOURCE_DIR}/data/mnist")
target_link_libraries(common PUBLIC Weft::weft)

file(GLOB programs *.cc)
foreach(source IN LISTS programs)
  get_filename_component(name "${source}" NAME_WE)
  add_executable(${name} "${source}")
  target_link_libraries(${name} PRIVATE common)
endforeach()

# The tokenizer of `gpt` needs PCRE2, such as Debian's libpcre2-dev.
find_path(PCRE2_HEADERS pcre2.h)
find_library(PCRE2_LIBRARY pcre2-8)
if(PCRE2_HEADERS AND PCRE2_LIBRARY)
  file(GLOB gpt2 gpt2/*.cc)
  target_sources(gpt PRIVATE ${gpt2})
  target_include_directories(gpt PRIVATE "${PCRE2_HEADERS}")
  target_link_libraries(gpt PRIVATE "${PCRE2_LIBRARY}")
else()
  message(STATUS "The example gpt is left out, as PCRE2 is not installed")
  set_target_properties(gpt PROPERTIES EXCLUDE_FROM_ALL ON)
endif()
