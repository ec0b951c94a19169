"""Reading files into documents, pairs, splits and cached tokens. It does not import torch."""
