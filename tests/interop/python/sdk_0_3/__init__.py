"""An agent and a client driver on a2a-sdk 0.3."""
