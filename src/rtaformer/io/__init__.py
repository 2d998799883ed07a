"""Reading and writing: videos, pictures, label lines, recipes and model folders."""
