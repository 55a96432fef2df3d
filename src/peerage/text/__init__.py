"""Sentiment, embeddings and sentences. Only this package imports transformers."""

# These stand here so that a method can name them without that slow import.
EMBEDDER = "sentence-transformers/all-MiniLM-L6-v2"
CLASSIFIER = "distilbert/distilbert-base-uncased-finetuned-sst-2-english"
