// The names in an exported function's header, which must suit C and C++ alike. Internal.
#pragma once

#include <string>
#include <vector>

#include "weft/library/aot.h"

namespace weft::aot {

/// Throws `Error` unless a C program can define a function of this name.
void check_function_name(const std::string& name);

/// The macros of the function `step` begin with "STEP_".
std::string macro_prefix(std::string name);

/// A distinct identifier for each leaf of the arguments, and then of the result:
///
///   The leaf                                  Is called       Or, if the argument is named `s`
///   The first argument                        arg0            s
///   Its member `mass`                         mass            s_mass
///   The same, if another argument has one     arg0_mass       s_mass
///   The result, and its member `cost`         result, result_cost
std::vector<std::string> parameter_names(const std::string& function_name,
                                         const detail::FunctionToExport& function,
                                         const std::vector<std::string>& argument_names);

}  // namespace weft::aot
