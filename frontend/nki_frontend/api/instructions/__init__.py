"""The functions of `nki.isa` that record an instruction. Its rules are with its op."""
