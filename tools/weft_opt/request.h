// What weft-opt's command line asks for.
#pragma once

#include <cstdint>
#include <optional>
#include <stdexcept>
#include <string>
#include <vector>

namespace weft::opt {

/// A transformation or a pass.
struct Step {
  enum class Kind : std::uint8_t {
    kGrad,
    kJvp,
    kVjp,
    kVmap,
    kPmap,
    kInline,
    kDce,
    kSimplify,
    kOptimise
  };

  Kind kind;
  /// What errors call it.
  std::string flag;
  /// For `--vmap` and `--pmap`.
  std::int64_t rows = 0;
};

struct Request {
  /// "-" is standard input.
  std::string file;
  std::vector<Step> steps;
  std::string axis_name;
  /// A name that `lowering::target_named` knows.
  std::string target;
  /// "ir", "fusions", "loops", "mlir", "asm", "ptx", "dot", "stablehlo" or "object".
  std::string emit = "ir";
  bool run = false;
  std::vector<std::string> inputs, outputs;
};

/// A mistake in the command line.
struct UsageError : std::runtime_error {
  using std::runtime_error::runtime_error;
};

/// Gives nothing once it has printed the help.
std::optional<Request> read_request(int argc, char** argv);

}  // namespace weft::opt
