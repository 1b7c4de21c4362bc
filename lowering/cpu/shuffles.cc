// Transposes a small matrix in registers: a0 b0 a1 b1 becomes a0 a1 b0 b1. A few vectors move in
// one permutation. Many take one riffle for each bit of the lanes, which is cheaper. A riffle
// interleaves the two halves of all the elements, like a deck of cards, and costs one shuffle for
// each vector.
#include "weft/lowering/cpu/shuffles.h"

#include <algorithm>
#include <bit>
#include <numeric>
#include <set>

namespace weft::lowering {
namespace {

using Vectors = std::vector<Value>;

/// The vector of these elements of `vectors`, which are counted end to end.
Value collect(const Vectors& vectors, const std::vector<std::int64_t>& elements) {
  const auto lanes = std::ssize(elements);
  std::set<std::int64_t> sources;
  for (const std::int64_t element : elements) sources.insert(element / lanes);
  // Where each lane lies in `result`, once its source has been taken in.
  std::vector<std::int64_t> positions(lanes);
  std::ranges::transform(elements, positions.begin(), [&](std::int64_t i) { return i % lanes; });
  Value result = vectors[*sources.begin()];
  if (sources.size() > 1) sources.erase(sources.begin());
  for (const std::int64_t source : sources) {
    for (std::int64_t lane = 0; lane < lanes; ++lane) {
      if (elements[lane] / lanes == source) positions[lane] = lanes + elements[lane] % lanes;
    }
    result = lowering::shuffle(result, vectors[source], positions);
    std::iota(positions.begin(), positions.end(), 0);
  }
  return result;
}

/// The element that ends at i comes from i * factor, modulo n - 1. The last one stays.
Vectors permuted(const Vectors& vectors, std::int64_t factor) {
  const std::int64_t lanes = vectors.front().lanes, last = std::ssize(vectors) * lanes - 1;
  Vectors results;
  for (std::int64_t first = 0; first < last; first += lanes) {
    std::vector<std::int64_t> elements;
    for (std::int64_t i = first; i < first + lanes; ++i) {
      elements.push_back(i == last ? last : i * factor % last);
    }
    results.push_back(collect(vectors, elements));
  }
  return results;
}

int riffles_for(std::int64_t lanes) { return std::countr_zero(static_cast<std::uint64_t>(lanes)); }

/// `at_once` is the factor for `permuted` that does it all, and `riffle` that of one riffle.
Vectors transposed(Vectors vectors, std::int64_t at_once, std::int64_t riffle) {
  const int riffles = riffles_for(vectors.front().lanes);
  if (std::ssize(vectors) - 1 <= riffles) return permuted(vectors, at_once);
  for (int i = 0; i < riffles; ++i) vectors = permuted(vectors, riffle);
  return vectors;
}

}  // namespace

Vectors to_columns(Vectors block) {
  const std::int64_t columns = std::ssize(block), half = columns * block.front().lanes / 2;
  return transposed(std::move(block), columns, half);
}

Vectors to_block(Vectors columns) {
  const std::int64_t lanes = columns.front().lanes;
  return transposed(std::move(columns), lanes, 2);
}

Value widened(Value x, int lanes) {
  if (x.lanes == 1 || x.lanes == lanes) return splat(x, lanes);
  std::vector<std::int64_t> positions(lanes);
  for (int lane = 0; lane < lanes; ++lane) positions[lane] = std::min(lane, x.lanes - 1);
  return lowering::shuffle(x, x, positions);
}

std::vector<Value> transposed(std::vector<Value> columns, int side) {
  columns.resize(side, Value(columns.back()));
  // In a pad's border each column is one number, so all rows are the same.
  if (std::ranges::max(columns, {}, &Value::lanes).lanes == 1)
    return std::vector(side, join_lanes(columns));
  for (Value& column : columns) column = widened(column, side);
  return to_columns(std::move(columns));
}

}  // namespace weft::lowering
