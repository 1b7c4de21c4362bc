#include "weft/runtime/cpu/crew.h"

#include "weft/runtime/cpu/handover.h"
#include "weft/runtime/cpu/threads.h"

namespace weft::runtime {
namespace {

constinit thread_local Crew* led_crew = nullptr;

}  // namespace

void Crew::keep_during(const std::function<void()>& lead) {
  const int threads = team_size();
  if (threads == 1) return lead();
  Crew crew(threads);
  const auto take_part = [&](int thread, int present) {
    take_over(&crew.job_);
    thread == 0 ? crew.lead(lead, present) : crew.serve(thread, present);
    hand_over(&crew.members_);
  };
  hand_over(&crew.job_);
  detail::run_on_team(
      [](const void* data, int thread, int present) {
        (*static_cast<decltype(take_part)*>(data))(thread, present);
      },
      &take_part);
  take_over(&crew.members_);
}

Crew* Crew::current() { return led_crew; }

void Crew::lead(const std::function<void()>& work, int threads) {
  threads_ = threads;
  led_crew = this;
  work();
  led_crew = nullptr;
  post(nullptr, nullptr, 0);
}

void Crew::serve(int thread, int threads) {
  Member &self = members_[thread], &leader = members_[0];
  for (std::int64_t number = 1;; ++number) {
    self.doorbell.wait_until(/*may_spin=*/true, [&] { return job_.number == number; });
    take_over(&job_);
    if (job_.kernel == nullptr) return;
    const auto [begin, end] = even_share(job_.tasks, thread, threads);
    if (begin < end) job_.kernel(job_.buffers, begin, end);
    hand_over(&members_);
    self.jobs_done = number;
    leader.doorbell.ring();
  }
}

void Crew::post(weft_kernel* kernel, void* const* buffers, std::int64_t tasks) {
  job_.kernel = kernel;
  job_.buffers = buffers;
  job_.tasks = tasks;
  hand_over(&job_);
  ++job_.number;
  for (int thread = 1; thread < threads_; ++thread) members_[thread].doorbell.ring();
}

void Crew::share_out(weft_kernel* kernel, void* const* buffers, std::int64_t tasks) {
  post(kernel, buffers, tasks);
  const std::int64_t number = job_.number;
  led_crew = nullptr;
  if (const auto [begin, end] = even_share(tasks, 0, threads_); begin < end)
    kernel(buffers, begin, end);
  led_crew = this;
  for (int thread = 1; thread < threads_; ++thread) {
    members_[0].doorbell.wait_until(/*may_spin=*/true,
                                    [&] { return members_[thread].jobs_done == number; });
  }
  take_over(&members_);
}

}  // namespace weft::runtime
