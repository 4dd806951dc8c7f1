"""The methods that 3DFaceGAN is compared with, sized for a CPU."""
