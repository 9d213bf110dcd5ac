// Written by benchmarks/tune.py on one NVIDIA H100 80GB HBM3. See docs/schedules.md.
// Entries marked "adjusted" follow timings on that card between the sweep's points.
module attributes {softmax.tuning = {
  version = 1,
  sm_90 = {
    reduced_16 = [
      // Short aligned rows.
      #softmax.schedule<vector = 8, vectors = 1, threads = 32, rows = 4, batch = 4, keep = exponentials, elastic = true, max_width = 19>,
      #softmax.schedule<vector = 8, vectors = 2, threads = 32, rows = 4, batch = 2, keep = exponentials, elastic = true, max_width = 71>, // adjusted
      #softmax.schedule<vector = 8, vectors = 2, threads = 32, rows = 4, keep = exponentials, elastic = true, max_width = 443>, // adjusted
      #softmax.schedule<vector = 8, vectors = 2, threads = 512, keep = exponentials, elastic = true, max_width = 4096>,
      // Short ragged rows.
      #softmax.schedule<access = staged, vector = 8, vectors = 3, threads = 32, rows = 4, batch = 8, keep = exponentials, elastic = true, max_width = 3>,
      #softmax.schedule<access = staged, vector = 8, vectors = 5, threads = 32, rows = 4, batch = 4, keep = exponentials, elastic = true, max_width = 5>,
      #softmax.schedule<access = staged, vector = 8, vectors = 8, threads = 32, rows = 4, batch = 4, keep = exponentials, elastic = true, max_width = 7>,
      #softmax.schedule<access = staged, vector = 8, vectors = 5, threads = 32, rows = 4, batch = 4, keep = exponentials, elastic = true, max_width = 10>,
      #softmax.schedule<access = staged, vector = 8, vectors = 8, threads = 32, rows = 4, batch = 4, keep = exponentials, elastic = true, max_width = 13>,
      #softmax.schedule<access = staged, vector = 8, vectors = 5, threads = 32, rows = 4, batch = 4, keep = exponentials, elastic = true, max_width = 20>,
      #softmax.schedule<access = staged, vector = 8, vectors = 8, threads = 32, rows = 4, batch = 4, keep = exponentials, elastic = true, max_width = 31>,
      #softmax.schedule<access = staged, vector = 8, vectors = 5, threads = 32, rows = 4, batch = 4, keep = exponentials, elastic = true, max_width = 40>,
      #softmax.schedule<access = staged, vector = 8, vectors = 8, threads = 32, rows = 4, batch = 4, keep = exponentials, elastic = true, max_width = 55>,
      #softmax.schedule<access = staged, vector = 8, vectors = 5, threads = 32, rows = 4, batch = 4, keep = exponentials, elastic = true, max_width = 79>,
      #softmax.schedule<access = staged, vector = 8, vectors = 8, threads = 32, rows = 4, batch = 4, keep = exponentials, elastic = true, max_width = 127>,
      #softmax.schedule<access = staged, vector = 8, vectors = 5, threads = 32, rows = 4, batch = 4, keep = exponentials, elastic = true>,
      #softmax.schedule<access = ragged, vector = 8, vectors = 2, threads = 32, rows = 4, keep = exponentials, elastic = true, max_width = 443>,
      #softmax.schedule<access = ragged, vector = 8, vectors = 3, threads = 512, keep = exponentials, elastic = true, max_width = 4096>,
      // Long rows, at most 2 of them.
      #softmax.schedule<access = ragged, vector = 8, vectors = 2, threads = 128, blocks = 16, keep = exponentials, elastic = true, max_rows = 2>,
      #softmax.schedule<access = ragged, vector = 8, vectors = 4, threads = 256, blocks = 16, keep = exponentials, elastic = true, max_rows = 2>,
      #softmax.schedule<access = ragged, vector = 8, vectors = 8, threads = 256, blocks = 16, keep = input, registers = 56, elastic = true, max_rows = 2>, // adjusted
      #softmax.schedule<access = ragged, vector = 8, vectors = 8, threads = 512, blocks = 16, keep = input, registers = 56, elastic = true, max_rows = 2>,
      #softmax.schedule<access = ragged, vector = 8, vectors = 4, threads = 256, blocks = 1024, exchange = workspace, keep = exponentials, elastic = true, max_width = 2965819, max_rows = 2>,
      #softmax.schedule<access = ragged, vector = 8, vectors = 8, threads = 512, blocks = 1024, exchange = workspace, keep = input, elastic = true, max_width = 11863282, max_rows = 2>,
      #softmax.schedule<access = ragged, vector = 8, vectors = 4, threads = 1024, blocks = 1024, exchange = workspace, keep = nothing, elastic = true, max_rows = 2>,
      // Long rows, at most 8 of them.
      #softmax.schedule<access = ragged, vector = 8, vectors = 2, threads = 128, blocks = 16, keep = exponentials, elastic = true, max_rows = 8>,
      #softmax.schedule<access = ragged, vector = 8, vectors = 4, threads = 256, blocks = 16, keep = exponentials, elastic = true, max_rows = 8>,
      #softmax.schedule<access = ragged, vector = 8, vectors = 8, threads = 256, blocks = 16, keep = input, registers = 56, elastic = true, max_rows = 8>, // adjusted
      #softmax.schedule<access = ragged, vector = 8, vectors = 8, threads = 512, blocks = 16, keep = input, registers = 56, elastic = true, max_rows = 8>,
      #softmax.schedule<access = ragged, vector = 8, vectors = 4, threads = 256, blocks = 1024, exchange = workspace, keep = exponentials, elastic = true, max_width = 1482909, max_rows = 8>,
      #softmax.schedule<access = ragged, vector = 8, vectors = 8, threads = 512, blocks = 1024, exchange = workspace, keep = input, elastic = true, max_width = 11863282, max_rows = 8>,
      #softmax.schedule<access = ragged, vector = 8, vectors = 4, threads = 1024, blocks = 1024, exchange = workspace, keep = nothing, elastic = true, max_rows = 8>,
      // Long rows, at most 32 of them.
      #softmax.schedule<access = ragged, vector = 8, vectors = 2, threads = 128, blocks = 16, keep = exponentials, elastic = true, max_rows = 32>,
      #softmax.schedule<access = ragged, vector = 8, vectors = 4, threads = 256, blocks = 16, keep = exponentials, elastic = true, max_rows = 32>,
      #softmax.schedule<access = ragged, vector = 8, vectors = 4, threads = 256, blocks = 1024, exchange = workspace, keep = exponentials, elastic = true, max_width = 370726, max_rows = 32>,
      #softmax.schedule<access = ragged, vector = 8, vectors = 8, threads = 512, blocks = 1024, exchange = workspace, keep = input, elastic = true, max_rows = 32>,
      #softmax.schedule<access = ragged, vector = 8, vectors = 4, threads = 1024, blocks = 1024, exchange = workspace, keep = nothing, elastic = true, max_rows = 32>,
      // Long rows, at most 128 of them.
      #softmax.schedule<access = ragged, vector = 8, vectors = 2, threads = 128, blocks = 16, keep = exponentials, elastic = true, max_width = 23169, max_rows = 128>,
      #softmax.schedule<access = ragged, vector = 8, vectors = 4, threads = 256, blocks = 16, keep = exponentials, elastic = true, max_width = 92680, max_rows = 128>,
      #softmax.schedule<access = ragged, vector = 8, vectors = 8, threads = 256, blocks = 16, keep = input, registers = 56, elastic = true, max_rows = 128>, // adjusted
      #softmax.schedule<access = ragged, vector = 8, vectors = 8, threads = 512, blocks = 16, keep = input, registers = 56, elastic = true, max_rows = 128>,
      #softmax.schedule<access = ragged, vector = 8, vectors = 8, threads = 512, blocks = 1024, exchange = workspace, keep = input, elastic = true, max_rows = 128>,
      #softmax.schedule<access = ragged, vector = 8, vectors = 4, threads = 1024, blocks = 16, keep = nothing, elastic = true, max_rows = 128>,
      // Long rows, at most 512 of them.
      #softmax.schedule<access = ragged, vector = 8, vectors = 4, threads = 256, blocks = 16, keep = exponentials, elastic = true, max_width = 23169, max_rows = 512>,
      #softmax.schedule<access = ragged, vector = 8, vectors = 8, threads = 256, blocks = 16, keep = input, registers = 56, elastic = true, max_rows = 512>, // adjusted
      #softmax.schedule<access = ragged, vector = 8, vectors = 8, threads = 512, blocks = 16, keep = input, registers = 56, elastic = true, max_rows = 512>,
      #softmax.schedule<access = ragged, vector = 8, vectors = 4, threads = 512, blocks = 16, keep = nothing, elastic = true, max_rows = 512>,
      // Long rows.
      #softmax.schedule<access = ragged, vector = 8, vectors = 4, threads = 256, blocks = 16, keep = exponentials, elastic = true, max_width = 5311>,
      #softmax.schedule<access = ragged, vector = 8, vectors = 8, threads = 256, blocks = 16, keep = input, registers = 56, elastic = true>, // adjusted
      #softmax.schedule<access = ragged, vector = 8, vectors = 8, threads = 512, blocks = 16, keep = input, registers = 56, elastic = true>,
      #softmax.schedule<access = ragged, vector = 8, vectors = 8, threads = 512, blocks = 1024, exchange = workspace, keep = input, elastic = true>,
      #softmax.schedule<access = ragged, vector = 8, vectors = 4, threads = 1024, blocks = 16, keep = nothing, elastic = true>,
      // Short strided rows.
      #softmax.schedule<vector = 1, vectors = 4, threads = 32, rows = 4, batch = 4, keep = exponentials, elastic = true>,
      #softmax.schedule<vector = 1, vectors = 16, threads = 32, rows = 4, keep = exponentials, elastic = true>,
      // Skewed rows.
      #softmax.schedule<access = skewed, vector = 8, vectors = 3, threads = 512, keep = exponentials, elastic = true>, // adjusted
      #softmax.schedule<access = skewed, vector = 8, vectors = 8, threads = 128, blocks = 16, keep = input, registers = 64, elastic = true>, // adjusted
      #softmax.schedule<access = skewed, vector = 8, vectors = 8, threads = 256, blocks = 16, keep = input, registers = 72, elastic = true>, // adjusted
      // Strided rows.
      #softmax.schedule<vector = 1, vectors = 16, threads = 512, keep = nothing, elastic = true, max_width = 1448>,
      #softmax.schedule<vector = 1, vectors = 32, threads = 512, blocks = 8, keep = exponentials, elastic = true, max_width = 4096>,
      // Long strided rows, at most 64 of them.
      #softmax.schedule<vector = 1, vectors = 32, threads = 512, blocks = 8, keep = exponentials, elastic = true, max_rows = 64>,
      #softmax.schedule<vector = 1, vectors = 16, threads = 512, blocks = 512, exchange = workspace, keep = nothing, elastic = true, max_rows = 64>,
      // Long strided rows.
      #softmax.schedule<vector = 1, vectors = 32, threads = 512, blocks = 8, keep = exponentials, elastic = true>,
      #softmax.schedule<vector = 1, vectors = 16, threads = 512, keep = nothing, elastic = true>
    ],
    reduced_32 = [
      // Short aligned rows.
      #softmax.schedule<vector = 4, vectors = 1, threads = 32, rows = 4, batch = 2, keep = exponentials, elastic = true, max_width = 13>,
      #softmax.schedule<vector = 4, vectors = 2, threads = 32, rows = 4, keep = exponentials, elastic = true, max_width = 221>,
      #softmax.schedule<vector = 4, vectors = 2, threads = 512, keep = exponentials, elastic = true, max_width = 768>, // adjusted
      #softmax.schedule<vector = 4, vectors = 8, threads = 32, rows = 4, keep = exponentials, elastic = true>, // adjusted
      #softmax.schedule<vector = 4, vectors = 2, threads = 512, keep = exponentials, elastic = true, max_width = 2048>,
      // Short ragged rows.
      #softmax.schedule<access = staged, vector = 4, vectors = 6, threads = 32, rows = 4, batch = 4, keep = exponentials, elastic = true, max_width = 5>,
      #softmax.schedule<access = staged, vector = 4, vectors = 12, threads = 32, rows = 4, batch = 2, keep = exponentials, elastic = true>,
      #softmax.schedule<access = ragged, vector = 4, vectors = 2, threads = 512, keep = exponentials, elastic = true, max_width = 2048>,
      // Long rows, at most 2 of them.
      #softmax.schedule<access = ragged, vector = 4, vectors = 4, threads = 128, blocks = 16, keep = exponentials, elastic = true, max_rows = 2>,
      #softmax.schedule<access = ragged, vector = 4, vectors = 8, threads = 256, blocks = 16, keep = exponentials, registers = 64, elastic = true, max_rows = 2>,
      #softmax.schedule<access = ragged, vector = 4, vectors = 32, threads = 128, blocks = 16, keep = exponentials, elastic = true, max_rows = 2>,
      #softmax.schedule<access = ragged, vector = 4, vectors = 8, threads = 512, blocks = 1024, exchange = workspace, keep = exponentials, elastic = true, max_width = 5931640, max_rows = 2>,
      #softmax.schedule<access = ragged, vector = 4, vectors = 4, threads = 1024, blocks = 1024, exchange = workspace, keep = nothing, elastic = true, max_rows = 2>,
      // Long rows, at most 8 of them.
      #softmax.schedule<access = ragged, vector = 4, vectors = 4, threads = 128, blocks = 16, keep = exponentials, elastic = true, max_rows = 8>,
      #softmax.schedule<access = ragged, vector = 4, vectors = 8, threads = 256, blocks = 16, keep = exponentials, registers = 64, elastic = true, max_rows = 8>,
      #softmax.schedule<access = ragged, vector = 4, vectors = 10, threads = 512, blocks = 8, keep = exponentials, elastic = true, max_rows = 8>, // adjusted
      #softmax.schedule<access = ragged, vector = 4, vectors = 32, threads = 128, blocks = 16, keep = exponentials, elastic = true, max_rows = 8>,
      #softmax.schedule<access = ragged, vector = 4, vectors = 8, threads = 512, blocks = 1024, exchange = workspace, keep = exponentials, elastic = true, max_width = 5931640, max_rows = 8>,
      #softmax.schedule<access = ragged, vector = 4, vectors = 4, threads = 1024, blocks = 1024, exchange = workspace, keep = nothing, elastic = true, max_rows = 8>,
      // Long rows, at most 32 of them.
      #softmax.schedule<access = ragged, vector = 4, vectors = 4, threads = 128, blocks = 16, keep = exponentials, elastic = true, max_rows = 32>,
      #softmax.schedule<access = ragged, vector = 4, vectors = 8, threads = 256, blocks = 16, keep = exponentials, registers = 64, elastic = true, max_rows = 32>,
      #softmax.schedule<access = ragged, vector = 4, vectors = 8, threads = 512, blocks = 1024, exchange = workspace, keep = exponentials, elastic = true, max_width = 5931640, max_rows = 32>,
      #softmax.schedule<access = ragged, vector = 4, vectors = 4, threads = 1024, blocks = 1024, exchange = workspace, keep = nothing, elastic = true, max_rows = 32>,
      // Long rows, at most 128 of them.
      #softmax.schedule<access = ragged, vector = 4, vectors = 4, threads = 128, blocks = 16, keep = exponentials, elastic = true, max_rows = 128>,
      #softmax.schedule<access = ragged, vector = 4, vectors = 32, threads = 128, blocks = 16, keep = exponentials, elastic = true, max_rows = 128>,
      #softmax.schedule<access = ragged, vector = 4, vectors = 32, threads = 128, blocks = 1024, exchange = workspace, keep = exponentials, registers = 168, elastic = true, max_rows = 128>,
      #softmax.schedule<access = ragged, vector = 4, vectors = 4, threads = 1024, blocks = 16, keep = nothing, elastic = true, max_rows = 128>,
      // Long rows, at most 512 of them.
      #softmax.schedule<access = ragged, vector = 4, vectors = 8, threads = 256, blocks = 16, keep = exponentials, registers = 64, elastic = true, max_width = 11584, max_rows = 512>,
      #softmax.schedule<access = ragged, vector = 4, vectors = 32, threads = 128, blocks = 16, keep = exponentials, elastic = true, max_rows = 512>,
      #softmax.schedule<access = ragged, vector = 4, vectors = 32, threads = 128, blocks = 1024, exchange = workspace, keep = exponentials, registers = 168, elastic = true, max_rows = 512>,
      #softmax.schedule<access = ragged, vector = 4, vectors = 4, threads = 1024, blocks = 16, keep = nothing, elastic = true, max_rows = 512>,
      // Long rows.
      #softmax.schedule<access = ragged, vector = 4, vectors = 8, threads = 256, blocks = 16, keep = exponentials, registers = 64, elastic = true, max_width = 25266>,
      #softmax.schedule<access = ragged, vector = 4, vectors = 32, threads = 128, blocks = 16, keep = exponentials, elastic = true>,
      #softmax.schedule<access = ragged, vector = 4, vectors = 32, threads = 128, blocks = 1024, exchange = workspace, keep = exponentials, registers = 168, elastic = true>,
      #softmax.schedule<access = ragged, vector = 4, vectors = 4, threads = 1024, blocks = 16, keep = nothing, elastic = true>,
      // Short strided rows.
      #softmax.schedule<vector = 1, vectors = 16, threads = 32, rows = 4, keep = exponentials, elastic = true, max_width = 5>,
      #softmax.schedule<vector = 1, vectors = 4, threads = 32, rows = 4, batch = 4, keep = exponentials, elastic = true>,
      #softmax.schedule<vector = 1, vectors = 16, threads = 32, rows = 4, keep = exponentials, elastic = true>,
      #softmax.schedule<vector = 1, vectors = 32, threads = 256, blocks = 8, keep = exponentials, elastic = true, max_width = 2048>,
      // Long strided rows, at most 64 of them.
      #softmax.schedule<vector = 1, vectors = 32, threads = 256, blocks = 8, keep = exponentials, elastic = true, max_rows = 64>,
      #softmax.schedule<vector = 1, vectors = 16, threads = 512, blocks = 512, exchange = workspace, keep = nothing, elastic = true, max_rows = 64>,
      // Long strided rows.
      #softmax.schedule<vector = 1, vectors = 32, threads = 256, blocks = 8, keep = exponentials, elastic = true>,
      #softmax.schedule<vector = 1, vectors = 16, threads = 512, blocks = 512, exchange = workspace, keep = nothing, elastic = true>
    ],
    row_16 = [
      // Short aligned rows.
      #softmax.schedule<lanes = row, vector = 8, vectors = 4, threads = 1, rows = 128, keep = input, elastic = true>,
      #softmax.schedule<lanes = row, vector = 8, vectors = 12, threads = 1, rows = 128, keep = input, registers = 96, elastic = true, max_width = 8>,
      #softmax.schedule<lanes = row, vector = 4, vectors = 24, threads = 1, rows = 128, keep = input, elastic = true>,
      #softmax.schedule<lanes = row, vector = 8, vectors = 8, threads = 64, rows = 8, keep = input, registers = 96, elastic = true, max_width = 34>,
      #softmax.schedule<lanes = row, vector = 4, vectors = 24, threads = 32, rows = 16, keep = input, registers = 128, elastic = true, max_width = 44>,
      #softmax.schedule<lanes = row, vector = 8, vectors = 8, threads = 64, rows = 8, keep = input, registers = 96, elastic = true, max_width = 58>,
      #softmax.schedule<lanes = row, vector = 4, vectors = 24, threads = 32, rows = 16, keep = input, registers = 128, elastic = true, max_width = 224>,
      #softmax.schedule<lanes = row, vector = 8, vectors = 8, threads = 64, rows = 8, keep = input, registers = 96, elastic = true, max_width = 256>,
      // Long aligned rows, at most 128 of them.
      #softmax.schedule<lanes = row, vector = 4, vectors = 16, threads = 32, rows = 8, blocks = 16, keep = input, registers = 80, elastic = true, max_rows = 128>,
      #softmax.schedule<lanes = row, vector = 8, vectors = 16, threads = 128, rows = 2, blocks = 16, keep = input, elastic = true, max_rows = 128>,
      #softmax.schedule<lanes = row, vector = 4, vectors = 16, threads = 64, rows = 8, blocks = 128, exchange = workspace, keep = input, registers = 80, elastic = true, max_rows = 128>,
      #softmax.schedule<lanes = row, vector = 8, vectors = 4, threads = 64, rows = 8, blocks = 128, exchange = workspace, keep = nothing, elastic = true, max_rows = 128>,
      // Long aligned rows, at most 1024 of them.
      #softmax.schedule<lanes = row, vector = 4, vectors = 16, threads = 32, rows = 8, blocks = 16, keep = input, registers = 80, elastic = true, max_rows = 1024>,
      #softmax.schedule<lanes = row, vector = 4, vectors = 32, threads = 32, rows = 8, blocks = 16, keep = input, registers = 128, elastic = true, max_rows = 1024>,
      #softmax.schedule<lanes = row, vector = 8, vectors = 16, threads = 128, rows = 2, blocks = 16, keep = input, elastic = true, max_rows = 1024>,
      #softmax.schedule<lanes = row, vector = 8, vectors = 4, threads = 64, rows = 8, blocks = 128, exchange = workspace, keep = nothing, elastic = true, max_rows = 1024>,
      // Long aligned rows, at most 8192 of them.
      #softmax.schedule<lanes = row, vector = 4, vectors = 16, threads = 32, rows = 8, blocks = 16, keep = input, registers = 80, elastic = true, max_width = 1448, max_rows = 8192>,
      #softmax.schedule<lanes = row, vector = 4, vectors = 32, threads = 32, rows = 8, blocks = 16, keep = input, registers = 128, elastic = true, max_rows = 8192>,
      #softmax.schedule<lanes = row, vector = 8, vectors = 16, threads = 128, rows = 2, blocks = 16, keep = input, elastic = true, max_rows = 8192>,
      #softmax.schedule<lanes = row, vector = 8, vectors = 4, threads = 64, rows = 8, blocks = 128, exchange = workspace, keep = nothing, elastic = true, max_rows = 8192>,
      // Long aligned rows.
      #softmax.schedule<lanes = row, vector = 4, vectors = 24, threads = 32, rows = 16, keep = input, registers = 128, elastic = true, max_width = 430>,
      #softmax.schedule<lanes = row, vector = 4, vectors = 32, threads = 16, rows = 16, blocks = 16, keep = input, registers = 128, elastic = true, max_width = 608>,
      #softmax.schedule<lanes = row, vector = 4, vectors = 24, threads = 32, rows = 16, keep = input, registers = 128, elastic = true>,
      #softmax.schedule<lanes = row, vector = 4, vectors = 32, threads = 16, rows = 16, blocks = 16, keep = input, registers = 128, elastic = true, max_width = 4870>,
      #softmax.schedule<lanes = row, vector = 4, vectors = 32, threads = 32, rows = 8, blocks = 16, keep = input, registers = 128, elastic = true, max_width = 8192>, // adjusted
      #softmax.schedule<lanes = row, vector = 4, vectors = 32, threads = 16, rows = 16, blocks = 16, keep = input, registers = 128, elastic = true>,
      #softmax.schedule<lanes = row, vector = 4, vectors = 32, threads = 32, rows = 8, blocks = 16, keep = input, registers = 128, elastic = true>,
      #softmax.schedule<lanes = row, vector = 8, vectors = 4, threads = 64, rows = 8, keep = nothing, elastic = true>,
      // Short ragged rows.
      #softmax.schedule<lanes = row, vector = 1, vectors = 4, threads = 1, rows = 256, keep = exponentials, elastic = true>,
      #softmax.schedule<lanes = row, vector = 1, vectors = 16, threads = 1, rows = 128, keep = exponentials, elastic = true>,
      #softmax.schedule<lanes = row, vector = 1, vectors = 32, threads = 1, rows = 256, keep = exponentials, elastic = true>, // adjusted
      #softmax.schedule<lanes = row, vector = 1, vectors = 32, threads = 16, rows = 32, keep = exponentials, elastic = true, max_width = 256>,
      // Long ragged rows, at most 128 of them.
      #softmax.schedule<lanes = row, vector = 1, vectors = 64, threads = 16, rows = 16, blocks = 16, keep = exponentials, registers = 128, elastic = true, max_rows = 128>,
      #softmax.schedule<lanes = row, vector = 1, vectors = 16, threads = 16, rows = 32, blocks = 128, exchange = workspace, keep = nothing, elastic = true, max_rows = 128>,
      // Long ragged rows, at most 1024 of them.
      #softmax.schedule<lanes = row, vector = 1, vectors = 64, threads = 16, rows = 16, blocks = 16, keep = exponentials, registers = 128, elastic = true, max_width = 5311, max_rows = 1024>,
      #softmax.schedule<lanes = row, vector = 1, vectors = 16, threads = 16, rows = 32, blocks = 128, exchange = workspace, keep = nothing, elastic = true, max_rows = 1024>,
      // Long ragged rows.
      #softmax.schedule<lanes = row, vector = 1, vectors = 32, threads = 16, rows = 32, keep = exponentials, elastic = true>,
      #softmax.schedule<lanes = row, vector = 1, vectors = 64, threads = 16, rows = 16, blocks = 16, keep = exponentials, registers = 128, elastic = true, max_width = 861>,
      #softmax.schedule<lanes = row, vector = 1, vectors = 16, threads = 16, rows = 32, blocks = 128, exchange = workspace, keep = nothing, elastic = true, max_width = 4870>,
      #softmax.schedule<lanes = row, vector = 1, vectors = 64, threads = 16, rows = 16, blocks = 16, keep = exponentials, registers = 128, elastic = true>,
      #softmax.schedule<lanes = row, vector = 1, vectors = 16, threads = 16, rows = 32, blocks = 128, exchange = workspace, keep = nothing, elastic = true>
    ],
    row_32 = [
      // Short aligned rows.
      #softmax.schedule<lanes = row, vector = 4, vectors = 4, threads = 1, rows = 128, keep = exponentials, elastic = true>,
      #softmax.schedule<lanes = row, vector = 4, vectors = 24, threads = 1, rows = 128, keep = exponentials, elastic = true, max_width = 19>,
      #softmax.schedule<lanes = row, vector = 4, vectors = 8, threads = 32, rows = 16, keep = exponentials, elastic = true, max_width = 76>,
      #softmax.schedule<lanes = row, vector = 4, vectors = 16, threads = 16, rows = 16, blocks = 16, keep = exponentials, elastic = true, max_width = 256>,
      // Long aligned rows, at most 128 of them.
      #softmax.schedule<lanes = row, vector = 4, vectors = 16, threads = 32, rows = 4, blocks = 16, keep = exponentials, registers = 128, elastic = true, max_rows = 128>,
      #softmax.schedule<lanes = row, vector = 4, vectors = 16, threads = 64, rows = 4, blocks = 16, keep = exponentials, registers = 128, elastic = true, max_rows = 128>,
      #softmax.schedule<lanes = row, vector = 4, vectors = 16, threads = 128, rows = 4, blocks = 16, keep = exponentials, elastic = true, max_rows = 128>,
      #softmax.schedule<lanes = row, vector = 4, vectors = 4, threads = 64, rows = 8, blocks = 128, exchange = workspace, keep = nothing, elastic = true, max_rows = 128>,
      // Long aligned rows, at most 1024 of them.
      #softmax.schedule<lanes = row, vector = 4, vectors = 16, threads = 32, rows = 4, blocks = 16, keep = exponentials, registers = 128, elastic = true, max_rows = 1024>,
      #softmax.schedule<lanes = row, vector = 4, vectors = 16, threads = 64, rows = 4, blocks = 16, keep = exponentials, registers = 128, elastic = true, max_rows = 1024>,
      #softmax.schedule<lanes = row, vector = 4, vectors = 16, threads = 128, rows = 4, blocks = 16, keep = exponentials, elastic = true, max_rows = 1024>,
      #softmax.schedule<lanes = row, vector = 4, vectors = 4, threads = 64, rows = 8, blocks = 128, exchange = workspace, keep = nothing, elastic = true, max_rows = 1024>,
      // Long aligned rows, at most 8192 of them.
      #softmax.schedule<lanes = row, vector = 4, vectors = 16, threads = 128, rows = 4, blocks = 16, keep = exponentials, elastic = true, max_width = 1448, max_rows = 8192>,
      #softmax.schedule<lanes = row, vector = 4, vectors = 16, threads = 16, rows = 16, blocks = 16, keep = exponentials, elastic = true, max_rows = 8192>,
      #softmax.schedule<lanes = row, vector = 4, vectors = 16, threads = 128, rows = 4, blocks = 16, keep = exponentials, elastic = true, max_rows = 8192>,
      #softmax.schedule<lanes = row, vector = 4, vectors = 4, threads = 64, rows = 8, blocks = 128, exchange = workspace, keep = nothing, elastic = true, max_rows = 8192>,
      // Long aligned rows.
      #softmax.schedule<lanes = row, vector = 4, vectors = 16, threads = 16, rows = 16, blocks = 16, keep = exponentials, elastic = true>,
      #softmax.schedule<lanes = row, vector = 4, vectors = 16, threads = 128, rows = 4, blocks = 16, keep = exponentials, elastic = true>,
      #softmax.schedule<lanes = row, vector = 4, vectors = 4, threads = 64, rows = 8, blocks = 16, keep = nothing, elastic = true>,
      // Short ragged rows.
      #softmax.schedule<lanes = row, vector = 1, vectors = 4, threads = 1, rows = 256, keep = exponentials, elastic = true>,
      #softmax.schedule<lanes = row, vector = 1, vectors = 16, threads = 8, rows = 64, keep = exponentials, elastic = true>,
      #softmax.schedule<lanes = row, vector = 1, vectors = 32, threads = 16, rows = 32, blocks = 16, keep = exponentials, elastic = true, max_width = 256>,
      // Long ragged rows, at most 128 of them.
      #softmax.schedule<lanes = row, vector = 1, vectors = 16, threads = 16, rows = 32, blocks = 16, keep = nothing, elastic = true, max_width = 4096, max_rows = 128>,
      #softmax.schedule<lanes = row, vector = 1, vectors = 32, threads = 16, rows = 32, blocks = 16, keep = exponentials, elastic = true, max_rows = 128>,
      #softmax.schedule<lanes = row, vector = 1, vectors = 16, threads = 16, rows = 32, blocks = 16, keep = nothing, elastic = true, max_rows = 128>,
      // Long ragged rows, at most 1024 of them.
      #softmax.schedule<lanes = row, vector = 1, vectors = 16, threads = 16, rows = 32, blocks = 16, keep = nothing, elastic = true, max_width = 1116, max_rows = 1024>,
      #softmax.schedule<lanes = row, vector = 1, vectors = 32, threads = 16, rows = 32, blocks = 16, keep = exponentials, elastic = true, max_rows = 1024>,
      #softmax.schedule<lanes = row, vector = 1, vectors = 16, threads = 16, rows = 32, blocks = 16, keep = nothing, elastic = true, max_rows = 1024>,
      // Long ragged rows.
      #softmax.schedule<lanes = row, vector = 1, vectors = 32, threads = 16, rows = 32, blocks = 16, keep = exponentials, elastic = true>,
      #softmax.schedule<lanes = row, vector = 1, vectors = 16, threads = 16, rows = 32, blocks = 16, keep = nothing, elastic = true>
    ]
  },
  sm_80 = {
    reduced_16 = [
      // Short aligned rows.
      #softmax.schedule<vector = 8, vectors = 1, threads = 32, rows = 4, batch = 4, keep = exponentials, elastic = true, max_width = 19>,
      #softmax.schedule<vector = 8, vectors = 2, threads = 32, rows = 4, batch = 2, keep = exponentials, elastic = true, max_width = 443>,
      #softmax.schedule<vector = 8, vectors = 2, threads = 512, keep = exponentials, elastic = true, max_width = 4096>,
      // Short ragged rows.
      #softmax.schedule<access = staged, vector = 8, vectors = 3, threads = 32, rows = 4, batch = 8, keep = exponentials, elastic = true, max_width = 3>,
      #softmax.schedule<access = staged, vector = 8, vectors = 5, threads = 32, rows = 4, batch = 4, keep = exponentials, elastic = true, max_width = 5>,
      #softmax.schedule<access = staged, vector = 8, vectors = 8, threads = 32, rows = 4, batch = 4, keep = exponentials, elastic = true, max_width = 7>,
      #softmax.schedule<access = staged, vector = 8, vectors = 5, threads = 32, rows = 4, batch = 4, keep = exponentials, elastic = true, max_width = 10>,
      #softmax.schedule<access = staged, vector = 8, vectors = 8, threads = 32, rows = 4, batch = 4, keep = exponentials, elastic = true, max_width = 13>,
      #softmax.schedule<access = staged, vector = 8, vectors = 5, threads = 32, rows = 4, batch = 4, keep = exponentials, elastic = true, max_width = 20>,
      #softmax.schedule<access = staged, vector = 8, vectors = 8, threads = 32, rows = 4, batch = 4, keep = exponentials, elastic = true, max_width = 31>,
      #softmax.schedule<access = staged, vector = 8, vectors = 5, threads = 32, rows = 4, batch = 4, keep = exponentials, elastic = true, max_width = 40>,
      #softmax.schedule<access = staged, vector = 8, vectors = 8, threads = 32, rows = 4, batch = 4, keep = exponentials, elastic = true, max_width = 55>,
      #softmax.schedule<access = staged, vector = 8, vectors = 5, threads = 32, rows = 4, batch = 4, keep = exponentials, elastic = true, max_width = 79>,
      #softmax.schedule<access = staged, vector = 8, vectors = 8, threads = 32, rows = 4, batch = 4, keep = exponentials, elastic = true, max_width = 127>,
      #softmax.schedule<access = staged, vector = 8, vectors = 5, threads = 32, rows = 4, batch = 4, keep = exponentials, elastic = true>,
      #softmax.schedule<access = ragged, vector = 8, vectors = 2, threads = 32, rows = 4, keep = exponentials, elastic = true, max_width = 443>,
      #softmax.schedule<access = ragged, vector = 8, vectors = 3, threads = 512, keep = exponentials, elastic = true, max_width = 4096>,
      // Long rows, at most 2 of them.
      #softmax.schedule<access = ragged, vector = 8, vectors = 2, threads = 128, blocks = 1024, exchange = workspace, keep = exponentials, elastic = true, max_width = 92680, max_rows = 2>,
      #softmax.schedule<access = ragged, vector = 8, vectors = 4, threads = 256, blocks = 1024, exchange = workspace, keep = exponentials, elastic = true, max_width = 2965819, max_rows = 2>,
      #softmax.schedule<access = ragged, vector = 8, vectors = 8, threads = 512, blocks = 1024, exchange = workspace, keep = input, elastic = true, max_width = 11863282, max_rows = 2>,
      #softmax.schedule<access = ragged, vector = 8, vectors = 4, threads = 1024, blocks = 1024, exchange = workspace, keep = nothing, elastic = true, max_rows = 2>,
      // Long rows, at most 8 of them.
      #softmax.schedule<access = ragged, vector = 8, vectors = 2, threads = 128, blocks = 1024, exchange = workspace, keep = exponentials, elastic = true, max_width = 370726, max_rows = 8>,
      #softmax.schedule<access = ragged, vector = 8, vectors = 4, threads = 256, blocks = 1024, exchange = workspace, keep = exponentials, elastic = true, max_width = 1482909, max_rows = 8>,
      #softmax.schedule<access = ragged, vector = 8, vectors = 8, threads = 512, blocks = 1024, exchange = workspace, keep = input, elastic = true, max_width = 11863282, max_rows = 8>,
      #softmax.schedule<access = ragged, vector = 8, vectors = 4, threads = 1024, blocks = 1024, exchange = workspace, keep = nothing, elastic = true, max_rows = 8>,
      // Long rows, at most 32 of them.
      #softmax.schedule<access = ragged, vector = 8, vectors = 4, threads = 256, blocks = 1024, exchange = workspace, keep = exponentials, elastic = true, max_width = 23169, max_rows = 32>,
      #softmax.schedule<access = ragged, vector = 8, vectors = 2, threads = 128, blocks = 1024, exchange = workspace, keep = exponentials, elastic = true, max_width = 185362, max_rows = 32>,
      #softmax.schedule<access = ragged, vector = 8, vectors = 4, threads = 256, blocks = 1024, exchange = workspace, keep = exponentials, elastic = true, max_width = 370726, max_rows = 32>,
      #softmax.schedule<access = ragged, vector = 8, vectors = 8, threads = 512, blocks = 1024, exchange = workspace, keep = input, elastic = true, max_rows = 32>,
      #softmax.schedule<access = ragged, vector = 8, vectors = 4, threads = 1024, blocks = 1024, exchange = workspace, keep = nothing, elastic = true, max_rows = 32>,
      // Long rows, at most 128 of them.
      #softmax.schedule<access = ragged, vector = 8, vectors = 2, threads = 128, blocks = 1024, exchange = workspace, keep = exponentials, elastic = true, max_width = 46339, max_rows = 128>,
      #softmax.schedule<access = ragged, vector = 8, vectors = 4, threads = 256, blocks = 1024, exchange = workspace, keep = exponentials, elastic = true, max_width = 92680, max_rows = 128>,
      #softmax.schedule<access = ragged, vector = 8, vectors = 8, threads = 512, blocks = 1024, exchange = workspace, keep = input, elastic = true, max_rows = 128>,
      #softmax.schedule<access = ragged, vector = 8, vectors = 4, threads = 1024, blocks = 1024, exchange = workspace, keep = nothing, elastic = true, max_rows = 128>,
      // Long rows, at most 512 of them.
      #softmax.schedule<access = ragged, vector = 8, vectors = 4, threads = 256, blocks = 1024, exchange = workspace, keep = exponentials, elastic = true, max_width = 23169, max_rows = 512>,
      #softmax.schedule<access = ragged, vector = 8, vectors = 8, threads = 512, blocks = 1024, exchange = workspace, keep = input, elastic = true, max_rows = 512>,
      #softmax.schedule<access = ragged, vector = 8, vectors = 4, threads = 1024, blocks = 1024, exchange = workspace, keep = nothing, elastic = true, max_rows = 512>,
      // Long rows.
      #softmax.schedule<access = ragged, vector = 8, vectors = 4, threads = 256, blocks = 1024, exchange = workspace, keep = exponentials, elastic = true, max_width = 7511>,
      #softmax.schedule<access = ragged, vector = 8, vectors = 8, threads = 128, blocks = 1024, exchange = workspace, keep = input, elastic = true, max_width = 84988>,
      #softmax.schedule<access = ragged, vector = 8, vectors = 8, threads = 512, blocks = 1024, exchange = workspace, keep = input, elastic = true>,
      #softmax.schedule<access = ragged, vector = 8, vectors = 4, threads = 1024, blocks = 1024, exchange = workspace, keep = nothing, elastic = true>,
      // Short strided rows.
      #softmax.schedule<vector = 1, vectors = 4, threads = 32, rows = 4, batch = 4, keep = exponentials, elastic = true>,
      #softmax.schedule<vector = 1, vectors = 16, threads = 32, rows = 4, keep = exponentials, elastic = true>,
      // Skewed rows.
      #softmax.schedule<access = skewed, vector = 8, vectors = 3, threads = 512, keep = exponentials, elastic = true>, // adjusted
      #softmax.schedule<access = skewed, vector = 8, vectors = 8, threads = 512, blocks = 1024, exchange = workspace, keep = input, elastic = true>, // adjusted
      // Strided rows.
      #softmax.schedule<vector = 1, vectors = 16, threads = 512, keep = nothing, elastic = true, max_width = 4096>,
      // Long strided rows, at most 64 of them.
      #softmax.schedule<vector = 1, vectors = 16, threads = 512, keep = nothing, elastic = true, max_width = 16384, max_rows = 64>,
      #softmax.schedule<vector = 1, vectors = 16, threads = 512, blocks = 512, exchange = workspace, keep = nothing, elastic = true, max_rows = 64>,
      // Long strided rows.
      #softmax.schedule<vector = 1, vectors = 16, threads = 512, keep = nothing, elastic = true>
    ],
    reduced_32 = [
      // Short aligned rows.
      #softmax.schedule<vector = 4, vectors = 1, threads = 32, rows = 4, batch = 2, keep = exponentials, elastic = true, max_width = 13>,
      #softmax.schedule<vector = 4, vectors = 2, threads = 32, rows = 4, keep = exponentials, elastic = true, max_width = 221>,
      #softmax.schedule<vector = 4, vectors = 2, threads = 512, keep = exponentials, elastic = true, max_width = 2048>,
      // Short ragged rows.
      #softmax.schedule<access = staged, vector = 4, vectors = 6, threads = 32, rows = 4, batch = 4, keep = exponentials, elastic = true, max_width = 5>,
      #softmax.schedule<access = staged, vector = 4, vectors = 12, threads = 32, rows = 4, batch = 2, keep = exponentials, elastic = true>,
      #softmax.schedule<access = ragged, vector = 4, vectors = 2, threads = 512, keep = exponentials, elastic = true, max_width = 2048>,
      // Long rows, at most 2 of them.
      #softmax.schedule<access = ragged, vector = 4, vectors = 8, threads = 128, blocks = 1024, exchange = workspace, keep = exponentials, elastic = true, max_width = 1482909, max_rows = 2>,
      #softmax.schedule<access = ragged, vector = 4, vectors = 16, threads = 256, blocks = 1024, exchange = workspace, keep = exponentials, elastic = true, max_width = 5931640, max_rows = 2>,
      #softmax.schedule<access = ragged, vector = 4, vectors = 4, threads = 1024, blocks = 1024, exchange = workspace, keep = nothing, elastic = true, max_rows = 2>,
      // Long rows, at most 8 of them.
      #softmax.schedule<access = ragged, vector = 4, vectors = 8, threads = 128, blocks = 1024, exchange = workspace, keep = exponentials, elastic = true, max_width = 46339, max_rows = 8>,
      #softmax.schedule<access = ragged, vector = 4, vectors = 2, threads = 128, blocks = 1024, exchange = workspace, keep = exponentials, elastic = true, max_width = 185362, max_rows = 8>,
      #softmax.schedule<access = ragged, vector = 4, vectors = 8, threads = 128, blocks = 1024, exchange = workspace, keep = exponentials, elastic = true, max_width = 741454, max_rows = 8>,
      #softmax.schedule<access = ragged, vector = 4, vectors = 16, threads = 256, blocks = 1024, exchange = workspace, keep = exponentials, elastic = true, max_width = 5931640, max_rows = 8>,
      #softmax.schedule<access = ragged, vector = 4, vectors = 4, threads = 1024, blocks = 1024, exchange = workspace, keep = nothing, elastic = true, max_rows = 8>,
      // Long rows, at most 32 of them.
      #softmax.schedule<access = ragged, vector = 4, vectors = 8, threads = 128, blocks = 1024, exchange = workspace, keep = exponentials, elastic = true, max_width = 11584, max_rows = 32>,
      #softmax.schedule<access = ragged, vector = 4, vectors = 2, threads = 128, blocks = 1024, exchange = workspace, keep = exponentials, elastic = true, max_width = 46339, max_rows = 32>,
      #softmax.schedule<access = ragged, vector = 4, vectors = 8, threads = 128, blocks = 1024, exchange = workspace, keep = exponentials, elastic = true, max_width = 370726, max_rows = 32>,
      #softmax.schedule<access = ragged, vector = 4, vectors = 16, threads = 256, blocks = 1024, exchange = workspace, keep = exponentials, elastic = true, max_width = 5931640, max_rows = 32>,
      #softmax.schedule<access = ragged, vector = 4, vectors = 4, threads = 1024, blocks = 1024, exchange = workspace, keep = nothing, elastic = true, max_rows = 32>,
      // Long rows, at most 128 of them.
      #softmax.schedule<access = ragged, vector = 4, vectors = 2, threads = 128, blocks = 1024, exchange = workspace, keep = exponentials, elastic = true, max_width = 23169, max_rows = 128>,
      #softmax.schedule<access = ragged, vector = 4, vectors = 8, threads = 128, blocks = 1024, exchange = workspace, keep = exponentials, elastic = true, max_width = 46339, max_rows = 128>,
      #softmax.schedule<access = ragged, vector = 4, vectors = 16, threads = 256, blocks = 1024, exchange = workspace, keep = exponentials, elastic = true, max_rows = 128>,
      #softmax.schedule<access = ragged, vector = 4, vectors = 4, threads = 1024, blocks = 1024, exchange = workspace, keep = nothing, elastic = true, max_rows = 128>,
      // Long rows, at most 512 of them.
      #softmax.schedule<access = ragged, vector = 4, vectors = 8, threads = 128, blocks = 1024, exchange = workspace, keep = exponentials, elastic = true, max_width = 23169, max_rows = 512>,
      #softmax.schedule<access = ragged, vector = 4, vectors = 20, threads = 128, blocks = 1024, exchange = workspace, keep = exponentials, elastic = true, max_rows = 512>,
      #softmax.schedule<access = ragged, vector = 4, vectors = 4, threads = 1024, blocks = 1024, exchange = workspace, keep = nothing, elastic = true, max_rows = 512>,
      // Long rows.
      #softmax.schedule<access = ragged, vector = 4, vectors = 8, threads = 128, blocks = 1024, exchange = workspace, keep = exponentials, elastic = true, max_width = 8932>,
      #softmax.schedule<access = ragged, vector = 4, vectors = 20, threads = 128, blocks = 1024, exchange = workspace, keep = exponentials, elastic = true, max_width = 285869>,
      #softmax.schedule<access = ragged, vector = 4, vectors = 16, threads = 256, blocks = 1024, exchange = workspace, keep = exponentials, elastic = true, max_width = 571739>,
      #softmax.schedule<access = ragged, vector = 4, vectors = 20, threads = 128, blocks = 1024, exchange = workspace, keep = exponentials, elastic = true>,
      #softmax.schedule<access = ragged, vector = 4, vectors = 4, threads = 1024, blocks = 1024, exchange = workspace, keep = nothing, elastic = true>,
      // Short strided rows.
      #softmax.schedule<vector = 1, vectors = 4, threads = 32, rows = 4, batch = 4, keep = exponentials, elastic = true>,
      #softmax.schedule<vector = 1, vectors = 16, threads = 512, keep = nothing, elastic = true, max_width = 2048>,
      // Long strided rows, at most 64 of them.
      #softmax.schedule<vector = 1, vectors = 16, threads = 512, keep = nothing, elastic = true, max_width = 27554, max_rows = 64>,
      #softmax.schedule<vector = 1, vectors = 16, threads = 512, blocks = 512, exchange = workspace, keep = nothing, elastic = true, max_rows = 64>,
      // Long strided rows.
      #softmax.schedule<vector = 1, vectors = 16, threads = 512, keep = nothing, elastic = true>
    ],
    row_16 = [
      // Short aligned rows.
      #softmax.schedule<lanes = row, vector = 8, vectors = 4, threads = 1, rows = 128, keep = input, elastic = true>,
      #softmax.schedule<lanes = row, vector = 8, vectors = 12, threads = 1, rows = 128, keep = input, elastic = true, max_width = 8>,
      #softmax.schedule<lanes = row, vector = 4, vectors = 24, threads = 1, rows = 128, keep = input, elastic = true>,
      #softmax.schedule<lanes = row, vector = 4, vectors = 16, threads = 32, rows = 16, keep = input, elastic = true, max_width = 34>,
      #softmax.schedule<lanes = row, vector = 4, vectors = 24, threads = 32, rows = 16, keep = input, elastic = true, max_width = 44>,
      #softmax.schedule<lanes = row, vector = 4, vectors = 16, threads = 32, rows = 16, keep = input, elastic = true, max_width = 58>,
      #softmax.schedule<lanes = row, vector = 4, vectors = 24, threads = 32, rows = 16, keep = input, elastic = true, max_width = 224>,
      #softmax.schedule<lanes = row, vector = 4, vectors = 16, threads = 32, rows = 16, keep = input, elastic = true, max_width = 256>,
      // Long aligned rows, at most 128 of them.
      #softmax.schedule<lanes = row, vector = 4, vectors = 16, threads = 32, rows = 16, keep = input, elastic = true, max_rows = 128>,
      #softmax.schedule<lanes = row, vector = 4, vectors = 16, threads = 32, rows = 8, blocks = 128, exchange = workspace, keep = input, elastic = true, max_width = 23170, max_rows = 128>,
      #softmax.schedule<lanes = row, vector = 4, vectors = 16, threads = 64, rows = 8, blocks = 128, exchange = workspace, keep = input, elastic = true, max_rows = 128>,
      #softmax.schedule<lanes = row, vector = 8, vectors = 4, threads = 64, rows = 8, blocks = 128, exchange = workspace, keep = nothing, elastic = true, max_rows = 128>,
      // Long aligned rows, at most 1024 of them.
      #softmax.schedule<lanes = row, vector = 4, vectors = 16, threads = 32, rows = 16, keep = input, elastic = true, max_rows = 1024>,
      #softmax.schedule<lanes = row, vector = 4, vectors = 16, threads = 32, rows = 8, blocks = 128, exchange = workspace, keep = input, elastic = true, max_width = 5792, max_rows = 1024>,
      #softmax.schedule<lanes = row, vector = 4, vectors = 16, threads = 64, rows = 8, blocks = 128, exchange = workspace, keep = input, elastic = true, max_width = 23170, max_rows = 1024>,
      #softmax.schedule<lanes = row, vector = 8, vectors = 4, threads = 64, rows = 8, blocks = 128, exchange = workspace, keep = nothing, elastic = true, max_rows = 1024>,
      // Long aligned rows, at most 8192 of them.
      #softmax.schedule<lanes = row, vector = 4, vectors = 16, threads = 32, rows = 16, keep = input, elastic = true, max_rows = 8192>,
      #softmax.schedule<lanes = row, vector = 4, vectors = 16, threads = 32, rows = 8, blocks = 128, exchange = workspace, keep = input, elastic = true, max_width = 2896, max_rows = 8192>,
      #softmax.schedule<lanes = row, vector = 8, vectors = 4, threads = 64, rows = 8, blocks = 128, exchange = workspace, keep = nothing, elastic = true, max_rows = 8192>,
      // Long aligned rows.
      #softmax.schedule<lanes = row, vector = 4, vectors = 24, threads = 32, rows = 16, keep = input, elastic = true, max_width = 430>,
      #softmax.schedule<lanes = row, vector = 4, vectors = 16, threads = 32, rows = 16, keep = input, elastic = true>,
      #softmax.schedule<lanes = row, vector = 4, vectors = 24, threads = 32, rows = 16, keep = input, elastic = true>,
      #softmax.schedule<lanes = row, vector = 8, vectors = 4, threads = 64, rows = 8, keep = nothing, elastic = true>,
      // Short ragged rows.
      #softmax.schedule<lanes = row, vector = 1, vectors = 4, threads = 1, rows = 256, keep = exponentials, elastic = true>,
      #softmax.schedule<lanes = row, vector = 1, vectors = 16, threads = 1, rows = 128, keep = exponentials, elastic = true>,
      #softmax.schedule<lanes = row, vector = 1, vectors = 32, threads = 1, rows = 256, keep = exponentials, elastic = true>, // adjusted
      #softmax.schedule<lanes = row, vector = 1, vectors = 32, threads = 16, rows = 32, keep = exponentials, elastic = true, max_width = 256>,
      // Long ragged rows, at most 128 of them.
      #softmax.schedule<lanes = row, vector = 1, vectors = 32, threads = 16, rows = 32, keep = exponentials, elastic = true, max_rows = 128>,
      #softmax.schedule<lanes = row, vector = 1, vectors = 16, threads = 16, rows = 32, blocks = 128, exchange = workspace, keep = nothing, elastic = true, max_rows = 128>,
      // Long ragged rows, at most 1024 of them.
      #softmax.schedule<lanes = row, vector = 1, vectors = 32, threads = 16, rows = 32, keep = exponentials, elastic = true, max_rows = 1024>,
      #softmax.schedule<lanes = row, vector = 1, vectors = 16, threads = 16, rows = 32, blocks = 128, exchange = workspace, keep = nothing, elastic = true, max_rows = 1024>,
      // Long ragged rows.
      #softmax.schedule<lanes = row, vector = 1, vectors = 32, threads = 16, rows = 32, keep = exponentials, elastic = true>,
      #softmax.schedule<lanes = row, vector = 1, vectors = 16, threads = 16, rows = 32, keep = nothing, elastic = true>
    ],
    row_32 = [
      // Short aligned rows.
      #softmax.schedule<lanes = row, vector = 4, vectors = 4, threads = 1, rows = 128, keep = exponentials, elastic = true>,
      #softmax.schedule<lanes = row, vector = 4, vectors = 24, threads = 1, rows = 128, keep = exponentials, elastic = true, max_width = 11>,
      #softmax.schedule<lanes = row, vector = 4, vectors = 12, threads = 32, rows = 16, keep = exponentials, elastic = true, max_width = 170>,
      #softmax.schedule<lanes = row, vector = 4, vectors = 12, threads = 64, rows = 8, keep = exponentials, elastic = true, max_width = 224>,
      #softmax.schedule<lanes = row, vector = 4, vectors = 12, threads = 32, rows = 16, keep = exponentials, elastic = true, max_width = 256>,
      // Long aligned rows, at most 128 of them.
      #softmax.schedule<lanes = row, vector = 4, vectors = 12, threads = 64, rows = 8, keep = exponentials, elastic = true, max_rows = 128>,
      #softmax.schedule<lanes = row, vector = 4, vectors = 4, threads = 64, rows = 8, blocks = 128, exchange = workspace, keep = nothing, elastic = true, max_width = 1448, max_rows = 128>,
      #softmax.schedule<lanes = row, vector = 4, vectors = 8, threads = 64, rows = 4, blocks = 128, exchange = workspace, keep = exponentials, elastic = true, max_width = 23170, max_rows = 128>,
      #softmax.schedule<lanes = row, vector = 4, vectors = 16, threads = 128, rows = 4, blocks = 128, exchange = workspace, keep = exponentials, elastic = true, max_width = 92681, max_rows = 128>,
      #softmax.schedule<lanes = row, vector = 4, vectors = 4, threads = 64, rows = 8, blocks = 128, exchange = workspace, keep = nothing, elastic = true, max_rows = 128>,
      // Long aligned rows, at most 1024 of them.
      #softmax.schedule<lanes = row, vector = 4, vectors = 12, threads = 64, rows = 8, keep = exponentials, elastic = true, max_rows = 1024>,
      #softmax.schedule<lanes = row, vector = 4, vectors = 8, threads = 64, rows = 4, blocks = 128, exchange = workspace, keep = exponentials, elastic = true, max_width = 5792, max_rows = 1024>,
      #softmax.schedule<lanes = row, vector = 4, vectors = 16, threads = 128, rows = 4, blocks = 128, exchange = workspace, keep = exponentials, elastic = true, max_width = 46340, max_rows = 1024>,
      #softmax.schedule<lanes = row, vector = 4, vectors = 4, threads = 64, rows = 8, blocks = 128, exchange = workspace, keep = nothing, elastic = true, max_rows = 1024>,
      // Long aligned rows, at most 8192 of them.
      #softmax.schedule<lanes = row, vector = 4, vectors = 12, threads = 64, rows = 8, keep = exponentials, elastic = true, max_rows = 8192>,
      #softmax.schedule<lanes = row, vector = 4, vectors = 16, threads = 128, rows = 4, blocks = 128, exchange = workspace, keep = exponentials, elastic = true, max_width = 2896, max_rows = 8192>,
      #softmax.schedule<lanes = row, vector = 4, vectors = 16, threads = 64, rows = 8, blocks = 128, exchange = workspace, keep = exponentials, elastic = true, max_width = 23170, max_rows = 8192>,
      #softmax.schedule<lanes = row, vector = 4, vectors = 4, threads = 64, rows = 8, blocks = 128, exchange = workspace, keep = nothing, elastic = true, max_rows = 8192>,
      // Long aligned rows.
      #softmax.schedule<lanes = row, vector = 4, vectors = 12, threads = 32, rows = 16, keep = exponentials, elastic = true>,
      #softmax.schedule<lanes = row, vector = 4, vectors = 12, threads = 64, rows = 8, keep = exponentials, elastic = true>,
      #softmax.schedule<lanes = row, vector = 4, vectors = 16, threads = 64, rows = 8, blocks = 128, exchange = workspace, keep = exponentials, elastic = true>,
      #softmax.schedule<lanes = row, vector = 4, vectors = 4, threads = 64, rows = 8, blocks = 128, exchange = workspace, keep = nothing, elastic = true>,
      // Short ragged rows.
      #softmax.schedule<lanes = row, vector = 1, vectors = 8, threads = 1, rows = 256, keep = exponentials, elastic = true>,
      #softmax.schedule<lanes = row, vector = 1, vectors = 16, threads = 16, rows = 32, keep = nothing, elastic = true, max_width = 256>,
      // Long ragged rows, at most 128 of them.
      #softmax.schedule<lanes = row, vector = 1, vectors = 16, threads = 16, rows = 32, keep = nothing, elastic = true, max_width = 1024, max_rows = 128>,
      #softmax.schedule<lanes = row, vector = 1, vectors = 16, threads = 16, rows = 32, blocks = 128, exchange = workspace, keep = nothing, elastic = true, max_rows = 128>,
      // Long ragged rows, at most 1024 of them.
      #softmax.schedule<lanes = row, vector = 1, vectors = 16, threads = 16, rows = 32, keep = nothing, elastic = true, max_width = 1116, max_rows = 1024>,
      #softmax.schedule<lanes = row, vector = 1, vectors = 16, threads = 16, rows = 32, blocks = 128, exchange = workspace, keep = nothing, elastic = true, max_rows = 1024>,
      // Long ragged rows.
      #softmax.schedule<lanes = row, vector = 1, vectors = 16, threads = 16, rows = 32, keep = nothing, elastic = true>
    ]
  }
}} {}
