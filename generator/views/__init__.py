"""What commands and reports say about a stored study, and its export and import."""
