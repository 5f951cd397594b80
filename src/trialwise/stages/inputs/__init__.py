"""Read and check a study's inputs, without reading a voxel."""
