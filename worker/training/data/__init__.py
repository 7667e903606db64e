"""The images and labels of a data folder, and their augmentation."""
