// RUN: nki-opt %s --split-input-file --verify-diagnostics | filecheck %s

// The rules of activation, iota and affine_select.

func.func @activation_extent() {
  %a = nki.alloc : !nki.tensor<4x8xf32, sbuf>
  %b = nki.alloc : !nki.tensor<4x9xf32, sbuf>
  // CHECK: :[[# @LINE + 1]]: error: nki.activation: `data` must have 4 partitions of 8 elements, like `dst` (4, 8), found (4, 9)
  nki.activation(dst = %a, op = exp, data = %b)
  func.return
}

// -----

func.func @bias_shape() {
  %a = nki.alloc : !nki.tensor<4x8xf32, sbuf>
  // CHECK: :[[# @LINE + 1]]: error: nki.activation: `bias` must have shape (4, 1), found (4, 8)
  nki.activation(dst = %a, op = exp, data = %a, bias = %a)
  func.return
}

// -----

func.func @reduction_shape() {
  %a = nki.alloc : !nki.tensor<4x8xf32, sbuf>
  %c = nki.alloc : !nki.tensor<3x1xf32, sbuf>
  // CHECK: :[[# @LINE + 1]]: error: nki.activation: `reduce_res` must have shape (4, 1), found (3, 1)
  nki.activation(dst = %a, op = exp, data = %a, reduce_res = %c)
  func.return
}

// -----

func.func @activation_packed() {
  %a = nki.alloc : !nki.tensor<4x8xf32, sbuf>
  %b = nki.alloc : !nki.tensor<4x8xvector<4xf8E5M2>, sbuf>
  // CHECK: :[[# @LINE + 1]]: error: nki.activation: `data` must have an unpacked dtype, found float8_e5m2_x4
  nki.activation(dst = %a, op = exp, data = %b)
  func.return
}

// -----

func.func @narrow_scale() {
  %a = nki.alloc : !nki.tensor<4x8xf32, sbuf>
  %c = nki.alloc : !nki.tensor<4x1xbf16, sbuf>
  // CHECK: :[[# @LINE + 1]]: error: nki.activation: `scale` must be float32, found bfloat16
  nki.activation(dst = %a, op = exp, data = %a, scale = %c)
  func.return
}

// -----

func.func @tfloat32_bias() {
  %a = nki.alloc : !nki.tensor<4x8xf32, sbuf>
  %c = nki.alloc : !nki.tensor<4x1xtf32, sbuf>
  // CHECK: :[[# @LINE + 1]]: error: nki.activation: `bias` must be {{.*}}, found tfloat32
  nki.activation(dst = %a, op = exp, data = %a, bias = %c)
  func.return
}

// -----

builtin.module attributes {nki.target = "trn1"} {
  func.func @immediate_bias() {
    %a = nki.alloc : !nki.tensor<4x8xf32, sbuf>
    // CHECK: :[[# @LINE + 1]]: error: nki.activation: `bias` must be a tile on trn1, found 1.5
    nki.activation(dst = %a, op = exp, data = %a, bias = 1.5)
    func.return
  }
}

// -----

builtin.module attributes {nki.target = "trn1"} {
  func.func @reciprocal_with_a_bias() {
    %a = nki.alloc : !nki.tensor<4x8xf32, sbuf>
    %c = nki.alloc : !nki.tensor<4x1xf32, sbuf>
    // CHECK: :[[# @LINE + 1]]: error: nki.activation: reciprocal takes no `bias` on trn1
    nki.activation(dst = %a, op = reciprocal, data = %a, bias = %c)
    func.return
  }
}

// -----

builtin.module attributes {nki.target = "trn2"} {
  func.func @no_log1p() {
    %a = nki.alloc : !nki.tensor<4x8xf32, sbuf>
    // CHECK: :[[# @LINE + 1]]: error: nki.activation: trn2 has no log1p
    nki.activation(dst = %a, op = log1p, data = %a)
    func.return
  }
}

// -----

func.func @reduction_without_operator() {
  %a = nki.alloc : !nki.tensor<4x8xf32, sbuf>
  // CHECK: :[[# @LINE + 1]]: error: nki.activation: `reduce_cmd` reset_reduce needs `reduce_op`
  nki.activation(dst = %a, op = exp, data = %a, reduce_cmd = reset_reduce)
  func.return
}

// -----

func.func @iota_count() {
  %i = nki.alloc : !nki.tensor<4x8xi32, sbuf>
  // CHECK: :[[# @LINE + 1]]: error: nki.iota: `pattern` must give 8 elements for each partition, found 7
  nki.iota(dst = %i, pattern = [[1, 7]])
  func.return
}

// -----

func.func @iota_dimensions() {
  %i = nki.alloc : !nki.tensor<4x8xi32, sbuf>
  // CHECK: :[[# @LINE + 1]]: error: nki.iota: `pattern` may have 4 dimensions, found 5
  nki.iota(dst = %i, pattern = [[1, 1], [1, 1], [1, 1], [1, 1], [1, 8]])
  func.return
}

// -----

func.func @iota_packed() {
  %b = nki.alloc : !nki.tensor<4x8xvector<4xf8E5M2>, sbuf>
  // CHECK: :[[# @LINE + 1]]: error: nki.iota: `dst` must have an unpacked dtype, found float8_e5m2_x4
  nki.iota(dst = %b, pattern = [[1, 8]])
  func.return
}

// -----

func.func @select_extent() {
  %a = nki.alloc : !nki.tensor<4x8xf32, sbuf>
  %b = nki.alloc : !nki.tensor<4x9xf32, sbuf>
  // CHECK: :[[# @LINE + 1]]: error: nki.affine_select: `on_true_tile` must have 4 partitions of 8 elements, like `dst` (4, 8), found (4, 9)
  nki.affine_select(dst = %a, pattern = [[1, 8]], channel_multiplier = 0, on_true_tile = %b, on_false_value = 0)
  func.return
}

// -----

func.func @select_count() {
  %a = nki.alloc : !nki.tensor<4x8xf32, sbuf>
  // CHECK: :[[# @LINE + 1]]: error: nki.affine_select: `pattern` must give 8 elements for each partition, found 6
  nki.affine_select(dst = %a, pattern = [[1, 2], [1, 3]], channel_multiplier = 0, on_true_tile = %a, on_false_value = 0)
  func.return
}

// -----

func.func @select_packed() {
  %a = nki.alloc : !nki.tensor<4x8xf32, sbuf>
  %b = nki.alloc : !nki.tensor<4x8xvector<4xf8E5M2>, sbuf>
  // CHECK: :[[# @LINE + 1]]: error: nki.affine_select: `on_true_tile` must have an unpacked dtype, found float8_e5m2_x4
  nki.affine_select(dst = %a, pattern = [[1, 8]], channel_multiplier = 0, on_true_tile = %b, on_false_value = 0)
  func.return
}
