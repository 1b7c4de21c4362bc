// The terms are cut into *stretches*, whose results are added in f64, and a stretch into *parts*,
// each of which is summed in registers and then added to its stretch's result. A task is one
// stretch of a *block* of rows under one panel of columns.
#include "weft/runtime/cpu/indirect_product.h"

#include <algorithm>
#include <atomic>
#include <bit>
#include <span>
#include <utility>

#include "weft/ir/dims.h"
#include "weft/runtime/buffer.h"
#include "weft/runtime/cpu/threads.h"

namespace weft::runtime {
namespace {

using ir::ceil_div;
using Form = IndirectProduct::Form;

/// An f32 sum of so many parts of so many terms keeps five digits.
constexpr std::int64_t kMaxPartTerms = 576, kMaxStretchParts = 32;

struct Range {
  std::int64_t begin, end;

  std::int64_t size() const { return end - begin; }
  /// One of `count` even shares.
  Range share(std::int64_t which, std::int64_t count) const {
    return {begin + size() * which / count, begin + size() * (which + 1) / count};
  }
};

/// Hands out ranges of tasks. Each is one of `shares` of those that are left.
class TaskQueue {
 public:
  TaskQueue(std::int64_t tasks, std::int64_t shares) : tasks_(tasks), shares_(shares) {}

  Range take() {
    const auto range_from = [&](std::int64_t begin) {
      return Range{begin, begin + ceil_div(tasks_ - begin, shares_)};
    };
    std::int64_t begin = next_;
    while (!next_.compare_exchange_weak(begin, range_from(begin).end)) continue;
    return range_from(begin);
  }

 private:
  std::int64_t tasks_, shares_;
  std::atomic<std::int64_t> next_ = 0;
};

template <class T>
T* elements_of(const SharedBuffer& buffer) {
  return static_cast<T*>(buffer->data());
}

/// Lists the points of lattices whose indices are in a range. Those then count from the range's
/// start, in steps of `scale`.
class PointLister {
 public:
  PointLister(Range range, std::int64_t scale, Point* room)
      : range_(range), scale_(scale), next_(room) {}

  std::span<const Point> list(const Lattice& lattice) {
    std::int64_t reach = 0;
    for (const auto& [count, step] : lattice.axes) {
      if (count == 0) return {};
      reach += (count - 1) * step.index;
    }
    const Point* const first = next_;
    add(lattice.axes, {lattice.origin.left, lattice.origin.index - range_.begin}, reach);
    return {first, next_};
  }

 private:
  /// The indices go from the origin's to `reach` more.
  void add(std::span<const Lattice::Axis> axes, Point origin, std::int64_t reach) {
    const std::int64_t room = range_.size() - origin.index;
    if (room <= 0 || origin.index + reach < 0) return;
    const auto [count, step] = axes.empty() ? Lattice::Axis{1, {0, 1}} : axes[0];
    const std::int64_t inner_reach = reach - (count - 1) * step.index;
    const std::int64_t missing = -origin.index - inner_reach;
    const std::int64_t begin = missing > 0 ? ceil_div(missing, step.index) : 0;
    const std::int64_t end = reach < room ? count : std::min(count, ceil_div(room, step.index));
    const auto point = [&](std::int64_t i) {
      return Point{origin.left + i * step.left, origin.index + i * step.index};
    };
    if (axes.size() > 1) {
      for (std::int64_t i = begin; i < end; ++i) add(axes.subspan(1), point(i), inner_reach);
      return;
    }
    const std::int64_t scale = scale_;
    Point* next = next_;
    for (std::int64_t i = begin; i < end; ++i) *next++ = {point(i).left, point(i).index * scale};
    next_ = next;
  }

