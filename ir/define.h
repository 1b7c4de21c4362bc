// Include this to define a primitive that has parameters. It converts between the members of the
// parameter struct and attributes, so that printing, parsing and comparing need no code for each
// primitive.
#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <tuple>
#include <type_traits>
#include <utility>
#include <variant>
#include <vector>

#include "weft/base/aggregate.h"
#include "weft/base/error.h"
#include "weft/ir/op.h"

namespace weft::detail {

template <class T>
concept IntegerParameter = (std::is_integral_v<T> || std::is_enum_v<T>) &&
                           !std::is_same_v<T, bool> && !std::is_same_v<T, DType>;
template <class T>
concept NumbersParameter =
    Number<typename T::value_type> && std::is_same_v<T, std::vector<typename T::value_type>>;

/// A member of a parameter struct as one of the alternatives of `Attribute::Value`.
template <class T>
auto to_attribute(const T& member) {
  if constexpr (IntegerParameter<T>) {
    return static_cast<std::int64_t>(member);
  } else if constexpr (std::is_floating_point_v<T> || ComplexNumber<T>) {
    return ir::Scalar::of(member);
  } else if constexpr (!NumbersParameter<T>) {
    static_assert(std::is_constructible_v<ir::Attribute::Value, std::in_place_type_t<T>, const T&>,
                  "A primitive's parameter must be a number, an enum, a std::string, a DType, a "
                  "Shape, or a std::vector of numbers, strings or shapes.");
    return member;
  } else if constexpr (std::is_integral_v<typename T::value_type>) {
    return Dims(member);
  } else {
    const auto copy = std::make_shared<const T>(member);
    return ir::HostArray{{dtype_of<typename T::value_type>(), {member.size()}},
                         std::shared_ptr<const void>(copy, copy->data())};
  }
}

/// The inverse of `to_attribute`. Tells whether the member can hold the value.
template <class T, class Value>
bool from_attribute(const Value& value, T& member) {
  if constexpr (std::is_same_v<T, Value>) {
    member = value;
    return true;
  } else if constexpr (std::is_same_v<Value, ir::HostArray>) {
    if (value.type.dtype != dtype_of<typename T::value_type>()) return false;
    const auto* first = static_cast<const typename T::value_type*>(value.elements.get());
    member.assign(first, first + value.type.size());
    return value.type.rank() == 1;
  } else {
    if constexpr (IntegerParameter<T>) {
      member = static_cast<T>(value);
    } else if constexpr (std::is_floating_point_v<T> || ComplexNumber<T>) {
      member = value.template as<T>();
    } else {
      member.assign(value.begin(), value.end());
    }
    return to_attribute(member) == value;
  }
}

template <class Params>
std::vector<ir::Attribute> attributes_of(const void* params) {
  const auto members = tie_members(*static_cast<const Params*>(params));
  return [&]<std::size_t... I>(std::index_sequence<I...>) {
    return std::vector<ir::Attribute>{
        {member_name<Params, I>(), to_attribute(std::get<I>(members))}...};
  }(std::make_index_sequence<member_count<Params>()>());
}

template <class T>
void set_member(T& member, std::string_view name, std::span<const ir::Attribute> attributes) {
  for (const ir::Attribute& attribute : attributes) {
    if (attribute.name != name) continue;
    const auto* value = std::get_if<decltype(to_attribute(member))>(&attribute.value);
    if (value && from_attribute(*value, member)) continue;
    throw Error("the value of `" + std::string(name) + "` does not fit that parameter's type");
  }
}

template <class Params>
std::shared_ptr<const void> params_from(std::span<const ir::Attribute> attributes) {
  auto params = std::make_shared<Params>();
  [&]<std::size_t... I>(std::index_sequence<I...>) {
    (set_member(std::get<I>(tie_members(*params)), member_name<Params, I>(), attributes), ...);
  }(std::make_index_sequence<member_count<Params>()>());
  return params;
}

template <class Params>
ir::Primitive::Definition with_attributes(ir::Primitive::Definition definition) {
  definition.attributes = attributes_of<Params>;
  definition.params = params_from<Params>;
  definition.params_type = &typeid(Params);
  return definition;
}

}  // namespace weft::detail

template <class Params>
weft::ir::PrimitiveWith<Params>::PrimitiveWith(const char* name, Definition definition)
    : Primitive(name, detail::with_attributes<Params>(definition)) {}
