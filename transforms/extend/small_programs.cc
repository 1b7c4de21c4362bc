#include "weft/transforms/extend/small_programs.h"

#include <algorithm>
#include <string_view>
#include <utility>

#include "weft/base/lists.h"
#include "weft/core/ops/internal.h"
#include "weft/core/trace/trace.h"
#include "weft/transforms/control.h"
#include "weft/transforms/custom.h"
#include "weft/transforms/linear.h"
#include "weft/transforms/pmap.h"
#include "weft/transforms/vmap.h"

namespace weft::detail {
namespace {

using Steps = std::function<Array(Array y, Array x)>;
using Apply = Array (*)(const Steps& f, const Array& y, const Array& x);

struct Construct {
  std::string_view name;
  /// C++ that applies it to the steps `f`.
  std::string_view text;
  Apply apply, written_out;
};

Array once(const Steps& f, const Array& y, const Array& x) { return f(y, x); }
Array twice(const Steps& f, const Array& y, const Array& x) { return f(f(y, x), x); }
Array never(const Steps& /*f*/, const Array& y, const Array& /*x*/) { return y; }

/// Its arguments are all that it reads, as a custom function needs.
FlatFunction flat(const Steps& f) {
  return [f](std::span<const Array> in) { return Arrays{f(in[0], in[1])}; };
}

Array constant_like(const Array& x) { return full(x.shape(), 0.25, x.dtype()); }

Array in_jit(const Steps& f, const Array& y, const Array& x) {
  const auto [program, captured] = trace("jit", flat(f), types_of(Arrays{y, x}));
  return bind_one(ir::Op(ir::kCall).with_programs({program}), joined(captured, Arrays{y, x}));
}

Array in_checkpoint(const Steps& f, const Array& y, const Array& x) {
  return checkpoint_flat(flat(f), Arrays{y, x})[0];
}

Array in_fori_loop(const Steps& f, const Array& y, const Array& x) {
  const auto step = [&](std::span<const Array> in) { return Arrays{f(in[1], x)}; };
  return fori_flat(0, 2, step, {y}, {})[0];
}

Array in_scan(const Steps& f, const Array& y, const Array& x) {
  const auto step = [&](std::span<const Array> in) { return Arrays{f(in[0] + y, x)}; };
  return scan_flat(step, {constant_like(x)}, {}, {.length = 2})[0];
}

Array scan_written_out(const Steps& f, const Array& y, const Array& x) {
  return f(f(constant_like(x) + y, x) + y, x);
}

Array in_while_loop(const Steps& f, const Array& y, const Array& x) {
  const auto test = [](std::span<const Array> in) { return Arrays{in[0] < 2}; };
  const auto step = [&](std::span<const Array> in) { return Arrays{in[0] + 1, f(in[1], x)}; };
  return while_flat(test, step, {array(0), y}, {.max_steps = 3})[1];
}

template <int kTaken>
Array in_cond(const Steps& f, const Array& y, const Array& x) {
  const FlatFunction branches[] = {flat([](Array same, const Array&) { return same; }), flat(f)};
  return cond_flat(array(kTaken), branches, Arrays{y, x})[0];
}

Array in_custom_jvp(const Steps& f, const Array& y, const Array& x) {
  const auto doubled = [f](std::span<const Array> in) {
    const auto [value, slope] = push_forward(flat(f), in.first(2), in.last(2));
    return Arrays{value[0], slope[0] + slope[0]};
  };
  return custom_jvp_flat(flat(f), doubled, Arrays{y, x})[0];
}

Array in_custom_vjp(const Steps& f, const Array& y, const Array& x) {
  const auto backward = [](std::span<const Array> in) { return Arrays{in[1] * in[0], in[1]}; };
  const auto forward = [=](std::span<const Array> in) {
    return ForwardPass{{f(in[0], in[1])}, {in[1]}, backward};
  };
  return custom_jvp_flat(flat(f), rule_from_reverse(forward), Arrays{y, x})[0];
}

Array in_vmap(const Steps& f, const Array& y, const Array& x) {
  return sum(vmap([&](const Array& row) { return f(row, x); })(stack({y, x})), {.axis = 0});
}

Array vmap_written_out(const Steps& f, const Array& y, const Array& x) {
  const Array first = f(y, x);
  return first + f(x, x);
}

Array in_vjp(const Steps& f, const Array& y, const Array& x) {
  return LinearMap::derivative(flat(f), Arrays{y, x}).first[0];
}

Array in_pmap(const Steps& f, const Array& y, const Array& x) {
  const auto of_row = [&](const Array& row) { return f(row, x); };
  return pmap(of_row, {.devices = {local_devices()[0]}})(expand_dims(y, 0)).reshape(y.shape());
}

Array on_constants(const Steps& f, const Array& y, const Array& x) {
  return y + f(constant_like(x), constant_like(x));
}

Array jit_on_constants(const Steps& f, const Array& y, const Array& x) {
  return y + in_jit(f, constant_like(x), constant_like(x));
}

constexpr Construct kConstructs[] = {
    {"jit", "jit(f)(y, x)", in_jit, once},
    {"jit", "y + jit(f)(constant, constant)", jit_on_constants, on_constants},
    {"checkpoint", "checkpoint(f)(y, x)", in_checkpoint, once},
    {"fori_loop", "fori_loop(0, 2, [&](Array, Array c) { return f(c, x); }, y)", in_fori_loop,
     twice},
    {"scan",
     "scan([&](Array c) { return std::pair(f(c + y, x), none); }, constant, none, {.length = "
     "2}).first",
     in_scan, scan_written_out},
    {"while_loop", "while_loop(/* a counter is below 2 */, /* y = f(y, x) */, y, {.max_steps = 3})",
     in_while_loop, twice},
    {"cond", "cond(array(true), f, [](Array y, Array) { return y; }, y, x)", in_cond<1>, once},
    {"cond", "cond(array(false), f, [](Array y, Array) { return y; }, y, x)", in_cond<0>, never},
    {"custom_jvp", "custom_jvp(f, /* twice the derivative of f */)(y, x)", in_custom_jvp, once},
    {"custom_vjp", "custom_vjp(f, /* f, which saves x */, /* {dy * x, dy} */)(y, x)", in_custom_vjp,
     once},
    {"vmap", "sum(vmap(f, {.in_axes = {0, none}})(stack({y, x}), x), {.axis = 0})", in_vmap,
     vmap_written_out},
    {"grad", "vjp(f, y, x).first", in_vjp, once},
    {"pmap", "pmap(f, {.in_axes = {0, none}})(y[newaxis], x)[0]", in_pmap, once},
};

void check_skipped(const std::string& name) {
  if (std::ranges::count(kConstructs, name, &Construct::name) > 0) return;
  std::string names;
  for (const Construct& construct : kConstructs) {
    const std::string quoted = '"' + std::string(construct.name) + '"';
    if (!names.ends_with(quoted)) names += (names.empty() ? "" : ", ") + quoted;
  }
  fail("skip has \"{}\", which is none of {}", name, names);
}

}  // namespace

SmallPrograms::SmallPrograms(const CheckLawsOptions& options)
    : operations_{{"sin(y)", [](const Array& y, const Array&) { return sin(y); }},
                  {"y * x", [](const Array& y, const Array& x) { return y * x; }},
                  {"y + 0.5", [](const Array& y, const Array&) { return y + 0.5; }}} {
  for (const auto& [name, function] : options.operations) {
    if (!function) fail("the operation \"{}\" has no function", name);
    const auto apply = [name = name, function = function](const Array& y, const Array&) {
      const UserCode user_code;
      Array result = function(y);
      if (result.type() == y.type()) return result;
      throw Error("the operation \"" + name + "\" must give an array of the type that it takes");
    };
    operations_.push_back({name + "(y)", apply});
  }
  std::ranges::for_each(options.skip, check_skipped);
  for (std::size_t i = 0; i < std::size(kConstructs); ++i) {
    if (std::ranges::count(options.skip, kConstructs[i].name) == 0) constructs_.push_back(i);
  }
}

std::vector<SmallProgram> SmallPrograms::first(std::size_t count) const {
  std::vector<SmallProgram> programs;
  for (std::size_t i = 0; i < operations_.size(); ++i) programs.push_back({{i}});
  for (std::size_t i = 0; i < operations_.size(); ++i) {
    for (const std::size_t construct : constructs_) programs.push_back({{construct, {{i}}}});
    for (std::size_t j = 0; j < operations_.size(); ++j) programs.push_back({{i}, {j}});
  }
  std::mt19937 engine;
  while (programs.size() < count)
    programs.push_back(random_program(3 + static_cast<int>(engine() % 4), engine));
  programs.resize(count);
  return programs;
}

SmallProgram SmallPrograms::random_program(int steps, std::mt19937& engine) const {
  SmallProgram program;
  while (steps > 0) {
    const bool nests = steps > 1 && !constructs_.empty() && engine() % 4 != 0;
    const int inside = nests ? 1 + static_cast<int>(engine() % (steps - 1)) : 0;
    const std::size_t kind =
        nests ? constructs_[engine() % constructs_.size()] : engine() % operations_.size();
    program.push_back({kind, random_program(inside, engine)});
    steps -= 1 + inside;
  }
  return program;
}

std::vector<SmallProgram> SmallPrograms::shorter_than(const SmallProgram& program) {
  std::vector<SmallProgram> programs;
  for (std::int64_t i = 0; i < std::ssize(program); ++i) {
    const auto replace_by = [&](const SmallProgram& steps) {
      programs.push_back(joined(before(program, i), steps, from(program, i + 1)));
    };
    if (program.size() > 1) replace_by({});
    if (program[i].body.empty()) continue;
    replace_by(program[i].body);
    for (const SmallProgram& body : shorter_than(program[i].body))
      replace_by({{program[i].kind, body}});
  }
  return programs;
}

ArrayFunction SmallPrograms::function_of(const SmallProgram& program, Form form) const {
  return [this, &program, form](const Array& x) {
    const SiteScope site(site_);
    return run(program, form, x, x);
  };
}

Array SmallPrograms::run(const SmallProgram& steps, Form form, Array y, const Array& x) const {
  for (const SmallStep& step : steps) {
    if (step.body.empty()) {
      y = operations_[step.kind].apply(y, x);
      continue;
    }
    const Steps body = [this, &step, form](const Array& start, const Array& other) {
      return run(step.body, form, start, other);
    };
    const Construct& construct = kConstructs[step.kind];
    y = (form == Form::kAsItIs ? construct.apply : construct.written_out)(body, y, x);
  }
  return y;
}

std::string SmallPrograms::lines_of(const SmallProgram& steps, const std::string& indent) const {
  std::string lines;
  const auto add = [&](const std::string& line) { lines += indent + line + '\n'; };
  for (const SmallStep& step : steps) {
    if (step.body.empty()) {
      add("y = " + operations_[step.kind].text + ";");
      continue;
    }
    add("f = [](Array y, Array x) {");
    lines += lines_of(step.body, indent + "  ");
    add("};");
    add("y = " + std::string(kConstructs[step.kind].text) + ";");
  }
  add("return y;");
  return lines;
}

std::string SmallPrograms::text_of(const SmallProgram& program) const {
  return "Array program(Array x) {\n  Array y = x;\n" + lines_of(program, "  ") + "}";
}

}  // namespace weft::detail
