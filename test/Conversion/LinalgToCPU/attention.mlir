// RUN: jagged-opt %S/../../../examples/attention_pool.mlir --jagged-raise-attention --jagged-decompose \
// RUN:   --convert-jagged-to-linalg -o %t.mlir
// RUN: jagged-opt %t.mlir --convert-linalg-to-cpu=vector-bits=256 | FileCheck %s --check-prefix=AVX2
// RUN: jagged-opt %t.mlir --convert-linalg-to-cpu=vector-bits=512 | FileCheck %s --check-prefix=AVX512

// AVX2-COUNT-6: vector.fma {{.*}} : vector<16xf32>
//    AVX2-NEXT: scf.yield
// A later launch merges the pieces of a long row under their common maximum.
//         AVX2: scf.forall
//     AVX2-NOT:   vector.fma
//         AVX2:   math.exp

// The 32 queries fill two registers, not four, which leaves room for twelve rows.
// AVX512-COUNT-12: vector.fma {{.*}} : vector<32xf32>
//     AVX512-NEXT: scf.yield
