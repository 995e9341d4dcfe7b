// RUN: nki-opt %s --split-input-file --verify-diagnostics | filecheck %s

// The rules of matmul and transpose.

func.func @result_in_sbuf() {
  %a = nki.alloc : !nki.tensor<4x4xf32, sbuf>
  // CHECK: :[[# @LINE + 1]]: error: `dst` must be a tensor in psum, found a tensor (4, 4) float32 in sbuf
  nki.nc_matmul(dst = %a, stationary = %a, moving = %a)
  func.return
}

// -----

func.func @depths_differ() {
  %d = nki.alloc : !nki.tensor<4x8xf32, psum>
  %s = nki.alloc : !nki.tensor<16x4xf32, sbuf>
  %m = nki.alloc : !nki.tensor<17x8xf32, sbuf>
  // CHECK: :[[# @LINE + 1]]: error: nki.nc_matmul: `moving` must have 16 partitions, like `stationary` (16, 4), found (17, 8)
  nki.nc_matmul(dst = %d, stationary = %s, moving = %m)
  func.return
}

// -----

func.func @stationary_too_wide() {
  %d = nki.alloc : !nki.tensor<128x8xf32, psum>
  %s = nki.alloc : !nki.tensor<16x129xf32, sbuf>
  %m = nki.alloc : !nki.tensor<16x8xf32, sbuf>
  // CHECK: :[[# @LINE + 1]]: error: nki.nc_matmul: `stationary` must be at most (128, 128), found (16, 129)
  nki.nc_matmul(dst = %d, stationary = %s, moving = %m)
  func.return
}

// -----

builtin.module attributes {nki.target = "trn2"} {
  func.func @moving_beyond_one_bank() {
    %d = nki.alloc : !nki.tensor<4x513xf32, psum>
    %s = nki.alloc : !nki.tensor<16x4xf32, sbuf>
    %m = nki.alloc : !nki.tensor<16x513xf32, sbuf>
    // CHECK: :[[# @LINE + 1]]: error: nki.nc_matmul: `moving` may have 512 free elements on trn2, found 513
    nki.nc_matmul(dst = %d, stationary = %s, moving = %m)
    func.return
  }
}

// -----

builtin.module attributes {nki.target = "trn3"} {
  // CHECK: func.func @trn3_fills_all_banks(
  func.func @trn3_fills_all_banks() {
    %d = nki.alloc : !nki.tensor<4x4096xf32, psum>
    %s = nki.alloc : !nki.tensor<16x4xf32, sbuf>
    %m = nki.alloc : !nki.tensor<16x4096xf32, sbuf>
    nki.nc_matmul(dst = %d, stationary = %s, moving = %m)
    func.return
  }
}

// -----

func.func @result_shape() {
  %d = nki.alloc : !nki.tensor<8x4xf32, psum>
  %s = nki.alloc : !nki.tensor<16x4xf32, sbuf>
  %m = nki.alloc : !nki.tensor<16x8xf32, sbuf>
  // CHECK: :[[# @LINE + 1]]: error: nki.nc_matmul: `dst` must have 4 partitions of 8 elements, found (8, 4)
  nki.nc_matmul(dst = %d, stationary = %s, moving = %m)
  func.return
}

// -----

func.func @integers() {
  %d = nki.alloc : !nki.tensor<4x8xf32, psum>
  %s = nki.alloc : !nki.tensor<16x4xi8, sbuf>
  %m = nki.alloc : !nki.tensor<16x8xi8, sbuf>
  // CHECK: :[[# @LINE + 1]]: error: nki.nc_matmul: `stationary` must be float8_e4m3 or {{.*}}, found int8
  nki.nc_matmul(dst = %d, stationary = %s, moving = %m)
  func.return
}

// -----

builtin.module attributes {nki.target = "trn2"} {
  func.func @no_ocp_float8() {
    %d = nki.alloc : !nki.tensor<4x8xf32, psum>
    %s = nki.alloc : !nki.tensor<16x4xbf16, sbuf>
    %m = nki.alloc : !nki.tensor<16x8xf8E4M3FN, sbuf>
    // CHECK: :[[# @LINE + 1]]: error: nki.nc_matmul: `moving` must be {{.*}}, found float8_e4m3fn
    nki.nc_matmul(dst = %d, stationary = %s, moving = %m)
    func.return
  }
}

// -----

func.func @mixed_widths() {
  %d = nki.alloc : !nki.tensor<4x8xf32, psum>
  %s = nki.alloc : !nki.tensor<16x4xf32, sbuf>
  %m = nki.alloc : !nki.tensor<16x8xbf16, sbuf>
  // CHECK: :[[# @LINE + 1]]: error: nki.nc_matmul: a float32 `stationary` cannot be multiplied by a bfloat16 `moving`
  nki.nc_matmul(dst = %d, stationary = %s, moving = %m)
  func.return
}

