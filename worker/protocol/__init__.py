"""What the node and its workers share."""
