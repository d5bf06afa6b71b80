"""The second step: how well does the frame fit one place? Nothing here accepts or refuses."""
