// RUN: softmax-opt %s --split-input-file --verify-diagnostics

// expected-error @+1 {{illegal schedule: vectors must be in [1, 256], but is 0}}
func.func private @s1_range() attributes {s = #softmax.schedule<vector = 4, vectors = 0, threads = 32, keep = input>}

// -----

// expected-error @+1 {{illegal schedule: vector must be a power of two, but is 3}}
func.func private @s2_vector() attributes {s = #softmax.schedule<vector = 3, vectors = 1, threads = 32, keep = input>}

// -----

// expected-error @+1 {{illegal schedule: a block must be whole warps and at most 1024 threads, but threads * rows is 24}}
func.func private @s3_part_of_a_warp() attributes {s = #softmax.schedule<vector = 4, vectors = 1, threads = 8, rows = 3, keep = input>}

// -----

// expected-error @+1 {{illegal schedule: a block must be whole warps and at most 1024 threads, but threads * rows is 2048}}
func.func private @s3_block_too_large() attributes {s = #softmax.schedule<vector = 4, vectors = 1, threads = 1024, rows = 2, keep = input>}

// -----

// expected-error @+1 {{illegal schedule: threads must divide the warp size of 32 or be a multiple of it, but is 24}}
func.func private @s4_rows_straddle_warps() attributes {s = #softmax.schedule<vector = 4, vectors = 1, threads = 24, rows = 4, keep = input>}

// -----

// expected-error @+1 {{illegal schedule: rows must divide the warp size}}
func.func private @s4_across_rows() attributes {s = #softmax.schedule<lanes = row, vector = 4, vectors = 1, threads = 4, rows = 24, keep = input>}

// -----

// expected-error @+1 {{illegal schedule: a cluster holds at most 16 blocks, but blocks is 17}}
func.func private @s5_cluster() attributes {s = #softmax.schedule<vector = 4, vectors = 1, threads = 32, blocks = 17, keep = input>}

// -----

// expected-error @+1 {{illegal schedule: a thread merges at most 16 blocks}}
func.func private @s5_workspace() attributes {s = #softmax.schedule<vector = 4, vectors = 1, threads = 32, blocks = 513, exchange = workspace, keep = input>}

// -----

// expected-error @+1 {{illegal schedule: access = ragged needs lanes = reduced and vector > 1}}
func.func private @s6_ragged_across_rows() attributes {s = #softmax.schedule<lanes = row, access = ragged, vector = 4, vectors = 1, threads = 32, keep = input>}

// -----

// expected-error @+1 {{illegal schedule: batch > 1 needs rows that stay on chip in one block}}
func.func private @s7_streamed_batch() attributes {s = #softmax.schedule<vector = 4, vectors = 1, threads = 32, batch = 2, keep = nothing>}

// -----

// expected-error @+1 {{illegal schedule: access = staged needs rows * batch to be a multiple of vector = 4, but it is 2}}
func.func private @s8_staged_group() attributes {s = #softmax.schedule<access = staged, vector = 4, vectors = 1, threads = 32, rows = 2, keep = input>}

// -----

func.func @s9_access_too_wide(%x: tensor<4x8xf32>, %o: tensor<4x8xf32>) {
  // expected-error @+1 {{illegal schedule: an access is at most 16 bytes, but vector = 8 of 4-byte elements takes 32}}
  %y = softmax.rows axis 1 schedule #softmax.schedule<vector = 8, vectors = 1, threads = 32, keep = input> ins(%x : tensor<4x8xf32>) outs(%o : tensor<4x8xf32>) {
  ^bb0(%s: f32):
    %m, %l = softmax.online_sum %s : f32
    softmax.yield %l : f32
  }
  return
}

// -----

func.func @s10_part_of_a_vector(%x: tensor<4x10xf32>, %o: tensor<4x10xf32>) {
  // expected-error @+1 {{illegal schedule: access = aligned needs whole vectors, but vector = 4 does not divide the 10 elements}}
  %y = softmax.rows axis 1 schedule #softmax.schedule<vector = 4, vectors = 1, threads = 32, keep = input> ins(%x : tensor<4x10xf32>) outs(%o : tensor<4x10xf32>) {
  ^bb0(%s: f32):
    %m, %l = softmax.online_sum %s : f32
    softmax.yield %l : f32
  }
  return
}

// -----

func.func @s11_row_too_long(%x: tensor<4x132xf32>, %o: tensor<4x132xf32>) {
  // expected-error @+1 {{illegal schedule: it holds rows of at most 128 elements on chip, but they have 132}}
  %y = softmax.rows axis 1 schedule #softmax.schedule<vector = 4, vectors = 1, threads = 32, keep = input> ins(%x : tensor<4x132xf32>) outs(%o : tensor<4x132xf32>) {
  ^bb0(%s: f32):
    %m, %l = softmax.online_sum %s : f32
    softmax.yield %l : f32
  }
  return
}

// -----

func.func @s12_registers(%x: tensor<?x?xf32>, %o: tensor<?x?xf32>) {
  // expected-error @+1 {{illegal schedule: each of a block's 1024 threads has at most 64 registers, but needs 80}}
  %y = softmax.rows axis 1 schedule #softmax.schedule<vector = 4, vectors = 16, threads = 1024, keep = input> ins(%x : tensor<?x?xf32>) outs(%o : tensor<?x?xf32>) {
  ^bb0(%s: f32):
    %m, %l = softmax.online_sum %s : f32
    softmax.yield %l : f32
  }
  return
}

// -----

func.func @s12_own_limit(%x: tensor<?x?xf32>, %o: tensor<?x?xf32>) {
  // expected-error @+1 {{illegal schedule: each of a block's 32 threads has at most 72 registers, but needs 80}}
  %y = softmax.rows axis 1 schedule #softmax.schedule<vector = 4, vectors = 16, threads = 32, keep = input, registers = 72> ins(%x : tensor<?x?xf32>) outs(%o : tensor<?x?xf32>) {
  ^bb0(%s: f32):
    %m, %l = softmax.online_sum %s : f32
    softmax.yield %l : f32
  }
  return
}

// -----

func.func @s13_shared_memory(%x: tensor<?x?xf32>, %o: tensor<?x?xf32>) {
  // expected-error @+1 {{illegal schedule: a block has 49152 bytes of shared memory, but it needs 65536}}
  %y = softmax.rows axis 1 schedule #softmax.schedule<access = staged, vector = 4, vectors = 64, threads = 32, rows = 4, keep = input> ins(%x : tensor<?x?xf32>) outs(%o : tensor<?x?xf32>) {
  ^bb0(%s: f32):
    %m, %l = softmax.online_sum %s : f32
    softmax.yield %l : f32
  }
  return
}

// -----

func.func @s14_workspace(%x: tensor<?x?xf32>, %o: tensor<?x?xf32>) {
  // expected-error @+1 {{illegal schedule: blocks meet in at most 1000000 bytes of workspace, but these need 2097152}}
  %y = softmax.rows axis 1 schedule #softmax.schedule<lanes = row, vector = 4, vectors = 1, threads = 256, rows = 4, blocks = 4096, exchange = workspace, keep = input, max_rows = 1> ins(%x : tensor<?x?xf32>) outs(%o : tensor<?x?xf32>) {
  ^bb0(%s: f32):
    %m, %l = softmax.online_sum %s : f32
    softmax.yield %l : f32
  }
  return
}
