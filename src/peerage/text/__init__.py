"""Sentiment, embeddings and sentences. No other part imports transformers."""
