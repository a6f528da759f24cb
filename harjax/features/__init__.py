"""What stands between a clip and the network that trains: framing, or a frozen encoder and its cache."""
