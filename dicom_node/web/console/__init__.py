"""The console: pages drawn on the server from what the API returns, and one script without a build step."""
