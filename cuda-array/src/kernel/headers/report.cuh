// How a kernel tells the host about a failed check. The host's side is `Reports` in reports.rs.
#pragma once
#include "cuda_array/types.cuh"

namespace cuda_array {

struct Report {
    volatile u64 is_raised;
    // In host memory, which is slow to reach, so few threads should write it.
    volatile u32* flag;
    // They start as 0, and the host sees them only if the report is raised.
    u64 words[2];

    DEVICE void raise() {
        if (!is_raised) is_raised = 1, *flag = 1;
    }
};

}  // namespace cuda_array
