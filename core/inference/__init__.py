"""Use a trained model: morphing, expression transfer and latent directions."""
