"""Model downloads, hardware detection and quantized kernels."""
