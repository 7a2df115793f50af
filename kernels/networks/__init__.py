"""The U-Net, running it, and weights as files."""
