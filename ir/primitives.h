// The built-in primitives and their parameters. Everything else is composed from these, and from
// those of factorisations.h, fourier.h, selection.h, solves.h, unwritten.h and wrappers.h.
//
// The IR is strict: operands agree in dtype, and axes are not negative. Promotion, weak numbers and
// negative indices are resolved by the operations in core/ops before they get here.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "weft/ir/op.h"

namespace weft::ir {

// Elementwise. Shapes broadcast as in NumPy. f16 and bf16 compute in f32 and round each result.

/// On floats.
extern const Primitive kFloor, kCeil, kRound, kTrunc, kCbrt, kLogistic, kErf, kErfc, kErfinv,
    kLgamma, kAtan2, kHypot;
/// On floats, and on complex numbers with the branch cuts of C99.
extern const Primitive kSqrt, kExp, kExp2, kExpm1, kLog, kLog2, kLog10, kLog1p, kSin, kCos, kTan,
    kAsin, kAcos, kAtan, kSinh, kCosh, kTanh, kAsinh, kAcosh, kAtanh, kPow;
/// On all but bools. Integers wrap. Their division truncates, and x / 0 has every bit set.
extern const Primitive kNeg, kAdd, kSub, kMul, kDiv;
/// On floats and integers. For integers, x rem 0 is x.
extern const Primitive kAbs, kSign, kRem;
/// to_complex(real, imag) of f32 or f64, and the parts of a complex number.
extern const Primitive kToComplex, kReal, kImag;
/// On any real dtype. NaN wins, and -0 is less than 0.
extern const Primitive kMax, kMin;
/// On any dtype, giving bools. Complex numbers have no order.
extern const Primitive kEqual, kNotEqual, kLess, kLessEqual;
/// On integers and bools.
extern const Primitive kNot, kAnd, kOr, kXor;
/// On integers. The right shift copies the sign of a signed one. The count is read as unsigned, and
/// one that reaches the width shifts everything out.
extern const Primitive kShiftLeft, kShiftRight;
/// select(predicate, on_true, on_false).
extern const Primitive kSelect;
/// The identity, with no derivative.
extern const Primitive kStopGradient;
/// Threefry-2x32 of (key0, key1, count0, count1), all u32: a u64 with the first word on top.
extern const Primitive kThreefry;

struct Polygamma {
  std::int64_t order;
};
/// Derivative `order + 1` of lgamma.
extern const PrimitiveWith<Polygamma> kPolygamma;

struct Convert {
  DType dtype;
};
/// Floats saturate into integers, with NaN as 0. Integers wrap. Whatever is not 0 is true.
/// Conversions to f16 and bf16 go through f32. A complex number becomes no other real dtype than
/// bool: take its `kReal` first.
extern const PrimitiveWith<Convert> kConvert;
/// Reads the same bits as another dtype of the same width, neither bool nor complex.
extern const PrimitiveWith<Convert> kBitcast;

// Shape. These move elements and compute nothing.

struct Constant {
  Scalar value;
};
extern const PrimitiveWith<Constant> kConstant;

struct Iota {
  DType dtype;
  Shape shape;
  std::int64_t axis;
};
/// Each element is its own index along `axis`.
extern const PrimitiveWith<Iota> kIota;

struct Reshape {
  Shape shape;
};
/// `kBroadcast` aligns the last axes, as NumPy does.
extern const PrimitiveWith<Reshape> kReshape, kBroadcast;

struct Transpose {
  /// Axis i of the result is axis `permutation[i]` of the operand.
  Dims permutation;
};
extern const PrimitiveWith<Transpose> kTranspose;

struct Slice {
  Dims start;
  /// Not zero. A negative step walks backwards.
  Dims step;
  Shape shape;
};
/// result[i] = operand[start + step * i].
extern const PrimitiveWith<Slice> kSlice;

struct Pad {
  /// Counts of elements before, after and between those of each axis. None is negative.
  Dims low, high, interior;
};
/// pad(operand, scalar).
extern const PrimitiveWith<Pad> kPad;

struct Concatenate {
  std::int64_t axis;
};
extern const PrimitiveWith<Concatenate> kConcatenate;

// Reduce. The result keeps the operand's dtype; sums and products take no bools, and
// the others no complex numbers.

struct Reduce {
  /// Ascending. These axes are removed.
  Dims axes;
};
/// The reduction of nothing is the combiner's identity.
extern const PrimitiveWith<Reduce> kReduceSum, kReduceProd, kReduceMax, kReduceMin;

struct Cumulative {
  std::int64_t axis;
  bool reverse = false;
};
extern const PrimitiveWith<Cumulative> kCumSum, kCumProd, kCumMax, kCumMin;

/// The element that `combiner` (add, mul, max or min) leaves others unchanged with.
Scalar identity_of(const Primitive& combiner, DType dtype);

// Index.

/// Windows of an array that start at positions known only at run time. There is one integer index
/// array for each of `axes`, and their shapes broadcast to a shape B. The windows together have the
/// shape B + `window`. On the other axes a window starts at 0 and is whole.
struct Windows {
  Dims axes;
  /// One extent for each axis of the array.
  Shape window;
  /// What happens to a window that sticks out: it is moved inside, or else it is dropped, which
  /// reads zeros and writes nothing.
  bool clamp;
};
/// gather(array, indices...).
extern const PrimitiveWith<Windows> kGather;
/// scatter(array, windows, indices...). Where windows of a `kScatterSet` overlap, the last wins.
extern const PrimitiveWith<Windows> kScatterSet, kScatterAdd, kScatterMul, kScatterMax, kScatterMin;

// Dot.

/// A two-operand einsum, with a label for each axis. A label occurs at most once in each list and
/// in at least two of them, always with one extent. Labels that `result` lacks are summed over.
struct Dot {
  Dims lhs, rhs, result;
};
/// On all but bools, and with no conjugate. f16 and bf16 accumulate in f32.
extern const PrimitiveWith<Dot> kDot;

// Window.

/// A correlation over 1 to 3 spatial axes, of floats. The input is [N, spatial..., C], the kernel
/// [spatial..., C / groups, O] and the output [N, spatial..., O]. Padding is not negative.
struct Conv {
  Shape input, kernel;
  Dims stride, low, high, dilation;
  std::int64_t groups = 1;

