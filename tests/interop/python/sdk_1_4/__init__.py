"""An agent and a client driver on a2a-sdk 1.4."""
