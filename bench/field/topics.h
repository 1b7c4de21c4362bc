// The field: programs as users write them, each timed beside the best alternative for its job.
//
// TOPIC.cc has Weft's side of some workloads. TOPIC_jax.py has all of them in JAX, on the same
// inputs. TOPIC_torch.py, TOPIC_onnx.py and TOPIC_native.cc, where they exist, have some or all.
#pragma once

#include <vector>

#include "bench/workload.h"

namespace bench::field {

std::vector<Workload> robotics_workloads();
std::vector<Workload> pdes_workloads();
std::vector<Workload> molecules_workloads();
std::vector<Workload> fitting_workloads();
std::vector<Workload> vision_workloads();
std::vector<Workload> learning_workloads();
std::vector<Workload> control_flow_workloads();
std::vector<Workload> gpt2_workloads();
std::vector<Workload> resnet_workloads();
std::vector<Workload> layers_workloads();

inline std::vector<Workload> all_workloads() {
  std::vector<Workload> all;
  const auto add = [&](const char* suite, const char* topic, std::vector<Workload> workloads) {
    for (Workload& workload : workloads) {
      workload.suite = suite;
      workload.topic = topic;
      all.push_back(workload);
    }
  };
  add("science", "robotics", robotics_workloads());
  add("science", "pdes", pdes_workloads());
  add("science", "molecules", molecules_workloads());
  add("science", "fitting", fitting_workloads());
  add("gradbench", "vision", vision_workloads());
  add("gradbench", "learning", learning_workloads());
  add("gradbench", "control_flow", control_flow_workloads());
  add("models", "gpt2", gpt2_workloads());
  add("models", "resnet", resnet_workloads());
  add("models", "layers", layers_workloads());
  return all;
}

}  // namespace bench::field
