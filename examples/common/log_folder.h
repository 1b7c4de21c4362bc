// The folder of --logdir, which holds a run's newest checkpoint, summary.csv and loss.svg.
#pragma once

#include <cstddef>
#include <filesystem>
#include <fstream>
#include <optional>
#include <string>
#include <vector>

#include "examples/common/checkpoint.h"

namespace examples {

class LogFolder {
 public:
  /// Makes the folder if need be, and waits until no other run uses it. The summary gets a row
  /// every `summary_steps` steps and at the end of each epoch.
  LogFolder(const std::string& path, int summary_steps);
  LogFolder(const LogFolder&) = delete;
  LogFolder& operator=(const LogFolder&) = delete;
  ~LogFolder();

  static std::string checkpoint_in(const std::filesystem::path& folder) {
    return folder / "checkpoint.safetensors";
  }

  /// Adds the rows that are due. The first call writes the summary anew, which drops what a killed
  /// run wrote after its last checkpoint.
  void summarise_up_to(const History& history);

 private:
  struct Row {
    std::size_t step;
    Scores scores;
  };

  void draw_curves() const;

  std::filesystem::path path_;
  int summary_steps_;
  int lock_ = -1;
  std::ofstream table_;
  std::vector<Row> rows_;
};

}  // namespace examples
