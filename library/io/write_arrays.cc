#include "weft/library/io/write_arrays.h"

#include <algorithm>
#include <filesystem>
#include <functional>
#include <optional>

#include <fmt/format.h>

#include "weft/base/fail.h"
#include "weft/core/global_arrays.h"
#include "weft/core/storage.h"
#include "weft/library/io/output_file.h"
#include "weft/runtime/platform.h"
#include "weft/runtime/transfer.h"

namespace weft::io {
namespace {

using detail::fail;

void write_whole(OutputFile& file, const Array& array) {
  const std::shared_ptr<const void> elements = detail::host_data(array);
  file.write(
      {static_cast<const char*>(elements.get()), static_cast<std::size_t>(array.type().bytes())});
}

/// Of the devices that have a block, the first writes it.
void write_own_blocks(OutputFile& file, std::int64_t position, const Array& array) {
  const detail::DataNode& data = *detail::data_of(array);
  const Sharding& sharding = *data.layout->sharding;
  const std::vector<Dims> places = runtime::places_by_rank(sharding, array.ndim());
  for (int rank = 0, shard = -1; rank < std::ssize(places); ++rank) {
    if (!runtime::is_local(sharding.mesh().devices()[rank])) continue;
    ++shard;
    if (std::ranges::find(places, places[rank]) != places.begin() + rank) continue;
    const detail::SharedBuffer block = runtime::moved_to(runtime::kHost, data.shards[shard]);
    runtime::for_each_run(*data.layout, shard, data.type, [&](const runtime::Run& run) {
      file.seek(position + run.in_whole);
      file.write({static_cast<const char*>(block->data()) + run.in_block,
                  static_cast<std::size_t>(run.bytes)});
    });
  }
}

/// Each process runs `step`, and then learns what the others' gave. If one throws, all do.
std::vector<std::string> in_all_processes(const Mesh& mesh,
                                          const std::function<std::string()>& step) {
  std::string outcome;
  try {
    outcome = '+' + step();
  } catch (const Error& error) {
    detail::texts_by_rank(mesh, std::string("-") + error.what());
    throw;
  }
  std::vector<std::string> texts = detail::texts_by_rank(mesh, outcome);
  for (std::size_t rank = 0; rank < texts.size(); ++rank) {
    const bool has_failed = texts[rank].starts_with('-');
    texts[rank].erase(0, 1);
    if (has_failed)
      fail("process {} has failed: {}", mesh.devices()[rank].process_index(), texts[rank]);
  }
  return texts;
}

void check_all_agree(const Mesh& mesh, const std::string& path, std::string_view header) {
  const auto said = in_all_processes(mesh, [&] {
    return fmt::format("{} {}", std::hash<std::string_view>()(header),
                       std::filesystem::path(path).filename().string());
  });
  if (std::ranges::count(said, said[0]) == std::ssize(said)) return;
  fail(
      "{}: the processes write one file together, so they must give the same path, and trees that "
      "differ only in their blocks",
      path);
}

/// The mesh's first process begins the file and commits it, and writes all that is not split.
void write_together(const Mesh& mesh, const std::string& path, std::string_view header,
                    const std::vector<Array>& arrays) {
  check_all_agree(mesh, path, header);
  const bool is_first = runtime::is_local(mesh.devices()[0]);
  std::optional<OutputFile> file;
  const std::string temporary = in_all_processes(mesh, [&] {
    if (!is_first) return std::string();
    if (file.emplace(path).temporary_name().empty())
      fail("{}: several processes cannot write to a pipe or a device", path);
    file->write(header);
    return file->temporary_name();
  })[0];
  in_all_processes(mesh, [&] {
    if (!is_first) file.emplace(path, temporary);
    auto position = std::ssize(header);
    for (const Array& array : arrays) {
      if (detail::mesh_across_processes(array)) {
        write_own_blocks(*file, position, array);
      } else if (is_first) {
        file->seek(position);
        write_whole(*file, array);
      }
      position += array.type().bytes();
    }
    file->sync();
    return "";
  });
  in_all_processes(mesh, [&] {
    if (is_first) file->commit();
    return "";
  });
}

}  // namespace

void write_arrays(const std::string& path, std::string_view header,
                  const std::vector<Array>& arrays) {
  const Mesh* mesh = nullptr;
  for (const Array& array : arrays) {
    const Mesh* own = detail::mesh_across_processes(array);
    if (own && mesh && own->devices() != mesh->devices()) {
      fail(
          "{}: the tree is split across processes over meshes of different devices; save each by "
          "itself",
          path);
    }
    if (own) mesh = own;
  }
  if (mesh) return write_together(*mesh, path, header, arrays);
  OutputFile file(path);
  file.write(header);
  for (const Array& array : arrays) write_whole(file, array);
  file.commit();
}

}  // namespace weft::io
