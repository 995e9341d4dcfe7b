// RUN: nki-opt %s -p nki-allocate,nki-verify-allocation | filecheck %s

// trn1 has 180224 bytes of SBUF in each partition, which is 45056 float32, and 8 banks of PSUM.

!array = !nki.tensor<128x8xf32, shared_hbm>
!tile = !nki.tensor<128x8xf32, sbuf>
!quarter = !nki.tensor<32x8xf32, sbuf>
!big = !nki.tensor<128x20000xf32, sbuf>

builtin.module attributes {nki.target = "trn1"} {

// CHECK-LABEL: @a_dead_tile_gives_up_its_bytes(
// CHECK:       %a = nki.alloc assigned [0, [[A:0|32]]]
// CHECK-NEXT:  %b = nki.alloc assigned [0, {{0|32}}]
// CHECK-NEXT:  %c = nki.alloc assigned [0, [[A]]]
// CHECK-NEXT:  %unused = nki.alloc assigned [0, 0]
func.func @a_dead_tile_gives_up_its_bytes(%x: !array) {
  %a = nki.alloc : !tile
  %b = nki.alloc : !tile
  %c = nki.alloc : !tile
  %unused = nki.alloc : !tile
  nki.dma_copy(dst = %a, src = %x)
  nki.tensor_copy(dst = %b, src = %a)
  nki.tensor_copy(dst = %c, src = %b)
  nki.dma_copy(dst = %x, src = %c)
  func.return
}

// CHECK-LABEL: @a_tile_is_live_round_the_loop_that_reads_it(
// CHECK:       %a = nki.alloc assigned [0, 0]
// CHECK:       %b = nki.alloc assigned [0, 32]
func.func @a_tile_is_live_round_the_loop_that_reads_it(%x: !array) {
  %a = nki.alloc : !tile
  nki.dma_copy(dst = %a, src = %x)
  nki.for affine %i = 0 to 1000000000 {
    nki.dma_copy(dst = %x, src = %a)
    %b = nki.alloc : !tile
    nki.dma_copy(dst = %b, src = %x)
  }
  func.return
}

// CHECK-LABEL: @allocation_scopes_in_a_loop_share_bytes(
// CHECK:       %a = nki.alloc assigned [0, 0]
// CHECK:       %b = nki.alloc assigned [0, 0]
func.func @allocation_scopes_in_a_loop_share_bytes(%x: !array) {
  nki.for affine %i = 0 to 4 {
    nki.scope allocation {
      %a = nki.alloc : !tile
      nki.dma_copy(dst = %a, src = %x)
    }
    nki.scope allocation {
      %b = nki.alloc : !tile
      nki.dma_copy(dst = %b, src = %x)
    }
  }
  func.return
}

// CHECK-LABEL: @a_pin_is_kept_and_avoided_while_it_lives(
// CHECK:       %pin = nki.alloc pinned [0, 16]
// CHECK-NEXT:  %during = nki.alloc assigned [0, 48]
// CHECK-NEXT:  %after = nki.alloc assigned [0, 0]
func.func @a_pin_is_kept_and_avoided_while_it_lives(%x: !array) {
  %pin = nki.alloc pinned [0, 16] : !tile
  %during = nki.alloc : !tile
  %after = nki.alloc : !tile
  nki.dma_copy(dst = %pin, src = %x)
  nki.tensor_copy(dst = %during, src = %pin)
  nki.tensor_copy(dst = %after, src = %during)
  func.return
}

// CHECK-LABEL: @sizes_round_up_to_eight_bytes(
// CHECK:       %a = nki.alloc assigned [0, 0]
// CHECK-NEXT:  %b = nki.alloc assigned [0, 8]
func.func @sizes_round_up_to_eight_bytes() {
  %a = nki.alloc : !nki.tensor<128x3xi8, sbuf>
  %b = nki.alloc : !nki.tensor<128x3xi8, sbuf>
  nki.memset(dst = %a, value = 1)
  nki.tensor_copy(dst = %b, src = %a)
  func.return
}

// 33 partitions take two quadrants.
// CHECK-LABEL: @narrow_tiles_lie_side_by_side(
// CHECK:       %half = nki.alloc assigned [0, 0]
// CHECK-NEXT:  %a = nki.alloc assigned [64, 0]
// CHECK-NEXT:  %b = nki.alloc assigned [96, 0]
func.func @narrow_tiles_lie_side_by_side(%x: !nki.tensor<32x8xf32, shared_hbm>) {
  %half = nki.alloc : !nki.tensor<33x8xf32, sbuf>
  %a = nki.alloc : !quarter
  %b = nki.alloc : !quarter
  nki.memset(dst = %half, value = 1.0)
  nki.dma_copy(dst = %a, src = %x)
  nki.dma_copy(dst = %b, src = %a)
  nki.tensor_copy(dst = %half, src = %half)
  func.return
}

// CHECK-LABEL: @the_inputs_of_an_instruction_share_their_partitions(
// CHECK:       %a = nki.alloc assigned [0, 0]
// CHECK-NEXT:  %b = nki.alloc assigned [0, 32]
// CHECK-NEXT:  %sum = nki.alloc assigned [32, 0]
func.func @the_inputs_of_an_instruction_share_their_partitions() {
  %a = nki.alloc : !quarter
  %b = nki.alloc : !quarter
  %sum = nki.alloc : !quarter
  nki.memset(dst = %a, value = 1.0)
  nki.memset(dst = %b, value = 2.0)
  nki.tensor_tensor(dst = %sum, data1 = %a, data2 = %b, op = add)
  func.return
}

// CHECK-LABEL: @psum_goes_by_whole_banks(
// CHECK:       %wide = nki.alloc assigned [0, 0]
// CHECK-NEXT:  %a = nki.alloc assigned [0, 4096]
func.func @psum_goes_by_whole_banks() {
  %wide = nki.alloc : !nki.tensor<32x513xf32, psum>
  %a = nki.alloc : !nki.tensor<32x1xf32, psum>
  nki.memset(dst = %wide, value = 1.0)
  nki.memset(dst = %a, value = 1.0)
  nki.memset(dst = %wide, value = 2.0)
  func.return
}

// Four members, of which two are live at once.
// CHECK-LABEL: @members_have_lifetimes_of_their_own(
// CHECK:       %chain = nki.family assigned {{.}}[0, {{0|32}}], [0, {{0|32}}]] :
func.func @members_have_lifetimes_of_their_own(%x: !array) {
  %chain = nki.family : !nki.family<4 x !tile>
  %first = nki.member %chain[0]
  nki.dma_copy(dst = %first, src = %x)
  nki.for sequential %i = 0 to 3 {
    %old = nki.member %chain[%i]
    %new = nki.member %chain[%i + 1]
    nki.tensor_copy(dst = %new, src = %old)
  }
  func.return
}

// CHECK-LABEL: @a_ring_lies_end_to_end(
// CHECK:       %a = nki.alloc ring 3 assigned [0, (%i mod 3) * 32]
func.func @a_ring_lies_end_to_end(%x: !array) {
  nki.for affine %i = 0 to 8 {
    %a = nki.alloc ring 3 by %i : !tile
    nki.dma_copy(dst = %a, src = %x)
  }
  func.return
}

// CHECK-LABEL: @an_exact_fit_does_not_spill(
// CHECK-NEXT:  %a = nki.alloc assigned [0, 0]
// CHECK-NEXT:  %b = nki.alloc assigned [0, 90112]
func.func @an_exact_fit_does_not_spill() {
  %a = nki.alloc : !nki.tensor<128x22528xf32, sbuf>
  %b = nki.alloc : !nki.tensor<128x22528xf32, sbuf>
  nki.memset(dst = %a, value = 1.0)
  nki.tensor_copy(dst = %b, src = %a)
  func.return
}

// CHECK-LABEL: @the_tile_that_moves_least_is_spilled(
// CHECK-NEXT:  %busy = nki.alloc assigned
// CHECK-NEXT:  %idle = nki.alloc {nki.spill} : !nki.tensor<128x20000xf32, private_hbm>
// CHECK:       nki.memset(dst = %[[FIRST:idle_.]], value = 2.0)
// CHECK-NEXT:  nki.dma_copy(dst = %idle, src = %[[FIRST]])
// CHECK-NEXT:  nki.for
// CHECK-NOT:   nki.dma_copy
// CHECK:       }
// CHECK-NEXT:  %[[SECOND:idle_.]] = nki.alloc assigned
// CHECK-NEXT:  nki.dma_copy(dst = %[[SECOND]], src = %idle)
// CHECK-NEXT:  nki.tensor_tensor(dst = %busy, data1 = %busy, data2 = %[[SECOND]], op = add)
func.func @the_tile_that_moves_least_is_spilled() {
  %busy = nki.alloc : !big
  %idle = nki.alloc : !big
  nki.memset(dst = %busy, value = 1.0)
  nki.memset(dst = %idle, value = 2.0)
  nki.for affine %i = 0 to 100 {
    %step = nki.alloc : !big
    nki.memset(dst = %step, value = 3.0)
    nki.tensor_tensor(dst = %busy, data1 = %busy, data2 = %step, op = add)
  }
  nki.tensor_tensor(dst = %busy, data1 = %busy, data2 = %idle, op = add)
  func.return
}

// All three are wanted in one quadrant, which has room for two.
// CHECK-LABEL: @a_narrow_tile_waits_in_other_partitions(
// CHECK-NOT:   nki.spill
// CHECK:       nki.dma_copy
// CHECK-NOT:   nki.spill
// CHECK:       func.return
func.func @a_narrow_tile_waits_in_other_partitions() {
  %a = nki.alloc : !nki.tensor<32x20000xf32, sbuf>
  %b = nki.alloc : !nki.tensor<32x20000xf32, sbuf>
  %c = nki.alloc : !nki.tensor<32x20000xf32, sbuf>
  nki.memset(dst = %a, value = 1.0)
  nki.memset(dst = %b, value = 2.0)
  nki.memset(dst = %c, value = 3.0)
  nki.tensor_tensor(dst = %a, data1 = %a, data2 = %b, op = add)
  nki.tensor_tensor(dst = %a, data1 = %a, data2 = %c, op = add)
  func.return
}

// CHECK-LABEL: @a_ring_that_does_not_fit_is_given_up(
// CHECK:       %a = nki.alloc assigned [0, 0]
// CHECK-SAME:  `a` has lost its 3 copies: sbuf has no room for them
func.func @a_ring_that_does_not_fit_is_given_up() {
  nki.for affine %i = 0 to 8 {
    %a = nki.alloc ring 3 by %i : !big
    nki.memset(dst = %a, value = 1.0)
  }
  func.return
}

}
