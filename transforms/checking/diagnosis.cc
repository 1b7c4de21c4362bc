#include "weft/transforms/checking/diagnosis.h"

#include <algorithm>
#include <cmath>
#include <optional>
#include <set>
#include <vector>

#include <fmt/format.h>
#include <fmt/ranges.h>

namespace weft::detail {
namespace {

using Kind = Provenance::Kind;
using Nodes = std::vector<int>;

/// How many participants a sentence lists, and of how many contributions the copies are looked for.
constexpr std::int64_t kMaxListed = 8, kMaxSearched = 32;
/// Weights such as 1 / 3 have been rounded, perhaps to a half.
constexpr double kWeightTolerance = 0.02;

/// By node: whether some results come from it, and with what weight.
struct Ancestry {
  Mask is_on_path;
  std::vector<double> weights;

  Ancestry(const Provenance& graph, const Nodes& results)
      : is_on_path(graph.nodes.size()), weights(graph.nodes.size()) {
    for (const int result : results) {
      is_on_path[result] = result != 0;
      weights[result] = 1;
    }
    for (int node = static_cast<int>(graph.nodes.size()) - 1; node > 0; --node) {
      if (!is_on_path[node]) continue;
      for (const auto& [source, weight] : graph.edges_of(node)) {
        is_on_path[source] = true;
        weights[source] += weight * weights[node];
      }
    }
  }

  /// The nodes of one kind that are on the path, from the earliest.
  Nodes of_kind(const Provenance& graph, Kind kind) const {
    Nodes found;
    for (int node = 1; node < std::ssize(graph.nodes); ++node) {
      if (is_on_path[node] && graph.nodes[node].kind == kind) found.push_back(node);
    }
    return found;
  }
};

/// By node: how many copies of these inputs it holds.
std::vector<double> copies_of(const Provenance& graph, const Nodes& inputs) {
  std::vector<double> copies(graph.nodes.size());
  for (const int input : inputs) copies[input] = 1;
  for (int node = graph.input_count + 1; node < std::ssize(graph.nodes); ++node) {
    for (const Provenance::Edge& edge : graph.edges_of(node)) copies[node] += copies[edge.node];
  }
  return copies;
}

template <class Test>
std::optional<int> first_of(const Nodes& nodes, const Test& test) {
  const auto found = std::ranges::find_if(nodes, test);
  return found == nodes.end() ? std::nullopt : std::optional(*found);
}

std::string line_of(const Provenance::Step& step) {
  return fmt::format("the {} at {}:{}", step.name, step.location.file_name(), step.location.line());
}

/// "2, 3 and 6", for two or more.
std::string listed(const std::vector<int>& numbers) {
  const std::int64_t count = std::ssize(numbers), shown = std::min(count - 1, kMaxListed);
  return fmt::format(
      "{} and {}", fmt::join(before(numbers, shown), ", "),
      shown + 1 == count ? std::to_string(numbers.back()) : fmt::format("{} more", count - shown));
}

/// One wrong element.
class Suspect {
 public:
  Suspect(const Mismatch& mismatch, std::int64_t position)
      : mismatch_(mismatch),
        graph_(mismatch.mine),
        result_(graph_.outputs[position]),
        participant_(mismatch.result(position).participant),
        mine_(graph_, {result_}),
        wanted_(mismatch.reference, {mismatch.reference.outputs[position]}),
        messages_(mine_.of_kind(graph_, Kind::kMessage)),
        counts_(mine_.of_kind(graph_, Kind::kChoice).empty() &&
                wanted_.of_kind(mismatch.reference, Kind::kChoice).empty()) {
    for (int input = 1; input <= graph_.input_count; ++input) sort_in(input);
  }

  std::string explanation() const {
    if (std::optional<std::string> excuse = why_unknown()) return *excuse;
    std::string text;
    if (!foreign_.empty()) text += misplacement();
    if (!doubled_.empty()) text += doubling();
    if (!lost_.empty()) {
      // What has come in its place tells more than its own absence.
      const bool is_explained = !text.empty() && !messages_.empty();
      text += is_explained ? sentence(lost_, "lost.") : loss();
    }
    return text.empty() ? other_difference() : text;
  }

