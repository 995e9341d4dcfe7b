// RUN: nki-opt %s -p nki-multi-buffer | filecheck %s
// RUN: nki-opt %s -p 'nki-lower{rotate=false},nki-verify-allocation' | filecheck %s --check-prefix=MANUAL
// RUN: nki-opt %s -p nki-lower,nki-verify-allocation | filecheck %s --check-prefix=PLACED

// trn1 has 180224 bytes of SBUF in each partition: room for three tiles of 15000 float32.

// PLACED-NOT: {{nki.spill|has lost}}
// PLACED:     %loaded = nki.alloc ring 2 assigned [0, (%i mod 2) * 60000
// PLACED-NOT: {{nki.spill|has lost}}

!array = !nki.tensor<128x8xf32, shared_hbm>
!tile = !nki.tensor<128x8xf32, sbuf>

builtin.module attributes {nki.target = "trn1"} {

// CHECK-LABEL: @the_directive_is_exact(
// CHECK-NEXT:  %outside = nki.alloc :
// CHECK:       %a = nki.alloc ring 3 by %i :
// CHECK:       %single = nki.alloc ring 1 by 0 :
// MANUAL:      %a = nki.alloc ring 3 assigned [0, (%i mod 3) * 32
func.func @the_directive_is_exact(%x: !array) {
  %outside = nki.alloc : !tile
  nki.for affine %i = 0 to 8 [#nki.multi_buffer<3>] {
    %a = nki.alloc : !tile
    nki.dma_copy(dst = %a, src = %x)
    nki.tensor_copy(dst = %outside, src = %a)
  }
  nki.for affine %j = 0 to 8 [#nki.multi_buffer<1>] {
    %single = nki.alloc : !tile
    nki.dma_copy(dst = %single, src = %x)
  }
  func.return
}

// CHECK-LABEL: @turns_count_iterations(
// CHECK:       %a = nki.alloc ring 4 by %j + ((%i - 5) floordiv 4) * 3 :
func.func @turns_count_iterations(%x: !array) {
  nki.for affine %i = 5 to 50 step 4 [#nki.multi_buffer<4>] {
    nki.for affine %j = 0 to 3 {
      %a = nki.alloc : !tile
      nki.dma_copy(dst = %a, src = %x)
    }
  }
  func.return
}

// CHECK-LABEL: @a_run_time_loop(
// CHECK:       %a = nki.alloc ring 2 by %i :
func.func @a_run_time_loop(%x: !array, %count: !nki.tensor<1x1xi32, shared_hbm>) {
  %scalar = nki.scalar_load(src = %count)
  %n = arith.index_cast %scalar : i32 to index
  nki.for dynamic %i = 0 to %n [#nki.multi_buffer<2>] {
    %a = nki.alloc : !tile
    nki.dma_copy(dst = %a, src = %x)
  }
  func.return
}

// It is the fourth, so it takes slot 3 mod 2.
// CHECK-LABEL: @a_ragged_last_tile_shares_the_ring(
// CHECK:       %a = nki.alloc ring 2 by %i {name = "a", nki.ring_id = [[RING:[0-9]+]] :
// CHECK:       %last = nki.alloc ring 2 by 1 {name = "a", nki.ring_id = [[RING]] :
func.func @a_ragged_last_tile_shares_the_ring() {
  nki.unrolled affine [#nki.multi_buffer<2>] {
    nki.for affine %i = 0 to 3 {
      %a = nki.alloc {name = "a"} : !tile loc("kernel.py":7:0)
      nki.memset(dst = %a, value = 1.0)
    }
    nki.scope iteration {
      %last = nki.alloc {name = "a"} : !nki.tensor<128x3xf32, sbuf> loc("kernel.py":7:0)
      nki.memset(dst = %last, value = 1.0)
    }
  }
  func.return
}

// CHECK-LABEL: @a_tile_that_the_next_iteration_reads(
// CHECK-NEXT:  %chain = nki.family ring 2 :
func.func @a_tile_that_the_next_iteration_reads() {
  %chain = nki.family : !nki.family<9 x !tile>
  nki.for sequential %i = 0 to 8 [#nki.multi_buffer<2>] {
    %old = nki.member %chain[%i]
    %new = nki.member %chain[%i + 1]
    nki.tensor_copy(dst = %new, src = %old)
  }
  func.return
}

// CHECK-LABEL: @a_tile_that_outlives_the_ring(
// CHECK-NEXT:  %chain = nki.family :
// CHECK-NEXT:  not multi-buffered: `chain` at {{.*}} lives for more iterations than there are copies
func.func @a_tile_that_outlives_the_ring() {
  %chain = nki.family : !nki.family<10 x !tile>
  nki.for sequential %i = 0 to 8 [#nki.multi_buffer<2>] {
    %old = nki.member %chain[%i]
    %new = nki.member %chain[%i + 2]
    nki.tensor_copy(dst = %new, src = %old)
  }
  func.return
}

// CHECK-LABEL: @nothing_to_rotate(
// CHECK-NEXT:  not multi-buffered: `pin` at {{.*}} is pinned
// CHECK:       not multi-buffered: its body allocates no tile
func.func @nothing_to_rotate(%x: !array) {
  nki.for affine %i = 0 to 8 [#nki.multi_buffer<2>] {
    %pin = nki.alloc pinned [0, 0] : !tile
    nki.dma_copy(dst = %pin, src = %x)
  }
  nki.for affine %j = 0 to 8 [#nki.multi_buffer<2>] {
    nki.dma_copy(dst = %x, src = %x)
  }
  func.return
}

// Four copies for a transfer and two otherwise, but no more than there are iterations.
// CHECK-LABEL: @automatic(
// CHECK:       %loaded = nki.alloc ring 4 by %i :
// CHECK-NEXT:  %computed = nki.alloc ring 2 by %i :
// CHECK:       %brief = nki.alloc ring 3 by %j :
// MANUAL:      @automatic
// MANUAL-NOT:  nki.alloc ring
func.func @automatic(%x: !array) {
  nki.for affine %i = 0 to 8 {
    %loaded = nki.alloc : !tile
    %computed = nki.alloc : !tile
    nki.dma_copy(dst = %loaded, src = %x)
    nki.reciprocal(dst = %computed, data = %loaded)
  }
  nki.for affine %j = 0 to 3 {
    %brief = nki.alloc : !tile
    nki.dma_copy(dst = %brief, src = %x)
  }
  func.return
}

// CHECK-LABEL: @room_for_one_more_copy(
// CHECK:       %computed = nki.alloc :
// CHECK-NEXT:  %loaded = nki.alloc ring 2 by %i :
func.func @room_for_one_more_copy(%x: !nki.tensor<128x15000xf32, shared_hbm>) {
  nki.for affine %i = 0 to 8 {
    %computed = nki.alloc : !nki.tensor<128x15000xf32, sbuf>
    %loaded = nki.alloc : !nki.tensor<128x15000xf32, sbuf>
    nki.dma_copy(dst = %loaded, src = %x)
    nki.reciprocal(dst = %computed, data = %loaded)
  }
  func.return
}

// Two copies would fit by their bytes alone.
// CHECK-LABEL: @a_pin_leaves_no_gap_for_a_ring(
// CHECK:       %loaded = nki.alloc :
func.func @a_pin_leaves_no_gap_for_a_ring(%x: !nki.tensor<128x15000xf32, shared_hbm>) {
  %pin = nki.alloc pinned [0, 90000] : !tile
  nki.for affine %i = 0 to 8 {
    %loaded = nki.alloc : !nki.tensor<128x15000xf32, sbuf>
    nki.dma_copy(dst = %loaded, src = %x)
    nki.memset(dst = %pin, value = 1.0)
  }
  func.return
}

}
