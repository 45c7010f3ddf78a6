"""Tables of scores as text, Markdown, CSV, LaTeX and charts."""
