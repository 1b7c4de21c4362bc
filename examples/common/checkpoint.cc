#include "examples/common/checkpoint.h"

#include <cstdint>
#include <stdexcept>
#include <string_view>
#include <vector>

#include <fmt/format.h>

namespace examples {
namespace {

using namespace weft;

constexpr std::string_view kAdvice = "; give another --logdir, or --clobber to start again";

struct Training {
  NamedArrays recipe;
  optim::State<NamedArrays> optimizer;
  /// f64[steps,3], with the members of `Scores`.
  Array history;
};
struct Extras {
  Training training;
};

Extras extras_of(const Checkpoint& checkpoint) {
  NamedArrays recipe;
  for (const auto& [flag, value] : checkpoint.recipe) recipe[flag] = array(value, f64);
  std::vector<double> numbers;
  for (const auto& [loss, accuracy, test_accuracy] : checkpoint.history) {
    numbers.insert(numbers.end(), {loss, accuracy, test_accuracy});
  }
  return {{recipe, checkpoint.learner.optimizer, array(numbers, {checkpoint.history.size(), 3})}};
}

NamedArrays contents_of(NamedArrays params, const Extras& extras) {
  params.merge(to_named(extras));
  return params;
}

History to_history(const Array& table) {
  const std::vector<double> numbers = table.reshape({-1, 3}).to_vector<double>();
  History history;
  for (auto row = numbers.begin(); row != numbers.end(); row += 3) {
    history.push_back({row[0], row[1], row[2]});
  }
  return history;
}

/// The parameters among a file's arrays must have the names and types of `like`.
void check_params(const std::string& path, const NamedArrays& like, std::string_view advice) {
  NamedArrays stored = io::load_shapes(path);
  std::erase_if(stored, [](const auto& entry) { return entry.first.starts_with("training."); });
  const auto describe = [](const NamedArrays& params, const std::string& name) {
    return params.contains(name) ? format_as(params.at(name).type()) : "missing";
  };
  for (const NamedArrays& params : {like, stored}) {
    for (const auto& [name, unused] : params) {
      if (describe(stored, name) == describe(like, name)) continue;
      throw std::runtime_error(
          fmt::format("{} is of another model: {} is {} in the file, but {} in this model{}", path,
                      name, describe(stored, name), describe(like, name), advice));
    }
  }
}

void check_recipe(const std::string& path, const Checkpoint& like) {
  const NamedArrays stored = io::load_shapes(path);
  for (const auto& [flag, value] : like.recipe) {
    const std::string name = "training.recipe." + flag;
    if (!stored.contains(name)) {
      throw std::runtime_error(fmt::format("{} does not record {}{}", path, flag, kAdvice));
    }
    const NamedArrays one = io::load(path, NamedArrays{{name, {}}}, {.ignore_extra = true});
    if (const auto old = one.at(name).item<double>(); old != value) {
      throw std::runtime_error(
          fmt::format("{} is of another run: {} is {} in the file, but {} now{}", path, flag, old,
                      value, kAdvice));
    }
  }
}

}  // namespace

double checksum(const std::vector<int>& numbers) {
  std::uint32_t hash = 0;
  for (const int number : numbers) hash = 31 * hash + number + 1;
  return hash;
}

void save_checkpoint(const std::string& path, const Checkpoint& checkpoint) {
  io::save(path, contents_of(checkpoint.learner.params, extras_of(checkpoint)));
}

Checkpoint load_checkpoint(const std::string& path, const Checkpoint& like) {
  // `io::load` would refuse these too, but without saying what they mean.
  check_params(path, like.learner.params, kAdvice);
  check_recipe(path, like);

  Extras extras = extras_of(like);
  extras.training.history = Array();  // This accepts any length.
  const NamedArrays stored = io::load(path, contents_of(like.learner.params, extras));
  const auto [training] = from_named(extras, stored);
  return {like.recipe,
          {from_named(like.learner.params, stored), training.optimizer},
          to_history(training.history)};
}

NamedArrays load_params(const std::string& path, const NamedArrays& like) {
  check_params(path, like, "");
  return io::load(path, like, {.ignore_extra = true});
}

}  // namespace examples
