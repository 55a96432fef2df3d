"""What every fitted method gets: ids, fallbacks, clipping and saving."""
