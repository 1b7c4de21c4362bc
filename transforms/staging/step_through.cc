#include "weft/transforms/staging/step_through.h"

#include <algorithm>
#include <exception>
#include <list>
#include <map>
#include <memory>
#include <string>
#include <string_view>
#include <utility>

#include "weft/core/ops/internal.h"
#include "weft/core/storage.h"
#include "weft/core/switches.h"
#include "weft/core/trace/level.h"
#include "weft/ir/mesh.h"
#include "weft/ir/uniform.h"
#include "weft/runtime/platform.h"
#include "weft/transforms/batching/axes.h"
#include "weft/transforms/batching/equal_rows.h"
#include "weft/transforms/rules/nested.h"
#include "weft/transforms/staging/turns.h"
#include "weft/transforms/staging/untraced_ops.h"

namespace weft::detail {
namespace {

/// Takes a rank out of a collective that a failed one will never reach.
struct Abandoned : Error {
  Abandoned() : Error("another rank of the pmap has failed") {}
};

/// A rank at a collective.
struct Arrival {
  ir::Op op;
  Location location;
  Arrays operands;
};

bool is_same_collective(const Arrival& a, const Arrival& b) {
  if (!a.op.is(b.op.primitive())) return false;
  const auto &x = a.op.as<ir::Collective>(), &y = b.op.as<ir::Collective>();
  // Branches that are not traced are not promoted with each other, so a bare number may differ.
  const auto fit = [](const Array& u, const Array& v) {
    return u.shape() == v.shape() && (u.dtype() == v.dtype() || u.is_weak() || v.is_weak());
  };
  return a.location.line() == b.location.line() && a.location.column() == b.location.column() &&
         std::string_view(a.location.file_name()) == b.location.file_name() && x.axes == y.axes &&
         x.groups == y.groups && std::ranges::equal(a.operands, b.operands, fit);
}

struct Meeting {
  /// By rank.
  std::map<std::int64_t, Arrival> arrivals;
  Batched result;
  std::exception_ptr error;

  bool is_over() const { return error || !is_absent(result.value); }

  /// If the op names further axes, this waits for their ranks.
  void compute(const BatchAxis& axis) try {
    const Arrival& first = arrivals.begin()->second;
    std::vector<Batched> inputs;
    for (std::size_t i = 0; i < first.operands.size(); ++i) {
      const auto operand = [&](const auto& entry) { return entry.second.operands[i]; };
      inputs.push_back({as_chosen(stack(each(arrivals, operand))), true});
    }
    result = batch_flat(std::bind_front(bind_all, first.op), std::move(inputs), axis)[0];
  } catch (...) {
    error = std::current_exception();
  }
};

/// The ranks of one call of a `pmap`.
struct Team {
  const ir::Pmap& params;
  Turns& turns;
  /// Those that some rank has yet to reach. With `pmap`s inside this one, there is one for each
  /// place in those.
  std::map<Turns::Place, std::shared_ptr<Meeting>> meetings = {};
  /// The first error, and the first of those that only follow from one.
  std::exception_ptr error = {}, abandonment = {};

  bool has_failed() const { return error || abandonment; }

  void run(const std::function<void()>& work) try {
    if (!has_failed()) work();
  } catch (const Abandoned&) {
    if (!abandonment) abandonment = std::current_exception();
  } catch (...) {
    if (!error) error = std::current_exception();
  }
};

/// A rank's position in one of the `pmap`s around it.
struct Seat {
  Team* team;
  std::int64_t index;
  /// While it computes a collective for the whole team.
  bool stands_for_all = false;

  const std::string& axis() const { return team->params.axis_name; }
};

[[noreturn]] void fail_unmatched(const Seat& seat, std::int64_t other, const std::string& where) {
  fail(
      "rank {} along \"{}\" waits in this collective, but rank {} {}. All must reach the same one: "
      "make the predicate or trip count uniform, with pmax for example",
      seat.index, seat.axis(), other, where);
}

class Rank;
thread_local const Rank* rank_of_thread = nullptr;

/// Intercepts the collectives of one thread. It has no tracers.
class Rank final : public InterpreterBase {
 public:
  /// From the outermost `pmap`.
  explicit Rank(std::vector<Seat> seats)
      : InterpreterBase("pmap", InterpreterKind::kBuiltIn), seats_(std::move(seats)) {}

