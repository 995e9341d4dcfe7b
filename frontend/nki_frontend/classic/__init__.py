"""The classic API, `neuronxcc.nki`, as a layer over the current one."""
