"""Reading mail and its attachments."""
