// What the rules of a `Primitive` are given, and how a C++ function of any arity becomes a rule.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <span>
#include <string_view>
#include <tuple>
#include <type_traits>
#include <utility>
#include <vector>

#include "weft/core/array.h"
#include "weft/core/tree.h"
#include "weft/ir/op.h"

namespace weft {

/// An operand or a result of a `host` rule: a dense row-major array in the host's memory.
class HostBuffer {
 public:
  HostBuffer(const ir::View& view, bool is_result) : view_(view), is_result_(is_result) {}

  const ir::Type& type() const { return view_.type; }
  const Shape& shape() const { return view_.type.shape; }
  /// The first element, for the dtypes that C++ has no type for.
  void* data() const { return view_.data; }

  /// The elements. Throws unless `T` matches the dtype, and is const for an operand.
  template <Number T>
  operator std::span<T>() const {
    check(dtype_of<std::remove_const_t<T>>(), std::is_const_v<T>);
    return {view_.as<T>(), static_cast<std::size_t>(view_.type.size())};
  }

 private:
  void check(DType dtype, bool is_const) const;

  ir::View view_;
  bool is_result_;
  detail::Site site_ = detail::current_site();
};

/// An operand of a `batch` rule.
struct BatchOperand {
  /// It has a leading batch axis if it is mapped, and else is the same for all rows.
  Array array;
  bool is_mapped;
  std::int64_t batch_size;

  /// The array with a batch axis, repeated if it is not mapped.
  operator Array() const;
};

namespace detail {

/// A rule that takes `kLists` lists of items and gives one list. Errors call it `name`.
template <class ResultItem, class OperandItem, std::size_t kLists>
struct FlatRule {
  using Result = ResultItem;
  using Item = OperandItem;
  using Lists = std::array<std::span<const Item>, kLists>;

  explicit operator bool() const { return static_cast<bool>(call); }
  std::function<std::vector<Result>(const char* name, const ir::Op&, const Lists&)> call = {};
};

using TypeRule = FlatRule<ir::Type, ir::Type, 1>;
using ExpandRule = FlatRule<Array, Array, 1>;
using HostRule = FlatRule<None, HostBuffer, 2>;
using UserJvpRule = FlatRule<Array, Array, 3>;
using UserTransposeRule = FlatRule<Array, Array, 2>;
using UserBatchRule = FlatRule<Array, BatchOperand, 1>;

struct UserRules {
  TypeRule type;
  ExpandRule expand;
  HostRule host;
  UserJvpRule jvp;
  UserTransposeRule transpose;
  UserBatchRule batch;
};

template <class Result, class... Parameters>
std::integral_constant<std::size_t, sizeof...(Parameters)> parameter_count(
    const std::function<Result(Parameters...)>&);

void check_arity(const char* rule, std::size_t taken, std::size_t given);

/// What a rule has returned, as a list. `none` becomes an absent array.
template <class Result, class Returned>
std::vector<Result> as_list(const Returned& returned) {
  if constexpr (std::is_same_v<Returned, std::vector<Result>>) {
    return returned;
  } else if constexpr (TupleTree<Returned>) {
    return std::apply(
        [](const auto&... items) { return std::vector<Result>{as_list<Result>(items)[0]...}; },
        returned);
  } else if constexpr (std::is_same_v<Returned, None>) {
    return std::vector<Result>(1);
  } else {
    return std::vector<Result>(1, returned);
  }
}

template <class Result, class F, class... Args>
std::vector<Result> call_rule(const F& f, const Args&... args) {
  const UserCode user_code;
  if constexpr (std::is_void_v<decltype(f(args...))>) {
    f(args...);
    return {};
  } else {
    return as_list<Result>(f(args...));
  }
}

/// Calls `f` on the lists if it takes those, and else on their items.
template <class Flat, class F, class... Params, std::size_t... L>
auto call_on_lists(const char* name, const F& f, const typename Flat::Lists& lists,
                   std::index_sequence<L...> /*lists*/, const Params&... params) {
  using Result = typename Flat::Result;
  if constexpr (std::is_invocable_v<const F&, const Params&..., decltype(lists[L])...>) {
    return call_rule<Result>(f, params..., lists[L]...);
  } else {
    constexpr std::size_t kArity =
        decltype(parameter_count(std::function(f)))::value - sizeof...(Params);
    std::vector<const typename Flat::Item*> items;
    for (const auto& list : lists) {
      for (const auto& item : list) items.push_back(&item);
    }
    check_arity(name, kArity, items.size());
    return [&]<std::size_t... I>(std::index_sequence<I...>) {
      return call_rule<Result>(f, params..., *items[I]...);
    }(std::make_index_sequence<kArity>());
  }
}

/// Converts from the user's function.
template <class Params, class Flat>
struct UserRule : Flat {
  UserRule() = default;
  template <class F>
  UserRule(F f) {
    using Lists = typename Flat::Lists;
    this->call = [f](const char* name, [[maybe_unused]] const ir::Op& op, const Lists& lists) {
      constexpr auto kEach = std::make_index_sequence<std::tuple_size_v<Lists>>();
      if constexpr (std::is_void_v<Params>) {
        return call_on_lists<Flat>(name, f, lists, kEach);
      } else {
        return call_on_lists<Flat>(name, f, lists, kEach, op.as<Params>());
      }
    };
  }
};

/// Checks the name and the rules, keeps both for good, and has `make` register the primitive.
const ir::Primitive& define_primitive(
    std::string_view name, UserRules rules, Location location,
    const ir::Primitive* (*make)(const char* name, ir::Primitive::Definition definition));

/// The primitive is never freed, because programs and compiled code may outlive the user's object.
template <class Defined, class Rules>
const Defined& define(std::string_view name, Rules rules, Location location) {
  return static_cast<const Defined&>(define_primitive(
      name, {rules.type, rules.expand, rules.host, rules.jvp, rules.transpose, rules.batch},
      location, [](const char* kept, ir::Primitive::Definition definition) -> const ir::Primitive* {
        return new Defined(kept, definition);
      }));
}

}  // namespace detail
}  // namespace weft
