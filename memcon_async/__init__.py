"""A learned controller for the memory of async LLM agents."""
