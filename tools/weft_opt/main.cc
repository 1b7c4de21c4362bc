// weft-opt reads a program as text, transforms it, and shows or runs the result.
#include <cerrno>
#include <cstdio>
#include <cstring>
#include <exception>
#include <iostream>
#include <memory>
#include <string>

#include <fmt/format.h>

#include "tools/weft_opt/picture.h"
#include "tools/weft_opt/request.h"
#include "tools/weft_opt/steps.h"
#include "weft/base/fail.h"
#include "weft/core/execute/executable.h"
#include "weft/library/aot.h"
#include "weft/library/io.h"
#include "weft/lowering/target.h"
#include "weft/transforms/jit.h"

namespace weft::opt {
namespace {

using detail::Arrays, detail::fail;

ir::Program read_program(const std::string& path) {
  const bool is_piped = path == "-";
  const std::unique_ptr<std::FILE, int (*)(std::FILE*)> file(
      is_piped ? stdin : std::fopen(path.c_str(), "rbe"), std::fclose);
  std::string text;
  char block[1 << 16];
  while (const std::size_t count = file ? std::fread(block, 1, sizeof block, file.get()) : 0) {
    text.append(block, count);
  }
  if (!file || std::ferror(file.get()) != 0) fail("cannot read {}: {}", path, std::strerror(errno));
  return ir::parse(text, {.file_name = is_piped ? "<stdin>" : path}, {});
}

std::string text_for(const ir::Program& program, const Request& request) {
  if (request.emit == "ir") return format_as(program) + '\n';
  if (request.emit == "dot") return picture_of(program, request.target);
  if (request.emit == "stablehlo") return detail::stablehlo_of(program, request.target);
  const detail::Listing listing = detail::list(program, request.target);
  if (request.emit == "fusions") return listing.report;
  if (request.emit == "loops") return listing.loops;
  return request.emit == "mlir" ? listing.mlir : listing.assembly;
}

Arrays load_inputs(const ir::Program& program, const std::vector<std::string>& paths) {
  const std::vector<ir::Type> types = program.input_types();
  if (paths.size() != types.size()) {
    std::string listed;
    for (const ir::Type& type : types) listed += (listed.empty() ? "" : ", ") + format_as(type);
    fail("the program takes a .npy file for each of ({}), but got {}", listed, paths.size());
  }
  Arrays inputs;
  for (std::size_t i = 0; i < paths.size(); ++i) {
    inputs.push_back(io::load_npy(paths[i], {}));
    if (inputs[i].type() == types[i]) continue;
    fail("{} holds {}, but input {} must be {}", paths[i], inputs[i].type(), i, types[i]);
  }
  return inputs;
}

void run(const ir::Program& program, const Request& request) {
  if (!request.outputs.empty() && request.outputs.size() != program.outputs().size()) {
    fail("the program has {} results, but --output names {} files", program.outputs().size(),
         request.outputs.size());
  }
  const auto compiled = jit([&](const Arrays& x) { return eval(program, x, {}); }, {}, {});
  const Arrays results = compiled(load_inputs(program, request.inputs));
  for (std::size_t i = 0; i < results.size(); ++i) {
    if (request.outputs.empty()) {
      std::cout << results[i].type() << '\n' << results[i] << '\n';
    } else {
      io::save_npy(request.outputs[i], {results[i], {}});
    }
  }
}

void export_object(const ir::Program& program, const Request& request) {
  const auto positions = [](std::size_t count) {
    std::vector<std::string> paths(count);
    for (std::size_t i = 0; i < count; ++i) paths[i] = std::to_string(i);
    return paths;
  };
  const std::size_t inputs = program.inputs().size(), outputs = program.outputs().size();
  std::string_view path = request.outputs[0];
  if (path.ends_with(".o")) path.remove_suffix(2);
  detail::export_function(path,
                          {program, inputs, positions(inputs),
                           outputs == 1 ? std::vector<std::string>(1) : positions(outputs)},
                          {.target = request.target});
}

void check_target(const Request& request) {
  try {
    const auto find =
        request.emit == "object" ? lowering::freestanding_target : lowering::target_named;
    if (find(request.target).is_gpu() || request.emit != "ptx") return;
  } catch (const Error& error) {
    throw UsageError(error.what());
  }
  throw UsageError("ptx needs a GPU as --target");
}

void serve(const Request& request) {
  check_target(request);
  const ir::Program program = apply_steps(read_program(request.file), request);
  if (request.run) {
    run(program, request);
  } else if (request.emit == "object") {
    export_object(program, request);
  } else {
    std::cout << text_for(program, request);
  }
  if (!std::cout.flush()) fail("cannot write the output");
}

}  // namespace
}  // namespace weft::opt

int main(int argc, char** argv) {
  try {
    if (const auto request = weft::opt::read_request(argc, argv)) weft::opt::serve(*request);
    return 0;
  } catch (const weft::opt::UsageError& error) {
    std::cerr << "weft-opt: " << error.what() << "\nRun with --help for the flags.\n";
    return 2;
  } catch (const std::exception& error) {
    std::cerr << "weft-opt: " << error.what() << '\n';
    return 1;
  }
}
