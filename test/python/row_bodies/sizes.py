"""A row's length, as a body has to ask for it."""


def length(x):
    return x.shape[0]
