// The logits are [[1000, 1001], [-500, -500]], where this softmax overflows as it is written.

!t = tensor<2x2xf32>

func.func private @print(f32)

func.func @main() {
  %x = arith.constant dense<[[1000.0, 1.0], [-500.0, 0.0]]> : !t
  %w = arith.constant dense<[[1.0, 1.0], [0.0, 1.0]]> : !t
  %zeros = arith.constant dense<0.0> : !t
  %logits = linalg.matmul ins(%x, %w : !t, !t) outs(%zeros : !t) -> !t

  %e = math.exp %logits : !t
  %none = arith.constant dense<0.0> : tensor<2xf32>
  %sums = linalg.reduce {arith.addf} ins(%e : !t) outs(%none : tensor<2xf32>) dimensions = [1]
  %spread = linalg.broadcast ins(%sums : tensor<2xf32>) outs(%zeros : !t) dimensions = [1]
  %p = arith.divf %e, %spread : !t

  affine.for %row = 0 to 2 {
    affine.for %column = 0 to 2 {
      %each = tensor.extract %p[%row, %column] : !t
      func.call @print(%each) : (f32) -> ()
    }
  }
  return
}
