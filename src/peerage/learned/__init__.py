"""The parts of `learned`: latent factors, panels of voters, and the network that weighs them."""
