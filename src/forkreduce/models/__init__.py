"""How to send: one request, its cache markers, its price, and what its reply or error means."""
