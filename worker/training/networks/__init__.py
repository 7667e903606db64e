"""The recipe of each trained model."""
