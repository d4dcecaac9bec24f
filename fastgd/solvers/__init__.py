"""One file for each method. A solver makes progress in bursts; the driver decides how far it goes."""
