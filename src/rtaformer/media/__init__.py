"""The one way in for pictures and videos. Everything comes out as a viewer shows it: upright, in 8-bit RGB."""
