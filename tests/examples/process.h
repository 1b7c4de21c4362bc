// Running a program as its user would.
#pragma once

#include <cstdlib>
#include <string>
#include <string_view>

#include <gtest/gtest.h>
#include <sys/wait.h>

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

}  // namespace weft::testing
