"""`mmsurg fit`: from labelled videos to the model that does best on held-out patients."""
