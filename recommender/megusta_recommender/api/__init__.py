"""What the service, the command line and Python call: `Recommender`, and the replies that it builds."""
