// Branches, barriers, and the instructions by which the lanes of a warp talk to each other.
#include <algorithm>

#include "tools/gpu_simulator/ptx/builder.h"
#include "tools/gpu_simulator/ptx/lanes.h"
#include "tools/gpu_simulator/ptx/shared_memory.h"
#include "tools/gpu_simulator/ptx/warp.h"

namespace gpu_simulator::ptx {
namespace {

void emit_effect(Builder& b, Effect effect, Sources in = {}, Reg out = kNoReg) {
  b.emit({.kind = Op::Kind::kEffect, .effect = effect, .in = in, .out = {out}});
}

/// The lanes that take part are named by the instruction's last operand.
void emit_warp_sync(Instruction& in, Builder& b, Op op, std::size_t mask_position) {
  in.take_one({"sync"});
  op.in[3] = b.read(in.operand(mask_position), kB32);
  b.emit(op);
}

/// `bar.red` also counts the threads in which a predicate is true.
void decode_reducing_barrier(Instruction& in, Builder& b) {
  const Compute finish[] = {lanewise([](U32 votes) { return votes; }),
                            lanewise([](U32 votes, U32 threads) { return votes == threads; }),
                            lanewise([](U32 votes) { return votes > 0; })};
  const int reduction = in.take_one({"popc", "and", "or"});
  in.take_type();
  const Effect vote = [](const Op& op, Warp& warp, Mask lanes) {
    warp.block->votes += std::popcount(true_lanes(warp[op.in[0]]) & lanes);
  };
  const Effect count = [](const Op& op, Warp& warp, Mask) {
    warp[op.out[0]].fill(warp.block->last_votes);
    warp[op.out[1]].fill(warp.block->threads);
  };
  emit_effect(b, vote, {b.read(in.operand(2), kPredicate)});
  b.emit({.kind = Op::Kind::kBarrier});
  const Reg votes = b.temporary(), threads = b.temporary();
  b.emit({.kind = Op::Kind::kEffect, .effect = count, .out = {votes, threads}});
  b.write(in.operand(0), b.compute(finish[reduction], votes, threads));
}

void decode_barrier(Instruction& in, Builder& b) {
  if (in.take("warp")) {
    const Effect order = [](const Op&, Warp& warp, Mask) {
      warp.block->shared.pass_warp_barrier(warp);
    };
    return emit_warp_sync(in, b, {.kind = Op::Kind::kWarpSync, .effect = order}, 0);
  }
  in.take("cta");
  in.take("aligned");
  b.kernel.has_barrier = true;
  if (in.take("red")) return decode_reducing_barrier(in, b);
  in.take_one({"sync"});
  in.operand(0);  // All threads must come to the same instruction, so its number does not matter.
  b.emit({.kind = Op::Kind::kBarrier});
}

enum class Shuffle : std::uint8_t { kUp, kDown, kButterfly, kIndex };

/// The lane that each lane reads, or -1 if that is out of range.
template <Shuffle kMode>
Register shuffle_sources(const Register& offsets, const Register& limits) {
  Register sources;
  for (S64 lane = 0; lane < kWarpSize; ++lane) {
    const auto by = static_cast<S64>(offsets[lane] & 31),
               segment = static_cast<S64>(limits[lane] >> 8 & 31);
    const S64 first = lane & segment,
              bound = first | (static_cast<S64>(limits[lane] & 31) & ~segment);
    S64 source = first | (by & ~segment);
    if (kMode == Shuffle::kUp) source = lane - by;
    if (kMode == Shuffle::kDown) source = lane + by;
    if (kMode == Shuffle::kButterfly) source = lane ^ by;
    sources[lane] = (kMode == Shuffle::kUp ? source >= bound : source <= bound) ? source : -1;
  }
  return sources;
}

template <Shuffle kMode>
void shuffle(const Op& op, Warp& warp, Mask lanes) {
  const Register values = warp[op.in[0]],
                 sources = shuffle_sources<kMode>(warp[op.in[1]], warp[op.in[2]]);
  const Register& members = warp[op.in[3]];
  Register &results = warp[op.out[0]], &in_range = warp[op.out[1]];
  for (const int lane : Lanes(lanes)) {
    const bool is_in_range = sources[lane] < kWarpSize;
    const int source = is_in_range ? static_cast<int>(sources[lane]) : lane;
    if (!has_lane(lanes & members[lane], source)) {
      warp.blamed_lane = lane;
      refuse(CUDA_ERROR_LAUNCH_FAILED, "missed-shuffle", "it reads lane {}, which takes no part",
             source);
    }
    results[lane] = values[source];
    in_range[lane] = is_in_range ? 1 : 0;
  }
}

/// An effect that gives each lane `F(values, the lanes that take part with it, itself)`.
template <class F>
Effect across_lanes(F) {
  return [](const Op& op, Warp& warp, Mask lanes) {
    const Register values = warp[op.in[0]];
    for (const int lane : Lanes(lanes)) {
      warp[op.out[0]][lane] =
          to_bits(F{}(values, static_cast<Mask>(lanes & warp[op.in[3]][lane]), lane));
    }
  };
}

Effect vote(Instruction& in) {
  using Values = const Register&;
  if (in.take("ballot"))
    return across_lanes([](Values p, Mask m, int) { return true_lanes(p) & m; });
  if (in.take("any"))
    return across_lanes([](Values p, Mask m, int) { return (true_lanes(p) & m) != 0; });
  if (in.take("all"))
    return across_lanes([](Values p, Mask m, int) { return (true_lanes(p) & m) == m; });
  in.take_one({"uni"});
  return across_lanes(
      [](Values p, Mask m, int) { return (true_lanes(p) & m) == 0 || (true_lanes(p) & m) == m; });
}

Mask lanes_like(const Register& values, Mask members, int lane) {
  Mask equal = 0;
  for (const int other : Lanes(members)) equal |= Mask{values[other] == values[lane]} << other;
  return equal;
}

Effect match(Instruction& in) {
  if (in.take_one({"any", "all"}) == 0) {
    return across_lanes([](const Register& x, Mask m, int lane) { return lanes_like(x, m, lane); });
  }
  return across_lanes(
      [](const Register& x, Mask m, int lane) { return lanes_like(x, m, lane) == m ? m : 0; });
}

template <class F>
Effect fold(F) {
  return across_lanes([](const Register& values, Mask members, int lane) {
    auto result = static_cast<S64>(values[lane]);
    for (const int other : Lanes(members & ~(Mask{1} << lane))) {
      result = F{}(result, static_cast<S64>(values[other]));
    }
    return result;
  });
}

Effect reduction(Instruction& in) {
  const Effect effects[] = {fold(std::plus{}),
                            fold([](S64 x, S64 y) { return std::min(x, y); }),
                            fold([](S64 x, S64 y) { return std::max(x, y); }),
                            fold(std::bit_and{}),
                            fold(std::bit_or{}),
                            fold(std::bit_xor{})};
  return effects[in.take_one({"add", "min", "max", "and", "or", "xor"})];
}

}  // namespace

bool decode_control(Instruction& in, Builder& b) {
  if (in.is_any({"bra", "brx", "ret"})) in.take("uni");
  if (in.name == "bra") {
    b.emit_branch({.kind = Op::Kind::kBranch}, in.operand(0).text);
  } else if (in.name == "brx") {
    in.take_one({"idx"});
    b.emit_branch({.kind = Op::Kind::kIndexedBranch, .in = {b.read(in.operand(0), kB32)}},
                  in.operand(1).text);
  } else if (in.is_any({"ret", "exit"})) {
    b.emit({.kind = Op::Kind::kExit});
  } else if (in.name == "trap") {
    emit_effect(b, [](const Op&, Warp& warp, Mask lanes) {
      warp.blamed_lane = *Lanes(lanes);
      refuse(CUDA_ERROR_LAUNCH_FAILED, "trap", "it traps");
    });
  } else if (in.is_any({"bar", "barrier"})) {
    decode_barrier(in, b);
  } else if (in.is_any({"membar", "fence"})) {
    // One warp runs at a time, so all accesses are in one order already.
    in.take_any({"sc", "acq_rel", "acquire", "release"});
    in.take_one({"cta", "cluster", "gl", "gpu", "sys"});
    b.kernel.has_atomics_or_fences = true;
    emit_effect(b, [](const Op&, Warp&, Mask) {});
  } else {
    return false;
  }
  return true;
}

bool decode_warp(Instruction& in, Builder& b) {
  if (!in.is_any({"shfl", "vote", "match", "redux", "activemask"})) return false;
  const Type type = in.take_type();
  if (type.is_float()) in.unknown();
  const Operand& target = in.operand(0);
  const bool has_flag = !target.list.empty();
  Op op{.kind = Op::Kind::kWarpSync, .out = {b.destination(has_flag ? target.list[0] : target)}};
  if (in.name == "activemask") {
    const Effect active = [](const Op& self, Warp& warp, Mask lanes) {
      for (const int lane : Lanes(lanes)) warp[self.out[0]][lane] = lanes;
    };
    emit_effect(b, active, {}, op.out[0]);
  } else if (in.name == "shfl") {
    constexpr Effect kShuffles[] = {shuffle<Shuffle::kUp>, shuffle<Shuffle::kDown>,
                                    shuffle<Shuffle::kButterfly>, shuffle<Shuffle::kIndex>};
    op.effect = kShuffles[in.take_one({"up", "down", "bfly", "idx"})];
    op.in = read_sources(in, b, type, 3);
    if (has_flag) op.out[1] = b.destination(target.list.back());
    emit_warp_sync(in, b, op, 4);
  } else {
    const Reg value = b.read(in.operand(1), type);
    op.effect = in.name == "vote" ? vote(in) : in.name == "match" ? match(in) : reduction(in);
    op.in[0] = in.name == "vote" ? value : b.compute(extension_of(type), value);
    emit_warp_sync(in, b, op, 2);
    if (has_flag)
      b.write(target.list.back(), b.compute(lanewise([](U32 m) { return m != 0; }), op.out[0]));
  }
  return true;
}

}  // namespace gpu_simulator::ptx
