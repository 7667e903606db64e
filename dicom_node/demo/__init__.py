"""`pulmonode demo`: the real service between a stand-in scanner and a stand-in PACS."""
