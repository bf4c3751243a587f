"""Finding writing in pictures, and reading it with OCR."""
