// A small table, so that the tests of selection do not change when the built-in one is refitted.
module attributes {softmax.tuning = {
  version = 1,
  sm_90 = {
    reduced_16 = [],
    reduced_32 = [
      #softmax.schedule<vector = 4, vectors = 2, threads = 32, rows = 4, keep = exponentials, elastic = true>,
      #softmax.schedule<access = ragged, vector = 4, vectors = 2, threads = 128, blocks = 8, keep = exponentials, elastic = true, max_rows = 4>,
      #softmax.schedule<access = ragged, vector = 4, vectors = 8, threads = 256, blocks = 16, keep = exponentials, registers = 64, elastic = true>,
      #softmax.schedule<access = ragged, vector = 4, vectors = 4, threads = 512, blocks = 64, exchange = workspace, keep = nothing, elastic = true>,
      #softmax.schedule<vector = 1, vectors = 8, threads = 256, keep = nothing, elastic = true>
    ],
    row_16 = [],
    row_32 = [
      #softmax.schedule<lanes = row, vector = 4, vectors = 8, threads = 32, rows = 16, blocks = 8, keep = input, elastic = true>
    ]
  }
}} {}
