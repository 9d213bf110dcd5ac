// jax.jit(lambda x: jnp.exp(x) / jnp.exp(x).sum(1, keepdims=True)).lower(x).as_text()
module @jit__lambda attributes {mhlo.num_partitions = 1 : i32, mhlo.num_replicas = 1 : i32} {
  func.func public @main(%arg0: tensor<1x3xf32>) -> (tensor<1x3xf32> {jax.result_info = "result"}) {
    %0 = stablehlo.exponential %arg0 : tensor<1x3xf32>
    %1 = stablehlo.exponential %arg0 : tensor<1x3xf32>
    %cst = stablehlo.constant dense<0.000000e+00> : tensor<f32>
    %2 = stablehlo.reduce(%1 init: %cst) applies stablehlo.add across dimensions = [1] : (tensor<1x3xf32>, tensor<f32>) -> tensor<1xf32>
    %3 = stablehlo.broadcast_in_dim %2, dims = [0] : (tensor<1xf32>) -> tensor<1x1xf32>
    %4 = stablehlo.broadcast_in_dim %3, dims = [0, 1] : (tensor<1x1xf32>) -> tensor<1x3xf32>
    %5 = stablehlo.divide %0, %4 : tensor<1x3xf32>
    return %5 : tensor<1x3xf32>
  }
}
