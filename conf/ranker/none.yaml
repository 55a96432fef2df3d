# @package _global_
# The method orders all the items by their predicted ratings.
ranker: null
