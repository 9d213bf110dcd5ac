#ifndef SOFTMAX_DIALECT_SOFTMAXOPS_TD
#define SOFTMAX_DIALECT_SOFTMAXOPS_TD

include "softmax/Dialect/AttentionOps.td"
include "softmax/Dialect/ForeignOps.td"
include "softmax/Dialect/GradientOps.td"
include "softmax/Dialect/HostOps.td"
include "softmax/Dialect/LinearOps.td"
include "softmax/Dialect/LossOps.td"
include "softmax/Dialect/NamedOps.td"
include "softmax/Dialect/RowOps.td"
include "softmax/Dialect/SamplingOps.td"
include "softmax/Dialect/StateOps.td"

#endif // SOFTMAX_DIALECT_SOFTMAXOPS_TD
