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

/// In microseconds, which are written with three decimals.
constexpr double kRounding = 0.002;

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

std::string line_of(Location location) {
  return R"("line":)" + quoted(fmt::format("{}:{}", location.file_name(), location.line()));
}

/// The bytes that this device sends to each other, and receives from each.
std::string peers_of(std::span<const ir::Message> messages, const Context& context) {
  std::map<int, std::int64_t> sent, received;
  for (const ir::Message& message : messages) {
    if (message.source == context.rank) sent[message.destination] += message.bytes;
    if (message.destination == context.rank) received[message.source] += message.bytes;
  }
  const auto fields = [&](const std::map<int, std::int64_t>& bytes_by_rank) {
    std::string text;
    for (const auto& [rank, bytes] : bytes_by_rank) {
      text += fmt::format(R"({}"{}":{})", text.empty() ? "" : ",", format_as(context.devices[rank]),
                          bytes);
    }
    return text;
  };
  return fmt::format(R"("sent":{{{}}},"received":{{{}}})", fields(sent), fields(received));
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

  void add(const Activity& activity, const Context* context, Moment begin, Moment end) {
    const std::scoped_lock lock(mutex_);
    const std::string place = place_of(context ? format_as(context->device())
                                               : fmt::format("compiler on thread {}", gettid()));
    // A copy that the compiler has added comes from no line.
    std::string args = activity.location.line() == 0 ? "" : line_of(activity.location);
    if (!activity.messages.empty()) {
      args += (args.empty() ? "" : ",") + peers_of(activity.messages, *context);
    }
    write(fmt::format(R"({{"ph":"X","cat":"{}","name":{},{},"ts":{:.3f},)"
                      R"("dur":{:.3f},"tts":{:.3f},"tdur":{:.3f},"args":{{{}}}}})",
                      activity.category, quoted(activity.name), place, begin.wall,
                      end.wall - begin.wall, begin.cpu, end.cpu - begin.cpu, args));
    for (const ir::Message& message : activity.messages) {
      // An end belongs to the span that it lies in, which rounding must not take it out of.
      if (message.source == context->rank) {
        add_end(R"("ph":"s")", message, *context, place, begin.wall + kRounding);
      } else if (message.destination == context->rank) {
        add_end(R"("ph":"f","bp":"e")", message, *context, place, end.wall - kRounding);
      }
    }
  }

  void restart_arrows() {
    const std::scoped_lock lock(mutex_);
    ends_by_route_.clear();
    ++restarts_;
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

  /// The fields that put an event on a track.
  std::string place_of(const std::string& track) {
    const auto [entry, is_new] = tracks_.try_emplace(track, tracks_.size() + 1);
    std::string place = fmt::format(R"("pid":{},"tid":{})", process_, entry->second);
    if (is_new) {
      write(fmt::format(R"({{"ph":"M","name":"thread_name",{},"args":{{"name":{}}}}})", place,
                        quoted(track)));
    }
    return place;
  }

  /// One end of an arrow. Two devices meet their messages in the same order, so both ends get the
  /// same id, even in the files of two processes.
  void add_end(const char* kind, const ir::Message& message, const Context& context,
               const std::string& place, double time) {
    const std::string route = fmt::format(R"("source":"{}","destination":"{}")",
                                          format_as(context.devices[message.source]),
                                          format_as(context.devices[message.destination]));
    const std::string name =
        fmt::format("{} {} {}", route, restarts_, ends_by_route_[kind + route]++);
    // A number in JSON has 53 bits.
    const std::size_t id = std::hash<std::string>()(name) >> 11;
    write(fmt::format(R"({{{},"cat":"message","name":"{}","id":{},{},"ts":{:.3f},"dur":0,)"
                      R"("args":{{{},"bytes":{},{}}}}})",
                      kind, format_as(message.algorithm), id, place, time, route, message.bytes,
                      line_of(message.location)));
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
  std::map<std::string, std::int64_t> ends_by_route_;
  int restarts_ = 0;
};

thread_local std::vector<Moment> open_spans;

}  // namespace

bool is_profiling() { return TraceFile::instance() != nullptr; }

void begin_span() { open_spans.push_back(Moment::now()); }

void end_span(const Activity& activity, const Context* context) {
  const Moment end = Moment::now(), begin = open_spans.back();
  open_spans.pop_back();
  TraceFile::instance()->add(activity, context, begin, end);
}

void in_span(const Activity& activity, const Context* context, const std::function<void()>& work) {
  const std::size_t depth = open_spans.size() + 1;
  begin_span();
  try {
    work();
  } catch (...) {
    // A failed program leaves the spans of its steps open.
    open_spans.resize(depth);
    end_span({activity.category, activity.name, activity.location}, context);
    throw;
  }
  end_span(activity, context);
}

void restart_arrows() {
  if (TraceFile* file = TraceFile::instance()) file->restart_arrows();
}

}  // namespace weft::runtime