  const std::vector<Seat>& seats() const { return seats_; }

  Arrays run(const FlatFunction& f, std::span<const Array> arguments, const Site& site) {
    rank_of_thread = this;
    std::list<AxisScope> axes;
    for (const Seat& seat : seats_) axes.emplace_back(seat.team->params);
    const SiteScope scope(site);
    const Activation activation(*this);
    return f(arguments);
  }

  static Turns::Place place_of(std::span<const Seat> seats) {
    return each(seats, [](const Seat& seat) { return seat.index; });
  }

 private:
  /// The innermost seat along one of the axes, or -1.
  std::int64_t depth_among(std::span<const std::string> axes) const {
    std::int64_t depth = std::ssize(seats_) - 1;
    while (depth >= 0 && std::ranges::count(axes, seats_[depth].axis()) == 0) --depth;
    return depth;
  }

  const Array* known_value(const Array& /*tracer*/) override { return nullptr; }

  bool intercepts(const ir::Op& op) override {
    if (op.family() == ir::Family::kCollective) {
      return depth_among(op.as<ir::Collective>().axes) >= 0;
    }
    return std::ranges::any_of(op.programs(), [&](const ir::Program& program) {
      return depth_among(program.free_axes()) >= 0;
    });
  }

  Arrays process(const ir::Op& op, std::span<const Array> operands) override {
    const Activation for_further_collectives(*this);
    if (op.family() != ir::Family::kCollective) return run_untraced(op, operands);
    if (op.is(ir::kAssumeUniform)) return {with_weakness(operands[0], false)};
    const std::vector<std::string>& axes = op.as<ir::Collective>().axes;
    const std::int64_t depth = depth_among(axes);
    if (op.is(ir::kAxisIndex) && axes.size() == 1) {
      const auto index = static_cast<std::int32_t>(seats_[depth].index);
      return {copy_from_host({i32, {}}, &index)};
    }
    return {meet(depth, {op, current_site().location, joined(operands)})};
  }

  bool is_abandoned() const {
    return std::ranges::any_of(seats_, [](const Seat& seat) { return seat.team->has_failed(); });
  }

  /// Adds this rank to the meeting, and computes the collective if it is the last.
  std::shared_ptr<Meeting> arrive(std::int64_t depth, Arrival arrival) {
    Seat& seat = seats_[depth];
    const Turns::Place inner = each(from(seats_, depth + 1), [](const Seat& each_seat) {
      return each_seat.stands_for_all ? -1 : each_seat.index;
    });
    const std::shared_ptr<Meeting> meeting =
        seat.team->meetings.try_emplace(inner, std::make_shared<Meeting>()).first->second;
    if (!meeting->arrivals.empty()) {
      const auto& [other, first] = *meeting->arrivals.begin();
      if (!is_same_collective(first, arrival)) {
        fail_unmatched(seat, other,
                       std::string("is in a different ") + first.op.primitive().name() + ", at " +
                           first.location.file_name() + ":" +
                           std::to_string(first.location.line()));
      }
    }
    meeting->arrivals.emplace(seat.index, std::move(arrival));
    if (std::ssize(meeting->arrivals) == seat.team->params.size) {
      seat.team->meetings.erase(inner);
      seat.stands_for_all = true;
      meeting->compute({seat.team->params.size, seat.axis()});
      seat.stands_for_all = false;
    }
    return meeting;
  }

  Array meet(std::int64_t depth, Arrival arrival) {
    if (is_abandoned()) throw Abandoned();
    const Seat& seat = seats_[depth];
    const std::shared_ptr<Meeting> meeting = arrive(depth, std::move(arrival));
    const auto lacks_ranks = [&] { return std::ssize(meeting->arrivals) < seat.team->params.size; };
    const auto is_over = [&] { return meeting->is_over() || (lacks_ranks() && is_abandoned()); };
    seat.team->turns.wait(place_of(seats_), is_over, lacks_ranks);
    if (meeting->error) std::rethrow_exception(meeting->error);
    if (meeting->is_over()) {
      const auto& [value, mapped] = meeting->result;
      return mapped ? value[seat.index] : value;
    }
    std::int64_t missing = 0;
    while (meeting->arrivals.contains(missing)) ++missing;
    meeting->arrivals.erase(seat.index);
    if (is_abandoned()) throw Abandoned();
    fail_unmatched(seat, missing, "never reaches it");
  }

