"""A table of PTX instructions, with inputs and exact references, and a kernel that runs it."""
