#include "weft/runtime/mpi/launcher.h"

#include <algorithm>
#include <charconv>
#include <cstdlib>
#include <initializer_list>
#include <optional>
#include <string_view>

namespace weft::runtime::mpi {
namespace {

/// Empty if the variable is not set.
std::string_view setting(const char* name) {
  const char* text = std::getenv(name);
  return text != nullptr ? text : "";
}

bool mentions(const char* name, std::string_view word) {
  return setting(name).find(word) != std::string_view::npos;
}

std::optional<int> leading_number(std::string_view text) {
  int number = 0;
  if (std::from_chars(text.begin(), text.end(), number).ec != std::errc()) return std::nullopt;
  return number;
}

/// An mpirun inside a Slurm job passes on Slurm's variables too, so callers list those last.
std::optional<int> first_number(std::initializer_list<const char*> names) {
  for (const char* name : names) {
    if (const std::optional<int> number = leading_number(setting(name))) return number;
  }
  return std::nullopt;
}

/// Slurm lists the tasks of each node, as in "2(x3),1". All nodes divide by the largest number,
/// because every process must have equally many devices.
int most_slurm_tasks_on_a_node() {
  int most = 1;
  for (std::string_view rest = setting("SLURM_STEP_TASKS_PER_NODE");;) {
    most = std::max(most, leading_number(rest).value_or(1));
    const std::size_t comma = rest.find(',');
    if (comma == std::string_view::npos) return most;
    rest.remove_prefix(comma + 1);
  }
}

/// As after `srun --gpus-per-task`. Newer versions of Slurm spell the options with "tres".
bool slurm_shows_each_task_its_own_gpus() {
  const auto binds_by = [](std::string_view rule) {
    return mentions("SLURM_GPU_BIND", rule) || mentions("SLURM_TRES_BIND", rule);
  };
  if (binds_by("none")) return false;
  return !setting("SLURM_GPUS_PER_TASK").empty() || mentions("SLURM_TRES_PER_TASK", "gpu") ||
         binds_by("per_task") || binds_by("mask_gpu");
}

Place place_on_machine() {
  if (launcher() != Launcher::kGeneral) {
    return {
        first_number({"OMPI_COMM_WORLD_LOCAL_RANK", "MPI_LOCALRANKID", "MV2_COMM_WORLD_LOCAL_RANK"})
            .value_or(0),
        first_number({"OMPI_COMM_WORLD_LOCAL_SIZE", "MPI_LOCALNRANKS", "MV2_COMM_WORLD_LOCAL_SIZE"})
            .value_or(1)};
  }
  return {first_number({"SLURM_LOCALID"}).value_or(0), most_slurm_tasks_on_a_node()};
}

Place alone_unless_valid(Place place) {
  return place.index >= 0 && place.index < place.count ? place : Place{};
}

}  // namespace

Launcher launcher() {
  if (first_number({"OMPI_COMM_WORLD_SIZE", "OMPI_COMM_WORLD_LOCAL_SIZE"})) {
    return Launcher::kOpenMpi;
  }
  return first_number({"MPI_LOCALNRANKS", "MV2_COMM_WORLD_SIZE"}) ? Launcher::kMpich
                                                                  : Launcher::kGeneral;
}

Place place_in_job() {
  // Slurm sets this count only under `srun`, and not for the batch script, which is one process.
  static const Place place{
      first_number({"OMPI_COMM_WORLD_RANK", "PMI_RANK", "MV2_COMM_WORLD_RANK", "SLURM_PROCID"})
          .value_or(0),
      first_number(
          {"OMPI_COMM_WORLD_SIZE", "PMI_SIZE", "MV2_COMM_WORLD_SIZE", "SLURM_STEP_NUM_TASKS"})
          .value_or(1)};
  return alone_unless_valid(place);
}

Place place_among_gpu_users() {
  if (launcher() == Launcher::kGeneral && slurm_shows_each_task_its_own_gpus()) return {};
  return alone_unless_valid(place_on_machine());
}

}  // namespace weft::runtime::mpi
