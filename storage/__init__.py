"""The versioned artifact store."""
