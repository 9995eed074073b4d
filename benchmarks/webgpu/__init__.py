"""What a launch costs on the WebGPU device, beside plain wgpu."""
