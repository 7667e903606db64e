"""`pulmonode export`: signed studies as a data folder. The running node never loads it."""
