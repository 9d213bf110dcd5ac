#map = affine_map<(d0) -> (d0)>
#map1 = affine_map<(d0, d1) -> (0, d1)>
#map2 = affine_map<(d0, d1) -> (d0, 0)>
#map3 = affine_map<(d0, d1) -> (d0, d1)>
#map4 = affine_map<(d0, d1) -> ()>
#map5 = affine_map<(d0, d1, d2) -> (d0, d1, d2)>
#map6 = affine_map<(d0, d1, d2) -> (d0, d1, 0)>
#map7 = affine_map<(d0, d1, d2) -> (d2)>
#map8 = affine_map<(d0, d1) -> (d1)>
#map9 = affine_map<(d0, d1, d2, d3) -> (d0, d1, d2, d3)>
#map10 = affine_map<(d0, d1, d2, d3) -> (0, 0, d2, d3)>
#map11 = affine_map<(d0, d1, d2, d3) -> (d0, d1, d2)>
#map12 = affine_map<(d0, d1, d2, d3) -> (d0, d1, d2, 0)>
module {
  func.func @gpt2_block(%arg0: tensor<2x7x16xf32>) -> tensor<2x7x16xf32> {
    %c3_i64 = arith.constant 3 : i64
    %c0_i64 = arith.constant 0 : i64
    %cst = arith.constant 0.000000e+00 : f64
    %cst_0 = arith.constant 0.000000e+00 : f32
    %cst_1 = arith.constant 0xFF800000 : f32
    %cst_2 = arith.constant dense<-3.40282347E+38> : tensor<f32>
    %cst_3 = arith.constant dense<0.000000e+00> : tensor<f32>
    %cst_4 = arith.constant dense_resource<torch_tensor_16_torch.float32_5> : tensor<16xf32>
    %cst_5 = arith.constant dense_resource<torch_tensor_64_16_torch.float32> : tensor<64x16xf32>
    %cst_6 = arith.constant 0.79788456080286541 : f64
    %cst_7 = arith.constant 4.471500e-02 : f64
    %cst_8 = arith.constant dense_resource<torch_tensor_64_torch.float32> : tensor<64xf32>
    %cst_9 = arith.constant dense_resource<torch_tensor_16_64_torch.float32> : tensor<16x64xf32>
    %cst_10 = arith.constant dense_resource<torch_tensor_16_torch.float32_4> : tensor<16xf32>
    %cst_11 = arith.constant dense_resource<torch_tensor_16_torch.float32_3> : tensor<16xf32>
    %cst_12 = arith.constant dense_resource<torch_tensor_16_torch.float32_2> : tensor<16xf32>
    %cst_13 = arith.constant dense_resource<torch_tensor_16_16_torch.float32> : tensor<16x16xf32>
    %cst_14 = arith.constant 0.35355339059327379 : f64
    %cst_15 = arith.constant dense_resource<torch_tensor_48_torch.float32> : tensor<48xf32>
    %cst_16 = arith.constant dense_resource<torch_tensor_16_48_torch.float32> : tensor<16x48xf32>
    %cst_17 = arith.constant dense_resource<torch_tensor_16_torch.float32_1> : tensor<16xf32>
    %cst_18 = arith.constant dense_resource<torch_tensor_16_torch.float32> : tensor<16xf32>
    %cst_19 = arith.constant 1.000000e-05 : f64
    %cst_20 = arith.constant 1.600000e+01 : f64
    %cst_21 = arith.constant 1.600000e+01 : f32
    %cst_22 = arith.constant 5.000000e-01 : f32
    %cst_23 = arith.constant 1.000000e+00 : f32
    %0 = tensor.empty() : tensor<7xi64>
    %1 = linalg.generic {indexing_maps = [#map], iterator_types = ["parallel"]} outs(%0 : tensor<7xi64>) {
    ^bb0(%out: i64):
      %92 = linalg.index 0 : index
      %93 = arith.index_cast %92 : index to i64
      linalg.yield %93 : i64
    } -> tensor<7xi64>
    %expanded = tensor.expand_shape %1 [[0, 1]] output_shape [1, 7] : tensor<7xi64> into tensor<1x7xi64>
    %expanded_24 = tensor.expand_shape %1 [[0, 1]] output_shape [7, 1] : tensor<7xi64> into tensor<7x1xi64>
    %2 = tensor.empty() : tensor<7x7xi1>
    %3 = linalg.generic {indexing_maps = [#map1, #map2, #map3], iterator_types = ["parallel", "parallel"]} ins(%expanded, %expanded_24 : tensor<1x7xi64>, tensor<7x1xi64>) outs(%2 : tensor<7x7xi1>) {
    ^bb0(%in: i64, %in_48: i64, %out: i1):
      %92 = arith.cmpi sgt, %in, %in_48 : i64
      linalg.yield %92 : i1
    } -> tensor<7x7xi1>
    %4 = tensor.empty() : tensor<7x7xf32>
    %5 = linalg.generic {indexing_maps = [#map3, #map4, #map4, #map3], iterator_types = ["parallel", "parallel"]} ins(%3, %cst_2, %cst_3 : tensor<7x7xi1>, tensor<f32>, tensor<f32>) outs(%4 : tensor<7x7xf32>) {
    ^bb0(%in: i1, %in_48: f32, %in_49: f32, %out: f32):
      %92 = arith.select %in, %in_48, %in_49 : f32
      linalg.yield %92 : f32
    } -> tensor<7x7xf32>
    %expanded_25 = tensor.expand_shape %5 [[0, 1, 2], [3]] output_shape [1, 1, 7, 7] : tensor<7x7xf32> into tensor<1x1x7x7xf32>
    %6 = tensor.empty() : tensor<2x7x16xf64>
    %7 = linalg.generic {indexing_maps = [#map5, #map5], iterator_types = ["parallel", "parallel", "parallel"]} ins(%arg0 : tensor<2x7x16xf32>) outs(%6 : tensor<2x7x16xf64>) {
    ^bb0(%in: f32, %out: f64):
      %92 = arith.extf %in : f32 to f64
      linalg.yield %92 : f64
    } -> tensor<2x7x16xf64>
    %8 = tensor.empty() : tensor<2x7x1xf64>
    %9 = linalg.fill ins(%cst : f64) outs(%8 : tensor<2x7x1xf64>) -> tensor<2x7x1xf64>
    %10 = linalg.generic {indexing_maps = [#map5, #map6], iterator_types = ["parallel", "parallel", "reduction"]} ins(%7 : tensor<2x7x16xf64>) outs(%9 : tensor<2x7x1xf64>) {
    ^bb0(%in: f64, %out: f64):
      %92 = arith.addf %in, %out : f64
      linalg.yield %92 : f64
    } -> tensor<2x7x1xf64>
    %11 = linalg.generic {indexing_maps = [#map5, #map5], iterator_types = ["parallel", "parallel", "parallel"]} ins(%10 : tensor<2x7x1xf64>) outs(%8 : tensor<2x7x1xf64>) {
    ^bb0(%in: f64, %out: f64):
      %92 = arith.divf %in, %cst_20 : f64
      linalg.yield %92 : f64
    } -> tensor<2x7x1xf64>
    %12 = linalg.generic {indexing_maps = [#map5, #map6, #map5], iterator_types = ["parallel", "parallel", "parallel"]} ins(%7, %11 : tensor<2x7x16xf64>, tensor<2x7x1xf64>) outs(%6 : tensor<2x7x16xf64>) {
    ^bb0(%in: f64, %in_48: f64, %out: f64):
      %92 = arith.subf %in, %in_48 : f64
      linalg.yield %92 : f64
    } -> tensor<2x7x16xf64>
    %13 = linalg.generic {indexing_maps = [#map5, #map5, #map5], iterator_types = ["parallel", "parallel", "parallel"]} ins(%12, %12 : tensor<2x7x16xf64>, tensor<2x7x16xf64>) outs(%6 : tensor<2x7x16xf64>) {
    ^bb0(%in: f64, %in_48: f64, %out: f64):
      %92 = arith.mulf %in, %in_48 : f64
      linalg.yield %92 : f64
    } -> tensor<2x7x16xf64>
    %14 = linalg.generic {indexing_maps = [#map5, #map6], iterator_types = ["parallel", "parallel", "reduction"]} ins(%13 : tensor<2x7x16xf64>) outs(%9 : tensor<2x7x1xf64>) {
    ^bb0(%in: f64, %out: f64):
      %92 = arith.addf %in, %out : f64
      linalg.yield %92 : f64
    } -> tensor<2x7x1xf64>
    %15 = linalg.generic {indexing_maps = [#map5, #map5], iterator_types = ["parallel", "parallel", "parallel"]} ins(%14 : tensor<2x7x1xf64>) outs(%8 : tensor<2x7x1xf64>) {
    ^bb0(%in: f64, %out: f64):
      %92 = arith.divf %in, %cst_20 : f64
      linalg.yield %92 : f64
    } -> tensor<2x7x1xf64>
    %16 = tensor.empty() : tensor<2x7x1xf32>
    %17 = linalg.generic {indexing_maps = [#map5, #map5], iterator_types = ["parallel", "parallel", "parallel"]} ins(%15 : tensor<2x7x1xf64>) outs(%16 : tensor<2x7x1xf32>) {
    ^bb0(%in: f64, %out: f32):
      %92 = arith.truncf %in : f64 to f32
      linalg.yield %92 : f32
    } -> tensor<2x7x1xf32>
    %18 = linalg.fill ins(%cst_0 : f32) outs(%16 : tensor<2x7x1xf32>) -> tensor<2x7x1xf32>
    %19 = linalg.generic {indexing_maps = [#map5, #map6], iterator_types = ["parallel", "parallel", "reduction"]} ins(%arg0 : tensor<2x7x16xf32>) outs(%18 : tensor<2x7x1xf32>) {
    ^bb0(%in: f32, %out: f32):
      %92 = arith.addf %in, %out : f32
      linalg.yield %92 : f32
    } -> tensor<2x7x1xf32>
    %20 = linalg.generic {indexing_maps = [#map5, #map5], iterator_types = ["parallel", "parallel", "parallel"]} ins(%19 : tensor<2x7x1xf32>) outs(%16 : tensor<2x7x1xf32>) {
    ^bb0(%in: f32, %out: f32):
      %92 = arith.divf %in, %cst_21 : f32
      linalg.yield %92 : f32
    } -> tensor<2x7x1xf32>
    %21 = linalg.generic {indexing_maps = [#map5, #map5], iterator_types = ["parallel", "parallel", "parallel"]} ins(%17 : tensor<2x7x1xf32>) outs(%16 : tensor<2x7x1xf32>) {
    ^bb0(%in: f32, %out: f32):
      %92 = arith.truncf %cst_19 : f64 to f32
      %93 = arith.addf %in, %92 : f32
      linalg.yield %93 : f32
    } -> tensor<2x7x1xf32>
    %22 = linalg.generic {indexing_maps = [#map5, #map5], iterator_types = ["parallel", "parallel", "parallel"]} ins(%21 : tensor<2x7x1xf32>) outs(%16 : tensor<2x7x1xf32>) {
    ^bb0(%in: f32, %out: f32):
      %92 = math.rsqrt %in : f32
      linalg.yield %92 : f32
    } -> tensor<2x7x1xf32>
    %23 = tensor.empty() : tensor<2x7x16xf32>
    %24 = linalg.generic {indexing_maps = [#map5, #map6, #map5], iterator_types = ["parallel", "parallel", "parallel"]} ins(%arg0, %20 : tensor<2x7x16xf32>, tensor<2x7x1xf32>) outs(%23 : tensor<2x7x16xf32>) {
    ^bb0(%in: f32, %in_48: f32, %out: f32):
      %92 = arith.subf %in, %in_48 : f32
      linalg.yield %92 : f32
    } -> tensor<2x7x16xf32>
    %25 = linalg.generic {indexing_maps = [#map5, #map6, #map5], iterator_types = ["parallel", "parallel", "parallel"]} ins(%24, %22 : tensor<2x7x16xf32>, tensor<2x7x1xf32>) outs(%23 : tensor<2x7x16xf32>) {
    ^bb0(%in: f32, %in_48: f32, %out: f32):
      %92 = arith.mulf %in, %in_48 : f32
      linalg.yield %92 : f32
    } -> tensor<2x7x16xf32>
    %26 = linalg.generic {indexing_maps = [#map5, #map7, #map5], iterator_types = ["parallel", "parallel", "parallel"]} ins(%25, %cst_18 : tensor<2x7x16xf32>, tensor<16xf32>) outs(%23 : tensor<2x7x16xf32>) {
    ^bb0(%in: f32, %in_48: f32, %out: f32):
      %92 = arith.mulf %in, %in_48 : f32
      linalg.yield %92 : f32
    } -> tensor<2x7x16xf32>
    %27 = linalg.generic {indexing_maps = [#map5, #map7, #map5], iterator_types = ["parallel", "parallel", "parallel"]} ins(%26, %cst_17 : tensor<2x7x16xf32>, tensor<16xf32>) outs(%23 : tensor<2x7x16xf32>) {
    ^bb0(%in: f32, %in_48: f32, %out: f32):
      %92 = arith.addf %in, %in_48 : f32
      linalg.yield %92 : f32
    } -> tensor<2x7x16xf32>
    %collapsed = tensor.collapse_shape %27 [[0, 1], [2]] : tensor<2x7x16xf32> into tensor<14x16xf32>
    %28 = tensor.empty() : tensor<14x48xf32>
    %29 = linalg.fill ins(%cst_0 : f32) outs(%28 : tensor<14x48xf32>) -> tensor<14x48xf32>
    %30 = linalg.matmul ins(%collapsed, %cst_16 : tensor<14x16xf32>, tensor<16x48xf32>) outs(%29 : tensor<14x48xf32>) -> tensor<14x48xf32>
    %31 = linalg.generic {indexing_maps = [#map3, #map8, #map3], iterator_types = ["parallel", "parallel"]} ins(%30, %cst_15 : tensor<14x48xf32>, tensor<48xf32>) outs(%28 : tensor<14x48xf32>) {
    ^bb0(%in: f32, %in_48: f32, %out: f32):
      %92 = arith.addf %in, %in_48 : f32
      linalg.yield %92 : f32
    } -> tensor<14x48xf32>
    %expanded_26 = tensor.expand_shape %31 [[0, 1], [2]] output_shape [2, 7, 48] : tensor<14x48xf32> into tensor<2x7x48xf32>
    %extracted_slice = tensor.extract_slice %expanded_26[0, 0, 0] [2, 7, 16] [1, 1, 1] : tensor<2x7x48xf32> to tensor<2x7x16xf32>
    %extracted_slice_27 = tensor.extract_slice %expanded_26[0, 0, 16] [2, 7, 16] [1, 1, 1] : tensor<2x7x48xf32> to tensor<2x7x16xf32>
    %extracted_slice_28 = tensor.extract_slice %expanded_26[0, 0, 32] [2, 7, 16] [1, 1, 1] : tensor<2x7x48xf32> to tensor<2x7x16xf32>
    %expanded_29 = tensor.expand_shape %extracted_slice_27 [[0], [1], [2, 3]] output_shape [2, 7, 2, 8] : tensor<2x7x16xf32> into tensor<2x7x2x8xf32>
    %expanded_30 = tensor.expand_shape %extracted_slice_28 [[0], [1], [2, 3]] output_shape [2, 7, 2, 8] : tensor<2x7x16xf32> into tensor<2x7x2x8xf32>
    %32 = tensor.empty() : tensor<2x2x7x8xf32>
    %transposed = linalg.transpose ins(%expanded_30 : tensor<2x7x2x8xf32>) outs(%32 : tensor<2x2x7x8xf32>) permutation = [0, 2, 1, 3] 
    %expanded_31 = tensor.expand_shape %extracted_slice [[0], [1], [2, 3]] output_shape [2, 7, 2, 8] : tensor<2x7x16xf32> into tensor<2x7x2x8xf32>
    %transposed_32 = linalg.transpose ins(%expanded_31 : tensor<2x7x2x8xf32>) outs(%32 : tensor<2x2x7x8xf32>) permutation = [0, 2, 1, 3] 
    %33 = tensor.empty() : tensor<2x2x8x7xf32>
    %transposed_33 = linalg.transpose ins(%expanded_29 : tensor<2x7x2x8xf32>) outs(%33 : tensor<2x2x8x7xf32>) permutation = [0, 2, 3, 1] 
    %collapsed_34 = tensor.collapse_shape %transposed_32 [[0, 1], [2], [3]] : tensor<2x2x7x8xf32> into tensor<4x7x8xf32>
    %collapsed_35 = tensor.collapse_shape %transposed_33 [[0, 1], [2], [3]] : tensor<2x2x8x7xf32> into tensor<4x8x7xf32>
    %34 = tensor.empty() : tensor<4x7x7xf32>
    %35 = linalg.fill ins(%cst_0 : f32) outs(%34 : tensor<4x7x7xf32>) -> tensor<4x7x7xf32>
    %36 = linalg.batch_matmul ins(%collapsed_34, %collapsed_35 : tensor<4x7x8xf32>, tensor<4x8x7xf32>) outs(%35 : tensor<4x7x7xf32>) -> tensor<4x7x7xf32>
    %expanded_36 = tensor.expand_shape %36 [[0, 1], [2], [3]] output_shape [2, 2, 7, 7] : tensor<4x7x7xf32> into tensor<2x2x7x7xf32>
    %37 = tensor.empty() : tensor<2x2x7x7xf32>
    %38 = linalg.generic {indexing_maps = [#map9, #map9], iterator_types = ["parallel", "parallel", "parallel", "parallel"]} ins(%expanded_36 : tensor<2x2x7x7xf32>) outs(%37 : tensor<2x2x7x7xf32>) {
    ^bb0(%in: f32, %out: f32):
      %92 = arith.truncf %cst_14 : f64 to f32
      %93 = arith.mulf %in, %92 : f32
      linalg.yield %93 : f32
    } -> tensor<2x2x7x7xf32>
    %39 = linalg.generic {indexing_maps = [#map9, #map10, #map9], iterator_types = ["parallel", "parallel", "parallel", "parallel"]} ins(%38, %expanded_25 : tensor<2x2x7x7xf32>, tensor<1x1x7x7xf32>) outs(%37 : tensor<2x2x7x7xf32>) {
    ^bb0(%in: f32, %in_48: f32, %out: f32):
      %92 = arith.addf %in, %in_48 : f32
      linalg.yield %92 : f32
    } -> tensor<2x2x7x7xf32>
    %40 = tensor.empty() : tensor<2x2x7xi64>
    %41 = linalg.fill ins(%c0_i64 : i64) outs(%40 : tensor<2x2x7xi64>) -> tensor<2x2x7xi64>
    %42 = tensor.empty() : tensor<2x2x7xf32>
    %43 = linalg.fill ins(%cst_1 : f32) outs(%42 : tensor<2x2x7xf32>) -> tensor<2x2x7xf32>
    %44:2 = linalg.generic {indexing_maps = [#map9, #map11, #map11], iterator_types = ["parallel", "parallel", "parallel", "reduction"]} ins(%39 : tensor<2x2x7x7xf32>) outs(%43, %41 : tensor<2x2x7xf32>, tensor<2x2x7xi64>) {
    ^bb0(%in: f32, %out: f32, %out_48: i64):
      %92 = linalg.index 3 : index
      %93 = arith.index_cast %92 : index to i64
      %94 = arith.maximumf %in, %out : f32
      %95 = arith.cmpf ogt, %in, %out : f32
      %96 = arith.select %95, %93, %out_48 : i64
      linalg.yield %94, %96 : f32, i64
    } -> (tensor<2x2x7xf32>, tensor<2x2x7xi64>)
    %expanded_37 = tensor.expand_shape %44#0 [[0], [1], [2, 3]] output_shape [2, 2, 7, 1] : tensor<2x2x7xf32> into tensor<2x2x7x1xf32>
    %45 = linalg.generic {indexing_maps = [#map9, #map12, #map9], iterator_types = ["parallel", "parallel", "parallel", "parallel"]} ins(%39, %expanded_37 : tensor<2x2x7x7xf32>, tensor<2x2x7x1xf32>) outs(%37 : tensor<2x2x7x7xf32>) {
    ^bb0(%in: f32, %in_48: f32, %out: f32):
      %92 = arith.subf %in, %in_48 : f32
      linalg.yield %92 : f32
    } -> tensor<2x2x7x7xf32>
    %46 = linalg.generic {indexing_maps = [#map9, #map9], iterator_types = ["parallel", "parallel", "parallel", "parallel"]} ins(%45 : tensor<2x2x7x7xf32>) outs(%37 : tensor<2x2x7x7xf32>) {
    ^bb0(%in: f32, %out: f32):
      %92 = math.exp %in : f32
      linalg.yield %92 : f32
    } -> tensor<2x2x7x7xf32>
    %47 = tensor.empty() : tensor<2x2x7x1xf32>
    %48 = linalg.fill ins(%cst_0 : f32) outs(%47 : tensor<2x2x7x1xf32>) -> tensor<2x2x7x1xf32>
    %49 = linalg.generic {indexing_maps = [#map9, #map12], iterator_types = ["parallel", "parallel", "parallel", "reduction"]} ins(%46 : tensor<2x2x7x7xf32>) outs(%48 : tensor<2x2x7x1xf32>) {
    ^bb0(%in: f32, %out: f32):
      %92 = arith.addf %in, %out : f32
      linalg.yield %92 : f32
    } -> tensor<2x2x7x1xf32>
    %50 = linalg.generic {indexing_maps = [#map9, #map12, #map9], iterator_types = ["parallel", "parallel", "parallel", "parallel"]} ins(%46, %49 : tensor<2x2x7x7xf32>, tensor<2x2x7x1xf32>) outs(%37 : tensor<2x2x7x7xf32>) {
    ^bb0(%in: f32, %in_48: f32, %out: f32):
      %92 = arith.divf %in, %in_48 : f32
      linalg.yield %92 : f32
    } -> tensor<2x2x7x7xf32>
    %collapsed_38 = tensor.collapse_shape %50 [[0, 1], [2], [3]] : tensor<2x2x7x7xf32> into tensor<4x7x7xf32>
    %collapsed_39 = tensor.collapse_shape %transposed [[0, 1], [2], [3]] : tensor<2x2x7x8xf32> into tensor<4x7x8xf32>
    %51 = tensor.empty() : tensor<4x7x8xf32>
    %52 = linalg.fill ins(%cst_0 : f32) outs(%51 : tensor<4x7x8xf32>) -> tensor<4x7x8xf32>
    %53 = linalg.batch_matmul ins(%collapsed_38, %collapsed_39 : tensor<4x7x7xf32>, tensor<4x7x8xf32>) outs(%52 : tensor<4x7x8xf32>) -> tensor<4x7x8xf32>
    %expanded_40 = tensor.expand_shape %53 [[0, 1], [2], [3]] output_shape [2, 2, 7, 8] : tensor<4x7x8xf32> into tensor<2x2x7x8xf32>
    %54 = tensor.empty() : tensor<2x7x2x8xf32>
    %transposed_41 = linalg.transpose ins(%expanded_40 : tensor<2x2x7x8xf32>) outs(%54 : tensor<2x7x2x8xf32>) permutation = [0, 2, 1, 3] 
    %collapsed_42 = tensor.collapse_shape %transposed_41 [[0, 1], [2, 3]] : tensor<2x7x2x8xf32> into tensor<14x16xf32>
    %55 = tensor.empty() : tensor<14x16xf32>
    %56 = linalg.fill ins(%cst_0 : f32) outs(%55 : tensor<14x16xf32>) -> tensor<14x16xf32>
    %57 = linalg.matmul ins(%collapsed_42, %cst_13 : tensor<14x16xf32>, tensor<16x16xf32>) outs(%56 : tensor<14x16xf32>) -> tensor<14x16xf32>
    %58 = linalg.generic {indexing_maps = [#map3, #map8, #map3], iterator_types = ["parallel", "parallel"]} ins(%57, %cst_12 : tensor<14x16xf32>, tensor<16xf32>) outs(%55 : tensor<14x16xf32>) {
    ^bb0(%in: f32, %in_48: f32, %out: f32):
      %92 = arith.addf %in, %in_48 : f32
      linalg.yield %92 : f32
    } -> tensor<14x16xf32>
    %expanded_43 = tensor.expand_shape %58 [[0, 1], [2]] output_shape [2, 7, 16] : tensor<14x16xf32> into tensor<2x7x16xf32>
    %59 = linalg.generic {indexing_maps = [#map5, #map5, #map5], iterator_types = ["parallel", "parallel", "parallel"]} ins(%expanded_43, %arg0 : tensor<2x7x16xf32>, tensor<2x7x16xf32>) outs(%23 : tensor<2x7x16xf32>) {
    ^bb0(%in: f32, %in_48: f32, %out: f32):
      %92 = arith.addf %in, %in_48 : f32
      linalg.yield %92 : f32
    } -> tensor<2x7x16xf32>
    %60 = linalg.generic {indexing_maps = [#map5, #map5], iterator_types = ["parallel", "parallel", "parallel"]} ins(%59 : tensor<2x7x16xf32>) outs(%6 : tensor<2x7x16xf64>) {
    ^bb0(%in: f32, %out: f64):
      %92 = arith.extf %in : f32 to f64
      linalg.yield %92 : f64
    } -> tensor<2x7x16xf64>
    %61 = linalg.generic {indexing_maps = [#map5, #map6], iterator_types = ["parallel", "parallel", "reduction"]} ins(%60 : tensor<2x7x16xf64>) outs(%9 : tensor<2x7x1xf64>) {
    ^bb0(%in: f64, %out: f64):
      %92 = arith.addf %in, %out : f64
      linalg.yield %92 : f64
    } -> tensor<2x7x1xf64>
    %62 = linalg.generic {indexing_maps = [#map5, #map5], iterator_types = ["parallel", "parallel", "parallel"]} ins(%61 : tensor<2x7x1xf64>) outs(%8 : tensor<2x7x1xf64>) {
    ^bb0(%in: f64, %out: f64):
      %92 = arith.divf %in, %cst_20 : f64
      linalg.yield %92 : f64
    } -> tensor<2x7x1xf64>
    %63 = linalg.generic {indexing_maps = [#map5, #map6, #map5], iterator_types = ["parallel", "parallel", "parallel"]} ins(%60, %62 : tensor<2x7x16xf64>, tensor<2x7x1xf64>) outs(%6 : tensor<2x7x16xf64>) {
    ^bb0(%in: f64, %in_48: f64, %out: f64):
      %92 = arith.subf %in, %in_48 : f64
      linalg.yield %92 : f64
    } -> tensor<2x7x16xf64>
    %64 = linalg.generic {indexing_maps = [#map5, #map5, #map5], iterator_types = ["parallel", "parallel", "parallel"]} ins(%63, %63 : tensor<2x7x16xf64>, tensor<2x7x16xf64>) outs(%6 : tensor<2x7x16xf64>) {
    ^bb0(%in: f64, %in_48: f64, %out: f64):
      %92 = arith.mulf %in, %in_48 : f64
      linalg.yield %92 : f64
    } -> tensor<2x7x16xf64>
    %65 = linalg.generic {indexing_maps = [#map5, #map6], iterator_types = ["parallel", "parallel", "reduction"]} ins(%64 : tensor<2x7x16xf64>) outs(%9 : tensor<2x7x1xf64>) {
    ^bb0(%in: f64, %out: f64):
      %92 = arith.addf %in, %out : f64
      linalg.yield %92 : f64
    } -> tensor<2x7x1xf64>
    %66 = linalg.generic {indexing_maps = [#map5, #map5], iterator_types = ["parallel", "parallel", "parallel"]} ins(%65 : tensor<2x7x1xf64>) outs(%8 : tensor<2x7x1xf64>) {
    ^bb0(%in: f64, %out: f64):
      %92 = arith.divf %in, %cst_20 : f64
      linalg.yield %92 : f64
    } -> tensor<2x7x1xf64>
    %67 = linalg.generic {indexing_maps = [#map5, #map5], iterator_types = ["parallel", "parallel", "parallel"]} ins(%66 : tensor<2x7x1xf64>) outs(%16 : tensor<2x7x1xf32>) {
    ^bb0(%in: f64, %out: f32):
      %92 = arith.truncf %in : f64 to f32
      linalg.yield %92 : f32
    } -> tensor<2x7x1xf32>
    %68 = linalg.generic {indexing_maps = [#map5, #map6], iterator_types = ["parallel", "parallel", "reduction"]} ins(%59 : tensor<2x7x16xf32>) outs(%18 : tensor<2x7x1xf32>) {
    ^bb0(%in: f32, %out: f32):
      %92 = arith.addf %in, %out : f32
      linalg.yield %92 : f32
    } -> tensor<2x7x1xf32>
    %69 = linalg.generic {indexing_maps = [#map5, #map5], iterator_types = ["parallel", "parallel", "parallel"]} ins(%68 : tensor<2x7x1xf32>) outs(%16 : tensor<2x7x1xf32>) {
    ^bb0(%in: f32, %out: f32):
      %92 = arith.divf %in, %cst_21 : f32
      linalg.yield %92 : f32
    } -> tensor<2x7x1xf32>
    %70 = linalg.generic {indexing_maps = [#map5, #map5], iterator_types = ["parallel", "parallel", "parallel"]} ins(%67 : tensor<2x7x1xf32>) outs(%16 : tensor<2x7x1xf32>) {
    ^bb0(%in: f32, %out: f32):
      %92 = arith.truncf %cst_19 : f64 to f32
      %93 = arith.addf %in, %92 : f32
      linalg.yield %93 : f32
    } -> tensor<2x7x1xf32>
    %71 = linalg.generic {indexing_maps = [#map5, #map5], iterator_types = ["parallel", "parallel", "parallel"]} ins(%70 : tensor<2x7x1xf32>) outs(%16 : tensor<2x7x1xf32>) {
    ^bb0(%in: f32, %out: f32):
      %92 = math.rsqrt %in : f32
      linalg.yield %92 : f32
    } -> tensor<2x7x1xf32>
    %72 = linalg.generic {indexing_maps = [#map5, #map6, #map5], iterator_types = ["parallel", "parallel", "parallel"]} ins(%59, %69 : tensor<2x7x16xf32>, tensor<2x7x1xf32>) outs(%23 : tensor<2x7x16xf32>) {
    ^bb0(%in: f32, %in_48: f32, %out: f32):
      %92 = arith.subf %in, %in_48 : f32
      linalg.yield %92 : f32
    } -> tensor<2x7x16xf32>
    %73 = linalg.generic {indexing_maps = [#map5, #map6, #map5], iterator_types = ["parallel", "parallel", "parallel"]} ins(%72, %71 : tensor<2x7x16xf32>, tensor<2x7x1xf32>) outs(%23 : tensor<2x7x16xf32>) {
    ^bb0(%in: f32, %in_48: f32, %out: f32):
      %92 = arith.mulf %in, %in_48 : f32
      linalg.yield %92 : f32
    } -> tensor<2x7x16xf32>
    %74 = linalg.generic {indexing_maps = [#map5, #map7, #map5], iterator_types = ["parallel", "parallel", "parallel"]} ins(%73, %cst_11 : tensor<2x7x16xf32>, tensor<16xf32>) outs(%23 : tensor<2x7x16xf32>) {
    ^bb0(%in: f32, %in_48: f32, %out: f32):
      %92 = arith.mulf %in, %in_48 : f32
      linalg.yield %92 : f32
    } -> tensor<2x7x16xf32>
    %75 = linalg.generic {indexing_maps = [#map5, #map7, #map5], iterator_types = ["parallel", "parallel", "parallel"]} ins(%74, %cst_10 : tensor<2x7x16xf32>, tensor<16xf32>) outs(%23 : tensor<2x7x16xf32>) {
    ^bb0(%in: f32, %in_48: f32, %out: f32):
      %92 = arith.addf %in, %in_48 : f32
      linalg.yield %92 : f32
    } -> tensor<2x7x16xf32>
    %collapsed_44 = tensor.collapse_shape %75 [[0, 1], [2]] : tensor<2x7x16xf32> into tensor<14x16xf32>
    %76 = tensor.empty() : tensor<14x64xf32>
    %77 = linalg.fill ins(%cst_0 : f32) outs(%76 : tensor<14x64xf32>) -> tensor<14x64xf32>
    %78 = linalg.matmul ins(%collapsed_44, %cst_9 : tensor<14x16xf32>, tensor<16x64xf32>) outs(%77 : tensor<14x64xf32>) -> tensor<14x64xf32>
    %79 = linalg.generic {indexing_maps = [#map3, #map8, #map3], iterator_types = ["parallel", "parallel"]} ins(%78, %cst_8 : tensor<14x64xf32>, tensor<64xf32>) outs(%76 : tensor<14x64xf32>) {
    ^bb0(%in: f32, %in_48: f32, %out: f32):
      %92 = arith.addf %in, %in_48 : f32
      linalg.yield %92 : f32
    } -> tensor<14x64xf32>
    %expanded_45 = tensor.expand_shape %79 [[0, 1], [2]] output_shape [2, 7, 64] : tensor<14x64xf32> into tensor<2x7x64xf32>
    %80 = tensor.empty() : tensor<2x7x64xf32>
    %81 = linalg.generic {indexing_maps = [#map5, #map5], iterator_types = ["parallel", "parallel", "parallel"]} ins(%expanded_45 : tensor<2x7x64xf32>) outs(%80 : tensor<2x7x64xf32>) {
    ^bb0(%in: f32, %out: f32):
      %92 = arith.mulf %in, %cst_22 : f32
      linalg.yield %92 : f32
    } -> tensor<2x7x64xf32>
    %82 = linalg.generic {indexing_maps = [#map5, #map5], iterator_types = ["parallel", "parallel", "parallel"]} ins(%expanded_45 : tensor<2x7x64xf32>) outs(%80 : tensor<2x7x64xf32>) {
    ^bb0(%in: f32, %out: f32):
      %92 = math.fpowi %in, %c3_i64 : f32, i64
      linalg.yield %92 : f32
    } -> tensor<2x7x64xf32>
    %83 = linalg.generic {indexing_maps = [#map5, #map5], iterator_types = ["parallel", "parallel", "parallel"]} ins(%82 : tensor<2x7x64xf32>) outs(%80 : tensor<2x7x64xf32>) {
    ^bb0(%in: f32, %out: f32):
      %92 = arith.truncf %cst_7 : f64 to f32
      %93 = arith.mulf %in, %92 : f32
      linalg.yield %93 : f32
    } -> tensor<2x7x64xf32>
    %84 = linalg.generic {indexing_maps = [#map5, #map5, #map5], iterator_types = ["parallel", "parallel", "parallel"]} ins(%expanded_45, %83 : tensor<2x7x64xf32>, tensor<2x7x64xf32>) outs(%80 : tensor<2x7x64xf32>) {
    ^bb0(%in: f32, %in_48: f32, %out: f32):
      %92 = arith.addf %in, %in_48 : f32
      linalg.yield %92 : f32
    } -> tensor<2x7x64xf32>
    %85 = linalg.generic {indexing_maps = [#map5, #map5], iterator_types = ["parallel", "parallel", "parallel"]} ins(%84 : tensor<2x7x64xf32>) outs(%80 : tensor<2x7x64xf32>) {
    ^bb0(%in: f32, %out: f32):
      %92 = arith.truncf %cst_6 : f64 to f32
      %93 = arith.mulf %in, %92 : f32
      linalg.yield %93 : f32
    } -> tensor<2x7x64xf32>
    %86 = linalg.generic {indexing_maps = [#map5, #map5], iterator_types = ["parallel", "parallel", "parallel"]} ins(%85 : tensor<2x7x64xf32>) outs(%80 : tensor<2x7x64xf32>) {
    ^bb0(%in: f32, %out: f32):
      %92 = math.tanh %in : f32
      linalg.yield %92 : f32
    } -> tensor<2x7x64xf32>
    %87 = linalg.generic {indexing_maps = [#map5, #map5], iterator_types = ["parallel", "parallel", "parallel"]} ins(%86 : tensor<2x7x64xf32>) outs(%80 : tensor<2x7x64xf32>) {
    ^bb0(%in: f32, %out: f32):
      %92 = arith.addf %in, %cst_23 : f32
      linalg.yield %92 : f32
    } -> tensor<2x7x64xf32>
    %88 = linalg.generic {indexing_maps = [#map5, #map5, #map5], iterator_types = ["parallel", "parallel", "parallel"]} ins(%81, %87 : tensor<2x7x64xf32>, tensor<2x7x64xf32>) outs(%80 : tensor<2x7x64xf32>) {
    ^bb0(%in: f32, %in_48: f32, %out: f32):
      %92 = arith.mulf %in, %in_48 : f32
      linalg.yield %92 : f32
    } -> tensor<2x7x64xf32>
    %collapsed_46 = tensor.collapse_shape %88 [[0, 1], [2]] : tensor<2x7x64xf32> into tensor<14x64xf32>
    %89 = linalg.matmul ins(%collapsed_46, %cst_5 : tensor<14x64xf32>, tensor<64x16xf32>) outs(%56 : tensor<14x16xf32>) -> tensor<14x16xf32>
    %90 = linalg.generic {indexing_maps = [#map3, #map8, #map3], iterator_types = ["parallel", "parallel"]} ins(%89, %cst_4 : tensor<14x16xf32>, tensor<16xf32>) outs(%55 : tensor<14x16xf32>) {
    ^bb0(%in: f32, %in_48: f32, %out: f32):
      %92 = arith.addf %in, %in_48 : f32
      linalg.yield %92 : f32
    } -> tensor<14x16xf32>
    %expanded_47 = tensor.expand_shape %90 [[0, 1], [2]] output_shape [2, 7, 16] : tensor<14x16xf32> into tensor<2x7x16xf32>
    %91 = linalg.generic {indexing_maps = [#map5, #map5, #map5], iterator_types = ["parallel", "parallel", "parallel"]} ins(%59, %expanded_47 : tensor<2x7x16xf32>, tensor<2x7x16xf32>) outs(%23 : tensor<2x7x16xf32>) {
    ^bb0(%in: f32, %in_48: f32, %out: f32):
      %92 = arith.addf %in, %in_48 : f32
      linalg.yield %92 : f32
    } -> tensor<2x7x16xf32>
    return %91 : tensor<2x7x16xf32>
  }
}

{-#
  dialect_resources: {
    builtin: {
      torch_tensor_16_torch.float32_5: "0x040000001CE885BE528B7BBF3CD10ABF5D3863BFDBC0863FC37CB8BE080C543FD5FD5DBE63E410BE3F62CEBDBA35C0BCE70C623E2690903E82E4CEBDE09F60BED003B9BE",
      torch_tensor_64_16_torch.float32: "0x040000007ABD443D98DEFEBE9B0943BF6558CE3EFADB4FBF83DFFCBE1A2464BE178A9EBE30CB1D3E293DB43E4A4F173DCDCD683FED23E93D653D603E0D06E03E73D5E43E6FA8B8BC0954A23B323B26BF7B814ABFFFDC3B3DAF11403D0FF904BFD33BBD3EA8D944BC533A8CBF464F07BE632BA93D1B0B1ABE4E940CBDAC611F3FD13D3B3EDE5EB13D9AD4983E7D5FFABE1F9262BFAEFFB43E02A4AD3D2FCEFA3E170AA33EABA98B3E58113BBFF058DEBDDD1F793EB844EEBC1AD014BDFB96A23E7F11A93D0A4D86BEC72D1DBEB11620BEA388223F7F7C77BE08C5FD3EC090153F724FF5BE750C20BE508AF5BD6D5C7FBE0F08D83E7B92583C9D1A61BF465943BC8E98A43DB42587BD9CA80F3F59789F3C3B832B3F267E00BAED59043FFA0BCDBEF3DB973E7F1F593EE3FAA43E1B32EE3DBEF131BFA0D4393F83AEC33E6B96A8BEA3B73D3F22026A3E570A613E580271BEFA3421BE470CC6BE65D2253FB3281D3EEB387DBE036ECA3E587E02BE8A0FFC3E3364C5BEF879AFBE35D3DF3C86B74A3E524E843EBC0786BD503F7D3EA26F3ABF8FA0BE3E6015F3BE650E033FAAEE89BE97FE973CFCBA403EE165223F438FBBBD3A2693BECC20483ECBC675BE402107BF3FE6CF3EB25D8F3E49319C3DDDCC963E412D8C3E3D7BDDBEF3FAE73E0D5E253F57A2CA3E51640CBFD3C11DBF277E063EC2F29DBE0AAE623DE120CABE1ABD09BFD0BF213DCDAACE3DC7CD58BE96203E3EEB82C3BECF642FBD516E2CBF42BFF2BDA008C53C216F08BEAC43C13ECFD90EBF6C922DBE198A843DF78A0EBEB78D80BE6AE324BF7B208CBEC3AFDB3E8D6BDA3C422007BE45F26BBE7A06EFBD50B282BEDF8A1D3E3BD92C3D3801313F85999FBE67C498BDB7656D3E77BA94BD55FA02BF9063F03E3279B0BE93A298BE1256713FABAEEEBDD36823BED4B8A6BE0E6EA0BE0256A63E39ED17BE97A3EA3DAC3223BECB020CBF652B03BE2F6B363FA4948DBEBBF1BE3E350461BE5BE7153F5F1338BDAFB89C3EE0EB47BE4756CE3EAF03BEBD3AE7D4BE27738F3E541FA6BE9B70BA3C237BB13E89C2933EBF7109BFD06976BEE196A9BEADB9ECBDE7DB06BF00FBD1BEBF9F5F3EFAA0AABD3B6F27BF7AE4513F6E424ABE33CC383F2849A2BE9DE2FA3D8AE447BEB29E943B3B437E3D0B883C3EC31A90BEA2F9D03ED30A0EBF665B393F5905163F0D34E13D05C7A03CFF6FC6BD1DA356BF9F0973BE1273E73BBD6B2EBB4AB071BE42CFEABECFA2E3BE873E92BE0EEB033F5ADC8ABC035587BD6AC09ABEF5BD0F3F98615D3E1F5E053FE73F153F424CDBBDEB4601BF3F6D5EBFDF60913E1BE325BE86C495BE7A6CB4BDD3DECC3E4BE3383F0FDC20BED65DC1BC35E4A03EF9E2873D6B1E09BFFC0FC1BE735A8BBD80AFD7BEEBB8783D073D003FC0D7433FDBA366BE5737373EF1998A3ED855A63D063D373ECC428FBE1131863E45B6CF3E5A50EEBE8D6EF73DDB9F9F3D2D2E9F3EA2BB6BBE101A83BE25785CBD0753F83EC9E6AF3C2F3258BD2ABB953EAF45833EB8F382BE1D4556BDB5EB893D8C050F3F7A9C3E3D2C5E3E3E77B8323F407E4ABEE39AD43EF89AEDBE485CEC3E0F96F33EE335173ED27A453ED36BAC3E901FE53DD302C33D08D2EA3D5C2D3D3B1C01ADBE87B010BFFF1AC7BDDDA0B7BE0547FC3E05CF533DA3A7733E601DFEBED55B7BBF743490BFD8A063BFEB1DB93E33120ABFE512BABE4D825C3EBEE74ABFF1EA133FEBBF0C3E055CE8BEB06C64BF2D3DF3BE7A04C93E4B7E7ABE62290BBEAA2734BEC0DBEC3E334C133E2B3F6DBEA65FA7BDF592E83EEB801C3F6E968BBEB6A59BBE509A5F3DBB45ADBE220989BEC0B77BBEBB775EBC98F969BF3D0D903D2BE83BBF4FE3AA3E42E404BFABF0C93D3FE65A3E07B710BFC154AE3E0F179BBDBA92A3BE1FDD283EC806DF3DF4E62DBF4B873FBF159528BE8D9BF3BDEC0D81BE235F4CBE7308253F7C568D3F8DD936BFC7175B3EBF134F3EAAC23F3EFA864EBF065F063F82041E3E27B33D3E2A4E6A3DE74C193E9A2C50BEAD2994BDFB13DB3ED761823E926DFC3EDFA2EFBEB6B32EBF873E61BE3FD3D13EBE2205BE0D9107BE8F41FD3E2CD41A3ED69C8A3F7646A2BE3B4B81BE33211F3FAF41933E1CCE223DD57E75BB830ABDBE338E383CBB3646BD0B33CDBCE23830BDF376C5BDDAE9063F00CB54BD4E4C323D5FC3223E1A7F9ABD551DD83E820351BE1BCDEA3D2E01003FC8D06B3CBAFFEB3CA3A481BE06DF16BDC86520BE585257BFF089E5BE639B7FBEED0CBD3E98CBF13DF727243DBBB8253FD745BEBEA0600D3F2A57CEBE8A180ABF850C77BFF8626ABEA80685BE6373053F7776F4BE4334583F6B75CA3E792A15BFE561A93E327C68BFB82BE4BD6EB9873E4F65E2BDE2999F3D738EA9BEA5D0BCBE3D1F11BEE51F57BE121D753FCD9402BF19AF40BE3B80F1BE7AB7853C67D99E3DDB211B3FF7400C3FEB9439BF4E96233EEC8C0BBE87C7AFBE8109893E0D2840BEB725EABEC29B79BE3743AFBE3C63423DAAB4923E6FF09CBE762786BE33B8883DEDE675BD4BD659BF3BA292BE62BF4DBFAECCACBEDF745CBED9CB8D3E4903213FBA37C1BEA871763E839962BF73DB84BF1A0EF93EC705CDBD57451BBEAE98003F50D347BE3BDBF23E3AE9663E13E126BFFBD2093EDD704B3FA654C83ECC4532BEF8F4143E0BB258BD994B4BBF885B313E77E062BE0254D0BEBB583E3E0B0A533EA654023E9FA079BE539707BF2CFE423F214A3EBE9C2CA0BE6B80463D9541FCBEF716423FD334B93EE30903BFACE4B53EE982A53C72FF1C3F70D6B9BD01120F3E89C721BD2316C73E9295C3BE06F80D3F8ADE7ABE63AF5F3E5A3C14BF258ADB3E03E2EC3D0FA31B3A6FB5B83E1BE3D13E5F8406BE0A3918BE7751F0BE63D71D3E7BA1783FC3EF02BE7BDFAE3EBE08AB3E37489B3EB4B51CBF90D0DE3E7FE9813D6ABB823D94E109BDA1A50F3D537E1C3F275414BFCB9FA43E96261E3E4617383E6B4104BF07BE4B3F059605BFA921083FAF2B07BE17A25FBEFB3D14BF0B647B3DA02BCE3D40C6123F50E0EFBD14CD093DED4A66BE410799BA30A1553ED6C6AE3E5391D43D8F1A99BD539E593EF1D1943EE06C7DBE9F86F93DC9D1033EFE6681BD93ADA43E7CEC9FBEE638A63E5D64E63EDFD6FB3DAE390C3FD6D083BD03078C3EF8194FBEE421BDBDEB0A583F7028EDBED77A963E42EF333F84B2BE3E4693353E1183A3BE0F68313EE83C55BF7BBB053F44C7463EDF1DC1BE14260A3FA8195C3EFFEAA6BEFBBC3A3EE1460F3F44BE8DBEEDC24EBE436FF03EBDC0DF3DF72D0A3FF121963E9806153D07B6393ED8A7C33E2B1A0B3E5F5405BF2C741ABE720CD73E796126BEC02359BD9B15173E3AA406BED3EF03BE6B4FC2BD03F321BF033B723FDE8C0F3FE7C403BFD00CC23E1F349BBEEF5CB93C322F93BD0307E5BD67773DBFB89D14BE6B7993BD1FBCA0BDE69A243E3BD0C93E971421BF1EE798BE7C569B3E8A68C7BDD19199BD5A42563FD6B033BEB40186BF50C6F0BD3F67123F4583D43E96029B3E3E6C2C3EE29A1CBEB07AA9BDF34C123EEF5A223F07995BBDEA5AE83D5FA6353ECBC6D2BDE14C9D3E2D69B8B973CAACBE489F73BEB63C1C3F2368373D383A993E07CF703E6E2AB7BE32EFBCBD27B80CBC7D8C673E5522263DC3BC0EBF3FBEB4BEFAFBD5BEF85202BFC08509BDD7F491BD4D4E3ABF72A7F2BEC28D483EC4971ABF6573E83E6086F73E67D5083EADFEC43E48317DBEE68EB0BD67B3CCBDE238D2BE7BCF6CBE1B3D08BFEE564C3E8E7547BD938932BDB5580EBFDA33DC3EE018D1BE67BC7ABE0CFA3ABD958FEB3E8B6D39BEC208F93E77DE333F1877A6BEC0968A3D472660BF831553BE6E0C07BEF158C4BE41039D3B16B5BDBC5E4C933DEB67D13CF22998BC281DDE3E2169453FD70D633E2A84B03C54882B3E171D7CBDB8E34CBD13852ABE2F522EBE5A3A403FFDEEE83D261B213F2FFB9B3E5829863E9A9A143F90F2CABEB57BD2BE3F1385BE5554A1BFD245BA3AC7D0E53E4AFE6ABF8BB3F5BE3BFFDBBE1C05B93CB774D03D83EC0BBF8DF7123E7D278E3FEBC9BFBFD63D87BE76791E3F27DF3A3E9789DF3D27D0F5BE49A8C8BEE13926BF93B5A9BEC8D15E3ED2F8EE3EDE8EB1BEC58340BEC89168BEBBA7E23D146087BE7A9E573DFF368B3FD54A653E986DDEBDEF8D80BD8DD5A5BE07A6FEBD62A4793E62030D3F6BB683BE4377B3BEBB27FB3E7790793D674FEBBE707F9BBEB4BD80BD6FFCF83E0748FDBE6453B53E4C5E85BE4861EBBC56499BBEF727C73E444F9D3ED8A7C7BEFB9A383E29B41B3F4452003E68177E3E8D0C133F8727773E7B642CBF530B583F01B0233E756038BF130B113FDEE8C23D9C2ABFBE0011E83E8C9807BFB8E1DDBE4312B8BCFF3307BEF3F4DABD22F9A43E7BBA22BCB94E8D3E3C4A8C3E3789EE3E67EBDEBB27E96CBDAF85CABED2D0A0BEC16A31BE788FD53D249D183F7E178DBEB3AA873E38FF44BE7B06B0BDEB0A133ED4F992BE1293D1BDD16313BD2A7900BFE7FF593E4027763E928DE53EB0E357BE08293FBEBE2493BE7245153F974BA73D15D6573F4F26E0BE3716A23E0B2A953FC7A2E6BD098E3E3FBFA8EE3E1EEF313F39A9083EE3D4A43DFBF909BE0F4B49BF8794243E129F263DF51A4F3EDB1D3CBFC45D0FBDF26C703E6B390FBE781A473F87A608BF10F65B3EC513443F33356A3F74A7A3BD8D7EBF3E67C4D7BE2C8081BE8ED1013C12F699BE72EB563D279D9ABF0F63373FFD6535BED8CC983EC7F3143F54378DBE7548C23D8FE2D2BD2F2B90BE8778733E0DFAD2BD734FFBBD2BF9B6BEEF69A23EA55F713E9F9F5ABE588CD83EF832543E23E244BE3778653E1AD1F53E07D8C5BE374275BE96071BBDDE5D2CBF97B94BBF3B452D3EA01DB23C2C06333EC2F57BBC568BB4BE0B3736BD745720BFDBF90DBF17B70E3E9FB828BB2B88A6BD24C9C3BEDED993BEAB77883E5DA662BE919F293E15C27B3FF5E22F3D04430D3FD519D33EB421C3BD400DC03DA84EE3BEBEEB173ECBB1793E32DA033E2BCD39BFB8D77A3F637C963E096C933E2371453F1B24D33EE784A93EDCDD8FBEAF62083E0FB1D8BE5F461F3FC74031BE474E1E3EEBD7E93E49C51EBFFCEB97BE230C71BE57A3DC3E392CB8BBE7554ABC6841AD3ECAB499BD0317223E93B53C3EF13F273E05B2943E9C87A7BC9FDC1DBFAFD750BDA9A4993E1FE00A3F8342D93EB42B863E574236BC8D12183FE3AB833E94DA033FABE6DABE804B50BCC03CD53E8948143F49838CBD3C0B29BE7707383EB7C71D3FCF3E3DBF8DBEEF3DB8E9F93DBF52D2BCD61205BFA324663EEDE0553E6E4732BEE0557ABE72FAE33DA287373F25BEBD3D14A63ABEBD29C0BEB292F73ED8229D3E137568BBD2188F3BA0665A3EADE47F3DA24EBF3DF3694F3F3E85123FB545CD3CE14A943FAB6EF63D47EC923C491F41BF50B80B3F4BF05D3CB7BF12BF1A083E3F62AA3DBE8943B53DF34A9FBE61730B3E4A207B3E35207DBE2068D4BD4320F4BEB0CDE7BDCDA347BE516F943E293C9D3E223F793ECDA1213FCE96AABEC700113C661AB4BE45CCB03EE35E823E9B67103F45FFBD3EB8CADF3E8B89133E8774CE3E644201BE672BA13E32BBD33E002359BF25EEEFBE960D46BE63BD01BF5DFD363E0663CBBC14ED18BFEFA119BF3B88A8BEF2D9FF3D18F1CDBEFDA4033F5B3922BD0AB2B5BDE20355BFDFD66A3D580F76BF1196B03E6B33CB3DA7633CBEA771EA3E80B358BF2688C23EB3CF8B3EAE933E3E7E432DBEBABC09BF",
      torch_tensor_64_torch.float32: "0x04000000641C01BDDDB417BEEBAC7F3E229AC2BD2FEB0D3FF61880BF1F70DB3E37A7A73E4ABD293F7AB500BF259ECE3E8FDBE0BEDBDC363FD2E38C3CE0A300BF430214BF61F344BDF7ABD9BE412A34BD174BA13DC4FD05BFD55D203F3212033FE3B5753E9F20743F5DECD53E45341DBFB6CB0F3F461B1BBF8FF784BEE5F588BE3EF5853EACCC1DBE4A1AEDBEF9DD2DBDABE581BE4014153EF91EB53D07B4A63E58FF8F3EBC7A0D3F25C516BF0D6BEBBDEB0532BF80BA5ABE0A7B4C3E483F553D072D4E3E45D9563E9FF6ECBD4AC1793EC920443E50E0D3BDEA46553D720DD53DA9A4023F099E463E8BC997BE5AEA16BFE7CDD53DCBEB40BE2A792E3F38A56CBE3ADF2ABE",
      torch_tensor_16_64_torch.float32: "0x04000000630EA3BE188C65BE9081CF3E826D58BFE2067FBD99D835BE5D8F55BE0AFA703EA50766BE19C609BE2C9E83BE2D36823AD752223E3E4A233F74CE9DBC6F3C713E519F303EDAF3F1BDF28012BE775BFFBDE10420BEB4F13B3FBF8119BFCC608FBE4B07A93DA7DE9C3EEB70EABE7BAF4FBEDF756B3EC6D7933E4D3F543F58BB723E6F698E3E706B873CFF1E373FCFA3D53E2050853C12F193BD091093BF17ABB63EBDB025BF07DC9B3E876C713DCB359E3ECD50D43E5DA8E63DDBC60B3FE8E251BE734085BD6032A1BE615CA3BD5FF8F03E3A5BEEBD8FB9B13E88FA0BBD079623BF804CBC3DC321163F9AA6653FB343473DE51C6CBECB21AB3E90E90D3F684BA93C0C6517BD37891B3F24BA963C7A196EBF87BE173FA083E2BE756BD23E7E61BEBD08F554BF1EF93E3FD8F35C3E3D5861BDEE4F453F62863E3F9DA992BED7365BBF964C233F4F40C33E81D78D3E4A81A3BE4924C33E16F1323EFAD9F4BDDF62123FCB7E2F3F73C38FBEF256EBBD74E72EBF48C1A2BE691200BF735E9D3ED69D813E054EF8BE943809BF84DDC0BEBB174A3D123BD13EDB3E1A3FBE25A4BE632205BFB87D36BEA735003F0F14623E4FB7FE3EBCB632BF6DF32EBEAB7F3FBF3FA73EBDFF1A703E3043EA3C3746C93E200398BC2B2AA0BD8C76CBBECD25DFBDCAC0BBBEA5B98C3EE8CE0EBD17AAE83D4385643EC79E493EBCA29FBDD7EBC7BE8D6FCC3EA40BA1BD3D18C8BE8646ADBE9B11C5BE5FC0CEBE3E25173D33181ABEFA47503F9F0005BF33C7063D6BFB09BD018136BE4F17B9BEEAB2693D47AD313E5A205C3EB511E2BDFDFBADBE4386B0BE00F3303F253BF6BEC36ACF3E08555E3D1109943E9B9F1E3E70A0673E7DC4803E5773F63E6349673EB7B9C83D4FB1EA3EC1DF213FAB593CBF6F3407BBF658903F75DE17BFDB808CBD1F219ABE9D4AC3BEBBB559BD5BA2AF3EB242E8BDBF92C93D9CB7113E054269BE277A553F2BD2E5BDAB171A3E4D2B733E177C13BEF8F14EBE4F80CE3E420C17BFFDE7FEBD01EBB53DA7151FBEF5450ABD98AD54BF7944C53DE809713E17E16ABD2BC881BE90E0263F3FE3843D237DB4BCFA42FB380C3D193E3794AD3EDA4EB23E70E3AABE8798BABD9265AD3DFFDA013CDAE2E13B58DED0BE0F2A54BF8BFA953E77F6F5BEC29DA63ED073B43EB8BDC0BD230B0B3D916D8A3EE73D00BF28912FBFCEF6AF3E2B0CC13E7764B03EAADDD63E2C91BBBE7C3689BD4279173E584C18BE072076BE98A076BE3749B73E8772C9BD6B71D4BAD61339BFF72F4CBFA08585BE2327C03E533A053FCA380CBE9CE699BE1FB462BD23EC4CBDC65088BE9FFE6EBEE5AAE7BE151C4CBEF5FF87BDD62E16BE9E04B7BED326B0BE8099C7BD5AB3AD3C236E24BF539C0ABFEBB2F9BEF0681DBF47970FBE439D20BF47D2A6BE7D4F2E3E238ADF3D9F058EBED408813E5F4E0C3E239F49BE647838BF1F7C25BD26CA933FD3B2703E3FB7A73E40981ABE8A8CB43DF05DED3E16158EBD4995933E7DA4D3BE68AFFF3E17470A3F3A6A9D3E1B1647BFA32CA23E3AB56F3E35B2C3BC1CD48EBEC773023E0F17813C77FB94BEE055163F624C00BDCB8B7FBFF008283F2ADFA03E0B8A29BFDF7A27BF788C97BD977E5B3E1BAF253EFF50213EE6601B3F7F3ADD3E9BD0213E3B5C5DBE9F7CBF3FCF11053E42860C3E249DBCBE1BFF1BBC6280543D9F5F483D9BDAA53EF25064BC3269A1BDAD78983EB5F15ABF8CD59EBE97F99FBE8F3D573D8F1DE3BECB906F3F1F2589BEC2E6CDBE3BF5383E13222D3E5827493EA3816FBE1F7A463E1D3AEC3E13EF753EBB17BDBEAB010EBF5F7B403E9573A33DB1DF823D3ED80F3D752CD2BE235685BEED0FFDBEA3E485BF33BBBABE4006FBBD60BE4FBEC31F3FBEA849EFBEA4B4093F375FDE3D53CAA83CEC4201BF63BDC9BE9B9D043EBD9F533E13D6FA3D1DD6CFBE97EC53BEF8497E3E61A084BEA2DDB13ECDE266BDAD23813D81AC0E3E35CAFBBCA7B85DBE803C16BE8B8032BFEF99F53EE874F73D35F15E3E9273CF3C015D28BE8F7F2C3F110088BE86FE22BE8216B43EFEAF903EA857A03E75ACABBE53CE813E4FDEEB3E118C19BE973E72BC48FAD8BD1D9E4C3E380E2E3C31FA90BD608FF83EDB92253D129864BEA52311BDF796ACBEB55B393B1F29DFBCE6BB4BBD1F8FDABE224DB8BEC6364A3DDBA00BBD2E3C09BFFABCC4BE58810DBFB949C5BD8DB5043F0393173EBEA027BFD4C6AD3D963585BE67A5423F65449A3EE2A9C53BF2A0B3BD73B7023EAD64EEBEAA7A65BF4A55D6BE253A243FB4458FBE0E271B3DC367863EB480443E6E3640BFCF2A92BD8706453EAC302CBF86B2483FD293813E83951A3E9F0CDCBD33C4893D3AF790BE6C29AFBE873A0ABF7B80A5BD2DD64B3EE6CE28BE39988F3ECAC9903FEF95F93D5D36283E83D1B2BE54CA39BEDB84323EA5D1D93E9EE0AC3D9DBA063FB273B3BE6701A93EE5E1853FC2DA61BDEE0C443EA7F865BF5A33EFBC8C388E3E4ABB0EBE888134BCFAF3893D67D759BDA863E93E6561023F70EEEFBC539B28BF970A9A3EBCFD293F1D10593E3E5813BE7268B6BE308B0D3EC005F93D6C3E8DBD62B3843ED29489BEB566D43E15D0CB3E52F8223E5FE536BEB3FC5ABEA513823E76C6893C40A7EE3E7C353DBF9CFD3ABB27A3883E33DDB33B804CD53EF1AB35BE82FE273E5BD9E43D5B641BBFB80D0FBFF765573FDB2CE33E1A799CBEC134B93E0198943E4A8ED93CF13140BC95957C3E223F51BD7730CFBE200035BE98A46E3EB4E08A3E1B35CC3E9FC034BEF93C003F599BC23E3A9BD53EE5035C3E0BC91BB9C2DA60BF4268003EE2CCA4BD451C493FABB59F3ED73DABBEAEA3AC3D15B59CBE5D6DEA3E40B9873E10CBB33E19FFA53D8835E8BEBB40C53EF28C3E3D8FAB1FBF304338BFCC3F1FBF9AD3A1BE9093BEBDA15885BF935706BE2556FEBC49F52BBFF283463E88EF98BD2EF2943F95D07ABF4BB8C2BDDF990DBF1D9872BEA214153E1886F3BEE038E03E4240FBBEDDDE4ABD27FF483EF588353DDF01A63D6E91A0BE1495293F294580BE0FB6AE3E726D0BBEBBB4863E3814EE3E04D5813DF46413BDDB7A4E3E1B9C10BF32D84DBE7F8CD3BE3D35533E57A482BE565085BB91D318BE62C51ABE2A14B53D0211E93EDF1794BE6DAAC3BECA97023E4D15483EB1E8893E2840793E39AF9EBED4EC3BBF12DA09BDBDF67F3ECE83CC3ED31614BD8FDC06BF2D83993EC70BF4B9F7AD4C3DC39FEABE6AE1F73DCF108EBE91610F3F7026D0BE5455993E0EB1103E83BD57BD70DE27BF5D8F7ABF9709C63E2513473E827208BF5285D13EEA598A3E15C178BD8A7C4E3EFF7D593E3088DCBE1710A9BD2154253FAFCD9BBE3EE1CABD67B0B13EFB82013E7123173FFAAF5F3F03E3CEBECBE5A5BEC01953BE85194EBFE5F5EE3ED8EC74BF58E4D13D73C6EFBE373BDCBE834D0DBE7AA805BD00D5EBBE424B3CBF48E264BF054E95BE92F054BF9D19E93E979EF23E2A09C6BDCACA61BF8EF4993D5AE6F9BE6C6A0BBF38E51ABDEDD6ED3D2F5CC3BE798D163FBEE525BF8531F6BC170A023EE246963D538181BD08EA98BD601DD7BCAFADFB3E808601BE7BB2A43D1B96B23E97C8DBBECA90573E0A98253F5FF91A3FBA3BFF3E2080033FEB50833E2A5BD7BE4A00CF3E2E9DBDBE1F0BB8BD3BD0143FE9EEA3BD57CCF1BE6EE1373EE7AE0DBF6ECE883E3D63ED3E7D1163BEE304AD3DA36E14BF8FAD8ABE83719FBFB80D98BFB797B2BE9C3EBABE1D9DF3BE50A86CBCD235313E8B3788BE0122363F90CC853D9589F83E82479D3E739D1D3FEF52073F93758C3E16CE0B3EB9513F3E8F9D97BD9A14E4386B7C133EE3C1B0BEE8A9B2BE2701303E53FCFA3C7041223FE795B2BD007BE93EC8EB823D415A933EE7DC0C3D4E1429BE24E498BE0FC7ED3D82A2DABEBF8F10BF2EE0C53E0F3784BE8FC708BF2F0C883E265612BF3039413E20F5E1BD6D6F32BFCD0620BE98398EBEAD5C25BED93C4B3E4B771EBD5E8C04BF27DB283D533192BE4D5C6A3F7FEF49BD02B668BEBF6C6B3E825A533DFD2F253EAA9F283ED2B681BE98709F3EE322423E22E9ABBCA01A2F3F7880903EB742043FA767E6BE4C42A3BEA7B4053F9B94EFBDD87F58BFF3C7C63ECACE763EFB54A4BD88967CBE4FB38F3E679728BFD98708BFFA05083E504A0FBFCF76C8BE13B85EBFF9C7243E705284BE7B9BC6BEA2045B3E07AF16BF3E87243F82EB57BEFC4A2A3F8E0224BEB8465D3DA5E4ED3D43ADF8BDE2BD90BFE56D8DBFDFBB3FBDB32A823EFFC2BA3C288FB63BBF71ECBE030E4BBFF306993EF8B8A8BDFDDF18BD13E9F0BDA6C6CBBEC8E5CD3E4B527EBE6085153FECCBC03E3224613D7338533DBA13EB3D699DA53C3C090CBE5AA32ABEEF7945BDC51663BE80357BBE32B74D3DD20E02BF732BBFBE821873BEDF2BA73E8838A73E4834ABBD79B1AA3E0BC3D23E60F1D63E0B6376BCF7D103BFF8DA563E2D83A93ECE498DBE3BCB5A3E937575BD10B666BD182ABF3C6A8B9E3E4BD24B3E9BF0963E1AA9FABE77A4913ECB092C3EEC1B493E8C24B7BE0D33D1BDE99F9D3C18C8C93EF3615DBEEDE9FBBCD7720F3F20D1D3BEFAA0D8BD02C7EA3E1FED453E3881A13EE7AFDEBECA024F3FD579D03E77979CBC5B6335BFBAE4C33D6519DCBE6F5413BF0A7F8ABE3BB1023F2B87BF3CDF1B76BE4F372FBFB734BABE30A92A3D330952BEE71597BEFAAA2DBF9EA247BF943AA03E57C28F3D3BE4543DD3B6083E597FBEBEAA19613F137E0ABC4BD2DABE72E948BFF413C4BE95876BBE72B497BE1FF431BF5CE3A0BE3D210F3DB060D0BE08D6843E466387BD4D02A13E9B7FC4BE1A7F8B3DD0595D3CD500AC3ED0BAC33DA2DCB63D13D4763F01588EBED1289F3DC35B06BF1DE844BEF3A44CBD627CBB3E343B00BF07FBF33EB218D23E194382BDEF657FBD5504FBBE887788BDFB08CB3E8B81D33E5352233FB32BB1BE63C420BF2682123E6646AABD8959083FD69F233D4DD3C13ED848013EBB9FE73EB93D3F3EF10E98BEC383CDBEB24D463E5B4B0FBE5897973EBB9324BF87CE7ABE778C07BE83DEB23E77DFD13B027E933E610A843EF71D6DBE5A5D7BBF4402A63EE051F8BEDB3FA63D075298BEDB3C15BEACD8A23EF3E7743E829769BF7B8A333D42F7673EDF78B0BE54B2AFBE3A63BABE235558BDAD56983D18855E3C1711F4BE75F2EEBD20B5FA3E31D8803F08C0993D3205EEBE022B013C9F9FA23D70DC4D3F676730BC65A936BE9FD02C3FF25A0B3FA4EE3F3D13BE71BF77B236BFF7CF933E20BEA6BE7736DABE08DBDBBE3B73863D13E6EC3D92D2CB3EE5B0F83E5366023F35299FBD3BFF473EA35AD4BEBED53ABFDB8A383F2AD6C7BECEDB853E71C0A7BE87C8C6BC6E003B3D0852753DAFC50ABF506965BEFB2DD83E883178BC9F15A2BD059A87BCE7171ABFCCDA13BFEFD83E3EA9E408BED47F09BF4F91AD3D426CD63E4A876B3EB24C633F70073B3F3808DEBCF7A1753ECE8EC03E75467DBE1A1E243F96BFA2BECD0897BD573FF03CF51DA53EC186BBBE46DB2EBFE665873D4C2D973BA5CAB0BE2DA13ABE1B97DDBDD281693EFF1FB53EE45C1BBFF2A9423D1229C0BE610AB43CC0EFE7BE82C1D53E69F4A3BEE813933E052FAB3E7F26F53E23A837BF858EAA3D9EF812BFF829D5BE2FE44ABE2FBB03BF93D1573FAC9125BFC2AA993D1B002F3DAD90B7BE9BBB6FBFEBB2B2BE4B86953E3094E93C0F9191BE72E0DB3EF559FBBD60050FBE402B3C3EA15983BDBDA0953EAE59AC3EA79738BDE97EA03E",
      torch_tensor_16_torch.float32_4: "0x04000000B9F6363F43AA873E961C8FBEB6730BBF3D5D06BEB1EE86BE7EECB1BC63F8A53BFBF2D33C58B530BF2120C2BDC30D7FBB7FB292BDD901283FE3E9FA3C10C6083C",
      torch_tensor_16_torch.float32_3: "0x04000000595316BDEF09483E518A0B3E6A6378BFD813DEBE927F12BE172D7A3FA3200A3E8D8F283F249D03BF35113DBFD834DEBE5A7CB13D26E0C83DE8A885BE5631C1BE",
      torch_tensor_16_torch.float32_2: "0x040000007FE686BEFFB84EBF6E09C93EC97424BE01EB3C3E6631423F2E0E353FF4FD26BE8BF03ABF7F07133EBCF1A4BE6F4B10BF439557BEAD60643EF7276ABDB752C5BE",
      torch_tensor_16_16_torch.float32: "0x04000000CC1225BE97C6B7BE209A7EBE6DDB4CBEF297B9BEC0A6083F3C9D01BE2D536B3E2D73DC3B61760BBF83A5B23EBC37A1BD83CE27BD31AD81BE4330F9BED2CE833FEBC2CD3D7F869B3D772905BEFB8960BD752FEABDFF9BC5BEC4921D3FC9632BBFBD0CBA3D8EA53B3D6E81A6BE494F03BFF30B873F13FB53BE87B0253D1B4BD9BCA542F83E47EAE73EF423933E600FE5BEECE1973E972725BFFD8AE03D3D598CBE29C78D3E7EA50F3E105C9BBE9373E13E8A89723E8BEFFBBE5888D63DD4F537BD043220BFEBD1BCBEB90126BFB57FBEBE4725393ECFE5C83EA4B817BEF0A5BABE9E0C44BE7E0320BE37E237BEA0CBCABE7923C73CEA2FBEBE00893ABFFC8D18BE35BAB33E1BCD263E0A43B6BE9B3C773E2F46D93E0EE691BECA0977BDD0D9E0BD879ECEBE92159F3D026AF8BD0539C6BEC397B73E3BC3D23C2F0901BF34C1B3BE53F2E9BD72591D3F58886A3E4089483F5F97F0BEBA84F13EB46E103E4F648C3EAA61FFBEAF35CABD023A20BC7FA2D93EE39DB9BD947F133F2BED07BF3602ACBE90833CBEB7F145BD382B743EA5BACE3E028F083EEA20C83EA97FAF3DF1FB143E703D08BE63D3E5BE276E3CBFB3F6223F079F203E8AED263FCB44CEBE3315793DA8B7D6BBF214BEBEFC851D3F97036E3E01E480BEFA9F4D3E2B6D663FE7D7DDBE20A5EF3E118920BDFE99273E57A5F93EF7322A3E8B58FC3E98A7F0BE54FD9ABE3A804C3FC33ACA3EE7395CBE322CCF3EFFFEDDBD8304863E7069C63B524F4BBF97917BBE8BE1483CA357BB3E1B05C73E5E49B63E02A279BE682961BD5E424A3E31651ABFFBED113FB3D12FBF334B23BE4C213EBE96E246BD3B86673E43B798BE1E2A433E30A6D03DD0645CBD9815B3BD83880D3FAB89A1BD37CFC1BD3DB0353E484F8E3E79670C3EF9A3BBBD1790C2BD98CA44BE53B18B3EC3BCC23D42C9FCBEA757B6BD5FF749BB508D473EBA4A893E8976B4BD9203503E784D2FBFFB65A03EE0ECECBC2BDEE33DB22E24BEA4290B3F8FA8B73DB737563FD35C113E29D50F3E2019263E87B32F3EC1742C3E95CF2E3E8BFF52BFE21F203E6B2AB43ED24C71BE7FCCF0BDD8590EBF51F01EBFC752243F36D72ABE38F7DCBC3D4020BF2B7BE8BEB3302F3E746FBABBA82607BF4C698ABFCAD525BFC8F7C2BE34CBA2BE5747943DC7D70ABFCF4937BDFF9F22BC8884043FFE3999BECA5EA5BDB9E6113FBEB2223E6273A3BED3090E3FFACDA9BDA0A6CFBD38E3F7BDBB0890BE62C06C3EF1F604BF8831F43E8F95243F034213BF995E973EA449BDBE98856CBFE254023FB5A2603E623EB9BEF9CE1DBCAE1C81BEE8277A3E9A0184BE4B142E3F92911EBF5787DE3C73FD07BF9BC327BE9F65D4BEF93D80BEE7B1BABD67CA383EB5B2233E6380A1BE52653DBE4DE6DFBE541B8D3E80AA3A3F9DC8EFBE87EF803C822263BE8800F73D",
      torch_tensor_48_torch.float32: "0x04000000836DA93E837885BE4F8383BF0408073FDB27A63E9C2339BF48CA6F3CA9F181BEF7CD493F104EEABD58B8A7BE0AF17D3E83EA12BD104C0E3BACC90B3EB44F9CBCB72C96BE33EF8D3E70C115BF3595BFBEA2E2CE3E584D12BFB84C7B3E2F8C223DE11A163E731BFF3E9FB51CBE22C131BD8BC48E3EF2E3DBBEB9C710BDF31ACABE571C3B3D4FCE41BFF5CEBA3DF87399BEF1590C3FE240A7BCB4B0883FD53C4DBED1C1913EEB9829BFEBC85B3E6E9CAABCA7CAA7BE3DA15ABF4139863E55D0663F",
      torch_tensor_16_48_torch.float32: "0x04000000186262BE924C7FBED62518BD552F5C3E534210BF17E1C23E10B3B5BEF0CE963B1E7887BE3A1D2EBE0B310A3FA4C902BD77AB4C3FF8A663BE09E4AA3D370365BFEBFC2CBF1811CE3C58AC30BEF96409BD7E90A83EF727543F5611203E2F4D9C3EA3CCC8BE1F9954BEE1312DBE3BF5D23C13FF383F006DCFBEAF07A03E41E2043DD047983E5FC6DDBE0862BEBE115A1C3FDEB6923DC86ADA3DDF5E8DBD8806E53DC29C243EB22FA6BEF3BEF63E0105943D83E3873E3914A73E0B5BA13E2A71933EDB6AD2BE383AC63E7BC517BE85F0DA3E6CFAA43E7E1C46BD486466BE1556A63E04972ABDCDCCEC3ED0C8CDBD8A57E6BD771545BE134D973E1C7EA7BE025D673D1D5C62BFADB3BFBC73A964BD7A72193D5491C03D2B72F43B1DB8993C6798E4BEC740323E8A4ECF3AC086F53D733BFE3D2813583D519B04BFE6E2C33E0FD2A93E332B25BF8BF4C6BE3108BD3EF0C076BE5283F0BDC9F6133EEF6C97BE076839BF72960ABE0A3DCB3A7358EE3DAB2389BC38B9CE3DE9F3233F53B8863E3DD2F5BD17DC18BE17D69FBEA7EF45BFBD4BE23EC99483BF6C69873EBF889DBD6061963E7D20103E1BC1DABE1F448E3D9F5D9FBEA416C9BE6819183F70D6303E99602F3E3A41E73DC8A6273F333598BE3923C1BC0104A03DA59B833E1B5EFEBD08881BBECE67B93E7AFAC6BD2C30BD3E9ACBAA3D7A5D023EDD2C0CBF435F8D3DFB78D7BDAAB50C3F93BEB23EA3D9973E7728FA3E05BDFEBEF032E13E720FF43B7C02C43E7EEFABBD125BE83EE2C92D3F5B55413C0F7EC4BD3698B93DADFD463E0887C5BD1F9FCEBE582E2E3F261BB33EE5FF103E8769A13E32BB263EB7D86D3EA444CABECD93F53EF36747BDB980CC3EABDE8F3DB7864CBC5F02983D90A0F0BDB261E4BE2E2F08BD44102BBFA8D72FBE8F7A75BEC31DB8BD607323BEFAD0A9BE10637CBC03F2ECBDFAFB273F8ED4ADBECFA56D3E34F42EBECAFA603C1D94E0BEDF67513D157A183E72D2C1BEFB20573E48F976BCF1B49E3DA8C0B1BE5A5457BEB3F68D3EDB8C37BEE9E6B2BE4DBD0FBE22BF84BE38D9693C4828E73D63DDF03D08D04A3F6B66F9BE0EE442BEF4FB9DBE50D7CC3EC5C713BDCF66043F0B7F9FBE91EB33BE73209B3EE9D1A0BE678F203D3AAF763EBF4D75BE0710383FA3D62A3F6CF9873FA75F953CC222DFBEBBDB113E92935B3E39713CBF621ED4BEEBCE0E3E53F6993D2DC7753D87BA553EDF39023FE530C83E6148A63E186D833E5F82C53E04F18DBE0510613FFAFD6EBEF79FC03A6D47E43CB64BC93E456685BFACC2AC3D5E89283D534A69BEB7A3FF3C2D29233FE923A13E3A4541BEFD8C62BDC32802BF037F9CBDDFCC513E4BE0FEBE40EF683C07F662BFF2F895BE33D4F6BC53A0C93E6B7016BF9B1B8C3ED8D8473D20E87EBE47E2E43DB079583C984B41BFE8F1CC3EC54EDB3E67F4E23EFA4E29BF8CA598BE6DE1813D18F6ECBE2C1994BE0AD9CEBE4B70893E770FF0BE8D634FBC3A377DBFEFD0CCBE6D189DBEB5C6CDBD8CACC13DFB400F3E0F7F45BE7B9F5DBD6BA80DBDFA1F823EA82EB73E027762BE022CF03C8470B93D9D42FBBEDF78C93E132E233E9B04813F6BB57DBE832F553E0D0C6FBD07418CBD5321A7BD31E5163F31DDB23E416F1ABF94F5293FED26913D0F2B4ABAAC59383EECAC353E01370FBFEB69563E70DB6E3F58FACABDCCB0AABB494809BF419D123F03057FBC2B8617BDD36DC6BEE3570EBF150716BF5B5C1ABE16B30C3FED8936BF64FF1A3ED474313EB8256A3C8F4AD9BE33FA573CB555CEBE281B4FBF0D30E83ED0B2543D6866643EB365AD3E37A243BE21808CBE8D2C933D3F7AA5BE5E4C4ABE34E528BF9883EF3E340E03BF078B18BF3724883E74D1A0BEDE3A0B3F730A20BE5B8F9A3E9B20173DE7B9CEBEC8BCECBEE4C09D3E2EB70E3FC418113E4098E4BE9B03FCBECB40013F5AF8B83EFB0A2A3DEFD05ABEB279D43E97131A3FB83ED43E76CA0A3E2FC5D53C933F36BFA79DF83E7AC2093ED98A823D8B4FE8BED501513EF3A89C3DA4093FBE83FC943E6B2714BDA555F93DC861D23E0807993DE355933E1F5C71BD9BEA053FA0C5773FA4BC823E6CD90DBFF79A63BEEEB8003E1435C33E5D234CBF958526BFF580503EDDA768BB571F0F3F3D253EBF6BF2A03EC998AC3E87D7C3BC8340063E23E2973EC67532BF13CC03BEE4E01A3F0553C9BEE345BB3E3DC7713E5B18333FB5DC97BD1226F63D10EA103F8DA6093EE07F5DBD50A20A3C5BE2B03EE2E6DDBCF5A17EBE9AA8C03D37D6843EC3503B3E2462203D2F4EF73EB3DBA03E29333CBF37E2F5BD74252FBFC46E833E0FE09BBDB5F8FF395BA6E93E2F2FD9BEDFF8CCBEA9EB41BED03BC53E16C109BEAD7292BD5D4BCCBE5B8E3ABF5B2214BF2FF589BE6B27553E47BEE4BD14AC84BBEDE502BE395AA3BC0D20C7BE42D0D93EB35E3BBFFE28173F5FACD6BE039637BE9F749C3EE30288BE238769BE1880D3BE8F20C83E4496C43E537499BEA71A18BFA78257BE178038BF514E06BF3FAF553F1A11593E0A2D6BBF62C2693ED7D40CBF761834BF8F1F9D3C38EDD3BEE7493BBE12EC923E03CC813EB0DA213FB67A053F9E24B6BE7F5E32BE21E3083FE3A4A1BD66530FBFE010FFBE6DB67FBDB733493E6324C9BA3A7472BE8B4BFCBCD2B847BD3DC1CA3EC04DF93E7FB8CF3EBF79653F3A2A55BF9D86A33E1363F73E26120FBF753BF3BEE1BC46BF554B2BBF2BB50C3DD81C13BE40B77FBF08EF633E17B2443FE23769BE8D0B2C3E36BA3DBFC849D8BED7BA003F73537FBEE8B08CBD229E6E3E3F12C6BC323E33BEB61B28BF9277EDBDFA99ED3D53CD2D3F3591D03D65AA1EBE6D61713EA672C2BD47A092BE29AE123C973292BE070CB2BE43327D3E1A0E323FB80CD9BE376193BEA81003BE6997103F0C090EBF0B43813D6BA3DBBDA88A173D18A5C0BE2DC0BA3E38AD413EC824FEBD1FA1123FB7150F3E0519FFBC82766BBD3F58D3BD60CFDB3ED46AA83E8A364D3E90CC3EBE9DE926BFE23768BDA1728FBED9D7B7BEFEF3063F5794E33E3D2DF63DA4CD89BFA673CBBE37166ABEEB2B423E378F9C3EC29AEF3E0E872B3D78B5713E4C7EAABE83710CBF1739D63EE1D1863EDA04423FEFDB5CBE361F383E302F9DBEC424153F7F2C8DBC636F0D3DF3CE983E3BF0D5BE886CF1BD7093E43EE2C5E8BD8DC2283EADCDD33DD4D3333E1883533E7FBE4C3F9D215CBD3D1EFE3E8DDAEDBDEA79FDBE86F08ABD9A5387BDE61C2D3F67058E3DCFCE963ECCBC4C3F4CD3033F3DD1C33EE7004ABF9BFD46BDEE71A8BE1CB5BBBE925AA73E75EC053FA34CD7BE3BD584BC0F3C63BE01300B3E7B418EBD64011BBF944C90BE59EC47BFEB3C8FBE3F21A5BEF505283FC0AF63BD8594323FEB615EBE07B4A5BE7B21B73E67F530BF2360EABE4B22233E9ACEADBD7F35CFBE3B6E413E90EFE3BE07ED3A3EBBEE943EFBF7D5BDE864A23B2FE083BED2093ABE52840BBE957A3E3E8FF7AF3E4078F43C9B2676BDB32C653F7B0676BD577CEDBE84F4B1BE8337D93E559956BC466600BC934565BEE8E24A3EA755C2BD5076B8BE9B02153EA7D022BF4AB8DA3EF715AD3E351FC53D74CE0B3F233F78BE76DAAABEADEBCF3E5781093FA736FDBE8F3FBC3E388267BEE7A093BEC366803C0AA5D23D2F57F33EAB49EB3E56FD01BF742439BE9789263F231F543DB9D2963C6FA2F13E71B0123FB21ED03E7C6487BED791093EEBD0673E87FD53BE7D9A643F9AF97BBED743F1BC0A9FD5BD2CE347BF1B3BF93DB7CBB83EC9B946BE1412A03E70F935BF578CE0BD4816D3BEC1A1943D5D70473F9760CE3E430425BD03767C3D73EA45BEAF59203FFBEDBEBE5F8A003E9FDC33BEBFB228BEB74DA8BED88B2CBF7F2FB1BBE3F4543E97B18FBDB50F50BE91D4A63C0818C93EC0A6DE3E2316343F0AE3F83C5B3E45BEE33A0C3DA34B5C3E8DE02BBE37E533BFEBAA073FC2C6DABD0CFC8BBE13F8773EF35C863C13FB9ABEDB90983E9A5450BEA09473BE6DB9EEBE8398AE3EC21A033F43A7A6BC77D3D1BEFC1C873DAB5A21BED8026DBE67735DBDD3CE0A3F1092DA3E7A19FCBDCDAB4F3E835BA5BE87CA29BFE2ED6FBE1FB538BEF8CB04BEC8EAF03DF802203F701CCEBD5B5C7E3DA087F2BE1817E6BDEFF122BF2AD7B83CF02BE1BE0A267E3EDDE65ABD183CD3BD5076DABE1B8A9BBEADA85F3EE27EAABE733B8ABEFFAA393F3AF3E03E1FA15A3D6A78D63E1FF8733E90FEAB3EBBAFFD3D2A95ACBE4A8B073F7DB09ABEA54BEF3E1DC95EBE96EF453D61CB1E3EC565493FCABD15BF0A9EDE3DA01EECBE88DC543EF3CA483F29950CBF3B2A003F",
      torch_tensor_16_torch.float32_1: "0x04000000BD19F7BE7F762E3F6DBC033E9337C3BE74FB283E4B6D4B3E1DD5763FF0A7B7BEFFCA463D8EFAA1BD8B5AD03E1A7666BF7BB0C0BE9B68013F4B743E3E308F10BF",
      torch_tensor_16_torch.float32: "0x0400000087FE1ABFF3EFF0BE888394BEF5B59B3ECAFBEABDCE3C0D3FA1412C3F0AE6CF3E11DFA9BE1F373DBFE1769F3C23F082BE888E67BDC261F23CFAF2D13E9C0F413C"
    }
  }
#-}
