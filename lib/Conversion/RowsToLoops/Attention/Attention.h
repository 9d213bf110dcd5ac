// Programs that contract, on the CPU: threads share tiles of queries, and each
// walks along the keys a tile at a time.

#ifndef SOFTMAX_LIB_CONVERSION_ROWSTOLOOPS_ATTENTION_ATTENTION_H
#define SOFTMAX_LIB_CONVERSION_ROWSTOLOOPS_ATTENTION_ATTENTION_H

#include "../Nest.h"
#include "softmax/Analysis/Tiled.h"

namespace mlir::softmax {

void emitAttention(const Nest &nest);

/// The same for a tiled program, whose lines stand for the queries.
void emitTiled(const Nest &nest, const Tiled &tiled);

} // namespace mlir::softmax

#endif // SOFTMAX_LIB_CONVERSION_ROWSTOLOOPS_ATTENTION_ATTENTION_H
