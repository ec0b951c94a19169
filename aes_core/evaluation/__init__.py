"""Scoring a summarizer against reference summaries, beside baselines."""
