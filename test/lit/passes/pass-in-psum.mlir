// RUN: nki-opt %s -p 'nki-pass-in-psum{at=1},nki-pass-in-psum{at=2}' | filecheck %s

!tile = !nki.tensor<4x128xf32, sbuf>
!hbm = !nki.tensor<4x128xf32, shared_hbm>

// Later chips read two inputs from SBUF at once, and gain nothing.
builtin.module attributes {nki.target = "trn1"} {
  // CHECK-LABEL: @one_of_two_inputs(
  // CHECK: %a = nki.alloc {{.*}}psum>
  // CHECK: %b = nki.alloc {{.*}}sbuf>
  func.func @one_of_two_inputs(%x: !hbm) {
    %a = nki.alloc : !tile
    %b = nki.alloc : !tile
    %y = nki.alloc : !tile
    nki.dma_copy(dst = %y, src = %x)
    nki.reciprocal(dst = %a, data = %y)
    nki.activation(dst = %b, op = exp, data = %y)
    nki.tensor_tensor(dst = %y, data1 = %a, data2 = %b, op = add) {nki.id = 1}
    func.return
  }

  // CHECK-LABEL: @a_tile_that_is_loaded(
  // CHECK: not passed in PSUM: no tile of its block would gain
  func.func @a_tile_that_is_loaded(%x: !hbm) {
    %a = nki.alloc : !tile
    %y = nki.alloc : !tile
    nki.dma_copy(dst = %a, src = %x)
    nki.tensor_tensor(dst = %y, data1 = %a, data2 = %a, op = add) {nki.id = 2}
    func.return
  }
}
