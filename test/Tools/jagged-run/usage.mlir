// RUN: not jagged-run %t.absent 2>&1 | FileCheck %s --check-prefix=FILE
// FILE: error: '{{.*}}.absent': No such file or directory
// RUN: echo 'func.func @f( {' | not jagged-run - 2>&1 | FileCheck %s --check-prefix=SYNTAX --implicit-check-not=error:
// SYNTAX: <stdin>:1:{{[0-9]+}}: error:

// RUN: not jagged-run %s 2>&1 | FileCheck %s --check-prefix=NO-ENTRY
// NO-ENTRY: error: expected --entry; the public functions are sum, other
// RUN: not jagged-run %s --entry=external 2>&1 | FileCheck %s --check-prefix=UNKNOWN
// UNKNOWN: error: no function 'external' with a body; the public functions are sum, other
// RUN: not jagged-run %s --entry=count --input=1 2>&1 | FileCheck %s --check-prefix=SIGNATURE
// SIGNATURE: error: expected argument 0 of @count to be a ranked tensor or a scalar of a supported type, but got !jagged.partition

// DEFINE: %{sum} = --entry=sum --input='[1, 2, 4]' --input='[0, 2, 2, 3]'
// RUN: not jagged-run %s %{sum} --input=1 2>&1 | FileCheck %s --check-prefix=INPUTS
// INPUTS: error: expected one --input for each of the 2 arguments of @sum, but got 3
// RUN: not jagged-run %s %{sum} --output=%t.a --output=%t.b 2>&1 | FileCheck %s --check-prefix=OUTPUTS
// OUTPUTS: error: expected one --output for each of the 1 results of @sum, but got 2
// RUN: not jagged-run %s %{sum} --shapes --benchmark 2>&1 | FileCheck %s --check-prefix=MODES
// MODES: error: expected only one of --emit, --shapes and --benchmark

func.func @sum(%x: tensor<?xf32>, %offsets: tensor<?xi64>) -> tensor<?xf32> {
  %rows = jagged.partition %x by %offsets : tensor<?xf32>, tensor<?xi64>
  %y = jagged.reduce sum %x over %rows : tensor<?xf32> -> tensor<?xf32>
  return %y : tensor<?xf32>
}

func.func @other() {
  return
}

func.func private @external()

func.func private @count(%rows: !jagged.partition) -> index {
  %count = jagged.num_rows %rows
  return %count : index
}
