"""The half of Pulmonode that owns all state and every connection to the hospital."""
