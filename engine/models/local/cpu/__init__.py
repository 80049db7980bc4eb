"""The decoder's arithmetic on a CPU, in kernels that LLVM compiles for the processor when they are first used.

torch has no lasting operator that reads 16-bit or 8-bit weights and sums in float32, and its calls alone take longer
than a small model's token should. Every sum here runs in one order, so no result depends on what shares its pass.
"""
