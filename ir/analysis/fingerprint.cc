#include "weft/ir/analysis/fingerprint.h"

#include <cstdint>
#include <variant>
#include <vector>

namespace weft::ir {
namespace {

enum class Closures : bool { kByName, kByIdentity };

/// Every list is preceded by its length, so no two structures give the same bytes.
class Writer {
 public:
  explicit Writer(Closures closures) : closures_(closures) {}

  void write(const Op& op) {
    write_number(op.primitive().id());
    for (const Attribute& attribute : op.attributes()) {
      std::visit([this](const auto& value) { write(value); }, attribute.value);
    }
    write_list(op.programs());
  }

  void write(const Program& program) {
    // Variables are numbered afresh, in the order in which they are assigned.
    std::vector<std::uint64_t> numbers(program.var_count());
    std::uint64_t assigned = 0;
    const auto write_uses = [&](std::span<const Var> vars) {
      write_number(vars.size());
      for (const Var var : vars) write_number(numbers[var]);
    };
    write_number(program.inputs().size());
    for (const Var input : program.inputs()) {
      write(program.type(input).dtype);
      write(program.type(input).shape);
      numbers[input] = assigned++;
    }
    write_number(program.equations().size());
    for (const Equation& equation : program.equations()) {
      write(equation.op);
      write_uses(equation.inputs);
      for (const Var output : equation.outputs) numbers[output] = assigned++;
    }
    write_uses(program.outputs());
  }

  std::string bytes() && { return std::move(bytes_); }

 private:
  void write(bool value) { write_number(value ? 1 : 0); }
  void write(std::int64_t value) { write_number(value); }
  void write(DType value) { write_number(static_cast<std::uint64_t>(value)); }
  void write(const Dims& value) { write_list(value); }

  template <class T>
  void write(const std::vector<T>& value) {
    write_list(value);
  }

  void write(const std::string& value) {
    write_number(value.size());
    bytes_ += value;
  }

  void write(const Scalar& value) {
    write(value.dtype);
    write_number(value.bits);
    if (value.dtype == c128) write_number(value.more_bits);
  }

  void write(const Closure& value) {
    write(value.name);
    if (closures_ == Closures::kByName) return;
    write_number(reinterpret_cast<std::uintptr_t>(value.code.get()));
  }

  void write(const HostArray& value) {
    write(value.type.dtype);
    write(value.type.shape);
    bytes_.append(static_cast<const char*>(value.elements.get()), value.type.bytes());
  }

  template <class List>
  void write_list(const List& list) {
    write_number(list.size());
    for (const auto& item : list) write(item);
  }

  /// Seven bits to a byte, with the top bit set on all but the last. Most numbers take one byte.
  void write_number(std::uint64_t number) {
    for (; number >= 0x80; number >>= 7) bytes_ += static_cast<char>(number | 0x80);
    bytes_ += static_cast<char>(number);
  }

  Closures closures_;
  std::string bytes_;
};

template <class T>
std::string bytes_of(const T& value, Closures closures) {
  Writer writer(closures);
  writer.write(value);
  return std::move(writer).bytes();
}

}  // namespace

std::string fingerprint(const Op& op) { return bytes_of(op, Closures::kByIdentity); }
std::string fingerprint(const Program& program) { return bytes_of(program, Closures::kByIdentity); }
std::string loose_fingerprint(const Op& op) { return bytes_of(op, Closures::kByName); }
std::string loose_fingerprint(const Program& program) {
  return bytes_of(program, Closures::kByName);
}

}  // namespace weft::ir
