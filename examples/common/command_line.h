// A program's flags, its --help, and the reporting of its errors.
#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

namespace examples {

/// Each `add` ties a flag to a variable, whose present value is the default.
class CommandLine {
 public:
  explicit CommandLine(const std::string& description);
  ~CommandLine();

  /// A whole number of at least `minimum`. A default below that is not shown.
  void add(const std::string& flag, int& value, int minimum, const std::string& help);
  /// A finite number that is not negative.
  void add(const std::string& flag, double& value, const std::string& help);
  /// Text, which --help calls `kind`, such as "DIR".
  void add(const std::string& flag, std::string& value, const std::string& kind,
           const std::string& help);
  /// Text that may be empty.
  void add(const std::string& flag, std::optional<std::string>& value, const std::string& help);
  /// One of `choices`.
  void add_choice(const std::string& flag, std::string& value,
                  const std::vector<std::string>& choices, const std::string& help);
  /// A flag with no value, which sets `value` to true.
  void add_switch(const std::string& flag, bool& value, const std::string& help);
  /// The arguments that are not flags, each one of `choices`.
  void add_arguments(const std::string& name, std::vector<std::string>& values,
                     const std::vector<std::string>& choices, const std::string& help);

  /// Reads the flags, calls `program`, and gives the exit status: 2 for a bad flag, 1 if the
  /// program throws.
  int run(int argc, char** argv, const std::function<void()>& program);

 private:
  struct Parser;
  std::unique_ptr<Parser> parser_;
};

}  // namespace examples
