"""What every layer uses: errors, settings, safe writing, and where work runs."""
