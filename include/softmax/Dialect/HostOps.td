#ifndef SOFTMAX_DIALECT_HOSTOPS_TD
#define SOFTMAX_DIALECT_HOSTOPS_TD

include "softmax/Dialect/SoftmaxDialect.td"

// Generated code asks the runtime for these. They are not for users.

def Softmax_ExpectSizeOp : Softmax_Op<"internal.expect_size"> {
  let summary = "Internal: fails the call unless two run-time sizes agree";
  let description = [{
    `found` is the size of dimension `dim` of the function's input number
    `input`, or of an intermediate if that is -1.
  }];
  let arguments = (ins Index:$found, Index:$expected, I64Attr:$input, I64Attr:$dim);
  let assemblyFormat = "$found `,` $expected `input` $input `dim` $dim attr-dict";
}

def Softmax_ExpectWidthOp : Softmax_Op<"internal.expect_width"> {
  let summary = "Internal: fails the call unless rows are of a length that can be ranked";
  let arguments = (ins Index:$width, I64Attr:$least, I64Attr:$most);
  let assemblyFormat = "$width `from` $least `to` $most attr-dict";
}

def Softmax_BadIndexOp : Softmax_Op<"internal.bad_index"> {
  let summary = "Internal: fails the call, because a check has failed";
  let description = [{
    On the host, in any of its threads, the code goes on. In a kernel it is a
    device-side assertion, and the thread ends. The numbers, if there are any,
    are an index and the range that it is not in.
  }];
  let arguments = (ins StrAttr:$message, Variadic<Index>:$numbers);
  let assemblyFormat = "$message $numbers attr-dict";
}

def Softmax_IsAliveOp : Softmax_Op<"internal.is_alive"> {
  let summary = "Internal: whether no check of this call has failed so far";
  let results = (outs I1:$alive);
  let assemblyFormat = "attr-dict";
}

def Softmax_ReadOp : Softmax_Op<"internal.read"> {
  let summary = "Internal: waits for the device, and reads up to 8 bytes of its memory";
  let arguments = (ins I64:$address, I64Attr:$bytes);
  let results = (outs I64:$bits);
  let assemblyFormat = "$bytes `at` $address attr-dict";
}

def Softmax_ResidentBlocksOp : Softmax_Op<"internal.resident_blocks"> {
  let summary = "Internal: how many blocks of a kernel the device runs at once";
  let description = [{
    The blocks have `threads` threads and come in clusters of `cluster`.
    The result is 0 if the device cannot run such a cluster.
  }];
  let arguments = (ins SymbolRefAttr:$kernel, I64:$threads, I64:$cluster);
  let results = (outs I64:$blocks);
  let assemblyFormat = "$kernel `threads` $threads `cluster` $cluster attr-dict";
}

def Softmax_TensorMapOp : Softmax_Op<"internal.tensor_map", [AttrSizedOperandSegments]> {
  let summary = "Internal: describes a tensor of 16-bit elements to the GPU's copy engine";
  let description = [{
    `sizes` go from the contiguous dimension outwards, and `strides` are in bytes,
    for all dimensions but that one. One copy takes 64 elements of `rows`
    neighbours along the second dimension. The result is a kernel's argument.
  }];
  let arguments = (ins I64:$address, Variadic<I64>:$sizes, Variadic<I64>:$strides,
                       I64Attr:$rows);
  let results = (outs AnyType:$map);
  let assemblyFormat = [{
    $address `[` $sizes `]` `[` $strides `]` `rows` $rows attr-dict `:` type($map)
  }];
}

#endif // SOFTMAX_DIALECT_HOSTOPS_TD