// -----

func.func @mixed_float8_formats() {
  %d = nki.alloc : !nki.tensor<4x8xf32, psum>
  %s = nki.alloc : !nki.tensor<16x4xf8E4M3, sbuf>
  %m = nki.alloc : !nki.tensor<16x8xf8E4M3FN, sbuf>
  // CHECK: :[[# @LINE + 1]]: error: nki.nc_matmul: a float8_e4m3 `stationary` cannot be multiplied by a float8_e4m3fn `moving`
  nki.nc_matmul(dst = %d, stationary = %s, moving = %m)
  func.return
}

// -----

builtin.module attributes {nki.target = "trn2"} {
  func.func @narrow_result() {
    %d = nki.alloc : !nki.tensor<4x8xbf16, psum>
    %s = nki.alloc : !nki.tensor<16x4xbf16, sbuf>
    %m = nki.alloc : !nki.tensor<16x8xbf16, sbuf>
    // CHECK: :[[# @LINE + 1]]: error: nki.nc_matmul: `dst` must be float32, found bfloat16
    nki.nc_matmul(dst = %d, stationary = %s, moving = %m)
    func.return
  }
}

// -----

builtin.module attributes {nki.target = "trn3"} {
  // CHECK: func.func @trn3_has_narrow_results(
  func.func @trn3_has_narrow_results() {
    %d = nki.alloc : !nki.tensor<4x8xbf16, psum>
    %s = nki.alloc : !nki.tensor<16x4xf8E4M3FN, sbuf>
    %m = nki.alloc : !nki.tensor<16x8xbf16, sbuf>
    nki.nc_matmul(dst = %d, stationary = %s, moving = %m)
    func.return
  }
}

// -----

builtin.module attributes {nki.target = "trn2"} {
  // CHECK: func.func @a_transpose_keeps_its_dtype(
  func.func @a_transpose_keeps_its_dtype() {
    %d = nki.alloc : !nki.tensor<4x4xf16, psum>
    %s = nki.alloc : !nki.tensor<4x4xf16, sbuf>
    %m = nki.alloc : !nki.tensor<4x4xf16, sbuf>
    nki.nc_matmul(dst = %d, stationary = %s, moving = %m, is_transpose = true)
    func.return
  }
}

// -----

builtin.module attributes {nki.target = "trn1"} {
  func.func @no_double_row() {
    %d = nki.alloc : !nki.tensor<4x8xf32, psum>
    %s = nki.alloc : !nki.tensor<16x2x4xf8E5M2, sbuf>
    %m = nki.alloc : !nki.tensor<16x2x8xf8E5M2, sbuf>
    // CHECK: :[[# @LINE + 1]]: error: nki.nc_matmul: trn1 has no double_row mode
    nki.nc_matmul(dst = %d, stationary = %s, moving = %m, perf_mode = double_row)
    func.return
  }
}

// -----

builtin.module attributes {nki.target = "trn2"} {
  func.func @double_row_of_wide_numbers() {
    %d = nki.alloc : !nki.tensor<4x8xf32, psum>
    %s = nki.alloc : !nki.tensor<16x2x4xbf16, sbuf>
    %m = nki.alloc : !nki.tensor<16x2x8xbf16, sbuf>
    // CHECK: :[[# @LINE + 1]]: error: nki.nc_matmul: `stationary` must be float8_e4m3 or float8_e5m2, found bfloat16
    nki.nc_matmul(dst = %d, stationary = %s, moving = %m, perf_mode = double_row)
    func.return
  }
}

// -----

func.func @double_row_without_pairs() {
  %d = nki.alloc : !nki.tensor<4x8xf32, psum>
  %s = nki.alloc : !nki.tensor<16x8xf8E5M2, sbuf>
  %m = nki.alloc : !nki.tensor<16x2x8xf8E5M2, sbuf>
  // CHECK: :[[# @LINE + 1]]: error: nki.nc_matmul: double_row needs operands of shape (partitions, 2, ...), found (16, 8)
  nki.nc_matmul(dst = %d, stationary = %s, moving = %m, perf_mode = double_row)
  func.return
}

// -----

func.func @double_row_with_column_tiling() {
  %d = nki.alloc : !nki.tensor<4x8xf32, psum>
  %s = nki.alloc : !nki.tensor<16x2x4xf8E5M2, sbuf>
  %m = nki.alloc : !nki.tensor<16x2x8xf8E5M2, sbuf>
  // CHECK: :[[# @LINE + 1]]: error: nki.nc_matmul: double_row excludes column tiling
  nki.nc_matmul(dst = %d, stationary = %s, moving = %m, tile_position = [0, 0], tile_size = [128, 64], perf_mode = double_row)
  func.return
}

// -----

