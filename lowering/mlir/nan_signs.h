// PTX does not say which NaN its `neg` and `abs` give for a NaN, whereas `signbit(-x)` and
// `copysign` promise a sign. LLVM turns the same operations on bits back into those instructions,
// so this has to follow its passes.
#pragma once

namespace llvm {
class Module;
}

namespace weft::lowering {

/// Makes each negation and absolute value whose bits can be seen an operation on bits that LLVM
/// cannot look into. Those that only feed arithmetic stay, since a GPU does them for free.
void keep_signs_of_nan(llvm::Module& code);

}  // namespace weft::lowering
