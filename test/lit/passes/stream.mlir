// RUN: nki-opt %s -p 'nki-stream{transfer=1 factor=4},nki-stream{transfer=2 factor=4}' | filecheck %s

!hbm = !nki.tensor<128x16384xf32, shared_hbm>
!part = !nki.tensor<128x1024xf32, shared_hbm>
!tile = !nki.tensor<128x1024xf32, sbuf>

// CHECK-LABEL: @panel(
// CHECK-NEXT: nki.for affine %m = 0 to 2
// CHECK:        nki.for affine %k = 0 to 16
// CHECK:          nki.ap %x[%k * 1024]
// CHECK-NEXT:     nki.dma_copy
// CHECK:          nki.for affine %m_1 = 0 to 4
// CHECK-NOT:        nki.dma_copy
func.func @panel(%x: !hbm) {
  %all = nki.family : !nki.family<16 x !tile>
  nki.for affine %j = 0 to 16 {
    %t = nki.member %all[%j]
    %from = nki.ap %x[%j * 1024] [[16384, 128], [1, 1024]] : !part
    nki.dma_copy(dst = %t, src = %from) {nki.id = 1}
  }
  nki.for affine %m = 0 to 8 {
    nki.for affine %k = 0 to 16 {
      %u = nki.alloc : !tile
      %t = nki.member %all[%k]
      nki.reciprocal(dst = %u, data = %t)
    }
  }
  func.return
}

// CHECK-LABEL: @used_once(
// CHECK: not streamed: no loop uses `t` again
func.func @used_once(%x: !part) {
  %t = nki.alloc : !tile
  %u = nki.alloc : !tile
  nki.dma_copy(dst = %t, src = %x) {nki.id = 2}
  nki.reciprocal(dst = %u, data = %t)
  func.return
}
