// Lets XLA call compiled functions, with no Python in between.

#ifndef SOFTMAX_PYTHON_XLA_H
#define SOFTMAX_PYTHON_XLA_H

#include "Object.h"
#include "softmax-c/softmax.h"

namespace softmaxpy {

/// A capsule with a handler for each platform. It takes the text of a function
/// as the attribute `program`, and compiles that with these options.
Object makeXlaHandlers(const SoftmaxOptions &options);

} // namespace softmaxpy

#endif // SOFTMAX_PYTHON_XLA_H
