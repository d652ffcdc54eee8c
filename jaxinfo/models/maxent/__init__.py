"""Maximum-entropy distributions over rows, tables and intervals."""
