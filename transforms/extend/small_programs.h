// The programs on which `check_rules` tries a transformation. Internal.
//
// A program starts with y = x, and each of its steps gives a new y. A step is an operation, or a
// construct such as a loop around further steps. Each construct can also be written out, as a loop
// of two trips is by doing its body twice, and that says what the program must give.
#pragma once

#include <cstddef>
#include <functional>
#include <random>
#include <string>
#include <vector>

#include "weft/transforms/check_rules.h"

namespace weft::detail {

struct SmallStep {
  /// Its place among the operations if it has no body, and else among the constructs.
  std::size_t kind;
  std::vector<SmallStep> body = {};
};
using SmallProgram = std::vector<SmallStep>;

class SmallPrograms {
 public:
  explicit SmallPrograms(const CheckLawsOptions& options);

  /// All those of one and two steps, and then random ones, the same in every run.
  std::vector<SmallProgram> first(std::size_t count) const;
  /// Those that lack one step of this one, or the construct around some.
  static std::vector<SmallProgram> shorter_than(const SmallProgram& program);

  enum class Form : bool { kWrittenOut, kAsItIs };
  /// It refers to this object and to the program.
  ArrayFunction function_of(const SmallProgram& program, Form form) const;
  /// The program in C++.
  std::string text_of(const SmallProgram& program) const;

 private:
  struct Operation {
    std::string text;
    std::function<Array(Array y, Array x)> apply;
  };

  Array run(const SmallProgram& steps, Form form, Array y, const Array& x) const;
  std::string lines_of(const SmallProgram& steps, const std::string& indent) const;
  SmallProgram random_program(int steps, std::mt19937& engine) const;

  /// That of the call of `check_rules`, for errors.
  Site site_ = current_site();
  std::vector<Operation> operations_;
  /// The places of those that are not skipped.
  std::vector<std::size_t> constructs_;
};

}  // namespace weft::detail
