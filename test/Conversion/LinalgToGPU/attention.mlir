// DEFINE: %{lower} = jagged-opt --jagged-raise-attention --jagged-decompose --convert-jagged-to-linalg
// DEFINE: %{causal} = %S/../../Execution/Inputs/attention.mlir

// RUN: %{lower} %{causal} -o %t
// RUN: jagged-opt %t --convert-linalg-to-gpu=chip=sm_90a | FileCheck %s --check-prefix=RING
// RUN: jagged-opt %t --convert-linalg-to-gpu=chip=sm_80 | FileCheck %s --check-prefix=MMA

// Two slots each of queries, keys and values, and room for the results.
// RING-COUNT-3: jagged_tile.tensor_map {{.*}} <128x128xbf16>
//         RING: gpu.launch {{.*}} = %c384, {{.*}} dynamic_shared_memory_size %c229376_i32 function(@attention_ring)
//         RING:   nvvm.fence.proxy
//         RING:   gpu.barrier
//     RING-NOT:   gpu.barrier
//         RING:   nvvm.setmaxregister increase 224
//         RING:   jagged_tile.warpgroup_wait 0
// A tile's weights are computed during the sums of the tile before.
//         RING:   scf.while
//         RING:     %[[SCORES:.+]] = jagged_tile.warpgroup_mma {{.*}} <128x128xbf16, transposed>
//         RING:     jagged_tile.warpgroup_mma {{.*}} : !jagged_tile.fragment<16x128xbf16>
//     RING-NOT:     jagged_tile.warpgroup_wait 0
//         RING:     jagged_tile.warpgroup_wait 1, %[[SCORES]]
//     RING-NOT:     jagged_tile.warpgroup_wait 0
//         RING:     llvm.nvvm.ex2.approx
//         RING:     jagged_tile.warpgroup_wait 0
// The producer votes on the tiles to skip, and announces each one's bytes.
//     RING-NOT:   jagged_tile.fetch
//         RING:   nvvm.setmaxregister decrease 56
//         RING:   nvvm.vote.sync ballot
//         RING:   nvvm.elect.sync
//         RING:   jagged_tile.arrive %[[WORDS:.+]][%[[FULL:.+]]] bytes 32768
//         RING:   jagged_tile.fetch {{.*}} pays %[[WORDS]][%[[FULL]]]
//     RING-NOT: gpu.launch

//      MMA-NOT: jagged_tile.tensor_map
//          MMA: gpu.launch {{.*}} = %c128, {{.*}} function(@attention)
//          MMA:   jagged_tile.copy 8
//          MMA:   scf.while
//          MMA:     jagged_tile.mma {{.*}} <128x64xbf16, transposed>
//          MMA:     llvm.nvvm.ex2.approx
//          MMA:     jagged_tile.mma {{.*}} : !jagged_tile.fragment<16x64xbf16>

// The three kernels of a training step share one list of tiles.
// RUN: jagged-opt %{causal} --jagged-vjp=func=causal --symbol-privatize=exclude=causal_vjp --symbol-dce \
// RUN:   | %{lower} --convert-linalg-to-gpu=chip=sm_90a | FileCheck %s --check-prefix=STEP
//         STEP: function(@attention_table)
//         STEP: function(@attention_ring)
//     STEP-NOT: function(@attention_table)
// STEP-COUNT-2: function(@attention_ring)
//     STEP-NOT: function(@attention

// TMA cannot fetch lines of 44 bytes.
// RUN: sed s/x128x/x22x/ %{causal} | %{lower} --convert-linalg-to-gpu=chip=sm_90a \
// RUN:   | FileCheck %s --check-prefix=ODD --implicit-check-not=jagged_tile.fetch
//          ODD: function(@attention)
//          ODD:   jagged_tile.copy 2
//          ODD:   nvvm.fence.proxy
//     ODD-NEXT:   gpu.barrier
//          ODD:   jagged_tile.warpgroup_mma

// Pooling in f32 needs leave to use the tensor cores.
// RUN: jagged-opt %S/../../../examples/attention_pool.mlir --jagged-vjp=func=pool \
// RUN:   --symbol-privatize=exclude=pool_vjp --symbol-dce | %{lower} -o %t
// RUN: jagged-opt %t --convert-linalg-to-gpu=chip=sm_90a | FileCheck %s --check-prefix=F32
// RUN: jagged-opt %t --convert-linalg-to-gpu='chip=sm_90a allow-tf32' | FileCheck %s --check-prefix=TF32
//      F32-NOT: jagged_tile
//         TF32: function(@attention)
//         TF32:   jagged_tile.mma {{.*}}xf32, transposed>
//         TF32: function(@attention)
//         TF32:   jagged_tile.mma {{.*}} : !jagged_tile.shared<32x64xf32, transposed>
