"""The definitions as plain loops over {user: {item: rating}}. They share no code with peerage."""

from math import sqrt
from statistics import mean


def shared(a, b):
    return [a[item] for item in a if item in b], [b[item] for item in a if item in b]


def cosine_of(xs, ys):
    norm = sqrt(sum(x * x for x in xs) * sum(y * y for y in ys))
    return round(sum(x * y for x, y in zip(xs, ys, strict=True)) / norm, 12) if norm else 0.0


def pearson(a, b, span=None):
    xs, ys = shared(a, b)
    if len(set(xs)) < 2 or len(set(ys)) < 2:
        return 0.0
    mean_x, mean_y = mean(xs), mean(ys)
    return cosine_of([x - mean_x for x in xs], [y - mean_y for y in ys])


def cosine(a, b, span=None):
    return cosine_of(*shared(a, b))


def msd(a, b, span):
    squares = [(x - y) ** 2 for x, y in zip(*shared(a, b), strict=True)]
    return round(1 - mean(squares) / span**2, 12) if squares else 0.0


def jaccard(a, b, span=None):
    return len(a.keys() & b.keys()) / len(a.keys() | b.keys())


SIMILARITIES = {"pearson": pearson, "cosine": cosine, "msd": msd}


def weighted_prediction(profiles, user, item, weights, scale):
    votes = [
        (weight, profiles[other][item] - mean(profiles[other].values()))
        for other, weight in weights.items()
        if item in profiles[other]
    ]
    total = sum(abs(weight) for weight, _ in votes)
    shift = sum(weight * deviation for weight, deviation in votes) / total if total else 0
    return min(max(mean(profiles[user].values()) + shift, scale[0]), scale[1])


def nearest(profiles, user, item, k, similarity):
    """The k most similar raters of the item, the lower id first among equals."""
    raters = [other for other in sorted(profiles) if other != user and item in profiles[other]]
    weights = {other: similarity(profiles[user], profiles[other]) for other in raters}
    ranked = sorted((o for o in raters if weights[o] > 0), key=lambda o: -round(weights[o], 10))
    return {other: weights[other] for other in ranked[:k]}


def knn(profiles, user, item, k, similarity, scale):
    weights = nearest(profiles, user, item, k, similarity)
    return weighted_prediction(profiles, user, item, weights, scale)


def blended(w, measure=pearson):
    def similarity(a, b):
        s = measure(a, b)
        return s**w * jaccard(a, b) ** (1 - w) if s > 0 else 0.0

    return similarity
