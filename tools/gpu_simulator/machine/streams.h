// Streams. Work waits in its queue until the host asks for its result, so a missing wait shows.
// Each piece of work knows by a vector clock what is certain to come before it.
#pragma once

#include <chrono>
#include <cstdint>
#include <deque>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include <cuda.h>

#include "tools/gpu_simulator/machine/contexts.h"
#include "tools/gpu_simulator/machine/entry.h"

namespace gpu_simulator {

/// For each stream, how many pieces of its work have happened.
class Clock {
 public:
  bool includes(int stream, std::uint64_t tick) const;
  void include(int stream, std::uint64_t tick);
  void include(const Clock& other);

 private:
  std::vector<std::uint64_t> ticks_;
};

/// Work that needs other GPUs, and holds up its stream until they have done their part.
class Exchange {
 public:
  enum class State : std::uint8_t {
    /// A rank may yet make the call that this one waits for.
    kAwaitsCall,
    /// All ranks have made their calls, but some are behind other work.
    kAwaitsStream,
    /// It will never end, unless it is aborted.
    kFailed,
  };
  /// What the host does that may wait for GPUs, and so for an exchange.
  /// Allocating may wait for a GPU's peers too.
  enum class Stall : std::uint8_t { kAllocating, kLoading, kCopying, kConnecting };

  virtual ~Exchange() = default;
  /// Does what can be done, and returns true at the end.
  virtual bool advance() = 0;
  virtual State state() const = 0;
  /// Tells it that nothing has moved for `idle`, or that nothing ever can.
  virtual void on_idle(std::chrono::milliseconds idle, bool is_deadlock) = 0;
  /// Could such a stall on `device` keep a rank of this process from making its call?
  virtual bool could_deadlock(Stall stall, int device) const = 0;
};

struct Stream;

/// The point in a stream after `tick` pieces of work.
struct Mark {
  Stream* stream = nullptr;
  std::uint64_t tick = 0;
  Clock clock = {};
};

/// One of `run`, `exchange` and `awaited` is set.
struct Work {
  std::string name;
  std::function<void()> run = {};
  std::shared_ptr<Exchange> exchange = {};
  Mark awaited = {};
  /// What to count each time that it is queued, and the kernel that it runs, if any.
  std::uint64_t* counter = nullptr;
  CUfunction kernel = nullptr;
  /// A graph takes one entry of the queue, which its first piece of work stands for.
  bool takes_entry = true;
  /// Whether it is an exchange for which NCCL makes new connections.
  bool connects = false;

  int stream = 0;
  std::uint64_t tick = 0;
  Clock after = {};
  bool has_started = false;
};

struct Stream {
  int id;
  Context& context;
  std::deque<Work> queue = {};
  std::uint64_t finished = 0, last_exchange = 0;
  /// What comes before any work that is queued from now on.
  Clock clock = {};
  /// While a graph is captured, work goes here and does not run.
  std::optional<std::vector<Work>> captured = {};

  void enqueue(Work work);
  Mark end();
  /// Refuses what a graph cannot hold.
  void check_not_capturing(const std::string& what) const;
};

Handles<CUstream, Stream, CUDA_ERROR_INVALID_HANDLE>& stream_handles();
CUstream create_stream(Context& context);
/// Null is the legacy stream of `context`, which no other stream waits for.
Stream& stream_of(CUstream handle, Context& context);
/// As `stream_of`, but refuses a stream of another context.
Stream& own_stream(CUstream handle, Context& context);

/// The work that is being executed.
const Work& running_work();

/// Runs what the mark needs and says if it was reached. Answers with the context's fault, if any.
bool query(const Mark& mark);
void synchronise(const Mark& mark);
void synchronise(Context& context);
/// Runs what can run up to the mark, as a GPU might at any time. The host learns nothing from it.
void run_unobserved(const Mark& mark);
void run_all_unobserved();
/// The driver may wait for the stream in such a copy. That is counted and checked, but nothing
/// runs.
void note_pageable_copy(Stream& stream);

/// How many NCCL groups this thread has open.
int& open_groups();
/// The stream that this thread is capturing, if any.
Stream*& own_capture();
/// Refuses a stall that could deadlock with an exchange that lacks a rank.
void check_may_stall(Exchange::Stall stall, int device);

}  // namespace gpu_simulator
