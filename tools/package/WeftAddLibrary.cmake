# weft_add_library(<name> <source>... [FUNCTIONS <function>...] [TARGET <target>]
#                  [STEPS <flag>...] [PROGRAM <program>] [DEPENDS <file>...])
#
# Defines a static library of exported functions. What links it finds their headers, and needs
# nothing of Weft. The functions come from one of these:
#
#   C++ sources   They are built as the executable <name>_export, which links Weft. It runs in the
#                 folder for the files, with the target as its one argument, and must call
#                 aot::save("<function>", ...) for each function.
#   PROGRAM       Such an executable that exists already, as a cross build needs.
#   A .ir file    weft-opt applies the STEPS to it, and exports the one function.
#
# There is one function, called <name>, unless FUNCTIONS lists others. The target is "native", or
# "aarch64" in a build for that processor. A change to a file of DEPENDS exports them again.
function(weft_add_library name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "TARGET;PROGRAM" "SOURCES;FUNCTIONS;STEPS;DEPENDS")
  set(sources ${arg_UNPARSED_ARGUMENTS} ${arg_SOURCES})
  if(NOT DEFINED arg_FUNCTIONS)
    set(arg_FUNCTIONS "${name}")
  endif()
  if(NOT arg_TARGET AND CMAKE_SYSTEM_PROCESSOR MATCHES "^(aarch64|arm64)$")
    set(arg_TARGET aarch64)
  elseif(NOT arg_TARGET)
    set(arg_TARGET native)
  endif()

  list(LENGTH sources source_count)
  list(LENGTH arg_FUNCTIONS function_count)
  if((sources AND arg_PROGRAM) OR NOT (sources OR arg_PROGRAM))
    message(FATAL_ERROR "weft_add_library(${name}) needs either sources or a PROGRAM.")
  elseif(sources MATCHES "\\.ir(;|$)")
    if(source_count GREATER 1 OR function_count GREATER 1)
      message(FATAL_ERROR "weft_add_library(${name}) takes one .ir file, which is one function.")
    endif()
    get_filename_component(input "${sources}" ABSOLUTE)
    set(command Weft::weft-opt "${input}" ${arg_STEPS} --emit object --target ${arg_TARGET}
                -o ${arg_FUNCTIONS})
    set(inputs "${input}" "$<TARGET_FILE:Weft::weft-opt>")
  elseif(arg_STEPS)
    message(FATAL_ERROR "weft_add_library(${name}) has STEPS, which are only for a .ir file.")
  elseif(arg_PROGRAM)
    set(command "${arg_PROGRAM}" ${arg_TARGET})
    set(inputs "${arg_PROGRAM}")
  elseif(CMAKE_CROSSCOMPILING)
    message(FATAL_ERROR "weft_add_library(${name}) cannot run what a cross compiler builds. Build "
                        "the sources for this machine, and pass that program as PROGRAM.")
  else()
    add_executable(${name}_export ${sources})
    target_link_libraries(${name}_export PRIVATE Weft::weft)
    set(command ${name}_export ${arg_TARGET})
    set(inputs ${name}_export)
  endif()

  set(folder "${CMAKE_CURRENT_BINARY_DIR}/weft_exports/${name}")
  file(MAKE_DIRECTORY "${folder}")
  set(files "")
  foreach(function IN LISTS arg_FUNCTIONS)
    list(APPEND files "${folder}/${function}.h" "${folder}/${function}.o")
  endforeach()
  add_custom_command(OUTPUT ${files} COMMAND ${command} DEPENDS ${inputs} ${arg_DEPENDS}
                     WORKING_DIRECTORY "${folder}" COMMENT "Exporting ${name} for ${arg_TARGET}"
                     VERBATIM)

  add_library(${name} STATIC ${files})
  target_include_directories(${name} INTERFACE "$<BUILD_INTERFACE:${folder}>")
  # CMake cannot tell an object's language, and with C++ it would link libstdc++.
  if(CMAKE_C_COMPILER_LOADED)
    set_target_properties(${name} PROPERTIES LINKER_LANGUAGE C)
  else()
    set_target_properties(${name} PROPERTIES LINKER_LANGUAGE CXX)
  endif()
endfunction()
