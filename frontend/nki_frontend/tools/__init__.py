"""What is built on programs: `nki-run`, sweeps, reports and the pytest plugin."""
