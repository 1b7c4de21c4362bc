// Running a program as its user would.
#pragma once

#include <cmath>
#include <cstdlib>
#include <string>
#include <string_view>

#include <fcntl.h>
#include <gtest/gtest.h>
#include <sys/wait.h>
#include <unistd.h>

#include "tests/support/files.h"

namespace weft::testing {

struct Process {
  /// As a shell reports it: above 128 after a signal.
  int status;
  std::string out, err;
};

/// Runs a shell command.
inline Process run(const std::string& command) {
  const std::string out = ::testing::TempDir() + "/stdout", err = ::testing::TempDir() + "/stderr";
  const int status = std::system(("(" + command + ") >'" + out + "' 2>'" + err + "'").c_str());
  return {WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status), read_file(out),
          read_file(err)};
}

/// What precedes a command that is to run as several processes, under the real mpirun.
inline std::string in_processes(int count) {
  return "tools/mpirun.sh " + std::to_string(count) + " ";
}

/// The command ends with an error, not a crash, that mentions `text`, and prints nothing else.
inline ::testing::AssertionResult refuses(const std::string& command, std::string_view text) {
  const auto [status, out, err] = run(command);
  if ((status == 1 || status == 2) && out.empty() && err.find(text) != std::string::npos) {
    return ::testing::AssertionSuccess();
  }
  return ::testing::AssertionFailure()
         << "status " << status << ", stdout '" << out << "', stderr '" << err << "'";
}

/// --help succeeds, and mentions `flag`.
inline bool documents(const std::string& program, std::string_view flag) {
  const Process help = run(program + " --help");
  return help.status == 0 && help.out.find(flag) != std::string::npos;
}

/// The number that follows the first `label` in `text`, or NaN if there is no such label.
inline double number_after(const std::string& label, const std::string& text) {
  const std::size_t position = text.find(label);
  return position == std::string::npos ? NAN : std::stod(text.substr(position + label.size()));
}

/// What a command that succeeds draws on stderr if that is a terminal. It must be little.
inline std::string screen_of(const std::string& command) {
  const int terminal = posix_openpt(O_RDWR | O_NOCTTY | O_NONBLOCK);
  if (terminal < 0 || unlockpt(terminal) != 0) return "there are no pseudo-terminals here";
  EXPECT_EQ(run(command + " 2>" + ptsname(terminal)).status, 0);
  std::string screen;
  for (char letter = 0; read(terminal, &letter, 1) == 1;) screen += letter;
  close(terminal);
  return screen;
}

/// The command draws `bar`, which is a regular expression, on a terminal.
#define EXPECT_ON_TERMINAL(command, bar)                                   \
  do {                                                                     \
    const std::string screen = ::weft::testing::screen_of(command);        \
    if (screen.starts_with("there are no pseudo")) GTEST_SKIP() << screen; \
    EXPECT_THAT(screen, ::testing::ContainsRegex(bar));                    \
  } while (false)

}  // namespace weft::testing
