// RUN: nki-opt %s -p nki-verify-allocation,nki-lower-predicates,nki-verify-allocation | filecheck %s

// Placements that are right. A loop of a billion iterations would time out if it were unrolled.

// CHECK: @lifetimes_that_follow_each_other
func.func @lifetimes_that_follow_each_other(%x: !nki.tensor<4x8xf32, shared_hbm>) {
  %a = nki.alloc assigned [0, 0] : !nki.tensor<4x8xf32, sbuf>
  %b = nki.alloc assigned [0, 0] : !nki.tensor<4x8xf32, sbuf>
  nki.dma_copy(dst = %a, src = %x)
  nki.dma_copy(dst = %x, src = %a)
  nki.dma_copy(dst = %b, src = %x)
  nki.dma_copy(dst = %x, src = %b)
  func.return
}

// CHECK: @neighbours_in_bytes_partitions_and_memories
func.func @neighbours_in_bytes_partitions_and_memories(%x: !nki.tensor<4x8xf32, shared_hbm>) {
  %a = nki.alloc assigned [0, 0] : !nki.tensor<4x8xf32, sbuf>
  %beside = nki.alloc assigned [0, 32] : !nki.tensor<4x8xf32, sbuf>
  %below = nki.alloc assigned [32, 0] : !nki.tensor<4x8xf32, sbuf>
  %bank = nki.alloc assigned [0, 0] : !nki.tensor<4x8xf32, psum>
  nki.dma_copy(dst = %a, src = %x)
  nki.memset(dst = %beside, value = 1.0)
  nki.memset(dst = %below, value = 1.0)
  nki.memset(dst = %bank, value = 1.0)
  nki.dma_copy(dst = %x, src = %a)
  func.return
}

// CHECK: @spilled_and_reloaded
func.func @spilled_and_reloaded(%x: !nki.tensor<4x8xf32, shared_hbm>) {
  %a = nki.alloc assigned [0, 0] : !nki.tensor<4x8xf32, sbuf>
  %b = nki.alloc assigned [0, 0] : !nki.tensor<4x8xf32, sbuf>
  %slot = nki.alloc {nki.spill} : !nki.tensor<4x8xf32, private_hbm>
  nki.memset(dst = %a, value = 1.0)
  nki.dma_copy(dst = %slot, src = %a)
  nki.dma_copy(dst = %b, src = %x)
  nki.dma_copy(dst = %x, src = %b)
  nki.dma_copy(dst = %a, src = %slot)
  nki.dma_copy(dst = %x, src = %a)
  func.return
}

// CHECK: @only_the_intact_half_is_read
func.func @only_the_intact_half_is_read(%x: !nki.tensor<4x8xf32, shared_hbm>) {
  %a = nki.alloc assigned [0, 0] : !nki.tensor<4x8xf32, sbuf>
  %b = nki.alloc assigned [0, 16] : !nki.tensor<4x4xf32, sbuf>
  nki.dma_copy(dst = %a, src = %x)
  nki.memset(dst = %b, value = 1.0)
  %left = nki.ap %a[0, 0] [[8, 4], [1, 4]] : !nki.tensor<4x4xf32, sbuf>
  nki.tensor_scalar(dst = %left, data = %left, op0 = add, operand0 = 1.0)
  func.return
}

// CHECK: @one_tile_in_each_arm
func.func @one_tile_in_each_arm(%x: !nki.tensor<4x8xf32, shared_hbm>, %count: !nki.tensor<1x1xi32, shared_hbm>) {
  %scalar = nki.scalar_load(src = %count)
  %zero = arith.constant 0 : i32
  %bit = arith.cmpi ne, %scalar, %zero : i32
  %a = nki.alloc assigned [0, 0] : !nki.tensor<4x8xf32, sbuf>
  %b = nki.alloc assigned [0, 0] : !nki.tensor<4x8xf32, sbuf>
  nki.dma_copy(dst = %a, src = %x)
  nki.if %bit {
    nki.memset(dst = %b, value = 1.0)
  } else {
    nki.dma_copy(dst = %x, src = %a)
  }
  func.return
}

