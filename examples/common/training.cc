#include "examples/common/training.h"

#include <chrono>
#include <cstdint>
#include <filesystem>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <stdexcept>
#include <vector>

#include <fmt/format.h>

#include "examples/common/automatic_parallel.h"
#include "examples/common/checkpoint.h"
#include "examples/common/data_parallel.h"
#include "examples/common/log_folder.h"
#include "examples/common/mnist_data.h"
#include "examples/common/output.h"
#include "examples/common/progress_bar.h"

namespace examples {
namespace {

using namespace weft;
using Clock = std::chrono::steady_clock;

/// Only whole batches count.
std::int64_t steps_per_epoch(const Digits& digits, int batch_size) {
  const std::int64_t count = digits.labels.shape(0);
  if (batch_size > count) {
    throw std::invalid_argument(
        fmt::format("--batch {} is more than the {} training images", batch_size, count));
  }
  return count / batch_size;
}

class Trainer {
 public:
  Trainer(const Model& model, const TrainingOptions& options)
      : options_(options),
        devices_(options.automatic ? use_any_devices(options.devices)
                                   : use_devices(options.devices, options.batch_size, "--batch")),
        data_(device_put(load_mnist(options.data), devices_[0])),
        epoch_steps_(steps_per_epoch(data_.train, options.batch_size)),
        last_step_(epoch_steps_ * options.epochs),
        optimizer_(optim::sgd(optim::exponential_decay(options.learning_rate, epoch_steps_,
                                                       options.decay, {.staircase = true}),
                              {.momentum = options.momentum})),
        replicas_(replicas_of(model, starting_point(model.initial_params))),
        step_(replicas_->learner().optimizer.step.item<std::int64_t>()) {
    history_.resize(step_);  // The other processes have not read the checkpoint.
  }

  void run() {
    if (devices_.size() * process_count() == 1) note("one device, so training locally");
    if (step_ == last_step_) {
      report("epoch {}  test accuracy {:.4f}", options_.epochs, replicas_->accuracy(data_.test));
    }
    while (step_ < last_step_) finish_epoch();
    if (process_index() == 0 && !options_.save.empty()) {
      io::save(options_.save, replicas_->learner().params);
    }
  }

 private:
  std::unique_ptr<Replicas> replicas_of(const Model& model, const Learner& start) const {
    if (!options_.automatic)
      return std::make_unique<DataParallel>(model, optimizer_, start, devices_);
    return std::make_unique<AutomaticParallel>(model, optimizer_, start,
                                               line_of(devices_, "batch"));
  }

  /// The checkpoint if there is one, else the file of --load, else `params`.
  Learner starting_point(NamedArrays params) {
    if (process_index() != 0) return {params, optimizer_.init(params)};
    if (!options_.logdir.empty()) log_.emplace(options_.logdir, options_.summary_steps);
    if (!options_.save.empty()) check_writable(options_.save);
    if (!options_.load.empty()) params = load_params(options_.load, params);
    Learner learner{params, optimizer_.init(params)};
    if (!log_) return learner;

    const std::string path = LogFolder::checkpoint_in(options_.logdir);
    if (options_.clobber) std::filesystem::remove(path);
    if (std::filesystem::exists(path)) learner = resume(path, learner);
    log_->summarise_up_to(history_);
    return learner;
  }

  Learner resume(const std::string& path, const Learner& like) {
    Checkpoint checkpoint = load_checkpoint(path, {recipe(), like, {}});
    history_ = std::move(checkpoint.history);
    if (std::ssize(history_) > last_step_) {
      throw std::runtime_error(
          fmt::format("{} is at step {}, but --epochs {} ends at step {}; give more, or --clobber "
                      "to start again",
                      path, history_.size(), options_.epochs, last_step_));
    }
    note("resuming from step {} of {}", history_.size(), path);
    return checkpoint.learner;
  }

  std::map<std::string, double> recipe() const {
    return {{"--batch", options_.batch_size},
            {"--data (a checksum)", checksum(data_.train.labels.to_vector<int>())},
            {"--decay", options_.decay},
            {"--lr", options_.learning_rate},
            {"--momentum", options_.momentum},
            {"--seed", options_.seed},
            {"--shuffle", options_.shuffle}};
  }

  /// The rows of the training images, in the order in which an epoch takes them.
  Array order_of(std::int64_t epoch) const {
    const Array rows = arange(data_.train.labels.shape(0));
    if (!options_.shuffle) return rows;
    const auto shuffle = jit([](Array key, Array x) { return random::permutation(key, x); });
    // Folding in 0, 1, 2 and so on would repeat the keys that a model gets from `split`.
    return shuffle(random::fold_in(random::key(options_.seed), -epoch), rows);
  }

