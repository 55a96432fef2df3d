"""`learned`'s ranker: signals from item-to-item tables, and a network that weighs them."""
