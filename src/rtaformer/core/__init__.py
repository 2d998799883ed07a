"""What every other layer shares: graphs, vocabularies, settings and errors. It reads no file."""
