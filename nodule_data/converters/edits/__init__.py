"""What the editors share. An editor changes labels in a file and keeps the rest of it as it is."""
