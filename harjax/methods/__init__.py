"""One file or folder for each method. Each registers its stages, and nothing outside it imports it."""
