"""Values shared by every layer. Nothing here talks to a model or a database."""