  Range range_;
  std::int64_t scale_;
  Point* next_;
};

Lanes choose_lanes(const IndirectProduct& product, std::int64_t lanes) {
  // With fewer, adding up the lanes would take longer than the products.
  constexpr std::int64_t kMinVectors = 4;
  if (product.form == Form::kDepthwise) return Lanes::kOwnColumns;
  const bool fills_vectors = product.terms_end_in_depth && product.depth % lanes == 0 &&
                             product.terms >= kMinVectors * lanes;
  return fills_vectors && 2 * product.columns < lanes ? Lanes::kTerms : Lanes::kColumns;
}

/// Makes one term of each `size` neighbours.
IndirectProduct with_terms_in_vectors(IndirectProduct product, std::int64_t size) {
  if (size == 1) return product;
  product.terms /= size;
  for (IndirectProduct::Region& region : product.regions) {
    region.terms.origin.index /= size;
    for (Lattice::Axis& axis : region.terms.axes) axis.step.index /= size;
    region.terms.axes.back() = {product.depth / size, {size, 1}};
  }
  return product;
}

template <class T>
class Multiplier {
 public:
  Multiplier(IndirectProduct product, int vector_bytes)
      : code_(TileCode<T>::for_vectors_of(vector_bytes)),
        lanes_(choose_lanes(product, code_.lanes)),
        term_size_(lanes_ == Lanes::kTerms ? code_.lanes : 1),
        product_(with_terms_in_vectors(std::move(product), term_size_)),
        row_size_(product_.groups * product_.columns),
        group_vectors_(ceil_div(product_.columns * term_size_, code_.lanes)),
        group_panels_(std::max(ceil_div(group_vectors_, code_.max_vectors),
                               group_vectors_ / code_.best_vectors)),
        panel_width_(ceil_div(group_vectors_, group_panels_) * code_.lanes),
        panels_(product_.groups * group_panels_),
        stretches_(count_stretches()),
        block_rows_(choose_block_rows()) {}

  void operator()(Context& /*context*/, void* const* buffers) const {
    Arrays arrays{static_cast<const T*>(buffers[0]), static_cast<const T*>(buffers[1]),
                  static_cast<T*>(buffers[2])};
    if (stretches_ == 1) return run_tasks(arrays);
    const SharedBuffer sums = Buffer::allocate(stretches_ * result_bytes());
    T* const result = std::exchange(arrays.result, elements_of<T>(sums));
    run_tasks(arrays);
    add_stretches(arrays.result, result);
  }

 private:
  struct Arrays {
    const T *left, *right;
    T* result;
  };
  /// What a block has of a region, and what a part has.
  struct Listed {
    const Lattice* all_terms;
    std::span<const Point> rows, terms;
  };
  struct Columns {
    std::int64_t group, first, count;
  };

  static constexpr std::int64_t kBytes = sizeof(T);

  std::int64_t result_size() const { return product_.rows * row_size_; }
  std::int64_t result_bytes() const { return result_size() * kBytes; }

  /// A small result gets more than its digits need, for threads to share.
  std::int64_t count_stretches() const {
    constexpr std::int64_t kMinParts = 4, kEnough = 64, kMaxBytes = 2 << 20;
    const std::int64_t parts = ceil_div(product_.terms, kMaxPartTerms);
    const auto affordable = static_cast<std::uint64_t>(
        std::min({parts / kMinParts, kEnough, kMaxBytes / result_bytes()}));
    const std::int64_t needed = std::is_same_v<T, float> ? ceil_div(parts, kMaxStretchParts) : 1;
    return std::max(needed, static_cast<std::int64_t>(std::bit_floor(affordable)));
  }

  /// A block's rows repay the copy of a panel, and stay in the cache from one panel to the next.
  std::int64_t choose_block_rows() const {
    constexpr std::int64_t kRows = 512, kMaxFactor = 8;
    if (product_.form == Form::kDepthwise) return kRows;
    // A row repays less if it has only some of the terms, as with a stride, or one narrow panel.
    std::int64_t most_terms = 1;
    for (const auto& region : product_.regions) {
      most_terms = std::max(most_terms, region.terms.size());
    }
    std::int64_t factor = product_.terms / most_terms;
    if (panels_ == 1) factor *= std::max<std::int64_t>(1, code_.best_vectors / group_vectors_);
    return (product_.form == Form::kTransposed ? 2 : 1) * kRows * std::min(factor, kMaxFactor);
  }

  std::int64_t count_blocks(std::int64_t threads) const {
    constexpr std::int64_t kMinRows = 12, kTasksForEvenShares = 16;
    std::int64_t blocks = ceil_div(product_.rows, block_rows_);
    for (; product_.rows / (blocks + 1) >= kMinRows; ++blocks) {
      const std::int64_t tasks = stretches_ * blocks * panels_;
      if (tasks % threads == 0 || tasks >= kTasksForEvenShares * threads) break;
    }
    return blocks;
  }

