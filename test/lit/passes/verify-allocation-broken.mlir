// RUN: nki-opt %s -p nki-verify-allocation --split-input-file --verify-diagnostics | filecheck %s

// Placements that are broken on purpose.

func.func @overlap(%x: !nki.tensor<4x8xf32, shared_hbm>) {
  // CHECK:      :[[# @LINE + 8]]: error: `src` of nki.dma_copy reads `a`, but `b` may have taken its bytes [clobbered-tile]
  // CHECK-NEXT: :[[# @LINE + 6]]: note: `dst` of nki.memset writes `b`
  // CHECK-NEXT: :[[# @LINE + 2]]: note: `a` is assigned to bytes 0 to 31 of partitions 0 to 3 in sbuf
  // CHECK-NEXT: :[[# @LINE + 2]]: note: `b` is assigned to bytes 28 to 59 of partitions 0 to 3 in sbuf
  %a = nki.alloc assigned [0, 0] : !nki.tensor<4x8xf32, sbuf>
  %b = nki.alloc assigned [0, 28] : !nki.tensor<4x8xf32, sbuf>
  nki.dma_copy(dst = %a, src = %x)
  nki.memset(dst = %b, value = 1.0)
  nki.dma_copy(dst = %x, src = %a)
  func.return
}

// -----

func.func @result_on_its_source(%x: !nki.tensor<4x8xf32, shared_hbm>) {
  %a = nki.alloc assigned [0, 0] : !nki.tensor<4x8xf32, sbuf>
  %b = nki.alloc assigned [0, 0] : !nki.tensor<4x8xf32, sbuf>
  nki.dma_copy(dst = %a, src = %x)
  // CHECK: :[[# @LINE + 1]]: error: `src` of nki.tensor_copy reads `a`, but `b`
  nki.tensor_copy(dst = %b, src = %a)
  func.return
}

// -----

func.func @first_use_takes_the_whole_tile(%x: !nki.tensor<4x8xf32, shared_hbm>) {
  %a = nki.alloc assigned [0, 16] : !nki.tensor<4x8xf32, sbuf>
  %b = nki.alloc assigned [0, 0] : !nki.tensor<4x8xf32, sbuf>
  nki.dma_copy(dst = %a, src = %x)
  %left = nki.ap %b[0, 0] [[8, 4], [1, 4]] : !nki.tensor<4x4xf32, sbuf>
  nki.memset(dst = %left, value = 1.0)
  // CHECK: :[[# @LINE + 1]]: error: `src` of nki.dma_copy reads `a`, but `b`
  nki.dma_copy(dst = %x, src = %a)
  func.return
}

// -----

func.func @narrow_tile_inside_a_tall_one(%x: !nki.tensor<4x8xf32, shared_hbm>) {
  %a = nki.alloc assigned [32, 0] : !nki.tensor<4x8xf32, sbuf>
  %tall = nki.alloc assigned [0, 0] : !nki.tensor<33x1xf32, sbuf>
  nki.dma_copy(dst = %a, src = %x)
  nki.memset(dst = %tall, value = 1.0)
  // CHECK: :[[# @LINE + 1]]: error: `src` of nki.dma_copy reads `a`, but `tall`
  nki.dma_copy(dst = %x, src = %a)
  func.return
}

// -----

func.func @half_a_reload(%x: !nki.tensor<4x8xf32, shared_hbm>) {
  %a = nki.alloc assigned [0, 0] : !nki.tensor<4x8xf32, sbuf>
  %b = nki.alloc assigned [0, 0] : !nki.tensor<4x8xf32, sbuf>
  %slot = nki.alloc {nki.spill} : !nki.tensor<4x4xf32, private_hbm>
  %left = nki.ap %a[0, 0] [[8, 4], [1, 4]] : !nki.tensor<4x4xf32, sbuf>
  nki.dma_copy(dst = %a, src = %x)
  nki.dma_copy(dst = %slot, src = %left)
  nki.memset(dst = %b, value = 1.0)
  nki.dma_copy(dst = %left, src = %slot)
  // CHECK: :[[# @LINE + 1]]: error: `src` of nki.dma_copy reads `a`, but `b`
  nki.dma_copy(dst = %x, src = %a)
  func.return
}

// -----

func.func @read_again_in_the_next_iteration(%x: !nki.tensor<4x8xf32, shared_hbm>, %count: !nki.tensor<1x1xi32, shared_hbm>) {
  %scalar = nki.scalar_load(src = %count)
  %zero = arith.constant 0 : i32
  %bit = arith.cmpi ne, %scalar, %zero : i32
  %a = nki.alloc assigned [0, 0] : !nki.tensor<4x8xf32, sbuf>
  nki.dma_copy(dst = %a, src = %x)
  nki.while {
    // CHECK: :[[# @LINE + 1]]: error: `src` of nki.dma_copy reads `a`, but `b`
    nki.dma_copy(dst = %x, src = %a)
    %b = nki.alloc assigned [0, 0] : !nki.tensor<4x8xf32, sbuf>
    nki.memset(dst = %b, value = 1.0)
    nki.continue if %bit
  }
  func.return
}

