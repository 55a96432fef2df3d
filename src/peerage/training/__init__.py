"""Networks, and the one loop that trains them. Only `loop` imports Lightning."""
