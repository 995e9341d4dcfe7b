// RUN: nki-opt %s --split-input-file --verify-diagnostics | filecheck %s

// The rules of types, tiles, addresses and rings.

func.func @tile_of_one_dimension() {
  // CHECK: :[[# @LINE + 1]]: error: expected at least 2 dimensions, found (8,) float32 in sbuf
  %a = nki.alloc : !nki.tensor<8xf32, sbuf>
  func.return
}

// -----

func.func @tensor_of_no_dimensions() {
  // CHECK: :[[# @LINE + 1]]: error: expected at least 1 dimensions, found () float32 in shared_hbm
  %a = nki.alloc : !nki.tensor<f32, shared_hbm>
  func.return
}

// -----

func.func @empty_tensor() {
  // CHECK: :[[# @LINE + 1]]: error: expected positive sizes that memory can hold, found (4, 0)
  %a = nki.alloc : !nki.tensor<4x0xf32, sbuf>
  func.return
}

// -----

func.func @boundless_tensor() {
  // CHECK: :[[# @LINE + 1]]: error: expected positive sizes that memory can hold, found (4294967296, 4294967296)
  %a = nki.alloc : !nki.tensor<4294967296x4294967296xf32, shared_hbm>
  func.return
}

// -----

func.func @contradictory_modifiers() {
  // CHECK: :[[# @LINE + 1]]: error: a tensor cannot be both mutable and immutable
  %a = nki.alloc : !nki.tensor<4x8xf32, sbuf, mutable, immutable>
  func.return
}

// -----

func.func @partitions_in_hbm() {
  // CHECK: :[[# @LINE + 1]]: error: only a tile has a partition dimension, found (4, 8) float32 in shared_hbm
  %a = nki.alloc : !nki.tensor<4x8xf32, shared_hbm, par_dim>
  func.return
}

// -----

func.func @empty_family() {
  // CHECK: :[[# @LINE + 1]]: error: expected a family of at least one member, found 0
  %f = nki.family : !nki.family<0 x !nki.tensor<4x8xf32, sbuf>>
  func.return
}

// -----

func.func @too_many_partitions() {
  // CHECK: :[[# @LINE + 1]]: error: nki.alloc: a tile may have 128 partitions, found (129, 8) float32 in sbuf
  %a = nki.alloc : !nki.tensor<129x8xf32, sbuf>
  func.return
}

// -----

builtin.module attributes {nki.target = "trn1"} {
  func.func @sbuf_of_trn1() {
    %fits = nki.alloc : !nki.tensor<1x180224xi8, sbuf>
    // CHECK: :[[# @LINE + 1]]: error: nki.alloc: sbuf holds 180224 bytes in each partition on trn1, found 180225 in (1, 180225) int8 in sbuf [over-capacity]
    %a = nki.alloc : !nki.tensor<1x180225xi8, sbuf>
    func.return
  }
}

// -----

builtin.module attributes {nki.target = "trn2"} {
  func.func @sbuf_of_trn2() {
    %fits = nki.alloc : !nki.tensor<1x212984xi8, sbuf>
    // CHECK: :[[# @LINE + 1]]: error: nki.alloc: sbuf holds 212984 bytes in each partition on trn2, found 212985 in (1, 212985) int8 in sbuf [over-capacity]
    %a = nki.alloc : !nki.tensor<1x212985xi8, sbuf>
    func.return
  }
}

// -----

builtin.module attributes {nki.target = "trn3"} {
  func.func @sbuf_of_trn3() {
    %fits = nki.alloc : !nki.tensor<1x245752xi8, sbuf>
    // CHECK: :[[# @LINE + 1]]: error: nki.alloc: sbuf holds 245752 bytes in each partition on trn3, found 245753 in (1, 245753) int8 in sbuf [over-capacity]
    %a = nki.alloc : !nki.tensor<1x245753xi8, sbuf>
    func.return
  }
}

// -----

func.func @psum_capacity() {
  // CHECK: :[[# @LINE + 1]]: error: nki.alloc: psum holds 16384 bytes in each partition on trn3, found 16388
  %a = nki.alloc : !nki.tensor<1x4097xf32, psum>
  func.return
}

// -----

func.func @start_partition() {
  %fits = nki.alloc pinned [96, 0] : !nki.tensor<32x8xf32, sbuf>
  // CHECK: :[[# @LINE + 1]]: error: nki.alloc: a tile of 33 partitions must start at one of [0, 64], found 32 [start-partition]
  %a = nki.alloc pinned [32, 0] : !nki.tensor<33x8xf32, sbuf>
  func.return
}

// -----

builtin.module attributes {nki.target = "trn1"} {
  func.func @address_past_the_end() {
    // CHECK: :[[# @LINE + 1]]: error: nki.alloc: sbuf has bytes 0 to 180224 on trn1, found a tile from 180200 to 180232 [over-capacity]
    %a = nki.alloc pinned [0, 180200] : !nki.tensor<4x8xf32, sbuf>
    func.return
  }
}

// -----

