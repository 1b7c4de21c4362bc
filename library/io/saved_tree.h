// A tree as `io::save` and `io::load` see it: arrays and other members, each under its path.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string_view>
#include <type_traits>

#include "weft/core/tree.h"
#include "weft/library/io/json_value.h"
#include "weft/library/io/members.h"
#include "weft/library/io/path.h"

namespace weft::io {
struct LoadOptions;
struct NpzOptions;
}  // namespace weft::io

namespace weft::detail {

/// A part of a tree that is saved as one value. A struct is saved member by member instead, so that
/// a file still opens when the struct has gained one.
template <class T>
concept SavedWhole = kKindOf<T> != TreeKind::kStruct && kKindOf<T> != TreeKind::kTuple &&
                     kKindOf<T> != TreeKind::kAdapted && kKindOf<T> != TreeKind::kStatic &&
                     kKindOf<T> != TreeKind::kEmpty && Storable<T>;

/// A `Static` that is too large for the metadata, such as a sparse pattern. It gives a tree of
/// arrays to save, and is made again from that.
template <class T>
concept SavedAsArrays = kKindOf<T> == TreeKind::kStatic && requires(const T& member) {
  member->from_saved_arrays(member->saved_arrays());
};

/// What a tree holds, which can be written to a file or replaced with what a file holds.
class TreeContents : public TreeVisitor {
 public:
  template <class T>
  explicit TreeContents(const T& tree) : TreeContents(HasValues{holds<T>(Content::kValue)}) {
    visit_tree(tree, *this);
  }
  TreeContents(const TreeContents&) = delete;
  TreeContents& operator=(const TreeContents&) = delete;
  ~TreeContents();

  void save(const io::Path& path) const;
  void save_npz(const io::Path& path, const io::NpzOptions& options) const;
  /// Throws unless the file fits the tree. The next two then give its contents, in the tree's
  /// order.
  void load(const io::Path& path, const io::LoadOptions& options);
  Array next_leaf();
  /// Nothing if the file lacks the member.
  std::optional<JsonReader> next_member();

  // For `visit_tree`.
  static constexpr bool kWantsPaths = true;
  template <class T>
  static constexpr bool kTakes = SavedWhole<T> || SavedAsArrays<T>;
  void enter(MemberName name);
  void enter(std::string_view key);
  void enter(std::int64_t position);
  void leave();
  void leaf(const Array& array);
  template <class T>
  void take(const T& member) {
    if constexpr (SavedAsArrays<T>) {
      visit_tree(member->saved_arrays(), *this);
    } else {
      write_member(add_member(), member);
    }
  }
  template <class T>
  void fixed(const T& value) {
    if constexpr (Storable<T>) write_member(add_to_layout(), value);
  }

 private:
  struct HasValues {
    bool value;
  };
  struct State;

  explicit TreeContents(HasValues has_values);
  JsonWriter add_member();
  JsonWriter add_to_layout();

  std::unique_ptr<State> state_;
};

/// Makes `Rebuild` put the contents of a file into a tree.
struct NextLoaded {
  static constexpr unsigned kWanted = Content::kEverything;
  template <class T>
  static constexpr bool kTakes = std::is_same_v<T, Array> || SavedWhole<T> || SavedAsArrays<T>;

  Array operator()(const Array& /*old*/) const { return contents.next_leaf(); }
  template <class T>
  T operator()(const T& old) const {
    if constexpr (SavedAsArrays<T>) {
      return old->from_saved_arrays(map_leaves(old->saved_arrays(), *this));
    } else {
      const std::optional<JsonReader> saved = contents.next_member();
      return saved ? read_member<T>(*saved) : old;
    }
  }

  TreeContents& contents;
};

}  // namespace weft::detail