 private:
  void sort_in(int input) {
    const double own = mine_.weights[input], wanted = wanted_.weights[input];
    const bool has = mine_.is_on_path[input] && (!counts_ || own != 0);
    const bool needs = wanted_.is_on_path[input] && (!counts_ || wanted != 0);
    if (has != needs) return (has ? foreign_ : lost_).push_back(input);
    if (!has) return;
    belonging_.push_back(input);
    if (!counts_ || std::abs(own / wanted - 1) <= kWeightTolerance) return;
    (own / wanted > 1 ? doubled_ : misweighted_).push_back(input);
  }

  // Words.

  /// "The contribution of participant 2 (element [0] of its block) was " and then `rest`.
  std::string sentence(const Nodes& inputs, const std::string& rest) const {
    std::set<int> all;
    for (const int input : inputs) all.insert(graph_.nodes[input].participant);
    if (all.size() == 1) {
      return fmt::format("\n  The contribution of participant {} ({}) was {}", *all.begin(),
                         mismatch_.input(inputs[0] - 1).text, rest);
    }
    const std::string element = mismatch_.input(inputs[0] - 1).text;
    const bool is_one_element = element.starts_with("element") && !first_of(inputs, [&](int input) {
                                  return mismatch_.input(input - 1).text != element;
                                });
    return fmt::format("\n  The contributions of participants {}{} were {}",
                       listed({all.begin(), all.end()}), is_one_element ? " (" + element + ")" : "",
                       rest);
  }

  int round_of(int node) const { return graph_.step_of(node).round; }

  std::string route_of(int message) const {
    const int source = graph_.nodes[graph_.edges_of(message)[0].node].participant;
    return fmt::format(
        "{}{} to participant {}", line_of(graph_.step_of(message)),
        source == Provenance::kNobody ? "" : fmt::format(" from participant {}", source),
        graph_.nodes[message].participant);
  }

  /// The round, the message and the op of a node that combines others, which `does` something.
  std::string place_of(int node, const char* does) const {
    const std::string op = line_of(graph_.step_of(node));
    if (graph_.nodes[node].participant == Provenance::kNobody) {
      return fmt::format("in round {}: {} {}.", round_of(node), op, does);
    }
    const Nodes earlier = Ancestry(graph_, {node}).of_kind(graph_, Kind::kMessage);
    if (earlier.empty()) {
      return fmt::format("on participant {}, before it was sent anywhere: {} {}.",
                         graph_.nodes[node].participant, op, does);
    }
    const int latest = std::ranges::max(earlier, {}, [&](int each) { return round_of(each); });
    return fmt::format("in round {}: after {}, {} {}.", round_of(latest), route_of(latest), op,
                       does);
  }

  std::optional<std::string> why_unknown() const {
    for (const auto& [graph, ancestry] :
         {std::pair(&graph_, &mine_), std::pair(&mismatch_.reference, &wanted_)}) {
      if (const Nodes unknown = ancestry->of_kind(*graph, Kind::kUnknown); !unknown.empty()) {
        return fmt::format(
            "\n  The checker cannot tell whose contribution is wrong, because it cannot follow "
            "single elements through {}.",
            line_of(graph->step_of(unknown[0])));
      }
    }
    return std::nullopt;
  }

  // Doubled.

  /// The first node on the path in which two copies of one of the inputs meet.
  std::optional<int> first_meeting(const Nodes& inputs) const {
    std::optional<int> first;
    for (const int input : before(inputs, std::min(std::ssize(inputs), kMaxSearched))) {
      const std::vector<double> copies = copies_of(graph_, {input});
      for (int node = 1; node < first.value_or(result_ + 1); ++node) {
        if (mine_.is_on_path[node] && copies[node] > 1) first = node;
      }
    }
    return first;
  }

  std::string doubling() const {
    const std::optional<int> meeting = first_meeting(doubled_);
    if (!meeting) return wrong_weight(doubled_);
    return sentence(doubled_, "doubled " + place_of(*meeting, "joins two copies"));
  }

