// clang-format off
// Source with a byte-order mark and CRLF, in a process whose locale may have a decimal comma.
// RUN: rm -rf %t && mkdir %t && cd %t
// RUN: cc -std=c99 %s -I%root/include %build/lib/libsoftmax_c.so.1 -Wl,-rpath,%build/lib -lm -pthread -o main
// RUN: env LC_ALL=C ./main
// RUN: %if locales %{ localedef -i de_DE -f ISO-8859-1 ./comma && env LOCPATH=%t LC_ALL=comma ./main %}
// clang-format on

#include "Inputs/common.h"

#include <locale.h>

static const char kSource[] =
    "\xef\xbb\xbf"
    "func.func @\"f \xc3\xa9\"(%x: tensor<2xf32>) -> tensor<2xf32> {\r\n"
    "  %c = arith.constant dense<[1.5, 2.5e-1]> : tensor<2xf32>\r\n"
    "  %p = softmax.softmax %x axis 0 : tensor<2xf32> -> tensor<2xf32>\r\n"
    "  %y = arith.mulf %p, %c : tensor<2xf32>\r\n"
    "  return %y : tensor<2xf32>\r\n"
    "}\r\n";

int main(void) {
  EXPECT(setlocale(LC_ALL, ""));
  SoftmaxFunction *function = compile(kSource, SOFTMAX_DEVICE_CPU);
  float x[] = {7, 7}, y[2];
  SoftmaxTensor input = {x, NULL, NULL}, output = {y, NULL, NULL};
  size_t bytes = 0;
  EXPECT(softmaxQuery(function, &input, NULL, &bytes) == SOFTMAX_OK);
  EXPECT(softmaxLaunch(function, &input, &output, malloc(bytes), bytes, NULL) ==
         SOFTMAX_OK);
  EXPECT(y[0] == 0.75f && y[1] == 0.125f);
  softmaxDestroy(function);

  char deep[1000];
  memset(deep, '[', sizeof deep);
  EXPECT(softmaxVerify(deep, sizeof deep, NULL) == SOFTMAX_COMPILE_ERROR);
  EXPECT(strstr(softmaxGetMessage(), "<source>: brackets are nested"));
  return 0;
}
