#include "weft/runtime/mpi/library.h"

#include <algorithm>
#include <array>
#include <cstdlib>
#include <string_view>

#include <dlfcn.h>

#include "weft/ir/fail.h"
#include "weft/runtime/cpu/reduce.h"

namespace weft::runtime::mpi {
namespace {

/// Open MPI has kept this name, and the interface behind it, since version 3.
constexpr const char* kDefaultFile = "libmpi.so.40";

const char* file_name() {
  const char* setting = std::getenv("WEFT_MPI_LIBRARY");
  return setting != nullptr && *setting != '\0' ? setting : kDefaultFile;
}

using ElementTypes = std::array<MPI_Datatype, static_cast<int>(f64) + 1>;

/// Each dtype has a type of its own, from which `combine` can tell the dtype again.
const ElementTypes& element_types() {
  static const auto types = [] {
    ElementTypes made{};
    for (std::size_t i = 0; i < made.size(); ++i) {
      check(library().type_contiguous(itemsize(static_cast<DType>(i)), library().byte, &made[i]));
      check(library().type_commit(&made[i]));
    }
    return made;
  }();
  return types;
}

/// MPI's own operators lack f16, and leave open what NaN and overflow do.
template <Reduction kReduction>
void combine(void* left, void* right, int* count, MPI_Datatype* type) {
  const auto& types = element_types();
  const auto dtype = static_cast<DType>(std::ranges::find(types, *type) - types.begin());
  char* const target = static_cast<char*>(right);
  const char* const sources[] = {static_cast<const char*>(left), target};
  reduce_buffers(kReduction, dtype, sources, {&target, 1}, 0,
                 std::int64_t{*count} * itemsize(dtype));
}

template <Reduction kReduction>
MPI_Op shared_operator() {
  static MPI_Op op = [] {
    MPI_Op made = nullptr;
    check(library().op_create(combine<kReduction>, /*commute=*/1, &made));
    return made;
  }();
  return op;
}

}  // namespace

Library::Library() : file("Open MPI", {file_name()}) {}

void* Library::variable(const char* symbol) const {
  // A program that links MPI itself holds the copy of the variable that counts.
  void* linked = dlsym(RTLD_DEFAULT, symbol);
  return linked != nullptr ? linked : file.find(symbol);
}

MPI_Datatype type_of(DType dtype) { return element_types()[static_cast<int>(dtype)]; }

MPI_Op operator_of(Reduction reduction) {
  if (reduction == Reduction::kSum) return shared_operator<Reduction::kSum>();
  return reduction == Reduction::kMax ? shared_operator<Reduction::kMax>()
                                      : shared_operator<Reduction::kMin>();
}

const Library& library() {
  // Never destroyed, because the process uses it while it exits.
  static const auto* const loaded = new Library;
  return *loaded;
}

void check(int status) {
  if (status == MPI_SUCCESS) return;
  char text[MPI_MAX_ERROR_STRING] = {};
  int length = 0;
  library().error_string(status, text, &length);
  detail::fail("MPI has failed: {}", std::string_view(text, length));
}

}  // namespace weft::runtime::mpi
