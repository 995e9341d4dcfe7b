// RUN: nki-opt %s -p nki-lower --split-input-file --verify-diagnostics | filecheck %s

// What nki-allocate and nki-pipeline refuse.

// CHECK:      :[[# @LINE + 13]]: error: nki.tensor_tensor: `c` does not fit in sbuf: trn1 has 180224 bytes in each partition, and the 3 tiles that cannot be spilled here need 210000 [over-capacity]
// CHECK-NEXT: :[[# @LINE + 6]]: note: `a` is live: (128, 30000) float32 in sbuf, 120000 bytes
// CHECK-NEXT: :[[# @LINE + 6]]: note: `b` is live: (128, 30000) bfloat16 in sbuf, 60000 bytes
// CHECK-NEXT: :[[# @LINE + 6]]: note: `c` is live: (128, 30000) int8 in sbuf, 30000 bytes
builtin.module attributes {nki.target = "trn1"} {
  func.func @operands_that_cannot_fit() {
    %bystander = nki.alloc : !nki.tensor<128x100xf32, sbuf>
    %a = nki.alloc : !nki.tensor<128x30000xf32, sbuf>
    %b = nki.alloc : !nki.tensor<128x30000xbf16, sbuf>
    %c = nki.alloc : !nki.tensor<128x30000xi8, sbuf>
    nki.memset(dst = %bystander, value = 1.0)
    nki.memset(dst = %a, value = 1.0)
    nki.memset(dst = %b, value = 1.0)
    nki.tensor_tensor(dst = %c, data1 = %a, data2 = %b, op = add)
    nki.reciprocal(dst = %bystander, data = %bystander)
    func.return
  }
}

// -----

// CHECK:      :[[# @LINE + 8]]: error: nki.memset: `a` does not fit in sbuf: {{.*}}, but no gap between them is large enough
// CHECK-NEXT: :[[# @LINE + 5]]: note: `a` is live
// CHECK-NEXT: :[[# @LINE + 3]]: note: `pin` is live: (128, 1) float32 in sbuf, 4 bytes, pinned
builtin.module attributes {nki.target = "trn1"} {
  func.func @a_pin_leaves_no_gap() {
    %pin = nki.alloc pinned [0, 90000] : !nki.tensor<128x1xf32, sbuf>
    %a = nki.alloc : !nki.tensor<128x30000xf32, sbuf>
    nki.memset(dst = %pin, value = 1.0)
    nki.memset(dst = %a, value = 1.0)
    nki.reciprocal(dst = %pin, data = %pin)
    func.return
  }
}

// -----

// CHECK:      :[[# @LINE + 4]]: error: the schedule breaks a flow dependence on `x`: stage 0 of iteration i + 1 would run before stage 1 of iteration i [illegal-schedule]
// CHECK-NEXT: :[[# @LINE + 10]]: note: stage 1 of iteration i writes `x`
// CHECK-NEXT: :[[# @LINE + 6]]: note: stage 0 of iteration i + 1 reads `x`
func.func @flow(%x: !nki.tensor<4x1xf32, shared_hbm>) {
  nki.for affine %i = 0 to 8 {
    %a = nki.alloc : !nki.tensor<4x1xf32, sbuf>
    nki.scope stages {
      nki.scope stage [#nki.pipeline_stage<0>] {
        nki.dma_copy(dst = %a, src = %x)
      }
      nki.scope stage [#nki.pipeline_stage<1>] {
        nki.dma_copy(dst = %x, src = %a)
      }
    }
  }
  func.return
}

// -----

// CHECK:      :[[# @LINE + 5]]: error: the schedule breaks an anti dependence on `a`
// CHECK-NEXT: :[[# @LINE + 10]]: note: stage 1 of iteration i reads `a`
// CHECK-NEXT: :[[# @LINE + 6]]: note: stage 0 of iteration i + 1 overwrites `a`
func.func @anti(%x: !nki.tensor<4x1xf32, shared_hbm>) {
  %a = nki.alloc : !nki.tensor<4x1xf32, sbuf>
  nki.for affine %i = 0 to 8 {
    nki.scope stages {
      nki.scope stage [#nki.pipeline_stage<0>] {
        nki.memset(dst = %a, value = 1.0)
      }
      nki.scope stage [#nki.pipeline_stage<1>] {
        nki.dma_copy(dst = %x, src = %a)
      }
    }
  }
  func.return
}

// -----

// CHECK:      :[[# @LINE + 4]]: error: the schedule breaks an output dependence on `b`
// CHECK-NEXT: :[[# @LINE + 11]]: note: stage 1 of iteration i writes `b`
// CHECK-NEXT: :[[# @LINE + 7]]: note: stage 0 of iteration i + 1 overwrites `a`, which shares its bytes
func.func @output_through_pins_that_overlap() {
  nki.for affine %i = 0 to 8 {
    %a = nki.alloc pinned [0, 0] : !nki.tensor<4x2xf32, sbuf>
    %b = nki.alloc pinned [0, 4] : !nki.tensor<4x2xf32, sbuf>
    nki.scope stages {
      nki.scope stage [#nki.pipeline_stage<0>] {
        nki.memset(dst = %a, value = 1.0)
      }
      nki.scope stage [#nki.pipeline_stage<1>] {
        nki.memset(dst = %b, value = 2.0)
      }
    }
  }
  func.return
}

// -----

// CHECK:      :[[# @LINE + 6]]: error: stage ids must count up from 0, found 2 and no 1
func.func @a_gap_in_the_stages() {
  nki.for affine %i = 0 to 8 {
    nki.scope stages {
      nki.scope stage [#nki.pipeline_stage<0>] {
      }
      nki.scope stage [#nki.pipeline_stage<2>] {
      }
    }
  }
  func.return
}

// -----

// CHECK:      :[[# @LINE + 6]]: error: stage ids must not decrease, found 0 after 1
func.func @stages_that_go_back() {
  nki.for affine %i = 0 to 8 {
    nki.scope stages {
      nki.scope stage [#nki.pipeline_stage<1>] {
      }
      nki.scope stage [#nki.pipeline_stage<0>] {
      }
    }
  }
  func.return
}

// -----

// CHECK:      :[[# @LINE + 6]]: error: execution_order must be given for all stages or for none
func.func @an_order_for_some_stages() {
  nki.for affine %i = 0 to 8 {
    nki.scope stages {
      nki.scope stage [#nki.pipeline_stage<0, 0>] {
      }
      nki.scope stage [#nki.pipeline_stage<1>] {
      }
    }
  }
  func.return
}

// -----

// CHECK:      :[[# @LINE + 6]]: error: execution_order 0 is given twice
func.func @one_order_twice() {
  nki.for affine %i = 0 to 8 {
    nki.scope stages {
      nki.scope stage [#nki.pipeline_stage<0, 0>] {
      }
      nki.scope stage [#nki.pipeline_stage<1, 0>] {
      }
    }
  }
  func.return
}

// -----

// CHECK:      :[[# @LINE + 3]]: error: a loop takes either auto_pipeline or pipeline_stage, found both
// CHECK-NEXT: :[[# @LINE + 4]]: note: the first stage
func.func @both_kinds_of_request() {
  nki.for affine %i = 0 to 8 [#nki.auto_pipeline<2>] {
    nki.scope stages {
      nki.scope stage [#nki.pipeline_stage<0>] {
      }
    }
  }
  func.return
}
