"""PTX, the stage between a CUDA source and its binary, as one parsed model."""
