// The sweeps over a group's rows, or over some of their columns.

#ifndef SOFTMAX_LIB_CONVERSION_ROWSTOLOOPS_PART_H
#define SOFTMAX_LIB_CONVERSION_ROWSTOLOOPS_PART_H

#include "../../Codegen/Merge.h"
#include "Stretch.h"

namespace mlir::softmax {

/// For a `Merger` that leaves gathers at 0.
inline Value noGather(const Sweep::Sum &) { return nullptr; }

class Part {
public:
  /// At most `columns` from `begin` on.
  Part(const RowGroup &group, const Int &begin, const Int &columns);

  /// The state of these columns, with 0 for a gather. Each stretch has a loop
  /// for its maxima and one for its sums, and joins the online recurrence.
  Partial reduce(const Sweep &sweep, const Merger &merger);
  /// Stores the outputs that span the row.
  void store();

private:
  using Vector = Stretch::Vector;

  Values forEachStretch(ArrayRef<Value> sources, ValueRange carried,
                        function_ref<Values(Stretch &, ValueRange)> body);
  Values accumulate(Stretch &stretch, const Values &identities, size_t chains,
                    Combiner combine,
                    function_ref<Values(const Vector &)> getTerms);
  Partial reduceStretch(const Sweep &sweep, Stretch &stretch, ValueRange keys);
  Values rank(const Sweep &sweep, Stretch &stretch, ValueRange keys);
  Value findKept(const Sweep::Maximum &maximum, const Vector &vector);
  void reuseExponentials(const Vector &vector);

  const RowGroup &group;
  const Nest &nest;
  ImplicitLocOpBuilder &b;
  FloatBuilder f;
  Cpu cpu;
  Int begin, end;
  Buffers buffers;
  /// The outputs that span the row, and what they are computed from.
  SmallVector<unsigned> outputs;
  Values written;

  /// An exponential among `written`, which a sum leaves in `buffer`. It serves
  /// where a row is one stretch, since both then have the same pivot.
  struct Kept {
    Value exponential, score, rate;
    std::optional<Int> buffer;
  };
  SmallVector<Kept, 1> kept;
};

} // namespace mlir::softmax

#endif // SOFTMAX_LIB_CONVERSION_ROWSTOLOOPS_PART_H
