"""One trainer for every architecture. `trainer.train_recipe` is its entry point."""
