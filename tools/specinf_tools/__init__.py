"""Desktop tools: training, the compiler, flashing, the emulator and benchmarks."""
