// RUN: nki-opt %s --split-input-file --verify-diagnostics | filecheck %s

// The rules of transfers and constants. A module that names no target is for trn3.

func.func @psum_is_out_of_reach() {
  %a = nki.alloc : !nki.tensor<4x8xf32, psum>
  %x = nki.alloc : !nki.tensor<4x8xf32, shared_hbm>
  // CHECK: :[[# @LINE + 1]]: error: `dst` must be a tensor in sbuf or private_hbm or shared_hbm or tiled_hbm, found a tensor (4, 8) float32 in psum
  nki.dma_copy(dst = %a, src = %x)
  func.return
}

// -----

func.func @sizes_differ() {
  %a = nki.alloc : !nki.tensor<4x8xf32, sbuf>
  %x = nki.alloc : !nki.tensor<4x9xf32, shared_hbm>
  // CHECK: :[[# @LINE + 1]]: error: nki.dma_copy: `src` must have 32 elements, like `dst` (4, 8), found 36 in (4, 9) [illegal-operand]
  nki.dma_copy(dst = %a, src = %x)
  func.return
}

// -----

func.func @packed_conversion() {
  %a = nki.alloc : !nki.tensor<4x8xvector<4xf8E5M2>, sbuf>
  %x = nki.alloc : !nki.tensor<4x8xf32, shared_hbm>
  // CHECK: :[[# @LINE + 1]]: error: nki.dma_copy: `dst` must have an unpacked dtype, found float8_e5m2_x4
  nki.dma_copy(dst = %a, src = %x)
  func.return
}

// -----

builtin.module attributes {nki.target = "trn2"} {
  func.func @no_priorities() {
    %a = nki.alloc : !nki.tensor<4x8xf32, sbuf>
    %x = nki.alloc : !nki.tensor<4x8xf32, shared_hbm>
    // CHECK: :[[# @LINE + 1]]: error: nki.dma_copy: trn2 has no DMA priorities
    nki.dma_copy(dst = %a, src = %x, priority = 0)
    func.return
  }
}

// -----

func.func @priority_range() {
  %a = nki.alloc : !nki.tensor<4x8xf32, sbuf>
  %x = nki.alloc : !nki.tensor<4x8xf32, shared_hbm>
  nki.dma_copy(dst = %a, src = %x, priority = 3)
  // CHECK: :[[# @LINE + 1]]: error: nki.dma_copy: `priority` must be from 0 to 3, found 4
  nki.dma_copy(dst = %a, src = %x, priority = 4)
  func.return
}

// -----

builtin.module attributes {nki.target = "trn1"} {
  func.func @no_hardware_descriptors() {
    %a = nki.alloc : !nki.tensor<4x8xf32, sbuf>
    %x = nki.alloc : !nki.tensor<4x8xf32, shared_hbm>
    // CHECK: :[[# @LINE + 1]]: error: nki.dma_copy: trn1 has no hwdge mode
    nki.dma_copy(dst = %a, src = %x, dge_mode = hwdge)
    func.return
  }
}

// -----

builtin.module attributes {nki.target = "trn2"} {
  func.func @hardware_descriptors_do_not_convert() {
    %a = nki.alloc : !nki.tensor<4x8xf32, sbuf>
    %x = nki.alloc : !nki.tensor<4x8xbf16, shared_hbm>
    // CHECK: :[[# @LINE + 1]]: error: nki.dma_copy: `src` must be float32, found bfloat16
    nki.dma_copy(dst = %a, src = %x, dge_mode = hwdge)
    func.return
  }
}

// -----

func.func @engine_without_hardware_descriptors() {
  %a = nki.alloc : !nki.tensor<4x8xf32, sbuf>
  %x = nki.alloc : !nki.tensor<4x8xf32, shared_hbm>
  // CHECK: :[[# @LINE + 1]]: error: nki.dma_copy: `engine` needs `dge_mode` hwdge
  nki.dma_copy(dst = %a, src = %x, engine = sync)
  func.return
}

// -----

func.func @constant_of_another_dtype() {
  %x = nki.alloc : !nki.tensor<2xi16, shared_hbm>
  // CHECK: :[[# @LINE + 1]]: error: nki.constant: `dst` must be float16, found int16
  nki.constant(dst = %x, data = float16 "0x003C0040")
  func.return
}

// -----

