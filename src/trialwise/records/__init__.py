"""What each stage records for later ones, besides its files."""