// CHECK: @pins_that_overlap
func.func @pins_that_overlap(%x: !nki.tensor<4x8xf32, shared_hbm>) {
  %a = nki.alloc pinned [0, 0] : !nki.tensor<4x8xf32, sbuf>
  %b = nki.alloc pinned [0, 16] : !nki.tensor<4x8xf32, sbuf>
  nki.dma_copy(dst = %a, src = %x)
  nki.memset(dst = %b, value = 1.0)
  nki.dma_copy(dst = %x, src = %a)
  %other = nki.alloc assigned [0, 64] : !nki.tensor<4x8xf32, sbuf>
  nki.memset(dst = %other, value = 1.0)
  func.return
}

// CHECK: @pin_filled_in_strips
func.func @pin_filled_in_strips(%x: !nki.tensor<4x8xf32, shared_hbm>) {
  %a = nki.alloc assigned [0, 0] : !nki.tensor<4x8xf32, sbuf>
  nki.memset(dst = %a, value = 1.0)
  %pin = nki.alloc pinned [0, 0] : !nki.tensor<4x8xf32, sbuf>
  nki.for affine %i = 0 to 2 {
    %strip = nki.ap %pin[0, %i] [[8, 4], [2, 4]] : !nki.tensor<4x4xf32, sbuf>
    nki.memset(dst = %strip, value = 2.0)
  }
  nki.dma_copy(dst = %x, src = %pin)
  func.return
}

// CHECK: @pinned_bank_set_by_its_first_matmul
func.func @pinned_bank_set_by_its_first_matmul() {
  %w = nki.alloc assigned [0, 0] : !nki.tensor<4x4xf32, sbuf>
  %m = nki.alloc assigned [0, 16] : !nki.tensor<4x8xf32, sbuf>
  %a = nki.alloc assigned [0, 0] : !nki.tensor<4x8xf32, psum>
  nki.memset(dst = %a, value = 1.0)
  %pin = nki.alloc pinned [0, 0] : !nki.tensor<4x8xf32, psum>
  nki.for affine %k = 0 to 1000000000 {
    nki.nc_matmul(dst = %pin, stationary = %w, moving = %m, accumulate = %k gt 0)
  }
  nki.tensor_copy(dst = %m, src = %pin)
  func.return
}

// CHECK: @two_rings_that_swap_slots
func.func @two_rings_that_swap_slots(%x: !nki.tensor<4x8xf32, shared_hbm>, %count: !nki.tensor<1x1xi32, shared_hbm>) {
  %scalar = nki.scalar_load(src = %count)
  %n = arith.index_cast %scalar : i32 to index
  nki.for affine %i = 0 to 1000000000 {
    nki.for dynamic %j = 0 to %n {
      %a = nki.alloc ring 2 assigned [0, ((%i + %j) mod 2) * 32] : !nki.tensor<4x8xf32, sbuf>
      %b = nki.alloc ring 2 assigned [0, ((%i + %j + 1) mod 2) * 32] : !nki.tensor<4x8xf32, sbuf>
      nki.dma_copy(dst = %a, src = %x)
      nki.tensor_copy(dst = %b, src = %a)
      nki.dma_copy(dst = %x, src = %b)
    }
  }
  func.return
}

// CHECK: @taken_after_the_last_read
func.func @taken_after_the_last_read(%x: !nki.tensor<4x8xf32, shared_hbm>) {
  %a = nki.alloc assigned [0, 0] : !nki.tensor<4x8xf32, sbuf>
  nki.dma_copy(dst = %a, src = %x)
  nki.for affine %i = 0 to 1000000000 {
    nki.if (%i le 123456789) {
      nki.dma_copy(dst = %x, src = %a)
    }
    nki.if (%i ge 123456789) {
      %b = nki.alloc assigned [0, 0] : !nki.tensor<4x8xf32, sbuf>
      nki.memset(dst = %b, value = 1.0)
    }
  }
  func.return
}

