// Reads the directives and declarations of a module, and hands each instruction to the builder.
#include <algorithm>
#include <bit>
#include <cmath>
#include <cstdlib>
#include <cstring>

#include "tools/gpu_simulator/ptx/builder.h"

namespace gpu_simulator::ptx {
namespace {

class Parser {
 public:
  Parser(Module& module, int device) : module_(module), device_(device), tokens_(module.text) {}

  void parse_module() {
    try {
      parse_header();
      while (!tokens_.peek().empty()) parse_top_level();
    } catch (Refusal& refusal) {
      refusal.message +=
          fmt::format(" (line {}: {})", tokens_.line(), line_of(module_.text, tokens_.line()));
      throw;
    }
  }

 private:
  struct Declaration {
    std::string_view name;
    Symbol symbol;
    Type type;
  };

  void parse_header() {
    tokens_.expect(".version");
    const double version = std::bit_cast<double>(Operand{tokens_.take()}.number(kF64));
    module_.version = static_cast<int>(std::lround(version * 10));
    tokens_.expect(".target");
    const std::string target(tokens_.take());
    if (!target.starts_with("sm_")) invalid("{} is no chip", target);
    module_.target = std::atoi(target.c_str() + 3);
    tokens_.skip_line();
    tokens_.expect(".address_size");
    tokens_.expect("64");
  }

  void parse_top_level() {
    const std::string_view word = tokens_.take();
    if (word == ".visible" || word == ".weak" || word == ".extern") return;
    if (word == ".file" || word == ".pragma") return tokens_.skip_line();
    if (word == ".entry") return parse_kernel();
    if (word == ".func") {
      refuse(CUDA_ERROR_INVALID_PTX, "unknown-instruction",
             "the simulator runs no calls, and a driver supplies no external function");
    }
    const auto space = space_named(word.substr(1));
    if (!space || space == Space::kParam) invalid("unexpected '{}'", word);
    Declaration declared = parse_declaration(*space);
    if (space == Space::kGlobal || space == Space::kConst) allocate(declared);
    symbols_.insert_or_assign(declared.name, declared.symbol);
    tokens_.expect(";");
  }

  /// Parses what follows the space, as in `.align 4 .b8 table[12]`.
  Declaration parse_declaration(Space space) {
    std::optional<Type> type;
    std::uint64_t alignment = 1;
    bool is_pointer = false;
    while (tokens_.peek().starts_with('.')) {
      const std::string_view word = tokens_.take().substr(1);
      if (word == "align") {
        const std::uint64_t value = tokens_.take_integer();
        if (!std::has_single_bit(value)) invalid("{} is no alignment", value);
        if (!is_pointer) alignment = value;  // Otherwise it is that of the pointee.
      } else if (word == "ptr") {
        is_pointer = true;
      } else if (!space_named(word) && !(type = Type::named(word))) {
        invalid("unexpected '.{}'", word);
      }
    }
    if (!type || type->bytes() == 0) invalid("a declaration has no type");
    const std::uint64_t bytes = type->bytes();
    Declaration declared{tokens_.take(), {space, bytes, std::max(alignment, bytes)}, *type};
    while (tokens_.accept("[")) {
      declared.symbol.is_dynamic = tokens_.peek() == "]";
      declared.symbol.size *= declared.symbol.is_dynamic ? 0 : tokens_.take_integer();
      tokens_.expect("]");
    }
    if (declared.symbol.size > INT32_MAX) invalid("{} is too large", declared.name);
    return declared;
  }

  /// Whatever the initialiser leaves out is zero.
  void allocate(Declaration& declared) {
    const std::uint64_t size = std::max<std::uint64_t>(declared.symbol.size, 1);
    Allocation& memory =
        *module_.variables.emplace_back(std::make_unique<Allocation>(device_, size));
    memory.is_constant = declared.symbol.space == Space::kConst;
    declared.symbol.address = memory.address;
    std::fill_n(memory.shadow(memory.address), size, Allocation::kWritten);
    if (!tokens_.accept("=")) return;
    const Operand initialiser = tokens_.take_operand();
    const std::vector<Operand> values =
        initialiser.list.empty() ? std::vector{initialiser} : initialiser.list;
    const std::size_t bytes = declared.type.bytes();
    if (values.size() * bytes > size) invalid("{} has too many values", declared.name);
    for (std::size_t i = 0; i < values.size(); ++i) {
      const Bits bits = values[i].number(declared.type);
      std::memcpy(memory.data(memory.address + i * bytes), &bits, bytes);
    }
  }