  std::string wrong_weight(const Nodes& inputs) const {
    return sentence(inputs, fmt::format("given the weight {:.4g} in place of {:.4g}. The checker "
                                        "cannot tell which factor or term is the wrong one.",
                                        mine_.weights[inputs[0]], wanted_.weights[inputs[0]]));
  }

  // Misplaced.

  std::string where_misplaced() const {
    const std::vector<double> foreign = copies_of(graph_, foreign_);
    const std::vector<double> belonging = copies_of(graph_, belonging_);
    for (int node = 1; node <= result_; ++node) {
      if (mine_.is_on_path[node] && foreign[node] > 0 && belonging[node] > 0) {
        return place_of(node, "mixes it with what belongs here");
      }
    }
    Nodes way = messages_;
    std::erase_if(way, [&](int message) { return foreign[message] < foreign[result_]; });
    if (way.empty()) return "on its own participant, in no round: the wrong element is taken.";
    const Ancestry right(graph_, flagged(graph_.outputs, mismatch_.is_right));
    if (const auto astray = first_of(way, [&](int each) { return !right.is_on_path[each]; })) {
      return fmt::format("in round {}: after {}, it gets to no place where it belongs.",
                         round_of(*astray), route_of(*astray));
    }
    return fmt::format("in round {}: after {}, it is put in the wrong place.", round_of(way.back()),
                       route_of(way.back()));
  }

  std::string misplacement() const { return sentence(foreign_, "misplaced " + where_misplaced()); }

  // Lost.

  /// A round that sends nothing to the path, while just what is missing is in one of `candidates`:
  /// ready and not sent, or sent to another.
  std::optional<std::string> missing_message(const std::vector<double>& lost,
                                             const std::vector<Provenance::Holding>& candidates,
                                             const char* what_happens) const {
    const std::vector<double> belonging = copies_of(graph_, belonging_);
    const Nodes gaps = mine_.of_kind(graph_, Kind::kNothing);
    for (const Provenance::Holding& held : candidates) {
      if (lost[held.node] < static_cast<double>(lost_.size()) || belonging[held.node] > 0) continue;
      const auto gap = first_of(gaps, [&](int node) {
        return graph_.nodes[node].step == held.step &&
               graph_.nodes[node].participant != held.participant;
      });
      if (!gap) continue;
      return fmt::format(
          "lost in round {}: {} sends nothing to participant {}, and participant {} {}.",
          round_of(*gap), line_of(graph_.step_of(*gap)), graph_.nodes[*gap].participant,
          held.participant, what_happens);
    }
    return std::nullopt;
  }

  /// What is missing here may have gone into another element, where more can be seen.
  std::optional<std::string> gone_astray(const std::vector<double>& lost) const {
    const std::vector<double> wanted = copies_of(mismatch_.reference, lost_);
    for (std::size_t i = 0; i < graph_.outputs.size(); ++i) {
      if (lost[graph_.outputs[i]] == 0 || wanted[mismatch_.reference.outputs[i]] > 0) continue;
      const Suspect other(mismatch_, static_cast<std::int64_t>(i));
      if (other.foreign_.empty()) continue;
      const auto [participant, name] = mismatch_.result(static_cast<std::int64_t>(i));
      return fmt::format("lost here, by going into {} on participant {}. It was misplaced {}", name,
                         participant, other.where_misplaced());
    }
    return std::nullopt;
  }

  bool has_lost_own(int participant) const {
    return first_of(lost_,
                    [&](int input) { return graph_.nodes[input].participant == participant; })
        .has_value();
  }

  /// A participant that has lost its own contribution has replaced what it had with a message.
  std::optional<std::string> replaced_on(int participant, int after, const Nodes& carriers) const {
    const auto is_there = [&](int node) { return graph_.nodes[node].participant == participant; };
    const auto replacement =
        first_of(messages_, [&](int message) { return message > after && is_there(message); });
    if (!replacement || !has_lost_own(participant)) return std::nullopt;
    if (carriers.empty()) {
      return fmt::format(
          "lost before it was sent anywhere: participant {} drops it, or a round that sends it is "
          "missing. This element gets to that participant in round {}, by {}.",
          participant, round_of(*replacement), route_of(*replacement));
    }
    std::string since = "before round 0";
    for (const int message : carriers) {
      if (message < *replacement && is_there(message))
        since = fmt::format("round {}", round_of(message));
    }
    return fmt::format(
        "lost in round {}: what {} brings takes its place. It has been there since {}, so a round "
        "that sends it on may also be missing.",
        round_of(*replacement), route_of(*replacement), since);
  }

