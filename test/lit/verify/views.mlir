// RUN: nki-opt %s --split-input-file --verify-diagnostics | filecheck %s

// The rules of members and access patterns, and the bounds of what they reach.

func.func @member_of_a_tile() {
  %a = nki.alloc : !nki.tensor<4x8xf32, sbuf>
  // CHECK: :[[# @LINE + 1]]: error: expected a family, found !nki.tensor<4x8xf32, sbuf>
  %m = nki.member %a[0]
  func.return
}

// -----

func.func @member_of_another_type() {
  %f = nki.family : !nki.family<4 x !nki.tensor<4x8xf32, sbuf>>
  // CHECK: :[[# @LINE + 1]]: error: nki.member: expected !nki.tensor<4x8xf32, sbuf>, found !nki.tensor<4x9xf32, sbuf>
  %m = "nki.member"(%f) <{index_map = affine_map<() -> (0)>}> : (!nki.family<4 x !nki.tensor<4x8xf32, sbuf>>) -> !nki.tensor<4x9xf32, sbuf>
  func.return
}

// -----

func.func @view_of_a_view() {
  %x = nki.alloc : !nki.tensor<8xf32, shared_hbm>
  %v = nki.ap %x[0] [[1, 4]] : !nki.tensor<4xf32, shared_hbm>
  // CHECK: :[[# @LINE + 1]]: error: nki.ap: the source of an access pattern must be a whole tensor, found a view
  %w = nki.ap %v[0] [[1, 4]] : !nki.tensor<4xf32, shared_hbm>
  func.return
}

// -----

func.func @view_in_another_space() {
  %a = nki.alloc : !nki.tensor<4x8xf32, sbuf>
  // CHECK: :[[# @LINE + 1]]: error: nki.ap: expected sbuf, found psum
  %v = nki.ap %a[0, 0] [[8, 4], [1, 8]] : !nki.tensor<4x8xf32, psum>
  func.return
}

// -----

func.func @sizes_of_another_type() {
  %x = nki.alloc : !nki.tensor<8xf32, shared_hbm>
  // CHECK: :[[# @LINE + 1]]: error: expected a tensor with the pattern's sizes (4,), found !nki.tensor<5xf32, shared_hbm>
  %v = nki.ap %x[0] [[1, 4]] : !nki.tensor<5xf32, shared_hbm>
  func.return
}

// -----

func.func @too_many_strides() {
  %x = nki.alloc : !nki.tensor<8xf32, shared_hbm>
  // CHECK: :[[# @LINE + 1]]: error: nki.ap: expected 1 strides, found 2
  %v = "nki.ap"(%x) <{start_map = affine_map<() -> (0)>, stride_array = array<i64: 1, 1>}> : (!nki.tensor<8xf32, shared_hbm>) -> !nki.tensor<4xf32, shared_hbm>
  func.return
}

// -----

func.func @tile_without_a_partition() {
  %a = nki.alloc : !nki.tensor<4x8xf32, sbuf>
  // CHECK: :[[# @LINE + 1]]: error: nki.ap: expected 2 indices, found 1
  %v = nki.ap %a[0] [[8, 4], [1, 8]] : !nki.tensor<4x8xf32, sbuf>
  func.return
}

// -----

func.func @every_other_partition() {
  %a = nki.alloc : !nki.tensor<4x8xf32, sbuf>
  // CHECK: :[[# @LINE + 1]]: error: nki.ap: partitions are read one after another, so the first stride must be 8 for (4, 8) float32 in sbuf, found 16
  %v = nki.ap %a[0, 0] [[16, 2], [1, 8]] : !nki.tensor<2x8xf32, sbuf>
  func.return
}

// -----

func.func @partition_out_of_bounds() {
  %a = nki.alloc : !nki.tensor<64x8xf32, sbuf>
  %v = nki.ap %a[64, 0] [[8, 32], [1, 8]] : !nki.tensor<32x8xf32, sbuf>
  // CHECK: :[[# @LINE + 1]]: error: nki.memset: `dst` is out of bounds: its first partition may be from 0 to 32, found 64 [out-of-bounds]
  nki.memset(dst = %v, value = 0)
  func.return
}

// -----

