// Sends each device the rows that it needs of other devices' blocks, and no others. Internal.
//
// All windows of one array are planned together. So a row travels once however many slices read it,
// and the row that wraps around in a periodic stencil joins the ring of the ordinary halos.
#pragma once

#include <optional>
#include <vector>

#include "weft/ir/partition/device_code.h"

namespace weft::ir::partition {

class Halos {
 public:
  /// For windows along one axis of an array of this type.
  Halos(const Type& type, int axis, const std::vector<const Rows*>& windows);

  /// Each round is a `ppermute`.
  int round_count() const { return static_cast<int>(rounds_.size()); }
  /// One of those windows. The first that needs a round adds it.
  Var window(DeviceCode& code, Var block, const Rows& rows);

 private:
  /// Consecutive rows of one block, and who needs them.
  struct Message {
    int source, destination;
    Range rows;
  };
  /// Each device sends at most one message and receives at most one, all of the longest's size.
  struct Round {
    std::vector<Message> messages;
    std::vector<bool> sends, receives;
    std::int64_t count;
    std::optional<Var> received = {};
  };

  std::vector<Message> messages_for(int destination, const std::vector<const Rows*>& windows) const;
  void add_to_a_round(const Message& message);
  /// The row with which a message begins, once it is as long as its round's.
  std::int64_t first_row(const Message& message, const Round& round) const;
  Var send(DeviceCode& code, Var block, const Round& round) const;

  Type type_;
  int axis_;
  Rows blocks_;
  std::vector<Round> rounds_;
};

}  // namespace weft::ir::partition
