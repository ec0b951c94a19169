"""Applying a trained model to texts."""
