// RUN: nki-opt %s | filecheck %s

// The printer drops defaults, orders the fields, expands aliases and simplifies indices.

!tile = !nki.tensor<4x8xf32, sbuf>

func.func @kernel() {
  // CHECK: %a = nki.alloc : !nki.tensor<4x8xf32, sbuf>
  %a = nki.alloc : !tile
  // CHECK-NEXT: nki.activation(dst = %a, op = exp, data = %a)
  nki.activation(data = %a, scale = 1.0, op = exp, reduce_cmd = idle, dst = %a)
  // CHECK-NEXT: nki.for affine %i = 0 to 8 {
  nki.for affine %i = 0 to 2 * (3 + 1) step 1 {
    // CHECK-NEXT: nki.for affine %j = %i to (%i + 3) floordiv 4 {
    nki.for affine %j = 3 * %i - %i * 2 to %i ceildiv 4 {}
    // CHECK: nki.if (%i lt 3) {
    nki.if (%i * 2 + 1 lt %i + 4) {}
    // CHECK: nki.iota({{.*}}, offset = %i * 2 + 1)
    nki.iota(dst = %a, pattern = [[1, 8]], offset = (%i * 8 + 5) floordiv 4 + (%i * 4) mod 2)
  }
  // CHECK: nki.family assigned {{\[\[0, 0\], \[0, 32\]\]}} :
  %f = nki.family assigned [[0, 0], [0, 32], [0, 0], [0, 32]] : !nki.family<4 x !tile>
  func.return
}
