"""Models of the whole sphere, in spherical harmonics."""
