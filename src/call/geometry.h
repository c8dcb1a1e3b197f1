/* The limits on the shape of a launch. */
#pragma once

#include "core/device.h"

/* Sets the default block for work with `rank` axes. */
HRI_EXPORT void hri_geometry_default_block(hri_geometry *geometry, int rank);

/* That of a launch that host code makes. */
hri_geometry hri_geometry_of(const unsigned grid[3], const unsigned block[3], size_t shared);

bool hri_geometry_is_empty(const hri_geometry *geometry);

/* Checks the block against the limits that every GPU has. */
hr_status hri_geometry_check_block(const hri_geometry *geometry);

/* Shrinks a default block to suit the kernel, and makes the grid count blocks. Then checks the
 * remaining limits. `kernel` is NULL if it is not known. */
hr_status hri_geometry_fit(hri_geometry *geometry, const hri_loaded_kernel *kernel);

/* The same, with what the kernel itself demands: a cooperative launch, or its own cluster. */
HRI_EXPORT hr_status hri_geometry_fit_kernel(hri_geometry *geometry, const hri_user_kernel *kernel,
                                             const hri_loaded_kernel *loaded);

HRI_EXPORT hr_status hri_geometry_check_cluster(const int64_t cluster[3]);
