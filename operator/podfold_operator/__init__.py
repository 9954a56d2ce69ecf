"""The podfold operator."""
