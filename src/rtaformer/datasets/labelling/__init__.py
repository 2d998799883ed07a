"""Label files to and from labelling tools. Each tool reads and writes `markup.Markup`, and knows nothing else."""
