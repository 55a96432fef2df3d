_target_: peerage.methods.knn.KNN
k: 30
similarity: pearson  # pearson, cosine or msd
jaccard: false  # multiply by the Jaccard index: the paper's "*J"
item_based: false
