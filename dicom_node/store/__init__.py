"""What the node keeps: files in the spool, everything else in the ledger."""