// -----

func.func @rewritten_by_a_loop_that_may_not_run(%x: !nki.tensor<4x8xf32, shared_hbm>, %count: !nki.tensor<1x1xi32, shared_hbm>) {
  %scalar = nki.scalar_load(src = %count)
  %n = arith.index_cast %scalar : i32 to index
  %a = nki.alloc assigned [0, 0] : !nki.tensor<4x8xf32, sbuf>
  %b = nki.alloc assigned [0, 0] : !nki.tensor<4x8xf32, sbuf>
  nki.dma_copy(dst = %a, src = %x)
  nki.memset(dst = %b, value = 1.0)
  nki.for dynamic %i = 0 to %n {
    nki.dma_copy(dst = %a, src = %x)
  }
  // CHECK: :[[# @LINE + 1]]: error: `src` of nki.dma_copy reads `a`, but `b`
  nki.dma_copy(dst = %x, src = %a)
  func.return
}

// -----

func.func @rewritten_at_a_run_time_offset(%x: !nki.tensor<4x8xf32, shared_hbm>, %count: !nki.tensor<1x1xi32, shared_hbm>) {
  %scalar = nki.scalar_load(src = %count)
  %column = nki.index %scalar within [0, 4]
  %a = nki.alloc assigned [0, 0] : !nki.tensor<4x8xf32, sbuf>
  %b = nki.alloc assigned [0, 0] : !nki.tensor<4x4xf32, sbuf>
  nki.dma_copy(dst = %a, src = %x)
  nki.memset(dst = %b, value = 1.0)
  %somewhere = nki.ap %a[0, %column] [[8, 4], [1, 4]] : !nki.tensor<4x4xf32, sbuf>
  nki.memset(dst = %somewhere, value = 2.0)
  // CHECK: :[[# @LINE + 1]]: error: `src` of nki.dma_copy reads `a`, but `b`
  nki.dma_copy(dst = %x, src = %a)
  func.return
}

// -----

func.func @one_iteration_in_a_billion(%x: !nki.tensor<4x8xf32, shared_hbm>) {
  %a = nki.alloc assigned [0, 0] : !nki.tensor<4x8xf32, sbuf>
  nki.dma_copy(dst = %a, src = %x)
  nki.for affine %i = 0 to 1000000000 {
    nki.if (%i le 123456789) {
      // CHECK: :[[# @LINE + 1]]: error: `src` of nki.dma_copy reads `a`, but `b` may have taken its bytes, where i = 123456789
      nki.dma_copy(dst = %x, src = %a)
    }
    nki.if (%i ge 123456788) {
      %b = nki.alloc assigned [0, 0] : !nki.tensor<4x8xf32, sbuf>
      nki.memset(dst = %b, value = 1.0)
    }
  }
  func.return
}

// -----

func.func @last_slot_of_a_ring(%x: !nki.tensor<4x8xf32, shared_hbm>) {
  %a = nki.alloc assigned [0, 64] : !nki.tensor<4x8xf32, sbuf>
  nki.dma_copy(dst = %a, src = %x)
  nki.for affine %i = 0 to 1000000000 {
    %b = nki.alloc ring 3 assigned [0, (%i mod 3) * 32] : !nki.tensor<4x8xf32, sbuf>
    // CHECK: :[[# @LINE + 1]]: error: `src` of nki.tensor_copy reads `a`, but `b` may have taken its bytes, where i = 2
    nki.tensor_copy(dst = %b, src = %a)
  }
  func.return
}

// -----

func.func @ring_one_slot_short(%x: !nki.tensor<4x8xf32, shared_hbm>) {
  %ring = nki.family ring 3 assigned [[0, 0], [0, 32]] : !nki.family<8 x !nki.tensor<4x8xf32, sbuf>>
  nki.for affine %i = 0 to 8 + 2 {
    nki.if (%i lt 8) {
      %new = nki.member %ring[%i]
      nki.dma_copy(dst = %new, src = %x)
    }
    nki.if (%i ge 2) {
      %old = nki.member %ring[%i - 2]
      // CHECK: :[[# @LINE + 3]]: error: `src` of nki.dma_copy reads `ring`, but another member of `ring` may have taken its bytes, where i = 2
      // CHECK-NEXT: :[[# @LINE - 5]]: note: `dst` of nki.dma_copy writes `ring`
      // CHECK-NEXT: :[[# @LINE - 10]]: note: `ring` has 8 members in 2 places
      nki.dma_copy(dst = %x, src = %old)
    }
  }
  func.return
}

// -----

func.func @run_time_ring_one_slot_short(%x: !nki.tensor<4x8xf32, shared_hbm>, %count: !nki.tensor<1x1xi32, shared_hbm>) {
  %scalar = nki.scalar_load(src = %count)
  %n = arith.index_cast %scalar : i32 to index
  %ring = nki.family ring 3 assigned [[0, 0], [0, 32]] : !nki.family<2147483647 x !nki.tensor<4x8xf32, sbuf>>
  nki.for dynamic %i = 0 to %n + 2 {
    nki.if (%i lt %n) {
      %new = nki.member %ring[%i]
      nki.dma_copy(dst = %new, src = %x)
    }
    nki.if (%i ge 2) {
      %old = nki.member %ring[%i - 2]
      // CHECK: :[[# @LINE + 1]]: error: `src` of nki.dma_copy reads `ring`, but another member of `ring`
      nki.dma_copy(dst = %x, src = %old)
    }
  }
  func.return
}