func.func @constant_of_another_size() {
  %x = nki.alloc : !nki.tensor<2xi16, shared_hbm>
  // CHECK: :[[# @LINE + 1]]: error: nki.constant: `data` must have 4 bytes for (2,) int16 in shared_hbm, found 2
  nki.constant(dst = %x, data = int16 "0x0100")
  func.return
}

// -----

func.func @constant_of_an_unknown_dtype() {
  %x = nki.alloc : !nki.tensor<2xi16, shared_hbm>
  // CHECK: :[[# @LINE + 1]]: error: `data` must be of an NKI dtype, found 'int17'
  nki.constant(dst = %x, data = int17 "0x01000200")
  func.return
}

// -----

func.func @constant_without_bytes() {
  %x = nki.alloc : !nki.tensor<2xi16, shared_hbm>
  // CHECK: :[[# @LINE + 1]]: error: nki.constant: `data` must be the name of a dtype and an array of bytes
  "nki.constant"(%x) <{data = ["int16"], operandSegmentSizes = array<i32: 1>}> : (!nki.tensor<2xi16, shared_hbm>) -> ()
  func.return
}

// -----

func.func @gather_by_floats() {
  %a = nki.alloc : !nki.tensor<4x8xf32, sbuf>
  %x = nki.alloc : !nki.tensor<9x8xf32, shared_hbm>
  %r = nki.alloc : !nki.tensor<4x1xf32, sbuf>
  // CHECK: :[[# @LINE + 1]]: error: nki.dma_gather: `rows` must be int32 or uint32, found float32
  nki.dma_gather(dst = %a, src = %x, rows = %r)
  func.return
}

// -----

func.func @gather_by_two_columns() {
  %a = nki.alloc : !nki.tensor<4x8xf32, sbuf>
  %x = nki.alloc : !nki.tensor<9x8xf32, shared_hbm>
  %r = nki.alloc : !nki.tensor<4x2xi32, sbuf>
  // CHECK: :[[# @LINE + 1]]: error: nki.dma_gather: expected 8 rows of 8 elements, found (4, 8)
  nki.dma_gather(dst = %a, src = %x, rows = %r)
  func.return
}

// -----

func.func @gather_of_other_rows() {
  %a = nki.alloc : !nki.tensor<4x8xf32, sbuf>
  %x = nki.alloc : !nki.tensor<9x7xf32, shared_hbm>
  %r = nki.alloc : !nki.tensor<4x1xi32, sbuf>
  // CHECK: :[[# @LINE + 1]]: error: nki.dma_gather: expected 4 rows of 7 elements, found (4, 8)
  nki.dma_gather(dst = %a, src = %x, rows = %r)
  func.return
}

// -----

builtin.module attributes {nki.target = "trn1"} {
  func.func @gather_priority() {
    %a = nki.alloc : !nki.tensor<4x8xf32, sbuf>
    %x = nki.alloc : !nki.tensor<9x8xf32, shared_hbm>
    %r = nki.alloc : !nki.tensor<4x1xi32, sbuf>
    // CHECK: :[[# @LINE + 1]]: error: nki.dma_gather: trn1 has no DMA priorities
    nki.dma_gather(dst = %a, src = %x, rows = %r, priority = 1)
    func.return
  }
}

// -----

func.func @scatter_of_other_rows() {
  %a = nki.alloc : !nki.tensor<4x8xf32, sbuf>
  %x = nki.alloc : !nki.tensor<9x8xf32, shared_hbm>
  %r = nki.alloc : !nki.tensor<3x1xui32, sbuf>
  // CHECK: :[[# @LINE + 1]]: error: nki.dma_scatter: expected 3 rows of 8 elements, found (4, 8)
  nki.dma_scatter(dst = %x, src = %a, rows = %r)
  func.return
}

// -----

func.func @scatter_priority() {
  %a = nki.alloc : !nki.tensor<4x8xf32, sbuf>
  %x = nki.alloc : !nki.tensor<9x8xf32, shared_hbm>
  %r = nki.alloc : !nki.tensor<4x1xi32, sbuf>
  // CHECK: :[[# @LINE + 1]]: error: nki.dma_scatter: `priority` must be from 0 to 3, found -1
  nki.dma_scatter(dst = %x, src = %a, rows = %r, priority = -1)
  func.return
}
