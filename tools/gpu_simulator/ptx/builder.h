// Builds one kernel: resolves names to registers, and collects the ops of each instruction.
#pragma once

#include <functional>
#include <map>
#include <span>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "tools/gpu_simulator/ptx/program.h"
#include "tools/gpu_simulator/ptx/syntax.h"

namespace gpu_simulator::ptx {

/// A variable or parameter, as it is declared.
struct Symbol {
  Space space;
  std::uint64_t size, alignment;
  bool is_dynamic = false;
  /// For a parameter, its offset. A shared or local variable gets one when a kernel first uses it.
  std::optional<Address> address = {};
};
using Symbols = std::map<std::string_view, Symbol>;

class Builder {
 public:
  Builder(std::string_view name, Symbols module_symbols);

  // For the parser.
  void open_scope() { scopes_.emplace_back(); }
  void close_scope() { scopes_.pop_back(); }
  bool is_in_scope() const { return !scopes_.empty(); }
  /// Declares `name`, or with a count, `name0` and so on.
  void declare_registers(std::string_view name, std::optional<std::uint64_t> count);
  void declare(std::string_view name, Symbol symbol);
  void place_label(std::string_view label);
  void declare_branch_table(std::string_view name, std::vector<std::string_view> labels);
  void add(Instruction instruction, const std::optional<Operand>& guard, std::uint32_t line);
  Kernel finish();

  // For the decoders. A value lives until the end of its instruction.
  Reg read(const Operand& operand, Type type);
  Reg literal(Bits value);
  Reg parameter(const Operand& address, std::uint32_t offset, std::uint32_t size);
  /// The register that an operand names.
  Reg destination(const Operand& operand);
  Reg temporary();
  Reg compute(Compute function, Reg a, Reg b = kNoReg, Reg c = kNoReg, Reg d = kNoReg);
  void write(const Operand& operand, Reg value);
  void emit(Op op);
  void emit_branch(Op op, std::string_view label);
  /// The carry flag of `add.cc`.
  Reg carry();

  Kernel kernel;

 private:
  struct Scope {
    std::map<std::string_view, std::uint64_t> ranges;
    std::unordered_map<std::string_view, Reg> registers;
  };

  Reg new_register() { return kernel.registers++; }
  std::optional<Reg> find_register(std::string_view name);
  std::optional<Reg> special_register(std::string_view name);
  Address address_of_symbol(std::string_view name);
  std::uint32_t position_of(std::string_view label) const;

  Symbols symbols_;
  std::vector<Scope> scopes_;
  std::unordered_map<Bits, Reg> literals_;
  std::map<std::string_view, Reg> coordinates_;
  std::vector<Reg> temporaries_;
  std::size_t temporaries_used_ = 0;
  Reg carry_ = kNoReg;

  std::map<std::string_view, std::uint32_t> labels_;
  std::map<std::string_view, std::vector<std::string_view>> tables_;
  std::vector<std::pair<std::size_t, std::string_view>> branches_;
  /// The first op of the instruction that is being decoded.
  std::size_t first_op_ = 0;
};

// Each family decodes the instruction and returns true if it knows the name.
bool decode_move(Instruction& in, Builder& b);
bool decode_integer(Instruction& in, Builder& b);
bool decode_bits(Instruction& in, Builder& b);
bool decode_float(Instruction& in, Builder& b);
bool decode_comparison(Instruction& in, Builder& b);
bool decode_conversion(Instruction& in, Builder& b);
bool decode_memory(Instruction& in, Builder& b);
bool decode_control(Instruction& in, Builder& b);
bool decode_warp(Instruction& in, Builder& b);

/// Operands 1 to `count`, which follow the destination.
using Sources = std::array<Reg, 4>;
Sources read_sources(Instruction& in, Builder& b, Type type, int count);

/// Applies `scalar` to the sources, or for a pair type to each of their halves.
Reg on_each_element(Builder& b, Type type, Sources sources,
                    const std::function<Reg(Sources)>& scalar);
Reg high_half(Builder& b, Reg pair);
Reg pair_of(Builder& b, Reg low, Reg high);

}  // namespace gpu_simulator::ptx
