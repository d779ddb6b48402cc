"""Version 1 of the gRPC contracts, and the code that `make proto` generates from them."""
