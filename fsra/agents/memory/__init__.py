"""InvestorBench's agent: perception, a layered memory and one deciding model."""
