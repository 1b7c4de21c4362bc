// In each process, one member of a group leads: it reads the buffers of the others there, deals
// with the leaders of the other processes, and writes everyone's results.
#include "weft/runtime/mpi/transport.h"

#include <algorithm>
#include <functional>
#include <map>
#include <utility>

#include "weft/ir/eval/evaluate.h"
#include "weft/runtime/abi.h"
#include "weft/runtime/cpu/reduce.h"
#include "weft/runtime/cpu/threads.h"
#include "weft/runtime/mpi/wire.h"
#include "weft/runtime/platform.h"

namespace weft::runtime::mpi {
namespace {

/// The buffers of one member.
struct Member {
  const char* source;
  char* target;
};

/// A group as its leader in this process sees it.
struct Team {
  std::unique_ptr<Wire> wire;
  /// For each process, its members' positions in the group.
  std::vector<std::vector<int>> positions;
  /// Which of those is this process.
  int own = 0;
  std::vector<Member> members;

  /// So many elements for each member of each process.
  Parts parts(DType dtype, std::int64_t count) const {
    Parts parts(dtype);
    for (const std::vector<int>& process : positions) parts.add(std::ssize(process) * count);
    return parts;
  }

  /// Reduces some bytes of this process's sources.
  void reduce(Reduction reduction, DType dtype, std::int64_t offset, std::int64_t bytes,
              char* target) const {
    std::vector<const char*> sources;
    sources.reserve(members.size());
    for (const Member& member : members) sources.push_back(member.source + offset);
    parallel_for_bytes(bytes, [&](std::int64_t begin, std::int64_t end) {
      reduce_buffers(reduction, dtype, sources, {&target, 1}, begin, end);
    });
  }
};

/// Goes through a buffer from its start, a row at a time.
class Rows {
 public:
  Rows(SharedBuffer buffer, std::int64_t row_bytes)
      : buffer_(std::move(buffer)), row_bytes_(row_bytes) {}

  char* next() { return static_cast<char*>(buffer_->data()) + row_bytes_ * taken_++; }
  void write(const char* source) { weft_copy(next(), source, row_bytes_); }
  void read(char* target) { weft_copy(target, next(), row_bytes_); }