func.func @last_iteration_out_of_bounds() {
  %a = nki.alloc : !nki.tensor<4x8xf32, sbuf>
  nki.for affine %i = 0 to 3 {
    %v = nki.ap %a[0, %i * 4] [[8, 4], [1, 4]] : !nki.tensor<4x4xf32, sbuf>
    // CHECK: :[[# @LINE + 1]]: error: nki.memset: `dst` is out of bounds: its offset may be from 0 to 4, found 8
    nki.memset(dst = %v, value = 0)
  }
  func.return
}

// -----

// CHECK: func.func @a_guard_keeps_it_in_bounds(
func.func @a_guard_keeps_it_in_bounds() {
  %a = nki.alloc : !nki.tensor<4x8xf32, sbuf>
  nki.for affine %i = 0 to 3 {
    %v = nki.ap %a[0, %i * 4] [[8, 4], [1, 4]] : !nki.tensor<4x4xf32, sbuf>
    nki.if (%i lt 2) {
      nki.memset(dst = %v, value = 0)
    }
  }
  func.return
}

// -----

func.func @backwards_out_of_bounds() {
  %x = nki.alloc : !nki.tensor<8xf32, shared_hbm>
  %a = nki.alloc : !nki.tensor<1x4xf32, sbuf>
  %v = nki.ap %x[2] [[-1, 4]] : !nki.tensor<4xf32, shared_hbm>
  // CHECK: :[[# @LINE + 1]]: error: nki.dma_copy: `src` is out of bounds: its offset may be from 3 to 7, found 2
  nki.dma_copy(dst = %a, src = %v)
  func.return
}

// -----

func.func @write_through_a_view(%x: !nki.tensor<8xf32, shared_hbm, immutable>) {
  %v = nki.ap %x[0] [[1, 8]] : !nki.tensor<8xf32, shared_hbm>
  // CHECK: :[[# @LINE + 1]]: error: nki.dma_copy: `dst` is immutable, so it cannot be written
  nki.dma_copy(dst = %v, src = %x)
  func.return
}

// -----

func.func @member_out_of_bounds() {
  %f = nki.family : !nki.family<4 x !nki.tensor<4x8xf32, sbuf>>
  %m = nki.member %f[4]
  // CHECK: :[[# @LINE + 1]]: error: nki.memset: `dst` is out of bounds: its member may be from 0 to 3, found 4
  nki.memset(dst = %m, value = 0)
  func.return
}

// -----

func.func @result_out_of_bounds(%x: !nki.tensor<8xf32, shared_hbm>) -> !nki.tensor<9xf32, shared_hbm> {
  %v = nki.ap %x[0] [[1, 9]] : !nki.tensor<9xf32, shared_hbm>
  // CHECK: :[[# @LINE + 1]]: error: func.return: `result` is out of bounds: its offset may be none, found 0
  func.return %v : !nki.tensor<9xf32, shared_hbm>
}

// -----

func.func @shuffle_of_countless_partitions() {
  %a = nki.alloc : !nki.tensor<32x8xf32, sbuf>
  %v = nki.ap %a[0, 0] [[8, 32000000000], [1, 8]] : !nki.tensor<32000000000x8xf32, sbuf>
  // CHECK: :[[# @LINE + 1]]: error: nki.nc_stream_shuffle: `shuffle_mask` picks partition 31999999975, but `src` has 32
  nki.nc_stream_shuffle(dst = %v, src = %a, shuffle_mask = [7, 255, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0])
  func.return
}

// -----

func.func @scales_of_countless_partitions() {
  %values = nki.alloc : !nki.tensor<32x4xbf16, sbuf>
  %packed = nki.alloc : !nki.tensor<32x1xvector<4xf8E5M2>, sbuf>
  %scales = nki.alloc : !nki.tensor<32x1xui8, sbuf>
  %src = nki.ap %values[0, 0] [[4, 32000000000], [1, 4]] : !nki.tensor<32000000000x4xbf16, sbuf>
  %dst = nki.ap %packed[0, 0] [[1, 32000000000], [1, 1]] : !nki.tensor<32000000000x1xvector<4xf8E5M2>, sbuf>
  // CHECK: :[[# @LINE + 1]]: error: nki.quantize_mx: `dst_scale` must have at least 31999999972 partitions
  nki.quantize_mx(dst = %dst, src = %src, dst_scale = %scales)
  func.return
}
