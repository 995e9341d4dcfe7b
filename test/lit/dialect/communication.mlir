// RUN: %roundtrip

// What passes between cores and between ranks, with every field set.

builtin.module attributes {nki.target = "trn3"} {
  func.func @cores(%x: !nki.tensor<4x8xf32, shared_hbm>) {
    %a = nki.alloc : !nki.tensor<4x8xf32, sbuf>
    %b = nki.alloc : !nki.tensor<4x8xf32, sbuf>
    nki.core_barrier(data = %x, cores = [0, 1], engine = vector)
    nki.sendrecv(dst = %a, src = %b, send_to_rank = 1, recv_from_rank = 1, pipe_id = 2, dma_engine = gpsimd_dma, reduce_op = add, priority = 1)
    func.return
  }
  func.func @ranks(%x: !nki.tensor<4x8xf32, shared_hbm>, %y: !nki.tensor<4x8xf32, shared_hbm>, %counts: !nki.tensor<4x2xui32, shared_hbm>) {
    %a = nki.alloc : !nki.tensor<4x8xf32, sbuf>
    %wide = nki.alloc : !nki.tensor<4x16xf32, sbuf>
    %half = nki.alloc : !nki.tensor<2x8xf32, sbuf>
    nki.all_reduce(dst = %y, src = %x, ranks = [0, 1], group_size = 2, op = add, priority = 1)
    nki.all_gather(dst = %wide, src = %a, ranks = [0, 1], group_size = 2, collective_dim = 1, priority = 1)
    nki.reduce_scatter(dst = %half, src = %a, ranks = [0, 1], group_size = 2, op = maximum, priority = 1)
    nki.all_to_all(dst = %y, src = %x, ranks = [0, 1], group_size = 2, priority = 1)
    nki.variable_exchange(dst = %y, src = %x, metadata = %counts, ranks = [0, 1], group_size = 2, broadcasts = true, recv_counts_known = true, has_rdispls = true, priority = 1)
    nki.collective_permute(dst = %y, src = %x, sources = [0, 1], targets = [1, 0], priority = 1)
    nki.ring_permute(dst = %y, src = %x, other = %x, ranks = [0, 1], group_size = 2, op = add, priority = 1)
    %rank = nki.rank_id(ranks = [0, 1], group_size = 2, behind = 1, in_group = true)
    func.return
  }
}
