"""Ways in from provider SDKs and agent frameworks: thin layers with no policy of their own."""
