"""From headers to the chosen series, and from that series to a volume in HU."""
