"""Label and prediction files, and the pictures that they name."""
