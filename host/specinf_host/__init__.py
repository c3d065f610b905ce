"""The host: links, fusion, replay and records."""
