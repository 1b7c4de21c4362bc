// The functions of MPI. They are found at run time, so that work on one process needs no MPI, and
// so that Weft uses the same one as the program. Internal.
#pragma once

#include <cstdint>

#include "weft/base/shared_library.h"
#include "weft/ir/dtype.h"
#include "weft/runtime/communicator.h"
#include "weft/runtime/mpi/abi.h"
#include "weft/runtime/mpi/funnel.h"

namespace weft::runtime::mpi {

/// Throws `Error` unless an MPI function has succeeded.
void check(int status);

template <class... Parameters>
struct Function {
  Function(const detail::SharedLibrary& file, const char* name)
      : direct(reinterpret_cast<int (*)(Parameters...)>(file.find(name))) {}

  /// Any thread may call this. Throws `Error` if the function fails.
  void operator()(Parameters... arguments) const {
    call_mpi([&] { check(direct(arguments...)); });
  }

  int (*direct)(Parameters...);
};

struct Library {
  using Combine = void (*)(void* left, void* right, int* count, const void* type);
  using CopyAttribute = int (*)(Handle, int key, void* state, void* value, void* copy,
                                int* has_copy);
  using DeleteAttribute = int (*)(Handle, int key, void* value, void* state);

  detail::SharedLibrary file;
  Abi abi = abi_of(file);

  Function<Handle, int> abort{file, "MPI_Abort"};
  Function<Handle, Handle, int, Handle*> comm_create_group{file, "MPI_Comm_create_group"};
  Function<CopyAttribute, DeleteAttribute, int*, void*> comm_create_keyval{
      file, "MPI_Comm_create_keyval"};
  Function<Handle, Handle*> comm_dup{file, "MPI_Comm_dup"};
  Function<Handle, Handle*> comm_group{file, "MPI_Comm_group"};
  Function<Handle, int*> comm_rank{file, "MPI_Comm_rank"};
  Function<Handle, int, void*> comm_set_attr{file, "MPI_Comm_set_attr"};
  Function<Handle, Handle> comm_set_errhandler{file, "MPI_Comm_set_errhandler"};
  Function<Handle, int*> comm_size{file, "MPI_Comm_size"};
  Function<Handle, int*> comm_test_inter{file, "MPI_Comm_test_inter"};
  Function<int, char*, int*> error_string{file, "MPI_Error_string"};
  Function<> finalize{file, "MPI_Finalize"};
  Function<int*> finalized{file, "MPI_Finalized"};
  Function<Handle*> group_free{file, "MPI_Group_free"};
  Function<Handle, int, const int*, Handle*> group_incl{file, "MPI_Group_incl"};
  // The first parameter of these two is always `abi.in_place`.
  Function<std::intptr_t, int, Handle, void*, const int*, const int*, Handle, Handle, Handle*>
      iallgatherv{file, "MPI_Iallgatherv"};
  Function<std::intptr_t, void*, int, Handle, Handle, Handle, Handle*> iallreduce{file,
                                                                                  "MPI_Iallreduce"};
  Function<const void*, const int*, const int*, Handle, void*, const int*, const int*, Handle,
           Handle, Handle*>
      ialltoallv{file, "MPI_Ialltoallv"};
  Function<int*, char***, int, int*> init_thread{file, "MPI_Init_thread"};
  Function<int*> initialized{file, "MPI_Initialized"};
  Function<int, int, Handle, int*, Status*> iprobe{file, "MPI_Iprobe"};
  Function<void*, int, Handle, int, int, Handle, Handle*> irecv{file, "MPI_Irecv"};
  Function<const void*, void*, const int*, Handle, Handle, Handle, Handle*> ireduce_scatter{
      file, "MPI_Ireduce_scatter"};
  Function<int*> is_thread_main{file, "MPI_Is_thread_main"};
  Function<const void*, int, Handle, int, int, Handle, Handle*> isend{file, "MPI_Isend"};
  Function<Combine, int, Handle*> op_create{file, "MPI_Op_create"};
  Function<int*> query_thread{file, "MPI_Query_thread"};
  Function<void*, int, Handle, int, int, Handle, Status*> recv{file, "MPI_Recv"};
  Function<Handle*, int*, Status*> test{file, "MPI_Test"};
  Function<Handle*> type_commit{file, "MPI_Type_commit"};
  Function<int, Handle, Handle*> type_contiguous{file, "MPI_Type_contiguous"};
};

/// Whether the process has an MPI already. Asking loads nothing.
bool is_mpi_loaded();

/// The program's own MPI, or else the launcher's, which is loaded on first use. Throws `Error` if
/// it is missing.
const Library& library();

/// The type of a dtype's elements, and the operator that reduces such types.
Handle type_of(DType dtype);
Handle operator_of(Reduction reduction);

}  // namespace weft::runtime::mpi
