#include "examples/common/log_folder.h"

#include <cerrno>
#include <cmath>
#include <span>
#include <stdexcept>
#include <system_error>

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/file.h>
#include <unistd.h>

#include "examples/common/plot.h"

namespace examples {
namespace {

namespace fs = std::filesystem;

void check_is_no_other_table(const fs::path& file) {
  std::string header;
  if (!std::getline(std::ifstream(file), header) || header.find("train_loss") != header.npos)
    return;
  throw std::runtime_error(file.string() + " is not from a training run; give another --logdir");
}

/// A save that is killed leaves its temporary file behind.
void remove_unfinished_saves(const fs::path& folder) {
  for (const fs::directory_entry& entry : fs::directory_iterator(folder)) {
    const fs::path& file = entry.path();
    if (file.filename().string().starts_with(".weft-") && file.extension() == ".tmp") {
      fs::remove(file);
    }
  }
}

}  // namespace

LogFolder::LogFolder(const std::string& path, int summary_steps)
    : path_(path), summary_steps_(summary_steps) {
  check_is_no_other_table(path_ / "summary.csv");
  std::error_code error;
  fs::create_directories(path_, error);
  if (error) throw std::system_error(error, path + ": cannot make the folder for --logdir");
  // The lock ends with the process, however that ends. Some file systems have no locks.
  lock_ = open(path.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC);
  if (flock(lock_, LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK) {
    fmt::println(stderr, "waiting for the other run that uses {}", path);
    flock(lock_, LOCK_EX);
  }
  remove_unfinished_saves(path_);
}

LogFolder::~LogFolder() { close(lock_); }

void LogFolder::summarise_up_to(const History& history) {
  const std::string file = path_ / "summary.csv";
  if (!table_.is_open()) {
    table_.open(file);
    table_ << "step,train_loss,train_accuracy,test_accuracy\n";
  }
  std::size_t first = rows_.empty() ? 0 : rows_.back().step;
  for (std::size_t step = first + 1; step <= history.size(); ++step) {
    const bool ends_epoch = !std::isnan(history[step - 1].test_accuracy);
    if (step % summary_steps_ != 0 && !ends_epoch) continue;
    const Scores scores = summarise(std::span(history).subspan(first, step - first));
    table_ << fmt::format("{},{:.6g},{:.6g},{}\n", step, scores.loss, scores.accuracy,
                          ends_epoch ? fmt::format("{:.6g}", scores.test_accuracy) : "");
    rows_.push_back({step, scores});
    first = step;
  }
  if (!table_.flush()) {
    throw std::system_error(errno, std::generic_category(), file + ": cannot write the file");
  }
  draw_curves();
}

void LogFolder::draw_curves() const {
  // More points would not show, and would make each summary slower than the last.
  constexpr std::size_t kMostPoints = 1000;
  const std::size_t stride = rows_.size() / kMostPoints + 1;
  Curve loss{.label = "train"}, accuracy{.label = "train"}, test_accuracy{.label = "test"};
  for (std::size_t i = 0; i < rows_.size(); ++i) {
    const auto add = [&](Curve& curve, double value) {
      curve.x.push_back(static_cast<double>(rows_[i].step));
      curve.y.push_back(value);
    };
    const Scores& scores = rows_[i].scores;
    if (!std::isnan(scores.test_accuracy)) add(test_accuracy, scores.test_accuracy);
    if (i % stride != 0) continue;
    add(loss, scores.loss);
    add(accuracy, scores.accuracy);
  }
  std::vector<Curve> accuracies = {accuracy};
  if (!test_accuracy.y.empty()) accuracies.push_back(test_accuracy);
  save_plot(path_ / "loss.svg",
            {{.title = "Loss", .x_label = "step", .curves = {loss}},
             {.title = "Accuracy", .x_label = "step", .curves = accuracies}},
            2);
}

}  // namespace examples
