#include "weft/lowering/plan/carry_rings.h"

#include <algorithm>

#include "weft/lowering/thresholds.h"

namespace weft::lowering {
namespace {

constexpr int kNone = -1;

int count_carries(const Plan& body) { return static_cast<int>(body.outputs.size()); }
int count_constants(const Plan& body) {
  return static_cast<int>(body.inputs.size()) - count_carries(body);
}

/// Gives each carry's next value the memory of some carry, where it can.
class Seating {
 public:
  explicit Seating(const Plan& body)
      : body_(body), seat_(count_carries(body), kNone), guest_(count_carries(body), kNone) {
    for (const Step& step : body.steps) {
      if (step.as<Copy>()) spare_copy(step);
    }
    for (int carry = 0; carry < count_carries(body); ++carry) offer(carry, carry);
    for (int carry = 0; carry < count_carries(body); ++carry) close_ring(carry);
  }

  std::vector<std::vector<int>> rings() const {
    std::vector<std::vector<int>> rings;
    std::vector<bool> is_listed(seat_.size());
    // A ring that is not closed starts at the carry that nothing is written over.
    for (const bool is_closed : {false, true}) {
      for (int first = 0; first < std::ssize(seat_); ++first) {
        if ((guest_[first] != kNone) != is_closed) continue;
        std::vector<int> ring;
        for (int carry = first; carry != kNone && !is_listed[carry]; carry = seat_[carry]) {
          is_listed[carry] = true;
          ring.push_back(carry);
        }
        if (ring.size() > 1) rings.push_back(std::move(ring));
      }
    }
    return rings;
  }

 private:
  void spare_copy(const Step& copy) {
    const Place from = body_.memory.places[copy.reads[0]], to = body_.memory.places[copy.writes[0]];
    if (from.kind == Place::Kind::kInput && from.index >= count_constants(body_) &&
        to.kind == Place::Kind::kOutput && body_.types[copy.reads[0]].bytes() > kMaxStackBuffer) {
      offer(static_cast<int>(to.index), static_cast<int>(from.index) - count_constants(body_));
    }
  }

  /// A carry that has lost its own memory tries that which has been left free for it.
  void close_ring(int last) {
    if (seat_[last] != kNone) return;
    int first = last;
    while (guest_[first] != kNone) first = guest_[first];
    offer(last, first);
  }

  void offer(int carry, int seat) {
    if (seat_[carry] != kNone || guest_[seat] != kNone || !can_write_over(body_, carry, seat))
      return;
    seat_[carry] = seat;
    guest_[seat] = carry;
  }

  const Plan& body_;
  /// By carry: the one that it is written over, and the one that is written over it.
  std::vector<int> seat_, guest_;
};

}  // namespace

std::vector<std::vector<int>> find_carry_rings(const Plan& body) { return Seating(body).rings(); }

bool can_write_over(const Plan& body, int carry, int other) {
  return body.memory.reuse.allows(carry, count_constants(body) + other);
}

}  // namespace weft::lowering