  void parse_kernel() {
    Builder builder(tokens_.take(), symbols_);
    if (builder.kernel.name.find('.') != std::string::npos) invalid("a kernel's name has a dot");
    if (tokens_.accept("(") && !tokens_.accept(")")) {
      do {
        tokens_.expect(".param");
        const Declaration declared = parse_declaration(Space::kParam);
        builder.declare(declared.name, declared.symbol);
      } while (tokens_.accept(","));
      tokens_.expect(")");
    }
    if (builder.kernel.parameter_bytes > 4096) {
      refuse(CUDA_ERROR_INVALID_PTX, "parameter-limit", "{} has {} bytes of parameters, over 4096",
             builder.kernel.name, builder.kernel.parameter_bytes);
    }
    while (tokens_.peek() != "{") parse_tuning(builder.kernel);
    do {
      parse_statement(builder);
    } while (builder.is_in_scope());
    const std::string name = builder.kernel.name;
    if (!module_.kernels.emplace(name, builder.finish()).second)
      invalid("{} is defined twice", name);
  }

  void parse_tuning(Kernel& kernel) {
    const std::string_view word = tokens_.take();
    std::array<std::uint32_t, 3> values = {1, 1, 1};
    for (std::uint32_t& value : values) {
      value = tokens_.take_integer();
      if (!tokens_.accept(",")) break;
    }
    if (word == ".maxntid") {
      kernel.max_threads = std::uint64_t{values[0]} * values[1] * values[2];
    } else if (word == ".reqntid") {
      kernel.required_block = values;
    } else if (word != ".minnctapersm" && word != ".maxnreg") {
      invalid("unexpected '{}'", word);
    }
  }

  void parse_statement(Builder& builder) {
    std::optional<Operand> guard;
    if (tokens_.accept("@")) guard = tokens_.take_operand();
    const std::string_view word = tokens_.take();
    if (word == "{") return builder.open_scope();
    if (word == "}") return builder.close_scope();
    if (word == ".loc" || word == ".pragma") return tokens_.skip_line();
    if (word == ".reg") return parse_registers(builder);
    if (word == ".shared" || word == ".local") {
      const Declaration declared = parse_declaration(*space_named(word.substr(1)));
      builder.declare(declared.name, declared.symbol);
      return tokens_.expect(";");
    }
    if (tokens_.accept(":")) return parse_label(builder, word);

    const std::uint32_t line = tokens_.line();
    std::vector<Operand> operands;
    if (tokens_.peek() != ";") {
      do {
        operands.push_back(tokens_.take_operand());
      } while (tokens_.accept(","));
    }
    tokens_.expect(";");
    builder.add({word, std::move(operands)}, guard, line);
  }

  void parse_registers(Builder& builder) {
    if (!Type::named(tokens_.take().substr(1))) invalid("the simulator has no such registers");
    do {
      const std::string_view name = tokens_.take();
      std::optional<std::uint64_t> count;
      if (tokens_.accept("<")) {
        count = tokens_.take_integer();
        tokens_.expect(">");
      }
      builder.declare_registers(name, count);
    } while (tokens_.accept(","));
    tokens_.expect(";");
  }

  void parse_label(Builder& builder, std::string_view name) {
    if (!tokens_.accept(".branchtargets")) return builder.place_label(name);
    std::vector<std::string_view> labels;
    do {
      labels.push_back(tokens_.take());
    } while (tokens_.accept(","));
    tokens_.expect(";");
    builder.declare_branch_table(name, std::move(labels));
  }

  Module& module_;
  int device_;
  Tokens tokens_;
  Symbols symbols_;
};

}  // namespace

std::shared_ptr<Module> load_module(std::string text, int device) {
  auto module = std::make_shared<Module>();
  module->text = std::move(text);
  Parser(*module, device).parse_module();
  return module;
}

}  // namespace gpu_simulator::ptx
