"""The settings, how they are loaded, and the layout of the data folder."""
