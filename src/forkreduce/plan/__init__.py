"""What to ask next: the steps of a plan, and the rounds that run them."""
