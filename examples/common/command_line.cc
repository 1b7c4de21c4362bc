#include "examples/common/command_line.h"

#include <charconv>
#include <cmath>
#include <cstdio>
#include <exception>
#include <filesystem>
#include <iostream>
#include <sstream>

#include <CLI/CLI.hpp>

namespace examples {
namespace {

/// CLI11's own conversion would read "010" as 8, and accept "nan".
template <class T>
void add_number(CLI::App& app, const std::string& flag, T& value, T minimum,
                const std::string& help) {
  const auto parse = [flag, &value, minimum](const std::string& text) {
    const char* last = text.data() + text.size();
    const auto [end, error] = std::from_chars(text.data(), last, value);
    if (error == std::errc() && end == last && std::isfinite(value) && value >= minimum) return;
    std::ostringstream message;
    message << flag << " needs a " << (std::is_integral_v<T> ? "whole " : "")
            << "number of at least " << minimum << ", not '" << text << "'";
    throw CLI::ValidationError(message.str());
  };
  CLI::Option* option = app.add_option_function<std::string>(flag, parse, help);
  option->type_name(std::is_integral_v<T> ? "N" : "X");
  if (value >= minimum) option->default_str((std::ostringstream() << value).str());
}

}  // namespace

struct CommandLine::Parser : CLI::App {
  using App::App;
};

CommandLine::CommandLine(const std::string& description)
    : parser_(std::make_unique<Parser>(description)) {
  parser_->option_defaults()->take_last();
}

CommandLine::~CommandLine() = default;

void CommandLine::add(const std::string& flag, int& value, int minimum, const std::string& help) {
  add_number(*parser_, flag, value, minimum, help);
}

void CommandLine::add(const std::string& flag, double& value, const std::string& help) {
  add_number(*parser_, flag, value, 0.0, help);
}

void CommandLine::add(const std::string& flag, std::string& value, const std::string& kind,
                      const std::string& help) {
  const auto is_given = [](const std::string& text) { return text.empty() ? "it is empty" : ""; };
  parser_->add_option(flag, value, help)->type_name(kind)->check(is_given);
}

void CommandLine::add(const std::string& flag, std::optional<std::string>& value,
                      const std::string& help) {
  const auto take = [&value](const CLI::results_t& texts) {
    return (value = texts[0]).has_value();
  };
  parser_->add_option(flag, take, help)->type_name("TEXT");
}

void CommandLine::add_choice(const std::string& flag, std::string& value,
                             const std::vector<std::string>& choices, const std::string& help) {
  CLI::Option* option = parser_->add_option(flag, value, help);
  option->type_name("NAME")->check(CLI::IsMember(choices))->default_str(value);
}

void CommandLine::add_switch(const std::string& flag, bool& value, const std::string& help) {
  parser_->add_flag(flag, value, help);
}

void CommandLine::add_arguments(const std::string& name, std::vector<std::string>& values,
                                const std::vector<std::string>& choices, const std::string& help) {
  parser_->add_option(name, values, help)->take_all()->check(CLI::IsMember(choices));
}

int CommandLine::run(int argc, char** argv, const std::function<void()>& program) {
  const std::string name = std::filesystem::path(argv[0]).filename();
  parser_->name(name);
  try {
    parser_->parse(argc, argv);
    program();
    if (std::fflush(stdout) != 0) throw std::runtime_error("cannot write the output");
    return 0;
  } catch (const CLI::CallForHelp&) {
    std::cout << parser_->help();
    return 0;
  } catch (const CLI::ParseError& error) {
    std::cerr << name << ": " << error.what() << "\nRun with --help for the flags.\n";
    return 2;
  } catch (const std::exception& error) {
    std::cerr << name << ": " << error.what() << '\n';
    return 1;
  }
}

}  // namespace examples
