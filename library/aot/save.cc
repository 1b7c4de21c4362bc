#include <filesystem>
#include <new>
#include <utility>

#include "weft/base/fail.h"
#include "weft/base/lists.h"
#include "weft/core/execute/object.h"
#include "weft/library/aot.h"
#include "weft/library/aot/header.h"
#include "weft/library/aot/names.h"
#include "weft/library/io/output_file.h"

namespace weft::detail {
namespace {

std::vector<aot::Parameter> parameters_of(const ir::Program& program,
                                          const std::vector<std::string>& names) {
  const std::vector<ir::Type> types = joined(program.input_types(), program.output_types());
  std::vector<aot::Parameter> parameters;
  parameters.reserve(types.size());
  for (std::size_t i = 0; i < types.size(); ++i)
    parameters.push_back({names[i], types[i], i >= program.inputs().size()});
  return parameters;
}

/// Neither old file is replaced until both new ones are written.
void write_files(const std::filesystem::path& path, std::string_view header,
                 std::string_view object) {
  std::error_code reported_below;
  std::filesystem::create_directory(path.parent_path(), reported_below);
  io::OutputFile header_file(path.native() + ".h"), object_file(path.native() + ".o");
  header_file.write(header);
  object_file.write(object);
  header_file.commit();
  object_file.commit();
}

}  // namespace

void export_function(const io::Path& path, const FunctionToExport& function,
                     const aot::Options& options) try {
  const std::filesystem::path stem = path.text();
  if (!stem.has_filename()) fail("the path \"{}\" must end in a name for the files", path.text());
  const std::string name = options.name.empty() ? stem.filename().native() : options.name;
  aot::check_function_name(name);
  auto parameters =
      parameters_of(function.program, aot::parameter_names(name, function, options.argument_names));
  ExportedObject object = compile_to_object(function.program, options.target, name);
  const aot::Interface interface{name, options.target, std::move(parameters),
                                 object.workspace_bytes, std::move(object.failures)};
  write_files(stem, header_for(interface), object.bytes);
} catch (const std::bad_alloc&) {
  throw_out_of_memory();
}

}  // namespace weft::detail