 private:
  SharedBuffer buffer_;
  std::int64_t row_bytes_, taken_ = 0;
};

void lead_all_reduce(const Team& team, Reduction reduction, const Transfer& transfer) {
  const std::int64_t row = transfer.row_bytes();
  const SharedBuffer data = Buffer::allocate(row);
  team.reduce(reduction, transfer.dtype, 0, row, static_cast<char*>(data->data()));
  team.wire->all_reduce(reduction, transfer.dtype, transfer.count, data);
  for (const Member& member : team.members) weft_copy(member.target, data->data(), row);
}

void lead_reduce_scatter(const Team& team, Reduction reduction, const Transfer& transfer) {
  const std::int64_t row = transfer.row_bytes();
  const Parts parts = team.parts(transfer.dtype, transfer.count);
  const SharedBuffer data = Buffer::allocate(parts.bytes());
  Rows sent(data, row);
  for (const std::vector<int>& process : team.positions) {
    for (const int to : process) team.reduce(reduction, transfer.dtype, to * row, row, sent.next());
  }
  Rows received(team.wire->reduce_scatter(reduction, parts, data), row);
  for (const Member& member : team.members) received.read(member.target);
}

void lead_all_gather(const Team& team, const Transfer& transfer) {
  const std::int64_t row = transfer.row_bytes();
  const Parts parts = team.parts(transfer.dtype, transfer.count);
  const SharedBuffer data = Buffer::allocate(parts.bytes());
  char* own = parts.address(team.own, data);
  for (const Member& member : team.members) {
    weft_copy(std::exchange(own, own + row), member.source, row);
  }
  team.wire->all_gather(parts, data);
  for (const Member& member : team.members) {
    Rows received(data, row);
    for (const std::vector<int>& process : team.positions) {
      for (const int from : process) received.read(member.target + from * row);
    }
  }
}

/// A part holds its rows by sender, and then by receiver.
void lead_all_to_all(const Team& team, const Transfer& transfer) {
  const std::int64_t row = transfer.row_bytes();
  const Parts parts = team.parts(transfer.dtype, transfer.count * std::ssize(team.members));
  const SharedBuffer data = Buffer::allocate(parts.bytes());
  Rows sent(data, row);
  for (const std::vector<int>& process : team.positions) {
    for (const Member& member : team.members) {
      for (const int to : process) sent.write(member.source + to * row);
    }
  }
  Rows received(team.wire->all_to_all(parts, data), row);
  for (const std::vector<int>& process : team.positions) {
    for (const int from : process) {
      for (const Member& member : team.members) received.read(member.target + from * row);
    }
  }
}

/// A sum of f16 or bf16 is rounded once, as within a process, so its partial sums travel as f32.
void summing_halves_in_f32(Reduction reduction, const Transfer& transfer, int source_rows,
                           const std::function<void(const Transfer&)>& reduce) {
  if (reduction != Reduction::kSum || (transfer.dtype != f16 && transfer.dtype != bf16)) {
    return reduce(transfer);
  }
  const ir::Type sources{f32, {source_rows * transfer.count}}, sums{f32, {transfer.count}};
  const SharedBuffer source = Buffer::allocate(sources.bytes());
  const SharedBuffer target = Buffer::allocate(sums.bytes());
  ir::convert_elements({{transfer.dtype, sources.shape}, const_cast<void*>(transfer.source)},
                       {sources, source->data()});
  reduce({f32, transfer.count, source->data(), target->data()});
  ir::convert_elements({sums, target->data()}, {{transfer.dtype, sums.shape}, transfer.target});
}

class MpiCommunicator final : public Communicator {
 public:
  MpiCommunicator(Meeting& meeting, const Roster& roster, int rank, Communicator& local)
      : meeting_(meeting),
        seats_(roster.seats),
        seat_(roster.seats[rank]),
        local_(local),
        port_{meeting.communicator(), [this](Requests& requests) {
                meeting_.await(requests, [this] { throw_if_failed(); });
              }} {}

  void all_reduce(const Group& group, Reduction reduction, const Transfer& transfer) override {
    const Neighbours neighbours = neighbours_in(group);
    if (neighbours.are_all) return local_.all_reduce(neighbours.group(), reduction, transfer);
    summing_halves_in_f32(reduction, transfer, 1, [&](const Transfer& wide) {
      through_leader(group, neighbours, wide,
                     [&](const Team& team) { lead_all_reduce(team, reduction, wide); });
    });
  }

  void reduce_scatter(const Group& group, Reduction reduction, const Transfer& transfer) override {
    const Neighbours neighbours = neighbours_in(group);
    if (neighbours.are_all) return local_.reduce_scatter(neighbours.group(), reduction, transfer);
    summing_halves_in_f32(reduction, transfer, group.size(), [&](const Transfer& wide) {
      through_leader(group, neighbours, wide,
                     [&](const Team& team) { lead_reduce_scatter(team, reduction, wide); });
    });
  }

  void all_gather(const Group& group, const Transfer& transfer) override {
    const Neighbours neighbours = neighbours_in(group);
    if (neighbours.are_all) return local_.all_gather(neighbours.group(), transfer);
    through_leader(group, neighbours, transfer,
                   [&](const Team& team) { lead_all_gather(team, transfer); });
  }

  void all_to_all(const Group& group, const Transfer& transfer) override {
    const Neighbours neighbours = neighbours_in(group);
    if (neighbours.are_all) return local_.all_to_all(neighbours.group(), transfer);
    through_leader(group, neighbours, transfer,
                   [&](const Team& team) { lead_all_to_all(team, transfer); });
  }

  void permute(int to, int from, const Transfer& transfer) override {
    if (!is_remote(to) && !is_remote(from)) {
      return local_.permute(local_rank_of(to), local_rank_of(from), transfer);
    }
    Parts row(transfer.dtype);
    row.add(transfer.count);
    Requests requests;
    SharedBuffer received;
    if (is_remote(from)) {
      received = requests.keep(Buffer::allocate(row.bytes()));
      port_.receive(requests, route_to(from), row.dtype, row.total, received->data());
    }
    if (is_remote(to)) {
      void* sent = requests.keep(Buffer::allocate(row.bytes()))->data();
      weft_copy(sent, transfer.source, row.bytes());
      port_.send(requests, route_to(to), row.dtype, row.total, sent);
    }
    local_.permute(local_rank_of(to), local_rank_of(from), transfer);
    port_.await(requests);
    if (received) weft_copy(transfer.target, received->data(), row.bytes());
  }