// CHECK: @short_ring
func.func @short_ring(%x: !nki.tensor<4x8xf32, shared_hbm>) {
  %ring = nki.family ring 3 assigned [[0, 0], [0, 32], [0, 64]] : !nki.family<8 x !nki.tensor<4x8xf32, sbuf>>
  nki.for affine %i = 0 to 8 + 2 {
    nki.if (%i lt 8) {
      %new = nki.member %ring[%i]
      nki.dma_copy(dst = %new, src = %x)
    }
    nki.if (%i ge 2) {
      %old = nki.member %ring[%i - 2]
      nki.dma_copy(dst = %x, src = %old)
    }
  }
  func.return
}

// CHECK: @long_ring
func.func @long_ring(%x: !nki.tensor<4x8xf32, shared_hbm>) {
  %ring = nki.family ring 3 assigned [[0, 0], [0, 32], [0, 64]] : !nki.family<1000000000 x !nki.tensor<4x8xf32, sbuf>>
  nki.for affine %i = 0 to 1000000000 + 2 {
    nki.if (%i lt 1000000000) {
      %new = nki.member %ring[%i]
      nki.dma_copy(dst = %new, src = %x)
    }
    nki.if (%i ge 2) {
      %old = nki.member %ring[%i - 2]
      nki.dma_copy(dst = %x, src = %old)
    }
  }
  func.return
}

// CHECK: @ring_of_a_run_time_loop
func.func @ring_of_a_run_time_loop(%x: !nki.tensor<4x8xf32, shared_hbm>, %count: !nki.tensor<1x1xi32, shared_hbm>) {
  %scalar = nki.scalar_load(src = %count)
  %n = arith.index_cast %scalar : i32 to index
  %ring = nki.family ring 3 assigned [[0, 0], [0, 32], [0, 64]] : !nki.family<2147483647 x !nki.tensor<4x8xf32, sbuf>>
  nki.for dynamic %i = 0 to %n + 2 {
    nki.if (%i lt %n) {
      %new = nki.member %ring[%i]
      nki.dma_copy(dst = %new, src = %x)
    }
    nki.if (%i ge 2) {
      %old = nki.member %ring[%i - 2]
      nki.dma_copy(dst = %x, src = %old)
    }
  }
  func.return
}

// CHECK: @ring_that_turns_downwards
func.func @ring_that_turns_downwards() {
  %ring = nki.family assigned [[0, 0], [0, 32]] : !nki.family<1000000001 x !nki.tensor<4x8xf32, sbuf>>
  nki.for affine %i = 0 to 1000000000 {
    %old = nki.member %ring[1000000000 - %i]
    %new = nki.member %ring[999999999 - %i]
    nki.tensor_copy(dst = %new, src = %old)
  }
  func.return
}

// CHECK: @view_far_wider_than_its_tile_and_never_reached
func.func @view_far_wider_than_its_tile_and_never_reached(%count: !nki.tensor<1xi32, shared_hbm>) {
  %a = nki.alloc assigned [32, 0] : !nki.tensor<4x8xf32, sbuf>
  %f = nki.family assigned [[0, 0]] : !nki.family<2 x !nki.tensor<4x8xf32, sbuf>>
  %m = nki.member %f[0]
  %v = nki.ap %m[0, 0] [[8, 4], [-9223372036854775807, 8]] : !nki.tensor<4x8xf32, sbuf>
  %n = nki.scalar_load(src = %count)
  %end = nki.index %n within [0, 8]
  nki.for dynamic %i = 0 to %end {
    nki.if (%i ge 7) {
      nki.memset(dst = %v, value = 1)
    }
  }
  func.return
}
