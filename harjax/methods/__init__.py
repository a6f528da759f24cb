"""One file or folder for each method. Each registers its stages, and nothing outside it imports it.

Every command imports them all, so they write `scipy.optimize.minimize`, which loads a slow submodule only on first use.
"""
