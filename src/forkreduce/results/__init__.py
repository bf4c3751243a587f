"""What a run gives back: its answers, calls and issues, the evidence behind them, and their saved form."""
