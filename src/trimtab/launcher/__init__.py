"""`trimtab run`: a coding agent and the proxy, started together and set up for each other."""
