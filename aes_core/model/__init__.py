"""Recipes, the network that a recipe describes, and that network on disk."""
