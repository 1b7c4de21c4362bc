#include "tools/gpu_simulator/ptx/builder.h"

#include <algorithm>
#include <charconv>

#include "tools/gpu_simulator/ptx/lanes.h"
#include "tools/gpu_simulator/ptx/warp.h"

namespace gpu_simulator::ptx {
namespace {

constexpr std::uint64_t kMaxStaticShared = 48 << 10, kMaxLocal = 512 << 10;

/// The special registers that follow from a thread's lane and warp.
Effect lane_register(std::string_view name) {
  static constexpr auto kFill = []<class F>(F) -> Effect {
    return [](const Op& op, Warp& warp, Mask) {
      for (int lane = 0; lane < kWarpSize; ++lane) warp[op.out[0]][lane] = F{}(warp, lane);
    };
  };
  if (name == "%laneid") return kFill([](Warp&, int lane) { return lane; });
  if (name == "%warpid") return kFill([](Warp& warp, int) { return warp.index; });
  if (name == "%lanemask_eq") return kFill([](Warp&, int lane) { return 1U << lane; });
  if (name == "%lanemask_lt") return kFill([](Warp&, int lane) { return (1U << lane) - 1; });
  if (name == "%lanemask_le") return kFill([](Warp&, int lane) { return (2U << lane) - 1; });
  if (name == "%lanemask_ge") return kFill([](Warp&, int lane) { return ~0U << lane; });
  if (name == "%lanemask_gt") return kFill([](Warp&, int lane) { return ~1U << lane; });
  return nullptr;
}

}  // namespace

Builder::Builder(std::string_view name, Symbols module_symbols)
    : symbols_(std::move(module_symbols)) {
  kernel.name = name;
}

void Builder::declare_registers(std::string_view name, std::optional<std::uint64_t> count) {
  if (count) {
    scopes_.back().ranges[name] = *count;
  } else {
    scopes_.back().registers[name] = new_register();
  }
}

void Builder::declare(std::string_view name, Symbol symbol) {
  if (symbol.space == Space::kParam) {
    const std::uint64_t offset =
        (kernel.parameter_bytes + symbol.alignment - 1) & -symbol.alignment;
    symbol.address = offset;
    kernel.parameters.push_back(
        {static_cast<std::uint32_t>(offset), static_cast<std::uint32_t>(symbol.size)});
    kernel.parameter_bytes = offset + symbol.size;
  }
  symbols_.insert_or_assign(name, symbol);
}

void Builder::place_label(std::string_view label) {
  if (!labels_.emplace(label, kernel.ops.size()).second) invalid("{} is defined twice", label);
}

void Builder::declare_branch_table(std::string_view name, std::vector<std::string_view> labels) {
  tables_[name] = std::move(labels);
}

void Builder::add(Instruction instruction, const std::optional<Operand>& guard,
                  std::uint32_t line) {
  first_op_ = kernel.ops.size();
  temporaries_used_ = 0;
  constexpr std::array kFamilies = {decode_move,       decode_memory,  decode_comparison,
                                    decode_conversion, decode_float,   decode_integer,
                                    decode_bits,       decode_control, decode_warp};
  if (std::ranges::none_of(kFamilies, [&](auto decode) { return decode(instruction, *this); })) {
    instruction.unknown();
  }
  instruction.check_all_taken();
  for (Op& op : std::span(kernel.ops).subspan(first_op_)) {
    op.line = line;
    op.guard = guard ? destination(*guard) : kNoReg;
    op.guard_is_negated = guard && guard->is_negated;
  }
  kernel.ops.back().is_counted = true;
}

std::uint32_t Builder::position_of(std::string_view label) const {
  const auto found = labels_.find(label);
  if (found == labels_.end()) invalid("there is no label {}", label);
  return found->second;
}

Kernel Builder::finish() {
  emit({.kind = Op::Kind::kExit});
  for (const auto& [position, label] : branches_) {
    Op& op = kernel.ops[position];
    if (op.kind == Op::Kind::kBranch) {
      op.target = position_of(label);
      continue;
    }
    if (!tables_.contains(label)) invalid("there is no branch table {}", label);
    op.target = kernel.branch_tables.size();
    auto& table = kernel.branch_tables.emplace_back();
    for (const std::string_view entry : tables_[label]) table.push_back(position_of(entry));
  }
  rank_ops(kernel);
  return std::move(kernel);
}

std::optional<Reg> Builder::find_register(std::string_view name) {
  const std::string_view stem = name.substr(0, name.find_last_not_of("0123456789") + 1);
  std::uint64_t number = UINT64_MAX;
  std::from_chars(name.begin() + stem.size(), name.end(), number);
  for (auto scope = scopes_.rbegin(); scope != scopes_.rend(); ++scope) {
    if (const auto known = scope->registers.find(name); known != scope->registers.end()) {
      return known->second;
    }
    const auto range = scope->ranges.find(stem);
    if (range != scope->ranges.end() && number < range->second) {
      return scope->registers[name] = new_register();
    }
  }
  return std::nullopt;
}

std::optional<Reg> Builder::special_register(std::string_view name) {
  if (name == "WARP_SZ") return literal(kWarpSize);
  if (const Effect fill = lane_register(name)) {
    const Reg result = temporary();
    emit({.kind = Op::Kind::kEffect, .effect = fill, .out = {result}});
    return result;
  }
  constexpr std::array<std::string_view, 4> kStems = {"%tid.", "%ntid.", "%ctaid.", "%nctaid."};
  const auto stem = std::ranges::find(kStems, name.substr(0, name.size() - 1));
  const int axis = name.back() - 'x';
  if (stem == kStems.end() || axis < 0 || axis > 2) return std::nullopt;
  Reg& reg = coordinates_[name];
  if (reg == kNoReg) {
    reg = new_register();
    kernel.coordinate_reads.push_back({reg, static_cast<Coordinate>(stem - kStems.begin()), axis});
  }
  return reg;
}

Address Builder::address_of_symbol(std::string_view name) {
  const auto found = symbols_.find(name);
  if (found == symbols_.end()) invalid("{} is not declared", name);
  Symbol& symbol = found->second;
  if (symbol.space == Space::kParam)
    invalid("the simulator takes no address of parameter {}", name);
  if (symbol.address) return *symbol.address;

  const bool is_shared = symbol.space == Space::kShared;
  std::vector<Variable>& variables = is_shared ? kernel.shared : kernel.local;
  // All dynamic variables are the same memory.
  const auto dynamic = std::ranges::find_if(variables, &Variable::is_dynamic);
  if (symbol.is_dynamic && dynamic != variables.end()) return dynamic->address;
  if (is_shared && (kernel.static_shared_bytes += symbol.size) > kMaxStaticShared) {
    refuse(CUDA_ERROR_INVALID_PTX, "shared-limit", "{} has over 48 KiB of static shared memory",
           kernel.name);
  }
  if (symbol.size > kMaxLocal) invalid("{} has over 512 KiB of local memory", kernel.name);
  // It is aligned as declared and no better.
  symbol.address = (variables.size() + 1) * kVariableSpacing + kVariableSpacing / 2 +
                   (symbol.is_dynamic ? 0 : symbol.alignment);
  variables.push_back({std::string(name), *symbol.address, static_cast<std::uint32_t>(symbol.size),
                       symbol.is_dynamic});
  return *symbol.address;
}

Reg Builder::read(const Operand& operand, Type type) {
  if (operand.text.empty()) invalid("expected one value, not a list");
  if (operand.is_number()) return literal(operand.number(type));
  if (const auto reg = find_register(operand.text)) {
    return operand.is_negated ? compute(lanewise([](bool p) { return !p; }), *reg) : *reg;
  }
  if (const auto reg = special_register(operand.text)) return *reg;
  return literal(address_of_symbol(operand.text) + (operand.is_address ? 0 : operand.offset));
}

Reg Builder::literal(Bits value) {
  Reg& reg = literals_[value];
  if (reg == kNoReg) kernel.literals.push_back({reg = new_register(), value});
  return reg;
}

Reg Builder::parameter(const Operand& address, std::uint32_t offset, std::uint32_t size) {
  const auto found = symbols_.find(address.text);
  if (found == symbols_.end() || found->second.space != Space::kParam) {
    invalid("{} is no parameter", address.text);
  }
  if (address.offset < 0 || std::cmp_greater(address.offset + offset + size, found->second.size)) {
    invalid("a read runs off parameter {}", address.text);
  }
  const auto start = static_cast<std::uint32_t>(*found->second.address + address.offset + offset);
  kernel.parameter_reads.push_back({new_register(), {start, size}});
  return kernel.parameter_reads.back().reg;
}

Reg Builder::destination(const Operand& operand) {
  if (operand.text == "_") return kNoReg;
  const auto reg = find_register(operand.text);
  if (!reg) invalid("'{}' is no register", operand.text);
  return *reg;
}

Reg Builder::temporary() {
  if (temporaries_used_ == temporaries_.size()) temporaries_.push_back(new_register());
  return temporaries_[temporaries_used_++];
}

Reg Builder::carry() {
  if (carry_ == kNoReg) carry_ = new_register();
  return carry_;
}

Reg Builder::compute(Compute function, Reg a, Reg b, Reg c, Reg d) {
  const Reg result = temporary();
  emit({.kind = Op::Kind::kCompute, .compute = function, .in = {a, b, c, d}, .out = {result}});
  return result;
}

void Builder::write(const Operand& operand, Reg value) {
  const Reg target = operand.text == "_" ? temporary() : destination(operand);
  const auto can_retarget_last_op = [&] {
    if (kernel.ops.size() == first_op_) return false;
    const Op& last = kernel.ops.back();
    return last.kind == Op::Kind::kCompute && last.out[0] == value &&
           std::ranges::count(last.in, target) == 0;
  };
  if (!can_retarget_last_op()) compute(lanewise([](Bits x) { return x; }), value);
  if (target != value) kernel.ops.back().out[0] = target;
}

void Builder::emit(Op op) { kernel.ops.push_back(op); }

void Builder::emit_branch(Op op, std::string_view label) {
  branches_.emplace_back(kernel.ops.size(), label);
  emit(op);
}

Sources read_sources(Instruction& in, Builder& b, Type type, int count) {
  Sources sources = {};
  for (int i = 0; i < count; ++i) sources[i] = b.read(in.operand(i + 1), type);
  return sources;
}

Reg high_half(Builder& b, Reg pair) {
  return b.compute(lanewise([](Bits x) { return x >> 16; }), pair);
}

Reg pair_of(Builder& b, Reg low, Reg high) {
  return b.compute(lanewise([](Bits x, Bits y) { return (x & 0xffff) | y << 16; }), low, high);
}

Reg on_each_element(Builder& b, Type type, Sources sources,
                    const std::function<Reg(Sources)>& scalar) {
  const Reg low = scalar(sources);
  if (!type.is_pair) return low;
  for (Reg& source : sources) {
    if (source != kNoReg) source = high_half(b, source);
  }
  return pair_of(b, low, scalar(sources));
}

}  // namespace gpu_simulator::ptx
