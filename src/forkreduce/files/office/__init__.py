"""Reading spreadsheets, slides, and the older and open word-processor formats."""
