// Choosing how many devices an example runs on, and sharing work among its processes.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "weft/core/array.h"
#include "weft/runtime/device.h"

namespace examples {

/// The value of --devices when it is not given.
inline constexpr int kAnyDeviceCount = 0;

/// Gives the devices that this process is to use: its first GPUs, or so many CPU devices. Those of
/// all processes share `total` things that `flag` counts, and this throws if they cannot do so
/// equally. By default it takes as many as can, up to 8 and up to the number that Weft starts with.
std::vector<weft::Device> use_devices(int requested, int total, std::string_view flag);

/// The same for work that need not divide equally.
std::vector<weft::Device> use_any_devices(int requested);

/// The same with no work to divide. By default it takes `usual` devices, or all GPUs if fewer.
std::vector<weft::Device> use_devices_or(int requested, int usual,
                                         std::string_view flag = "--devices");

/// Those of all processes together, if each uses as many as this one.
std::vector<weft::Device> in_all_processes(const std::vector<weft::Device>& own);
/// A mesh of one axis over those.
weft::Mesh line_of(const std::vector<weft::Device>& own, std::string axis_name);

/// Throws unless all processes, with so many devices each, can share `total` things equally.
void check_divides(int total, std::string_view flag, std::int64_t own_devices);

/// This process's share of the rows, which is all of them unless a launcher has started several.
weft::Array own_rows(const weft::Array& all);
/// The rows of all processes together, which undoes `own_rows`.
weft::Array all_rows(const weft::Array& own);

}  // namespace examples
