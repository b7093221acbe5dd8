"""Making stylized images."""
