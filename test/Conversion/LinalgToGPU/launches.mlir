// RUN: jagged-opt %s --split-input-file \
// RUN:   --jagged-decompose --convert-jagged-to-linalg --convert-linalg-to-gpu \
// RUN:   | FileCheck %s --implicit-check-not=linalg. --implicit-check-not=jagged_rt.kernel

// CHECK-LABEL: @copies_move_16_bytes(
//       CHECK:   gpu.launch {{.*}}@token_parallel
//       CHECK:   gpu.launch {{.*}}@token_parallel
//       CHECK:     nvvm.vote.sync ballot
// CHECK-COUNT-4:   vector.load {{.*}}alignment = 16{{.*}} vector<8xbf16>
// CHECK-COUNT-4:   vector.store {{.*}}alignment = 16{{.*}} vector<8xbf16>
func.func @copies_move_16_bytes(%y: tensor<?x?x128xbf16>, %offsets: tensor<?xi64>, %total: index)
    -> tensor<?x128xbf16> {
  %rows = jagged.partition %total by %offsets : index, tensor<?xi64>
  %x = jagged.from_padded %y over %rows : tensor<?x?x128xbf16> -> tensor<?x128xbf16>
  return %x : tensor<?x128xbf16>
}

// -----

// CHECK-LABEL: @narrow_tokens_are_stored_in_runs(
//       CHECK:   gpu.launch {{.*}}@token_parallel
//       CHECK:   gpu.launch {{.*}}@token_parallel
//       CHECK:     memref.load {{.*}}xbf16
//       CHECK:     vector.store {{.*}}alignment = 16{{.*}} vector<8xbf16>
func.func @narrow_tokens_are_stored_in_runs(%y: tensor<?x?x3xbf16>, %offsets: tensor<?xi64>, %total: index)
    -> tensor<?x3xbf16> {
  %rows = jagged.partition %total by %offsets : index, tensor<?xi64>
  %x = jagged.from_padded %y over %rows : tensor<?x?x3xbf16> -> tensor<?x3xbf16>
  return %x : tensor<?x3xbf16>
}

// -----

// CHECK-LABEL: @inputs_that_lie_like_the_output_are_loaded_in_runs(
//   CHECK-DAG:   vector.load {{.*}}alignment = 16{{.*}} vector<8xbf16>
//   CHECK-DAG:   vector.load {{.*}}alignment = 8{{.*}} vector<8xi8>
//       CHECK:   vector.store {{.*}}alignment = 16{{.*}} vector<8xbf16>
func.func @inputs_that_lie_like_the_output_are_loaded_in_runs(%x: tensor<?x3xbf16>, %n: tensor<?x3xi8>)
    -> tensor<?x3xbf16> {
  %factors = arith.sitofp %n : tensor<?x3xi8> to tensor<?x3xbf16>
  %y = arith.mulf %x, %factors : tensor<?x3xbf16>
  return %y : tensor<?x3xbf16>
}

// -----

// CHECK-LABEL: @slices_claim_only_the_alignment_they_have(
//       CHECK:   vector.load {{.*}}alignment = 8{{.*}} vector<4xf32>
//       CHECK:   vector.store {{.*}}alignment = 16{{.*}} vector<4xf32>
func.func @slices_claim_only_the_alignment_they_have(%x: tensor<9x12xf32>) -> tensor<9x8xf32> {
  %y = tensor.extract_slice %x[0, 2] [9, 8] [1, 1] : tensor<9x12xf32> to tensor<9x8xf32>
  return %y : tensor<9x8xf32>
}

// -----

