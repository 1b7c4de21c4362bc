// Work that a public function has put off, and finishes before the user's code runs again.
// Internal.
#pragma once

#include <memory>

namespace weft::detail {

class Agenda {
 public:
  virtual ~Agenda() = default;
  virtual void finish() = 0;
};

/// Whether this thread's site is inside a `public_call` that the user made. It is not while the
/// equations of a program are run one by one, each under a site of its own.
bool may_defer();

/// This thread's agenda, or null.
Agenda* current_agenda();
/// It is dropped unfinished if the function throws.
void open_agenda(std::unique_ptr<Agenda> agenda);

}  // namespace weft::detail