  Shape output() const;
};
/// conv(input, kernel), and its two transposes: conv_input(output, kernel) is shaped like the
/// input, and conv_kernel(input, output) like the kernel.
extern const PrimitiveWith<Conv> kConv, kConvInput, kConvKernel;

// Host.

struct Sort {
  bool descending = false;
};
/// The i32 order of a stable sort along the last axis. NaN is greatest, and -0 equals 0.
extern const PrimitiveWith<Sort> kArgsort;

struct Check {
  std::string message;
};
/// check(holds, values...) is an effect with no results: it throws `Error` unless every element of
/// `holds` is true. The values have that shape, and each fills one `{}` of the message with its
/// element at a place that fails.
extern const PrimitiveWith<Check> kCheck;

struct Callback {
  /// Holds a `std::function<void(std::span<const View>)>`.
  Closure function;
};
/// An effect with no results: calls the function on the operands.
extern const PrimitiveWith<Callback> kCallback;

// Call.

/// What `jit` binds: calls its nested program on the operands.
extern const Primitive kCall;

// Control.

/// Gives back its operands. Equal equations on its two sides are not merged, so what `checkpoint`
/// recomputes stays recomputed.
extern const Primitive kBarrier;

/// cond(index, operands...) calls the nested program at that i32 index, clamped.
extern const Primitive kCond;

struct While {
  std::int64_t constants;
  /// A bound on the trips that reverse mode may rely on, or -1. It does not stop the loop. With
  /// the greatest integer, reverse mode computes steps again from checkpoints.
  std::int64_t max_steps = -1;
};
/// while(constants..., carry...). The nested programs, a test and a body, both take all of these.
extern const PrimitiveWith<While> kWhile;

struct Scan {
  std::int64_t constants, carries, length;
  bool reverse = false;
};
/// scan(constants..., carry..., xs...) gives (carry..., ys...). The body takes a row of each xs.
extern const PrimitiveWith<Scan> kScan;

struct Pmap {
  std::string axis_name;
  std::int64_t size;
  /// For each operand and result: 1 if its leading axis is split over the devices, 0 if every
  /// device has all of it.
  Dims in_mapped, out_mapped;
  /// The devices along the axis, such as "cpu:1". Empty for the first of the default platform.
  /// `shard_map` binds one `pmap` for each axis of its mesh, and puts that mesh here.
  std::vector<std::string> devices;
};
/// Runs its nested program on each device.
extern const PrimitiveWith<Pmap> kPmap;

struct Reshard {
  /// Its axes and then its devices, as in {"x=2", "cpu:0", "cpu:1"}.
  std::vector<std::string> mesh;
  /// The axis of the mesh that splits each leading axis of the array, or "".
  std::vector<std::string> splits;
};
/// Gives back its operand, split in that way. Inside a `pmap` it does nothing.
extern const PrimitiveWith<Reshard> kReshard;

// Collective. Each takes one operand, on every participant.

struct Collective {
  /// Participants are numbered row-major over these named axes.
  std::vector<std::string> axes;
  /// A partition of the participants into groups of one size. Empty for a single group.
  std::vector<Dims> groups;
  /// The participants in each group, or 0 while an axis is unbound.
  std::int64_t size = 0;
};
extern const PrimitiveWith<Collective> kPsum, kPmax, kPmin;
/// x gives [size, x...], with a row from each participant.
extern const PrimitiveWith<Collective> kAllGather;
/// [size, x...] gives x: participant i gets the sum of everyone's row i.
extern const PrimitiveWith<Collective> kPsumScatter;
/// [size, x...] gives [size, x...]: row j of participant i becomes row i of participant j.
extern const PrimitiveWith<Collective> kAllToAll;
/// Here `groups` holds {source, destination} pairs. A participant that is sent nothing gets zeros.
extern const PrimitiveWith<Collective> kPpermute;
/// Takes no operand, and gives the participant's number as an i32.
extern const PrimitiveWith<Collective> kAxisIndex;

}  // namespace weft::ir