  void throw_if_failed() override {
    local_.throw_if_failed();
    meeting_.throw_if_failed();
  }

 private:
  /// The members of a group that are in this process, by their local ranks.
  struct Neighbours {
    std::vector<int> ranks;
    int position = 0;
    bool are_all = false;

    Group group() const { return {ranks, position}; }
  };

  bool is_remote(int rank) const {
    return rank != kNobody && seats_[rank].process != seat_.process;
  }

  int local_rank_of(int rank) const {
    return rank == kNobody || is_remote(rank) ? kNobody : seats_[rank].local_rank;
  }

  Route route_to(int rank) const {
    // Cantor's numbering of pairs keeps the tags small.
    const auto tag = [](int from, int to) { return (from + to) * (from + to + 1) / 2 + to; };
    const Roster::Seat other = seats_[rank];
    return {other.process, tag(seat_.local_rank, other.local_rank),
            tag(other.local_rank, seat_.local_rank)};
  }

  Neighbours neighbours_in(const Group& group) const {
    Neighbours neighbours;
    for (int i = 0; i < group.size(); ++i) {
      if (i == group.position) neighbours.position = static_cast<int>(neighbours.ranks.size());
      if (!is_remote(group.ranks[i])) neighbours.ranks.push_back(local_rank_of(group.ranks[i]));
    }
    neighbours.are_all = neighbours.ranks.size() == group.ranks.size();
    return neighbours;
  }

  Team team_of(const Group& group, std::vector<Member> members) const {
    std::map<int, std::vector<int>> by_process;
    for (int i = 0; i < group.size(); ++i) by_process[seats_[group.ranks[i]].process].push_back(i);
    Team team;
    team.members = std::move(members);
    std::vector<Route> routes;
    for (auto& [process, positions] : by_process) {
      if (process == seat_.process) team.own = static_cast<int>(routes.size());
      routes.push_back(route_to(group.ranks[positions.front()]));
      team.positions.push_back(std::move(positions));
    }
    team.wire =
        Wire::connect(port_, std::move(routes), team.own, group.size() == std::ssize(seats_));
    return team;
  }

  void through_leader(const Group& group, const Neighbours& neighbours, const Transfer& transfer,
                      const std::function<void(const Team&)>& lead) {
    const Member own{static_cast<const char*>(transfer.source),
                     static_cast<char*>(transfer.target)};
    std::vector<Member> members(neighbours.ranks.size());
    local_.all_gather(neighbours.group(), {u8, sizeof own, &own, members.data()});
    if (neighbours.position == 0) lead(team_of(group, std::move(members)));
    // The others wait here until the leader is done with their buffers.
    local_.all_gather(neighbours.group(), {u8, 0, nullptr, nullptr});
  }

  Meeting& meeting_;
  std::span<const Roster::Seat> seats_;
  Roster::Seat seat_;
  Communicator& local_;
  Port port_;
};

}  // namespace

Roster::Roster(std::span<const Device> devices) {
  std::map<int, int> rank_counts;
  for (const Device device : devices) rank_counts[device.process_index()] = 0;
  for (const auto& [process, count] : rank_counts) processes.push_back(process);
  for (int rank = 0; rank < std::ssize(devices); ++rank) {
    const int process = devices[rank].process_index();
    const auto position = std::ranges::lower_bound(processes, process) - processes.begin();
    seats.push_back({static_cast<int>(position), rank_counts[process]++});
    if (is_local(devices[rank])) own_ranks.push_back(rank);
  }
}

std::unique_ptr<Communicator> connect_across_processes(Meeting& meeting, const Roster& roster,
                                                       int rank, Communicator& local) {
  return std::make_unique<MpiCommunicator>(meeting, roster, rank, local);
}

}  // namespace weft::runtime::mpi
