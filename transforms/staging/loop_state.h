// The carry and the rows of a loop, while its body is traced until their types settle. Internal.
//
// A default f32 (core/default_floats.h) whose f64 value the loop needs gets a twin: that value is
// carried or scanned too, right behind it.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <optional>
#include <span>
#include <string>

#include "weft/core/default_floats.h"
#include "weft/core/trace/replay.h"
#include "weft/core/trace/trace.h"
#include "weft/transforms/staging/precedents.h"

namespace weft::detail {

Mask weakness_of(std::span<const Array> arrays);
Arrays weak_where(std::span<const Array> arrays, const Mask& weak);

/// Whether `array` can stand where the type is `wanted`. A weak one is converted if that promotes,
/// and so is a default f32 where f64 is wanted.
bool fits(const Array& array, const ir::Type& wanted);
/// " (leaf 2)" where that helps to find it.
std::string which_leaf(std::size_t leaf, std::size_t count);

/// Replaces the carry with the first of `returned`, in the types that a trace would settle to.
void take_next_carry(Arrays& carry, std::span<const Array> returned);

class LoopState {
 public:
  explicit LoopState(Arrays carry, Arrays xs = {});

  /// Traces a body, which takes the carry and a row of each of `xs`, and gives the carry and any
  /// rows.
  Traced trace_body(const FlatFunction& body);
  /// Traces a function of the same inputs, after the body.
  Traced trace(const FlatFunction& f);
  /// Whether that has asked for a twin which the body lacks, so that both must be traced again.
  bool lacks_twins() const { return wanted_twins_ != twins_; }

  /// The operands for those traces.
  Arrays carry_operands() const;
  Arrays row_operands() const;
  /// The user's results from those of the loop: the last carry, and then any stacked rows.
  Arrays results_from(const Arrays& outputs) const;

  /// Runs a loop like this one, with another body and other operands.
  using Rerun = std::function<Arrays(const FlatFunction& body, Arrays carry, const Arrays& xs)>;
  /// Gives recipes to the default results: their f64 values are those of the same loop in f64.
  void attach_recipes(std::span<Array> results, Rerun rerun) const;

 private:
  /// Traces the body until the carry's dtypes and the twins are those that it needs.
  void settle(const FlatFunction& body);
  /// These tell whether they are.
  bool trace_once(const FlatFunction& body, LoopPlace& place);
  bool settles_as_before(const FlatFunction& body, LoopPlace& place);

  Arrays outputs_of_body(std::span<const Array> arguments);
  Mask default_results() const;

  Arrays carry_, xs_;
  /// For the carry and then `xs_`: which leaves have a twin in the last trace, and which need one.
  Mask twins_, wanted_twins_;
  Meetings start_ = meetings();

  // About the last trace of the body.

  /// Ended tracers, good for their types.
  Arrays returned_;
  /// Which results are default, once the carry is converted.
  Mask returned_defaults_;
  std::optional<Detached> detached_;
  /// Its last outputs are the sources of `detached_`.
  std::optional<Traced> body_;
};

}  // namespace weft::detail
