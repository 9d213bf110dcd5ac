// The domain of a row program, and the tensors or memrefs that lie in it.

#ifndef SOFTMAX_LIB_CONVERSION_ROWSTOLINALG_SPACE_H
#define SOFTMAX_LIB_CONVERSION_ROWSTOLINALG_SPACE_H

#include "softmax/Dialect/SoftmaxOps.h"
#include "softmax/Support/Int.h"

namespace mlir::softmax {

/// A tensor or a memref, with its map from the domain.
struct View {
  Value data;
  AffineMap map;
  /// Whether it holds only the window that it is used in.
  bool isTile = false;
};
using Views = SmallVector<View>;

/// A box in the domain. It is whole along each dimension that it has no entry
/// for.
struct Extent {
  OpFoldResult offset, size;
};
using Window = llvm::SmallDenseMap<unsigned, Extent>;

/// Emits before the row program, and hides whether that is on tensors or on
/// memrefs.
class Space {
public:
  explicit Space(RowsOp op);
  /// Frees what `allocate` gave.
  void finish();

  View getOperand(unsigned number) {
    return {op.getOperand(number), op.getMap(number)};
  }
  /// With a window, these give a tile, which lasts for one turn of its loop.
  View allocate(Type element, const DimSet &dims,
                const Window &window = Window());
  View fill(TypedAttr content, const DimSet &dims,
            const Window &window = Window());
  Value slice(const View &view, const Window &window);

  /// Emits a loop that threads `carried` through `body`, which must update it
  /// in place.
  Views loop(OpFoldResult end, int64_t step, const Views &carried,
             function_ref<Views(Value, const Views &)> body);
  /// The same for the tiles of the row, of up to `size` along each axis.
  using TileBody = function_ref<Views(const Window &, const Views &)>;
  Views forEachTile(int64_t size, const Views &carried, TileBody body);

  RowsOp op;
  ImplicitLocOpBuilder b;
  SmallVector<OpFoldResult> sizes;
  const bool isBuffered;

private:
  Views visitTile(const Window &window, const Views &carried, TileBody body);
  Extent cut(unsigned axis, Value offset, int64_t size);
  Views visitGrid(int64_t size, const Views &carried, TileBody body);

  Values buffers, tiles;
};

} // namespace mlir::softmax

#endif // SOFTMAX_LIB_CONVERSION_ROWSTOLINALG_SPACE_H