  void run_tasks(Arrays arrays) const {
    // In multiplications of vectors. A long share repays being handed out bit by bit, which lets
    // the threads end together even if some are slower.
    constexpr double kMinSharedWork = 30000, kMinQueuedShare = 1 << 23;
    const double work = static_cast<double>(product_.rows * product_.groups * group_vectors_) *
                        static_cast<double>(product_.terms);
    const std::int64_t threads = work < kMinSharedWork ? 1 : team_size();
    const bool is_queued = threads > 1 && work / static_cast<double>(threads) >= kMinQueuedShare;
    const std::int64_t blocks = count_blocks(threads), tasks = stretches_ * blocks * panels_;
    TaskQueue queue(tasks, 2 * threads);
    run_shares(threads, [&](std::int64_t thread) {
      if (!is_queued) return run_range(arrays, blocks, Range{0, tasks}.share(thread, threads));
      for (Range own = queue.take(); own.size() > 0; own = queue.take())
        run_range(arrays, blocks, own);
    });
  }

  void run_range(Arrays arrays, std::int64_t blocks, Range tasks) const {
    while (tasks.size() > 0) {
      const std::int64_t first = tasks.begin % panels_, block = tasks.begin / panels_ % blocks;
      const std::int64_t stretch = tasks.begin / panels_ / blocks;
      const Range panels{first, std::min(panels_, first + tasks.size())};
      multiply_block({arrays.left, arrays.right, arrays.result + stretch * result_size()},
                     Range{0, product_.rows}.share(block, blocks),
                     Range{0, product_.terms}.share(stretch, stretches_), panels);
      tasks.begin += panels.size();
    }
  }

  std::vector<Listed> list_rows(Range rows, Point* room) const {
    PointLister lister(rows, row_size_, room);
    std::vector<Listed> regions;
    for (const auto& region : product_.regions) {
      const std::span<const Point> own = lister.list(region.rows);
      if (!own.empty()) regions.push_back({&region.terms, own, {}});
    }
    return regions;
  }

  void multiply_block(Arrays arrays, Range rows, Range terms, Range panels) const {
    constexpr std::int64_t kPointBytes = sizeof(Point);
    const std::int64_t parts = ceil_div(terms.size(), kMaxPartTerms);
    const std::int64_t part_terms = ceil_div(terms.size(), parts);
    const SharedBuffer row_room = Buffer::allocate(rows.size() * kPointBytes);
    std::vector<Listed> regions = list_rows(rows, elements_of<Point>(row_room));
    const SharedBuffer term_room = Buffer::allocate(std::ssize(regions) * part_terms * kPointBytes);
    const SharedBuffer packed = Buffer::allocate(part_terms * panel_width_ * kBytes);
    arrays.result += rows.begin * row_size_;

    for (std::int64_t i = 0; i < parts; ++i) {
      const Range part = terms.share(i, parts);
      PointLister lister(part, panel_width_, elements_of<Point>(term_room));
      for (Listed& region : regions) region.terms = lister.list(*region.all_terms);
      for (std::int64_t which = panels.begin; which < panels.end; ++which) {
        const Columns columns = columns_of(which);
        const Panel<T> panel{elements_of<T>(packed), panel_width_, columns.count};
        pack(arrays.right, part, columns, panel);
        Prefetcher ahead;
        if (which + 1 < panels.end) {
          ahead = prefetcher_for(arrays.right, part, columns_of(which + 1));
        } else if (i + 1 < parts) {
          ahead = prefetcher_for(arrays.right, terms.share(i + 1, parts), columns_of(panels.begin));
        }
        multiply_panel(arrays, regions, columns, panel, /*accumulates=*/i > 0, ahead);
      }
    }
  }

  void multiply_panel(Arrays arrays, std::span<const Listed> regions, Columns columns,
                      Panel<T> panel, bool accumulates, Prefetcher ahead) const {
    const T* left = arrays.left +
                    (lanes_ == Lanes::kOwnColumns ? columns.first : columns.group * product_.depth);
    const bool reads_whole_lines =
        product_.terms_end_in_depth && product_.depth * kBytes >= kCacheLineBytes;
    T* result = arrays.result + columns.group * product_.columns + columns.first;
    for (const Listed& region : regions) {
      if (accumulates && region.terms.empty()) continue;
      code_.multiply({lanes_, region.rows, region.terms, left, panel, result, accumulates,
                      reads_whole_lines, &ahead});
    }
  }

