"""What cached activations, embeddings and checkpoints rest on, beside a file and a model."""

DECODING = 2
"""Raise it whenever `decode` gives other pixels for any file: they are then all made again."""
