#include "weft/runtime/mpi/library.h"

#include <algorithm>
#include <array>
#include <cstdlib>
#include <cstring>
#include <filesystem>
#include <optional>
#include <string>
#include <system_error>
#include <vector>

#include <dlfcn.h>
#include <unistd.h>

#include "weft/base/fail.h"
#include "weft/ir/eval/evaluate.h"
#include "weft/runtime/cpu/reduce.h"
#include "weft/runtime/mpi/launcher.h"

namespace weft::runtime::mpi {
namespace {

/// The usual names of the libraries that work under a launcher.
std::vector<std::string> files_for(Launcher launcher) {
  std::vector<std::string> files;
  if (launcher != Launcher::kMpich) files.emplace_back("libmpi.so.40");
  if (launcher != Launcher::kOpenMpi) {
    files.insert(files.end(), {"libmpi.so.12", "libmpich.so.12", "libmpi_cray.so.12"});
  }
  files.emplace_back("libmpi_abi.so.1");
  return files;
}

/// The empty name stands for the program with all that it links. A plug-in's MPI is not among that.
std::optional<std::string> loaded_file() {
  std::vector<std::string> files = files_for(Launcher::kGeneral);
  files.insert(files.begin(), "");
  for (const std::string& file : files) {
    void* const handle = dlopen(file.c_str(), RTLD_LAZY | RTLD_NOLOAD);
    if (handle == nullptr) continue;
    // A profiler defines only the names without the P.
    const bool has_mpi = dlsym(handle, "PMPI_Init") != nullptr;
    dlclose(handle);
    if (has_mpi) return file;
  }
  return std::nullopt;
}

/// An MPI that is not on the loader's path usually lies beside its mpirun, the parent process.
std::string folder_of_launchers_libraries() {
  std::error_code ignored;
  const auto parent =
      std::filesystem::read_symlink("/proc/" + std::to_string(getppid()) + "/exe", ignored);
  return parent.empty() ? "/usr/lib" : parent.parent_path().parent_path() / "lib";
}

detail::SharedLibrary open_file() {
  if (const std::optional<std::string> file = loaded_file()) return {"the program's MPI", {*file}};
  const char* setting = std::getenv("WEFT_MPI_LIBRARY");
  if (setting != nullptr && *setting != '\0') return {"MPI", {setting}};
  return {"MPI", files_for(launcher()), {folder_of_launchers_libraries()}};
}

using ElementTypes = std::array<Handle, weft::detail::kDTypeCount>;

/// Each dtype has a type of its own, from which `combine` can tell the dtype again.
const ElementTypes& element_types() {
  static const auto types = [] {
    ElementTypes made{};
    for (std::size_t i = 0; i < made.size(); ++i) {
      library().type_contiguous(itemsize(static_cast<DType>(i)), library().abi.byte, &made[i]);
      library().type_commit(&made[i]);
    }
    return made;
  }();
  return types;
}

/// MPI's own operators lack f16, and leave open what NaN and overflow do.
template <Reduction kReduction>
void combine(void* left, void* right, int* count, const void* type) {
  Handle handle = 0;
  std::memcpy(&handle, type, library().abi.handle_bytes);
  const auto& types = element_types();
  const auto dtype = static_cast<DType>(std::ranges::find(types, handle) - types.begin());
  char* const target = static_cast<char*>(right);
  const char* const sources[] = {static_cast<const char*>(left), target};
  // This may be the program's main thread, in its own floating-point state.
  const ir::FlushSubnormals flush;
  reduce_buffers(kReduction, dtype, sources, {&target, 1}, 0,
                 std::int64_t{*count} * itemsize(dtype));
}

template <Reduction kReduction>
Handle shared_operator() {
  static const Handle op = [] {
    Handle made = 0;
    library().op_create(combine<kReduction>, /*commute=*/1, &made);
    return made;
  }();
  return op;
}

}  // namespace

bool is_mpi_loaded() { return loaded_file().has_value(); }

Handle type_of(DType dtype) { return element_types()[static_cast<int>(dtype)]; }

Handle operator_of(Reduction reduction) {
  if (reduction == Reduction::kSum) return shared_operator<Reduction::kSum>();
  return reduction == Reduction::kMax ? shared_operator<Reduction::kMax>()
                                      : shared_operator<Reduction::kMin>();
}

const Library& library() {
  // Never destroyed, because the process uses it while it exits.
  static const auto* const loaded = new Library{.file = open_file()};
  return *loaded;
}

void check(int status) {
  if (status == 0) return;
  constexpr int kLongestError = 1024;
  char text[kLongestError] = {};
  int length = 0;
  library().error_string.direct(status, text, &length);
  detail::fail("MPI has failed: {}", static_cast<const char*>(text));
}

}  // namespace weft::runtime::mpi