func.func @negative_address() {
  // CHECK: :[[# @LINE + 1]]: error: nki.alloc: psum has bytes 0 to 16384 on trn3, found a tile from -2048 to -2016
  %a = nki.alloc assigned [0, -2048] : !nki.tensor<4x8xf32, psum>
  func.return
}

// -----

func.func @address_within_a_bank() {
  // CHECK: :[[# @LINE + 1]]: error: nki.alloc: a psum tile must start at a multiple of 2048 bytes, found 1024
  %a = nki.alloc pinned [0, 1024] : !nki.tensor<4x8xf32, psum>
  func.return
}

// -----

func.func @address_that_walks_off_the_end() {
  nki.for affine %i = 0 to 1000000000000 {
    // CHECK: :[[# @LINE + 1]]: error: nki.alloc: psum has bytes 0 to 16384 on trn3, found a tile from 16384 to 16416
    %a = nki.alloc pinned [0, %i * 2048] : !nki.tensor<4x8xf32, psum>
    nki.memset(dst = %a, value = 0)
  }
  func.return
}

// -----

func.func @address_that_walks_off_the_banks() {
  nki.for affine %i = 0 to 2 {
    // CHECK: :[[# @LINE + 1]]: error: nki.alloc: a psum tile must start at a multiple of 2048 bytes, found 3072
    %a = nki.alloc pinned [0, %i * 3072] : !nki.tensor<4x8xf32, psum>
    nki.memset(dst = %a, value = 0)
  }
  func.return
}

// -----

func.func @address_that_walks_off_the_quadrants() {
  nki.for affine %i = 0 to 2 {
    // CHECK: :[[# @LINE + 1]]: error: nki.alloc: a tile of 4 partitions must start at one of [0, 32, 64, 96], found 48
    %a = nki.alloc pinned [%i * 48, 0] : !nki.tensor<4x8xf32, sbuf>
    nki.memset(dst = %a, value = 0)
  }
  func.return
}

// -----

// CHECK: func.func @a_long_loop_is_not_replayed(
func.func @a_long_loop_is_not_replayed() {
  nki.for affine %i = 0 to 1000000000000 {
    %a = nki.alloc pinned [(%i mod 4) * 32, (%i mod 8) * 2048] : !nki.tensor<4x8xf32, psum>
    nki.memset(dst = %a, value = 0)
  }
  func.return
}

// -----

func.func @address_of_a_member() {
  // CHECK: :[[# @LINE + 1]]: error: nki.family: a tile of 4 partitions must start at one of [0, 32, 64, 96], found 4
  %f = nki.family assigned [[0, 0], [4, 0]] : !nki.family<4 x !nki.tensor<4x8xf32, sbuf>>
  func.return
}

// -----

func.func @address_in_hbm() {
  // CHECK: :[[# @LINE + 1]]: error: nki.alloc: only sbuf and psum tiles have an address, found shared_hbm
  %a = nki.alloc pinned [0, 0] : !nki.tensor<4x8xf32, shared_hbm>
  func.return
}

// -----

func.func @half_an_address() {
  // CHECK: :[[# @LINE + 1]]: error: nki.alloc: expected 2 indices, found 1
  %a = nki.alloc pinned [0] : !nki.tensor<4x8xf32, sbuf>
  func.return
}

// -----

func.func @placement_without_an_address() {
  // CHECK: :[[# @LINE + 1]]: error: nki.family: a placement and an address go together
  %f = nki.family pinned [] : !nki.family<4 x !nki.tensor<4x8xf32, sbuf>>
  func.return
}

// -----

func.func @empty_ring() {
  // CHECK: :[[# @LINE + 1]]: error: a ring has 1 to 65536 slots, found 0
  %f = nki.family ring 0 : !nki.family<4 x !nki.tensor<4x8xf32, sbuf>>
  func.return
}

// -----

func.func @ring_in_hbm() {
  // CHECK: :[[# @LINE + 1]]: error: nki.alloc: only sbuf and psum tiles form a ring, found private_hbm
  %a = nki.alloc ring 2 by 0 : !nki.tensor<4x8xf32, private_hbm>
  func.return
}

// -----

func.func @pinned_ring() {
  // CHECK: :[[# @LINE + 1]]: error: nki.alloc: a ring cannot be pinned
  %a = nki.alloc ring 2 pinned [0, 0] : !nki.tensor<4x8xf32, sbuf>
  func.return
}

// -----

func.func @ring_that_nothing_turns() {
  // CHECK: :[[# @LINE + 1]]: error: nki.alloc: a ring needs either `by` and an index, or an address
  %a = nki.alloc ring 2 : !nki.tensor<4x8xf32, sbuf>
  func.return
}

// -----

func.func @shared_ring_without_a_ring() {
  // CHECK: :[[# @LINE + 1]]: error: nki.alloc: nki.ring_id must be an integer, on a ring that has no address yet
  %a = nki.alloc {nki.ring_id = 0} : !nki.tensor<4x8xf32, sbuf>
  func.return
}

// -----

func.func @spill_slot_on_the_chip() {
  // CHECK: :[[# @LINE + 1]]: error: nki.alloc: a spill slot must be in private_hbm, found sbuf
  %a = nki.alloc {nki.spill} : !nki.tensor<4x8xf32, sbuf>
  func.return
}