  void finish_epoch() {
    const Clock::time_point start = Clock::now();
    const std::int64_t epoch = step_ / epoch_steps_ + 1, end = epoch * epoch_steps_;
    const Array order = order_of(epoch);
    ProgressBar progress(fmt::format("epoch {}", epoch), end - step_);
    while (step_ < end) {
      const std::int64_t first = step_++ % epoch_steps_ * options_.batch_size;
      const Array rows = order[slice(first, first + options_.batch_size)];
      unread_scores_.push_back(replicas_->step(data_.train, rows));
      progress.advance();
      if (step_ < end) write_what_is_due();
    }
    read_scores();
    const std::chrono::duration<double> elapsed = Clock::now() - start;
    history_.back().test_accuracy = replicas_->accuracy(data_.test);
    const auto [loss, accuracy, test_accuracy] = summarise(std::span(history_).last(epoch_steps_));
    progress.erase();
    report("epoch {}  test accuracy {:.4f}  train accuracy {:.4f}  train loss {:.4f}  {:.1f} s",
           epoch, test_accuracy, accuracy, loss, elapsed.count());
    write_what_is_due();
  }

  /// Reading waits for a GPU, so it is put off until the scores are needed.
  void read_scores() {
    for (const Array& scores : unread_scores_) {
      const std::vector<double> values = scores.to_vector<double>();
      history_.push_back({.loss = values[0], .accuracy = values[1]});
    }
    unread_scores_.clear();
  }

  void write_what_is_due() {
    if (!log_) return;
    if (step_ % options_.summary_steps == 0 || step_ % epoch_steps_ == 0) {
      read_scores();
      log_->summarise_up_to(history_);
    }
    if (step_ % options_.checkpoint_steps == 0 || step_ == last_step_) {
      read_scores();
      save_checkpoint(LogFolder::checkpoint_in(options_.logdir),
                      {recipe(), replicas_->learner(), history_});
    }
  }

  TrainingOptions options_;
  std::vector<Device> devices_;
  Mnist data_;
  std::int64_t epoch_steps_, last_step_;
  optim::Optimizer optimizer_;
  // `starting_point` sets these two, so they come before `replicas_`.
  std::optional<LogFolder> log_;
  History history_;
  std::unique_ptr<Replicas> replicas_;
  std::int64_t step_;
  std::vector<Array> unread_scores_;
};

}  // namespace

void add_training_flags(CommandLine& flags, TrainingOptions& options) {
  flags.add("--data", options.data, "DIR", kDataHelp);
  flags.add("--devices", options.devices, 1, "How many devices of each process share a batch");
  flags.add_switch("--automatic", options.automatic, "Let jit split each batch, in place of pmap");
  flags.add("--epochs", options.epochs, 0,
            "How often to go through the training images. With 0, --load is only tested");
  flags.add("--batch", options.batch_size, 1, "How many images make one step");
  flags.add("--lr", options.learning_rate, "The learning rate");
  flags.add("--decay", options.decay, "What the learning rate is multiplied by after each epoch");
  flags.add("--momentum", options.momentum, "How much of each update carries over, below 1");
  flags.add_switch("--shuffle", options.shuffle,
                   fmt::format("Take the images in a new order each epoch{}",
                               options.shuffle ? " (always on)" : ""));
  flags.add("--seed", options.seed, 0, "The seed of the initial parameters and of the order");
  flags.add("--load", options.load, "FILE", "Start from these parameters");
  flags.add("--save", options.save, "FILE", "Write the parameters at the end, as safetensors");
  flags.add("--logdir", options.logdir, "DIR",
            "Keep a summary and a checkpoint here, and resume from that if it exists");
  flags.add("--summary-every", options.summary_steps, 1, "The steps between rows of the summary");
  flags.add("--checkpoint-every", options.checkpoint_steps, 1, "The steps between checkpoints");
  flags.add_switch("--clobber", options.clobber, "Delete the checkpoint and start again");
}

void train(const Model& model, const TrainingOptions& options) {
  if (options.epochs == 0 && options.load.empty()) {
    throw std::invalid_argument("--epochs 0 only tests parameters, so it needs --load");
  }
  if (options.momentum >= 1) {
    throw std::invalid_argument(fmt::format("--momentum {} must be below 1", options.momentum));
  }
  if (options.clobber && options.logdir.empty()) {
    throw std::invalid_argument("--clobber needs --logdir");
  }
  Trainer(model, options).run();
}

}  // namespace examples
