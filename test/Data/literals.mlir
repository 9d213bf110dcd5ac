// DEFINE: %{run} = softmax-run %s --device=reference --entry

// RUN: %{run}=matrix --input=' [ [1E3, -inf,+.5 ], [NaN, -2, 0,], ]' | FileCheck %s --check-prefix=MATRIX
//      MATRIX: {{\[}}[1000, -inf, 0.5],
// MATRIX-NEXT:  [nan, -2, 0]]

// RUN: %{run}=matrix --input=[[],[]] | FileCheck %s --check-prefix=EMPTY
//      EMPTY: {{\[}}[],
// EMPTY-NEXT:  []]

// RUN: %{run}=matrix --input=random:200x0 | count 200
// RUN: %{run}=matrix --input=random:9000000000x0 | FileCheck %s --check-prefix=HOLLOW
// HOLLOW: [] of shape 9000000000x0

// RUN: %{run}=matrix --input=[[1e-400,1.,-Infinity]] | FileCheck %s --check-prefix=TINY
// TINY: [0, 1, -inf]
// RUN: not %{run}=matrix --input=[[1e400]] 2>&1 | FileCheck %s --check-prefix=VAST
// VAST: expected a number that f16 can hold, but found '1e400'

// RUN: %{run}=matrix --input=random:40x40 | FileCheck %s --check-prefix=ELIDED
// ELIDED: , ..., {{.*}}],
// ELIDED:  ...,

// RUN: %{run}=scalars --input=-0.25 --input=[true,0] | FileCheck %s --check-prefix=SCALARS
//      SCALARS: -0.25
// SCALARS-NEXT: [1, 0]

// RUN: not %{run}=matrix --input=[[1,2],[3]] 2>&1 | FileCheck %s --check-prefix=RAGGED
// RAGGED: error: argument 0 of @matrix ({{.*}}): expected 2 entries in the list that ends at character 10, but found 1
// RUN: not %{run}=matrix --input=[[1,2],3] 2>&1 | FileCheck %s --check-prefix=DEPTH
// DEPTH: expected '[' at character 8, but found '3]'
// RUN: not %{run}=matrix --input=[[1,2 2>&1 | FileCheck %s --check-prefix=OPEN
// OPEN: expected ',' or ']' at character 6, but found the end
// RUN: not %{run}=matrix --input=[[1]]] 2>&1 | FileCheck %s --check-prefix=TRAILING
// TRAILING: expected the end at character 6
// RUN: not %{run}=matrix --input=[[1,2x]] 2>&1 | FileCheck %s --check-prefix=WORD
// WORD: expected a number that f16 can hold, but found '2x'
// RUN: not %{run}=matrix --input=[[70000]] 2>&1 | FileCheck %s --check-prefix=RANGE
// RANGE: expected a number that f16 can hold, but found '70000'
// RUN: not %{run}=scalars --input=0 --input=[2,0] 2>&1 | FileCheck %s --check-prefix=BOOL
// BOOL: argument 1 of @scalars ([2,0]): expected a number that i1 can hold, but found '2'
// RUN: not %{run}=matrix --input=random:4x-1 2>&1 | FileCheck %s --check-prefix=SHAPE
// SHAPE: expected a shape such as 4x1024, but found '4x-1'
// RUN: not %{run}=matrix --input=random:4000000000x4000000000 2>&1 | FileCheck %s --check-prefix=HUGE
// HUGE: does not fit in this machine's memory

func.func @matrix(%x: tensor<?x?xf16>) -> tensor<?x?xf16> {
  return %x : tensor<?x?xf16>
}

func.func @scalars(%x: tensor<f64>, %b: tensor<2xi1>) -> (tensor<f64>, tensor<2xi1>) {
  return %x, %b : tensor<f64>, tensor<2xi1>
}
