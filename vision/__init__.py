"""What is in these pixels: decoding, features, vocabularies and geometry."""
