"""Reading .docx files, with the standard library alone."""
