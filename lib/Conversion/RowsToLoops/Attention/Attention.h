// Programs that contract, on the CPU: threads share tiles of queries, and each
// walks along the keys a tile at a time.

#ifndef SOFTMAX_LIB_CONVERSION_ROWSTOLOOPS_ATTENTION_ATTENTION_H
#define SOFTMAX_LIB_CONVERSION_ROWSTOLOOPS_ATTENTION_ATTENTION_H

#include "../Nest.h"

namespace mlir::softmax {

void emitAttention(const Nest &nest);

} // namespace mlir::softmax

#endif // SOFTMAX_LIB_CONVERSION_ROWSTOLOOPS_ATTENTION_ATTENTION_H
