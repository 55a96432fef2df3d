"""`learned`, our own method: latent factors, corrected by neighbours that a network weighs."""
