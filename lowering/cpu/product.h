// The emitter of a kernel around a matrix product. lowering/schedule/product.h has its loops.
//
// No tile needs code for a tail. One that would stick out of the product is moved back, as is each
// of its vectors, and the roots are then computed only for the results that are new.
//
// The loops and the roots are in product.cc, and reading the factors is in product_factors.cc.
#pragma once

#include <functional>
#include <vector>

#include "weft/lowering/codegen/graph.h"
#include "weft/lowering/schedule/product.h"

namespace weft::lowering {

class ProductEmitter final : public GraphEmitter {
 public:
  ProductEmitter(Builder& builder, const Kernel& kernel, const ProductTiles& tiles,
                 std::vector<Pointer> buffers);

  void emit_tasks(Value begin, Value end);

 private:
  using Left = ProductTiles::Left;
  using Right = ProductTiles::Right;
  using Values = Builder::Values;

  struct Span {
    Value first, end;
  };
  /// Where a panel begins.
  struct Corner {
    Value column, term;
  };
  /// Where the loops stand. Tiles count from the block's first, and panels from the product's.
  struct Place {
    Span tasks, panels;
    /// The first of those that the block of rows has.
    Value first_task, first_tile;
    Value term_block, first_term, term_count;
    Value panel, tile;
  };

  Value emit_fold(NodeId id) override;

  // Loops.

  void emit_row_block();
  void emit_term_block();
  void emit_tile();
  Span tiles_of(Value first_panel, Value last_panel);
  void for_each_opaque(Span span, const std::function<void(Value)>& body);
  void for_each(Span span, const std::function<void(Value)>& body);
  void for_each(std::int64_t count, const std::function<void(Value)>& body);
  Value is_last_term_block() { return at_.term_block == tiles_.term_blocks() - 1; }

  // Positions.

  Value first_row_of(Value tile);
  /// The first column of one of the panel's vectors.
  Value column_of(Value vector);
  /// The lanes of a vector of columns or of terms, of which there may be fewer than a register has.
  int lanes_for(std::int64_t extent) const;
  Counter counter_at(LoopId loop, Value first, int lanes = 1) const;
  std::vector<Counter> counters_of_row(Value row);
  Value value_at(NodeId id, std::vector<Counter> counters);

  // Sums.

  void multiply_tile();
  Values add_terms(Span terms, const Values& sums);
  Values add_terms_in_rounds(const Values& sums);
  Values add_streamed_terms(const Values& sums);
  Values add_term(Value term, Values sums);
  void multiply_tile_along_terms();
  Values add_vector_of_terms(Value term, Value column, Values sums, int repeated_lanes);
  Value tile_totals();
  void add_to_totals(Value first, const Values& sums);
  void write_tile();
  void write_roots(Counter columns, Value total_offset);

  // Factors. Their terms count from the block's first.

  void reserve_stages();
  void stage_left();
  void stage_right();
  void transpose_right(Value vector);
  void for_each_vector_of_terms(const std::function<void(Value term, int lanes)>& body);
  Value left_at(int row, Value term, int lanes = 1);
  Value right_at(int vector, Value term);
  std::int64_t staged_terms() const;

  // Prefetches.

  void prefetch(const Stream& stream, Value side, Value term);
  void prefetch_run(const Stream& stream, Value side, Value term, std::int64_t length);
  Corner corner_after(Value panel);
  void prefetch_share_of_panel(Corner corner, Value share, std::int64_t shares);
  void prefetch_columns(Value column, Value term);
  void prefetch_for_roots();

  const ProductTiles& tiles_;
  const DType dtype_, totals_dtype_;
  /// `totals_` begins with a tile of zeros.
  Pointer left_, right_, totals_;
  Place at_;
};

}  // namespace weft::lowering
