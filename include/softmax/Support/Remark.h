// Says what a pass has decided.

#ifndef SOFTMAX_SUPPORT_REMARK_H
#define SOFTMAX_SUPPORT_REMARK_H

#include "mlir/IR/Remarks.h"

namespace mlir::softmax {

/// Reports to the context's remark engine, in the category `softmax`. With a
/// pass's option `remarks`, it also is a diagnostic.
inline void explain(StringRef name, Location loc, const Twine &text,
                    bool isDiagnostic, bool isMissed = false) {
  auto options = remark::RemarkOpts::name(name).category("softmax");
  (isMissed ? remark::missed : remark::passed)(loc, options)
      << remark::add("{0}", text.str());
  if (isDiagnostic)
    emitRemark(loc, text);
}

} // namespace mlir::softmax

#endif // SOFTMAX_SUPPORT_REMARK_H
