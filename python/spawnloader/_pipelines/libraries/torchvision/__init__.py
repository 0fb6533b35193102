"""torchvision's transforms as steps, and its decoders."""
