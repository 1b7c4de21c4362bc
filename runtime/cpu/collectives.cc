#include "weft/runtime/cpu/collectives.h"

#include <utility>
#include <vector>

#include "weft/base/fail.h"
#include "weft/ir/primitives.h"
#include "weft/runtime/communicator.h"

namespace weft::runtime {
namespace {

Communicator& communicator_of(const Context& context) {
  detail::invariant(context.communicator != nullptr, "a collective runs inside a launch");
  return *context.communicator;
}

/// The item for a rank, which is added if the table is too short.
template <class T>
T& grown_to(std::vector<T>& table, std::int64_t rank) {
  if (rank >= std::ssize(table)) table.resize(rank + 1);
  return table[rank];
}

/// Finds a rank's group without a search.
class Partition {
 public:
  explicit Partition(const ir::Collective& collective) {
    if (collective.groups.empty()) add(Dims::range(0, static_cast<int>(collective.size)));
    for (const Dims& group : collective.groups) add(group);
  }

  int group_size() const { return static_cast<int>(groups_[0].size()); }

  Group group_of(int rank) const {
    detail::invariant(rank < std::ssize(places_), "the groups cover every rank of the launch");
    return {groups_[places_[rank].group], places_[rank].position};
  }

 private:
  struct Place {
    std::size_t group = 0;
    int position = 0;
  };

  void add(const Dims& group) {
    for (int i = 0; i < group.size(); ++i) grown_to(places_, group[i]) = {groups_.size(), i};
    groups_.emplace_back(group.begin(), group.end());
  }

  std::vector<std::vector<int>> groups_;
  std::vector<Place> places_;
};

/// `run` gets the communicator, the group and the transfer.
template <class Run>
HostFunction in_groups(Partition partition, DType dtype, std::int64_t count, Run run) {
  return [=, partition = std::move(partition)](Context& context, void* const* buffers) {
    run(communicator_of(context), partition.group_of(context.rank),
        Transfer{dtype, count, buffers[0], buffers[1]});
  };
}

HostFunction prepare_permutation(const ir::Collective& collective, const ir::Type& operand) {
  struct Route {
    int to = Communicator::kNobody, from = Communicator::kNobody;
  };
  std::vector<Route> routes;
  for (const Dims& pair : collective.groups) {
    grown_to(routes, pair[0]).to = static_cast<int>(pair[1]);
    grown_to(routes, pair[1]).from = static_cast<int>(pair[0]);
  }
  return [routes, dtype = operand.dtype, count = operand.size()](Context& context,
                                                                 void* const* buffers) {
    const Route route = context.rank < std::ssize(routes) ? routes[context.rank] : Route{};
    communicator_of(context).permute(route.to, route.from, {dtype, count, buffers[0], buffers[1]});
  };
}

Reduction reduction_of(const ir::Op& op) {
  if (op.is(ir::kPmax)) return Reduction::kMax;
  if (op.is(ir::kPmin)) return Reduction::kMin;
  detail::invariant(op.is(ir::kPsum), "the op is a collective that moves data");
  return Reduction::kSum;
}

HostFunction prepare_collective(const ir::Op& op, const ir::Type& operand) {
  const auto& collective = op.as<ir::Collective>();
  if (op.is(ir::kPpermute)) return prepare_permutation(collective, operand);

  const Partition partition(collective);
  detail::invariant(partition.group_size() > 0, "a collective's axes are bound before it runs");
  const std::int64_t whole = operand.size(), row = whole / partition.group_size();
  if (op.is(ir::kAllGather)) {
    return in_groups(partition, operand.dtype, whole, std::mem_fn(&Communicator::all_gather));
  }
  if (op.is(ir::kAllToAll)) {
    return in_groups(partition, operand.dtype, row, std::mem_fn(&Communicator::all_to_all));
  }
  const bool scatters = op.is(ir::kPsumScatter);
  const auto method = scatters ? &Communicator::reduce_scatter : &Communicator::all_reduce;
  const Reduction reduction = scatters ? Reduction::kSum : reduction_of(op);
  return in_groups(partition, operand.dtype, scatters ? row : whole,
                   [=](Communicator& communicator, const Group& group, const Transfer& transfer) {
                     (communicator.*method)(group, reduction, transfer);
                   });
}

}  // namespace

HostFunction prepare_collectives(const Communication& call) {
  std::vector<HostFunction> functions;
  for (const auto& [op, operand] : call.collectives) {
    functions.push_back(prepare_collective(op, operand));
  }
  if (functions.size() == 1) return functions[0];
  return [functions = std::move(functions)](Context& context, void* const* buffers) {
    for (std::size_t i = 0; i < functions.size(); ++i) {
      void* const own[] = {buffers[i], buffers[functions.size() + i]};
      functions[i](context, own);
    }
  };
}

}  // namespace weft::runtime
