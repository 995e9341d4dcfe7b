// RUN: %roundtrip

// Each instruction with its defaults, and with every field set.

builtin.module attributes {nki.target = "trn3"} {
  func.func @dma(%x: !nki.tensor<4x8xf32, shared_hbm>) {
    %a = nki.alloc : !nki.tensor<4x8xf32, sbuf>
    %rows = nki.alloc : !nki.tensor<4x1xi32, sbuf>
    nki.dma_copy(dst = %a, src = %x)
    nki.dma_copy(dst = %x, src = %a, priority = 0, oob_mode = skip, dge_mode = hwdge, engine = sync) {name = "store"}
    nki.dma_gather(dst = %a, src = %x, rows = %rows)
    nki.dma_gather(dst = %a, src = %x, rows = %rows, priority = 1, oob_mode = skip)
    nki.dma_scatter(dst = %x, src = %a, rows = %rows)
    nki.dma_scatter(dst = %x, src = %a, rows = %rows, priority = 2, oob_mode = skip)
    nki.for affine %i = 0 to 2 {
      nki.masked_copy(dst = %a, src = %x, where = [[1, 0] + %i * 4 lt 7, [1, -1] + -2 ne 0])
    }
    %mask = nki.alloc : !nki.tensor<4x8xi32, sbuf>
    nki.masked_copy(dst = %a, src = %a, mask = %mask, engine = vector)
    func.return
  }
  func.func @tensor_engine() {
    %a = nki.alloc : !nki.tensor<4x4xf32, sbuf>
    %pairs = nki.alloc : !nki.tensor<4x2x4xf8E5M2, sbuf>
    %p = nki.alloc : !nki.tensor<4x4xf32, psum>
    nki.nc_matmul(dst = %p, stationary = %a, moving = %a)
    nki.nc_matmul(dst = %p, stationary = %a, moving = %a, is_stationary_onezero = true, is_moving_onezero = true, is_transpose = true, accumulate = false)
    nki.nc_matmul(dst = %p, stationary = %pairs, moving = %pairs, accumulate = true, tile_position = [64, 0], tile_size = [64, 128], perf_mode = double_row)
    nki.for sequential %k = 0 to 4 {
      nki.nc_matmul(dst = %p, stationary = %a, moving = %a, accumulate = %k gt 0)
    }
    nki.nc_transpose(dst = %p, data = %a)
    nki.nc_transpose(dst = %a, data = %p, engine = vector)
    func.return
  }
  func.func @vector_engine() {
    %a = nki.alloc : !nki.tensor<4x8xf32, sbuf>
    %column = nki.alloc : !nki.tensor<4x1xf32, sbuf>
    nki.tensor_copy(dst = %a, src = %a)
    nki.tensor_copy(dst = %a, src = %a, engine = scalar)
    nki.memset(dst = %a, value = 0, engine = gpsimd)
    nki.tensor_tensor(dst = %a, data1 = %a, data2 = %a, op = add)
    nki.tensor_tensor(dst = %a, data1 = %a, data2 = %a, op = abs_max, engine = vector)
    nki.tensor_scalar(dst = %a, data = %a, op0 = relu)
    nki.tensor_scalar(dst = %a, data = %a, op0 = subtract, operand0 = %column, reverse0 = true, op1 = power, operand1 = 2, reverse1 = true, engine = vector)
    nki.scalar_tensor_tensor(dst = %a, data = %a, op0 = multiply, operand0 = 0.5, op1 = add, operand1 = %a)
    nki.scalar_tensor_tensor(dst = %a, data = %a, op0 = less, operand0 = %column, op1 = subtract, operand1 = %a, reverse0 = true, reverse1 = true)
    nki.tensor_reduce(dst = %column, op = add, data = %a, axis = [1])
    nki.tensor_reduce(dst = %column, op = maximum, data = %a, axis = [-1], negate = true, keepdims = true)
    nki.reciprocal(dst = %a, data = %a)
    func.return
  }
  func.func @scalar_and_gpsimd_engines() {
    %a = nki.alloc : !nki.tensor<4x8xf32, sbuf>
    %column = nki.alloc : !nki.tensor<4x1xf32, sbuf>
    nki.activation(dst = %a, op = exp, data = %a)
    nki.activation(dst = %a, op = gelu, data = %a, bias = -1.5, scale = %column)
    nki.activation(dst = %a, op = copy, data = %a, bias = %column, scale = 2.0, reduce_op = add, reduce_res = %column, reduce_cmd = reset_reduce)
    nki.iota(dst = %a, pattern = [[1, 8]])
    nki.affine_select(dst = %a, pattern = [[1, 8]], channel_multiplier = 0, on_true_tile = %a, on_false_value = 0)
    nki.for affine %i = 0 to 4 {
      nki.iota(dst = %a, pattern = [[-4, 2], [1, 4]], offset = %i * 8 - 1, channel_multiplier = 32)
      nki.affine_select(dst = %a, pattern = [[-1, 8]], channel_multiplier = 1, on_true_tile = %a, on_false_value = -inf, cmp_op = greater_equal, offset = %i * 4)
    }
    func.return
  }
  func.func @host() {
    %table = nki.alloc : !nki.tensor<2xf32, private_hbm>
    nki.constant(dst = %table, data = float32 "0x0000803F00000040")
    nki.device_print(print_prefix = "\22\C3\A9\22\0A", tensor = %table)
    func.return
  }
  func.func @immediates() {
    %a = nki.alloc : !nki.tensor<4x8xf32, sbuf>
    nki.memset(dst = %a, value = -0.0)
    nki.memset(dst = %a, value = 0.1)
    nki.memset(dst = %a, value = 0.30000000000000004)
    nki.memset(dst = %a, value = 1.0e-30)
    nki.memset(dst = %a, value = -3.4028234663852886e+38)
    nki.memset(dst = %a, value = inf)
    nki.memset(dst = %a, value = nan)
    nki.memset(dst = %a, value = -nan)
    nki.memset(dst = %a, value = 9223372036854775807)
    nki.memset(dst = %a, value = -9223372036854775808)
    func.return
  }
}
