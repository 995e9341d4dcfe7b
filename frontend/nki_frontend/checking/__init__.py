"""`nki.check`: gathers the findings of tracing, lowering and a run, and presents them."""
