// RUN: jagged-opt %s | jagged-opt --convert-jagged-tile-to-nvvm | FileCheck %s --implicit-check-not=jagged_tile

!Sums = !jagged_tile.fragment<16x16xf32>
!Weights = !jagged_tile.fragment<16x16xbf16>

// CHECK: llvm.mlir.global external @tiles() {addr_space = 3 : i32, alignment = 1024 : i64}
gpu.module @kernels {
  // CHECK-LABEL: @sums_are_the_next_left_operand(
  //       CHECK:   nvvm.ldmatrix {{.*}}layout<row>
  //       CHECK:   nvvm.ldmatrix {{.*}}layout<row>
  // CHECK-COUNT-2: nvvm.mma.sync
  // CHECK-COUNT-4: gpu.shuffle xor
  // CHECK-COUNT-4: nvvm.convert.f32x2.to.bf16x2
  //   CHECK-NOT:   llvm.store
  //       CHECK:   nvvm.ldmatrix {{.*}}layout<col>
  // CHECK-COUNT-2: nvvm.mma.sync
  // CHECK-COUNT-4: llvm.store
  gpu.func @sums_are_the_next_left_operand(%i: index, %zero: f32) kernel {
    %x = jagged_tile.view %i : <16x16xbf16>
    %keys = jagged_tile.transpose %x : <16x16xbf16>
    %zeros = jagged_tile.splat %zero : <16x16xf32>
    %scores = jagged_tile.mma %x[%i], %keys[%i], %zeros
        : !jagged_tile.shared<16x16xbf16>, <16x16xbf16, transposed>, <16x16xf32>
    %peaks = jagged_tile.reduce <maximumf> %scores : <16x16xf32>
    %weights = jagged_tile.map %scores, %peaks : (!Sums, !jagged_tile.fragment<16x1xf32>) -> !Weights {
    ^bb0(%row: index, %column: index, %score: f32, %peak: f32):
      %shifted = arith.subf %score, %peak : f32
      %weight = arith.truncf %shifted : f32 to bf16
      jagged_tile.yield %weight : bf16
    }
    %sums = jagged_tile.mma %weights, %x[%i], %zeros : !Weights, <16x16xbf16>, <16x16xf32>
    %result = jagged_tile.view %i : <16x16xf32>
    jagged_tile.store %sums[0, 0] to %result : <16x16xf32>, <16x16xf32>
    gpu.return
  }

  // CHECK-LABEL: @sums_pass_through_the_fence_and_the_wait(
  //       CHECK:   "wgmma.fence.sync.aligned;", "=f,=f,=f,=f,=f,=f,=f,=f,=r,=r,=r,=r,0,1,
  //       CHECK:   "wgmma.mma_async.sync.aligned.m64n16k16.f32.bf16.bf16 {$0, {{.*}}, $7}, {$16, $17, $18, $19}, $20, 1, 1, 1, 1;"
  //       CHECK:   "wgmma.commit_group.sync.aligned;"
  //       CHECK:   "wgmma.wait_group.sync.aligned 0;", "=f,=f,=f,=f,=f,=f,=f,=f,0,1,
  gpu.func @sums_pass_through_the_fence_and_the_wait(%i: index, %zero: f32, %weight: bf16) kernel {
    %x = jagged_tile.view %i : <16x16xbf16>
    %zeros = jagged_tile.splat %zero : <16x16xf32>
    %weights = jagged_tile.splat %weight : <16x16xbf16>
    %started = jagged_tile.warpgroup_mma %weights, %x[%i], %zeros : !Weights, <16x16xbf16>, <16x16xf32>
    %sums = jagged_tile.warpgroup_wait 0, %started : !Sums
    gpu.return
  }
}
