"""The JSON API. The console changes nothing except through it."""
