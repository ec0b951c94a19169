"""Sentence splitting, tokens, stems, queries and length budgets. It does not import torch."""