// -----

func.func @slots_that_overlap(%x: !nki.tensor<4x8xf32, shared_hbm>, %count: !nki.tensor<1x1xi32, shared_hbm>) {
  %scalar = nki.scalar_load(src = %count)
  %n = arith.index_cast %scalar : i32 to index
  %ring = nki.family ring 3 assigned [[0, 0], [0, 32], [0, 48]] : !nki.family<2147483647 x !nki.tensor<4x8xf32, sbuf>>
  nki.for dynamic %i = 0 to %n + 2 {
    nki.if (%i lt %n) {
      %new = nki.member %ring[%i]
      nki.dma_copy(dst = %new, src = %x)
    }
    nki.if (%i ge 2) {
      %old = nki.member %ring[%i - 2]
      // CHECK: :[[# @LINE + 1]]: error: `src` of nki.dma_copy reads `ring`, but another member of `ring`
      nki.dma_copy(dst = %x, src = %old)
    }
  }
  func.return
}

// -----

func.func @accumulator() {
  %w = nki.alloc assigned [0, 0] : !nki.tensor<4x4xf32, sbuf>
  %m = nki.alloc assigned [0, 16] : !nki.tensor<4x8xf32, sbuf>
  %sum = nki.alloc pinned [0, 2048] : !nki.tensor<4x8xf32, psum>
  nki.for affine %k = 0 to 2 {
    // CHECK: :[[# @LINE + 1]]: error: `dst` of nki.nc_matmul reads `sum`, but `b`
    nki.nc_matmul(dst = %sum, stationary = %w, moving = %m)
    %b = nki.alloc assigned [0, 2048] : !nki.tensor<4x8xf32, psum>
    nki.memset(dst = %b, value = 1.0)
  }
  func.return
}

// -----

func.func @pin_written_over_a_live_tile(%x: !nki.tensor<4x8xf32, shared_hbm>) {
  %a = nki.alloc assigned [0, 0] : !nki.tensor<4x8xf32, sbuf>
  %pin = nki.alloc pinned [0, 0] : !nki.tensor<4x8xf32, sbuf>
  nki.dma_copy(dst = %a, src = %x)
  nki.memset(dst = %pin, value = 1.0)
  // CHECK: :[[# @LINE + 1]]: error: `src` of nki.dma_copy reads `a`, but `pin`
  nki.dma_copy(dst = %x, src = %a)
  func.return
}

// -----

// A pinned tile inherits what an earlier one left at its address.
func.func @tile_between_two_pins(%x: !nki.tensor<4x8xf32, shared_hbm>) {
  %first = nki.alloc pinned [0, 0] : !nki.tensor<4x8xf32, sbuf>
  nki.dma_copy(dst = %first, src = %x)
  %a = nki.alloc assigned [0, 0] : !nki.tensor<4x8xf32, sbuf>
  nki.memset(dst = %a, value = 1.0)
  %second = nki.alloc pinned [0, 0] : !nki.tensor<4x8xf32, sbuf>
  // CHECK: :[[# @LINE + 1]]: error: `src` of nki.dma_copy reads `second`, but `a`
  nki.dma_copy(dst = %x, src = %second)
  func.return
}

// -----

func.func @not_placed() {
  // CHECK: :[[# @LINE + 1]]: error: `a`: it has no address
  %a = nki.alloc : !nki.tensor<4x8xf32, sbuf>
  func.return
}

// -----

func.func @misaligned() {
  // CHECK: :[[# @LINE + 1]]: error: `a`: an sbuf tile must start at a multiple of 4 bytes, found 6
  %a = nki.alloc assigned [0, 6] : !nki.tensor<4x8xf32, sbuf>
  func.return
}

// -----

func.func @misaligned_slot() {
  nki.for affine %i = 0 to 2 {
    // CHECK: :[[# @LINE + 1]]: error: `a`: an sbuf tile must start at a multiple of 4 bytes, found 34
    %a = nki.alloc ring 2 assigned [0, (%i mod 2) * 34] : !nki.tensor<4x8xf32, sbuf>
  }
  func.return
}

// -----

func.func @slot_past_the_end(%count: !nki.tensor<1x1xi32, shared_hbm>) {
  %scalar = nki.scalar_load(src = %count)
  %n = arith.index_cast %scalar : i32 to index
  nki.for dynamic %i = 0 to %n {
    // CHECK: :[[# @LINE + 1]]: error: {{.*}} [over-capacity]
    %a = nki.alloc ring 2 assigned [0, (%i mod 2) * 262144] : !nki.tensor<4x8xf32, sbuf>
  }
  func.return
}
