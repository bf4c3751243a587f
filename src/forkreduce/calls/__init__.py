"""How one query gets its reply: from the caller, through the executor and the limits, to the transport."""