  /// For a maximum, a message that brings nothing new is what is left of a wrong peer.
  std::string guess() const {
    const std::optional<int> meeting = counts_ ? std::nullopt : first_meeting(belonging_);
    if (meeting) return " The likely place is " + place_of(*meeting, "meets a contribution again");
    return " A round is missing or a peer is wrong, and the checker cannot tell which.";
  }

  /// `carriers` are the messages that hold some of what is lost.
  std::string last_place(const Nodes& carriers) const {
    if (const auto replaced = replaced_on(participant_, 0, carriers)) return *replaced;
    const auto is_here = [&](int node) { return graph_.nodes[node].participant == participant_; };
    if (const auto arrival = first_of(carriers, is_here); arrival && !has_lost_own(participant_)) {
      return fmt::format("lost in round {}: {} brings it, but this element does not take it in.",
                         round_of(*arrival), route_of(*arrival));
    }
    if (has_lost_own(participant_)) return "lost on this participant, which leaves out its own.";
    const int last = carriers.empty() ? lost_[0] : carriers.back();
    const int holder = graph_.nodes[last].participant;
    if (const auto replaced = replaced_on(holder, last, carriers)) return *replaced;
    if (carriers.empty()) return "lost, since no round sends it anywhere." + last_round() + guess();
    return fmt::format(
        "lost after round {}: {} is the last to carry it, and it never gets to "
        "participant {}.{}",
        round_of(last), route_of(last), participant_, guess());
  }

  std::string last_round() const {
    if (messages_.empty()) return "";
    return fmt::format(" The last that this element depends on is round {}, {}.",
                       round_of(messages_.back()), line_of(graph_.step_of(messages_.back())));
  }

  std::string loss() const {
    const std::vector<double> lost = copies_of(graph_, lost_);
    Nodes carriers;
    std::vector<Provenance::Holding> received;
    for (int node = 1; node < std::ssize(graph_.nodes); ++node) {
      if (graph_.nodes[node].kind != Kind::kMessage || lost[node] == 0) continue;
      carriers.push_back(node);
      received.push_back({node, graph_.nodes[node].participant, graph_.nodes[node].step});
    }
    auto text = missing_message(lost, graph_.unsent, "holds what is missing but sends to nobody");
    if (!text) text = gone_astray(lost);
    if (!text) text = missing_message(lost, received, "gets what is missing");
    return sentence(lost_, text ? *text : last_place(carriers));
  }

  // None of those.

  std::string other_difference() const {
    if (!misweighted_.empty()) return wrong_weight(misweighted_);
    const std::string start = "\n  The right contributions arrive. ";
    if (const Nodes gaps = mine_.of_kind(graph_, Kind::kNothing); !gaps.empty() && !counts_) {
      return start + fmt::format(
                         "But in round {}, {} sends nothing to participant {}, which goes "
                         "on with the zeros that it gets.",
                         round_of(gaps[0]), line_of(graph_.step_of(gaps[0])),
                         graph_.nodes[gaps[0]].participant);
    }
    return start +
           "The checker cannot tell where they are combined in another way. If this is only "
           "rounding, give a larger rtol.";
  }

  const Mismatch& mismatch_;
  const Provenance& graph_;
  int result_, participant_;
  Ancestry mine_, wanted_;
  /// Those on the path.
  Nodes messages_;
  /// Whether both are sums all the way, so that weights mean something.
  bool counts_;
  /// The inputs. Those that belong here and are here may also be doubled or misweighted.
  Nodes lost_, foreign_, belonging_, doubled_, misweighted_;
};

}  // namespace

std::string diagnosis(const Mismatch& mismatch, std::int64_t position) {
  return Suspect(mismatch, position).explanation();
}

}  // namespace weft::detail
