#include "tools/weft_opt/request.h"

#include <charconv>
#include <iostream>

#include <CLI/CLI.hpp>

namespace weft::opt {
namespace {

using Kind = Step::Kind;

/// CLI11's own conversion would read "010" as 8.
std::int64_t row_count(const std::string& flag, const std::string& text) {
  std::int64_t rows = 0;
  const char* end = text.data() + text.size();
  const auto [stop, error] = std::from_chars(text.data(), end, rows);
  if (error == std::errc() && stop == end && rows >= 1) return rows;
  throw UsageError(flag + " needs a whole number of at least 1, not '" + text + "'");
}

/// Each flag appends its step as soon as it is read, so they keep their order and may repeat.
void add_steps(CLI::App& app, std::vector<Step>& steps) {
  constexpr const char* kGroup = "Steps, applied in the order given";
  const auto add = [&](Kind kind, const std::string& flag, const std::string& help) {
    const auto append = [&steps, kind, flag] { steps.push_back({kind, flag}); };
    app.add_flag_callback(flag, append, help)->trigger_on_parse()->group(kGroup);
  };
  const auto add_map = [&](Kind kind, const std::string& flag, const std::string& help) {
    const auto append = [&steps, kind, flag](const std::string& text) {
      steps.push_back({kind, flag, row_count(flag, text)});
    };
    app.add_option_function<std::string>(flag, append, help)
        ->type_name("N")
        ->trigger_on_parse()
        ->group(kGroup);
  };
  add(Kind::kGrad, "--grad", "Give the gradient of the first result for each float input");
  add(Kind::kJvp, "--jvp",
      "Also take a tangent for each float input, and give one for each float result");
  add(Kind::kVjp, "--vjp",
      "Also take a cotangent for each float result, and give one for each float input");
  add_map(Kind::kVmap, "--vmap", "Map over a new leading axis of N rows");
  add_map(Kind::kPmap, "--pmap", "The same, with a device for each row");
  add(Kind::kInline, "--inline", "Replace calls by their bodies");
  add(Kind::kDce, "--dce", "Remove what no result or effect needs");
  add(Kind::kSimplify, "--simplify",
      "Inline, merge equal equations, fold constants and remove dead code");
  add(Kind::kOptimise, "--optimise", "Run all the compiler's passes for the target");
}

void add_outputs(CLI::App& app, Request& request) {
  CLI::Option* emit =
      app.add_option("--emit", request.emit,
                     "What to print; dot is a Graphviz picture of the fusions, and object writes "
                     "PATH.h and PATH.o for -o PATH")
          ->check(CLI::IsMember(
              {"ir", "fusions", "loops", "mlir", "asm", "ptx", "dot", "stablehlo", "object"}))
          ->capture_default_str();
  CLI::Option* target = app.add_option(
      "--target", request.target,
      "What to compile for: cpu, a processor such as x86-64-v3, aarch64, sm_75, sm_80 or "
      "sm_90, perhaps with +no-libraries. By default cpu, and sm_90 for ptx");
  CLI::Option* run = app.add_flag("--run", request.run, "Run the program and print its results")
                         ->excludes(emit, target);
  app.add_option("inputs", request.inputs, "With --run: a .npy file for each input")->needs(run);
  app.add_option("-o,--output", request.outputs,
                 "With --run: save a result as .npy instead, and give it once for each. With "
                 "--emit object: the path of the files, whose last part names the C function")
      ->type_name("FILE")
      ->allow_extra_args(false);
}

void check_outputs(const Request& request) {
  if (request.emit == "object" && request.outputs.size() != 1)
    throw UsageError("--emit object needs one -o PATH, and writes PATH.h and PATH.o");
  if (request.emit != "object" && !request.run && !request.outputs.empty())
    throw UsageError("--output requires --run or --emit object");
}

}  // namespace

std::optional<Request> read_request(int argc, char** argv) {
  Request request;
  CLI::App app("Reads a Weft program as text, transforms it, and shows or runs the result.",
               "weft-opt");
  app.add_option("file", request.file, "The program, or - for standard input")->required();
  add_steps(app, request.steps);
  app.add_option("--axis-name", request.axis_name, "The name that --vmap and --pmap bind")
      ->type_name("NAME");
  add_outputs(app, request);
  try {
    app.parse(argc, argv);
  } catch (const CLI::CallForHelp&) {
    std::cout << app.help();
    return std::nullopt;
  } catch (const CLI::ParseError& error) {
    throw UsageError(error.what());
  }
  check_outputs(request);
  if (request.target.empty()) request.target = request.emit == "ptx" ? "sm_90" : "cpu";
  return request;
}

}  // namespace weft::opt
