#include "tools/gpu_simulator/machine/streams.h"

#include <algorithm>
#include <map>

#include <xmmintrin.h>

#include "tools/gpu_simulator/machine/tally.h"

namespace gpu_simulator {
namespace {

using Time = std::chrono::steady_clock;

/// A call that finds this many entries in its stream's queue blocks until the first has run.
constexpr std::size_t kQueueLength = 1024;

struct Scheduler {
  /// Destroyed streams stay, because their work still runs.
  std::vector<std::shared_ptr<Stream>> streams;
  std::map<int, Stream*> legacy_streams;
  /// What the host has seen finish.
  Clock observed;
  const Work* running = nullptr;
  /// Counts the starts and ends of work.
  std::uint64_t moves = 0;
  Time::time_point last_move = Time::now();
};

Scheduler& scheduler() {
  static auto& instance = *new Scheduler;
  return instance;
}

/// The caller's thread may flush subnormals or round otherwise, and a GPU does not.
class DefaultFloatMode {
 public:
  DefaultFloatMode() { _mm_setcsr(_MM_MASK_MASK); }
  ~DefaultFloatMode() { _mm_setcsr(saved_); }

 private:
  unsigned saved_ = _mm_getcsr();
};

std::shared_ptr<Stream> new_stream(Context& context) {
  auto& streams = scheduler().streams;
  const int id = static_cast<int>(streams.size());
  return streams.emplace_back(std::make_shared<Stream>(Stream{id, context}));
}

void note_move() {
  ++scheduler().moves;
  scheduler().last_move = Time::now();
}

bool advance(Stream& stream, std::uint64_t tick);

/// Returns false if the work has to wait for another rank. A context with a fault drops its work.
bool attempt(Work& work, Context& context) {
  if (context.fault != CUDA_SUCCESS) return true;
  if (work.awaited.stream != nullptr) return advance(*work.awaited.stream, work.awaited.tick);
  if (!std::exchange(work.has_started, true)) note_move();
  const DefaultFloatMode float_mode;
  scheduler().running = &work;
  try {
    if (work.exchange) return work.exchange->advance();
    work.run();
  } catch (...) {
    context.fault = status_of_exception(work.name.c_str(), CUDA_ERROR_LAUNCH_FAILED);
  }
  return true;
}

bool advance(Stream& stream, std::uint64_t tick) {
  while (stream.finished < tick) {
    if (!attempt(stream.queue.front(), stream.context)) return false;
    stream.queue.pop_front();
    ++stream.finished;
    note_move();
  }
  return true;
}

/// The exchanges that hold up a stream.
std::vector<Exchange*> blocking_exchanges() {
  std::vector<Exchange*> exchanges;
  for (const auto& stream : scheduler().streams) {
    if (!stream->queue.empty() && stream->queue.front().exchange) {
      exchanges.push_back(stream->queue.front().exchange.get());
    }
  }
  return exchanges;
}

bool all_are(const std::vector<Exchange*>& exchanges, Exchange::State state) {
  return std::ranges::all_of(exchanges, [&](Exchange* one) { return one->state() == state; });
}

std::chrono::milliseconds idle_time() {
  return std::chrono::duration_cast<std::chrono::milliseconds>(Time::now() - scheduler().last_move);
}

/// Advances to the mark. Other streams run only if an exchange needs them.
bool reach(const Mark& mark) {
  if (mark.stream == nullptr) return true;
  std::uint64_t moves = 0;
  do {
    moves = scheduler().moves;
    if (advance(*mark.stream, mark.tick)) return true;
    for (const auto& stream : scheduler().streams) advance(*stream, stream->last_exchange);
  } while (moves != scheduler().moves);

  const std::vector<Exchange*> exchanges = blocking_exchanges();
  const bool is_deadlock = all_are(exchanges, Exchange::State::kAwaitsStream);
  for (Exchange* exchange : exchanges) exchange->on_idle(idle_time(), is_deadlock);
  return false;
}

[[noreturn]] void give_up_on(Stream& stream) {
  stream.context.fault = CUDA_ERROR_LAUNCH_TIMEOUT;
  refuse(stream.context.fault, "hang",
         "GPU {} is held up by a failed collective, which never ends. Poll "
         "ncclCommGetAsyncError while waiting, and call ncclCommAbort",
         stream.context.device);
}

/// A thread that blocks behind a collective cannot notice that the missing rank has failed.
void make_room(Stream& stream, const Work& work) {
  if (stream.queue.size() < kQueueLength || reach({&stream, stream.finished + 1})) return;
  if (!work.takes_entry ||
      std::cmp_less(std::ranges::count_if(stream.queue, &Work::takes_entry), kQueueLength)) {
    return;
  }
  refuse(CUDA_ERROR_NOT_PERMITTED, "queue-full",
         "the queue of GPU {} is full behind {}, which waits for another rank. This call would "
         "block, and could not poll for a failure",
         stream.context.device, stream.queue.front().name);
}

void check_outside_capture(const char* what) {
  if (own_capture() != nullptr) own_capture()->check_not_capturing(what);
}

void check_may_wait() {
  check_outside_capture("a wait");
  if (open_groups() == 0) return;
  refuse(CUDA_ERROR_NOT_PERMITTED, "sync-in-group",
         "this thread has an NCCL group open, whose work has not reached any stream");
}

void observe(const Mark& mark) {
  scheduler().observed.include(mark.clock);
  if (mark.stream != nullptr) mark.stream->context.check_fault();
}

void wait_for(const Mark& mark) {
  while (!reach(mark)) {
    if (all_are(blocking_exchanges(), Exchange::State::kFailed)) give_up_on(*mark.stream);
    let_others_run();
  }
  observe(mark);
}

}  // namespace

bool Clock::includes(int stream, std::uint64_t tick) const {
  return tick <= (std::cmp_less(stream, ticks_.size()) ? ticks_[stream] : 0);
}

void Clock::include(int stream, std::uint64_t tick) {
  if (std::cmp_greater_equal(stream, ticks_.size())) ticks_.resize(stream + 1);
  ticks_[stream] = std::max(ticks_[stream], tick);
}

void Clock::include(const Clock& other) {
  for (int stream = 0; stream < std::ssize(other.ticks_); ++stream) {
    include(stream, other.ticks_[stream]);
  }
}

void Stream::check_not_capturing(const std::string& what) const {
  if (!captured) return;
  refuse(CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED, "in-capture",
         "{} is not allowed while a graph is captured", what);
}

Mark Stream::end() {
  check_not_capturing("an event or a wait");
  return {this, finished + queue.size(), clock};
}

void Stream::enqueue(Work work) {
  if (!work.run) check_not_capturing(work.name);
  if (captured) return captured->push_back(std::move(work));
  make_room(*this, work);
  if (work.counter != nullptr) ++*work.counter;
  work.stream = id;
  work.tick = finished + queue.size() + 1;
  clock.include(scheduler().observed);
  clock.include(work.awaited.clock);
  clock.include(id, work.tick);
  work.after = clock;
  if (work.exchange) last_exchange = work.tick;
  queue.push_back(std::move(work));
}

Handles<CUstream, Stream, CUDA_ERROR_INVALID_HANDLE>& stream_handles() {
  static auto& handles = *new Handles<CUstream, Stream, CUDA_ERROR_INVALID_HANDLE>("stream");
  return handles;
}

CUstream create_stream(Context& context) { return stream_handles().add(new_stream(context)); }

Stream& stream_of(CUstream handle, Context& context) {
  if (handle != nullptr && handle != CU_STREAM_LEGACY) return *stream_handles().at(handle);
  Stream*& legacy = scheduler().legacy_streams[context.device];
  if (legacy == nullptr) legacy = new_stream(context).get();
  return *legacy;
}

Stream& own_stream(CUstream handle, Context& context) {
  Stream& stream = stream_of(handle, context);
  context.check_owns(stream.context, "stream");
  return stream;
}

const Work& running_work() { return *scheduler().running; }

bool query(const Mark& mark) {
  check_may_wait();
  if (!reach(mark)) {
    // By now the exchange has reported its own failure, and nobody has listened.
    if (idle_time() > 2 * settings().timeout + std::chrono::seconds(1)) give_up_on(*mark.stream);
    return false;
  }
  if (mark.stream != nullptr && !scheduler().observed.includes(mark.stream->id, mark.tick)) {
    ++tally().totals.host_synchronisations;
  }
  observe(mark);
  return true;
}

void synchronise(const Mark& mark) {
  check_may_wait();
  ++tally().totals.host_synchronisations;
  wait_for(mark);
}

void synchronise(Context& context) {
  check_may_wait();
  ++tally().totals.host_synchronisations;
  const auto streams = scheduler().streams;  // Others may be made while this thread waits.
  for (const auto& stream : streams) {
    if (&stream->context == &context) wait_for(stream->end());
  }
}

void run_unobserved(const Mark& mark) { reach(mark); }

void run_all_unobserved() {
  for (const auto& stream : scheduler().streams) reach(stream->end());
}

void note_pageable_copy(Stream& stream) {
  check_may_stall(Exchange::Stall::kCopying, stream.context.device);
  if (!scheduler().observed.includes(stream.id, stream.end().tick)) {
    ++tally().totals.host_synchronisations;
  }
}

int& open_groups() {
  thread_local int depth = 0;
  return depth;
}

Stream*& own_capture() {
  thread_local Stream* stream = nullptr;
  return stream;
}

void check_may_stall(Exchange::Stall stall, int device) {
  if (stall == Exchange::Stall::kAllocating) check_outside_capture("allocating or freeing");
  for (const auto& stream : scheduler().streams) {
    if (stream->last_exchange <= stream->finished) continue;
    for (const Work& work : stream->queue) {
      if (!work.exchange || !work.exchange->could_deadlock(stall, device)) continue;
      // Ranks connect together, so real NCCL would not have launched this yet, or what follows it.
      if (stall == Exchange::Stall::kConnecting && work.connects) break;
      refuse(CUDA_ERROR_NOT_PERMITTED, "stall-in-collective",
             "on GPU {} this may wait for the {} on GPU {}, which still lacks a rank", device,
             work.name, stream->context.device);
    }
  }
}

}  // namespace gpu_simulator
