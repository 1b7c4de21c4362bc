// Include this to define a primitive that has parameters. It derives their attributes from the
// members of the parameter struct, so that printing and comparing need no code for each primitive.
#pragma once

#include <utility>
#include <vector>

#include "weft/ir/aggregate.h"
#include "weft/ir/primitive.h"

namespace weft::detail {

template <class Params>
std::vector<ir::Attribute> attributes_of(const void* params) {
  const auto members = tie_members(*static_cast<const Params*>(params));
  return [&]<std::size_t... I>(std::index_sequence<I...>) {
    return std::vector<ir::Attribute>{{member_name<Params, I>(), std::get<I>(members)}...};
  }(std::make_index_sequence<member_count<Params>()>());
}

template <class Params>
ir::Primitive::Definition with_attributes(ir::Primitive::Definition definition) {
  definition.attributes = attributes_of<Params>;
  return definition;
}

}  // namespace weft::detail

template <class Params>
weft::ir::PrimitiveWith<Params>::PrimitiveWith(const char* name, Definition definition)
    : Primitive(name, detail::with_attributes<Params>(definition)) {}
