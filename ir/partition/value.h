// An array of the unsplit program, as the devices hold it. It turns the form in which it was
// computed into those that its users need, and so is where nearly all collectives come from:
//
//   held as \ needed as   whole        rows along the same axis   rows along another
//   whole                              a slice                    a slice
//   blocks                all_gather   ppermute of halos          all_to_all
//   partial               psum         psum_scatter               psum_scatter
#pragma once

#include <map>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "weft/ir/partition/device_code.h"
#include "weft/ir/partition/halos.h"

namespace weft::ir::partition {

/// Joins a stack of all devices' blocks along `axis`, and leaves out what lies beyond `extent`.
Var joined_blocks(DeviceCode& code, Var stack, int axis, std::int64_t extent);

class Value {
 public:
  /// `needs` are all the forms that `in_form` will be asked for.
  Value(Type type, Forms needs) : type_(std::move(type)), needs_(std::move(needs)) {}

  void hold(Form form, Var share) { held_.emplace_back(std::move(form), share); }
  /// Scatters a partial sum at once if only rows of it are needed. It is as large as the whole
  /// array, and its users may come much later, as the update of a weight does.
  void scatter_early(DeviceCode& code);
  Var in_form(DeviceCode& code, const Form& form);

 private:
  std::optional<Var> find(DeviceCode& code, const Form& form) const;
  const std::pair<Form, Var>* find_partial() const;
  /// Those along `axis` if it has several.
  std::optional<std::pair<int, Var>> find_blocks(int axis, int devices) const;

  Var whole(DeviceCode& code, const std::string& product);
  Var rows(DeviceCode& code, const Form& form);
  Var blocks(DeviceCode& code, int axis);
  Var on_all_devices(DeviceCode& code, int axis, Range range, const std::string& product);
  Var combined(DeviceCode& code, const Primitive& combiner, Var part) const;

  Type type_;
  Forms needs_;
  std::vector<std::pair<Form, Var>> held_;
  /// By axis.
  std::map<int, Halos> halos_;
  /// By `Form::product`.
  std::map<std::string, Var> gathered_;
};

}  // namespace weft::ir::partition