// CHECK-LABEL: @dynamic_widths_get_a_version_with_vectors(
//       CHECK:   %[[REST:.+]] = arith.remui %{{.+}}, %c8
//       CHECK:   %[[ALIGNED:.+]] = arith.cmpi eq, %[[REST]]
//       CHECK:   scf.if %[[ALIGNED]]
//       CHECK:     gpu.launch {{.*}}@row_reduction)
// CHECK-COUNT-8:     vector.load {{.*}}alignment = 16{{.*}} vector<8xbf16>
//       CHECK:     gpu.launch {{.*}}@row_reduction)
//   CHECK-NOT:       vector<
func.func @dynamic_widths_get_a_version_with_vectors(%x: tensor<?x?xbf16>, %offsets: tensor<?xi64>)
    -> tensor<?x?xbf16> {
  %rows = jagged.partition %x by %offsets : tensor<?x?xbf16>, tensor<?xi64>
  %y = jagged.reduce sum %x over %rows : tensor<?x?xbf16> -> tensor<?x?xbf16>
  return %y : tensor<?x?xbf16>
}

// CHECK-LABEL: @softmax_merges_its_maximum_and_sum_in_one_launch(
//       CHECK:   gpu.launch {{.*}} dynamic_shared_memory_size {{.*}}@row_softmax)
//       CHECK:     nvvm.cp.async.shared.global {{.*}}, 16, cache = cg
//       CHECK:     nvvm.shfl.sync bfly
//       CHECK:     gpu.barrier
//       CHECK:   gpu.launch {{.*}}@row_softmax_pass1)
//   CHECK-NOT:   gpu.launch
func.func @softmax_merges_its_maximum_and_sum_in_one_launch(%x: tensor<?x128xbf16>, %offsets: tensor<?xi64>)
    -> tensor<?x128xbf16> {
  %rows = jagged.partition %x by %offsets : tensor<?x128xbf16>, tensor<?xi64>
  %y = jagged.softmax %x over %rows : tensor<?x128xbf16> -> tensor<?x128xbf16>
  return %y : tensor<?x128xbf16>
}

// CHECK-LABEL: @exact_f32_products_use_the_fma_units(
//       CHECK:   gpu.launch {{.*}}@ragged_k) {{.*}}memref<1088xf32, #gpu.address_space<workgroup>>
//       CHECK:     gpu.barrier
//       CHECK:     vector.fma
//       CHECK:   gpu.launch {{.*}}@ragged_k_merge)
func.func @exact_f32_products_use_the_fma_units(%x: tensor<?x128xf32>, %offsets: tensor<?xi64>)
    -> tensor<?x128x128xf32> {
  %rows = jagged.partition %x by %offsets : tensor<?x128xf32>, tensor<?xi64>
  %y = jagged.jagged_bmm %x, %x over %rows
      : tensor<?x128xf32>, tensor<?x128xf32> -> tensor<?x128x128xf32>
  return %y : tensor<?x128x128xf32>
}

// -----

// A piece's own maximum of x says nothing about the size of y.
// CHECK-LABEL: @other_sums_wait_for_the_whole_row(
//       CHECK:   gpu.launch {{.*}}@row_softmax)
//       CHECK:   gpu.launch {{.*}}@row_softmax_pass1)
//       CHECK:   gpu.launch {{.*}}@row_softmax_pass2)
!X = tensor<?x8xf32>
!Row = tensor<8xf32>
func.func @other_sums_wait_for_the_whole_row(%x: !X, %y: !X, %offsets: tensor<?xi64>) -> !X {
  %rows = jagged.partition %x by %offsets : !X, tensor<?xi64>
  %z = jagged.map_rows %b in %rows (%xb = %x over %rows : !X, %yb = %y over %rows : !X) -> (over %rows : !X) {
    %zeros = arith.constant dense<0.0> : !Row
    %peak = linalg.reduce { arith.maximumf } ins(%xb : !X) outs(%zeros : !Row) dimensions = [0]
    %peaks = linalg.broadcast ins(%peak : !Row) outs(%xb : !X) dimensions = [0]
    %shifted = arith.subf %yb, %peaks : !X
    %powers = math.exp %shifted : !X
    %sum = linalg.reduce { arith.addf } ins(%powers : !X) outs(%zeros : !Row) dimensions = [0]
    %sums = linalg.broadcast ins(%sum : !Row) outs(%xb : !X) dimensions = [0]
    %zb = arith.divf %powers, %sums : !X
    jagged.yield %zb : !X
  }
  return %z : !X
}
