"""Following pairs, people and things through a video, and finding their events."""
