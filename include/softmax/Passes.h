// All passes, with a `create` function and a struct of options for each, and
// the pipelines. docs/passes.md describes them. Those whose flag has `internal`
// in it may change.

#ifndef SOFTMAX_PASSES_H
#define SOFTMAX_PASSES_H

#include "softmax/Conversion/Passes.h"
#include "softmax/Pipelines/Pipelines.h"
#include "softmax/Transforms/Passes.h"

#endif // SOFTMAX_PASSES_H