func.func @tile_size_alone() {
  %d = nki.alloc : !nki.tensor<4x8xf32, psum>
  %s = nki.alloc : !nki.tensor<16x4xf32, sbuf>
  %m = nki.alloc : !nki.tensor<16x8xf32, sbuf>
  // CHECK: :[[# @LINE + 1]]: error: nki.nc_matmul: `tile_size` and `tile_position` must both be pairs, found (64, 64) and ()
  nki.nc_matmul(dst = %d, stationary = %s, moving = %m, tile_size = [64, 64])
  func.return
}

// -----

builtin.module attributes {nki.target = "trn1"} {
  func.func @small_array_tile() {
    %d = nki.alloc : !nki.tensor<4x8xf32, psum>
    %s = nki.alloc : !nki.tensor<16x4xf32, sbuf>
    %m = nki.alloc : !nki.tensor<16x8xf32, sbuf>
    // CHECK: :[[# @LINE + 1]]: error: nki.nc_matmul: `tile_size` must be from (64, 128) on trn1, found (32, 32)
    nki.nc_matmul(dst = %d, stationary = %s, moving = %m, tile_position = [0, 0], tile_size = [32, 32])
    func.return
  }
}

// -----

func.func @array_tile_out_of_step() {
  %d = nki.alloc : !nki.tensor<4x8xf32, psum>
  %s = nki.alloc : !nki.tensor<16x4xf32, sbuf>
  %m = nki.alloc : !nki.tensor<16x8xf32, sbuf>
  // CHECK: :[[# @LINE + 1]]: error: nki.nc_matmul: `tile_position` must be multiples of (64, 64) in the array, found (32, 0)
  nki.nc_matmul(dst = %d, stationary = %s, moving = %m, tile_position = [32, 0], tile_size = [64, 64])
  func.return
}

// -----

func.func @stationary_beyond_its_array_tile() {
  %d = nki.alloc : !nki.tensor<4x8xf32, psum>
  %s = nki.alloc : !nki.tensor<33x4xf32, sbuf>
  %m = nki.alloc : !nki.tensor<33x8xf32, sbuf>
  // CHECK: :[[# @LINE + 1]]: error: nki.nc_matmul: `stationary` must be at most (32, 64), found (33, 4)
  nki.nc_matmul(dst = %d, stationary = %s, moving = %m, tile_position = [0, 0], tile_size = [32, 64])
  func.return
}

// -----

func.func @transpose_shape() {
  %a = nki.alloc : !nki.tensor<4x8xf32, sbuf>
  // CHECK: :[[# @LINE + 1]]: error: nki.nc_transpose: `dst` must have 8 partitions of 4 elements, found (4, 8)
  nki.nc_transpose(dst = %a, data = %a)
  func.return
}

// -----

func.func @vector_transpose_converts() {
  %a = nki.alloc : !nki.tensor<4x8xf32, sbuf>
  %b = nki.alloc : !nki.tensor<8x4xbf16, sbuf>
  // CHECK: :[[# @LINE + 1]]: error: nki.nc_transpose: `dst` must be float32, found bfloat16
  nki.nc_transpose(dst = %b, data = %a)
  func.return
}

// -----

func.func @vector_transpose_too_large() {
  %a = nki.alloc : !nki.tensor<4x33xf32, sbuf>
  %b = nki.alloc : !nki.tensor<33x4xf32, sbuf>
  // CHECK: :[[# @LINE + 1]]: error: nki.nc_transpose: the vector engine transposes at most (32, 32), found (4, 33)
  nki.nc_transpose(dst = %b, data = %a)
  func.return
}

// -----

func.func @tensor_transpose_into_sbuf() {
  %a = nki.alloc : !nki.tensor<4x4xf32, sbuf>
  // CHECK: :[[# @LINE + 1]]: error: nki.nc_transpose: the tensor engine transposes from sbuf to psum, found sbuf to sbuf
  nki.nc_transpose(dst = %a, data = %a, engine = tensor)
  func.return
}

// -----

builtin.module attributes {nki.target = "trn2"} {
  func.func @tensor_transpose_widens() {
    %a = nki.alloc : !nki.tensor<4x8xbf16, sbuf>
    %p = nki.alloc : !nki.tensor<8x4xf32, psum>
    // CHECK: :[[# @LINE + 1]]: error: nki.nc_transpose: `dst` must be bfloat16, found float32
    nki.nc_transpose(dst = %p, data = %a)
    func.return
  }
}

// -----

builtin.module attributes {nki.target = "trn1"} {
  // CHECK: func.func @trn1_transposes_by_a_matmul(
  func.func @trn1_transposes_by_a_matmul() {
    %a = nki.alloc : !nki.tensor<4x8xbf16, sbuf>
    %p = nki.alloc : !nki.tensor<8x4xf32, psum>
    nki.nc_transpose(dst = %p, data = %a)
    func.return
  }
}