  Columns columns_of(std::int64_t panel) const {
    const Range vectors = Range{0, group_vectors_}.share(panel % group_panels_, group_panels_);
    const std::int64_t in_vector = code_.lanes / term_size_, first = vectors.begin * in_vector;
    return {panel / group_panels_, first,
            std::min(vectors.size() * in_vector, product_.columns - first)};
  }

  Strided<const T> plain_source(const T* right, std::int64_t term, Columns columns) const {
    return {right + term * row_size_ + columns.group * product_.columns + columns.first, row_size_};
  }

  /// Gives the distance between its columns.
  Strided<const T> transposed_source(const T* right, std::int64_t term, Columns columns) const {
    const std::int64_t depth = product_.depth, stride = product_.groups * depth;
    const std::int64_t row = term / depth * product_.columns + columns.first;
    return {right + row * stride + columns.group * depth + term % depth, stride};
  }

  Prefetcher prefetcher_for(const T* right, Range terms, Columns columns) const {
    const auto of = [](Strided<const T> source, std::int64_t rows, std::int64_t length) {
      return Prefetcher{reinterpret_cast<const char*>(source.first), rows, length * kBytes,
                        source.stride * kBytes};
    };
    if (lanes_ != Lanes::kColumns) return {};
    if (product_.form == Form::kPlain)
      return of(plain_source(right, terms.begin, columns), terms.size(), columns.count);
    return of(transposed_source(right, terms.begin, columns), columns.count,
              std::min(terms.size(), product_.depth));
  }

  void pack(const T* right, Range terms, Columns columns, Panel<T> panel) const {
    if (lanes_ == Lanes::kTerms) return pack_vectors_of_terms(right, terms, columns, panel);
    if (product_.form != Form::kTransposed) {
      return code_.pack(plain_source(right, terms.begin, columns), terms.size(), panel);
    }
    while (terms.size() > 0) {
      const std::int64_t count =
          std::min(product_.depth - terms.begin % product_.depth, terms.size());
      code_.pack_transposed(transposed_source(right, terms.begin, columns), count, panel);
      panel.elements += count * panel.width;
      terms.begin += count;
    }
  }

  void pack_vectors_of_terms(const T* right, Range terms, Columns columns, Panel<T> panel) const {
    const bool is_plain = product_.form == Form::kPlain;
    for (std::int64_t term = terms.begin; term < terms.end; ++term, panel.elements += panel.width) {
      const auto [first, stride] = is_plain ? plain_source(right, term * term_size_, columns)
                                            : transposed_source(right, term * term_size_, columns);
      for (std::int64_t column = 0; column < columns.count; ++column) {
        for (std::int64_t lane = 0; lane < term_size_; ++lane) {
          panel.elements[column * term_size_ + lane] =
              first[is_plain ? lane * stride + column : column * stride + lane];
        }
      }
    }
  }

  void add_stretches(const T* sums, T* result) const {
    constexpr std::int64_t kChunk = 256;
    const std::int64_t size = result_size(), stretches = stretches_;
    // The share of the bytes of all stretches stands for a share of the elements.
    const std::int64_t bytes = stretches * kBytes;
    parallel_for_bytes(size * bytes, [=](std::int64_t begin, std::int64_t end) {
      for (std::int64_t first = begin / bytes; first < end / bytes; first += kChunk) {
        const std::int64_t count = std::min(kChunk, end / bytes - first);
        double totals[kChunk] = {};
        for (std::int64_t stretch = 0; stretch < stretches; ++stretch) {
          for (std::int64_t i = 0; i < count; ++i) totals[i] += sums[stretch * size + first + i];
        }
        for (std::int64_t i = 0; i < count; ++i) result[first + i] = static_cast<T>(totals[i]);
      }
    });
  }

  TileCode<T> code_;
  Lanes lanes_;
  /// How many of the given product's terms one of `product_`'s stands for.
  std::int64_t term_size_;
  IndirectProduct product_;
  std::int64_t row_size_, group_vectors_, group_panels_, panel_width_, panels_, stretches_,
      block_rows_;
};

}  // namespace

HostFunction prepare_indirect_product(IndirectProduct product, DType dtype, int vector_bytes) {
  if (dtype == f32) return Multiplier<float>(std::move(product), vector_bytes);
  return Multiplier<double>(std::move(product), vector_bytes);
}

}  // namespace weft::runtime
