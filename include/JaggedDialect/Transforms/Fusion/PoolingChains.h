#ifndef JAGGED_TRANSFORMS_FUSION_POOLINGCHAINS_H
#define JAGGED_TRANSFORMS_FUSION_POOLINGCHAINS_H

#include "mlir/IR/Operation.h"

namespace mlir::jagged {

/// Makes one `map_rows` of each `dense_bmm`, optional `softmax` and
/// `jagged_bmm` that only feed each other, with any elementwise code between
/// them, if attention is tiled for their widths: heads of up to `maxHeadSize`
/// and, without a softmax, up to `maxQueries`.
void mergePoolingChains(Operation *root, int64_t maxHeadSize,
                        int64_t maxQueries);

} // namespace mlir::jagged

#endif // JAGGED_TRANSFORMS_FUSION_POOLINGCHAINS_H
