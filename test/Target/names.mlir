// RUN: rm -rf %t && mkdir %t && cd %t
// RUN: softmax-compile %s --emit=object -o k.o --header=k.h --prefix=my_ --entry=a.b
// RUN: FileCheck %s < k.h
// RUN: cc -std=c99 -Wall -Werror -fsyntax-only -x c k.h
// RUN: c++ -Wall -Werror -fsyntax-only -x c++ k.h

// CHECK: inputs[0]: tensor<?x8xf16>
// CHECK: outputs[0] may be inputs[0]
// CHECK: int32_t my_a_b(const SoftmaxTensor *inputs,

// RUN: sed 's|@a[.]b|@"9 */\\0A#error \\22é"|' %s | softmax-compile - --emit=shared -o odd.so --header=odd.h
// RUN: cc -std=c99 -Wall -Werror -fsyntax-only -x c odd.h
// RUN: FileCheck %s --check-prefix=ODD < odd.h
// ODD: int32_t softmax_9_____error____(const

// RUN: not softmax-compile %s --emit=object -o clash.o 2>&1 | FileCheck %s --check-prefix=CLASH
// CLASH: error: @a.b and @a_b_query would both export the C symbol softmax_a_b_query
// RUN: not softmax-compile %s --emit=object -o clash.o --prefix=9 2>&1 | FileCheck %s --check-prefix=PREFIX
// PREFIX: error: expected the prefix to be a C identifier, but found '9'
// RUN: not softmax-compile %s --emit=ptx -o clash.o --arch=sm_75 2>&1 | FileCheck %s --check-prefix=ARCH
// ARCH: error: unknown architecture 'sm_75'
// RUN: not ls clash.o

func.func @a.b(%x: tensor<?x8xf16>) -> tensor<?x8xf16> {
  %y = softmax.softmax %x axis 1 : tensor<?x8xf16> -> tensor<?x8xf16>
  return %y : tensor<?x8xf16>
}

func.func @a_b_query(%x: tensor<8xf16>) -> tensor<8xf16> {
  return %x : tensor<8xf16>
}
