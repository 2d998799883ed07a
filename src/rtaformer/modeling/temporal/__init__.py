"""All that phase two trains."""
