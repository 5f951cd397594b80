"""Tasks whose best option shifts, such as the three decks of Hernaus et al. (2018)."""
