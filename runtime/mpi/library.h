// Open MPI, loaded at run time so that a program that no launcher started never needs it. Internal.
#pragma once

#include <mpi.h>

#include "weft/ir/dtype.h"
#include "weft/runtime/communicator.h"
#include "weft/runtime/shared_library.h"

namespace weft::runtime::mpi {

struct Library {
  Library();
  void* variable(const char* symbol) const;

  SharedLibrary file;

#define WEFT_MPI(function) reinterpret_cast<decltype(&(function))>(file.find(#function))
  decltype(&MPI_Abort) abort = WEFT_MPI(MPI_Abort);
  decltype(&MPI_Comm_create_group) comm_create_group = WEFT_MPI(MPI_Comm_create_group);
  decltype(&MPI_Comm_dup) comm_dup = WEFT_MPI(MPI_Comm_dup);
  decltype(&MPI_Comm_group) comm_group = WEFT_MPI(MPI_Comm_group);
  decltype(&MPI_Comm_rank) comm_rank = WEFT_MPI(MPI_Comm_rank);
  decltype(&MPI_Comm_set_errhandler) comm_set_errhandler = WEFT_MPI(MPI_Comm_set_errhandler);
  decltype(&MPI_Comm_size) comm_size = WEFT_MPI(MPI_Comm_size);
  decltype(&MPI_Error_string) error_string = WEFT_MPI(MPI_Error_string);
  decltype(&MPI_Finalize) finalize = WEFT_MPI(MPI_Finalize);
  decltype(&MPI_Finalized) finalized = WEFT_MPI(MPI_Finalized);
  decltype(&MPI_Group_free) group_free = WEFT_MPI(MPI_Group_free);
  decltype(&MPI_Group_incl) group_incl = WEFT_MPI(MPI_Group_incl);
  decltype(&MPI_Iallgatherv) iallgatherv = WEFT_MPI(MPI_Iallgatherv);
  decltype(&MPI_Iallreduce) iallreduce = WEFT_MPI(MPI_Iallreduce);
  decltype(&MPI_Ialltoallv) ialltoallv = WEFT_MPI(MPI_Ialltoallv);
  decltype(&MPI_Init_thread) init_thread = WEFT_MPI(MPI_Init_thread);
  decltype(&MPI_Initialized) initialized = WEFT_MPI(MPI_Initialized);
  decltype(&MPI_Iprobe) iprobe = WEFT_MPI(MPI_Iprobe);
  decltype(&MPI_Irecv) irecv = WEFT_MPI(MPI_Irecv);
  decltype(&MPI_Ireduce_scatter) ireduce_scatter = WEFT_MPI(MPI_Ireduce_scatter);
  decltype(&MPI_Isend) isend = WEFT_MPI(MPI_Isend);
  decltype(&MPI_Op_create) op_create = WEFT_MPI(MPI_Op_create);
  decltype(&MPI_Query_thread) query_thread = WEFT_MPI(MPI_Query_thread);
  decltype(&MPI_Recv) recv = WEFT_MPI(MPI_Recv);
  decltype(&MPI_Testall) testall = WEFT_MPI(MPI_Testall);
  decltype(&MPI_Type_commit) type_commit = WEFT_MPI(MPI_Type_commit);
  decltype(&MPI_Type_contiguous) type_contiguous = WEFT_MPI(MPI_Type_contiguous);
#undef WEFT_MPI

  // In mpi.h these handles are the addresses of the library's variables.
  MPI_Comm comm_world = static_cast<MPI_Comm>(variable("ompi_mpi_comm_world"));
  MPI_Datatype byte = static_cast<MPI_Datatype>(variable("ompi_mpi_byte"));
  MPI_Errhandler errors_return = static_cast<MPI_Errhandler>(variable("ompi_mpi_errors_return"));
};

/// Loads the library on first use. Throws `Error` if it is missing.
const Library& library();

/// The type of a dtype's elements, and the operator that reduces such types.
MPI_Datatype type_of(DType dtype);
MPI_Op operator_of(Reduction reduction);

/// Throws `Error` unless an MPI function has succeeded.
void check(int status);

}  // namespace weft::runtime::mpi
