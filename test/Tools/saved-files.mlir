// A byte-order mark, CRLF, and spaces and accents in paths change nothing.
// RUN: rm -rf %t && mkdir -p '%t/é a' && cd %t
// RUN: printf '\357\273\277' > 'é a/f é.mlir' && sed 's/$/\r/' %s >> 'é a/f é.mlir'

// RUN: jagged-opt %s > clean.mlir
// RUN: jagged-opt 'é a/f é.mlir' -o 'é a/out é.mlir' && diff clean.mlir 'é a/out é.mlir'
// RUN: jagged-opt < 'é a/f é.mlir' | diff clean.mlir -

// RUN: jagged-compile %s -o libf.so
// RUN: env TMPDIR='é a' jagged-compile 'é a/f é.mlir' -o 'é a/libf.so' && diff libf.h 'é a/libf.h'

// RUN: jagged-run 'é a/f é.mlir' --target=cpu --input='[1, 2]' --output='é a/y é.npy'
// RUN: jagged-run 'é a/f é.mlir' --target=interp --input='é a/y é.npy' | FileCheck %s
// CHECK: 2xf32 = [4, 8]

// A failure leaves the output as it was, even if that is the input.
// RUN: cp clean.mlir kept.mlir && not jagged-opt kept.mlir --jagged-vjp=func=absent -o kept.mlir
// RUN: not sh -c 'ulimit -f 0 && jagged-opt kept.mlir -o kept.mlir' 2>&1 | FileCheck %s --check-prefix=FULL
// FULL: error: 'kept.mlir': File too large
// RUN: diff clean.mlir kept.mlir
// RUN: not jagged-run kept.mlir --target=interp --input='[1]' --output=kept.mlir 2>&1 | FileCheck %s --check-prefix=SOURCE
// SOURCE: error: the output 'kept.mlir' is the input file
// RUN: diff clean.mlir kept.mlir

// What the shell has opened is written in place.
// RUN: sh -c '{ echo first; jagged-opt clean.mlir -o /dev/stdout; jagged-compile clean.mlir -o libf.so --header=-; echo last; } > log'
// RUN: FileCheck %s --check-prefix=LOG < log
// LOG: first
// LOG: func.func @f
// LOG: #include
// LOG: last

// A link may lead to a file that is still to be made.
// RUN: ln -s new.mlir link.mlir && jagged-opt clean.mlir -o link.mlir && diff clean.mlir new.mlir
// RUN: ln -s loop.mlir loop.mlir && not jagged-opt clean.mlir -o loop.mlir

func.func @f(%x: tensor<?xf32>) -> tensor<?xf32> {
  %y = arith.addf %x, %x : tensor<?xf32>
  return %y : tensor<?xf32>
}
