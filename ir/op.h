// `Op`, a primitive with its parameters, and the open registry of primitives. ir/primitives.h lists
// the built-in ones.
#pragma once

#include <cstdint>
#include <initializer_list>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <typeinfo>
#include <utility>
#include <variant>
#include <vector>

#include "weft/base/error.h"
#include "weft/ir/type.h"

// The layers above define these. This one only passes them on.
namespace weft {
class Array;
class Operand;
namespace detail {
struct UserRules;
}  // namespace detail
}  // namespace weft

namespace weft::ir {

class Op;
class Program;

/// C++ code inside a parameter, such as a custom derivative. It prints by name and compares by
/// identity.
struct Closure {
  std::string name;
  std::shared_ptr<const void> code;
};

/// A dense row-major array inside a parameter. It prints in full and compares by its bits.
struct HostArray {
  Type type;
  std::shared_ptr<const void> elements;
};

/// One field of an op's parameters, in the form that printing, parsing and comparing use.
struct Attribute {
  using Value = std::variant<bool, std::int64_t, std::string, DType, Scalar, Dims,
                             std::vector<Dims>, std::vector<std::string>, Closure, HostArray>;
  std::string_view name;
  Value value;
};

/// Each layer treats the primitives of a family alike, and keeps them in a file of that name.
enum class Family : std::uint8_t {
  kElementwise,
  kShape,
  kReduce,
  kIndex,
  kDot,
  kWindow,
  /// Compiled code calls its `evaluate` rule: sorting, factorisations, callbacks.
  kHost,
  /// Computes what its first nested program computes, so the compiler may inline it.
  kCall,
  kControl,
  kCollective,
};

/// A kind of operation. Its name is all that a program may rely on. To add one, use
/// `weft::Primitive`.
class Primitive {
 public:
  /// Internal, like `id` and `operator->`.
  struct Definition {
    Family family;
    /// The types of the results. Throws `Error` for operands or parameters that do not fit.
    std::vector<Type> (*type)(const Op& op, std::span<const Type> operands);
    /// The reference implementation, which fills `results`.
    void (*evaluate)(const Op& op, std::span<const View> operands, std::span<const View> results);
    /// For reductions, cumulative operations and scatters: how two elements are combined.
    const Primitive* combiner = nullptr;
    /// An effect keeps its order, and is never removed or merged.
    bool is_effect = false;
    /// Lists the fields of the parameter struct; null if there is none.
    std::vector<Attribute> (*attributes)(const void* params) = nullptr;
    /// The inverse: makes the struct, in which the fields that are not listed have their defaults.
    /// Throws `Error` for a value that its field cannot hold.
    std::shared_ptr<const void> (*params)(std::span<const Attribute> attributes) = nullptr;
    const std::type_info* params_type = nullptr;
    /// The rules of a `weft::Primitive`. Those of the built-in ones are in each layer's tables.
    const detail::UserRules* user_rules = nullptr;
    /// Whether it only stands for an array, so that no interpreter, compiler or parser meets it.
    bool is_placeholder = false;
  };

  /// Registers a primitive, which must live as long as the process.
  Primitive(const char* name, Definition definition);
  Primitive(const Primitive&) = delete;
  Primitive& operator=(const Primitive&) = delete;

  const char* name() const { return name_; }
  /// A small number that indexes the tables of rules.
  int id() const { return id_; }
  const Definition* operator->() const { return &definition_; }

 private:
  const char* name_;
  int id_;
  Definition definition_;
};

/// Every registered primitive but the placeholders, in the order of their ids.
std::vector<const Primitive*> all_primitives();

/// What an equation applies. Cheap to copy.
class Op {
 public:
  /// A primitive that has no parameters.
  Op(const Primitive& primitive) : primitive_(&primitive) {}
  Op(const Primitive& primitive, std::shared_ptr<const void> params)
      : primitive_(&primitive), params_(std::move(params)) {}

  /// Which primitive it is.
  const Primitive& primitive() const { return *primitive_; }
  std::string_view name() const { return primitive_->name(); }
  Family family() const { return primitive()->family; }
  bool is(const Primitive& primitive) const { return primitive_ == &primitive; }

  /// The parameters. Throws `Error` unless `Params` is the struct that the primitive is declared
  /// with.
  template <class Params>
  const Params& as() const {
    return *static_cast<const Params*>(params_of_type(typeid(Params)));
  }
  /// The same by name, for code that does not know the struct.
  std::vector<Attribute> attributes() const;

  /// The same primitive and nested programs, with other parameters.
  template <class Params>
  Op with(Params params) const {
    expect_params_type(typeid(Params));
    Op op = *this;
    op.params_ = std::make_shared<const Params>(std::move(params));
    return op;
  }

  /// The nested programs: a loop's body, a conditional's branches.
  std::span<const Program> programs() const;
  /// The same op around other programs.
  Op with_programs(std::vector<Program> programs) const;

  /// Whether it, or any op in the nested programs, is an effect.
  bool has_effects() const;
  /// Whether it, or any op in the nested programs, is of a `weft::Primitive`.
  bool has_user_ops() const;

  /// Internal. An op is awaited while an interpreter with state intercepts it. It then counts as an
  /// effect, so that it is not dropped, moved or repeated on its way there.
  bool is_awaited() const { return is_awaited_; }
  Op awaited(bool is_awaited) const;
  bool is_effect() const { return primitive()->is_effect || is_awaited_; }

  /// The types of the results. Throws `Error` if the operands do not fit.
  std::vector<Type> result_types(std::span<const Type> operands) const;

  /// Applies the op, under any transformation, and gives its results. Nothing is promoted: the
  /// operands must have the dtypes that the primitive takes. Defined in transforms/primitive.cc.
  std::vector<Array> operator()(std::span<const Array> operands,
                                Location location = Location::current()) const;
  std::vector<Array> operator()(std::initializer_list<Array> operands,
                                Location location = Location::current()) const;
  /// The same for an op that has one result.
  Array operator()(const Operand& a) const;
  Array operator()(const Operand& a, const Operand& b) const;
  Array operator()(const Operand& a, const Operand& b, const Operand& c) const;

 private:
  void expect_params_type(const std::type_info& type) const;
  const void* params_of_type(const std::type_info& type) const;

  const Primitive* primitive_;
  std::shared_ptr<const void> params_;
  std::shared_ptr<const std::vector<Program>> programs_;
  bool is_awaited_ = false;
};

/// A primitive whose parameters are the aggregate `Params`: `kReshape({.shape = {2, 3}})` is an op.
template <class Params>
class PrimitiveWith : public Primitive {
 public:
  /// Defined in weft/ir/define.h.
  PrimitiveWith(const char* name, Definition definition);

  Op operator()(Params params) const {
    return Op(*this, std::make_shared<const Params>(std::move(params)));
  }
};

}  // namespace weft::ir
