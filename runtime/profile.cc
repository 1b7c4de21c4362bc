#include "weft/runtime/profile.h"

#include <cerrno>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <ctime>
#include <map>
#include <mutex>
#include <vector>

#include <fmt/format.h>
#include <unistd.h>

#include "weft/base/fail.h"
#include "weft/runtime/platform.h"

namespace weft::runtime {
namespace {

/// In microseconds: the time of day, and how much of it this thread has had a core for.
struct Moment {
  double wall, cpu;

  static Moment now() { return {read(CLOCK_MONOTONIC), read(CLOCK_THREAD_CPUTIME_ID)}; }

  static double read(clockid_t clock) {
    timespec time = {};
    clock_gettime(clock, &time);
    return 1e6 * static_cast<double>(time.tv_sec) + 1e-3 * static_cast<double>(time.tv_nsec);
  }
};

std::string quoted(std::string_view text) {
  std::string result = "\"";
  for (const char c : text) {
    const bool is_plain = c != '"' && c != '\\' && static_cast<unsigned char>(c) >= ' ';
    result += is_plain ? std::string(1, c) : fmt::format("\\u{:04x}", static_cast<int>(c));
  }
  return result + '"';
}

/// Events are written as they end, and viewers do not need the closing bracket. So a long run needs
/// no memory for them, and one that crashes keeps most.
class TraceFile {
 public:
  /// Null if no profile is wanted.
  static TraceFile* instance() {
    static TraceFile* const file = open_if_wanted();
    return file;
  }

  void add(const Activity& activity, const std::string& track, Moment begin, Moment end) {
    const std::scoped_lock lock(mutex_);
    const auto [entry, is_new] = tracks_.try_emplace(track, tracks_.size() + 1);
    if (is_new) {
      write(
          fmt::format(R"({{"ph":"M","name":"thread_name","pid":{},"tid":{},"args":{{"name":{}}}}})",
                      process_, entry->second, quoted(track)));
    }
    const Location& at = activity.location;
    // A copy that the compiler has added comes from no line.
    const std::string line =
        at.line() == 0 ? ""
                       : R"("line":)" + quoted(fmt::format("{}:{}", at.file_name(), at.line()));
    write(fmt::format(R"({{"ph":"X","cat":"{}","name":{},"pid":{},"tid":{},"ts":{:.3f},)"
                      R"("dur":{:.3f},"tts":{:.3f},"tdur":{:.3f},"args":{{{}}}}})",
                      activity.category, quoted(activity.name), process_, entry->second, begin.wall,
                      end.wall - begin.wall, begin.cpu, end.cpu - begin.cpu, line));
  }

 private:
  explicit TraceFile(std::FILE* file) : file_(file) { std::fputs("[", file_); }

  static TraceFile* open_if_wanted() {
    const char* setting = std::getenv("WEFT_PROFILE");
    if (setting == nullptr || *setting == '\0') return nullptr;
    const auto [process, processes] = place_for_file_names();
    const std::string path = processes == 1 ? setting : fmt::format("{}.{}", setting, process);
    std::FILE* file = std::fopen(path.c_str(), "we");
    if (file == nullptr) {
      detail::fail("cannot write WEFT_PROFILE's file {}: {}", path, std::strerror(errno));
    }
    on_exit([](int /*status*/, void* /*unused*/) { instance()->close(); }, nullptr);
    return new TraceFile(file);
  }

  void write(const std::string& event) {
    if (file_ == nullptr) return;
    std::fprintf(file_, "%s\n%s", is_first_ ? "" : ",", event.c_str());
    is_first_ = false;
  }

  void close() {
    const std::scoped_lock lock(mutex_);
    std::fputs("\n]\n", file_);
    if (std::fclose(file_) != 0) std::perror("weft: cannot finish WEFT_PROFILE's file");
    file_ = nullptr;
  }

  int process_ = place_for_file_names().index;
  std::mutex mutex_;
  std::FILE* file_;
  bool is_first_ = true;
  std::map<std::string, std::size_t> tracks_;
};

thread_local std::vector<Moment> open_spans;

}  // namespace

bool is_profiling() { return TraceFile::instance() != nullptr; }

void begin_span() { open_spans.push_back(Moment::now()); }

void end_span(const Activity& activity, std::optional<Device> device) {
  const Moment end = Moment::now(), begin = open_spans.back();
  open_spans.pop_back();
  TraceFile::instance()->add(
      activity, device ? format_as(*device) : fmt::format("compiler on thread {}", gettid()), begin,
      end);
}

void in_span(const Activity& activity, std::optional<Device> device,
             const std::function<void()>& work) {
  const std::size_t depth = open_spans.size() + 1;
  begin_span();
  try {
    work();
  } catch (...) {
    // A failed program leaves the spans of its steps open.
    open_spans.resize(depth);
    end_span(activity, device);
    throw;
  }
  end_span(activity, device);
}

}  // namespace weft::runtime
