#include "weft/runtime/mpi/abi.h"

#include <string>

#include "weft/base/fail.h"

namespace weft::runtime::mpi {
namespace {

/// Intel MPI, MVAPICH and Cray's MPICH have agreed to keep these.
constexpr Abi kMpich{.comm_world = 0x44000000,
                     .comm_self = 0x44000001,
                     .comm_null = 0x04000000,
                     .byte = 0x4c00010d,
                     .errors_return = 0x54000001,
                     .in_place = -1,
                     .any_source = -2,
                     .thread_serialized = 2,
                     .thread_multiple = 3,
                     .handle_bytes = sizeof(int),
                     .source_field = 2};

constexpr Abi kStandard{.comm_world = 0x101,
                        .comm_self = 0x102,
                        .comm_null = 0x100,
                        .byte = 0x247,
                        .errors_return = 0x143,
                        .in_place = 1,
                        .any_source = -1,
                        .thread_serialized = 2048,
                        .thread_multiple = 4096,
                        .handle_bytes = sizeof(void*),
                        .source_field = 0};

/// Its handles are the addresses of its variables.
Abi open_mpi(const detail::SharedLibrary& library) {
  const auto address = [&](const char* name) {
    return reinterpret_cast<Handle>(library.find(name));
  };
  return {.comm_world = address("ompi_mpi_comm_world"),
          .comm_self = address("ompi_mpi_comm_self"),
          .comm_null = address("ompi_mpi_comm_null"),
          .byte = address("ompi_mpi_byte"),
          .errors_return = address("ompi_mpi_errors_return"),
          .in_place = 1,
          .any_source = -1,
          .thread_serialized = 2,
          .thread_multiple = 3,
          .handle_bytes = sizeof(void*),
          .source_field = 0};
}

bool has_standard_abi(const detail::SharedLibrary& library) {
  constexpr const char* kName = "MPI_Abi_get_version";
  int major = -1, minor = -1;
  if (library.has(kName))
    reinterpret_cast<int (*)(int*, int*)>(library.find(kName))(&major, &minor);
  return major == 1;
}

std::string version_of(const detail::SharedLibrary& library) {
  constexpr int kLongestVersion = 8192;
  char text[kLongestVersion] = {};
  int length = 0;
  reinterpret_cast<int (*)(char*, int*)>(library.find("MPI_Get_library_version"))(text, &length);
  return text;
}

}  // namespace

Abi abi_of(const detail::SharedLibrary& library) {
  if (has_standard_abi(library)) return kStandard;
  if (library.has("ompi_mpi_comm_world")) return open_mpi(library);
  const std::string version = version_of(library);
  for (const char* relative : {"MPICH", "MVAPICH", "Intel(R) MPI"}) {
    if (version.find(relative) != std::string::npos) return kMpich;
  }
  detail::fail("cannot use \"{}\": Weft needs Open MPI, a relative of MPICH, or MPI 5's ABI",
               version.substr(0, version.find('\n')));
}

}  // namespace weft::runtime::mpi
