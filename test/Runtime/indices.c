// clang-format off
// On the CPU, a label or an index out of range fails the call and spoils its row only.

// RUN: rm -rf %t && mkdir %t && cd %t
// RUN: softmax-compile %S/Inputs/indices.mlir --device=cpu --emit=object -o indices.o --header=indices.h
// RUN: cc -I. -Wall -Werror %s indices.o %runtime -ldl -lm -pthread -o test
// RUN: env SOFTMAX_NUM_THREADS=1 ./test
// RUN: env SOFTMAX_NUM_THREADS=4 ./test
// clang-format on

#include "indices.h"
#include "Inputs/expect.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { kRows = 8192, kClasses = 128 };
static float logits[kRows][kClasses], gradient[kRows][kClasses], losses[kRows];
static int64_t labels[kRows];

static int32_t computeLoss(void) {
  int64_t sizes[] = {kRows, kClasses};
  SoftmaxTensor inputs[] = {{logits, sizes}, {labels, sizes}};
  SoftmaxTensor outputs[] = {{losses}, {gradient}};
  memset(losses, 0, sizeof losses);
  return softmax_loss(inputs, outputs, NULL, 0, NULL);
}

/// Whichever thread meets the label, the caller hears of it.
static void testLabels(void) {
  for (int bad = 5; bad < kRows; bad += 257) {
    labels[bad] = kClasses + bad;
    EXPECT(computeLoss() == SOFTMAX_BAD_INDEX);
    char message[80];
    snprintf(message, sizeof message,
             "label out of range: %d is not in [0, 128)", kClasses + bad);
    EXPECT(strcmp(softmax_loss_error(), message) == 0);
    for (int row = 0; row < kRows; ++row) {
      EXPECT(row == bad ? isnan(losses[row])
                        : fabsf(losses[row] - logf(kClasses)) < 1e-5F);
      EXPECT(!isnan(gradient[row][9]) == (row != bad));
    }
    labels[bad] = -100;
    EXPECT(computeLoss() == SOFTMAX_OK && losses[bad] == 0);
    labels[bad] = 0;
  }
}

static void testIndices(void) {
  float x[2][3] = {{0}}, values[2][2] = {{1, 1}, {1, 1}}, dx[2][3];
  int32_t indices[2][2] = {{0, -1}, {2, 0}};
  SoftmaxTensor inputs[] = {{x}, {values}, {indices}}, output = {dx};
  EXPECT(softmax_top(inputs, &output, NULL, 0, NULL) == SOFTMAX_BAD_INDEX);
  EXPECT(strcmp(softmax_top_error(),
                "index out of range: -1 is not in [0, 3)") == 0);
  for (int column = 0; column < 3; ++column)
    EXPECT(isnan(dx[0][column]) &&
           fabsf(dx[1][column] - (column == 1 ? -2.0F : 1.0F) / 3) < 1e-5F);
}

int main(void) {
  testLabels();
  testIndices();
  return 0;
}
