#include "examples/common/checkpoint.h"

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

/// The parameters among a file's arrays, which must have the names and types of `like`.
NamedArrays params_among(NamedArrays stored, const NamedArrays& like, const std::string& path,
                         std::string_view advice) {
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
  return stored;
}

void check_recipe(const NamedArrays& stored, const Checkpoint& like, const std::string& path) {
  for (const auto& [flag, value] : like.recipe) {
    const auto entry = stored.find("training.recipe." + flag);
    if (entry == stored.end()) {
      throw std::runtime_error(fmt::format("{} does not record {}{}", path, flag, kAdvice));
    }
    if (const auto old = entry->second.item<double>(); old != value) {
      throw std::runtime_error(
          fmt::format("{} is of another run: {} is {} in the file, but {} now{}", path, flag, old,
                      value, kAdvice));
    }
  }
}

}  // namespace

void save_checkpoint(const std::string& path, const Checkpoint& checkpoint) {
  io::save(path, contents_of(checkpoint.learner.params, extras_of(checkpoint)));
}

Checkpoint load_checkpoint(const std::string& path, const Checkpoint& like) {
  // `io::load` would refuse these too, but without saying what they mean.
  const NamedArrays stored = io::load(path);
  const NamedArrays params = params_among(stored, like.learner.params, path, kAdvice);
  check_recipe(stored, like, path);

  Extras extras = extras_of(like);
  extras.training.history = Array();  // This accepts any length.
  const auto [training] = from_named(extras, io::load(path, contents_of(params, extras)));
  return {like.recipe, {params, training.optimizer}, to_history(training.history)};
}

NamedArrays load_params(const std::string& path, const NamedArrays& like) {
  return params_among(io::load(path), like, path, "");
}

}  // namespace examples
