// --softmax-internal-fuse-rows: joins row programs, so that no tensor passes
// between them.

#include "../Fuse/Grower.h"
#include "../Fuse/Products.h"
#include "softmax/Support/Remark.h"
#include "softmax/Transforms/Passes.h"

namespace mlir::softmax {
#define GEN_PASS_DEF_FUSEROWSPASS
#include "softmax/Transforms/Passes.h.inc"
} // namespace mlir::softmax

using namespace mlir;
using namespace mlir::softmax;

namespace {
struct FuseRows : softmax::impl::FuseRowsPassBase<FuseRows> {
  using Base::Base;

  void fuse(Block &block) {
    fusePrograms(
        block, [&](RowsOp, Operation *seed, ArrayRef<Operation *> members) {
          bool isPast = false;
          for (Operation *member : members) {
            isPast |= member == seed;
            if (member->getLoc() != seed->getLoc())
              explain("Fuse", member->getLoc(),
                      Twine("fused this op into the row program that ") +
                          (isPast ? "computes its input" : "reads its result"),
                      remarks);
          }
        });
    for (RowsOp op : llvm::to_vector(block.getOps<RowsOp>()))
      if (RowsOp fused = fuseProducts(op))
        explain("Fuse", fused.getLoc(),
                "took the matrix product that this row program reduces",
                remarks);
  }

  void runOnOperation() override {
    getOperation()->walk([&](Block *block) {
      if (block->mightHaveTerminator() && !block->getOps<RowsOp>().empty())
        fuse(*block);
    });
  }
};
} // namespace
