// RUN: nki-opt %s -p nki-spill | filecheck %s

!hbm = !nki.tensor<128x131072xf32, shared_hbm>
!part = !nki.tensor<128x2048xf32, shared_hbm>
!tile = !nki.tensor<128x2048xf32, sbuf>

// The list would take 512 KiB of each partition. Each use loads its member again.

// CHECK-LABEL: @reloaded
// CHECK-SAME: nki.distinct_from = [0 : i64]
// CHECK-NOT:  nki.spill
// CHECK:      nki.for affine %j
// CHECK:      %rows = nki.alloc ring 4
// CHECK-NOT:  nki.spill
func.func @reloaded(%x: !hbm, %y: !hbm) {
  nki.for affine %i = 0 to 2 {
    %rows = nki.family : !nki.family<64 x !tile>
    nki.for affine %k = 0 to 64 {
      %row = nki.member %rows[%k]
      %from = nki.ap %x[%k * 2048] [[131072, 128], [1, 2048]] : !part
      nki.dma_copy(dst = %row, src = %from)
    }
    nki.for affine %j = 0 to 64 {
      %used = nki.member %rows[-%j + 63]
      %to = nki.ap %y[%j * 2048] [[131072, 128], [1, 2048]] : !part
      nki.dma_copy(dst = %to, src = %used)
    }
  }
  func.return
}

// The stores may change %x, so the list has to wait in a slot of its own.

// CHECK-LABEL: @aliased
// CHECK:      nki.spill
func.func @aliased(%x: !hbm, %y: !hbm {nki.aliases = [0]}) {
  nki.for affine %i = 0 to 2 {
    %rows = nki.family : !nki.family<64 x !tile>
    nki.for affine %k = 0 to 64 {
      %row = nki.member %rows[%k]
      %from = nki.ap %x[%k * 2048] [[131072, 128], [1, 2048]] : !part
      nki.dma_copy(dst = %row, src = %from)
    }
    nki.for affine %j = 0 to 64 {
      %used = nki.member %rows[-%j + 63]
      %to = nki.ap %y[%j * 2048] [[131072, 128], [1, 2048]] : !part
      nki.dma_copy(dst = %to, src = %used)
    }
  }
  func.return
}

// A first iteration that is spelled out reloads into the ring of the loop after it.

// CHECK-LABEL: @peeled
// CHECK:      nki.for affine %g
// CHECK:      nki.alloc ring {{.*}}nki.ring_id = [[GROUP:[0-9]+]]
// CHECK:      nki.for affine %j
// CHECK:      nki.alloc ring {{.*}}nki.ring_id = [[GROUP]]
func.func @peeled(%x: !hbm, %y: !hbm {nki.aliases = [0]}) {
  %rows = nki.family : !nki.family<64 x !tile>
  nki.for affine %k = 0 to 64 {
    %row = nki.member %rows[%k]
    %from = nki.ap %x[%k * 2048] [[131072, 128], [1, 2048]] : !part
    nki.dma_copy(dst = %row, src = %from)
  }
  nki.for affine %g = 0 to 8 {
    %first = nki.member %rows[%g]
    %start = nki.ap %y[%g * 16384] [[131072, 128], [1, 2048]] : !part
    nki.dma_copy(dst = %start, src = %first)
    nki.for affine %j = 1 to 8 {
      %used = nki.member %rows[%j * 8 + %g]
      %to = nki.ap %y[%g * 16384 + %j * 2048] [[131072, 128], [1, 2048]] : !part
      nki.dma_copy(dst = %to, src = %used)
    }
  }
  func.return
}
