// Which processes of a machine divide its GPUs, by the variables that their launcher sets.
#include "weft/runtime/mpi/launcher.h"

#include <cstdlib>
#include <map>
#include <string>
#include <utility>

#include <gtest/gtest.h>

namespace weft::runtime::mpi {
namespace {

using Variables = std::map<std::string, std::string>;

std::pair<int, int> place_under(const Variables& variables) {
  for (const auto& [name, value] : variables) setenv(name.c_str(), value.c_str(), 1);
  const Place place = place_among_gpu_users();
  for (const auto& [name, value] : variables) unsetenv(name.c_str());
  return {place.index, place.count};
}

std::pair<int, int> place_of_second_task(const std::string& tasks, Variables more = {}) {
  more.insert({{"SLURM_LOCALID", "1"}, {"SLURM_STEP_TASKS_PER_NODE", tasks}});
  return place_under(more);
}

TEST(GpuUsers, AreTheProcessesOfTheMachine) {
  EXPECT_EQ(place_under({}), std::pair(0, 1));
  EXPECT_EQ(place_under({{"OMPI_COMM_WORLD_LOCAL_RANK", "1"}, {"OMPI_COMM_WORLD_LOCAL_SIZE", "3"}}),
            std::pair(1, 3));
  EXPECT_EQ(place_under({{"MPI_LOCALRANKID", "2"}, {"MPI_LOCALNRANKS", "4"}}), std::pair(2, 4));
  EXPECT_EQ(place_under({{"MPI_LOCALRANKID", "4"}, {"MPI_LOCALNRANKS", "4"}}), std::pair(0, 1));
}

TEST(GpuUsers, AreAsManyAsOnSlurmsFullestNode) {
  EXPECT_EQ(place_of_second_task("4"), std::pair(1, 4));
  EXPECT_EQ(place_of_second_task("2(x3),1"), std::pair(1, 2));
  EXPECT_EQ(place_of_second_task("1(x30),12(x2),3"), std::pair(1, 12));
  EXPECT_EQ(place_of_second_task("many,"), std::pair(0, 1));
}

TEST(GpuUsers, AreAloneIfSlurmHasDividedTheGpus) {
  EXPECT_EQ(place_of_second_task("2", {{"SLURM_GPUS_PER_TASK", "2"}}), std::pair(0, 1));
  EXPECT_EQ(place_of_second_task("2", {{"SLURM_TRES_PER_TASK", "cpu=4,gres/gpu=2"}}),
            std::pair(0, 1));
  EXPECT_EQ(place_of_second_task("2", {{"SLURM_GPUS_PER_TASK", "2"}, {"SLURM_GPU_BIND", "none"}}),
            std::pair(1, 2));
}

TEST(GpuUsers, AreThoseOfAnMpirunInsideASlurmJob) {
  const Variables mpirun = {
      {"MPI_LOCALRANKID", "2"}, {"MPI_LOCALNRANKS", "4"}, {"SLURM_GPUS_PER_TASK", "1"}};
  EXPECT_EQ(place_of_second_task("2", mpirun), std::pair(2, 4));
}

}  // namespace
}  // namespace weft::runtime::mpi
