"""From fits to findings: comparison, description, sweeps and recovery."""
