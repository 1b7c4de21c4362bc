#include "weft/ir/messages/choices.h"

#include <memory>
#include <utility>

#include "weft/base/fail.h"
#include "weft/ir/analysis/kinds.h"
#include "weft/ir/analysis/motion.h"
#include "weft/ir/passes/rewriter.h"
#include "weft/ir/primitives.h"

namespace weft::ir {
namespace {

constexpr const char* kNoteName = "note_choice";

/// It takes this thread's notes while it lives.
class Notebook {
 public:
  explicit Notebook(std::int64_t limit) : limit_(limit), outer_(std::exchange(open(), this)) {}
  Notebook(const Notebook&) = delete;
  Notebook& operator=(const Notebook&) = delete;
  ~Notebook() { open() = outer_; }

  static void note(std::span<const View> operands) {
    detail::invariant(open() != nullptr, "choices are noted on the thread that runs the program");
    const View& choice = operands[0];
    open()->add(choice.type.dtype == bool_ ? *choice.as<bool>() : *choice.as<std::int32_t>());
  }

  Choices choices() && { return std::move(choices_); }

 private:
  static Notebook*& open() {
    constinit thread_local Notebook* notebook = nullptr;
    return notebook;
  }

  void add(std::int32_t choice) {
    if (std::ssize(choices_) == limit_) {
      const detail::SiteScope site(site_);
      detail::fail(
          "there are too many branches and trips around collectives: the limit is {} for each of "
          "these ranks. Record fewer steps",
          limit_);
    }
    choices_.push_back(choice);
  }

  std::int64_t limit_;
  Notebook* outer_;
  detail::Site site_ = detail::current_site();
  Choices choices_;
};

/// Callbacks compare by identity, so there is one, and equal programs share their code.
const Op& note_of_choice() {
  using Function = std::function<void(std::span<const View>)>;
  static const Op& note =
      *new Op(kCallback({{kNoteName, std::make_shared<const Function>(Notebook::note)}}));
  return note;
}

Program with_result_noted(const Program& test) {
  Rewriter rewriter;
  Vars goes_on = rewriter.call(test, rewriter.add_inputs(test.input_types()));
  rewriter.add_all(note_of_choice(), goes_on);
  return std::move(rewriter).finish(std::move(goes_on));
}

std::optional<Vars> note_choices(Rewriter& rewriter, const Op& op, const Vars& inputs) {
  if (!(op.is(kCond) || op.is(kWhile)) || !any_op(op, communicates)) return std::nullopt;
  if (op.is(kWhile)) {
    return rewriter.add_all(
        op.with_programs({with_result_noted(op.programs()[0]), op.programs()[1]}), inputs);
  }
  rewriter.add_all(note_of_choice(), {inputs[0]});
  return rewriter.add_all(op, inputs);
}

}  // namespace

Program with_choices_noted(const Program& program) {
  return replace_nesting_equations(program, note_choices);
}

bool is_note_of_choice(const Op& op) {
  return op.is(kCallback) && op.as<Callback>().function.name == kNoteName;
}

Choices choices_during(const std::function<void()>& run, std::int64_t limit) {
  Notebook notebook(limit);
  run();
  return std::move(notebook).choices();
}

}  // namespace weft::ir