  std::vector<Seat> seats_;
};

/// Calls `f` on each rank's arguments, and gives their results once all have returned.
std::vector<Arrays> run_ranks(const ir::Pmap& params, const FlatFunction& f,
                              const std::vector<Arrays>& arguments) {
  Turns own_turns;
  const std::vector<Seat> outer = rank_of_thread ? rank_of_thread->seats() : std::vector<Seat>();
  Team team{params, outer.empty() ? own_turns : outer[0].team->turns};
  const Site site = current_site();
  std::vector<Arrays> results(params.size);
  std::size_t ended = 0;
  std::vector<std::thread> threads;
  threads.reserve(params.size);
  team.run([&] {
    // The threads inherit the user's floating-point state.
    const UserCode user_code;
    for (std::int64_t index = 0; index < params.size; ++index) {
      const std::vector<Seat> seats = joined(outer, std::vector{Seat{&team, index}});
      threads.push_back(team.turns.start(Rank::place_of(seats), [&, seats, index] {
        team.run([&] { results[index] = Rank(seats).run(f, arguments[index], site); });
        rank_of_thread = nullptr;
        ++ended;
      }));
    }
  });
  team.turns.wait(
      Rank::place_of(outer), [&] { return ended == threads.size(); }, [] { return false; });
  for (std::thread& thread : threads) thread.join();
  if (team.has_failed()) std::rethrow_exception(team.error ? team.error : team.abandonment);
  return results;
}

std::vector<Arrays> arguments_by_rank(std::span<const Array> leaves, const LeafAxes& in_axes,
                                      std::int64_t size) {
  std::vector<Arrays> arguments(size);
  for (std::size_t i = 0; i < leaves.size(); ++i) {
    Array whole = leaves[i];
    if (const DataNode* data = data_of(whole); data && data->layout) {
      make_contiguous(whole, memory_of(whole));
      whole = with_origin_of(std::move(whole), leaves[i]);
    }
    if (in_axes[i]) whole = mapped_axis_to_front(whole, *in_axes[i]);
    for (std::int64_t rank = 0; rank < size; ++rank) {
      arguments[rank].push_back(with_weakness(in_axes[i] ? whole[rank] : whole, false));
    }
  }
  return arguments;
}

void check_shapes_agree(const std::vector<Arrays>& results) {
  const auto shape = [](const Array& x) { return x.shape(current_site().location); };
  for (std::size_t rank = 1; rank < results.size(); ++rank) {
    if (each(results[rank], shape) == each(results[0], shape)) continue;
    fail("ranks 0 and {} return trees that differ in their structure or their shapes", rank);
  }
}

}  // namespace

bool can_step_through() {
  return should_skip_tracing() && runtime::current_place().count == 1 &&
         Level::top().height() == (rank_of_thread ? 1 : 0);
}

bool is_stepping() { return rank_of_thread && !is_tracing(); }

Arrays step_through(const ir::Pmap& params, const MappedFunction& mapped,
                    std::span<const Array> leaves) {
  const std::vector<Arrays> by_rank =
      run_ranks(params, mapped.f, arguments_by_rank(leaves, mapped.in_axes, params.size));
  check_shapes_agree(by_rank);
  Arrays results;
  for (const std::optional<int> axis : mapped.out_axes()) {
    const std::size_t i = results.size();
    const Array rows = stack(each(by_rank, [&](const Arrays& own) { return own[i]; }));
    if (!axis && !rows_agree(as_chosen(rows))) {
      fail("result {} differs between the ranks along \"{}\", so {}. Reduce it with psum or pmean",
           i, params.axis_name,
           ir::is_over_mesh(params) ? "out_shardings cannot declare it whole"
                                    : "its out_axes cannot be none");
    }
    results.push_back(with_weakness(axis ? mapped_axis_from_front(rows, *axis) : rows[0], false));
  }
  return results;
}

}  // namespace weft::detail
