"""Users' files, as they come: gridded fields in NetCDF, and point observations in CSV."""
