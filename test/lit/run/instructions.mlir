// RUN: nki-run %s -i ramp --reference | filecheck %s --match-full-lines
// RUN: nki-run %s -i ramp | filecheck %s --match-full-lines
// RUN: nki-run %s -i ramp -p nki-lower --reference | filecheck %s --match-full-lines
// RUN: nki-run %s -i ramp -p nki-lower | filecheck %s --match-full-lines

// Each instruction on x = [[0, 1, 2, 3], [4, 5, 6, 7]], stored to an argument of its own.

!array = !nki.tensor<2x4xf32, shared_hbm>
!tile = !nki.tensor<2x4xf32, sbuf>
!column = !nki.tensor<2x1xf32, sbuf>

func.func @kernel(
    %x: !array, %two_stages: !array, %centred: !array, %squares: !array, %inverse: !array,
    %causal: !array, %masked: !array, %gathered: !array, %scattered: !array,
    %sums: !nki.tensor<2x1xf32, shared_hbm>, %product: !nki.tensor<2x2xf32, shared_hbm>,
    %rounded: !nki.tensor<2x4xi8, shared_hbm>) {
  %a = nki.alloc : !tile
  nki.dma_copy(dst = %a, src = %x)

  // (10 - x) * 2
  // CHECK:      two_stages: 2x4 float32
  // CHECK-NEXT:   20 18 16 14
  // CHECK-NEXT:   12 10 8 6
  %b = nki.alloc : !tile
  nki.tensor_scalar(dst = %b, data = %a, op0 = subtract, operand0 = 10, reverse0 = true, op1 = multiply, operand1 = 2)
  nki.dma_copy(dst = %two_stages, src = %b)

  // (x - its row's maximum) * x
  // CHECK-NEXT: centred: 2x4 float32
  // CHECK-NEXT:   -0 -2 -2 0
  // CHECK-NEXT:   -12 -10 -6 0
  %peak = nki.alloc : !column
  %c = nki.alloc : !tile
  nki.tensor_reduce(dst = %peak, op = maximum, data = %a, axis = [1], negate = true)
  nki.scalar_tensor_tensor(dst = %c, data = %a, op0 = add, operand0 = %peak, op1 = multiply, operand1 = %a)
  nki.dma_copy(dst = %centred, src = %c)

  // (2 x + 1) ** 2
  // CHECK-NEXT: squares: 2x4 float32
  // CHECK-NEXT:   1 9 25 49
  // CHECK-NEXT:   81 121 169 225
  %d = nki.alloc : !tile
  %total = nki.alloc : !column
  nki.activation(dst = %d, op = square, data = %a, bias = 1.0, scale = 2.0, reduce_op = add, reduce_res = %total, reduce_cmd = reset_reduce)
  nki.dma_copy(dst = %squares, src = %d)

  // 1 / min(x, 2)
  // CHECK-NEXT: inverse: 2x4 float32
  // CHECK-NEXT:   inf 1 0.5 0.5
  // CHECK-NEXT:   0.5 0.5 0.5 0.5
  %e = nki.alloc : !tile
  nki.memset(dst = %e, value = 2)
  nki.tensor_tensor(dst = %e, data1 = %a, data2 = %e, op = minimum)
  nki.reciprocal(dst = %e, data = %e)
  nki.dma_copy(dst = %inverse, src = %e)

  // x where column <= row + 1
  // CHECK-NEXT: causal: 2x4 float32
  // CHECK-NEXT:   0 1 -inf -inf
  // CHECK-NEXT:   4 5 6 -inf
  %f = nki.alloc : !tile
  nki.affine_select(dst = %f, pattern = [[-1, 4]], channel_multiplier = 1, on_true_tile = %a, on_false_value = -inf, cmp_op = greater_equal, offset = 1)
  nki.dma_copy(dst = %causal, src = %f)

  // x where row + column >= 2
  // CHECK-NEXT: masked: 2x4 float32
  // CHECK-NEXT:   -1 -1 2 3
  // CHECK-NEXT:   -1 5 6 7
  %g = nki.alloc : !tile
  nki.memset(dst = %g, value = -1)
  nki.masked_copy(dst = %g, src = %x, where = [[1, 1] + 0 ge 2])
  nki.dma_copy(dst = %masked, src = %g)

  // Both by the rows [1, 0].
  // CHECK-NEXT: gathered: 2x4 float32
  // CHECK-NEXT:   4 5 6 7
  // CHECK-NEXT:   0 1 2 3
  // CHECK-NEXT: scattered: 2x4 float32
  // CHECK-NEXT:   12 10 8 6
  // CHECK-NEXT:   20 18 16 14
  %rows = nki.alloc : !nki.tensor<2x1xi32, sbuf>
  %h = nki.alloc : !tile
  nki.iota(dst = %rows, pattern = [[0, 1]], offset = 1, channel_multiplier = -1)
  nki.dma_gather(dst = %h, src = %x, rows = %rows)
  nki.dma_copy(dst = %gathered, src = %h)
  nki.dma_scatter(dst = %scattered, src = %b, rows = %rows)

  // The sums of the squares above.
  // CHECK-NEXT: sums: 2x1 float32
  // CHECK-NEXT:   84
  // CHECK-NEXT:   596
  nki.dma_copy(dst = %sums, src = %total)

  // x @ x.T, twice over
  // CHECK-NEXT: product: 2x2 float32
  // CHECK-NEXT:   28 76
  // CHECK-NEXT:   76 252
  %turned = nki.alloc : !nki.tensor<4x2xf32, sbuf>
  %p = nki.alloc : !nki.tensor<2x2xf32, psum>
  %i = nki.alloc : !nki.tensor<2x2xf32, sbuf>
  nki.nc_transpose(dst = %turned, data = %a)
  nki.for sequential %k = 0 to 2 {
    nki.nc_matmul(dst = %p, stationary = %turned, moving = %turned, accumulate = %k gt 0)
  }
  nki.tensor_copy(dst = %i, src = %p)
  nki.dma_copy(dst = %product, src = %i)

  // x / 2, with ties to even
  // CHECK-NEXT: rounded: 2x4 int8
  // CHECK-NEXT:   0 0 1 2
  // CHECK-NEXT:   2 2 3 4
  %j = nki.alloc : !nki.tensor<2x4xi8, sbuf>
  nki.tensor_scalar(dst = %j, data = %a, op0 = multiply, operand0 = 0.5)
  nki.dma_copy(dst = %rounded, src = %j)
  func.return
}
