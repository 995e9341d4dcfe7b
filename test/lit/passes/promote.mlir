// RUN: nki-opt %s -p 'nki-promote{transfer=1},nki-promote{transfer=2}' | filecheck %s

!hbm = !nki.tensor<128x256xf32, shared_hbm>
!part = !nki.tensor<128x64xf32, shared_hbm>
!tile = !nki.tensor<128x64xf32, sbuf>

// CHECK-LABEL: @terms_outermost(
// CHECK-NEXT: nki.for sequential %m = 0 to 4
// CHECK:        nki.dma_copy(dst = %first
// CHECK-NEXT:   nki.tensor_copy(dst = %kept, src = %first)
// CHECK-NEXT:   nki.for sequential %k = 0 to 8
// CHECK-NOT:      nki.dma_copy
// CHECK:          nki.tensor_copy(dst = %kept, src = %b)
// CHECK:        nki.dma_copy(dst = %{{.*}}, src = %kept)
func.func @terms_outermost(%out: !hbm) {
  nki.for sequential %k = 0 to 8 {
    nki.for sequential %m = 0 to 4 {
      %a = nki.alloc : !tile
      %b = nki.alloc : !tile
      %part = nki.ap %out[%m * 64] [[256, 128], [1, 64]] : !part
      nki.dma_copy(dst = %a, src = %part)
      nki.reciprocal(dst = %b, data = %a)
      nki.dma_copy(dst = %part, src = %b) {nki.id = 1}
    }
  }
  func.return
}

// CHECK-LABEL: @read_meanwhile(
// CHECK: not promoted: {{.*}} may have to follow {{.*}}, for `out`
func.func @read_meanwhile(%out: !part) {
  nki.for sequential %k = 0 to 8 {
    %a = nki.alloc : !tile
    %b = nki.alloc : !tile
    nki.dma_copy(dst = %a, src = %out)
    nki.reciprocal(dst = %b, data = %a)
    nki.dma_copy(dst = %out, src = %b) {nki.id = 2}
    nki.dma_copy(dst = %a, src = %out)
  }
  func.return
}
