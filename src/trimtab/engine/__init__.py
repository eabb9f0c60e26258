"""Where the pure core meets the store and the summariser. `fitter.py` is the path of a request."""
